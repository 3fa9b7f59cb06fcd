//! Choosing the few sentences that sum up the findings. The most serious come first.

use super::all_clear::all_clear;
use super::names::party;
use super::{devices, doubts, episodes, matching, nvidia, stalls};
use crate::drivers::{Driver, Scheduling};
use crate::model::Bound;
use crate::model::why::{BlamedEpisode, Caller, Cause, DeviceUse, Findings, Stall, Status};
use crate::text::{api, duration};

/// A circumstance is worth naming if it went with a loss of this share of the time. An eviction is
/// never ordinary, so less is enough for it.
const NOTABLE_SHARE: f64 = 0.1;
const NOTABLE_EVICTION_SHARE: f64 = 0.01;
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
    /// A process lost some time, or may have.
    Notable,
    /// Something hung or failed, a screen stuttered, or a stall was long enough to be seen.
    Serious,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    pub status: Status,
    pub severity: Severity,
    /// The text of the verdict. There is always at least one sentence.
    pub sentences: Vec<String>,
}

pub fn verdict(findings: &Findings) -> Verdict {
    let mut sentences = failures(findings);
    let is_serious = !sentences.is_empty() || findings.episodes.iter().any(is_seen);
    sentences.extend(episodes::story(findings));
    sentences.extend(
        findings.straggler.as_ref().map(|straggler| episodes::straggler(findings, straggler)),
    );
    let has_problem = !findings.episodes.is_empty() || has_proven_failure(findings);
    if let Some(stall) = main_circumstance(findings) {
        sentences.push(stalls::circumstance(findings, stall));
    }

    let severity = if is_serious {
        Severity::Serious
    } else if sentences.is_empty() {
        Severity::Fine
    } else {
        Severity::Notable
    };
    // What keeps otop from answering comes first, unless something was found anyway.
    let obstacles = obstacles(findings);
    let place = if is_serious || has_problem { sentences.len() } else { 0 };
    sentences.splice(place..place, obstacles);

    let doubt = doubt(findings, severity);
    let saw_everything = doubt.is_none()
        && findings.devices.iter().all(|device| device.doubt().is_none())
        && !matching::matches_nothing(findings);
    sentences.extend(doubt);
    if severity == Severity::Fine {
        sentences.extend(all_clear(findings, saw_everything));
    }
    sentences.extend(remarks(findings));
    if sentences.is_empty() {
        sentences.push(nothing_to_report(findings));
    }

    let status = if has_problem {
        Status::Problem
    } else if severity == Severity::Fine && saw_everything && !findings.devices.is_empty() {
        Status::Ok
    } else {
        Status::Unknown
    };
    Verdict { status, severity, sentences }
}

/// Whether a person can have seen the episode.
fn is_seen(episode: &BlamedEpisode) -> bool {
    episode.screen.is_some() || episode.worst_ns >= SERIOUS_STALL_NS
}

/// A job that only seems to hang is no proof of a problem. A proven hang is an episode.
fn has_proven_failure(findings: &Findings) -> bool {
    devices::gravest_incident(findings).is_some() || findings.callers.iter().any(is_stuck)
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
    sentences.extend(findings.hangs.first().map(|hang| devices::hang(findings, hang)));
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
    let other_vendors = findings.devices.iter().filter(|device| !nvidia::is_nvidias(device));
    sentences.extend(other_vendors.filter_map(devices::blind_spot));
    sentences.extend(nvidia::sentences(findings));
    let largest_leftover = findings.leftovers.iter().max_by_key(|leftover| leftover.memory_bytes);
    sentences.extend(largest_leftover.map(|leftover| devices::leftover(findings, leftover)));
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

/// The longest notable stall that is put down to a circumstance: shared shaders, an eviction or
/// throttling. Those coincide with a wait, and are not proven to have caused it.
fn main_circumstance(findings: &Findings) -> Option<&Stall> {
    // A screen that drops nothing shows that the circumstance did no harm there.
    let is_harmless = !findings.screens.is_empty() && findings.episodes.is_empty();
    let has_an_episode = |stall: &Stall| {
        let culprit = &stall.holder.culprit;
        culprit.is_some() && findings.episodes.iter().any(|episode| episode.culprit == *culprit)
    };
    findings.stalls.iter().find(|stall| {
        let least =
            if stall.cause == Cause::Eviction { NOTABLE_EVICTION_SHARE } else { NOTABLE_SHARE };
        let share = stall.wait_ns as f64 / findings.duration_ns.max(1) as f64;
        stall.circumstantial && share >= least && !is_harmless && !has_an_episode(stall)
    })
}

fn is_stuck(caller: &Caller) -> bool {
    caller.api.verdict == Some(Bound::Stuck)
}

fn caller_sentence(caller: &Caller) -> Option<String> {
    api::sentence(&party(&caller.party), &caller.api, caller.memory_bytes)
}
