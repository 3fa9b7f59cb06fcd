//! What otop printed, held against the ledger.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use otop_rig::gpu::{ADDRESSES, INTERNAL};
use otop_rig::ledger::{Entry, wait_error_ns};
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
    /// The part of the ledger's wait that otop may rightly leave out. See [`Entry::held_up_ns`].
    held_up_ns: u64,
}

/// A figure that is missing or unknown fails the scenario, and is never taken for 0.
#[track_caller]
pub fn number(value: &Value) -> u64 {
    match value.as_u64() {
        Some(number) => number,
        None => panic!("a figure is {value}"),
    }
}

/// The README's promise for engine time: within 0.1 %, or within 5 us a job.
/// Returns the error as a part of the true time.
pub fn exact(what: &str, found_ns: u64, true_ns: u64, jobs: u64) -> Result<f64> {
    let error_ns = found_ns.abs_diff(true_ns);
    let allowed_ns = (true_ns / 1_000).max(jobs * 5_000);
    ensure!(error_ns <= allowed_ns, "{what}: {found_ns} ns in {jobs} jobs, and not {true_ns}");
    Ok(error_ns as f64 / true_ns.max(1) as f64)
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

    pub fn expect_counts(&self, counts: &[u64], jobs: u64) -> Result<()> {
        let lost = self.lost_events();
        ensure!(
            lost == 0 && counts.iter().all(|&count| count == jobs),
            "{counts:?} of {jobs}, with {lost} events lost"
        );
        Ok(())
    }

    /// From the start of its first tick to the end of its last.
    pub fn span(&self) -> Result<Range<u64>> {
        let (first, last) = self.ticks.first().zip(self.ticks.last()).context("no ticks")?;
        Ok(window(first).start..window(last).end)
    }

    pub fn rows<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.ticks.iter().flat_map(rows).filter(move |row| row["name"] == name)
    }

    /// A field of a process's rows, such as `/engines/gfx/busy_ns`, over all ticks.
    /// Some row must know it, so that a missing figure is never taken for 0.
    #[track_caller]
    pub fn sum(&self, name: &str, pointer: &str) -> u64 {
        let known = self.rows(name).filter_map(|row| row.pointer(pointer)?.as_u64());
        match known.reduce(|sum, figure| sum + figure) {
            Some(sum) => sum,
            None => panic!("no row of {name} has {pointer}"),
        }
    }

    /// For rings that preempt each other, where the ledger has a job's whole time and not
    /// its parts. No job may be in flight at either end of the report.
    pub fn expect_totals(&self, ledger: &[Entry], engines: &[&str]) -> Result<()> {
        let span = self.span()?;
        let mut expected: BTreeMap<Account, Totals> = BTreeMap::new();
        for job in ledger.iter().filter(|job| span.contains(&job.queued_ns)) {
            let totals = expected.entry(account_of(job, engines)).or_default();
            totals.busy_ns += job.busy_ns;
            totals.jobs += 1;
        }
        ensure!(!expected.is_empty(), "the ledger has no jobs");
        ensure!(self.lost_events() == 0, "{} events were lost", self.lost_events());
        let (mut worst, mut worst_ns): (f64, u64) = (0.0, 0);
        for (account, found, expected) in whole_pairs(reported_totals(&self.ticks)?, expected)? {
            let what = format!("{account:?}");
            ensure!(found.jobs == expected.jobs, "{what}: {found:?}, and not {expected:?}");
            worst = worst.max(exact(&what, found.busy_ns, expected.busy_ns, expected.jobs)?);
            worst_ns = worst_ns.max(found.busy_ns.abs_diff(expected.busy_ns) / found.jobs.max(1));
        }
        println!("    worst error in engine time: {:.3} %, {worst_ns} ns a job", worst * 100.0);
        self.expect_no_engine_overfull()
    }

    /// Each process's time on all engines together is within `percent`, however short its jobs are.
    /// The kernel's own jobs are no process's, so only [`Self::expect_totals`] bounds those.
    pub fn expect_processes_within(&self, percent: f64, ledger: &[Entry]) -> Result<()> {
        let span = self.span()?;
        let mut true_ns_by_pid: BTreeMap<u64, u64> = BTreeMap::new();
        for job in ledger {
            if job.flags & INTERNAL == 0 && span.contains(&job.queued_ns) {
                *true_ns_by_pid.entry(job.pid).or_default() += job.busy_ns;
            }
        }
        ensure!(!true_ns_by_pid.is_empty(), "no process had jobs");

        let mut found_ns_by_pid: BTreeMap<u64, u64> = BTreeMap::new();
        for ((pid, ..), totals) in reported_totals(&self.ticks)? {
            *found_ns_by_pid.entry(pid).or_default() += totals.busy_ns;
        }
        let mut worst: f64 = 0.0;
        for (pid, true_ns) in true_ns_by_pid {
            let found_ns = found_ns_by_pid.get(&pid).with_context(|| format!("no pid {pid}"))?;
            let error = 100.0 * found_ns.abs_diff(true_ns) as f64 / true_ns as f64;
            ensure!(error <= percent, "pid {pid}: {found_ns} ns, and not {true_ns}");
            worst = worst.max(error);
        }
        println!("    worst error in a process's time: {worst:.3} %");
        Ok(())
    }

    /// Each row's percentage is rounded to three decimals.
    fn expect_no_engine_overfull(&self) -> Result<()> {
        for tick in &self.ticks {
            let mut sums: BTreeMap<(String, &str), f64> = BTreeMap::new();
            for row in rows(tick) {
                for (name, engine) in row["engines"].as_object().into_iter().flatten() {
                    if let Some(percent) = engine["busy_percent"].as_f64() {
                        *sums.entry((row["device"].to_string(), name)).or_default() += percent;
                    }
                }
            }
            let most = 100.0 + 0.000_501 * rows(tick).count() as f64;
            ensure!(sums.values().all(|&percent| percent <= most), "over 100 %: {tick}");
        }
        Ok(())
    }

    /// Every process's engine time [`exact`], its jobs exact, and its waits
    /// close: overall, and engine time also tick by tick. `engines` has a name
    /// for each ring. Prints the worst error.
    pub fn expect(&self, ledger: &[Entry], engines: &[&str]) -> Result<()> {
        self.expect_among(1, ledger, engines)
    }

    /// As `expect`, when several otops ran at once.
    pub fn expect_among(&self, otops: u64, ledger: &[Entry], engines: &[&str]) -> Result<()> {
        let expected = ledger_totals(ledger, engines, &self.span()?);
        ensure!(!expected.is_empty(), "the ledger has no jobs");
        let mut worst: f64 = 0.0;
        for (account, found, expected) in whole_pairs(reported_totals(&self.ticks)?, expected)? {
            let what = format!("{account:?}");
            worst = worst.max(exact(&what, found.busy_ns, expected.busy_ns, expected.jobs)?);
            let slack_ns = expected.wait_ns / 100
                + expected.jobs * WAIT_SLACK_PER_JOB_NS
                + (otops - 1) * FIRST_JOB_NS;
            let error_ns = wait_error_ns(found.wait_ns, expected.wait_ns, expected.held_up_ns);
            ensure!(
                found.jobs == expected.jobs && error_ns <= slack_ns,
                "{account:?}: {found:?}, and not {expected:?}"
            );
        }
        for tick in &self.ticks {
            let mut sources = rows(tick).map(|row| &row["source"]);
            ensure!(sources.all(|source| source != "estimate"), "not exact: {tick}");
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
        self.expect_no_engine_overfull()
    }
}

