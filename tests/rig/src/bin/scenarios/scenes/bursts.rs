//! A rare burst of long jobs beside a harmless steady client, and the ways to catch it.

use std::fs::File;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::stage::Painter;
use super::take::{Answer, Culprit, Setting, Take};
use super::verdict::{self, why, why_json};
use crate::support::blame::list;
use crate::support::recorder::FILE;
use crate::support::report::number;
use crate::support::*;

const CULPRIT: &str = "thumbnailer";
const BEFORE_THE_FIX: &str = "/tmp/before";
const ON_DROP: &str = "/tmp/on-drop";

/// Returns the pid of the process that ran it.
fn run_burst() -> Result<u64> {
    let process = client(CULPRIT, 0, Load::new(Job::new(ms(45)), 2).depth(2))?;
    let pid = process.pid();
    process.wait()?;
    Ok(pid)
}

/// Plays a scene beside a client whose short jobs often make others wait, but never for long.
fn beside_a_steady_client(
    setting: Setting,
    scene: fn(Setting, &[Painter]) -> Result<()>,
) -> Result<()> {
    let painters = setting.compositor.fill_screens()?;
    let steady = client("indexer", 0, Load::new(Job::new(us(1_200)), u64::MAX).pause(ms(3)))?;
    let result = scene(setting, &painters);
    steady.kill()?;
    result
}

fn two_bursts(setting: Setting, painters: &[Painter]) -> Result<()> {
    let mut pids = Vec::new();
    let take = Take::record(setting, painters, || {
        sleep(ms(700));
        for _ in 0..2 {
            pids.push(run_burst()?);
            sleep(ms(900));
        }
        Ok(())
    })?;
    verdict::expect(&take, &Answer::blames("contention", CULPRIT, &pids))
}

pub fn bursts(setting: Setting) -> Result<()> {
    beside_a_steady_client(setting, two_bursts)
}

/// The same scene is recorded again without the bursts, and the two are compared.
pub fn bursts_and_their_fix(setting: Setting) -> Result<()> {
    beside_a_steady_client(setting, |setting, painters| {
        let before = two_bursts(Setting { scene: "bursts", ..setting }, painters);
        std::fs::rename(FILE, BEFORE_THE_FIX)?;
        verdict::expect(&Take::steady(setting, painters)?, &Answer::Healthy)?;
        before?;

        for (arguments, code, words) in [
            (format!("--from {BEFORE_THE_FIX} --fail-over 30ms"), 3, CULPRIT),
            (format!("--from {BEFORE_THE_FIX} --fail-over 200ms"), 0, CULPRIT),
            (format!("--from {FILE} --fail-over 30ms"), 0, verdict::ALL_CLEAR),
            (format!("--from {BEFORE_THE_FIX} --against {FILE}"), 0, "Better"),
            (format!("--from {FILE} --against {BEFORE_THE_FIX}"), 0, "Worse"),
        ] {
            let said = why(&arguments)?;
            let is_right = said.code == Some(code) && said.first_line.contains(words);
            ensure!(is_right, "{arguments}: {said:?}");
        }
        Ok(())
    })
}

/// A person sees the second of two stutters, and takes four seconds to set a mark.
pub fn late_mark(setting: Setting) -> Result<()> {
    beside_a_steady_client(setting, |setting, painters| {
        let mut pids = Vec::new();
        let mut second_burst = 0..0;
        let take = Take::record(setting, painters, || {
            sleep(ms(500));
            pids.push(run_burst()?);
            sleep(ms(1_500));
            second_burst.start = now_ns();
            pids.push(run_burst()?);
            second_burst.end = now_ns();
            sleep(ms(4_000));
            guest::shell("otop mark stutter")
        })?;
        verdict::expect(&take, &Answer::blames("contention", CULPRIT, &pids))?;

        let found = why_json(&format!("--from {FILE} --at mark"))?;
        let culprit = Culprit { name: CULPRIT, pids: vec![pids[1]] };
        verdict::expect_worst_episode(&found, setting.compositor, "contention", Some(&culprit))?;
        let episode = &list(&found, "episodes")[0];
        let start_ns = number(&episode["start"]["monotonic_ns"]);
        let end_ns = start_ns + number(&episode["length_ns"]);
        ensure!(start_ns < second_burst.end && end_ns > second_burst.start, "{episode}");
        Ok(())
    })
}

/// The flight recorder writes nothing until frames are dropped, and then says who did it.
pub fn saved_on_drop(setting: Setting) -> Result<()> {
    beside_a_steady_client(setting, |setting, _| {
        let mut command = Command::new("otop");
        command.args(["record", "--force", "-o", ON_DROP, "--keep", "2s", "--on-drop", "2"]);
        command.env("OTOP_LOG", "otop=info").stdout(Stdio::null());
        let mut recorder = command.stderr(File::create("/tmp/on-drop.err")?).spawn()?;
        let said = || std::fs::read_to_string("/tmp/on-drop.err");
        while !said()?.contains("sampling has started") {
            ensure!(recorder.try_wait()?.is_none(), "otop ended: {}", said()?);
            sleep(ms(20));
        }
        sleep(ms(1_200));
        let before = said()?;
        let culprit = Culprit { name: CULPRIT, pids: vec![run_burst()?] };
        sleep(ms(2_200));
        let after = said()?;
        // A recorder that is killed saves nothing more, so the file has only what the drop saved.
        kill_process(Pid::from_child(&recorder), Signal::KILL)?;
        recorder.wait()?;

        ensure!(!before.contains("saving"), "it saved without a drop: {before}");
        let trigger = after.lines().find(|line| line.contains("saving"));
        let trigger = trigger.with_context(|| format!("it did not save: {after}"))?;
        println!("    {}: {trigger}", setting.scene);
        ensure!(trigger.contains(CULPRIT), "the trigger does not name {CULPRIT}");
        let found = why_json(&format!("--from {ON_DROP}"))?;
        verdict::expect_worst_episode(&found, setting.compositor, "contention", Some(&culprit))
    })
}
