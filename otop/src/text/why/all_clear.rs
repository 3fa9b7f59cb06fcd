//! What to say when there is no episode.

use super::episodes::{frames, screen_name};
use super::names::{list, party};
use crate::model::why::{Findings, Waits};
use crate::text::{duration, printable, time_of_day};

/// A process is GPU-bound if it keeps an engine this busy.
const GPU_BOUND_PERCENT: f64 = 90.0;
/// A process is also GPU-bound if it keeps an engine half that busy, and its jobs' waits for each
/// other add up to a quarter of the time.
const OWN_WAIT_DIVISOR: u64 = 4;

/// Says that no screen stuttered and no process was held up for long. It adds what is worth knowing
/// and is no fault: a process that is GPU-bound, and pauses.
///
/// Unless `is_certain`, it speaks only of what was seen.
pub fn all_clear(findings: &Findings, is_certain: bool) -> Vec<String> {
    let mut sentences = Vec::new();
    match (on_screens(findings), on_jobs(findings)) {
        (Some(clause), _) | (None, Some(clause)) if is_certain => {
            sentences.push(format!("Nothing is wrong: {clause}."));
        }
        (Some(clause), _) => sentences.push(format!("As far as was seen, {clause}.")),
        (None, Some(clause)) => sentences.push(format!("In the jobs that were seen, {clause}.")),
        (None, None) => {}
    }
    let traced_ns = findings.traced_ns();
    sentences.extend(findings.processes.iter().find_map(|waits| gpu_bound(waits, traced_ns)));
    sentences.extend(pauses(findings));
    sentences
}

/// Returns `None` unless frames were followed and none was dropped.
fn on_screens(findings: &Findings) -> Option<String> {
    let screens = &findings.screens;
    if screens.is_empty() || screens.iter().any(|screen| screen.dropped_frames != Some(0)) {
        return None;
    }
    let names = list(screens.iter().map(|screen| format!("({})", screen_name(screen))));
    let subject = if screens.len() == 1 { "the screen" } else { "the screens" };
    Some(match screens.iter().map(|screen| screen.flips).sum() {
        0 => format!("{subject} {names} stayed at rest"),
        flips => format!("{subject} {names} showed {} and dropped none", frames(flips)),
    })
}

/// Returns `None` if no job's execution was seen, since a problem cannot be ruled out then.
fn on_jobs(findings: &Findings) -> Option<String> {
    if findings.processes.iter().all(|waits| waits.busy_ns.is_none()) {
        return None;
    }
    Some(match findings.worst_stall_ns() {
        0 => "no process held up another".into(),
        _ => "no process held up another for long".into(),
    })
}

/// Returns a sentence if the process is GPU-bound, which means that its own work limits it.
fn gpu_bound(waits: &Waits, traced_ns: u64) -> Option<String> {
    let busy_percent = 100.0 * waits.busy_ns? as f64 / traced_ns.max(1) as f64;
    let waits_for_itself = waits.own_ns >= traced_ns / OWN_WAIT_DIVISOR;
    let least_percent = if waits_for_itself { GPU_BOUND_PERCENT / 2.0 } else { GPU_BOUND_PERCENT };
    if busy_percent < least_percent {
        return None;
    }
    Some(format!(
        "{} is GPU-bound: it keeps {} {:.0} % busy and waits for its own jobs.",
        party(&waits.party),
        printable(&waits.engine),
        busy_percent.min(100.0),
    ))
}

fn pauses(findings: &Findings) -> Option<String> {
    let longest = findings.pauses.first()?;
    let length = duration(longest.length_ns);
    let time = time_of_day(longest.start);
    let what = if longest.screen.is_some() {
        "no one was working on a frame"
    } else {
        "nothing was submitted"
    };
    Some(match findings.pauses.len() {
        1 => format!("There was a pause of {length} at {time}, in which {what}."),
        count => {
            format!("There were {count} pauses in which {what}, the longest {length} at {time}.")
        }
    })
}
