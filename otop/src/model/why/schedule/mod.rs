//! One sample's jobs, laid out so that one can ask what was in a job's way at any time.
//!
//! A schedule knows who had each ring when (`Occupancy`), in which order each party's jobs had to
//! run (`Queue`), and which dependency held each job (`Entry`). Throughout, a `job: usize` is an
//! index into the timeline's jobs, and also into `entries`.

mod layout;
mod occupancy;

use std::ops::Range;

use layout::ScheduleLayout;
pub use occupancy::Occupancy;

use super::Moment;
use super::hangs::{HangId, Hangs};
use super::parties::{Parties, PartyId};
use crate::model::timeline::{ResolvedJob, ResolvedRing, ResolvedTimeline};
use crate::sample::FenceId;

pub struct Schedule {
    pub timeline: ResolvedTimeline,
    /// The part of the sample that is asked about.
    pub span: Range<u64>,
    /// There is one for each of the timeline's rings.
    pub occupancies: Vec<Occupancy>,
    /// There is one for each of the timeline's jobs, or none at all if job ends were not traced.
    pub entries: Vec<Entry>,
    pub queues: Vec<Queue>,
}

/// What `why` needs to know about a job, beyond what the timeline says.
pub struct Entry {
    pub party: PartyId,
    /// The index of its ring.
    pub ring: usize,
    /// It is set if this job hung.
    pub hang: Option<HangId>,
    /// The index of its queue, or `None` if its wait is not known.
    pub queue: Option<usize>,
    /// The job's whole wait, which may begin before the sample. It is `0..0` if the wait is not
    /// known, and ends at `NOT_YET` if the job still waits.
    pub wait: Range<u64>,
    /// Until this time, a dependency holds this job or one before it in its queue. It is 0 if none
    /// does, and `NOT_YET` if one still does at the end of the sample.
    pub held_until_ns: u64,
    /// Of the job's own dependencies, the one that released it last.
    pub hold: Option<Hold>,
}

/// What a job depends on. It is the timeline's `Blocker`, with a party in place of a fence.
#[derive(Clone, Copy)]
pub enum Hold {
    /// The index of the job that it depends on.
    Job(usize),
    ForeignFence(PartyId),
}

/// One party's jobs that must run one after another on one ring.
pub struct Queue {
    pub party: PartyId,
    /// The index of the ring.
    pub ring: usize,
    /// The context that the jobs' fences share.
    pub context: u64,
    /// The indexes of the jobs, in the order in which they run.
    pub jobs: Vec<usize>,
}

impl Schedule {
    pub fn new(
        timeline: ResolvedTimeline,
        span: Range<u64>,
        parties: &mut Parties,
        hangs: &Hangs,
    ) -> Self {
        let ScheduleLayout { occupancies, entries, queues } =
            ScheduleLayout::new(&timeline, parties, hangs);
        Self { timeline, span, occupancies, entries, queues }
    }

    pub fn job(&self, job: usize) -> ResolvedJob<'_> {
        self.timeline.job(job)
    }

    /// The index of the job that a fence belongs to, if that job has an entry.
    pub fn job_of(&self, fence: FenceId) -> Option<usize> {
        if self.entries.is_empty() {
            return None;
        }
        Some(self.timeline.job_of(fence)?.index)
    }

    pub fn ring(&self, ring: usize) -> &ResolvedRing {
        &self.timeline.rings()[ring]
    }

    /// The part of a span that is asked about, which may be empty.
    pub fn clip(&self, span: &Range<u64>) -> Range<u64> {
        let start_ns = span.start.clamp(self.span.start, self.span.end);
        start_ns..span.end.clamp(start_ns, self.span.end)
    }

    pub fn moment(&self, monotonic_ns: u64) -> Moment {
        Moment::new(self.timeline.sample(), monotonic_ns)
    }
}
