//! Why a stall may have gone unseen. Having seen none proves nothing while there is such a reason.
//!
//! Each reason is a clause that can follow the word "since".

use std::collections::BTreeMap;

use super::names::{event, gpu, list};
use super::{matching, nvidia};
use crate::model::why::{Findings, Incident, Quality};
use crate::sample::{Topic, UNKNOWN_DEVICE};
use crate::text::duration;

/// What the note of a run without root says. Recordings store that note as text.
const NEEDS_ROOT: &str = "needs root";

/// Why the findings cannot prove that no job was held up for longer than `limit_ns`. The list is
/// empty if they can.
pub fn doubts_about_limit(findings: &Findings, limit_ns: u64) -> Vec<String> {
    let mut doubts = in_the_evidence(findings, limit_ns);
    let mut devices_by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for device in &findings.devices {
        if let Some(reason) = device.doubt() {
            devices_by_reason.entry(reason).or_default().push(gpu(findings, &device.id));
        }
    }
    for (reason, devices) in devices_by_reason {
        doubts.push(format!("waits on {} are unknown: {reason}", list(devices)));
    }
    if findings.devices.is_empty() {
        doubts.push("no GPU and no job was seen".into());
    } else if matching::matches_nothing(findings) {
        doubts.push("no process matches".into());
    }
    if findings.hangs.iter().any(|hang| !hang.is_proven && hang.run.length_ns > limit_ns) {
        doubts.push("a job seems to hang, but may only be long".into());
    }
    if let Some(incident) = unexplained_trouble(findings) {
        let event = event(findings, incident);
        doubts.push(format!("no job that was seen explains this report: {event}"));
    }
    doubts
}

/// What is missing from the time that was looked at, apart from the blind spots of devices. A wait
/// of which little is known counts only if it can have been longer than `limit_ns`.
pub fn in_the_evidence(findings: &Findings, limit_ns: u64) -> Vec<String> {
    let mut doubts = Vec::new();
    doubts.extend(untraced_time(findings));
    doubts.extend(losses(findings));

    let evidence = &findings.evidence;
    if evidence.stretches().iter().any(|stretch| stretch.quality == Quality::Damaged) {
        doubts.push("the recording has damaged blocks".into());
    }
    let gap_ns = evidence.time_ns(Quality::Gap);
    if gap_ns > 0 {
        doubts.push(format!("{} are missing in gaps", duration(gap_ns)));
    }
    if evidence.has_ragged_end() {
        doubts.push("the recording is cut short, damaged or still being written".into());
    }
    if findings.duration_ns == 0 {
        doubts.push("no time was watched".into());
    }
    doubts.extend(unknown_waits(findings, limit_ns));
    doubts
}

/// Whether jobs went untraced because otop ran without root.
pub fn lacked_root(findings: &Findings) -> bool {
    untraced_ns(findings) > 0 && findings.notes.iter().any(|note| asks_for_root(note))
}

pub fn asks_for_root(note: &str) -> bool {
    note.contains(NEEDS_ROOT)
}

/// For how long jobs went unseen that eBPF could have traced.
fn untraced_ns(findings: &Findings) -> u64 {
    if nvidia::has_all_gpus(findings) { 0 } else { findings.evidence.time_ns(Quality::Untraced) }
}

fn untraced_time(findings: &Findings) -> Option<String> {
    let untraced_ns = untraced_ns(findings);
    if untraced_ns == 0 {
        return None;
    }
    let time = if untraced_ns < findings.duration_ns {
        format!(" for {} of {}", duration(untraced_ns), duration(findings.duration_ns))
    } else {
        String::new()
    };
    let is_imported = findings.start.time.is_none();
    Some(if lacked_root(findings) {
        format!("jobs were not traced{time}, which needs root")
    } else if is_imported {
        format!("the trace does not show the scheduler's jobs from start to end{time}")
    } else {
        format!("eBPF did not trace the scheduler's jobs{time}")
    })
}

fn losses(findings: &Findings) -> Option<String> {
    if findings.lost_events > 0 {
        Some(format!("{} events were lost or overwritten", findings.lost_events))
    } else if findings.evidence.time_ns(Quality::Lossy) > 0 {
        Some("events of the trace were lost, overwritten or cut off".into())
    } else {
        None
    }
}

fn unknown_waits(findings: &Findings, limit_ns: u64) -> Option<String> {
    let waits = &findings.unknown_waits;
    if waits.is_every_wait() {
        Some("no job has both a queue event and a run event, so no wait is known".into())
    } else if waits.longest_unmeasured_ns > limit_ns {
        let most = duration(waits.longest_unmeasured_ns);
        Some(format!("a job without a queue event or a run event may have waited for {most}"))
    } else if waits.longest_unexplained_ns > limit_ns {
        let time = duration(waits.longest_unexplained_ns);
        Some(format!("a job waited {time} for something that the trace does not show"))
    } else {
        None
    }
}

/// A report that a device hung, on a device where no job was seen to hang.
fn unexplained_trouble(findings: &Findings) -> Option<&Incident> {
    findings.events.iter().find(|incident| {
        let device = &*incident.event.device;
        let tells_of_hang =
            matches!(incident.event.topic(), Topic::Timeout | Topic::Reset | Topic::Wedged);
        let mut hangs = findings.hangs.iter();
        let is_explained = hangs.any(|hang| *hang.device == *device || device == UNKNOWN_DEVICE);
        tells_of_hang && !incident.earlier && !is_explained
    })
}
