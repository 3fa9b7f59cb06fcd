//! Finding the buffers that stop before the trace does, although the trace does not say so.
//!
//! A buffer that is set not to overwrite takes no more events once it is full. If it had a ring's
//! ends, the ring seems to hang from then on. If it had the hand-overs too, the ring seems idle.
//! No later event shows such a loss, so only the jobs that pile up tell of it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Assembler;
use super::history::Sighting;
use super::holes::MOST_INNOCENT_HINTS;
use crate::sample::Job;

/// The scheduler stops handing jobs to a ring that hangs. Most drivers allow a ring one to four
/// unfinished jobs, and msm allows this many.
const MOST_JOBS_ON_HUNG_RING: usize = 8;
/// Jobs that began to pile up within this time of the trace's end may be an ordinary burst.
const LONGEST_BURST_NS: u64 = 100_000_000;

/// The jobs of one ring that are open at the end of the trace.
#[derive(Default)]
struct Backlog<'a> {
    hand_overs_ns: Vec<u64>,
    waiting: Vec<&'a Job>,
}

impl Assembler<'_> {
    /// The times after the last events of the buffers that must have lost their later ones.
    pub(super) fn lost_tails(&self) -> Vec<Range<u64>> {
        let mut backlogs: BTreeMap<u32, Backlog> = BTreeMap::new();
        for open in self.open_jobs.values() {
            let backlog = backlogs.entry(open.job.ring).or_default();
            match open.job.run_ns {
                Some(run_ns) => backlog.hand_overs_ns.push(run_ns),
                None => backlog.waiting.push(&open.job),
            }
        }
        // A job may wait for one on any ring, since a trace need not show dependencies.
        let is_any_ring_busy = backlogs.values().any(|backlog| !backlog.hand_overs_ns.is_empty());

        let mut tails = Vec::new();
        for (&ring, backlog) in &backlogs {
            if !self.runs_in_order(ring) {
                continue;
            }
            tails.extend(self.tail_without_ends(ring, &backlog.hand_overs_ns));
            if !is_any_ring_busy {
                tails.extend(self.tail_without_hand_overs(ring, &backlog.waiting));
            }
        }
        tails
    }

    fn tail_without_ends(&self, ring: u32, hand_overs_ns: &[u64]) -> Option<Range<u64>> {
        let last_end = self.history.ring(ring).ends.last()?;
        self.tail_after(last_end, hand_overs_ns, MOST_JOBS_ON_HUNG_RING)
    }

    fn tail_without_hand_overs(&self, ring: u32, waiting: &[&Job]) -> Option<Range<u64>> {
        let oldest = waiting.iter().min_by_key(|job| (job.queued_ns, job.id.seqno))?;
        if !oldest.dependencies.is_empty() {
            return None;
        }
        let last_hand_over = self.history.ring(ring).hand_overs.last()?;
        let queueings_ns: Vec<u64> = waiting.iter().filter_map(|job| job.queued_ns).collect();
        self.tail_after(last_hand_over, &queueings_ns, MOST_INNOCENT_HINTS)
    }

    /// The time after the buffer of `witness` has stopped, if more than `most_jobs` got stuck in it.
    /// `stuck_ns` has the time of each job's last event.
    fn tail_after(
        &self,
        witness: Sighting,
        stuck_ns: &[u64],
        most_jobs: usize,
    ) -> Option<Range<u64>> {
        let tail = self.trace.buffers.tail_of(witness.buffer);
        let in_tail: Vec<u64> = stuck_ns.iter().copied().filter(|ns| tail.contains(ns)).collect();
        let first_ns = in_tail.iter().min()?;
        let is_burst = self.trace.span().end - first_ns <= LONGEST_BURST_NS;
        if in_tail.len() <= most_jobs || is_burst {
            return None;
        }
        Some(tail)
    }
}
