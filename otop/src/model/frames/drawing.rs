//! Finding the frames of each process: counted where a screen shows them, and otherwise estimated.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::rhythm::{Rhythm, Submission, Surroundings};
use super::{Frame, submissions};
use crate::model::timeline::ResolvedTimeline;
use crate::sample::{ProcessId, Screen};

/// A rhythm is judged from an interval's jobs and those from this long before it.
const REMEMBERED_NS: u64 = 1_000_000_000;
/// It is judged from no more than this many jobs.
const MOST_JUDGED_JOBS: usize = 1_024;

/// What one process drew in one interval.
#[derive(Clone, Debug)]
pub struct Drawing {
    pub process: ProcessId,
    pub basis: Basis,
    /// In the order of time.
    pub frames: Vec<DrawnFrame>,
    /// When each of its jobs on a graphics engine ended.
    pub job_ends_ns: Vec<u64>,
}

/// How a process's frames are known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// It committed them to a screen, or a screen showed its buffers.
    Counted,
    Estimated,
    /// It used a graphics engine, and nothing shows that its jobs were frames.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct DrawnFrame {
    pub time_ns: u64,
    /// It is less than 1 for each of several bursts of jobs that make up one frame.
    pub share: f64,
}

/// Takes timelines in the order of time, and says what each process drew in them.
#[derive(Clone, Default)]
pub struct DrawingTracker {
    /// Each process's latest jobs, in the order in which they were queued.
    recent: HashMap<ProcessId, Vec<Submission>>,
    /// The processes whose jobs in the latest timeline were not evidently frames.
    without_frames: HashSet<ProcessId>,
    /// Who committed each screen's latest frame.
    committers: HashMap<Screen, ProcessId>,
}

impl DrawingTracker {
    /// `shown` are the frames that the screens showed in the timeline's interval.
    pub fn add(&mut self, timeline: &ResolvedTimeline, shown: &[Frame]) -> Vec<Drawing> {
        let mut committed = self.committed_frames(timeline, shown);
        let mut scanned_out = scanned_out_frames(shown);
        let periods_ns: Vec<u64> =
            timeline.screens().iter().filter_map(|screen| screen.period_ns).collect();
        // If otop would have seen a new frame on a screen and saw none, nobody was drawing for one.
        let is_all_still = timeline.sample().coverage.frames && shown.is_empty();

        let mut drawings = Vec::new();
        for (process, jobs) in submissions::by_process(timeline, &self.without_frames) {
            let scanned_out = scanned_out.remove(&process);
            let surroundings =
                Surroundings { periods_ns: &periods_ns, is_scanned_out: scanned_out.is_some() };
            let estimated = if is_all_still || committed.contains_key(&process) {
                None
            } else {
                self.estimate(process, &jobs, &surroundings)
            };
            let counted = match (scanned_out, &estimated) {
                (Some(counted), Some(estimated)) if outruns_screen(estimated, &counted) => None,
                (scanned_out, _) => committed.remove(&process).or(scanned_out),
            };
            let (basis, frames) = match (counted, estimated) {
                (Some(frames), _) => (Basis::Counted, frames),
                (None, Some(frames)) => (Basis::Estimated, frames),
                (None, None) => (Basis::Unknown, Vec::new()),
            };
            let job_ends_ns = jobs.iter().map(|job| job.done_ns).collect();
            drawings.push(Drawing { process, basis, frames, job_ends_ns });
        }
        // These have no jobs that otop can see, as with NVIDIA's driver.
        scanned_out.extend(committed);
        for (process, frames) in scanned_out {
            drawings.push(Drawing {
                process,
                basis: Basis::Counted,
                frames,
                job_ends_ns: Vec::new(),
            });
        }

        let unknown = drawings.iter().filter(|drawing| drawing.basis == Basis::Unknown);
        self.without_frames = unknown.map(|drawing| drawing.process).collect();
        let oldest_ns = timeline.span().end.saturating_sub(REMEMBERED_NS);
        self.recent.retain(|_, jobs| {
            jobs.retain(|job| job.done_ns >= oldest_ns);
            !jobs.is_empty()
        });
        drawings
    }

