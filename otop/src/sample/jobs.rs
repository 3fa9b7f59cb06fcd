//! The totals that the probes keep of each process's jobs and calls.

use otop_common::histogram::Histogram;
use serde::{Deserialize, Serialize};

use super::{ProcessId, Text};

/// Whose call queued a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Submitter {
    /// A thread of this process was running when the job was queued.
    Process {
        id: ProcessId,
        /// The driver said that the process itself asked for the work.
        marked: bool,
    },
    Kernel,
    /// The job was queued before otop began to watch.
    Unknown,
}

impl Submitter {
    /// The process that the work is charged to, or `None` if the submitter is unknown. If
    /// `by_marks` is set, a process is charged only for its marked jobs, and the kernel for the
    /// rest.
    pub fn account(self, by_marks: bool) -> Option<ProcessId> {
        match self {
            Self::Process { id, marked } if marked || !by_marks => Some(id),
            Self::Process { .. } | Self::Kernel => Some(ProcessId::KERNEL),
            Self::Unknown => None,
        }
    }
}

/// What one submitter did on one ring since the previous sample.
#[derive(Clone, Debug)]
pub struct RingUsage {
    pub submitter: Submitter,
    pub device: Text,
    /// This tells apart rings that have the same name.
    pub ring_id: u64,
    pub ring: Text,
    /// The time for which the submitter's jobs executed. A job that is still executing counts with
    /// the part of it that falls in the interval.
    pub busy_ns: u64,
    pub jobs: JobTotals,
    pub ages: Ages,
}

/// The parts of a [`RingUsage`]'s `busy_ns` that may not really be its submitter's. `submitter`,
/// `device` and `ring_id` say which usage is meant. Most usages have no such parts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RingDoubt {
    pub submitter: Submitter,
    pub device: Text,
    pub ring_id: u64,
    /// The time that is charged to other rings, because they were busy on the same hardware at the
    /// same time.
    pub yielded_ns: u64,
    /// The time that is an estimate. If the scheduler's worker is delayed while it hands a job
    /// over, no event shows when the job started.
    pub guessed_ns: u64,
}

/// How old the jobs in flight were at the end of an interval. An age is 0 if there is no such job.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ages {
    /// How long the oldest job had been in flight.
    pub oldest_ns: u64,
    /// How long the current job had been executing.
    pub executing_ns: u64,
}

impl Ages {
    /// Takes more jobs into account, by keeping the greater of each age.
    pub fn add(&mut self, other: Self) {
        self.oldest_ns = self.oldest_ns.max(other.oldest_ns);
        self.executing_ns = self.executing_ns.max(other.executing_ns);
    }
}

/// The counts and times of some jobs in one interval.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobTotals {
    pub submitted: u64,
    pub finished: u64,
    /// The time from queued to started, summed over the finished jobs.
    pub wait_ns: u64,
    /// Each finished job's time from queued to done.
    pub latency: Histogram,
    /// Each finished job's time from queued to started.
    pub waits: Histogram,
}

impl JobTotals {
    pub fn add(&mut self, other: &Self) {
        self.submitted = self.submitted.saturating_add(other.submitted);
        self.finished = self.finished.saturating_add(other.finished);
        self.wait_ns = self.wait_ns.saturating_add(other.wait_ns);
        self.latency.add(&other.latency);
        self.waits.add(&other.waits);
    }
}

/// The calls that a process made into one DRM file since the previous sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calls {
    pub process: ProcessId,
    pub device: Text,
    pub driver: Text,
    /// Pairs of `(ioctl number, count)` for the driver's own ioctls.
    pub counts: Vec<(u8, u32)>,
}

/// A sign that a process used a device in the interval. Such a use may leave no job and no client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visit {
    pub process: ProcessId,
    /// This is `UNKNOWN_DEVICE` if the process used a device node that several devices share.
    pub device: Text,
    /// How long the process was blocked on i915's requests. A wait counts in the interval in which
    /// it ends.
    pub cpu_wait_ns: u64,
}
