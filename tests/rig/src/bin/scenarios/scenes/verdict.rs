//! What otop says of a scene's recording, held against the right answer and the ledger.

use std::collections::HashMap;
use std::ops::Range;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::stage::Compositor;
use super::take::{Answer, Culprit, SCREENS, Take};
use crate::support::blame::list;
use crate::support::recorder::{FILE, json_lines};
use crate::support::report::number;
use crate::support::*;

pub const ALL_CLEAR: &str = "Nothing is wrong";

/// A pause begins and ends at a flip, so it is up to a few frames off the time of the stop.
const PAUSE_EDGE_NS: u64 = 50_000_000;

/// A frame is judged by those before it, so the drops in this many first gaps of a recording may go
/// uncounted.
const UNJUDGED_GAPS: usize = 4;
/// For a client that no fence links to the compositor, the drops in this many may be unknown.
const UNKNOWN_GAPS: usize = 10;

/// What a run of `otop why` printed first, and how it ended.
#[derive(Debug)]
pub struct Said {
    pub first_line: String,
    pub code: Option<i32>,
}

pub fn why(arguments: &str) -> Result<Said> {
    let output = Command::new("otop").arg("why").args(arguments.split(' ')).output()?;
    let printed = String::from_utf8(output.stdout)?;
    let first_line = printed.lines().next();
    let first_line =
        first_line.with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    Ok(Said { first_line: first_line.into(), code: output.status.code() })
}

pub fn why_json(arguments: &str) -> Result<Value> {
    json_lines(&format!("why --format json {arguments}"))?.pop().context("why printed nothing")
}

pub fn expect(take: &Take, answer: &Answer) -> Result<()> {
    take.keep(answer)?;
    let first_line = why(&format!("--from {FILE}"))?.first_line;
    println!("    {}: {first_line}", take.setting.scene);
    let found = why_json(&format!("--from {FILE}"))?;
    match answer {
        Answer::Healthy => {
            expect_all_clear(&first_line, &found)?;
            ensure!(list(&found, "pauses").is_empty(), "pauses: {}", found["pauses"]);
        }
        Answer::Paused(span) => {
            expect_all_clear(&first_line, &found)?;
            expect_pause(&found, span)?;
        }
        Answer::Fault { cause, culprit } => {
            let compositor = take.setting.compositor;
            expect_worst_episode(&found, compositor, cause, culprit.as_ref())?;
            let name = culprit.as_ref().map_or(compositor.process_name(), |culprit| culprit.name);
            ensure!(first_line.contains(name), "the first line does not name {name}");
            expect_drops(&found, take)?;
        }
    }
    expect_fps(take)
}

/// Every episode of the latest take has this cause.
pub fn expect_only_cause(cause: &str) -> Result<()> {
    let found = why_json(&format!("--from {FILE}"))?;
    for episode in list(&found, "episodes") {
        ensure!(episode["cause"] == cause, "the cause is not {cause}: {episode}");
    }
    Ok(())
}

pub fn expect_all_clear(first_line: &str, found: &Value) -> Result<()> {
    ensure!(first_line.starts_with(ALL_CLEAR), "no all-clear: {first_line}");
    ensure!(found["status"] == "ok", "the status is {}", found["status"]);
    ensure!(list(found, "episodes").is_empty(), "episodes: {}", found["episodes"]);
    for screen in list(found, "screens") {
        ensure!(screen["dropped_frames"] == 0, "{screen}");
    }
    Ok(())
}

fn expect_pause(found: &Value, span: &Range<u64>) -> Result<()> {
    let pauses = list(found, "pauses");
    ensure!(!pauses.is_empty(), "no pause is listed");
    for pause in pauses {
        let start_ns = number(&pause["start"]["monotonic_ns"]);
        let end_ns = start_ns + number(&pause["length_ns"]);
        ensure!(start_ns.abs_diff(span.start) < PAUSE_EDGE_NS, "{pause} is not {span:?}");
        ensure!(end_ns.abs_diff(span.end) < PAUSE_EDGE_NS, "{pause} is not {span:?}");
    }
    Ok(())
}

