//! What the probes saw.

use otop_common::histogram::Histogram;
use serde::{Deserialize, Serialize};

use super::{ProcessId, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Submitter {
    /// `marked`: the driver said that the process itself asked for the work.
    Process {
        id: ProcessId,
        marked: bool,
    },
    Kernel,
    /// The jobs were queued before the watch began.
    Unknown,
}

impl Submitter {
    /// Whom its work is put down to. `by_marks`: only marked jobs are a process's own.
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
    /// Tells rings of one name apart.
    pub ring_id: u64,
    pub ring: Text,
    /// Includes this interval's part of a job that is still executing.
    pub busy_ns: u64,
    pub jobs: JobTotals,
    pub ages: Ages,
}

/// The parts of a [`RingUsage`]'s `busy_ns` that are not plainly its submitter's.
/// Most usages have none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RingDoubt {
    pub submitter: Submitter,
    pub device: Text,
    pub ring_id: u64,
    /// What goes to other rings on the same hardware, which were busy at the same time.
    pub yielded_ns: u64,
    /// What no event vouches for, because the scheduler's worker was held up.
    pub guessed_ns: u64,
}

/// Of the jobs in flight at the end of an interval; 0 if there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ages {
    /// How long the oldest has been in flight.
    pub oldest_ns: u64,
    /// How long one has been executing.
    pub executing_ns: u64,
}

impl Ages {
    pub fn add(&mut self, other: Self) {
        self.oldest_ns = self.oldest_ns.max(other.oldest_ns);
        self.executing_ns = self.executing_ns.max(other.executing_ns);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobTotals {
    pub submitted: u64,
    pub finished: u64,
    /// From queued to started, summed over the finished jobs.
    pub wait_ns: u64,
    /// From queued to done, of the finished jobs.
    pub latency: Histogram,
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

/// A process called into one DRM file since the previous sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calls {
    pub process: ProcessId,
    pub device: Text,
    pub driver: Text,
    /// The driver's own ioctls by number, and how often each was seen.
    pub counts: Vec<(u8, u32)>,
}

/// A process used a device in a way that may leave no job and no client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visit {
    pub process: ProcessId,
    /// `UNKNOWN_DEVICE` for a driver's common node, if it has several devices.
    pub device: Text,
    /// Of the waits for i915's requests that ended in the interval.
    pub cpu_wait_ns: u64,
}
