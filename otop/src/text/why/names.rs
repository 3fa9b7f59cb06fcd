//! Parties, as a sentence names them.

use crate::model::why::{Holder, Party};
use crate::text::{name, printable};

const LISTED: usize = 4;

/// `blender (4410)`
pub fn party(party: &Party) -> String {
    let own = short(party);
    match (&party.family, party.pid) {
        (Some(family), _) => {
            let parent = name(family.parent_name.as_deref());
            format!("{own} ({} brief children of {parent} {})", family.count, family.parent_pid)
        }
        (None, Some(pid @ 1..)) if party.name.is_some() => format!("{own} ({pid})"),
        _ => own,
    }
}

/// As [`party`], and narrow enough for a table.
pub fn cell(own: &Party) -> String {
    own.family
        .as_ref()
        .map_or_else(|| party(own), |family| format!("{} (x{})", short(own), family.count))
}

pub fn short(party: &Party) -> String {
    match (&party.name, party.pid) {
        (None, Some(pid)) => format!("pid {pid}"),
        (own, _) => name(own.as_deref()),
    }
}

pub fn holder(holder: &Holder) -> String {
    match (&holder.culprit, &holder.fence) {
        (Some(culprit), _) => party(culprit),
        (None, Some(fence)) => {
            format!("a fence of {} ({})", printable(&fence.driver), printable(&fence.timeline))
        }
        (None, None) => "an unknown owner".into(),
    }
}

/// `a, b and c`, or the first few and how many more.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = Vec::from_iter(items);
    if items.len() > LISTED + 1 {
        let more = items.split_off(LISTED).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}
