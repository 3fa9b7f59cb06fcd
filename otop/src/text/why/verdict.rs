//! Choosing the few sentences that sum up the findings. The most serious come first.

use super::all_clear::all_clear;
use super::names::party;
use super::{devices, doubts, matching, stalls};
use crate::drivers::{Driver, Scheduling};
use crate::model::Bound;
use crate::model::why::{Caller, DeviceUse, Findings, Stall, Waits};
use crate::text::{api, duration};

/// Lost time is worth naming if it is at least this share of the time that was looked at.
const NOTABLE_SHARE: f64 = 0.01;
/// A stall of one job is worth naming from this length on. It is about one frame at 240 Hz.
const NOTABLE_STALL_NS: u64 = 4_000_000;
/// A stall of this length is visible to a person, which makes it serious.
const SERIOUS_STALL_NS: u64 = 100_000_000;
/// Of the processes that call CUDA or HIP, the verdict names up to this many that are stuck, and up
/// to this many that are not.
const MOST_CALLERS: usize = 3;

/// How bad the findings are. A worse one compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Severity {
    /// Nothing was found that is worth naming.
    Fine,
    /// A process lost some time.
    Notable,
    /// Something hung or failed, or a stall was long enough to be seen.
    Serious,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    pub severity: Severity,
    /// The text of the verdict. There is always at least one sentence.
    pub sentences: Vec<String>,
}

pub fn verdict(findings: &Findings) -> Verdict {
    let mut sentences = failures(findings);
    let mut is_serious = !sentences.is_empty();
    if let Some(victim) = main_victim(findings) {
        is_serious |= victim.worst_stall_ns() >= SERIOUS_STALL_NS;
        sentences.extend(stalls::story(findings, victim));
    }
    if let Some(stall) = main_circumstance(findings) {
        sentences.push(stalls::circumstance(stall));
    }

    let severity = if is_serious {
        Severity::Serious
    } else if sentences.is_empty() {
        Severity::Fine
    } else {
        Severity::Notable
    };
    // What keeps otop from answering comes first, unless something serious was found anyway.
    let obstacles = obstacles(findings);
    let place = if is_serious { sentences.len() } else { 0 };
    sentences.splice(place..place, obstacles);

    let doubt = doubt(findings, severity);
    let saw_everything =
        doubt.is_none() && findings.devices.iter().all(|device| device.doubt().is_none());
    sentences.extend(doubt);
    if severity == Severity::Fine {
        sentences.extend(all_clear(findings, saw_everything));
    }
    sentences.extend(remarks(findings));
    if sentences.is_empty() {
        sentences.push(nothing_to_report(findings));
    }
    Verdict { severity, sentences }
}

/// The sentences on what the user must change to get an answer.
fn obstacles(findings: &Findings) -> Vec<String> {
    let mut sentences = Vec::new();
    if doubts::lacked_root(findings) {
        sentences.push("otop needs root to trace jobs, so run it with sudo.".into());
    }
    sentences.extend(matching::sentences(findings));
    sentences
}

/// Says what is missing from the evidence, if anything is.
fn doubt(findings: &Findings, severity: Severity) -> Option<String> {
    let reasons = reasons_to_doubt(findings)?;
    Some(if severity == Severity::Fine {
        format!("A stall cannot be ruled out, since {reasons}.")
    } else {
        format!("There may be more, since {reasons}.")
    })
}

/// Why a serious stall may have gone unseen, as a clause to follow the word "since".
pub(super) fn reasons_to_doubt(findings: &Findings) -> Option<String> {
    // If no GPU has a scheduler to trace, the sentences on the blind spots say all there is to say.
    let has_no_scheduler = |device: &DeviceUse| {
        Driver::named(device.driver.as_deref()).scheduling == Scheduling::Bypassed
    };
    if findings.devices.iter().all(has_no_scheduler)
        && findings.devices.iter().any(|device| device.doubt().is_some())
    {
        return None;
    }
    let reasons = doubts::in_the_evidence(findings, SERIOUS_STALL_NS);
    if reasons.is_empty() { None } else { Some(reasons.join(", and ")) }
}

/// The sentences on what hung or broke.
fn failures(findings: &Findings) -> Vec<String> {
    let mut sentences = Vec::new();
    sentences.extend(findings.hangs.first().map(devices::hang));
    sentences.extend(devices::gravest_incident(findings));
    let stuck_callers = findings.callers.iter().filter(|caller| is_stuck(caller));
    sentences.extend(stuck_callers.filter_map(caller_sentence).take(MOST_CALLERS));
    sentences
}

/// The sentences that are worth reading, but do not make the verdict any worse.
fn remarks(findings: &Findings) -> Vec<String> {
    let mut sentences = Vec::new();
    let other_callers = findings.callers.iter().filter(|caller| !is_stuck(caller));
    sentences.extend(other_callers.filter_map(caller_sentence).take(MOST_CALLERS));
    sentences.extend(findings.devices.iter().filter_map(devices::blind_spot));
    let largest_leftover = findings.leftovers.iter().max_by_key(|leftover| leftover.memory_bytes);
    sentences.extend(largest_leftover.map(devices::leftover));
    sentences
}

fn nothing_to_report(findings: &Findings) -> String {
    if !findings.callers.is_empty() {
        return "Nothing stands out in the calls into CUDA or HIP.".into();
    }
    if findings.devices.is_empty() {
        return "No GPU and no job was seen.".into();
    }
    let mut users = findings.devices.iter().flat_map(|device| &device.users);
    let whose = if users.all(|user| user.wanted) { "" } else { " of the processes asked about" };
    format!("Nothing waited: no job{whose} was submitted in {}.", duration(findings.duration_ns))
}

/// The hardest hit of the processes whose stalls are worth naming. The findings list the
/// hardest hit first.
fn main_victim(findings: &Findings) -> Option<&Waits> {
    let traced_ns = findings.traced_ns();
    findings.processes.iter().find(|waits| {
        is_notable_share(waits.lost_ns, traced_ns) || waits.worst_stall_ns() >= NOTABLE_STALL_NS
    })
}

/// The longest notable stall that is put down to a circumstance: shared shaders, an eviction or
/// throttling. Those coincide with a wait, and are not proven to have caused it.
fn main_circumstance(findings: &Findings) -> Option<&Stall> {
    let mut stalls = findings.stalls.iter();
    stalls
        .find(|stall| stall.circumstantial && is_notable_share(stall.wait_ns, findings.duration_ns))
}

fn is_notable_share(time_ns: u64, whole_ns: u64) -> bool {
    time_ns as f64 / whole_ns.max(1) as f64 >= NOTABLE_SHARE
}

fn is_stuck(caller: &Caller) -> bool {
    caller.api.verdict == Some(Bound::Stuck)
}

fn caller_sentence(caller: &Caller) -> Option<String> {
    api::sentence(&party(&caller.party), &caller.api, caller.memory_bytes)
}
