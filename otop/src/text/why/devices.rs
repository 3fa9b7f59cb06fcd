//! Sentences on what happened to a device: hangs, resets, blind spots and leftover memory.

use super::names::{event, gpu, list, party};
use crate::model::why::{DeviceUse, Findings, Hang, HangState, Incident, Leftover, User};
use crate::sample::{Topic, UNKNOWN_DEVICE};
use crate::text::devices::label;
use crate::text::{bytes, duration, figures, printable, time_of_day};

pub fn hang(findings: &Findings, hang: &Hang) -> String {
    let owner = match &hang.owner {
        Some(owner) => party(owner),
        None => "an unknown process".to_owned(),
    };
    let place = format!("{} of {}", printable(&hang.engine), gpu(findings, &hang.device));
    let at_least = if hang.began_earlier { "at least " } else { "" };
    let length = format!("{at_least}{}", duration(hang.run.length_ns));
    let what = match hang.state {
        HangState::Running if hang.estimate => {
            format!("seems to hang {place}: it has been there for {length}")
        }
        HangState::Running => format!("has held {place} for {length} and is still running"),
        HangState::TimedOut => format!("hung {place} for {length} and timed out"),
        HangState::Ended if hang.estimate => format!("seems to have held {place} for {length}"),
        HangState::Ended => format!("held {place} for {length}"),
    };
    if hang.waiters.is_empty() {
        format!("A job of {owner} {what}.")
    } else {
        let waiters = list(hang.waiters.iter().map(party));
        format!("A job of {owner} {what}; {waiters} waited behind it.")
    }
}

/// Describes the first incident of the most serious kind. From the most serious down, the kinds are
/// a wedged device, an Xid, a reset, a timeout and a fault. Incidents from before otop started are
/// ignored.
pub fn gravest_incident(findings: &Findings) -> Option<String> {
    let first = |topic: Topic| {
        let mut incidents = findings.events.iter();
        incidents.find(|incident| !incident.earlier && incident.event.topic() == topic)
    };
    if let Some(incident) = first(Topic::Wedged) {
        let device = gpu(findings, &incident.event.device);
        let time = time_of_day(incident.moment);
        return Some(format!(
            "{device} stopped working at {time}, and its driver cannot recover it."
        ));
    }
    if let Some(incident) = first(Topic::Xid) {
        return Some(time_and_event(findings, incident));
    }
    if let Some(incident) = first(Topic::Reset) {
        let device = gpu(findings, &incident.event.device);
        return Some(format!("{device} was reset at {}.", time_of_day(incident.moment)));
    }
    // If there is a hang, the verdict describes that instead, which says more than the timeout.
    if findings.hangs.is_empty()
        && let Some(incident) = first(Topic::Timeout)
    {
        return Some(time_and_event(findings, incident));
    }
    first(Topic::Fault).map(|incident| time_and_event(findings, incident))
}

fn time_and_event(findings: &Findings, incident: &Incident) -> String {
    let event = event(findings, incident);
    format!("At {}, {}.", time_of_day(incident.moment), event.trim_end_matches('.'))
}

/// Says what little is known of a device whose waits cannot be seen.
pub fn blind_spot(device: &DeviceUse) -> Option<String> {
    let reason = device.doubt()?;
    let usage = usage(device);
    let throttling = throttling(device);
    Some(format!(
        "{usage}{throttling}. That is an estimate: \
         who waited for whom there cannot be known, since {reason}."
    ))
}

/// Returns the start of a sentence that says who used the device.
pub fn usage(device: &DeviceUse) -> String {
    let id = if &*device.id == UNKNOWN_DEVICE {
        "a GPU that the trace does not name".into()
    } else {
        label(&device.id, Some(device.index))
    };
    let active_users: Vec<String> = active_users(device).into_iter().map(user_with_load).collect();
    match (active_users.len(), device.busy_percent) {
        (0, None) => format!("No process was seen to use {id}"),
        (0, Some(percent)) => {
            format!("{id} was ~{percent:.0} % busy, with no process seen at work")
        }
        (1, _) => format!("{} had {id} to itself", list(active_users)),
        _ => format!("{} shared {id}", list(active_users)),
    }
}

/// The users that are not known to have been idle.
pub fn active_users(device: &DeviceUse) -> Vec<&User> {
    device.users.iter().filter(|user| user.busy_percent != Some(0.0)).collect()
}

pub fn user_with_load(user: &User) -> String {
    let name = party(&user.party);
    match user.busy_percent {
        Some(percent) => format!("{name} at ~{percent:.0} %"),
        None => name,
    }
}

/// Returns a clause that starts with a comma, or nothing if the device was not throttled.
fn throttling(device: &DeviceUse) -> String {
    if device.throttled.is_empty() {
        return String::new();
    }
    let reasons = device.throttled.iter().map(|throttled| {
        let reason = figures::throttle(&throttled.reason);
        format!("{reason} for ~{:.0} % of the time", throttled.percent)
    });
    format!(", throttled by {}", list(reasons))
}

pub fn leftover(findings: &Findings, leftover: &Leftover) -> String {
    let memory = format!("{} on {}", bytes(leftover.memory_bytes), gpu(findings, &leftover.device));
    let holders = list(leftover.holders.iter().map(party));
    let Some(owner) = &leftover.owner else {
        return format!(
            "{memory} are kept by {holders}, an idle fork of a process that has ended."
        );
    };
    let orphans = if holders.is_empty() {
        "no orphan that otop can see has the driver open".to_owned()
    } else {
        format!("these orphans have the driver open: {holders}")
    };
    format!("{memory} still count for {}, which is dead; {orphans}.", party(owner))
}
