//! The findings about waits: their sums, and the worst single ones.

use std::ops::Range;

use otop_common::histogram::Histogram;
use serde::Serialize;

use super::{Episode, Holder, Party};
use crate::model::cause::Cause;
use crate::sample::Text;

/// The time that one process waited on one engine, for one cause and culprit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stall {
    /// Whose jobs waited.
    pub victim: Party,
    /// What was in their way.
    #[serde(flatten)]
    pub holder: Holder,
    /// How it was in their way.
    pub cause: Cause,
    /// Whether the cause only coincided with the wait. Its time may then be in another stall too.
    pub circumstantial: bool,
    /// The id of the device that the jobs were for.
    pub device: Text,
    /// The engine that the jobs were for.
    pub engine: Text,
    /// The time, summed over the victim's jobs. Three jobs that wait at once count three times.
    pub wait_ns: u64,
    /// How many jobs were held up, where they can be counted.
    pub jobs: Option<u64>,
    /// How long the culprit's longest job on this engine executed.
    pub culprit_run_max_ns: Option<u64>,
    /// Where the dependencies led. The chain that cost the most time comes first.
    pub chains: Vec<Chain>,
}

/// A series of parties, each of which was waiting for the next.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Chain {
    /// The first link owns the fence that the victim needed. The last is the root of the delay.
    pub links: Vec<Holder>,
    /// The part of the stall's time that was spent on this chain.
    pub wait_ns: u64,
}

/// The figures on one process's jobs on one engine.
///
/// A job waits from its queueing to its start. Where firmware schedules, only the wait up to
/// the hand-over is known. The percentiles are estimates from a histogram.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Waits {
    /// Whose jobs they are.
    #[serde(flatten)]
    pub party: Party,
    /// The id of the device.
    pub device: Text,
    /// The name of the engine.
    pub engine: Text,
    /// How many jobs it had in the time that was looked at.
    pub jobs: u64,
    /// For how long its jobs executed. It is `None` where firmware schedules.
    pub busy_ns: Option<u64>,
    /// The sum of its jobs' waits, which is `stalled_ns + own_ns + unknown_ns`.
    pub wait_ns: u64,
    /// The part of `wait_ns` in which others held its jobs up.
    pub stalled_ns: u64,
    /// The part of `wait_ns` that its jobs spent behind its own work.
    pub own_ns: u64,
    /// The part of `wait_ns` in which nothing that otop saw was in the way.
    pub unknown_ns: u64,
    /// For how long others held up at least one of its jobs.
    pub lost_ns: u64,
    /// The median wait of a job.
    pub wait_p50_ns: Option<u64>,
    /// The wait that 99 % of its jobs did not exceed.
    pub wait_p99_ns: Option<u64>,
    /// The longest wait of a job.
    pub wait_max_ns: Option<u64>,
    /// The median time for which a job executed.
    pub run_p50_ns: Option<u64>,
    /// The longest time for which a job executed.
    pub run_max_ns: Option<u64>,
    /// The longest that others held up one job, and when that job was queued.
    pub worst_stall: Option<Episode>,
    /// How many frames were dropped on the screens that it commits to. It is `None` for any other
    /// process, if frames were not followed, and on all of its engines but the first.
    pub missed_vblanks: Option<u64>,
    /// Its longest pause between jobs, if that was so much longer than usual that the process must
    /// have submitted late.
    pub late: Option<Episode>,
    /// The median time from the end of all its earlier jobs to the queueing of the next one.
    pub usual_pause_ns: Option<u64>,
    /// The pause that 90 % of its pauses did not exceed.
    pub normal_pause_ns: Option<u64>,
    /// How its jobs' waits are distributed.
    #[doc(hidden)]
    #[serde(skip)]
    pub waits: Histogram,
    /// How its jobs' times of execution are distributed.
    #[doc(hidden)]
    #[serde(skip)]
    pub runs: Histogram,
}

impl Waits {
    /// A score for how hard it was hit, by which [`Findings::processes`] is sorted.
    ///
    /// The score is `lost * lost / (lost + busy)`: the lost time, scaled down for a process that
    /// got a lot of GPU time anyway. This keeps a process that hogs the GPU from ranking first
    /// just because it also waits for its victims.
    ///
    /// [`Findings::processes`]: super::Findings::processes
    pub fn harm(&self) -> f64 {
        let lost_ns = self.lost_ns as f64;
        let busy_ns = self.busy_ns.unwrap_or(0) as f64;
        lost_ns * lost_ns / (lost_ns + busy_ns).max(1.0)
    }

    /// Whether this process is the victim of the stall, on this device and engine.
    pub fn suffered(&self, stall: &Stall) -> bool {
        stall.victim == self.party && stall.device == self.device && stall.engine == self.engine
    }

    /// Returns 0 if no job was held up.
    pub(crate) fn worst_stall_ns(&self) -> u64 {
        self.worst_stall.map_or(0, |stall| stall.length_ns)
    }
}

/// One job's wait, split by what was in its way.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SingleWait {
    /// Whose job it was.
    pub victim: Party,
    /// The id of the device that the job was for.
    pub device: Text,
    /// The engine that the job was for.
    pub engine: Text,
    /// When the job was queued, and how long it waited.
    #[serde(flatten)]
    pub wait: Episode,
    /// For how much of the wait others held it up.
    pub stalled_ns: u64,
    /// The parts of the wait, the longest first. They may lack the start of a very long wait.
    pub parts: Vec<Part>,
}

/// The part of one job's wait that has one cause and culprit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// What was in the way.
    #[serde(flatten)]
    pub holder: Holder,
    /// How it was in the way.
    pub cause: Cause,
    /// For how long it was in the way in all.
    pub wait_ns: u64,
    /// When it was in the way, in nanoseconds on the monotonic clock.
    #[serde(skip)]
    pub spans: Vec<Range<u64>>,
}

/// A CPU thread's waits for one party's fences.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Blocked {
    /// The process that the thread belongs to.
    pub process: Party,
    /// The id of the thread. It is `None` for a family, whose threads are taken as one.
    pub tid: Option<u32>,
    /// The owner of the fences, which is often the process itself.
    #[serde(flatten)]
    pub holder: Holder,
    /// How many times it waited.
    pub waits: u64,
    /// For how long it waited in all.
    pub wait_ns: u64,
    /// The longest of the waits.
    pub longest_ns: u64,
    /// Whether it was still waiting at the end of the last sample.
    pub still_blocked: bool,
}
