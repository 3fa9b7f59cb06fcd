//! Turning the accounts and debts into findings.
//!
//! A process may join a family after its waits were entered under its own id. So the accounts and
//! debts of a family's members are merged first. See `Parties::current`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::account::Account;
use super::{AccountId, AccountKey, Accounts, Debt};
use crate::model::why::causes::Links;
use crate::model::why::parties::{Parties, PartyId};
use crate::model::why::spans::add_time;
use crate::model::why::{Cause, Chain, Stall, Waits};

/// A stall lists at most this many chains of dependencies.
const MOST_CHAINS: usize = 8;

/// The two lists of the findings that come from the accounts, each in its final order.
pub struct Blame {
    pub stalls: Vec<Stall>,
    pub processes: Vec<Waits>,
}

/// Identifies a debt after the merge. Stalls of equal length are listed in the order of this key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StallKey {
    victim: AccountKey,
    cause: Cause,
    culprit: PartyId,
}

/// An account, with the sums of its debts.
#[derive(Default)]
struct Balance {
    account: Account,
    stalled_ns: u64,
    own_ns: u64,
}

impl Accounts {
    pub fn finish(self, parties: &Parties) -> Blame {
        let mut balances = self.merged_accounts(parties);
        let longest_run_ns = self.merged_longest_runs(parties);
        let mut stalls = Vec::new();
        for (key, debt) in self.merged_debts(parties) {
            if let Some(balance) = balances.get_mut(&key.victim) {
                balance.add_debt(key.cause, debt.wait_ns);
            }
            if key.cause != Cause::Own {
                stalls.extend(stall(key, &debt, &longest_run_ns, parties));
            }
        }
        stalls.sort_by_key(|stall| (stall.circumstantial, Reverse(stall.wait_ns)));

        let mut processes = Vec::new();
        for (key, balance) in balances {
            processes.extend(balance.into_waits(key, parties));
        }
        processes.sort_by(|a, b| b.harm().total_cmp(&a.harm()).then(b.busy_ns.cmp(&a.busy_ns)));
        Blame { stalls, processes }
    }

    fn current_key(&self, AccountId(index): AccountId, parties: &Parties) -> AccountKey {
        self.keys.list[index].current(parties)
    }

    /// Accounts without jobs are left out.
    fn merged_accounts(&self, parties: &Parties) -> BTreeMap<AccountKey, Balance> {
        let mut balances: BTreeMap<AccountKey, Balance> = BTreeMap::new();
        for (index, account) in self.accounts.iter().enumerate() {
            if account.jobs > 0 {
                let key = self.current_key(AccountId(index), parties);
                balances.entry(key).or_default().account.merge(account);
            }
        }
        balances
    }

    fn merged_debts(&self, parties: &Parties) -> BTreeMap<StallKey, Debt> {
        let mut merged: BTreeMap<StallKey, Debt> = BTreeMap::new();
        for (key, debt) in &self.debts {
            let victim = self.current_key(key.account, parties);
            let culprit = parties.current(key.culprit);
            // A wait for a member of the same family is a wait for one's own work.
            let is_own = key.cause.is_stall() && culprit == victim.party;
            let cause = if is_own { Cause::Own } else { key.cause };

            let sum = merged.entry(StallKey { victim, cause, culprit }).or_default();
            add_time(&mut sum.wait_ns, debt.wait_ns);
            sum.jobs += debt.jobs;
            for (&links, &wait_ns) in &debt.chains_ns {
                add_time(sum.chains_ns.entry(links).or_default(), wait_ns);
            }
        }
        merged
    }

    fn merged_longest_runs(&self, parties: &Parties) -> HashMap<AccountKey, u64> {
        let mut merged: HashMap<AccountKey, u64> = HashMap::default();
        for (key, &run_ns) in &self.longest_run_ns {
            let longest_ns = merged.entry(key.current(parties)).or_default();
            *longest_ns = run_ns.max(*longest_ns);
        }
        merged
    }
}

