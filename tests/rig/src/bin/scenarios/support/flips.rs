//! A recording's screens, flips and CPU readings, held against the ledger and /proc.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use otop_library::playback::Recording;
use otop_library::sample::{Flip, Owner, Pacing, Sample, Submitter};
use otop_rig::ledger::{self, Entry};

use super::recorder::FILE;

/// The test driver's screens, each with its period.
const SCREENS: [(&str, u64); 2] = [("DP-1", 1_000_000_000 / 60), ("DP-2", 1_000_000_000 / 90)];
/// The ledger notes a job's end just before its fence is signalled.
const LONGEST_SIGNAL_NS: u64 = 50_000;
/// The ledger notes a commit when the kernel begins to put it together, and otop when that is done.
const USUAL_COMMIT_NS: u64 = 100_000;

/// A flip with what its indexes stand for.
#[derive(Debug)]
struct Shown {
    crtc: u64,
    pid: Option<u64>,
    flip: Flip,
}

/// The recording's blocks that cover some time.
pub fn recorded_blocks() -> Result<Vec<Arc<Sample>>> {
    let recording = Recording::open(Path::new(FILE))?;
    let mut blocks = Vec::new();
    for index in 0..recording.blocks() {
        let block = recording.block(index).context("a damaged block")?;
        if block.timeline.start_ns < block.monotonic_ns {
            blocks.push(block);
        }
    }
    Ok(blocks)
}

pub fn pid_of(owner: &Owner) -> Option<u64> {
    match owner.submitter {
        Submitter::Process { id, .. } => Some(id.pid.into()),
        _ => None,
    }
}

/// The recording has every flip of the ledger, and no other. The compositor must still be running,
/// and both screens must have been on since before the recording.
pub fn expect_flips(jobs: &[Entry]) -> Result<()> {
    let blocks = recorded_blocks()?;
    let first = blocks.first().context("an empty recording")?;
    let span = first.timeline.start_ns..blocks[blocks.len() - 1].monotonic_ns;
    let mut found = Vec::new();
    for block in &blocks {
        ensure!(block.coverage.frames && block.lost_events == 0, "frames were not all followed");
        expect_screens(block)?;
        let timeline = &block.timeline;
        for flip in timeline.flips.iter().filter(|flip| flip.shown_ns.is_some()) {
            let crtc = timeline.screens[flip.screen as usize].crtc.into();
            let pid = pid_of(&timeline.owners[flip.owner as usize]);
            found.push(Shown { crtc, pid, flip: flip.clone() });
        }
    }
    // The ledger has no modesets.
    found.retain(|shown| shown.flip.pacing != Pacing::Modeset);
    expect_same_flips(&found, &span)?;
    expect_fences(&found, jobs)?;
    expect_cpu_readings(&blocks, found.first().and_then(|shown| shown.pid).context("no flips")?)
}

/// The recording has many waits of a compositor for its clients' jobs, and each ends with its job.
pub fn expect_waits_for_clients(compositor_pid: u64, jobs: &[Entry]) -> Result<()> {
    let by_fence: HashMap<&str, &Entry> = jobs.iter().map(|job| (&*job.fence, job)).collect();
    let mut count = 0;
    for block in recorded_blocks()? {
        for wait in &block.timeline.waits {
            let Some(job) = by_fence.get(&*wait.fence.to_string()) else { continue };
            let waiter_pid = pid_of(&block.timeline.owners[wait.owner as usize]);
            if waiter_pid == Some(compositor_pid) && job.pid != compositor_pid {
                let error_ns = wait.end_ns.abs_diff(job.ended_ns);
                ensure!(error_ns < LONGEST_SIGNAL_NS, "{wait:?} was for {job:?}");
                count += 1;
            }
        }
    }
    println!("    {count} waits for clients");
    ensure!(count >= 50, "too few waits");
    Ok(())
}

fn expect_screens(block: &Sample) -> Result<()> {
    let screens = &block.timeline.screens;
    ensure!(screens.len() == SCREENS.len(), "the screens are {screens:?}");
    for (crtc, (name, period_ns)) in SCREENS.into_iter().enumerate() {
        let screen = &screens[crtc];
        ensure!(screen.device == block.devices[0].id && screen.crtc == crtc as u32, "{screen:?}");
        ensure!(screen.name.as_deref() == Some(name), "{screen:?}");
        ensure!(screen.period_ns == Some(period_ns), "{screen:?}");
    }
    Ok(())
}

