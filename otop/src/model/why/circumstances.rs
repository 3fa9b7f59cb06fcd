//! What went on while jobs waited, without being provably in their way.

use std::collections::{BTreeMap, HashMap};

use super::Cause;
use super::accounts::{Accounts, JobWait};
use super::parties::{Parties, PartyId};
use super::schedule::{Schedule, length};
use crate::drivers::uses_shaders;
use crate::sample::{ProcessId, Text, Throttle};

/// Jobs are slowed by company if, with this many on each side,
const FEWEST_JOBS: f64 = 10.0;
/// they take this many times as long,
const LEAST_SLOWDOWN: f64 = 1.15;
/// and the difference is this many standard errors.
const LEAST_SIGNIFICANCE: f64 = 4.0;
/// The driver moves buffers in the submit call, this shortly before the job is queued.
const EVICTION_LEAD_NS: u64 = 1_000_000;

#[derive(Default)]
pub struct Circumstances {
    /// By account, and by who had another ring at the start; nobody is `None`.
    runs: BTreeMap<(usize, Option<PartyId>), Moments>,
    /// By account, the time of the last vblank that it missed.
    missed_ns: HashMap<usize, u64>,
    evicted_ns: HashMap<(ProcessId, Text), u64>,
}

#[derive(Default)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn mean(&self) -> f64 {
        self.sum / self.count
    }

    fn variance_of_mean(&self) -> f64 {
        (self.squares / self.count - self.mean().powi(2)).max(0.0) / self.count
    }
}

impl Circumstances {
    /// `waits` are of the last of the schedules.
    pub fn add(
        &mut self,
        schedules: &[Schedule],
        waits: &[JobWait],
        accounts: &mut Accounts,
        parties: &mut Parties,
    ) {
        let Some(schedule) = schedules.last() else { return };
        self.add_company(schedule, waits);
        self.add_vblanks(schedules, waits, accounts);
        self.add_stopped_queues(schedule, accounts, parties);

        let timeline = &schedule.block.timeline;
        let mut evictions: Vec<_> = timeline.evictions.iter().collect();
        evictions.sort_by_key(|eviction| eviction.time_ns);
        let is_throttled = |id: &Text| {
            let devices = schedule.block.devices.iter().filter(|device| device.id == *id);
            devices
                .flat_map(|device| device.sensors.throttle_reasons.iter().flatten())
                .any(|&reason| reason != Throttle::Setting)
        };
        let throttled: Vec<bool> =
            schedule.lanes.iter().map(|lane| is_throttled(&lane.device)).collect();
        for &JobWait { job, account, .. } in waits {
            let (entry, wait) =
                (&schedule.entries[job], schedule.clip(&schedule.entries[job].wait));
            let mut charge = |cause, culprit| {
                let row = accounts.row(account, cause, culprit);
                row.wait_ns = row.wait_ns.saturating_add(length(&wait));
                row.jobs += u64::from(entry.wait.end <= schedule.span.end);
            };
            if wait.is_empty() {
                continue;
            }
            if throttled[schedule.job(job).ring as usize] {
                charge(Cause::Throttle, PartyId::UNKNOWN);
            }
            let first = evictions
                .partition_point(|one| one.time_ns.saturating_add(EVICTION_LEAD_NS) < wait.start);
            let during =
                evictions[first..].iter().take(16).take_while(|one| one.time_ns < wait.end);
            if let Some(eviction) = { during }
                .find(|one| one.device.as_ref().is_none_or(|id| *id == schedule.lane(job).device))
            {
                let mover = parties
                    .process(timeline.owners[eviction.owner as usize].submitter.account(false));
                charge(
                    Cause::Eviction,
                    if mover == entry.party { PartyId::UNKNOWN } else { mover },
                );
            }
        }
    }

