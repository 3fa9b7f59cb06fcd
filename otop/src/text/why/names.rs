//! How sentences and tables name a party or a device.

use crate::model::why::{Findings, Holder, Incident, Party};
use crate::text::{devices, figures, name, printable};

/// A long list names this many items, and counts the rest.
const ITEMS_NAMED: usize = 4;

/// The full name, such as `blender (4410)` or `cc (12 brief children of make 300)`.
pub fn party(party: &Party) -> String {
    let short_name = short(party);
    if let Some(family) = &party.family {
        let parent = name(family.parent_name.as_deref());
        return format!(
            "{short_name} ({} brief children of {parent} {})",
            family.count, family.parent_pid
        );
    }
    match party.pid {
        // The kernel's pid of 0 is not shown. A nameless process has its pid in `short_name`
        // already.
        Some(pid) if pid > 0 && party.name.is_some() => format!("{short_name} ({pid})"),
        _ => short_name,
    }
}

/// Like [`party`], but a family's name is narrow enough for a table: `cc (x12)`.
pub fn cell(who: &Party) -> String {
    match &who.family {
        Some(family) => format!("{} (x{})", short(who), family.count),
        None => party(who),
    }
}

/// The name alone, such as `blender`, or else `pid 4410`.
pub fn short(party: &Party) -> String {
    match (&party.name, party.pid) {
        (None, Some(pid)) => format!("pid {pid}"),
        _ => name(party.name.as_deref()),
    }
}

/// Names whatever was in the way, which need not be a process.
pub fn holder(holder: &Holder) -> String {
    if let Some(culprit) = &holder.culprit {
        party(culprit)
    } else if let Some(fence) = &holder.fence {
        format!("a fence of {} ({})", printable(&fence.driver), printable(&fence.timeline))
    } else {
        "an unknown owner".into()
    }
}

/// Names the device with this id, as in `GPU 5`.
pub fn gpu(findings: &Findings, id: &str) -> String {
    let known = findings.all_devices.iter().find(|device| *device.id == *id);
    devices::label(id, known.map(|device| device.index))
}

pub fn event(findings: &Findings, incident: &Incident) -> String {
    figures::event_on(&incident.event, &gpu(findings, &incident.event.device))
}

/// Joins items as `a, b and c`. A long list ends in `and 3 more`.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    // A single extra item is named, since "1 more" would take as much room.
    if items.len() > ITEMS_NAMED + 1 {
        let unnamed = items.len() - ITEMS_NAMED;
        items.truncate(ITEMS_NAMED);
        items.push(format!("{unnamed} more"));
    }
    match items.as_slice() {
        [] => String::new(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}
