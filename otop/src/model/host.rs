//! The CPU's side: who a process is, and the load of the host.

use super::{Host, Interval, Process};
use crate::sample::{Footprint, ProcessReading};

/// /proc rounds a start time down to a clock tick.
const START_PRECISION_NS: u64 = 10_000_000;

fn percent(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| (part as f64 / whole as f64 * 1e3).round() / 10.0)
}

pub fn identify(row: Process, process: &ProcessReading, interval: &Interval) -> Process {
    Process {
        id: process.id,
        pid: process.id.pid,
        name: process.name.clone(),
        uid: process.uid,
        user: process.user.clone(),
        exited: process.exited,
        identity: process.identity.clone(),
        lineage: process.lineage.clone(),
        vitals: process.vitals,
        cpu_percent: cpu_percent(process, interval),
        ..row
    }
}

fn cpu_percent(process: &ProcessReading, interval: &Interval) -> Option<f64> {
    let length_ns = interval.length_ns?;
    let is_newborn =
        process.vitals.age_ns.is_some_and(|age_ns| age_ns <= length_ns + START_PRECISION_NS);
    let before_ns =
        interval.previous_cpu_ns.get(&process.id).copied().or(is_newborn.then_some(0))?;
    percent(process.cpu_ns?.checked_sub(before_ns)?, length_ns)
}

pub fn load(before: Option<Footprint>, now: Footprint, length_ns: Option<u64>) -> Host {
    let of_host = || {
        let ((busy, all), (busy_before, all_before)) = (now.host_cpu?, before?.host_cpu?);
        percent(busy.checked_sub(busy_before)?, all.checked_sub(all_before)?)
    };
    let own = || percent(now.cpu_ns.checked_sub(before?.cpu_ns)?, length_ns?);
    Host {
        cpu_percent: of_host(),
        memory_bytes: now.host_memory_bytes,
        own_cpu_percent: own(),
        own_memory_bytes: now.resident_bytes,
    }
}