/// As `pairs`, but otop must have a figure for everyone who had jobs.
fn whole_pairs(
    found: BTreeMap<Account, Totals>,
    expected: BTreeMap<Account, Totals>,
) -> Result<Vec<(Account, Totals, Totals)>> {
    for (account, totals) in &expected {
        ensure!(totals.jobs == 0 || found.contains_key(account), "no figures for {account:?}");
    }
    Ok(pairs(found, expected))
}

/// The kernel's own jobs are `[kernel]`'s, whoever caused them.
fn account_of(job: &Entry, engines: &[&str]) -> Account {
    let (pid, name) =
        if job.flags & INTERNAL == 0 { (job.pid, job.name.as_str()) } else { (0, "[kernel]") };
    (pid, name.to_owned(), ADDRESSES[job.card].to_owned(), engines[job.ring].to_owned())
}

/// A process that did nothing in a span need not be listed for it.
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
            if engine["jobs"].is_null() {
                let shows_work = engine["busy_ns"].as_u64().is_some_and(|busy_ns| busy_ns > 0);
                ensure!(!shows_work, "not from eBPF: {row}");
                continue;
            }
            let busy_ns = number(&engine["busy_ns"]);
            ensure!(engine["source"] != "fdinfo", "not from eBPF: {row}");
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
        let totals = accounts.entry(account_of(job, engines)).or_default();
        totals.busy_ns += job.busy_within(window);
        totals.jobs += u64::from(window.contains(&job.queued_ns));
        if window.contains(&job.ended_ns) {
            // A job that a reset throws out has waited until then.
            let waited_until = if job.started_ns == 0 { job.ended_ns } else { job.started_ns };
            totals.wait_ns += waited_until - job.queued_ns;
            totals.held_up_ns += job.held_up_ns();
        }
    }
    accounts
}
