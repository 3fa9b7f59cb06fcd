//! The jobs that have no end in a trace.
//!
//! There are two explanations for such a job. If it was still in flight, it is charged up to the
//! end of the trace. If the trace missed its end, it is charged nothing, because it would otherwise
//! look like a hang.

use std::collections::HashSet;

use super::{Assembler, HandOver, OpenJob};
use crate::sample::{Job, Outcome};

impl Assembler<'_> {
    /// Adds the jobs that are still open to the timeline. Returns how many of them may have ended
    /// unseen.
    ///
    /// `has_ends` says whether the trace shows the end of any job. If it shows none, there is no
    /// way to tell which jobs are executing.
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
                // The job ends where it was last seen, and so is charged no time.
                job.done_ns = job.run_ns.or(job.queued_ns);
            } else if has_ends
                && let Some(hand_over) = hand_over
                && busy_rings.insert(job.ring)
            {
                // The jobs are sorted by hand-over, so this is the first one on its ring and is
                // executing.
                job.started_ns = Some(self.clocks[&job.ring].start_of(hand_over.ticket));
            }
            self.timeline.jobs.push(job);
        }
        missed_ends
    }

    /// Whether a job may have ended without an event in the trace. That is possible if the job was
    /// last seen before the trace covered all the CPUs that end jobs. It is also possible if a
    /// later job has overtaken it, on its ring or in its queue.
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
