//! The phases of a job's life. Which of them can be known depends on how its ring is scheduled.
//!
//! ```text
//!            queued       ready     handed over      started          done
//! in order     |----------------- wait -----------------|-- execution --|
//! firmware     |--------- wait ---------|----------- in flight ---------|
//! bypassed     |------------------------ in flight ---------------------|
//! ```
//!
//! A job may depend on fences. A dependency "holds" the job until it "releases" it, and the job is
//! ready after the last release.

use std::ops::Range;

use super::{ResolvedOwner, ResolvedRing, ResolvedTimeline};
use crate::drivers::Scheduling;
use crate::sample::release::{Dependency, Progress};
use crate::sample::{EventKind, FenceId, Job, Outcome, Text};

/// A view of one job of a timeline. Its methods work out their answers from the raw job.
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

/// Which dependency was the last to release a job, and when it did so.
#[derive(Clone, Copy)]
pub struct Release {
    pub blocker: Blocker,
    /// `None` if the dependency still holds the job at the end of the sample.
    pub time_ns: Option<u64>,
}

/// What a job depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blocker {
    /// The index of another job.
    Job(usize),
    /// A fence that belongs to none of the timeline's jobs.
    Fence(FenceId),
}

impl Period {
    /// The period as a range. If the period has not ended, the range ends at `now_ns`.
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

    /// The fence that is signalled at the job's end.
    pub fn id(self) -> FenceId {
        self.raw.id
    }

    pub fn outcome(self) -> Outcome {
        self.raw.outcome
    }

    pub fn dependencies(self) -> &'a [FenceId] {
        &self.raw.dependencies
    }

    /// The foreign fences that the job depends on. Fences that were signalled before the sample
    /// began are left out.
    pub fn foreign_dependencies(self) -> impl Iterator<Item = FenceId> {
        let timeline = self.timeline;
        self.dependencies().iter().copied().filter(move |fence| {
            timeline.fences().foreign.contains_key(fence) && timeline.job_of(*fence).is_none()
        })
    }

    /// Whose work the job is. This is the submitter, unless the driver queued the job for its own
    /// purposes. Then it is the kernel.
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

    /// When the job became ready, so that only the ring kept it waiting. The source works that out
    /// when the job ends, so it is `None` before then.
    pub fn ready_ns(self) -> Option<u64> {
        // The source remembers dependencies from earlier samples, but it learns of a job only at
        // that job's end. So it misses a dependency on a job that was still executing when this one
        // ended. `release` sees such a dependency, and the later of the two times counts.
        let recorded_ns = self.raw.ready_ns?;
        let released_ns = self.release().and_then(|release| release.time_ns);
        match (released_ns, self.handed_over_ns()) {
            // A release after the hand-over cannot be what the job waited for.
            (Some(released_ns), Some(handed_over_ns)) if released_ns <= handed_over_ns => {
                Some(recorded_ns.max(released_ns))
            }
            _ => Some(recorded_ns),
        }
    }

    /// When the scheduler gave the job to the ring. It may then still wait behind other jobs.
    pub fn handed_over_ns(self) -> Option<u64> {
        self.raw.run_ns
    }

    pub fn done_ns(self) -> Option<u64> {
        self.raw.done_ns
    }

    /// The period in which the job is known to have waited, or `None` if that is not known.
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
        // A job that was cancelled never started, so its wait lasts until its end.
        let end_ns = end_ns.or(self.done_ns()).map(|end_ns| end_ns.max(queued_ns));
        Some(Period { start_ns: queued_ns, end_ns })
    }

    /// The time for which the hardware worked on it.
    pub fn execution(self) -> Option<Period> {
        if self.ring.is_in_order() { self.turn() } else { None }
    }

    /// What it is called, if it is one of CUDA's kernels or copies.
    pub fn name(self) -> Option<&'a Text> {
        self.raw.name.as_ref()
    }

    /// How much of the execution time is a guess, because no event confirms it.
    pub fn guessed_ns(self) -> u64 {
        self.raw.guessed_ns
    }

    /// The period in which the job was the first on its ring. On a ring that runs in order, this is
    /// the execution. Where firmware schedules, other rings' work may have run in it too.
    pub fn turn(self) -> Option<Period> {
        Some(Period { start_ns: self.raw.started_ns?, end_ns: self.done_ns() })
    }

    /// Whether the scheduler gave up on the job in this sample.
    pub fn has_timed_out(self) -> bool {
        // A timeout gives only the ring's name. Where firmware schedules, many rings have that name.
        let Some(execution) = self.execution() else { return false };
        let run = execution.until(self.timeline.span().end);
        let ring = &self.ring.key;
        self.timeline.sample.events.iter().any(|event| match &event.kind {
            EventKind::Timeout { ring: name, monotonic_ns } => {
                event.device == ring.device && *name == ring.name && run.contains(monotonic_ns)
            }
            _ => false,
        })
    }

    /// The period in which the job was either waiting or executing, and no event says which.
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

    /// Finds the dependency that released the job last, or one that still holds it.
    ///
    /// Dependencies that released the job before the sample began are left out. So are jobs of the
    /// same queue, because those run before this job anyway.
    pub fn release(self) -> Option<Release> {
        let releases = self.dependencies().iter().filter_map(|&fence| self.release_by(fence));
        releases.max_by_key(|release| release.time_ns.unwrap_or(u64::MAX))
    }

    /// When one dependency released the job. Returns `None` for those that `release` leaves out.
    fn release_by(self, fence: FenceId) -> Option<Release> {
        let Some(other) = self.timeline.job_of(fence) else {
            let time_ns = *self.timeline.fences().foreign.get(&fence)?;
            return Some(Release { blocker: Blocker::Fence(fence), time_ns });
        };
        // The jobs of one queue share a fence context.
        if other.id().context == self.id().context {
            return None;
        }
        let dependency = Dependency {
            names_hand_over: other.id() != fence,
            is_on_same_ring: other.ring.index == self.ring.index,
            // Only the source sees whether the fence was inside a timeline point or an array. Such
            // a fence releases at the other job's end, so look for that in the recorded ready time.
            is_wrapped: self.raw.ready_ns.is_some() && self.raw.ready_ns == other.done_ns(),
        };
        let time_ns = dependency.released_ns(Progress::of(other.raw));
        Some(Release { blocker: Blocker::Job(other.index), time_ns })
    }
}
