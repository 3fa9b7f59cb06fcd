//! Adding up waits, over all samples.
//!
//! Each party has an "account" for each engine that it uses, with figures on its jobs there. An
//! account also has a "debt" for each pair of cause and culprit, which says how long its jobs
//! waited for that reason. `Accounts::add` enters one sample, and `report.rs` makes the findings.

mod account;
mod lost_time;
mod report;

use account::Account;
use foldhash::HashMap;
use lost_time::LostTime;

use super::Cause;
use super::causes::Links;
use super::hangs::Hangs;
use super::parties::{Parties, PartyId};
use super::schedule::{Queue, Schedule};
use super::spans::{NOT_YET, add_time, length};
use super::sweep::{SharedWait, WaitParts, sweep};
use crate::sample::{FenceId, Indexer, Text};

#[derive(Default)]
pub struct Accounts {
    keys: Indexer<AccountKey>,
    /// There is one for each of the keys, and an `AccountId` is an index into both lists.
    accounts: Vec<Account>,
    debts: HashMap<DebtKey, Debt>,
    /// The jobs that were in flight at the end of the latest schedule, each with its wait so far.
    in_flight: HashMap<FenceId, WaitParts>,
    /// Each party's longest run on each engine. A stall reports its culprit's longest run, and
    /// anyone can be a culprit, so this includes the parties that were not asked about.
    longest_run_ns: HashMap<AccountKey, u64>,
    /// Where the latest schedule ended.
    end_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AccountId(usize);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AccountKey {
    pub party: PartyId,
    pub device: Text,
    pub engine: Text,
}

#[derive(PartialEq, Eq, Hash)]
struct DebtKey {
    account: AccountId,
    cause: Cause,
    culprit: PartyId,
}

/// How long one account's jobs waited because of one cause and culprit.
#[derive(Default)]
pub struct Debt {
    /// The time, summed over the jobs.
    pub wait_ns: u64,
    /// How many jobs were held up.
    pub jobs: u64,
    /// This keeps `jobs` from counting a job twice. The key is a queue's fence context, and the
    /// value is the sequence number after the highest that has been counted in that queue.
    uncounted_from: HashMap<u64, u64>,
    /// How much of `wait_ns` was spent on each chain of dependencies.
    chains_ns: HashMap<Links, u64>,
}

/// A job that was asked about, with its account and the length of its stall.
pub struct JobWait {
    /// The job's index in the schedule.
    pub job: usize,
    pub account: AccountId,
    /// For how long others held it up, in this sample and those before.
    pub stalled_ns: u64,
    /// For how long it waited with nothing in its way, in this sample and those before.
    pub unknown_ns: u64,
}

impl Accounts {
    /// Adds a schedule's waits. Returns the jobs that were asked about, in the order of queueing.
    pub fn add(
        &mut self,
        schedule: &Schedule,
        parties: &Parties,
        hangs: &mut Hangs,
    ) -> Vec<JobWait> {
        if self.end_ns != schedule.span.start {
            for account in &mut self.accounts {
                account.note_gap();
            }
        }
        self.end_ns = schedule.span.end;

        let mut waits = self.charge_queues(schedule, parties, hangs);
        waits.sort_unstable_by_key(|wait| (schedule.entries[wait.job].wait.start, wait.job));
        self.add_jobs(schedule, &mut waits);
        waits
    }

    /// Finds an account, or makes an empty one.
    pub fn open(&mut self, key: AccountKey) -> AccountId {
        let index = self.keys.place(key) as usize;
        self.accounts.resize_with(self.keys.list.len(), Account::default);
        AccountId(index)
    }

    /// Finds a debt, or makes an empty one.
    pub fn debt(&mut self, account: AccountId, cause: Cause, culprit: PartyId) -> &mut Debt {
        self.debts.entry(DebtKey { account, cause, culprit }).or_default()
    }

    fn account_mut(&mut self, AccountId(index): AccountId) -> &mut Account {
        &mut self.accounts[index]
    }

