//! Blame worked out from the ledger, pair by pair, and held against `otop why`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use otop_rig::gpu::{DIRECT, HANG};
use otop_rig::ledger::{self, Entry};
use serde_json::Value;

use super::report::number;

/// Smaller pairs are checked only as part of the total.
const SMALLEST_PAIR_NS: u64 = 2_000_000;

/// Nanoseconds by victim, cause and culprit. A fence of no job is `-`.
pub type Blame = BTreeMap<[String; 3], u64>;

pub fn from_ledger(ledger: &[Entry]) -> Blame {
    let mut blame = Blame::new();
    for job in ledger.iter().filter(|job| job.flags & DIRECT == 0) {
        let mut charge = |cause: &str, culprit: &str, from: u64, to: u64| {
            if culprit != job.name && to > from {
                *blame.entry([job.name.as_str(), cause, culprit].map(String::from)).or_default() +=
                    to - from;
            }
        };
        let waited_until = if job.started_ns == 0 { job.ended_ns } else { job.started_ns };
        let dependency = ledger.iter().find(|other| other.id == job.after);
        let ready_ns = dependency.map_or(0, |other| other.ended_ns).max(job.queued_ns);
        if let Some(other) = dependency {
            let culprit = if other.flags & DIRECT == 0 { &other.name } else { "-" };
            charge("dependency", culprit, job.queued_ns, ready_ns);
        }
        for other in ledger.iter().filter(|other| {
            (other.card, other.ring) == (job.card, job.ring) && other.started_ns > 0
        }) {
            let cause = if other.flags & HANG == 0 { "contention" } else { "hang" };
            charge(
                cause,
                &other.name,
                ready_ns.max(other.started_ns),
                waited_until.min(other.ended_ns),
            );
        }
    }
    blame
}

pub fn list<'a>(answer: &'a Value, name: &str) -> &'a [Value] {
    answer[name].as_array().unwrap_or_else(|| panic!("no list of {name} in {answer}"))
}

/// Every pair within 0.5 %, as the README says, and each victim's top culprit. Prints the worst error.
pub fn expect(answer: &Value, ledger: &[Entry]) -> Result<()> {
    let mut found = Blame::new();
    for stall in list(answer, "stalls").iter().filter(|stall| stall["circumstantial"] == false) {
        let names = [&stall["victim"]["name"], &stall["cause"], &stall["culprit"]["name"]];
        *found.entry(names.map(|name| name.as_str().unwrap_or("-").into())).or_default() +=
            number(&stall["wait_ns"]);
    }
    let (expected, mut worst) = (from_ledger(ledger), 0.0f64);
    ensure!(!expected.is_empty(), "nothing to compare: {answer}");
    ensure!(answer["lost_events"] == 0, "{answer}");
    for pair in found.keys().chain(expected.keys()) {
        let [found_ns, expected_ns] =
            [&found, &expected].map(|blame| blame.get(pair).copied().unwrap_or(0));
        if found_ns.max(expected_ns) >= SMALLEST_PAIR_NS {
            let victims_jobs = ledger.iter().filter(|job| job.name == pair[0]);
            let held_up_ns = victims_jobs.map(Entry::held_up_ns).sum();
            let error_ns = ledger::wait_error_ns(found_ns, expected_ns, held_up_ns);
            worst = worst.max(error_ns as f64 / expected_ns as f64);
            ensure!(worst <= 0.005, "{pair:?}: {found_ns}, and not {expected_ns}, in {found:?}");
            let top = |blame: &Blame| {
                blame
                    .iter()
                    .filter(|(other, _)| other[0] == pair[0])
                    .max_by_key(|(_, ns)| **ns)
                    .map(|(top, _)| top.clone())
            };
            ensure!(top(&found) == top(&expected), "{found:?}, and not {expected:?}");
        }
    }
    let [found_ns, expected_ns] = [&found, &expected].map(|blame| blame.values().sum::<u64>());
    let held_up_ns = ledger.iter().map(Entry::held_up_ns).sum();
    let error_ns = ledger::wait_error_ns(found_ns, expected_ns, held_up_ns);
    ensure!(error_ns <= expected_ns / 200, "{found:?}, and not {expected:?}");
    println!("    worst error in a pair's wait: {:.3} %", worst * 100.0);
    Ok(())
}