fn expect_same_flips(found: &[Shown], span: &Range<u64>) -> Result<()> {
    let mut truths = ledger::flips()?;
    truths.retain(|truth| span.contains(&truth.committed_ns) && span.contains(&truth.shown_ns));
    truths.sort_by_key(|truth| truth.shown_ns);
    let found: Vec<&Shown> =
        found.iter().filter(|shown| span.contains(&shown.flip.committed_ns)).collect();
    ensure!(found.len() == truths.len(), "{} flips of {}", found.len(), truths.len());

    // The kernel's count of vblanks begins at another number than the hardware's.
    let mut count_offsets = HashMap::new();
    let mut commit_lags_ns = Vec::new();
    for (shown, truth) in found.iter().zip(&truths) {
        let flip = &shown.flip;
        let offset = flip.vblank.wrapping_sub(truth.vblank as u32);
        let is_right = shown.crtc == truth.screen
            && shown.pid == Some(truth.pid)
            && flip.shown_ns == Some(truth.shown_ns)
            && *count_offsets.entry(truth.screen).or_insert(offset) == offset
            && truth.committed_ns <= flip.committed_ns
            && flip.ready_ns.is_some_and(|ready_ns| ready_ns <= truth.ready_ns);
        ensure!(is_right, "{shown:?} is not {truth:?}");
        commit_lags_ns.push(flip.committed_ns - truth.committed_ns);
    }
    commit_lags_ns.sort_unstable();
    let usual_lag_ns = commit_lags_ns[commit_lags_ns.len() * 9 / 10];
    ensure!(usual_lag_ns < USUAL_COMMIT_NS, "commits are seen {usual_lag_ns} ns late");
    let on_second = truths.iter().filter(|truth| truth.screen == 1).count();
    let variable = found.iter().filter(|shown| shown.flip.pacing == Pacing::Variable).count();
    println!(
        "    {} flips, {on_second} on the second screen, {variable} variable; 9 of 10 commits within {usual_lag_ns} ns",
        truths.len()
    );
    Ok(())
}

/// Each frame has the job that drew it, and was ready when that job ended.
fn expect_fences(found: &[Shown], jobs: &[Entry]) -> Result<()> {
    let by_fence: HashMap<&str, &Entry> = jobs.iter().map(|job| (&*job.fence, job)).collect();
    let mut seen = HashSet::new();
    for shown in found {
        let flip = &shown.flip;
        let Some(fence) = flip.fences.first() else { continue };
        let job =
            by_fence.get(&*fence.to_string()).with_context(|| format!("no job: {shown:?}"))?;
        let true_ready_ns = job.ended_ns.max(flip.committed_ns);
        let error_ns = flip.ready_ns.context("never ready")?.abs_diff(true_ready_ns);
        ensure!(error_ns < LONGEST_SIGNAL_NS, "{shown:?} was drawn by {job:?}");
        seen.insert((shown.crtc, *fence));
    }
    // Now and then a compositor commits a picture that the screen has already.
    ensure!(seen.len() * 10 > found.len() * 9, "{} pictures in {} flips", seen.len(), found.len());
    Ok(())
}

/// The compositor has a reading at each commit. It has rested since its last, so that is close to
/// what /proc says now.
fn expect_cpu_readings(blocks: &[Arc<Sample>], pid: u64) -> Result<()> {
    let readings = blocks.iter().flat_map(|block| &block.timeline.cpu_readings);
    let own: Vec<_> = readings.filter(|reading| u64::from(reading.tid) == pid).collect();
    let times: HashSet<u64> = own.iter().map(|reading| reading.time_ns).collect();
    for flip in blocks.iter().flat_map(|block| &block.timeline.flips) {
        let is_recorded = flip.committed_ns >= blocks[0].timeline.start_ns;
        ensure!(!is_recorded || times.contains(&flip.committed_ns), "no CPU reading: {flip:?}");
    }
    let last = own.last().context("no CPU readings")?;
    let totals = std::fs::read_to_string(format!("/proc/{pid}/schedstat"))?;
    let totals: Vec<u64> = totals.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let is_close = |read_ns: u64, now_ns: u64| (now_ns * 9 / 10..=now_ns).contains(&read_ns);
    ensure!(is_close(last.ran_ns, totals[0]), "{last:?} against {totals:?}");
    ensure!(
        last.waited_ns.is_some_and(|ns| is_close(ns, totals[1])),
        "{last:?} against {totals:?}"
    );
    Ok(())
}