    fn add_company(&mut self, schedule: &Schedule, waits: &[JobWait]) {
        let lanes =
            schedule.lanes.iter().filter(|lane| lane.in_order && uses_shaders(&lane.engine));
        let lanes: Vec<_> = lanes.collect();
        for &JobWait { job, account, .. } in waits {
            let (own, party) = (schedule.lane(job), schedule.entries[job].party);
            let run = schedule.job(job).started_ns.zip(schedule.job(job).done_ns);
            let Some((started_ns, done_ns)) = run.filter(|(ns, _)| schedule.span.contains(ns))
            else {
                continue;
            };
            if !lanes.iter().any(|&lane| std::ptr::eq(lane, own)) {
                continue;
            }
            // Only the start is looked at: a long job meets company more often just by being long.
            let others =
                lanes.iter().filter(|&&lane| lane.device == own.device && !std::ptr::eq(lane, own));
            let company = others
                .filter_map(|lane| lane.turn_at(started_ns).0)
                .map(|turn| turn.party)
                .find(|&other| other != party);
            let (moments, ns) = (
                self.runs.entry((account, company)).or_default(),
                length(&(started_ns..done_ns)) as f64,
            );
            *moments = Moments {
                count: moments.count + 1.0,
                sum: moments.sum + ns,
                squares: moments.squares + ns * ns,
            };
        }
    }

    fn add_vblanks(&mut self, schedules: &[Schedule], waits: &[JobWait], accounts: &mut Accounts) {
        let [.., schedule] = schedules else { return };
        let recent =
            schedules.iter().rev().take(2).flat_map(|schedule| &schedule.block.timeline.vblanks);
        let mut vblanks: Vec<u64> = recent.map(|vblank| vblank.time_ns).collect();
        vblanks.sort_unstable();
        for wait in waits.iter().filter(|wait| wait.stalled_ns > 0 && !vblanks.is_empty()) {
            let Some(done_ns) =
                schedule.job(wait.job).done_ns.filter(|ns| schedule.span.contains(ns))
            else {
                continue;
            };
            let counted_to_ns = self.missed_ns.entry(wait.account).or_default();
            let before = |ns: u64| vblanks.partition_point(|&vblank| vblank < ns);
            let missed = before(done_ns).saturating_sub(before(
                done_ns.saturating_sub(wait.stalled_ns).max(*counted_to_ns),
            ));
            if missed > 0 {
                *counted_to_ns = done_ns;
                accounts.account(wait.account).missed_vblanks += missed as u64;
            }
        }
    }

    /// ROCm stops a process's queues while its memory is evicted.
    fn add_stopped_queues(
        &mut self,
        schedule: &Schedule,
        accounts: &mut Accounts,
        parties: &mut Parties,
    ) {
        let before = std::mem::take(&mut self.evicted_ns);
        for context in &schedule.block.contexts {
            let Some(total_ns) = context.evicted_ns else { continue };
            let (key, party) =
                ((context.process, context.device.clone()), parties.process(Some(context.process)));
            let more_ns = before.get(&key).map_or(0, |&ns| total_ns.saturating_sub(ns));
            if more_ns > 0 && parties.is_wanted(party) {
                let account = accounts.open((party, context.device.clone(), "compute".into()));
                let row = accounts.row(account, Cause::Eviction, PartyId::UNKNOWN);
                row.wait_ns = row.wait_ns.saturating_add(more_ns);
            }
            self.evicted_ns.insert(key, total_ns);
        }
    }

    pub fn finish(self, accounts: &mut Accounts) {
        for (&(account, company), shared) in &self.runs {
            let Some((company, alone)) = company.zip(self.runs.get(&(account, None))) else {
                continue;
            };
            let extra_ns = shared.mean() - alone.mean();
            if shared.count.min(alone.count) >= FEWEST_JOBS
                && shared.mean() >= alone.mean() * LEAST_SLOWDOWN
                && extra_ns
                    > LEAST_SIGNIFICANCE
                        * (shared.variance_of_mean() + alone.variance_of_mean()).sqrt()
            {
                let row = accounts.row(account, Cause::Sharing, company);
                (row.wait_ns, row.jobs) = ((extra_ns * shared.count) as u64, shared.count as u64);
            }
        }
    }
}
