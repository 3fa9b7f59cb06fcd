//! Turning the segments of a path into causes and culprits.

use super::{Activity, History, PastJob};
use crate::model::cause::{Cause, HANG_AFTER_NS};
use crate::sample::ProcessId;

/// The cause and culprit of a segment.
#[derive(Clone, Copy)]
pub struct Blame<'a> {
    pub cause: Cause,
    pub culprit: Option<ProcessId>,
    /// The process that the cause held up directly.
    pub held_up: Option<ProcessId>,
    /// For an eviction, whose buffer was moved.
    pub evicted: Option<ProcessId>,
    /// The job that had the hardware, or else the job that waited.
    pub job: Option<&'a PastJob>,
    /// Whether the time went into what was asked for, as opposed to being held up. Such time is a
    /// fault only if there is too much of it.
    pub is_work: bool,
}

/// The time that each pair of cause and culprit took.
#[derive(Default)]
pub struct Shares<'a> {
    shares: Vec<Share<'a>>,
}

#[derive(Clone, Copy)]
pub struct Share<'a> {
    /// The blame of its longest segment.
    pub blame: Blame<'a>,
    pub length_ns: u64,
    longest_ns: u64,
}

impl History {
    /// Returns `None` for a process's sleep. `period_ns` is the screen's, if there is one.
    pub fn blame<'a>(
        &'a self,
        activity: Activity<'a>,
        period_ns: Option<u64>,
    ) -> Option<Blame<'a>> {
        let plain = |cause, held_up| Blame {
            cause,
            culprit: None,
            held_up,
            evicted: None,
            job: None,
            is_work: false,
        };
        let by_job = |cause, job: &'a PastJob, held_up| Blame {
            culprit: job.process,
            job: Some(job),
            ..plain(cause, held_up)
        };
        let blame = match activity {
            Activity::Idle(_) | Activity::HeldBack => return None,
            Activity::Starved(process) => plain(Cause::CpuStarved, Some(process)),
            Activity::Computing(process) => {
                Blame { culprit: Some(process), is_work: true, ..plain(Cause::CpuBound, None) }
            }
            Activity::Hidden(process) => {
                Blame { is_work: true, ..plain(Cause::Dependency, process) }
            }
            Activity::Unscheduled(job) => {
                Blame { job: Some(job), ..plain(Cause::Unknown, job.process) }
            }
            Activity::Work(job) => {
                self.unless_trouble(Blame { is_work: true, ..by_job(Cause::GpuBound, job, None) })
            }
            Activity::Rival { rival, held_up } => {
                let is_slow_client = period_ns.is_some_and(|ns| self.is_slow_client(rival, ns));
                let cause = if is_slow_client { Cause::GpuBound } else { Cause::Contention };
                self.unless_trouble(by_job(cause, rival, held_up.process))
            }
        };
        Some(blame)
    }

    /// Whether a job draws for a screen, and takes longer than a refresh. Those who wait behind
    /// such a job gain nothing from a higher priority, since they need its result too.
    fn is_slow_client(&self, job: &PastJob, period_ns: u64) -> bool {
        job.run_ns() >= period_ns && job.process.is_some_and(|process| self.is_consumed(process))
    }

    /// Replaces the blame if its job hung or moved memory.
    fn unless_trouble<'a>(&self, blame: Blame<'a>) -> Blame<'a> {
        let Some(job) = blame.job else { return blame };
        if job.has_timed_out || job.run_ns() >= HANG_AFTER_NS {
            return Blame { cause: Cause::Hang, is_work: false, ..blame };
        }
        match self.eviction_by(job) {
            Some(eviction) => Blame {
                cause: Cause::Eviction,
                culprit: eviction.mover,
                evicted: eviction.buffer_owner,
                is_work: false,
                ..blame
            },
            None => blame,
        }
    }
}

impl<'a> Shares<'a> {
    pub fn add(&mut self, blame: Blame<'a>, length_ns: u64) {
        let is_same = |share: &&mut Share| {
            share.blame.cause == blame.cause && share.blame.culprit == blame.culprit
        };
        match self.shares.iter_mut().find(is_same) {
            Some(share) => {
                share.length_ns = share.length_ns.saturating_add(length_ns);
                if length_ns > share.longest_ns {
                    share.blame = blame;
                    share.longest_ns = length_ns;
                }
            }
            None => self.shares.push(Share { blame, length_ns, longest_ns: length_ns }),
        }
    }

    pub fn total_ns(&self) -> u64 {
        self.shares.iter().fold(0, |sum, share| sum.saturating_add(share.length_ns))
    }

    pub fn largest(&self) -> Option<Share<'a>> {
        self.shares.iter().max_by_key(|share| share.length_ns).copied()
    }
}
