//! Giving each nanosecond of a wait to one cause.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Cause;
use super::parties::PartyId;
use super::schedule::{Hold, NOT_YET, Schedule, length};

const LONGEST_CHAIN: usize = 8;

/// From the owner of a fence to whatever holds up the last in line.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Links {
    parties: [PartyId; LONGEST_CHAIN],
    count: usize,
}

#[derive(Clone, Copy)]
pub struct Reason {
    pub cause: Cause,
    pub culprit: PartyId,
    pub hang: Option<usize>,
    pub links: Links,
}

/// Jobs of one queue that wait for the same reason, by sequence number and index.
pub type Waiting = BTreeSet<(u64, usize)>;

impl Links {
    pub fn all(&self) -> &[PartyId] {
        &self.parties[..self.count]
    }

    fn push(&mut self, party: PartyId) {
        if self.all().last() != Some(&party) && self.count < LONGEST_CHAIN {
            self.parties[self.count] = party;
            self.count += 1;
        }
    }
}

impl Reason {
    fn plain(cause: Cause, culprit: PartyId) -> Self {
        Self { cause, culprit, hang: None, links: Links::default() }
    }
}

impl Schedule {
    /// Why a waiting job waits at a time, and until when at least.
    pub fn reason_at(&self, job: usize, ns: u64) -> (Reason, u64) {
        if ns < self.entries[job].held_until_ns {
            self.chain_at(job, ns)
        } else {
            self.ring_at(job, ns)
        }
    }

    fn ring_at(&self, job: usize, ns: u64) -> (Reason, u64) {
        let (turn, until_ns) = self.lane(job).turn_at(ns);
        let reason = match turn {
            None => Reason::plain(Cause::Unknown, PartyId::UNKNOWN),
            Some(turn) if turn.party == self.entries[job].party => {
                Reason::plain(Cause::Own, turn.party)
            }
            Some(turn) if turn.hang.is_some() => {
                Reason { hang: turn.hang, ..Reason::plain(Cause::Hang, turn.party) }
            }
            Some(turn) => Reason::plain(Cause::Contention, turn.party),
        };
        (reason, until_ns)
    }

    fn chain_at(&self, victim: usize, ns: u64) -> (Reason, u64) {
        let (mut links, mut hang, mut until_ns, mut job) =
            (Links::default(), None, NOT_YET, victim);
        for _ in 0..4 * LONGEST_CHAIN {
            let Some(queue) = self.entries[job].queue.map(|queue| &self.queues[queue]) else {
                break;
            };
            // The first in the queue that is held holds all behind it.
            let first = queue.partition_point(|&job| self.entries[job].held_until_ns <= ns);
            let first = &self.entries[queue[first]];
            until_ns = until_ns.min(first.held_until_ns);
            job = match first.hold {
                Some(Hold::Job(other)) => other,
                Some(Hold::Fence(fence)) => {
                    links.push(fence);
                    break;
                }
                None => break,
            };
            let entry = &self.entries[job];
            links.push(entry.party);
            if ns >= entry.wait.end {
                hang = entry.hang.map(|hang| (hang, entry.party));
                break;
            }
            if ns >= entry.held_until_ns {
                let (turn, turn_ends_ns) = self.lane(job).turn_at(ns);
                until_ns = until_ns.min(turn_ends_ns).min(entry.wait.end);
                turn.iter().for_each(|turn| links.push(turn.party));
                hang = turn.and_then(|turn| Some((turn.hang?, turn.party)));
                break;
            }
        }
        let own = self.entries[victim].party;
        let (cause, culprit) = match (hang, links.all().iter().find(|&&party| party != own)) {
            (Some((_, owner)), _) if owner != own => (Cause::Hang, owner),
            (_, Some(&other)) => (Cause::Dependency, other),
            (_, None) => (Cause::Own, own),
        };
        let hang = hang.map(|(hang, _)| hang).filter(|_| cause == Cause::Hang);
        (Reason { cause, culprit, hang, links }, until_ns)
    }

    /// Walks through time once for a whole queue, however many of its jobs wait
    /// at once. Adds to `stalled_ns` how long others held up each job.
    pub fn sweep(
        &self,
        queue: &[usize],
        stalled_ns: &mut [u64],
        mut charge: impl FnMut(&Reason, Range<u64>, &Waiting),
    ) {
        const READY: usize = 0;
        const HELD: usize = 1;
        let mut changes = Vec::with_capacity(2 * queue.len());
        for &job in queue {
            let wait = self.clip(&self.entries[job].wait);
            let free_ns = self.entries[job].held_until_ns.clamp(wait.start, wait.end);
            for (state, span) in [(HELD, wait.start..free_ns), (READY, free_ns..wait.end)] {
                if !span.is_empty() {
                    changes.extend([(span.start, true, state, job), (span.end, false, state, job)]);
                }
            }
        }
        changes.sort_unstable();

        // Each state has a clock that runs while its jobs are stalled.
        let (mut waiting, mut clocks, mut previous_ns) =
            ([Waiting::new(), Waiting::new()], [0u64; 2], 0);
        for (now_ns, enters, state, job) in changes {
            for (jobs, clock) in waiting.iter().zip(&mut clocks) {
                let mut ns = previous_ns;
                while let Some(&(_, first)) = jobs.first().filter(|_| ns < now_ns) {
                    let (reason, until_ns) = self.reason_at(first, ns);
                    let span = ns..until_ns.min(now_ns);
                    *clock += if reason.cause.is_stall() { length(&span) } else { 0 };
                    ns = span.end;
                    charge(&reason, span, jobs);
                }
            }
            previous_ns = now_ns;
            let key = (self.job(job).id.seqno, job);
            if enters {
                waiting[state].insert(key);
                stalled_ns[job] = stalled_ns[job].wrapping_sub(clocks[state]);
            } else {
                waiting[state].remove(&key);
                stalled_ns[job] = stalled_ns[job].wrapping_add(clocks[state]);
            }
        }
    }
}
