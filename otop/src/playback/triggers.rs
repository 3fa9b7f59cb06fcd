//! What makes a flight recorder write.

use std::time::Duration;

use crate::sample::{Job, Sample};
use crate::text::{self, figures};

#[derive(Clone, Copy, Debug, Default)]
pub struct Triggers {
    pub wait: Option<Duration>,
    pub run: Option<Duration>,
}

impl Triggers {
    /// Why a sample is worth keeping, if it is. A job counts in the interval in
    /// which it passes its limit, so a hung one does not write for ever.
    pub fn reason(&self, sample: &Sample) -> Option<String> {
        let timeline = &sample.timeline;
        let passes = |from: Option<u64>, to: Option<u64>, limit: Option<Duration>| {
            let due_ns = from?.saturating_add(limit?.as_nanos() as u64);
            (timeline.start_ns..to.unwrap_or(sample.monotonic_ns))
                .contains(&due_ns)
                .then_some(due_ns - from?)
        };
        let slow = |job: &Job| {
            let waited = passes(job.queued_ns, job.started_ns.or(job.done_ns), self.wait)
                .map(|ns| ("waited", ns));
            let (verb, ns) = waited
                .or_else(|| passes(job.started_ns, job.done_ns, self.run).map(|ns| ("ran", ns)))?;
            let ring = text::printable(&timeline.rings[job.ring as usize].name);
            Some(format!("a job {verb} for over {} on {ring}", text::duration(ns)))
        };
        let event = sample.events.first().map(figures::event);
        event
            .or_else(|| timeline.marks.first().map(|_| "a mark".into()))
            .or_else(|| timeline.jobs.iter().find_map(slow))
    }
}
