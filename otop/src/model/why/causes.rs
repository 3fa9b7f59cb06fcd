//! Why a job waits at one instant.
//!
//! A job's wait has two phases. In the first, a dependency holds it. The job that it depends on may
//! be waiting for something too, so otop follows that chain to its end, which is called the root.
//! In the second phase the job is ready, and whoever has the ring is in its way.
//!
//! A party is whatever can be blamed: a process, the kernel, or the source of a foreign fence. A
//! foreign fence is one that belongs to none of the jobs that otop saw.

use super::Cause;
use super::hangs::HangId;
use super::parties::PartyId;
use super::schedule::{Entry, Hold, Schedule};
use super::spans::NOT_YET;

/// A chain names at most this many parties.
const MOST_LINKS: usize = 8;
/// A chain is followed through at most this many jobs, since the dependencies in a damaged file may
/// form a loop. It exceeds `MOST_LINKS` because consecutive jobs of one party make one link.
const MOST_STEPS: usize = 4 * MOST_LINKS;

/// Why a job waits.
#[derive(Clone, Copy)]
pub struct Reason {
    pub cause: Cause,
    pub culprit: PartyId,
    /// It is set if the cause is a hang.
    pub hang: Option<HangId>,
    /// The chain of dependencies. It is empty if the job waits only for its ring.
    pub links: Links,
    /// The reason stays the same at least until this time.
    pub until_ns: u64,
}

/// The parties along a chain of dependencies. The first owns the fence that the job needs, and the
/// last is the root. This is a fixed array because one is made for every part of every wait.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Links {
    parties: [PartyId; MOST_LINKS],
    count: usize,
}

impl Links {
    pub fn parties(&self) -> &[PartyId] {
        &self.parties[..self.count]
    }

    /// Appends a party, unless it is the last one already or the array is full.
    fn push(&mut self, party: PartyId) {
        let is_repeated = self.parties().last() == Some(&party);
        if !is_repeated && self.count < MOST_LINKS {
            self.parties[self.count] = party;
            self.count += 1;
        }
    }
}

/// The result of following a chain of dependencies at one instant.
struct FollowedChain {
    links: Links,
    /// It is set if the job at the root hangs.
    hang: Option<HangId>,
    /// The party at the root. `links` lacks it if the chain is very long.
    root: PartyId,
    /// The chain stays as it is at least until this time.
    until_ns: u64,
}

impl FollowedChain {
    /// Extends the chain to a party, which is the root unless the chain goes on.
    fn reach(&mut self, party: PartyId) {
        self.links.push(party);
        self.root = party;
    }
}

impl Schedule {
    /// Says why a job waits at `time_ns`. The caller must make sure that it does wait then.
    pub fn reason_at(&self, job: usize, time_ns: u64) -> Reason {
        let victim = &self.entries[job];
        if time_ns < victim.held_until_ns {
            self.reason_in_dependencies(victim, time_ns)
        } else {
            self.reason_on_ring(victim, time_ns)
        }
    }

    fn reason_on_ring(&self, victim: &Entry, time_ns: u64) -> Reason {
        let ring = self.occupancies[victim.ring].at(time_ns);
        let reason = |cause, culprit, hang| Reason {
            cause,
            culprit,
            hang,
            links: Links::default(),
            until_ns: ring.until_ns,
        };
        match ring.tenure {
            None => reason(Cause::Unknown, PartyId::UNKNOWN, None),
            Some(tenure) if tenure.party == victim.party => reason(Cause::Own, victim.party, None),
            Some(tenure) if tenure.hang.is_some() => reason(Cause::Hang, tenure.party, tenure.hang),
            Some(tenure) => reason(Cause::Contention, tenure.party, None),
        }
    }

    /// Blames the root of the chain if that is another party's hung job. Otherwise it blames the
    /// first party in the chain that is not the victim.
    fn reason_in_dependencies(&self, victim: &Entry, time_ns: u64) -> Reason {
        let FollowedChain { links, hang, root, until_ns } =
            self.follow_dependencies(victim, time_ns);
        let reason = |cause, culprit, hang| Reason { cause, culprit, hang, links, until_ns };
        if hang.is_some() && root != victim.party {
            return reason(Cause::Hang, root, hang);
        }
        match links.parties().iter().find(|&&party| party != victim.party) {
            Some(&first_other) => reason(Cause::Dependency, first_other, None),
            None => reason(Cause::Own, victim.party, None),
        }
    }

    /// Goes from a held job to the job that holds it, and so on. The chain ends at a foreign fence,
    /// at a job that executes, or at whoever has the ring that a ready job waits for.
    fn follow_dependencies(&self, victim: &Entry, time_ns: u64) -> FollowedChain {
        let mut chain = FollowedChain {
            links: Links::default(),
            hang: None,
            root: victim.party,
            // The chain has no end in time yet. Each step brings its end forward.
            until_ns: NOT_YET,
        };
        let mut held = victim;
        for _ in 0..MOST_STEPS {
            let Some(first) = self.first_held_in_queue(held, time_ns) else { break };
            chain.until_ns = chain.until_ns.min(first.held_until_ns);
            let blocker = match first.hold {
                Some(Hold::Job(other)) => &self.entries[other],
                Some(Hold::ForeignFence(source_of_fence)) => {
                    chain.reach(source_of_fence);
                    break;
                }
                None => break,
            };
            chain.reach(blocker.party);

            // An unknown wait is stored as an empty range, so such a job counts as executing.
            let is_executing = time_ns >= blocker.wait.end;
            if is_executing {
                chain.hang = blocker.hang;
                break;
            }
            let waits_for_its_ring = time_ns >= blocker.held_until_ns;
            if waits_for_its_ring {
                let ring = self.occupancies[blocker.ring].at(time_ns);
                chain.until_ns = chain.until_ns.min(ring.until_ns).min(blocker.wait.end);
                if let Some(tenure) = ring.tenure {
                    chain.reach(tenure.party);
                    chain.hang = tenure.hang;
                }
                break;
            }
            held = blocker;
        }
        chain
    }

    /// Finds the frontmost job that is still held in the queue of `held`, which may be `held`
    /// itself. That job's dependency blocks every job behind it. Returns `None` only if the queue
    /// of `held` is not known.
    fn first_held_in_queue(&self, held: &Entry, time_ns: u64) -> Option<&Entry> {
        let jobs = &self.queues[held.queue?].jobs;
        // `held_until_ns` never falls along a queue. `held` is still held, so the index is in
        // bounds.
        let first = jobs.partition_point(|&job| self.entries[job].held_until_ns <= time_ns);
        Some(&self.entries[jobs[first]])
    }
}
