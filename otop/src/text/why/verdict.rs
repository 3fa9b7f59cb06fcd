//! The answer in a few sentences, the gravest first.

use std::collections::HashMap;

use super::names::{holder, list, party, short};
use crate::model::Bound;
use crate::model::why::*;
use crate::sample::{EventKind, Topic, UNKNOWN_DEVICE};
use crate::text::{api, figures};
use crate::text::{bytes, duration, printable};

/// A stall is worth naming if it takes this share of the time,
const NOTABLE_SHARE: f64 = 0.01;
/// or holds one job up for a frame of a fast display.
const NOTABLE_STALL_NS: u64 = 4_000_000;
/// It is serious if a user sees it.
const SERIOUS_STALL_NS: u64 = 100_000_000;
const GPU_BOUND_SHARE: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Severity {
    Fine,
    Notable,
    Serious,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    pub severity: Severity,
    /// Never none.
    pub sentences: Vec<String>,
}

pub fn verdict(findings: &Findings) -> Verdict {
    let share = |ns: u64| ns as f64 / findings.duration_ns.max(1) as f64;
    let worst_ns = |waits: &Waits| waits.worst_stall.map_or(0, |stall| stall.length_ns);
    let victim = findings
        .processes
        .iter()
        .find(|waits| share(waits.lost_ns) >= NOTABLE_SHARE || worst_ns(waits) >= NOTABLE_STALL_NS);

    let mut sentences = Vec::from_iter(findings.hangs.first().map(hang));
    sentences.extend(incident(findings));
    let judged = |is_stuck: bool| {
        let callers = findings
            .callers
            .iter()
            .filter(move |caller| (caller.api.verdict == Some(Bound::Stuck)) == is_stuck);
        callers
            .filter_map(|caller| {
                api::sentence(&party(&caller.party), &caller.api, caller.memory_bytes)
            })
            .take(3)
    };
    sentences.extend(judged(true));
    let is_serious =
        !sentences.is_empty() || victim.is_some_and(|waits| worst_ns(waits) >= SERIOUS_STALL_NS);
    sentences.extend(victim.into_iter().flat_map(|waits| stall(findings, waits)));
    let coincidence = findings
        .stalls
        .iter()
        .find(|stall| stall.circumstantial && share(stall.wait_ns) >= NOTABLE_SHARE);
    sentences.extend(coincidence.map(circumstance));
    let severity = match (is_serious, sentences.is_empty()) {
        (true, _) => Severity::Serious,
        (_, false) => Severity::Notable,
        _ => Severity::Fine,
    };
    if severity == Severity::Fine {
        sentences.extend(all_clear(findings));
    }
    sentences.extend(judged(false));
    sentences.extend(findings.devices.iter().filter_map(blind_spot));
    sentences.extend(
        findings.leftovers.iter().max_by_key(|leftover| leftover.memory_bytes).map(leftover),
    );
    sentences.extend(
        (sentences.is_empty() && !findings.callers.is_empty())
            .then(|| "Nothing stands out in the calls into CUDA or HIP.".into()),
    );
    if sentences.is_empty() && findings.devices.is_empty() {
        sentences.push("No GPU and no job was seen.".into());
    } else if sentences.is_empty() {
        let whose =
            if findings.devices.iter().flat_map(|device| &device.users).any(|user| !user.wanted) {
                " of the processes asked about"
            } else {
                ""
            };
        sentences.push(format!(
            "Nothing waited: no job{whose} was submitted in {}.",
            duration(findings.duration_ns)
        ));
    }
    Verdict { severity, sentences }
}

pub fn hang(hang: &Hang) -> String {
    let owner = hang.owner.as_ref().map_or("an unknown process".into(), party);
    let (engine, device) = (printable(&hang.engine), printable(&hang.device));
    let length = format!(
        "{}{}",
        if hang.began_earlier { "at least " } else { "" },
        duration(hang.run.length_ns)
    );
    let what = match hang.state {
        HangState::Running if hang.estimate => {
            format!("seems to hang {engine} of {device}: it has been there for {length}")
        }
        HangState::Running => {
            format!("has held {engine} of {device} for {length} and is still running")
        }
        HangState::TimedOut => format!("hung {engine} of {device} for {length} and timed out"),
        HangState::Ended if hang.estimate => {
            format!("seems to have held {engine} of {device} for {length}")
        }
        HangState::Ended => format!("held {engine} of {device} for {length}"),
    };
    let waiters = match &hang.waiters[..] {
        [] => String::new(),
        waiters => format!("; {} waited behind it", list(waiters.iter().map(party))),
    };
    format!("A job of {owner} {what}{waiters}.")
}

