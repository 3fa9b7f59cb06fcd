//! What one timeline has to remember for the next.
//!
//! The messages about a job arrive at different times. Its dependencies arrive when it is queued,
//! their signals later, and the job itself only when it ends. Any number of ticks can lie in
//! between.

use std::collections::{HashMap, HashSet};

use otop_common::events::{DependencyFound, FenceSignalled};

use super::frames::Frames;
use super::polls::Polls;
use crate::sample::{FenceId, Job, Readiness, Signal, depend_on};

#[derive(Default)]
pub struct Carryover {
    pub frames: Frames,
    pub polls: Polls,
    readiness: Readiness,
    /// The dependencies of each job that has not ended, by the job's id.
    dependencies: HashMap<FenceId, Dependencies>,
    /// When each of those dependencies was signalled, if it has been.
    signal_times_ns: HashMap<FenceId, u64>,
    /// The jobs that the previous timeline had in flight.
    in_flight: HashSet<FenceId>,
    previous_end_ns: u64,
}

/// The fences that one job depends on.
#[derive(Default)]
struct Dependencies {
    all: Vec<FenceId>,
    /// The fences in `all` that are wrapped in another fence, which is a timeline point or an
    /// array.
    wrapped: Vec<FenceId>,
}

impl Carryover {
    /// Forgets everything but the running counts of lost frames.
    pub fn reset(&mut self) {
        let mut frames = std::mem::take(&mut self.frames);
        frames.reset();
        *self = Self { frames, ..Self::default() };
    }

    pub fn add_dependency(&mut self, found: &DependencyFound) {
        let dependencies = self.dependencies.entry(found.job).or_default();
        depend_on(&mut dependencies.all, found.fence);
        if found.is_wrapped != 0 {
            depend_on(&mut dependencies.wrapped, found.fence);
        }
    }

    pub fn add_signal(&mut self, time_ns: u64, signalled: &FenceSignalled) {
        self.readiness.signalled(signalled.fence, time_ns);
        self.frames.add_signal(time_ns, signalled.fence);
        self.signal_times_ns.insert(signalled.fence, time_ns);
    }

    /// Fills in an ended job's dependencies, and the time at which it became ready.
    pub fn finish_job(&mut self, job: &mut Job, ring: u64) {
        let Dependencies { all, wrapped } = self.dependencies.remove(&job.id).unwrap_or_default();
        job.dependencies = all;
        self.readiness.finish_wrapped(job, ring, &wrapped);
    }

    pub fn dependencies_of(&self, job: FenceId) -> Vec<FenceId> {
        match self.dependencies.get(&job) {
            Some(dependencies) => dependencies.all.clone(),
            None => Vec::new(),
        }
    }

    pub fn was_in_flight(&self, job: FenceId) -> bool {
        self.in_flight.contains(&job)
    }

    /// Remembers which jobs are in flight, and forgets the dependencies of jobs whose end will
    /// never be reported. Those are the jobs that are neither `in_flight` nor `ending_later`.
    pub fn set_in_flight(&mut self, in_flight: HashSet<FenceId>, ending_later: &HashSet<FenceId>) {
        self.dependencies.retain(|job, _| in_flight.contains(job) || ending_later.contains(job));
        self.in_flight = in_flight;
    }

    /// Ends the interval, and returns a [`Signal`] for each of `fences`. A fence that was signalled
    /// in an earlier interval is left out.
    ///
    /// The probes report a dependency only if it holds its job up. So if no signal is known for a
    /// fence, it has yet to be signalled, and its `Signal` has no time.
    pub fn end_interval(&mut self, end_ns: u64, fences: Vec<FenceId>) -> Vec<Signal> {
        let start_ns = std::mem::replace(&mut self.previous_end_ns, end_ns);
        let mut signals = Vec::new();
        for fence in fences {
            let time_ns = self.signal_times_ns.get(&fence).copied();
            if time_ns.is_none_or(|time_ns| time_ns >= start_ns) {
                signals.push(Signal { fence, time_ns });
            }
        }
        self.forget_unneeded_signals();
        signals
    }

    fn forget_unneeded_signals(&mut self) {
        let needed: HashSet<&FenceId> =
            self.dependencies.values().flat_map(|dependencies| &dependencies.all).collect();
        self.signal_times_ns.retain(|fence, _| needed.contains(fence));
    }
}
