//! CPU threads that were blocked on the GPU.

use std::collections::BTreeMap;

use super::Blocked;
use super::parties::{Parties, PartyId};
use super::schedule::Schedule;
use crate::sample::Wait;

const MOST_THREADS: usize = 200;

/// By process, thread, and the owner of the fence.
#[derive(Default)]
pub struct Threads {
    totals: BTreeMap<(PartyId, Option<u32>, PartyId), Totals>,
    start_ns: Option<u64>,
}

#[derive(Default)]
struct Totals {
    waits: u64,
    wait_ns: u64,
    longest_ns: u64,
    open: bool,
}

impl Threads {
    pub fn add(&mut self, schedules: &[Schedule], parties: &mut Parties) {
        let [.., schedule] = schedules else { return };
        self.start_ns.get_or_insert(schedule.span.start);
        for wait in &schedule.block.timeline.waits {
            self.add_wait(schedules, wait, false, parties);
        }
    }

    fn add_wait(
        &mut self,
        schedules: &[Schedule],
        wait: &Wait,
        open: bool,
        parties: &mut Parties,
    ) -> Option<()> {
        let latest = schedules.last()?;
        let (timeline, end_ns) = (&latest.block.timeline, wait.end_ns.min(latest.span.end));
        let wait_ns = end_ns.checked_sub(wait.start_ns.max(self.start_ns?)).filter(|&ns| ns > 0)?;
        let thread = &timeline.owners[wait.owner as usize];
        let party = Some(parties.process(thread.submitter.account(false)))
            .filter(|&party| parties.is_wanted(party))?;
        let job = schedules
            .iter()
            .rev()
            .find_map(|schedule| Some((schedule, schedule.job_of(wait.fence)?)));
        let holder = match job {
            Some((schedule, job)) => {
                schedule.lane(job).wanted.then_some(schedule.entries[job].party)?
            }
            None => parties.fence(timeline, wait.fence.context),
        };
        let totals = self.totals.entry((party, thread.tid, holder)).or_default();
        totals.waits += 1;
        totals.wait_ns = totals.wait_ns.saturating_add(wait_ns);
        (totals.longest_ns, totals.open) = (totals.longest_ns.max(wait_ns), totals.open | open);
        Some(())
    }

    pub fn finish(mut self, last: Option<&Schedule>, mut parties: Parties) -> Vec<Blocked> {
        if let Some(last) = last {
            for wait in &last.block.timeline.open_waits {
                self.add_wait(std::slice::from_ref(last), wait, true, &mut parties);
            }
        }
        let mut merged: BTreeMap<_, Totals> = BTreeMap::new();
        for ((party, tid, holder), more) in self.totals {
            let party = parties.current(party);
            let totals = merged
                .entry((party, tid.filter(|_| !parties.is_family(party)), parties.current(holder)))
                .or_default();
            totals.waits += more.waits;
            totals.wait_ns = totals.wait_ns.saturating_add(more.wait_ns);
            (totals.longest_ns, totals.open) =
                (totals.longest_ns.max(more.longest_ns), totals.open | more.open);
        }
        let blocked = |((party, tid, holder), Totals { waits, wait_ns, longest_ns, open })| {
            let (process, holder) = (parties.party(party)?, parties.holder(holder));
            Some(Blocked { process, tid, holder, waits, wait_ns, longest_ns, still_blocked: open })
        };
        let mut blocked: Vec<Blocked> = merged.into_iter().filter_map(blocked).collect();
        blocked.sort_by_key(|blocked| std::cmp::Reverse(blocked.wait_ns));
        blocked.truncate(MOST_THREADS);
        blocked
    }
}
