//! Adding up the parts of waits, by victim and culprit.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use otop_common::histogram::Histogram;

use super::causes::{Links, Reason, Waiting};
use super::hangs::Hangs;
use super::parties::{Parties, PartyId};
use super::schedule::{Schedule, length};
use super::{Cause, Chain, Episode, Moment, Stall, Waits};
use crate::sample::{FenceId, Indexer, Text};

const CHAINS_SHOWN: usize = 8;
/// A pause is lateness if it is this many times the usual one, in a rhythm of so many jobs,
const LATE_FACTOR: u64 = 3;
const FEWEST_PAUSES: u64 = 20;
/// and costs most of a frame.
const SHORTEST_LATENESS_NS: u64 = 10_000_000;

/// A party, a device and an engine.
type Key = (PartyId, Text, Text);

#[derive(Default)]
pub struct Accounts {
    keys: Indexer<Key>,
    accounts: Vec<Account>,
    rows: HashMap<(usize, Cause, PartyId), Row>,
    /// How long the jobs in flight have been stalled so far.
    carried_ns: HashMap<FenceId, u64>,
    end_ns: u64,
    /// Also of those who were not asked about.
    longest_run_ns: HashMap<Key, u64>,
}

#[derive(Default)]
pub struct Account {
    jobs: u64,
    busy_ns: Option<u64>,
    wait_ns: u64,
    unknown_ns: u64,
    lost_ns: u64,
    waits: Spread,
    runs: Spread,
    pauses: Spread,
    worst_stall: Option<Episode>,
    longest_pause: Option<Episode>,
    idle_since_ns: Option<u64>,
    pub missed_vblanks: u64,
}

#[derive(Default)]
struct Spread {
    histogram: Histogram,
    count: u64,
    most_ns: Option<u64>,
}

#[derive(Default)]
pub struct Row {
    pub wait_ns: u64,
    pub jobs: u64,
    /// By queue, the last job that `jobs` includes.
    counted: HashMap<u64, u64>,
    chains: HashMap<Links, u64>,
}

/// A job of a party that was asked about.
pub struct JobWait {
    pub job: usize,
    pub account: usize,
    /// In this sample and those before.
    pub stalled_ns: u64,
}

impl Spread {
    fn record(&mut self, ns: u64) {
        self.histogram.record(ns);
        (self.count, self.most_ns) = (self.count + 1, self.most_ns.max(Some(ns)));
    }

    fn absorb(&mut self, other: &Self) {
        self.histogram.add(&other.histogram);
        (self.count, self.most_ns) = (self.count + other.count, self.most_ns.max(other.most_ns));
    }

    fn percentile_ns(&self, percent: u64) -> Option<u64> {
        self.histogram.percentile_ns(percent).min(self.most_ns)
    }
}

fn keep_longer(kept: &mut Option<Episode>, length_ns: u64, start: impl FnOnce() -> Moment) {
    if length_ns > kept.map_or(0, |kept| kept.length_ns) {
        *kept = Some(Episode { start: start(), length_ns });
    }
}

fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

impl Accounts {
    pub fn open(&mut self, key: Key) -> usize {
        let account = self.keys.place(key) as usize;
        self.accounts.resize_with(self.keys.list.len(), Account::default);
        account
    }

    pub fn account(&mut self, account: usize) -> &mut Account {
        &mut self.accounts[account]
    }

    pub fn row(&mut self, account: usize, cause: Cause, culprit: PartyId) -> &mut Row {
        self.rows.entry((account, cause, culprit)).or_default()
    }

    pub fn add(
        &mut self,
        schedule: &Schedule,
        parties: &Parties,
        hangs: &mut Hangs,
    ) -> Vec<JobWait> {
        if std::mem::replace(&mut self.end_ns, schedule.span.end) != schedule.span.start {
            self.accounts.iter_mut().for_each(|account| account.idle_since_ns = None);
        }
        let mut stalled_ns = vec![0; schedule.entries.len()];
        let (mut waits, mut lost) = (Vec::new(), Vec::<(usize, Range<u64>)>::new());
        for queue in &schedule.queues {
            let (party, lane) = (schedule.entries[queue[0]].party, schedule.lane(queue[0]));
            let jobs = queue.iter().map(|&job| schedule.job(job));
            let runs = jobs
                .filter_map(|job| Some(job.started_ns?..job.done_ns?))
                .filter(|run| !schedule.clip(run).is_empty());
            if let Some(run_ns) = runs.map(|run| length(&run)).max().filter(|_| lane.in_order) {
                let longest_ns = self
                    .longest_run_ns
                    .entry((party, lane.device.clone(), lane.engine.clone()))
                    .or_default();
                *longest_ns = run_ns.max(*longest_ns);
            }
            if !(lane.wanted && parties.is_wanted(party)) {
                continue;
            }
            let account = self.open((party, lane.device.clone(), lane.engine.clone()));
            let context = schedule.job(queue[0]).id.context;
            schedule.sweep(queue, &mut stalled_ns, |reason, span, jobs| {
                self.charge(account, context, reason, length(&span), jobs);
                reason.hang.iter().for_each(|&hang| hangs.add_waiter(hang, party));
                match lost.last_mut() {
                    _ if !reason.cause.is_stall() => {}
                    Some((last, before)) if (*last, before.end) == (account, span.start) => {
                        before.end = span.end
                    }
                    _ => lost.push((account, span)),
                }
            });
            waits.extend(queue.iter().map(|&job| JobWait {
                job,
                account,
                stalled_ns: stalled_ns[job],
            }));
        }
        self.add_lost(lost);

        let carried_ns = std::mem::take(&mut self.carried_ns);
        waits.sort_unstable_by_key(|wait| (schedule.entries[wait.job].wait.start, wait.job));
        for wait in &mut waits {
            let job = schedule.job(wait.job);
            let before_ns = carried_ns.get(&job.id).copied();
            add(&mut wait.stalled_ns, before_ns.unwrap_or(0));
            let life = job.queued_ns.unwrap_or(0)..job.done_ns.unwrap_or(u64::MAX);
            if life.start < schedule.span.end && life.end >= schedule.span.start {
                self.accounts[wait.account].add_job(schedule, wait, before_ns.is_none());
                self.carried_ns.extend(job.done_ns.is_none().then_some((job.id, wait.stalled_ns)));
            }
        }
        waits
    }

