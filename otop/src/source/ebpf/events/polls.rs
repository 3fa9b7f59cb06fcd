//! The waits of threads that have asked to be told of a fence's signal, as compositors do.
//!
//! Such a wait lasts from the request to the signal of its last fence. The thread goes on working
//! meanwhile, so several of its waits can overlap.

use std::collections::HashMap;

use otop_common::events::ThreadWait;
use otop_common::polls::{Asker, SignalAsked};

use crate::sample::FenceId;

/// Further fences are ignored while this many are waited for.
const MOST_FENCES: usize = 4_096;

#[derive(Default)]
pub struct Polls {
    /// The requests that wait for each fence.
    askers: HashMap<FenceId, Vec<Asker>>,
    /// How many fences each request still waits for.
    fences_left: HashMap<Asker, usize>,
}

impl Polls {
    pub fn add(&mut self, asked: &SignalAsked) {
        if self.askers.len() >= MOST_FENCES {
            return;
        }
        let askers = self.askers.entry(asked.fence).or_default();
        // An event loop polls its files again at each turn, and only the first time counts.
        if askers.iter().all(|earlier| earlier.process != asked.asker.process) {
            askers.push(asked.asker);
            *self.fences_left.entry(asked.asker).or_default() += 1;
        }
    }

    /// Returns the waits that a fence's signal ends.
    pub fn end(&mut self, fence: FenceId) -> Vec<ThreadWait> {
        let mut ended = Vec::new();
        for asker in self.askers.remove(&fence).unwrap_or_default() {
            let Some(fences_left) = self.fences_left.get_mut(&asker) else { continue };
            *fences_left -= 1;
            if *fences_left == 0 {
                self.fences_left.remove(&asker);
                ended.push(wait(&asker, fence));
            }
        }
        ended
    }

    /// Returns the waits that began by `time_ns` and are still under way, in the order of their
    /// starts. Each names one of its fences.
    ///
    /// It also forgets those whose end was lost. `will_be_reported` says whether a fence's signal
    /// is still to come.
    pub fn begun_by(
        &mut self,
        time_ns: u64,
        will_be_reported: impl Fn(FenceId) -> bool,
    ) -> Vec<ThreadWait> {
        let mut waits = Vec::new();
        for (&fence, askers) in &self.askers {
            let old_askers = askers.iter().filter(|asker| asker.start_ns <= time_ns);
            waits.extend(old_askers.map(|asker| wait(asker, fence)));
        }
        waits.retain(|wait| {
            let is_open = will_be_reported(wait.fence);
            if !is_open {
                self.end(wait.fence);
            }
            is_open
        });
        waits.sort_by_key(|wait| (wait.start_ns, wait.tid, wait.fence.context));
        waits.dedup_by_key(|wait| (wait.start_ns, wait.tid));
        waits
    }
}

fn wait(asker: &Asker, fence: FenceId) -> ThreadWait {
    let Asker { process, tid, start_ns } = *asker;
    ThreadWait { process, fence, start_ns, tid: tid as u32, is_for_syncobj: 0 }
}

#[cfg(test)]
mod tests {
    use otop_common::maps::ProcessKey;

    use super::*;

    fn fence(seqno: u64) -> FenceId {
        FenceId { context: 5, seqno }
    }

    fn ask(polls: &mut Polls, pid: u64, start_ns: u64, seqno: u64) {
        let asker = Asker { process: ProcessKey { pid, start_ns: 0 }, tid: pid, start_ns };
        polls.add(&SignalAsked { asker, fence: fence(seqno) });
    }

    fn starts(waits: &[ThreadWait]) -> Vec<u64> {
        waits.iter().map(|wait| wait.start_ns).collect()
    }

    #[test]
    fn a_wait_begins_at_a_processs_first_poll() {
        let mut polls = Polls::default();
        ask(&mut polls, 1, 10, 1);
        ask(&mut polls, 1, 20, 1);
        ask(&mut polls, 2, 30, 1);
        assert_eq!(starts(&polls.end(fence(1))), [10, 30]);
        assert!(polls.askers.is_empty() && polls.fences_left.is_empty());
    }

    #[test]
    fn a_request_for_two_fences_is_one_wait_for_the_later() {
        let mut polls = Polls::default();
        ask(&mut polls, 1, 10, 1);
        ask(&mut polls, 1, 10, 2);
        assert_eq!(starts(&polls.begun_by(9, |_| true)), [0; 0]);
        assert_eq!(starts(&polls.begun_by(10, |_| true)), [10]);
        assert!(polls.end(fence(2)).is_empty());
        assert_eq!(polls.end(fence(1))[0].fence, fence(1));
    }

    #[test]
    fn a_wait_whose_end_was_lost_is_forgotten() {
        let mut polls = Polls::default();
        ask(&mut polls, 1, 10, 1);
        assert!(polls.begun_by(50, |_| false).is_empty());
        assert!(polls.askers.is_empty() && polls.fences_left.is_empty());
    }
}
