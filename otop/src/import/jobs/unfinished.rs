//! The jobs that have no end in a trace.
//!
//! Such a job may still be in flight, and then it is charged up to the end of the trace. But
//! the trace may also have missed its end, and then charging it would invent a hang.

use std::collections::HashSet;

use super::{Assembler, HandOver, OpenJob};
use crate::sample::{Job, Outcome};

impl Assembler<'_> {
    /// Adds the jobs that are still open to the timeline. Returns how many of their ends the
    /// trace may have missed. Without `has_ends`, nothing says which jobs are executing.
    pub(super) fn add_jobs_without_end(&mut self, has_ends: bool) -> u64 {
        let mut open_jobs: Vec<OpenJob> =
            std::mem::take(&mut self.open_jobs).into_values().collect();
        open_jobs.sort_by_key(|OpenJob { job, .. }| {
            (job.run_ns, job.queued_ns, job.id.context, job.id.seqno)
        });
        let mut missed_ends = 0;
        let mut busy_rings = HashSet::new();
        for OpenJob { mut job, hand_over } in open_jobs {
            if self.may_have_missed_end(&job, hand_over) {
                missed_ends += 1;
                job.outcome = Outcome::Vanished;
                job.done_ns = job.run_ns.or(job.queued_ns);
            } else if has_ends
                && let Some(hand_over) = hand_over
                && busy_rings.insert(job.ring)
            {
                // It is the first on its ring, and so is executing.
                job.started_ns = Some(self.clocks[&job.ring].start_of(hand_over.ticket));
            }
            self.timeline.jobs.push(job);
        }
        missed_ends
    }

    /// An end may be missing if the job is older than some CPU's buffer, or if a later job
    /// has overtaken it.
    fn may_have_missed_end(&self, job: &Job, hand_over: Option<HandOver>) -> bool {
        let last_seen_ns = job.run_ns.or(job.queued_ns);
        if last_seen_ns.is_none_or(|ns| ns < self.ends_seen_from_ns) {
            return true;
        }
        match hand_over {
            Some(hand_over) => !self.clocks[&job.ring].holds(hand_over.ticket),
            None => {
                let latest_in_queue = self.last_handed_over.get(&job.id.context);
                latest_in_queue.is_some_and(|&seqno| seqno > job.id.seqno)
            }
        }
    }
}
