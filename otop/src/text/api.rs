//! Calls into CUDA and HIP, in words.

use crate::model::{Api, Bound};
use crate::sample::ApiUse;
use crate::text::{bytes, duration, or_unknown};

/// For a column.
pub fn word(bound: Bound) -> &'static str {
    match bound {
        Bound::Gpu => "GPU",
        Bound::Host => "host",
        Bound::Copies => "copies",
        Bound::Idle => "idle",
        Bound::Stuck => "STUCK",
    }
}

pub fn sentence(who: &str, api: &Api, memory_bytes: Option<u64>) -> Option<String> {
    let (usage, blocked) = (&api.usage, api.blocked_percent.unwrap_or(0.0));
    Some(match api.verdict? {
        Bound::Gpu => format!("{who} is blocked on the GPU {blocked:.0} % of the time."),
        Bound::Host => format!(
            "The GPU waits for {who}, which is blocked on it only {blocked:.0} % of the time: look at what feeds it."
        ),
        Bound::Copies => format!(
            "{who} is bound by copies: {} crossed the bus, and it was blocked {blocked:.0} % of the time.",
            bytes(usage.transferred_bytes())
        ),
        Bound::Idle => format!(
            "{who} holds {} and has launched nothing for at least {}.",
            or_unknown(memory_bytes, bytes),
            duration(usage.idle_ns)
        ),
        Bound::Stuck => {
            let thread = usage.in_call_tid.map_or("A thread".into(), |tid| format!("Thread {tid}"));
            format!(
                "{thread} of {who} has been in a sync or copy for {}.",
                or_unknown(usage.in_call_ns, duration)
            )
        }
    })
}

/// Those that are not zero.
pub fn figures(usage: &ApiUse) -> Vec<(&'static str, String)> {
    type Show = fn(u64) -> String;
    let count: Show = |count| count.to_string();
    let figures: [(_, _, Show); 10] = [
        ("launches", usage.launches, count),
        ("graph launches", usage.graph_launches, count),
        ("to the GPU", usage.bytes_to_device, bytes),
        ("from the GPU", usage.bytes_to_host, bytes),
        ("on the GPU", usage.bytes_on_device, bytes),
        ("either way", usage.bytes_any_way, bytes),
        ("allocations", usage.allocations, count),
        ("allocated", usage.allocated_bytes, bytes),
        ("in syncs", usage.sync_ns.unwrap_or(0), duration),
        ("in copies", usage.copy_ns.unwrap_or(0), duration),
    ];
    figures
        .into_iter()
        .filter(|&(_, value, _)| value > 0)
        .map(|(label, value, show)| (label, show(value)))
        .collect()
}

pub fn line(usage: &ApiUse) -> String {
    let figures = figures(usage).into_iter().map(|(label, value)| format!("{label} {value}"));
    Some(figures.collect::<Vec<_>>().join(", "))
        .filter(|line| !line.is_empty())
        .unwrap_or("no calls".into())
}