impl AccountKey {
    /// The same key, with the party replaced by its family if it has joined one.
    fn current(&self, parties: &Parties) -> Self {
        Self { party: parties.current(self.party), ..self.clone() }
    }
}

impl Balance {
    /// A circumstantial debt is left out, since its time is in another debt too.
    fn add_debt(&mut self, cause: Cause, wait_ns: u64) {
        if cause == Cause::Own {
            add_time(&mut self.own_ns, wait_ns);
        } else if cause.is_stall() {
            add_time(&mut self.stalled_ns, wait_ns);
        }
    }

    fn into_waits(self, key: AccountKey, parties: &Parties) -> Option<Waits> {
        let Self { account, stalled_ns, own_ns } = self;
        // The account counted waits between members of one family as stalls, before the family was
        // known. `stalled_ns` comes from the merged debts and excludes them, so it sets the limit.
        let lost_ns = account.lost_ns.min(stalled_ns);
        let worst_stall = if stalled_ns > 0 { account.worst_stall } else { None };
        // A family's members are separate processes, so their pauses show no common rhythm.
        let late = if parties.is_family(key.party) { None } else { account.lateness() };
        Some(Waits {
            party: parties.describe(key.party)?,
            device: key.device,
            engine: key.engine,
            jobs: account.jobs,
            busy_ns: account.busy_ns,
            wait_ns: account.wait_ns,
            stalled_ns,
            own_ns,
            unknown_ns: account.unknown_ns,
            lost_ns,
            wait_p50_ns: account.waits.percentile_ns(50),
            wait_p99_ns: account.waits.percentile_ns(99),
            wait_max_ns: account.waits.longest_ns(),
            run_p50_ns: account.runs.percentile_ns(50),
            run_max_ns: account.runs.longest_ns(),
            worst_stall,
            missed_vblanks: None,
            late,
            usual_pause_ns: account.pauses.percentile_ns(50),
            normal_pause_ns: account.normal_pause_ns(),
            waits: account.waits.histogram,
            runs: account.runs.histogram,
        })
    }
}

/// Describes a debt for the findings. Returns `None` if the victim is not a process or a family.
fn stall(
    key: StallKey,
    debt: &Debt,
    longest_run_ns: &HashMap<AccountKey, u64>,
    parties: &Parties,
) -> Option<Stall> {
    let StallKey { victim, cause, culprit } = key;
    let culprit_key = AccountKey { party: culprit, ..victim.clone() };
    Some(Stall {
        victim: parties.describe(victim.party)?,
        holder: parties.describe_holder(culprit),
        cause,
        circumstantial: !cause.is_stall(),
        device: victim.device,
        engine: victim.engine,
        wait_ns: debt.wait_ns,
        jobs: (debt.jobs > 0).then_some(debt.jobs),
        culprit_run_max_ns: longest_run_ns.get(&culprit_key).copied(),
        chains: costliest_chains(&debt.chains_ns, parties),
    })
}

/// Merges the chains that are the same once families are known, and returns those with most time.
fn costliest_chains(chains_ns: &HashMap<Links, u64>, parties: &Parties) -> Vec<Chain> {
    let mut merged_ns: BTreeMap<Vec<PartyId>, u64> = BTreeMap::new();
    for (links, &wait_ns) in chains_ns {
        let mut current: Vec<PartyId> =
            links.parties().iter().map(|&party| parties.current(party)).collect();
        current.dedup();
        add_time(merged_ns.entry(current).or_default(), wait_ns);
    }

    let mut chains = Vec::new();
    for (links, wait_ns) in merged_ns {
        let links = links.into_iter().map(|party| parties.describe_holder(party)).collect();
        chains.push(Chain { links, wait_ns });
    }
    chains.sort_by_key(|chain| Reverse(chain.wait_ns));
    chains.truncate(MOST_CHAINS);
    chains
}