    fn charge(&mut self, account: usize, context: u64, reason: &Reason, ns: u64, jobs: &Waiting) {
        let wait_ns = ns.saturating_mul(jobs.len() as u64);
        if reason.cause == Cause::Unknown {
            return add(&mut self.accounts[account].unknown_ns, wait_ns);
        }
        let row = self.row(account, reason.cause, reason.culprit);
        add(&mut row.wait_ns, wait_ns);
        if reason.cause == Cause::Own {
            return;
        }
        let next = row.counted.entry(context).or_default();
        row.jobs += jobs.range((*next, 0)..).count() as u64;
        *next = jobs.last().map_or(0, |&(seqno, _)| seqno.saturating_add(1)).max(*next);
        if !reason.links.all().is_empty() {
            add(row.chains.entry(reason.links).or_default(), wait_ns);
        }
    }

    /// Time at which several of a party's queues were stalled counts once.
    fn add_lost(&mut self, mut lost: Vec<(usize, Range<u64>)>) {
        lost.sort_unstable_by_key(|(account, span)| (*account, span.start));
        for spans in lost.chunk_by(|a, b| a.0 == b.0) {
            let mut counted_to_ns = 0;
            for (account, span) in spans {
                self.accounts[*account].lost_ns +=
                    length(&(span.start.max(counted_to_ns)..span.end));
                counted_to_ns = counted_to_ns.max(span.end);
            }
        }
    }

    /// Also gathers those who turned out to be a family only later.
    pub fn finish(self, parties: &Parties, has_vblanks: bool) -> (Vec<Stall>, Vec<Waits>) {
        let key = |account: usize| {
            let (party, device, engine) = &self.keys.list[account];
            (parties.current(*party), device, engine)
        };
        let mut rows: BTreeMap<_, Row> = BTreeMap::new();
        for ((account, cause, culprit), row) in self.rows {
            let (key, culprit) = (key(account), parties.current(culprit));
            let is_own = cause.is_stall() && culprit == key.0;
            let sum =
                rows.entry((key, if is_own { Cause::Own } else { cause }, culprit)).or_default();
            add(&mut sum.wait_ns, row.wait_ns);
            sum.jobs += row.jobs;
            row.chains
                .into_iter()
                .for_each(|(links, ns)| add(sum.chains.entry(links).or_default(), ns));
        }
        let mut accounts: BTreeMap<_, (Account, u64, u64)> = BTreeMap::new();
        for (index, account) in
            self.accounts.iter().enumerate().filter(|(_, account)| account.jobs > 0)
        {
            accounts.entry(key(index)).or_default().0.absorb(account);
        }

        let mut stalls = Vec::new();
        for ((key, cause, culprit), row) in rows {
            match accounts.get_mut(&key) {
                Some((_, _, own_ns)) if cause == Cause::Own => add(own_ns, row.wait_ns),
                Some((_, stalled_ns, _)) if cause.is_stall() => add(stalled_ns, row.wait_ns),
                _ => {}
            }
            stalls.extend(parties.party(key.0).filter(|_| cause != Cause::Own).map(|victim| {
                Stall {
                    victim,
                    holder: parties.holder(culprit),
                    cause,
                    circumstantial: !cause.is_stall(),
                    device: key.1.clone(),
                    engine: key.2.clone(),
                    wait_ns: row.wait_ns,
                    jobs: Some(row.jobs).filter(|&jobs| jobs > 0),
                    culprit_run_max_ns: self
                        .longest_run_ns
                        .get(&(culprit, key.1.clone(), key.2.clone()))
                        .copied(),
                    chains: chains(row.chains, parties),
                }
            }));
        }
        stalls.sort_by_key(|stall| (stall.circumstantial, std::cmp::Reverse(stall.wait_ns)));

        let waits = |((party, device, engine), (account, stalled_ns, own_ns)): (
            (_, &Text, &Text),
            (Account, _, _),
        )| {
            Some(Waits {
                party: parties.party(party)?,
                device: device.clone(),
                engine: engine.clone(),
                jobs: account.jobs,
                busy_ns: account.busy_ns,
                wait_ns: account.wait_ns,
                stalled_ns,
                own_ns,
                unknown_ns: account.unknown_ns,
                lost_ns: account.lost_ns.min(stalled_ns),
                wait_p50_ns: account.waits.percentile_ns(50),
                wait_p99_ns: account.waits.percentile_ns(99),
                wait_max_ns: account.waits.most_ns,
                run_p50_ns: account.runs.percentile_ns(50),
                run_max_ns: account.runs.most_ns,
                worst_stall: account.worst_stall.filter(|_| stalled_ns > 0),
                missed_vblanks: has_vblanks.then_some(account.missed_vblanks),
                late: account.lateness().filter(|_| !parties.is_family(party)),
                usual_pause_ns: account.pauses.percentile_ns(50),
                waits: account.waits.histogram,
                runs: account.runs.histogram,
            })
        };
        let mut processes: Vec<Waits> = accounts.into_iter().filter_map(waits).collect();
        processes.sort_by(|a, b| b.harm().total_cmp(&a.harm()).then(b.busy_ns.cmp(&a.busy_ns)));
        (stalls, processes)
    }
}