    /// The frames of each compositor. One whose screens are at rest is listed with none.
    fn committed_frames(
        &mut self,
        timeline: &ResolvedTimeline,
        shown: &[Frame],
    ) -> FramesByProcess {
        let mut committed = FramesByProcess::new();
        for (screen, frames) in by_screen(shown) {
            let mut by_committer = FramesByProcess::new();
            for frame in frames {
                if let Some(committer) = &frame.committer
                    && committer.process != ProcessId::KERNEL
                {
                    by_committer.entry(committer.process).or_default().push(whole(frame));
                    self.committers.insert(screen.clone(), committer.process);
                }
            }
            for (process, frames) in by_committer {
                keep_busiest_screen(&mut committed, process, frames);
            }
        }
        let is_watched = timeline.sample().coverage.frames;
        self.committers.retain(|screen, _| is_watched && timeline.screens().contains(screen));
        for &process in self.committers.values() {
            committed.entry(process).or_default();
        }
        committed
    }

    /// The frames that a process's new jobs amount to.
    fn estimate(
        &mut self,
        process: ProcessId,
        new_jobs: &[Submission],
        surroundings: &Surroundings,
    ) -> Option<Vec<DrawnFrame>> {
        let recent = self.recent.entry(process).or_default();
        let mut previous_ns = recent.last().map(|job| job.queued_ns);
        recent.extend_from_slice(&new_jobs[new_jobs.len().saturating_sub(MOST_JUDGED_JOBS)..]);
        recent.sort_by_key(|job| job.queued_ns);
        recent.drain(..recent.len().saturating_sub(MOST_JUDGED_JOBS));
        let rhythm = Rhythm::of(recent, surroundings)?;

        let mut frames = Vec::new();
        for job in new_jobs {
            let gap_ns = previous_ns.map(|previous_ns| job.queued_ns.saturating_sub(previous_ns));
            if gap_ns.is_none_or(|gap_ns| gap_ns >= rhythm.burst_gap_ns) {
                frames
                    .push(DrawnFrame { time_ns: job.done_ns, share: 1.0 / rhythm.bursts_a_frame });
            }
            previous_ns = previous_ns.max(Some(job.queued_ns));
        }
        frames.sort_by_key(|frame| frame.time_ns);
        Some(frames)
    }
}

type FramesByProcess = BTreeMap<ProcessId, Vec<DrawnFrame>>;

fn whole(frame: &Frame) -> DrawnFrame {
    DrawnFrame { time_ns: frame.shown_ns, share: 1.0 }
}

/// Groups frames by their screens, in the order of the screens' devices and controllers.
fn by_screen(shown: &[Frame]) -> Vec<(&Screen, Vec<&Frame>)> {
    let mut groups: BTreeMap<(&str, u32), (&Screen, Vec<&Frame>)> = BTreeMap::new();
    for frame in shown {
        let screen = &frame.screen;
        let (latest_mode, frames) =
            groups.entry((&screen.device, screen.crtc)).or_insert((screen, Vec::new()));
        *latest_mode = screen;
        frames.push(frame);
    }
    groups.into_values().collect()
}

/// A process that draws for several screens has the frames of the one that showed the most. Two
/// screens with the same rate can differ by one frame, and that is no reason to switch.
fn keep_busiest_screen(all: &mut FramesByProcess, process: ProcessId, frames: Vec<DrawnFrame>) {
    if all.get(&process).is_none_or(|others| frames.len() > others.len() + 1) {
        all.insert(process, frames);
    }
}

/// The frames of each client whose own buffers were all that a screen showed.
fn scanned_out_frames(shown: &[Frame]) -> FramesByProcess {
    let mut scanned_out = FramesByProcess::new();
    for (_, frames) in by_screen(shown) {
        let Some(last) = frames.last() else { continue };
        let Some(client) = &last.drawer else { continue };
        let is_clients = |frame: &&Frame| frame.drawer.as_ref() == Some(client);
        // The first frame's job may have ended before otop began to watch.
        let begins_well = frames[0].drawer.is_none() || is_clients(&frames[0]);
        if last.committer != last.drawer
            && client.process != ProcessId::KERNEL
            && begins_well
            && frames[1..].iter().all(is_clients)
        {
            let frames = frames.into_iter().map(whole).collect();
            keep_busiest_screen(&mut scanned_out, client.process, frames);
        }
    }
    scanned_out
}

/// Whether a client drew clearly more frames than the screen showed, as it can without vsync.
fn outruns_screen(estimated: &[DrawnFrame], shown: &[DrawnFrame]) -> bool {
    // The frames that are on their way at the end of the interval are drawn and not yet shown.
    const MOST_ON_THEIR_WAY: f64 = 3.0;
    let drawn: f64 = estimated.iter().map(|frame| frame.share).sum();
    drawn > shown.len() as f64 + MOST_ON_THEIR_WAY
}