fn incident(findings: &Findings) -> Option<String> {
    let gravity = |incident: &&Incident| match incident.event.kind {
        _ if incident.earlier => 0,
        EventKind::Log { topic: Topic::Wedged, .. } => 4,
        EventKind::Xid { .. } | EventKind::Log { topic: Topic::Xid, .. } => 3,
        EventKind::Log { topic: Topic::Reset, .. } => 2,
        EventKind::Timeout { .. } | EventKind::Log { topic: Topic::Timeout, .. } => {
            findings.hangs.is_empty().into()
        }
        _ => 0,
    };
    let gravest = findings
        .events
        .iter()
        .rev()
        .max_by_key(gravity)
        .filter(|incident| gravity(incident) > 0)?;
    let (device, time) = (printable(&gravest.event.device), gravest.moment.clock());
    Some(match gravest.event.kind {
        EventKind::Log { topic: Topic::Wedged, .. } => {
            format!("{device} stopped working at {time}, and its driver cannot recover it.")
        }
        EventKind::Log { topic: Topic::Reset, .. } => format!("{device} was reset at {time}."),
        _ => format!("At {time}, {}.", figures::event(&gravest.event).trim_end_matches('.')),
    })
}

fn stall(findings: &Findings, waits: &Waits) -> Vec<String> {
    // Runs of one program, one after another, are one story.
    fn program(stall: &Stall) -> (Cause, Option<&str>, Option<&Fence>) {
        (
            stall.cause,
            stall.holder.culprit.as_ref().and_then(|culprit| culprit.name.as_deref()),
            stall.holder.fence.as_ref(),
        )
    }
    let mut programs: HashMap<_, Vec<&Stall>> = HashMap::new();
    findings
        .stalls
        .iter()
        .filter(|stall| waits.suffered(stall) && !stall.circumstantial)
        .for_each(|stall| programs.entry(program(stall)).or_default().push(stall));
    let total_ns =
        |stalls: &[&Stall]| stalls.iter().map(|stall| stall.wait_ns).fold(0, u64::saturating_add);
    let Some(stalls) =
        programs.into_values().max_by_key(|stalls| (total_ns(stalls), holder(&stalls[0].holder)))
    else {
        return Vec::new();
    };
    let (stall, namesakes) = (
        stalls[0],
        if stalls.len() > 1 {
            format!(" and {} more of that name", stalls.len() - 1)
        } else {
            String::new()
        },
    );
    let percent = |ns: u64| (100.0 * ns as f64 / waits.stalled_ns.max(1) as f64).round();
    let how = if stall.cause == Cause::Dependency { "waiting for" } else { "behind" };
    let mut sentences = vec![format!(
        "{} lost {} of {} on {}, {} % of it {how} {}{namesakes}.",
        party(&waits.party),
        duration(waits.lost_ns),
        duration(findings.duration_ns),
        printable(&waits.engine),
        percent(total_ns(&stalls)),
        holder(&stall.holder),
    )];
    let deepest = stall
        .chains
        .iter()
        .find(|chain| chain.links.len() > 1 && chain.wait_ns >= stall.wait_ns / 5);
    sentences.extend(deepest.map(|chain| {
        format!("For {} % of it, {}.", percent(chain.wait_ns), self::chain(&waits.party, chain))
    }));

    let rival = stall.holder.culprit.as_ref().filter(|_| stall.cause == Cause::Contention);
    let lengths = rival.and_then(|rival| {
        let (most, usual) = (duration(stall.culprit_run_max_ns?), duration(waits.run_p50_ns?));
        Some(format!(
            "{}'s jobs run for up to {most}; {}'s need about {usual}.",
            short(rival),
            short(&waits.party)
        ))
    });
    let worst = waits.worst_stall.map(|worst| {
        format!("Worst wait: {} at {}.", duration(worst.length_ns), worst.start.clock())
    });
    let vblanks = waits
        .missed_vblanks
        .filter(|&count| count > 0)
        .map(|count| format!("Vblanks missed for it: {count}."));
    sentences.push([lengths, worst, vblanks].into_iter().flatten().collect::<Vec<_>>().join(" "));
    sentences
}

/// `player waits for decoder (7), which is stuck behind miner (9)`
pub fn chain(victim: &Party, chain: &Chain) -> String {
    let link = |link: &Holder| {
        if link.culprit.as_ref() == Some(victim) { "its own job".into() } else { holder(link) }
    };
    let links: Vec<String> = chain.links.iter().map(link).collect();
    format!("{} waits for {}", short(victim), links.join(", which is stuck behind "))
}