    /// Adds the waits that were asked about to the debts. Returns an entry for each of those jobs,
    /// whose times cover only this sample so far.
    fn charge_queues(
        &mut self,
        schedule: &Schedule,
        parties: &Parties,
        hangs: &mut Hangs,
    ) -> Vec<JobWait> {
        let mut waits = Vec::new();
        let mut parts = vec![WaitParts::default(); schedule.entries.len()];
        let mut lost_time = LostTime::default();
        for queue in &schedule.queues {
            self.note_longest_run(schedule, queue);
            if !schedule.ring(queue.ring).is_wanted || !parties.is_wanted(queue.party) {
                continue;
            }
            let account = self.open(AccountKey::of(schedule, queue));
            sweep(schedule, queue, &mut parts, |wait| {
                self.charge(account, queue, wait);
                if let Some(hang) = wait.reason.hang {
                    hangs.add_waiter(hang, queue.party);
                }
                if wait.reason.cause.is_stall() {
                    lost_time.add(account, wait.span.clone());
                }
            });
            for &job in &queue.jobs {
                let WaitParts { stalled_ns, unknown_ns } = parts[job];
                waits.push(JobWait { job, account, stalled_ns, unknown_ns });
            }
        }
        for (account, lost_ns) in lost_time.by_account() {
            add_time(&mut self.account_mut(account).lost_ns, lost_ns);
        }
        waits
    }

    /// Adds one span of a queue's waiting to the debt for its cause and culprit.
    fn charge(&mut self, account: AccountId, queue: &Queue, wait: &SharedWait) {
        let reason = &wait.reason;
        if reason.cause == Cause::Unknown {
            add_time(&mut self.account_mut(account).unknown_ns, wait.total_ns());
            return;
        }
        let debt = self.debt(account, reason.cause, reason.culprit);
        add_time(&mut debt.wait_ns, wait.total_ns());
        if reason.cause == Cause::Own {
            return;
        }

        // A job counts once, however often the same culprit holds it up.
        let uncounted_from = debt.uncounted_from.entry(queue.context).or_default();
        debt.jobs += wait.count_from(*uncounted_from);
        *uncounted_from = wait.next_seqno().max(*uncounted_from);

        if !reason.links.parties().is_empty() {
            add_time(debt.chains_ns.entry(reason.links).or_default(), wait.total_ns());
        }
    }

    /// Updates the longest run of a queue's party. A job counts only if it has ended, and if some
    /// of its run lies in the time asked about.
    fn note_longest_run(&mut self, schedule: &Schedule, queue: &Queue) {
        let run_ns = |&job: &usize| {
            let execution = schedule.job(job).execution()?;
            let run = execution.start_ns..execution.end_ns?;
            if schedule.clip(&run).is_empty() { None } else { Some(length(&run)) }
        };
        if let Some(longest_ns) = queue.jobs.iter().filter_map(run_ns).max() {
            let kept_ns = self.longest_run_ns.entry(AccountKey::of(schedule, queue)).or_default();
            *kept_ns = longest_ns.max(*kept_ns);
        }
    }

    /// Enters each job in its account. Also adds the job's wait from earlier samples to its times.
    fn add_jobs(&mut self, schedule: &Schedule, waits: &mut [JobWait]) {
        let earlier_waits = std::mem::take(&mut self.in_flight);
        for wait in waits {
            let job = schedule.job(wait.job);
            let earlier = earlier_waits.get(&job.id());
            if let Some(earlier) = earlier {
                add_time(&mut wait.stalled_ns, earlier.stalled_ns);
                add_time(&mut wait.unknown_ns, earlier.unknown_ns);
            }

            let queued_ns = schedule.entries[wait.job].wait.start;
            let done_ns = job.done_ns().unwrap_or(NOT_YET);
            // The sample may have jobs that lie wholly outside the time asked about.
            if queued_ns >= schedule.span.end || done_ns < schedule.span.start {
                continue;
            }
            let account = self.account_mut(wait.account);
            let is_new = earlier.is_none();
            if is_new {
                account.count_new_job(schedule, queued_ns);
            }
            account.add_job(schedule, wait);
            if job.done_ns().is_none() {
                let so_far = WaitParts { stalled_ns: wait.stalled_ns, unknown_ns: wait.unknown_ns };
                self.in_flight.insert(job.id(), so_far);
            }
        }
    }
}

impl AccountKey {
    fn of(schedule: &Schedule, queue: &Queue) -> Self {
        let ring = schedule.ring(queue.ring);
        Self { party: queue.party, device: ring.key.device.clone(), engine: ring.engine.clone() }
    }
}
