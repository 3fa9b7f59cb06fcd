//! Judges from a process's calls into CUDA or HIP what holds the process back.

use std::collections::HashMap;

use serde::Serialize;

use super::numbers::percent_in_tenths;
use super::{Device, Interval, Process, host};
use crate::sample::{ApiUse, ProcessId, Sample, UNKNOWN_DEVICE};

/// A snapshot calls a process idle or stuck once it has been so for this long.
const PATIENCE_NS: u64 = 30_000_000_000;
/// A process that does nothing is called idle only if it holds at least this much GPU memory.
const LEAST_HELD_BYTES: u64 = 256 << 20;
/// A process is waiting, and not idle, while one of its calls has lasted this long.
const LONG_CALL_NS: u64 = 100_000_000;

// These three are fractions of the interval. A thread is blocked while it is in a sync or a copy.
const MOSTLY_BLOCKED: f64 = 0.7;
const MOSTLY_COPYING: f64 = 0.5;
const HARDLY_BLOCKED: f64 = 0.25;

/// A GPU with less load than this is short of work.
const STARVED_PERCENT: f64 = 50.0;
/// This is 1 GB/s. A copy that seems slower is mostly waiting for earlier kernels to finish, as
/// when a program reads back a 4-byte result.
const LEAST_COPY_BYTES_PER_NS: f64 = 1.0;
/// This is 8 GB/s, which nearly fills a PCIe link.
const FULL_BUS_BYTES_PER_NS: f64 = 8.0;

/// A process's calls into CUDA or HIP in one interval, and what they suggest.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Api {
    /// The counts of its calls, and the time that it spent in them.
    #[serde(flatten)]
    pub usage: ApiUse,
    /// The percentage of the interval that its most blocked thread spent in syncs and copies.
    /// `None` where the kernel cannot time the calls safely, or if no time has passed.
    pub blocked_percent: Option<f64>,
    /// What holds it back. `None` if nothing stands out, if it has ended, or if some of its
    /// calls may have been missed.
    pub verdict: Option<Bound>,
}

/// What holds a process back, judged by its calls into CUDA or HIP.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bound {
    /// It mostly waits for the GPU.
    Gpu,
    /// The GPU mostly waits for it.
    Host,
    /// It mostly waits for copies between the host and the GPU.
    Copies,
    /// It holds memory and does nothing.
    Idle,
    /// One of its threads does not come back from a call.
    Stuck,
}

impl Api {
    /// Judges the calls that a process made within `length_ns` nanoseconds.
    ///
    /// `load_percent` is the GPU's load over the same time, and `memory_bytes` is what the
    /// process holds on it. Either is `None` if it is not known. The process counts as idle
    /// or stuck once that has lasted for `patience_ns` nanoseconds.
    pub fn judge(
        usage: ApiUse,
        length_ns: u64,
        load_percent: Option<f64>,
        memory_bytes: Option<u64>,
        patience_ns: u64,
    ) -> Self {
        let blocked = fraction_of(usage.blocked_ns, length_ns);
        let is_hardly_blocked = blocked.is_some_and(|blocked| blocked < HARDLY_BLOCKED);
        let gpu_is_starved = load_percent.is_some_and(|load| load < STARVED_PERCENT);
        let holds_memory = memory_bytes.is_some_and(|bytes| bytes >= LEAST_HELD_BYTES);
        let is_waiting = usage.in_call_ns.is_some_and(|ns| ns >= LONG_CALL_NS);

        let verdict = if is_stuck(&usage, patience_ns) {
            Some(Bound::Stuck)
        } else if waits_in_copies(&usage, length_ns) || fills_the_bus(&usage, length_ns) {
            Some(Bound::Copies)
        } else if blocked.is_some_and(|blocked| blocked >= MOSTLY_BLOCKED) {
            Some(Bound::Gpu)
        } else if usage.all_launches() > 0 && is_hardly_blocked && gpu_is_starved {
            Some(Bound::Host)
        } else if usage.idle_ns >= patience_ns && holds_memory && !is_waiting {
            Some(Bound::Idle)
        } else {
            None
        };
        Self { usage, blocked_percent: blocked.map(percent_in_tenths), verdict }
    }
}

