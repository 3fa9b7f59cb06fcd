//! CPU threads that were blocked on a fence, added up by who owns the fence.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::Blocked;
use super::parties::{Parties, PartyId};
use super::schedule::Schedule;
use super::spans::{add_time, length, overlap};
use crate::model::timeline::ResolvedWait;
use crate::sample::FenceId;

const MOST_THREADS: usize = 200;
/// A wait is checked for overlap with this many earlier ones.
const WAITS_KEPT: usize = 64;

#[derive(Default)]
pub struct Threads {
    totals: BTreeMap<ThreadKey, BlockedTime>,
    /// Where the first schedule began, once there is one. Waiting before that time is not counted.
    start_ns: Option<u64>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ThreadKey {
    process: PartyId,
    tid: Option<u32>,
    /// The owner of the fences that it waited for.
    holder: PartyId,
}

#[derive(Default)]
struct BlockedTime {
    waits: u64,
    total_ns: u64,
    longest_ns: u64,
    still_blocked: bool,
    /// The latest times in which it waited, in their order. None overlaps another.
    recent: VecDeque<Range<u64>>,
}

impl Threads {
    /// Adds the waits that ended in the last of the schedules. The earlier schedules serve to find
    /// the jobs that the fences belong to.
    pub fn add(&mut self, schedules: &[Schedule], parties: &mut Parties) {
        let Some(latest) = schedules.last() else { return };
        self.start_ns.get_or_insert(latest.span.start);
        for wait in latest.timeline.waits() {
            self.add_wait(&wait, schedules, parties);
        }
    }

    /// Adds the waits that were still under way at the end of the analysis. Call it only once.
    pub fn add_open_waits(&mut self, last: &Schedule, parties: &mut Parties) {
        for wait in last.timeline.open_waits() {
            if let Some(time) = self.add_wait(&wait, std::slice::from_ref(last), parties) {
                time.still_blocked = true;
            }
        }
    }

    /// The threads that were blocked longest come first.
    pub fn finish(self, parties: &Parties) -> Vec<Blocked> {
        let mut merged: BTreeMap<ThreadKey, BlockedTime> = BTreeMap::new();
        for (key, time) in self.totals {
            let process = parties.current(key.process);
            // All threads of a family are taken as one.
            let tid = if parties.is_family(process) { None } else { key.tid };
            let holder = parties.current(key.holder);
            merged.entry(ThreadKey { process, tid, holder }).or_default().merge(&time);
        }

        let mut threads = Vec::new();
        for (key, time) in merged {
            let Some(process) = parties.describe(key.process) else { continue };
            threads.push(Blocked {
                process,
                tid: key.tid,
                holder: parties.describe_holder(key.holder),
                waits: time.waits,
                wait_ns: time.total_ns,
                longest_ns: time.longest_ns,
                still_blocked: time.still_blocked,
            });
        }
        threads.sort_by_key(|thread| Reverse(thread.wait_ns));
        threads.truncate(MOST_THREADS);
        threads
    }

    /// Adds one wait from the last of the schedules. Returns the totals that the wait was added to,
    /// or `None` if its time, process or device was not asked about.
    fn add_wait(
        &mut self,
        wait: &ResolvedWait,
        schedules: &[Schedule],
        parties: &mut Parties,
    ) -> Option<&mut BlockedTime> {
        let start_ns = wait.span.start.max(self.start_ns?);
        let end_ns = wait.span.end.min(schedules.last()?.span.end);
        if end_ns <= start_ns {
            return None;
        }
        let process = parties.of_process(wait.thread.process);
        if !parties.is_wanted(process) {
            return None;
        }
        let holder = owner_of_fence(wait.fence, schedules, parties)?;
        let key = ThreadKey { process, tid: wait.thread.tid, holder };
        let time = self.totals.entry(key).or_default();
        time.add(start_ns..end_ns);
        Some(time)
    }
}

/// Finds the party behind a fence: the owner of its job, or else the fence itself as a foreign one.
/// Returns `None` if the job is on a device that was not asked about.
fn owner_of_fence(
    fence: FenceId,
    schedules: &[Schedule],
    parties: &mut Parties,
) -> Option<PartyId> {
    for schedule in schedules.iter().rev() {
        if let Some(job) = schedule.job_of(fence) {
            let entry = &schedule.entries[job];
            return schedule.ring(entry.ring).is_wanted.then_some(entry.party);
        }
    }
    Some(parties.of_foreign_fence(&schedules.last()?.timeline, fence))
}

impl BlockedTime {
    /// A compositor waits for several fences at once, and such time counts once.
    fn add(&mut self, wait: Range<u64>) {
        self.waits += 1;
        self.longest_ns = self.longest_ns.max(length(&wait));

        let mut joined = wait;
        while let Some(earlier) = self.recent.pop_back_if(|earlier| overlap(earlier, &joined)) {
            self.total_ns = self.total_ns.saturating_sub(length(&earlier));
            joined = joined.start.min(earlier.start)..joined.end.max(earlier.end);
        }
        add_time(&mut self.total_ns, length(&joined));
        if self.recent.len() == WAITS_KEPT {
            self.recent.pop_front();
        }
        self.recent.push_back(joined);
    }

    fn merge(&mut self, other: &Self) {
        self.waits += other.waits;
        add_time(&mut self.total_ns, other.total_ns);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
        self.still_blocked |= other.still_blocked;
    }
}