fn circumstance(stall: &Stall) -> String {
    let (victim, time, engine) =
        (party(&stall.victim), duration(stall.wait_ns), printable(&stall.engine));
    let what = match (stall.cause, &stall.holder.culprit) {
        (Cause::Sharing, _) => format!(
            "{victim}'s jobs on {engine} ran about {time} longer in all while {} had another ring",
            holder(&stall.holder)
        ),
        (Cause::Eviction, Some(mover)) => format!(
            "{victim} waited {time} on {engine} while memory was evicted to make room for {}",
            party(mover)
        ),
        (Cause::Eviction, None) => {
            format!("{victim} waited {time} on {engine} while memory was evicted")
        }
        _ => format!(
            "{victim} waited {time} on {engine} while {} was throttled",
            printable(&stall.device)
        ),
    };
    format!("Circumstantial: {what}.")
}

fn all_clear(findings: &Findings) -> Vec<String> {
    let is_seen = |waits: &&Waits| waits.busy_ns.is_some();
    if !findings.processes.iter().any(|waits| is_seen(&waits)) {
        return Vec::new();
    }
    let mut sentences = vec![match findings.worst_stall_ns() {
        0 => "Nothing is wrong: no process held up another.".to_owned(),
        ns => format!(
            "Nothing is wrong: no process held up another's job for more than {}.",
            duration(ns)
        ),
    }];
    let percent = |waits: &Waits| {
        100.0 * waits.busy_ns.unwrap_or(0) as f64 / findings.duration_ns.max(1) as f64
    };
    let is_bound = |waits: &&Waits| {
        percent(waits) >= 100.0 * GPU_BOUND_SHARE || waits.own_ns >= findings.duration_ns / 4
    };
    sentences.extend(findings.processes.iter().filter(is_seen).find(is_bound).map(|waits| {
        let (engine, load) = (printable(&waits.engine), percent(waits).min(100.0));
        format!(
            "{} is GPU-bound: it keeps {engine} {load:.0} % busy and waits for its own jobs.",
            party(&waits.party)
        )
    }));
    let late = findings
        .processes
        .iter()
        .filter_map(|waits| Some((waits, waits.late?, waits.usual_pause_ns?)));
    if let Some((waits, late, usual_ns)) = late.max_by_key(|(waits, ..)| waits.jobs) {
        sentences[0] = sentences[0].replacen("Nothing is wrong", "The GPU is not at fault", 1);
        sentences.push(format!(
            "{} itself submitted late: nothing for {} from {}, where it usually pauses for about {}.",
            party(&waits.party),
            duration(late.length_ns),
            late.start.clock(),
            duration(usual_ns),
        ));
    }
    sentences
}

fn blind_spot(device: &DeviceUse) -> Option<String> {
    let reason = device.doubt()?;
    let user = |user: &User| {
        format!(
            "{}{}",
            party(&user.party),
            user.busy_percent.map(|percent| format!(" at ~{percent:.0} %")).unwrap_or_default()
        )
    };
    let active: Vec<String> =
        device.users.iter().filter(|user| user.busy_percent != Some(0.0)).map(user).collect();
    let id = if &*device.id == UNKNOWN_DEVICE {
        "a GPU that the trace does not name".into()
    } else {
        printable(&device.id)
    };
    let usage = match active.len() {
        0 => device.busy_percent.map_or(format!("No process was seen to use {id}"), |percent| {
            format!("{id} was ~{percent:.0} % busy, with no process seen at work")
        }),
        1 => format!("{} had {id} to itself", list(active)),
        _ => format!("{} shared {id}", list(active)),
    };
    let throttled = device.throttled.iter().map(|one| {
        format!("{} for ~{:.0} % of the time", figures::throttle(&one.reason), one.percent)
    });
    let throttled = Some(list(throttled))
        .filter(|list| !list.is_empty())
        .map(|list| format!(", throttled by {list}"));
    Some(format!(
        "{usage}{}. That is an estimate: who waited for whom there cannot be known, since {reason}.",
        throttled.unwrap_or_default()
    ))
}

pub fn leftover(leftover: &Leftover) -> String {
    let (size, device, holders) = (
        bytes(leftover.memory_bytes),
        printable(&leftover.device),
        list(leftover.holders.iter().map(party)),
    );
    match &leftover.owner {
        Some(owner) if holders.is_empty() => format!(
            "{size} on {device} still count for {}, which is dead; no orphan that otop can see has the driver open.",
            party(owner)
        ),
        Some(owner) => format!(
            "{size} on {device} still count for {}, which is dead; these orphans have the driver open: {holders}.",
            party(owner)
        ),
        None => format!(
            "{size} on {device} are kept by {holders}, an idle fork of a process that has ended."
        ),
    }
}
