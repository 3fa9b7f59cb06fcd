//! Choosing the few jobs that others held up longest.

use std::cmp::Reverse;
use std::ops::Range;

use super::SingleWait;
use super::accounts::{AccountId, JobWait};
use super::breakdown::{Breakdown, wait_so_far};
use super::parties::Parties;
use super::schedule::Schedule;
use super::spans::overlap;

const WAITS_KEPT: usize = 5;

#[derive(Default)]
pub struct WorstWaits {
    /// The longest stall comes first.
    kept: Vec<KeptWait>,
}

struct KeptWait {
    account: AccountId,
    stalled_ns: u64,
    breakdown: Breakdown,
}

impl WorstWaits {
    /// Keeps those of `waits` that are among the worst so far. They must belong to the last of the
    /// schedules.
    pub fn add(&mut self, schedules: &[Schedule], waits: &[JobWait]) {
        let Some(latest) = schedules.last() else { return };
        let to_beat_ns = self.stall_to_beat_ns();
        let mut candidates: Vec<&JobWait> =
            waits.iter().filter(|wait| wait.stalled_ns > to_beat_ns).collect();
        // A breakdown is costly to make. Taking the longest stalls first avoids making breakdowns
        // that a longer stall would push out again.
        candidates.sort_by_key(|wait| Reverse(wait.stalled_ns));

        for &JobWait { job, account, stalled_ns, .. } in candidates {
            if stalled_ns <= self.stall_to_beat_ns() {
                break;
            }
            // Overlapping waits of one account tell the same story, so only the worst is kept. This
            // also replaces a wait that an earlier sample saw only the start of.
            let span = wait_so_far(latest, job);
            let mut overlapping = self.kept.iter().filter(|kept| kept.overlaps(account, &span));
            if overlapping.any(|kept| kept.stalled_ns >= stalled_ns) {
                continue;
            }
            self.kept.retain(|kept| !kept.overlaps(account, &span));

            let breakdown = Breakdown::new(schedules, latest, job);
            self.kept.push(KeptWait { account, stalled_ns, breakdown });
            self.kept.sort_by_key(|kept| Reverse(kept.stalled_ns));
            self.kept.truncate(WAITS_KEPT);
        }
    }

    pub fn finish(self, parties: &Parties) -> Vec<SingleWait> {
        let mut worst = Vec::new();
        for kept in self.kept {
            let Some(wait) = kept.breakdown.finish(parties) else { continue };
            // The culprits may all have turned out to be of the victim's own family.
            if wait.parts.iter().any(|part| part.cause.is_stall()) {
                // The breakdown covers only the last few samples, but `kept` has the whole stall.
                worst.push(SingleWait { stalled_ns: kept.stalled_ns, ..wait });
            }
        }
        worst
    }

    /// A stall must be longer than this to get a place.
    fn stall_to_beat_ns(&self) -> u64 {
        self.kept.get(WAITS_KEPT - 1).map_or(0, |last| last.stalled_ns)
    }
}

impl KeptWait {
    fn overlaps(&self, account: AccountId, wait: &Range<u64>) -> bool {
        self.account == account && overlap(&self.breakdown.span, wait)
    }
}