fn fraction_of(part_ns: Option<u64>, length_ns: u64) -> Option<f64> {
    if length_ns == 0 {
        return None;
    }
    Some((part_ns? as f64 / length_ns as f64).min(1.0))
}

/// Whether a thread has been in one call for too long. One thread may rightly wait for long while
/// the others work, so the process must also have stopped launching and copying.
fn is_stuck(usage: &ApiUse, patience_ns: u64) -> bool {
    usage.in_call_ns.is_some_and(|ns| ns >= patience_ns) && usage.idle_ns >= patience_ns / 2
}

/// Whether the process spends much of its time in copy calls that really move data.
fn waits_in_copies(usage: &ApiUse, length_ns: u64) -> bool {
    let copying = fraction_of(usage.copy_ns, length_ns);
    let least_bytes = LEAST_COPY_BYTES_PER_NS * usage.copy_ns.unwrap_or(0) as f64;
    copying.is_some_and(|copying| copying >= MOSTLY_COPYING)
        && usage.transferred_bytes() as f64 >= least_bytes
}

/// Whether the process is often blocked while its copies fill the bus. This catches asynchronous
/// copies, where the call returns at once and the process waits in a later sync.
fn fills_the_bus(usage: &ApiUse, length_ns: u64) -> bool {
    let blocked = fraction_of(usage.blocked_ns, length_ns);
    let least_bytes = FULL_BUS_BYTES_PER_NS * length_ns as f64;
    blocked.is_some_and(|blocked| blocked >= MOSTLY_COPYING)
        && usage.transferred_bytes() as f64 >= least_bytes
}

/// Sets `api` in a row of each process that called into CUDA or HIP.
///
/// A call names no GPU, so the figures go to the row in which the process has the most memory. A
/// process that made such calls or has a `Visit`, but has no row yet, gets a row on the unknown
/// device.
pub(super) fn add_to_rows(
    rows: &mut Vec<Process>,
    sample: &Sample,
    devices: &[Device],
    interval: &Interval,
) {
    if sample.api.is_empty() && sample.visits.is_empty() {
        return;
    }
    let mut main_rows = rows_with_most_memory(rows);
    let visitors = sample.visits.iter().map(|visit| visit.process);
    let with_calls = sample.api.iter().filter(|reading| reading.usage.made_calls());
    for id in visitors.chain(with_calls.map(|reading| reading.process)) {
        main_rows.entry(id).or_insert_with(|| {
            rows.push(host::new_row(id, UNKNOWN_DEVICE.into(), interval));
            rows.len() - 1
        });
    }

    let Some(length_ns) = interval.length_ns else { return };
    for reading in &sample.api {
        let Some(&index) = main_rows.get(&reading.process) else { continue };
        let row = &mut rows[index];
        let device = devices.iter().find(|device| device.id == row.device);
        let load_percent = device.and_then(|device| device.busy_percent);
        let usage = reading.usage.clone();
        let mut api = Api::judge(usage, length_ns, load_percent, row.memory_bytes, PATIENCE_NS);
        // A verdict needs the calls of the whole interval.
        if row.exited || !interval.coverage.api {
            api.verdict = None;
        }
        row.api = Some(Box::new(api));
    }
}

/// For each process, the index of its row with the most memory. In a tie, the first row wins.
fn rows_with_most_memory(rows: &[Process]) -> HashMap<ProcessId, usize> {
    let mut indexes = HashMap::new();
    for (index, row) in rows.iter().enumerate() {
        let largest = indexes.entry(row.id).or_insert(index);
        if row.memory_bytes > rows[*largest].memory_bytes {
            *largest = index;
        }
    }
    indexes
}
