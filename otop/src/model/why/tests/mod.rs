//! Made-up schedules, and the blame that they must get.

mod doubts;
mod examples;
mod properties;
mod simulation;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use simulation::{blocks, chain, play};

use super::{Analysis, Cause, Findings, Question};
use crate::model::tests::MS;
use crate::sample::Sample;

fn analyse(samples: Vec<Sample>) -> Findings {
    ask(Question::default(), samples)
}

fn ask(question: Question, samples: Vec<Sample>) -> Findings {
    let mut analysis = Analysis::new(question);
    for sample in samples {
        analysis.add(Arc::new(sample));
    }
    analysis.finish()
}

/// The stalls in a form that is easy to compare.
type StallTable = BTreeMap<Blamed, Cost>;

/// What identifies a stall. The victim and the culprit are pids.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Blamed {
    victim: u32,
    engine: String,
    cause: Cause,
    culprit: Option<u32>,
}

#[derive(Debug, Default, PartialEq)]
struct Cost {
    ms: u64,
    jobs: Option<u64>,
}

fn blamed(victim: u32, engine: &str, cause: Cause, culprit: Option<u32>) -> Blamed {
    Blamed { victim, engine: engine.into(), cause, culprit }
}

fn stall_table(findings: &Findings) -> StallTable {
    let mut table = StallTable::new();
    for stall in &findings.stalls {
        let culprit = stall.holder.culprit.as_ref().and_then(|party| party.pid);
        let key = blamed(stall.victim.pid.unwrap(), &stall.engine, stall.cause, culprit);
        table.insert(key, Cost { ms: stall.wait_ns / MS, jobs: stall.jobs });
    }
    table
}
