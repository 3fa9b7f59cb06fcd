//! Finding the rank of a distributed job for which the other ranks wait.
//!
//! In a collective, each rank runs a kernel of NCCL, and none of those can end before the last has
//! begun. So kernels of one name that overlap and end together are one collective. From the
//! start of the last but one to the start of the last, all other ranks waited for one alone.

use std::collections::BTreeMap;
use std::ops::Range;

use super::parties::{Parties, PartyId};
use super::schedule::Schedule;
use super::spans::{add_time, length};
use super::{BlamedEpisode, Cause, Moment, Straggler};
use crate::drivers::streams::{KERNEL_ENGINE, is_nccl};
use crate::sample::Text;

/// The kernels of one collective end within this time, or within a quarter of their length.
const ENDS_APART_NS: u64 = 200_000;
/// A straggler must cost the others this share of the time from the first collective to the last.
const LEAST_SHARE_OF_TIME: f64 = 0.05;
const LEAST_WAIT_NS: u64 = 50_000_000;
/// Someone is always last. A straggler causes this share of the waiting that all ranks cause.
const LEAST_SHARE_OF_WAITS: f64 = 0.75;

#[derive(Default)]
pub struct Stragglers {
    /// For each name of a kernel, the collective that more ranks may still join.
    open: BTreeMap<Text, Vec<Arrival>>,
    ranks: BTreeMap<RankKey, RankTotals>,
    /// Where the time that was asked about begins. Waiting from before then does not count.
    asked_from_ns: Option<u64>,
    /// From the start of the first collective to the end of the last.
    first: Option<Moment>,
    end_ns: u64,
}

/// One process may drive several GPUs, and each is a rank.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RankKey {
    party: PartyId,
    device: Text,
}

/// One rank's kernel in a collective.
struct Arrival {
    rank: RankKey,
    start: Moment,
    end_ns: u64,
}

#[derive(Default)]
struct RankTotals {
    number: Option<u32>,
    collectives: u64,
    came_last: u64,
    /// For how long all the others waited for it alone.
    caused_ns: u64,
    worst_start: Moment,
    worst_ns: u64,
    /// For how long each other rank waited for it.
    waiters: BTreeMap<RankKey, u64>,
}

impl Arrival {
    fn run(&self) -> Range<u64> {
        self.start.monotonic_ns..self.end_ns
    }

    /// Whether it belongs to a collective whose kernels all ended before it did.
    fn joins(&self, collective: &[Self]) -> bool {
        let Some(first) = collective.first() else { return true };
        let shortest_ns = length(&self.run()).min(length(&first.run()));
        self.start.monotonic_ns < first.end_ns
            && self.end_ns.saturating_sub(first.end_ns) <= ENDS_APART_NS.max(shortest_ns / 4)
            && collective.iter().all(|other| other.rank != self.rank)
    }
}

impl Stragglers {
    pub fn add(&mut self, schedule: &Schedule) {
        let timeline = &schedule.timeline;
        let earliest_ns = *self.asked_from_ns.get_or_insert(schedule.span.start);
        let traced = &timeline.sample().traced_processes;
        for (job, entry) in timeline.jobs().zip(&schedule.entries) {
            let Some(name) = job.name() else { continue };
            // The stages of a pipeline wait for each other's sends by design.
            if !is_nccl(name) || name.contains("SendRecv") {
                continue;
            }
            let Some(run) = job.execution() else { continue };
            let Some(end_ns) = run.end_ns.filter(|end_ns| schedule.span.contains(end_ns)) else {
                continue;
            };
            let rank = RankKey { party: entry.party, device: job.ring.key.device.clone() };
            let own = traced.iter().find(|one| Some(one.process) == job.owner().process);
            self.ranks.entry(rank.clone()).or_default().number = own.and_then(|own| own.rank);

            let start = schedule.moment(run.start_ns.max(earliest_ns));
            let arrival = Arrival { rank, start, end_ns };
            let mut collective = self.open.remove(name).unwrap_or_default();
            if !arrival.joins(&collective) {
                self.close(std::mem::take(&mut collective));
            }
            collective.push(arrival);
            self.open.insert(name.clone(), collective);
        }
    }

    fn close(&mut self, mut collective: Vec<Arrival>) {
        collective.sort_by_key(|arrival| arrival.start.monotonic_ns);
        let [.., last_but_one, last] = &collective[..] else { return };
        self.first.get_or_insert(collective[0].start);
        self.end_ns = self.end_ns.max(last.end_ns);
        for arrival in &collective {
            self.ranks.entry(arrival.rank.clone()).or_default().collectives += 1;
        }

        let arrived_ns = last.start.monotonic_ns;
        let alone_ns = arrived_ns - last_but_one.start.monotonic_ns;
        let totals = self.ranks.entry(last.rank.clone()).or_default();
        totals.came_last += 1;
        add_time(&mut totals.caused_ns, alone_ns);
        if alone_ns > totals.worst_ns {
            totals.worst_ns = alone_ns;
            totals.worst_start = last_but_one.start;
        }
        for waiter in &collective[..collective.len() - 1] {
            let waited_ns = totals.waiters.entry(waiter.rank.clone()).or_default();
            add_time(waited_ns, arrived_ns - waiter.start.monotonic_ns);
        }
    }

    /// Returns the straggler with its episode, if there is one.
    pub fn finish(mut self, parties: &Parties) -> Option<(Straggler, BlamedEpisode)> {
        for collective in std::mem::take(&mut self.open).into_values() {
            self.close(collective);
        }
        let first = self.first?;
        let length_ns = self.end_ns.saturating_sub(first.monotonic_ns);
        let all_ns: f64 = self.ranks.values().map(|totals| totals.caused_ns as f64).sum();
        let (rank, totals) = self.ranks.iter().max_by_key(|(_, totals)| totals.caused_ns)?;
        let caused_ns = totals.caused_ns as f64;
        if totals.caused_ns < LEAST_WAIT_NS
            || caused_ns < LEAST_SHARE_OF_TIME * length_ns as f64
            || caused_ns < LEAST_SHARE_OF_WAITS * all_ns
        {
            return None;
        }

        let mut waiters: Vec<(&RankKey, &u64)> = totals.waiters.iter().collect();
        waiters.retain(|(waiter, _)| parties.is_wanted(waiter.party));
        waiters.sort_by_key(|(_, waited_ns)| std::cmp::Reverse(**waited_ns));
        let ((victim, &lost_ns), others) = waiters.split_first().map(|(one, rest)| (*one, rest))?;
        let straggler = Straggler {
            process: parties.describe(rank.party)?,
            rank: totals.number,
            device: rank.device.clone(),
            collectives: totals.collectives,
            came_last: totals.came_last,
            wait_ns: totals.caused_ns,
        };
        let episode = BlamedEpisode {
            start: first,
            length_ns,
            victim: parties.describe(victim.party)?,
            culprit: Some(straggler.process.clone()),
            cause: Cause::Dependency,
            dropped_frames: None,
            screen: None,
            held_up: None,
            evicted: None,
            other_victims: others
                .iter()
                .filter_map(|(one, _)| parties.describe(one.party))
                .collect(),
            device: victim.device.clone(),
            engine: Some(KERNEL_ENGINE.into()),
            lost_ns,
            worst_start: totals.worst_start,
            worst_ns: totals.worst_ns,
            culprit_run_ns: None,
        };
        Some((straggler, episode))
    }
}
