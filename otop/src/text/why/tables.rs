//! The tables of stalls, of waits and of blocked threads.

use super::names::{cell, gpu, holder};
use crate::model::why::{BlamedEpisode, Blocked, Findings, Holder, Stall, Waits};
use crate::text::grid::{Heading, align};
use crate::text::{UNKNOWN, duration, marked, or_unknown, printable, time_of_day};

/// A table or a list shows this many rows. The JSON output has them all.
pub const MOST_ROWS: usize = 12;

/// Shows a duration with the tilde of an estimate.
pub fn estimated_duration(time_ns: Option<u64>) -> String {
    let is_estimate = true;
    marked(time_ns, is_estimate, duration)
}

/// Returns a last line such as `and 3 more`, if `count` rows are more than can be shown.
pub fn and_more(count: usize) -> Option<String> {
    (count > MOST_ROWS).then(|| format!("and {} more", count - MOST_ROWS))
}

pub fn stalls(findings: &Findings) -> Vec<String> {
    let columns = [
        Heading::left("VICTIM"),
        Heading::right("WAIT"),
        Heading::left("CULPRIT"),
        Heading::left("CAUSE"),
        Heading::left("ENGINE"),
        Heading::right("JOBS"),
    ];
    table(&columns, findings.stalls.iter().map(|stall| stall_row(findings, stall)))
}

fn stall_row(findings: &Findings, stall: &Stall) -> Vec<String> {
    // Throttling has no culprit at all, which is not the same as one that is unknown.
    let is_nobodys_fault = stall.circumstantial && stall.holder == Holder::default();
    let culprit = match &stall.holder.culprit {
        Some(culprit) => cell(culprit),
        None if is_nobodys_fault => UNKNOWN.into(),
        None => holder(&stall.holder),
    };
    let caveat = if stall.circumstantial { " (circumstantial)" } else { "" };
    vec![
        cell(&stall.victim),
        marked(Some(stall.wait_ns), stall.circumstantial, duration),
        culprit,
        format!("{}{caveat}", stall.cause.name()),
        engine_cell(findings, &stall.device, &stall.engine),
        or_unknown(stall.jobs, |jobs| jobs.to_string()),
    ]
}

pub fn episodes(findings: &Findings) -> Vec<String> {
    let mut columns = vec![Heading::left("START")];
    columns.extend(["LENGTH", "WORST", "DROPPED"].map(Heading::right));
    columns.extend(["VICTIM", "CAUSE", "CULPRIT"].map(Heading::left));
    table(&columns, findings.episodes.iter().map(episode_row))
}

fn episode_row(episode: &BlamedEpisode) -> Vec<String> {
    let victim = match &episode.screen {
        Some(screen) => format!("{} on {}", cell(&episode.victim), printable(screen)),
        None => cell(&episode.victim),
    };
    vec![
        time_of_day(episode.start),
        duration(episode.length_ns),
        duration(episode.worst_ns),
        or_unknown(episode.dropped_frames, |count| count.to_string()),
        victim,
        episode.cause.name().into(),
        or_unknown(episode.culprit.as_ref(), cell),
    ]
}

pub fn waits(findings: &Findings) -> Vec<String> {
    let mut columns = vec![Heading::left("PROCESS"), Heading::left("ENGINE")];
    columns.extend(["JOBS", "P50", "P99", "MAX", "OTHERS", "OWN", "UNKNOWN"].map(Heading::right));
    table(&columns, findings.processes.iter().map(|waits| waits_row(findings, waits)))
}

fn waits_row(findings: &Findings, waits: &Waits) -> Vec<String> {
    vec![
        cell(&waits.party),
        engine_cell(findings, &waits.device, &waits.engine),
        waits.jobs.to_string(),
        estimated_duration(waits.wait_p50_ns),
        estimated_duration(waits.wait_p99_ns),
        or_unknown(waits.wait_max_ns, duration),
        duration(waits.stalled_ns),
        duration(waits.own_ns),
        duration(waits.unknown_ns),
    ]
}

pub fn blocked_threads(findings: &Findings) -> Vec<String> {
    let columns = [
        Heading::left("PROCESS"),
        Heading::right("THREAD"),
        Heading::left("WAITS FOR"),
        Heading::right("TIME"),
        Heading::right("WAITS"),
        Heading::right("LONGEST"),
        Heading::left(""),
    ];
    // The kernel's worker waits for every frame that is committed, and that is as it should be.
    let of_processes = findings.blocked.iter().filter(|blocked| blocked.process.pid != Some(0));
    let rows: Vec<Vec<String>> = of_processes.map(blocked_row).collect();
    table(&columns, rows.into_iter())
}

fn blocked_row(blocked: &Blocked) -> Vec<String> {
    let waits_for_itself = blocked.holder.culprit.as_ref() == Some(&blocked.process);
    let awaited = if waits_for_itself { "its own jobs".into() } else { holder(&blocked.holder) };
    let remark = if blocked.still_blocked { "still blocked" } else { "" };
    vec![
        cell(&blocked.process),
        or_unknown(blocked.tid, |tid| tid.to_string()),
        awaited,
        duration(blocked.wait_ns),
        blocked.waits.to_string(),
        duration(blocked.longest_ns),
        remark.into(),
    ]
}

/// A table without rows has no lines at all, not even its titles.
fn table(columns: &[Heading], rows: impl ExactSizeIterator<Item = Vec<String>>) -> Vec<String> {
    let count = rows.len();
    if count == 0 {
        return Vec::new();
    }
    let mut lines = align(columns, rows.take(MOST_ROWS));
    lines.extend(and_more(count));
    lines
}

/// An engine is named with its device if another device had jobs too.
fn engine_cell(findings: &Findings, device: &str, engine: &str) -> String {
    let is_only_device = findings.processes.iter().all(|waits| *waits.device == *device);
    if is_only_device {
        return printable(engine).into();
    }
    format!("{} {}", gpu(findings, device), printable(engine))
}
