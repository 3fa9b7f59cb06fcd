//! The figures on one party's jobs on one engine: their waits, runs and the pauses between them.
//!
//! A party "submitted late" if one pause was far longer than its usual ones. The party itself is
//! then the likely cause of a stutter, and not the GPU.

use otop_common::histogram::Histogram;

use super::JobWait;
use crate::model::why::Episode;
use crate::model::why::schedule::Schedule;
use crate::model::why::spans::{NOT_YET, add_time, length};

/// With fewer pauses than this, too little is known of the usual pause to call one late.
const FEWEST_PAUSES: u64 = 20;
/// Pauses up to this percentile are taken as normal.
const NORMAL_PAUSE_PERCENTILE: u64 = 90;
/// A process may submit many jobs for each frame, so that only a few of its pauses lie between
/// frames. With at least this many pauses, this higher percentile is taken as normal instead.
const MANY_PAUSES: u64 = 300;
const NORMAL_OF_MANY_PERCENTILE: u64 = 99;
/// A pause counts as late only if it is at least this many times as long as a normal one.
const LATE_FACTOR: u64 = 3;
/// A late pause must also exceed a normal one by this much. That is most of a frame at 60 Hz.
const SHORTEST_LATENESS_NS: u64 = 10_000_000;

#[derive(Default)]
pub struct Account {
    pub jobs: u64,
    /// It stays `None` on an engine where the execution of a job is not known.
    pub busy_ns: Option<u64>,
    /// All waits, summed over the jobs.
    pub wait_ns: u64,
    /// The part of `wait_ns` in which nothing was seen to be in the way.
    pub unknown_ns: u64,
    /// For how long at least one job was stalled. Stalls that overlap count once.
    pub lost_ns: u64,
    pub waits: Durations,
    pub runs: Durations,
    /// For each job, the time from the end of all earlier jobs to its queueing.
    pub pauses: Durations,
    /// The longest stall of a single job. Its start is the time at which that job was queued.
    pub worst_stall: Option<Episode>,
    longest_pause: Option<Episode>,
    /// When all jobs so far had ended. It is `None` before the first job, and after a gap.
    idle_since_ns: Option<u64>,
}

impl Account {
    /// Keeps a gap between samples from counting as a pause, since jobs may have run in the gap.
    pub fn note_gap(&mut self) {
        self.idle_since_ns = None;
    }

    /// Counts a job that no earlier sample had, and records the pause before it. Call this before
    /// [`add_job`](Self::add_job), which overwrites the start of that pause.
    pub fn count_new_job(&mut self, schedule: &Schedule, queued_ns: u64) {
        self.jobs += 1;
        let Some(idle_since_ns) = self.idle_since_ns else { return };
        let pause_ns = queued_ns.saturating_sub(idle_since_ns);
        self.pauses.record(pause_ns);
        if pause_ns > length_of(self.longest_pause) {
            let start = schedule.moment(idle_since_ns);
            self.longest_pause = Some(Episode { start, length_ns: pause_ns });
        }
    }

    /// Adds the part of a job's wait and run that lies within the schedule. Jobs must be added in
    /// the order in which they were queued.
    pub fn add_job(&mut self, schedule: &Schedule, job_wait: &JobWait) {
        let wait = &schedule.entries[job_wait.job].wait;
        add_time(&mut self.wait_ns, length(&schedule.clip(wait)));
        // A wait or a run may span several samples. Its whole length is recorded once, when it
        // ends.
        if schedule.span.contains(&wait.end) {
            self.waits.record(length(wait));
        }
        if job_wait.stalled_ns > length_of(self.worst_stall) {
            let start = schedule.moment(wait.start);
            self.worst_stall = Some(Episode { start, length_ns: job_wait.stalled_ns });
        }

        let job = schedule.job(job_wait.job);
        if job.ring.is_in_order() {
            let busy_ns = self.busy_ns.get_or_insert(0);
            if let Some(execution) = job.execution() {
                let run = execution.until(NOT_YET);
                add_time(busy_ns, length(&schedule.clip(&run)));
                if schedule.span.contains(&run.end) {
                    self.runs.record(length(&run));
                }
            }
        }

        // A job that is still in flight keeps the party busy until the end of the schedule.
        let end_ns = job.done_ns().unwrap_or(schedule.span.end);
        self.idle_since_ns = Some(end_ns.max(self.idle_since_ns.unwrap_or(0)));
    }

    /// The length that nearly all pauses stay within.
    pub fn normal_pause_ns(&self) -> Option<u64> {
        self.pauses.percentile_ns(NORMAL_PAUSE_PERCENTILE)
    }

    /// Returns the longest pause, if it was long enough to say that the party submitted late.
    pub fn lateness(&self) -> Option<Episode> {
        if self.pauses.count < FEWEST_PAUSES {
            return None;
        }
        let normal_ns = if self.pauses.count >= MANY_PAUSES {
            self.pauses.percentile_ns(NORMAL_OF_MANY_PERCENTILE)?
        } else {
            self.normal_pause_ns()?
        };
        let least_ns = (normal_ns * LATE_FACTOR).max(normal_ns + SHORTEST_LATENESS_NS);
        self.longest_pause.filter(|pause| pause.length_ns >= least_ns)
    }

    /// Adds the account of another member of the same family.
    pub fn merge(&mut self, other: &Self) {
        self.jobs += other.jobs;
        if let Some(busy_ns) = other.busy_ns {
            add_time(self.busy_ns.get_or_insert(0), busy_ns);
        }
        add_time(&mut self.wait_ns, other.wait_ns);
        add_time(&mut self.unknown_ns, other.unknown_ns);
        add_time(&mut self.lost_ns, other.lost_ns);
        self.waits.merge(&other.waits);
        self.runs.merge(&other.runs);
        self.pauses.merge(&other.pauses);
        if length_of(other.worst_stall) > length_of(self.worst_stall) {
            self.worst_stall = other.worst_stall;
        }
        if length_of(other.longest_pause) > length_of(self.longest_pause) {
            self.longest_pause = other.longest_pause;
        }
    }
}

fn length_of(episode: Option<Episode>) -> u64 {
    episode.map_or(0, |episode| episode.length_ns)
}

/// How a set of durations is distributed.
#[derive(Default)]
pub struct Durations {
    pub histogram: Histogram,
    count: u64,
    longest_ns: u64,
}

impl Durations {
    /// Returns `None` if there are no durations.
    pub fn longest_ns(&self) -> Option<u64> {
        (self.count > 0).then_some(self.longest_ns)
    }

    pub fn percentile_ns(&self, percent: u64) -> Option<u64> {
        // Among few durations, a high percentile is the longest one. A report that has both must
        // not give two figures for it.
        if (self.count * percent).div_ceil(100) == self.count {
            return self.longest_ns();
        }
        // The histogram gives the middle of a bucket, which may be more than any real duration.
        Some(self.histogram.percentile_ns(percent)?.min(self.longest_ns))
    }

    fn record(&mut self, duration_ns: u64) {
        self.histogram.record(duration_ns);
        self.count += 1;
        self.longest_ns = self.longest_ns.max(duration_ns);
    }

    fn merge(&mut self, other: &Self) {
        self.histogram.add(&other.histogram);
        self.count += other.count;
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }
}