fn chains(chains: HashMap<Links, u64>, parties: &Parties) -> Vec<Chain> {
    let mut merged: BTreeMap<Vec<PartyId>, u64> = BTreeMap::new();
    for (links, wait_ns) in chains {
        let mut links: Vec<_> = links.all().iter().map(|&party| parties.current(party)).collect();
        links.dedup();
        add(merged.entry(links).or_default(), wait_ns);
    }
    let mut merged = Vec::from_iter(merged);
    merged.sort_by_key(|&(_, wait_ns)| std::cmp::Reverse(wait_ns));
    let chain = |(links, wait_ns): (Vec<_>, _)| Chain {
        links: links.into_iter().map(|party| parties.holder(party)).collect(),
        wait_ns,
    };
    merged.into_iter().take(CHAINS_SHOWN).map(chain).collect()
}

impl Account {
    /// Jobs come in the order of their queueing.
    fn add_job(&mut self, schedule: &Schedule, stall: &JobWait, is_new: bool) {
        let (job, wait) = (schedule.job(stall.job), &schedule.entries[stall.job].wait);
        let (span, moment) = (&schedule.span, |ns| Moment::new(&schedule.block, ns));
        self.jobs += u64::from(is_new);
        add(&mut self.wait_ns, length(&schedule.clip(wait)));
        if span.contains(&wait.end) {
            self.waits.record(length(wait));
        }
        keep_longer(&mut self.worst_stall, stall.stalled_ns, || moment(wait.start));

        if schedule.lane(stall.job).in_order {
            let run = job.started_ns.map(|ns| ns..job.done_ns.unwrap_or(u64::MAX));
            add(
                self.busy_ns.get_or_insert(0),
                run.as_ref().map_or(0, |run| length(&schedule.clip(run))),
            );
            run.filter(|run| span.contains(&run.end))
                .iter()
                .for_each(|run| self.runs.record(length(run)));
        }
        if let Some(since_ns) = self.idle_since_ns.filter(|_| is_new) {
            let pause_ns = wait.start.saturating_sub(since_ns);
            self.pauses.record(pause_ns);
            keep_longer(&mut self.longest_pause, pause_ns, || moment(since_ns));
        }
        self.idle_since_ns = self.idle_since_ns.max(job.done_ns.or(Some(span.end)));
    }

    fn lateness(&self) -> Option<Episode> {
        let usual_ns =
            self.pauses.percentile_ns(90).filter(|_| self.pauses.count >= FEWEST_PAUSES)?;
        let least_ns = (usual_ns * LATE_FACTOR).max(usual_ns + SHORTEST_LATENESS_NS);
        self.longest_pause.filter(|pause| pause.length_ns >= least_ns)
    }

    fn absorb(&mut self, other: &Self) {
        self.jobs += other.jobs;
        other.busy_ns.iter().for_each(|&ns| add(self.busy_ns.get_or_insert(0), ns));
        add(&mut self.wait_ns, other.wait_ns);
        add(&mut self.unknown_ns, other.unknown_ns);
        add(&mut self.lost_ns, other.lost_ns);
        self.missed_vblanks += other.missed_vblanks;
        self.waits.absorb(&other.waits);
        self.runs.absorb(&other.runs);
        self.pauses.absorb(&other.pauses);
        for (kept, more) in [
            (&mut self.worst_stall, other.worst_stall),
            (&mut self.longest_pause, other.longest_pause),
        ] {
            more.iter().for_each(|more| keep_longer(kept, more.length_ns, || more.start));
        }
    }
}
