//! Why a job waits at one instant.
//!
//! While a dependency holds the job, the chain of dependencies is followed to its root.
//! After that, the job waits for its ring, and whoever has the ring is in its way.

use super::Cause;
use super::hangs::HangId;
use super::parties::PartyId;
use super::schedule::{Entry, Hold, Schedule};
use super::spans::NOT_YET;

/// A chain names at most this many parties.
const MOST_LINKS: usize = 8;
/// A chain is followed through at most this many jobs. Several in a row may be one party's,
/// and the dependencies in a damaged file may form a loop.
const MOST_STEPS: usize = 4 * MOST_LINKS;

/// Why a job waits.
#[derive(Clone, Copy)]
pub struct Reason {
    pub cause: Cause,
    pub culprit: PartyId,
    /// It is set if the cause is a hang.
    pub hang: Option<HangId>,
    /// It is empty if the job waits for its ring.
    pub links: Links,
    /// The reason holds at least until this time.
    pub until_ns: u64,
}

/// The parties along a chain of dependencies, from the owner of the first fence to the root.
/// One is made for every part of a wait, so it does not allocate.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Links {
    parties: [PartyId; MOST_LINKS],
    count: usize,
}

impl Links {
    pub fn parties(&self) -> &[PartyId] {
        &self.parties[..self.count]
    }

    fn push(&mut self, party: PartyId) {
        let is_repeated = self.parties().last() == Some(&party);
        if !is_repeated && self.count < MOST_LINKS {
            self.parties[self.count] = party;
            self.count += 1;
        }
    }
}

/// Where a job's dependencies lead at one instant.
struct Trail {
    links: Links,
    /// It is set if the job at the root hangs.
    hang: Option<HangId>,
    /// The party at the root. `links` lacks it if the chain is very long.
    root: PartyId,
    /// The chain stays as it is at least until this time.
    until_ns: u64,
}

impl Trail {
    fn reach(&mut self, party: PartyId) {
        self.links.push(party);
        self.root = party;
    }
}

impl Schedule {
    /// The job must be waiting at that time.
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

    fn reason_in_dependencies(&self, victim: &Entry, time_ns: u64) -> Reason {
        let Trail { links, hang, root, until_ns } = self.follow_dependencies(victim, time_ns);
        let reason = |cause, culprit, hang| Reason { cause, culprit, hang, links, until_ns };
        if hang.is_some() && root != victim.party {
            return reason(Cause::Hang, root, hang);
        }
        match links.parties().iter().find(|&&party| party != victim.party) {
            Some(&first_other) => reason(Cause::Dependency, first_other, None),
            None => reason(Cause::Own, victim.party, None),
        }
    }

    fn follow_dependencies(&self, victim: &Entry, time_ns: u64) -> Trail {
        let mut trail =
            Trail { links: Links::default(), hang: None, root: victim.party, until_ns: NOT_YET };
        let mut held = victim;
        for _ in 0..MOST_STEPS {
            let Some(first) = self.first_held_in_queue(held, time_ns) else { break };
            trail.until_ns = trail.until_ns.min(first.held_until_ns);
            let blocker = match first.hold {
                Some(Hold::Job(other)) => &self.entries[other],
                Some(Hold::ForeignFence(fence)) => {
                    trail.reach(fence);
                    break;
                }
                None => break,
            };
            trail.reach(blocker.party);

            let is_executing = time_ns >= blocker.wait.end;
            if is_executing {
                trail.hang = blocker.hang;
                break;
            }
            let waits_for_its_ring = time_ns >= blocker.held_until_ns;
            if waits_for_its_ring {
                let ring = self.occupancies[blocker.ring].at(time_ns);
                trail.until_ns = trail.until_ns.min(ring.until_ns).min(blocker.wait.end);
                if let Some(tenure) = ring.tenure {
                    trail.reach(tenure.party);
                    trail.hang = tenure.hang;
                }
                break;
            }
            held = blocker;
        }
        trail
    }

    /// The first job in a held job's queue that is held too. It holds all those behind it.
    fn first_held_in_queue(&self, held: &Entry, time_ns: u64) -> Option<&Entry> {
        let jobs = &self.queues[held.queue?].jobs;
        let first = jobs.partition_point(|&job| self.entries[job].held_until_ns <= time_ns);
        Some(&self.entries[jobs[first]])
    }
}