pub fn expect_worst_episode(
    found: &Value,
    compositor: Compositor,
    cause: &str,
    culprit: Option<&Culprit>,
) -> Result<()> {
    ensure!(found["status"] == "problem", "the status is {}", found["status"]);
    let worst = list(found, "episodes").first().context("no episode")?;
    ensure!(worst["cause"] == cause, "the cause is not {cause}: {worst}");
    let Some(culprit) = culprit else {
        ensure!(worst["culprit"].is_null(), "no one is to blame: {worst}");
        ensure!(worst["victim"]["pid"] == compositor.pid()?, "the wrong victim: {worst}");
        return Ok(());
    };
    let is_named = worst["culprit"]["name"] == culprit.name
        && culprit.pids.contains(&number(&worst["culprit"]["pid"]));
    ensure!(is_named, "the culprit is not {culprit:?}: {worst}");
    Ok(())
}

/// The frames that each screen dropped before each flip are the ledger's empty vblanks. The errors
/// may add up to 1 % of them.
fn expect_drops(found: &Value, take: &Take) -> Result<()> {
    ensure!(take.empty_vblanks(0) > 0, "the scene dropped no frame");
    let drops = drops_by_flip()?;
    for (index, name) in SCREENS.iter().enumerate() {
        let mut errors = 0;
        let mut total = 0;
        for (gap, pair) in take.flips_on(index).windows(2).enumerate() {
            let empty = pair[1].vblank - pair[0].vblank - 1;
            let said = drops.get(&(name.to_string(), pair[1].shown_ns)).copied().flatten();
            let is_too_early = gap < UNJUDGED_GAPS || (said.is_none() && gap < UNKNOWN_GAPS);
            let dropped = said.unwrap_or(0);
            if dropped > empty || !is_too_early {
                errors += dropped.abs_diff(empty);
            }
            total += dropped;
        }
        let truth = take.empty_vblanks(index);
        println!("        {name} dropped {total} frames, and {truth} by the ledger");
        ensure!(errors <= truth / 100, "{name}: {errors} of {truth} dropped frames are wrong");

        let screen = list(found, "screens").iter().find(|screen| screen["name"] == *name);
        let screen = screen.with_context(|| format!("{name} is missing"))?;
        ensure!(screen["dropped_frames"] == total, "`why` and `frames` disagree: {screen}");
    }
    Ok(())
}

/// What `otop frames` says was dropped before each flip, by the flip's screen and time.
fn drops_by_flip() -> Result<HashMap<(String, u64), Option<u64>>> {
    #[derive(Deserialize)]
    struct Row {
        screen: String,
        shown_ns: u64,
        dropped_frames: Option<u64>,
    }
    let output =
        Command::new("otop").args(["frames", "--format", "csv", "--from", FILE]).output()?;
    let mut drops = HashMap::new();
    for row in csv::Reader::from_reader(&output.stdout[..]).deserialize() {
        let row: Row = row?;
        drops.insert((row.screen, row.shown_ns), row.dropped_frames);
    }
    Ok(drops)
}

/// Each program's frames a second are within 2 % of its own count.
fn expect_fps(take: &Take) -> Result<()> {
    if take.own_counts.is_empty() {
        return Ok(());
    }
    let frames = json_lines(&format!("frames --from {FILE} --format json"))?.remove(0);
    for own in &take.own_counts {
        let row = list(&frames, "processes").iter().find(|row| row["pid"] == own.pid);
        let row = row.with_context(|| format!("{} is not among the processes", own.name))?;
        let fps = row["fps"].as_f64().with_context(|| format!("no fps in {row}"))?;
        println!("        {} drew {fps:.2} fps, and {:.2} by its own count", own.name, own.fps);
        ensure!((fps - own.fps).abs() <= own.fps * 0.02, "{row} is not {own:?}");
    }
    Ok(())
}
