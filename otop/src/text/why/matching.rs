//! Telling the user that the processes that they asked about were not found.

use std::collections::BTreeSet;

use crate::model::why::{Findings, User};
use crate::text::printable;

/// How alike two names must be for one to be offered in place of the other, from 0 to 1.
const LEAST_LIKENESS: f64 = 0.7;

/// Whether the question picks some processes, and none of them used a GPU.
pub fn matches_nothing(findings: &Findings) -> bool {
    !findings.question.wants_every_process()
        && findings.processes.is_empty()
        && findings.callers.is_empty()
        && !users(findings).any(|user| user.wanted)
}

/// A sentence for each name that no process has. There is a general one if nothing matches for
/// another reason, such as a wrong pid.
pub fn sentences(findings: &Findings) -> Vec<String> {
    let users = users(findings).map(|user| &user.party);
    let callers = findings.callers.iter().map(|caller| &caller.party);
    let names: BTreeSet<&str> =
        users.chain(callers).filter_map(|party| party.name.as_deref()).collect();

    let mut sentences = Vec::new();
    for wanted in findings.question.names_missing_from(&names) {
        let advice = match nearest(wanted, &names) {
            Some(name) => format!("; the nearest is {}", printable(name)),
            None => String::new(),
        };
        sentences.push(format!("No process matches the name {}{advice}.", printable(wanted)));
    }
    if sentences.is_empty() && matches_nothing(findings) {
        sentences.push("No process matches, of those that were seen to use a GPU.".into());
    }
    sentences
}

fn users(findings: &Findings) -> impl Iterator<Item = &User> {
    findings.devices.iter().flat_map(|device| &device.users)
}

fn nearest<'a>(wanted: &str, names: &BTreeSet<&'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let mut nearest = None;
    let mut best = LEAST_LIKENESS;
    for &name in names {
        let lower = name.to_lowercase();
        let mut likeness = strsim::jaro_winkler(&wanted, &lower);
        // People often give a part of a name, so a name that has the part beats all that do not.
        if lower.contains(&wanted) {
            likeness += 1.0;
        }
        if likeness > best {
            best = likeness;
            nearest = Some(name);
        }
    }
    nearest
}
