//! What otop printed, held against the ledger.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use otop_rig::gpu::ADDRESSES;
use otop_rig::ledger::Entry;
use serde_json::Value;

/// A job that spans two ticks is split between them this precisely.
const TICK_EDGE_NS: u64 = 1_000_000;
/// The probes and the ledger read the clock at slightly different places.
const WAIT_SLACK_PER_JOB_NS: u64 = 10_000;
/// At a process's first job the probes make its entries, and another otop reads the clock after that.
const FIRST_JOB_NS: u64 = 30_000;

pub struct Report {
    pub ticks: Vec<Value>,
}

/// Pid, name, device and engine.
type Account = (u64, String, String, String);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Totals {
    busy_ns: u64,
    jobs: u64,
    wait_ns: u64,
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub fn window(tick: &Value) -> Range<u64> {
    let end_ns = number(&tick["monotonic_ns"]);
    end_ns - number(&tick["interval_ns"])..end_ns
}

pub fn rows(tick: &Value) -> impl Iterator<Item = &Value> {
    tick["processes"].as_array().into_iter().flatten()
}

pub fn row<'a>(tick: &'a Value, name: &str) -> Result<&'a Value> {
    rows(tick).find(|row| row["name"] == name).with_context(|| format!("no {name} in {tick}"))
}

/// Within 1 %.
pub fn close(what: &str, found: u64, expected: u64) -> Result<()> {
    ensure!(found.abs_diff(expected) <= expected / 100, "{what}: {found}, and not {expected}");
    Ok(())
}

impl Report {
    pub fn lost_events(&self) -> u64 {
        self.ticks.iter().map(|tick| number(&tick["lost_events"])).sum()
    }

    /// Counts are exact, or short by no more than the loss that otop owns up to, which must be rare.
    pub fn expect_counts(&self, counts: &[u64], jobs: u64) -> Result<()> {
        let lost = self.lost_events();
        let most_lost = if super::guest::probes_can_be_preempted() { jobs / 50 } else { 0 };
        ensure!(
            lost <= most_lost && counts.iter().all(|&count| count <= jobs && count + lost >= jobs),
            "{counts:?} of {jobs}, with {lost} events lost"
        );
        Ok(())
    }

    pub fn rows<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.ticks.iter().flat_map(rows).filter(move |row| row["name"] == name)
    }

    /// A field of a process's rows, such as `/engines/gfx/busy_ns`, over all ticks.
    pub fn sum(&self, name: &str, pointer: &str) -> u64 {
        self.rows(name).filter_map(|row| row.pointer(pointer)).map(number).sum()
    }

    /// Every process's engine time within 1 %, its jobs exact, and its waits
    /// close: overall, and engine time also tick by tick. `engines` has a name
    /// for each ring. Prints the worst error.
    pub fn expect(&self, ledger: &[Entry], engines: &[&str]) -> Result<()> {
        self.expect_among(1, ledger, engines)
    }

    /// As `expect`, when several otops ran at once.
    pub fn expect_among(&self, otops: u64, ledger: &[Entry], engines: &[&str]) -> Result<()> {
        let (Some(first), Some(last)) = (self.ticks.first(), self.ticks.last()) else {
            anyhow::bail!("otop printed nothing");
        };
        let expected = ledger_totals(ledger, engines, &(window(first).start..window(last).end));
        ensure!(!expected.is_empty(), "the ledger has no jobs");
        let mut worst: f64 = 0.0;
        for (account, found, expected) in pairs(reported_totals(&self.ticks)?, expected) {
            close(&format!("busy_ns of {account:?}"), found.busy_ns, expected.busy_ns)?;
            let slack_ns = expected.wait_ns / 100
                + expected.jobs * WAIT_SLACK_PER_JOB_NS
                + (otops - 1) * FIRST_JOB_NS;
            ensure!(
                found.jobs == expected.jobs && found.wait_ns.abs_diff(expected.wait_ns) <= slack_ns,
                "{account:?}: {found:?}, and not {expected:?}"
            );
            worst = worst.max(
                found.busy_ns.abs_diff(expected.busy_ns) as f64 / expected.busy_ns.max(1) as f64,
            );
        }
        for tick in &self.ticks {
            let expected = ledger_totals(ledger, engines, &window(tick));
            for (account, found, expected) in pairs(reported_totals([tick])?, expected) {
                ensure!(
                    found.busy_ns.abs_diff(expected.busy_ns)
                        <= expected.busy_ns / 100 + TICK_EDGE_NS,
                    "{account:?} in {:?}: {found:?}, and not {expected:?}",
                    window(tick)
                );
            }
        }
        println!("    worst error in engine time: {:.3} %", worst * 100.0);
        Ok(())
    }
}

fn pairs(
    found: BTreeMap<Account, Totals>,
    expected: BTreeMap<Account, Totals>,
) -> Vec<(Account, Totals, Totals)> {
    let of =
        |totals: &BTreeMap<_, Totals>, account| totals.get(account).copied().unwrap_or_default();
    let accounts = found.keys().chain(expected.keys());
    accounts.map(|account| (account.clone(), of(&found, account), of(&expected, account))).collect()
}

fn reported_totals<'a>(
    ticks: impl IntoIterator<Item = &'a Value>,
) -> Result<BTreeMap<Account, Totals>> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut accounts: BTreeMap<Account, Totals> = BTreeMap::new();
    for row in ticks.into_iter().flat_map(rows) {
        for (name, engine) in row["engines"].as_object().into_iter().flatten() {
            let busy_ns = number(&engine["busy_ns"]);
            ensure!(busy_ns == 0 || engine["source"] == "ebpf", "not from eBPF: {row}");
            let account =
                (number(&row["pid"]), text(&row["name"]), text(&row["device"]), name.clone());
            let totals = accounts.entry(account).or_default();
            totals.busy_ns += busy_ns;
            totals.jobs += number(&engine["jobs"]);
            totals.wait_ns += number(&engine["wait_ns"]);
        }
    }
    Ok(accounts)
}

fn ledger_totals(
    ledger: &[Entry],
    engines: &[&str],
    window: &Range<u64>,
) -> BTreeMap<Account, Totals> {
    let mut accounts: BTreeMap<Account, Totals> = BTreeMap::new();
    for job in ledger {
        let account = (
            job.pid,
            job.name.clone(),
            ADDRESSES[job.card].to_owned(),
            engines[job.ring].to_owned(),
        );
        let totals = accounts.entry(account).or_default();
        totals.busy_ns += job.busy_within(window);
        totals.jobs += u64::from(window.contains(&job.queued_ns));
        if window.contains(&job.ended_ns) {
            // A job that a reset throws out has waited until then.
            let waited_until = if job.started_ns == 0 { job.ended_ns } else { job.started_ns };
            totals.wait_ns += waited_until - job.queued_ns;
        }
    }
    accounts
}
