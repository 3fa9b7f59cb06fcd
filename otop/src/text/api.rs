//! A process's calls into CUDA and HIP, in words.

use crate::model::{Api, Bound};
use crate::sample::ApiUse;
use crate::text::figures::join;
use crate::text::{bytes, count, duration, or_unknown};

/// Says in one word, for a table's cell, what limits a process.
pub fn word(bound: Bound) -> &'static str {
    match bound {
        Bound::Gpu => "GPU",
        Bound::Host => "host",
        Bound::Copies => "copies",
        Bound::Idle => "idle",
        Bound::Stuck => "STUCK",
    }
}

/// Says in a sentence what limits a process. `who` is the name to use for the process, and
/// `memory_bytes` is its GPU memory. Returns `None` if there is no verdict.
pub fn sentence(who: &str, api: &Api, memory_bytes: Option<u64>) -> Option<String> {
    let usage = &api.usage;
    let blocked = format!("{:.0} % of the time", api.blocked_percent.unwrap_or(0.0));
    let sentence = match api.verdict? {
        Bound::Gpu => format!("{who} is blocked on the GPU {blocked}."),
        Bound::Host => format!(
            "The GPU waits for {who}, which is blocked on it only {blocked}: look at what feeds it."
        ),
        Bound::Copies => {
            let copied = bytes(usage.transferred_bytes());
            format!(
                "{who} is bound by copies: {copied} crossed the bus, and it was blocked {blocked}."
            )
        }
        Bound::Idle => {
            let memory = or_unknown(memory_bytes, bytes);
            let idle = duration(usage.idle_ns);
            format!("{who} holds {memory} and has launched nothing for at least {idle}.")
        }
        Bound::Stuck => {
            let thread = match usage.in_call_tid {
                Some(tid) => format!("Thread {tid}"),
                None => "A thread".to_owned(),
            };
            let stuck = or_unknown(usage.in_call_ns, duration);
            format!("{thread} of {who} has been in one call for {stuck}.")
        }
    };
    Some(sentence)
}

/// Returns the label and the value of each figure that is not zero.
pub fn figures(usage: &ApiUse) -> Vec<(&'static str, String)> {
    let mut figures = Vec::new();
    let mut add = |label, value: u64, show: fn(u64) -> String| {
        if value > 0 {
            figures.push((label, show(value)));
        }
    };
    add("launches", usage.launches, count);
    add("graph launches", usage.graph_launches, count);
    add("to the GPU", usage.bytes_to_device, bytes);
    add("from the GPU", usage.bytes_to_host, bytes);
    add("on the GPU", usage.bytes_on_device, bytes);
    add("either way", usage.bytes_any_way, bytes);
    add("copies of unknown size", usage.unsized_copies, count);
    add("allocations", usage.allocations, count);
    add("allocated", usage.allocated_bytes, bytes);
    add("in syncs", usage.sync_ns.unwrap_or(0), duration);
    add("in copies", usage.copy_ns.unwrap_or(0), duration);
    figures
}

/// Puts all the [`figures`] on one line.
pub fn line(usage: &ApiUse) -> String {
    let figures = figures(usage);
    if figures.is_empty() { "no calls".to_owned() } else { join(&figures) }
}
