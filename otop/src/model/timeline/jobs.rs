//! A job's life, as far as its ring lets it be known.
//!
//! ```text
//!            queued       ready     handed over      started          done
//! in order     |----------------- wait -----------------|-- execution --|
//! firmware     |--------- wait ---------|----------- in flight ---------|
//! bypassed     |------------------------ in flight ---------------------|
//! ```

use std::ops::Range;

use super::{ResolvedOwner, ResolvedRing, ResolvedTimeline};
use crate::drivers::Scheduling;
use crate::sample::release::{Dependency, Progress};
use crate::sample::{FenceId, Job, Outcome};

#[derive(Clone, Copy)]
pub struct ResolvedJob<'a> {
    /// Its place among the timeline's jobs.
    pub index: usize,
    pub ring: &'a ResolvedRing,
    timeline: &'a ResolvedTimeline,
    raw: &'a Job,
}

/// A part of a job's life.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub start_ns: u64,
    /// `None` if it still lasts at the end of the sample.
    pub end_ns: Option<u64>,
}

/// The dependency that held a job longest.
#[derive(Clone, Copy)]
pub struct Release {
    pub blocker: Blocker,
    /// `None` if it still holds the job at the end of the sample.
    pub time_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blocker {
    /// The index of another job.
    Job(usize),
    /// A fence that belongs to none of the timeline's jobs.
    Fence(FenceId),
}

impl Period {
    /// Takes a period that still lasts to end at `now_ns`.
    pub fn until(self, now_ns: u64) -> Range<u64> {
        self.start_ns..self.end_ns.unwrap_or(now_ns)
    }

    /// `None` if it still lasts.
    pub fn length_ns(self) -> Option<u64> {
        Some(self.end_ns?.saturating_sub(self.start_ns))
    }
}

impl<'a> ResolvedJob<'a> {
    pub(super) fn new(timeline: &'a ResolvedTimeline, index: usize) -> Self {
        let raw = &timeline.sample.timeline.jobs[index];
        Self { index, ring: &timeline.rings[raw.ring as usize], timeline, raw }
    }

    pub fn id(self) -> FenceId {
        self.raw.id
    }

    pub fn outcome(self) -> Outcome {
        self.raw.outcome
    }

    pub fn dependencies(self) -> &'a [FenceId] {
        &self.raw.dependencies
    }

    /// Its dependencies that belong to none of the timeline's jobs, and that had not
    /// been signalled when the sample began.
    pub fn foreign_dependencies(self) -> impl Iterator<Item = FenceId> {
        let timeline = self.timeline;
        self.dependencies().iter().copied().filter(move |fence| {
            timeline.fences().others.contains_key(fence) && timeline.job_of(*fence).is_none()
        })
    }

    /// Whose work it is. A job that the driver queued for its own ends is the kernel's.
    pub fn owner(self) -> &'a ResolvedOwner {
        if self.ring.goes_by_marks {
            self.timeline.owners.by_marks(self.raw.owner)
        } else {
            self.submitter()
        }
    }

    /// Whose call queued it.
    pub fn submitter(self) -> &'a ResolvedOwner {
        self.timeline.owners.as_submitted(self.raw.owner)
    }

    /// Whether the filter lets both its device and its owner through.
    pub fn is_wanted(self) -> bool {
        self.ring.is_wanted && self.owner().is_wanted
    }

    /// The earliest of its times that is known.
    pub fn first_ns(self) -> Option<u64> {
        self.raw.first_ns()
    }

    pub fn queued_ns(self) -> Option<u64> {
        self.raw.queued_ns
    }

    /// From then on, nothing but the ring held it up. It is known once the job has ended.
    pub fn ready_ns(self) -> Option<u64> {
        // The source's figure covers the dependencies that ended in earlier samples.
        // It misses those that were still executing when this job ended.
        let recorded_ns = self.raw.ready_ns?;
        let released_ns = self.release().and_then(|release| release.time_ns);
        match (released_ns, self.handed_over_ns()) {
            (Some(released_ns), Some(handed_over_ns)) if released_ns <= handed_over_ns => {
                Some(recorded_ns.max(released_ns))
            }
            _ => Some(recorded_ns),
        }
    }

    /// When the scheduler gave it to the hardware's ring, where it may have waited on.
    pub fn handed_over_ns(self) -> Option<u64> {
        self.raw.run_ns
    }

    pub fn done_ns(self) -> Option<u64> {
        self.raw.done_ns
    }

    /// The time for which it is known to have waited.
    pub fn wait(self) -> Option<Period> {
        let queued_ns = self.queued_ns()?;
        let end_ns = match self.ring.scheduling {
            Scheduling::InOrder => self.raw.started_ns,
            Scheduling::Firmware => self.handed_over_ns(),
            Scheduling::Bypassed => return None,
        };
        // A job that vanished before its hand-over was dropped at some unknown time.
        let was_dropped = self.outcome() == Outcome::Vanished && self.handed_over_ns().is_none();
        if was_dropped || !self.timeline.has_job_ends() {
            return None;
        }
        let end_ns = end_ns.or(self.done_ns()).map(|end_ns| end_ns.max(queued_ns));
        Some(Period { start_ns: queued_ns, end_ns })
    }

    /// The time for which the hardware worked on it.
    pub fn execution(self) -> Option<Period> {
        if self.ring.is_in_order() { self.turn() } else { None }
    }

    /// How much of its execution no event vouches for.
    pub fn guessed_ns(self) -> u64 {
        self.raw.guessed_ns
    }

    /// The time for which it was the first on its ring. Where firmware schedules, that
    /// includes other rings' work.
    pub fn turn(self) -> Option<Period> {
        Some(Period { start_ns: self.raw.started_ns?, end_ns: self.done_ns() })
    }

    /// The time in which it waited or executed, and nothing says which.
    pub fn in_flight(self) -> Option<Period> {
        if !self.timeline.has_job_ends() {
            return None;
        }
        let start_ns = match self.ring.scheduling {
            Scheduling::InOrder => return None,
            Scheduling::Firmware => self.handed_over_ns()?,
            Scheduling::Bypassed => self.queued_ns()?,
        };
        Some(Period { start_ns, end_ns: self.done_ns() })
    }

    /// The last of its dependencies to let it go. Those that did so before the sample
    /// began are left out, and so are jobs of its own queue, which come first anyway.
    pub fn release(self) -> Option<Release> {
        let releases = self.dependencies().iter().filter_map(|&fence| self.release_by(fence));
        releases.max_by_key(|release| release.time_ns.unwrap_or(u64::MAX))
    }

    fn release_by(self, fence: FenceId) -> Option<Release> {
        let Some(other) = self.timeline.job_of(fence) else {
            let time_ns = *self.timeline.fences().others.get(&fence)?;
            return Some(Release { blocker: Blocker::Fence(fence), time_ns });
        };
        if other.id().context == self.id().context {
            return None;
        }
        let dependency = Dependency {
            names_hand_over: other.id() != fence,
            is_on_same_ring: other.ring.index == self.ring.index,
            // Only the source sees the wrapping, and it shows in the time that the source gave.
            is_wrapped: self.raw.ready_ns.is_some() && self.raw.ready_ns == other.done_ns(),
        };
        let time_ns = dependency.released_ns(Progress::of(other.raw));
        Some(Release { blocker: Blocker::Job(other.index), time_ns })
    }
}
