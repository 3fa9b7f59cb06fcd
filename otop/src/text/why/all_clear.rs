//! What to say when no process held up another for long.

use super::names::party;
use crate::model::why::{Findings, Quality, Waits};
use crate::text::{duration, printable};

/// A process is GPU-bound if it keeps an engine this busy.
const GPU_BOUND_PERCENT: f64 = 90.0;
/// A process is also GPU-bound if its jobs' waits for each other add up to a quarter of the time.
const OWN_WAIT_DIVISOR: u64 = 4;

/// Says that no process was held up for long, and names one that is GPU-bound or submitted late.
/// Returns nothing if no job's execution was seen, since a problem cannot be ruled out then.
///
/// Unless `saw_everything`, it speaks only of the jobs that were seen.
pub fn all_clear(findings: &Findings, saw_everything: bool) -> Vec<String> {
    if findings.processes.iter().all(|waits| waits.busy_ns.is_none()) {
        return Vec::new();
    }
    let lateness = lateness(findings);
    let opening = if !saw_everything {
        "In the jobs that were seen,"
    } else if lateness.is_some() {
        "The GPU is not at fault:"
    } else {
        "Nothing is wrong:"
    };
    let headline = match findings.worst_stall_ns() {
        0 => format!("{opening} no process held up another."),
        worst_ns => {
            let worst = duration(worst_ns);
            format!("{opening} no process held up another's job for more than {worst}.")
        }
    };

    let traced_ns = findings.traced_ns();
    let mut sentences = vec![headline];
    sentences.extend(findings.processes.iter().find_map(|waits| gpu_bound(waits, traced_ns)));
    sentences.extend(lateness);
    sentences
}

/// Returns a sentence if the process is GPU-bound, which means that its own work limits it.
fn gpu_bound(waits: &Waits, traced_ns: u64) -> Option<String> {
    let busy_percent = 100.0 * waits.busy_ns? as f64 / traced_ns.max(1) as f64;
    let is_bound =
        busy_percent >= GPU_BOUND_PERCENT || waits.own_ns >= traced_ns / OWN_WAIT_DIVISOR;
    if !is_bound {
        return None;
    }
    Some(format!(
        "{} is GPU-bound: it keeps {} {:.0} % busy and waits for its own jobs.",
        party(&waits.party),
        printable(&waits.engine),
        busy_percent.min(100.0),
    ))
}

/// Of the processes that submitted late, this names the one with the most jobs.
fn lateness(findings: &Findings) -> Option<String> {
    // Jobs that went unseen would look like a pause.
    let evidence = &findings.evidence;
    if evidence.time_ns(Quality::Lossy) > 0 || evidence.time_ns(Quality::Untraced) > 0 {
        return None;
    }
    let waits = findings
        .processes
        .iter()
        .filter(|waits| waits.late.is_some())
        .max_by_key(|waits| waits.jobs)?;
    let pause = waits.late?;
    Some(format!(
        "{} itself submitted late: nothing for {} from {}, \
         where 9 in 10 of its pauses stay within about {}.",
        party(&waits.party),
        duration(pause.length_ns),
        pause.start.clock(),
        duration(waits.normal_pause_ns?),
    ))
}
