//! What a process's calls into CUDA or HIP say about what holds it back.

use std::collections::HashMap;

use serde::Serialize;

use super::{Device, Interval, Process, host};
use crate::sample::{ApiUse, ProcessId, Sample, Text, UNKNOWN_DEVICE};

/// A snapshot calls a process idle or stuck after this long.
const PATIENCE_NS: u64 = 30_000_000_000;
const LEAST_HELD_BYTES: u64 = 256 << 20;
const MOSTLY_BLOCKED: f64 = 0.7;
const MOSTLY_COPYING: f64 = 0.5;
const HARDLY_BLOCKED: f64 = 0.25;
const STARVED_PERCENT: f64 = 50.0;
/// A slower copy is really a wait for the kernels before it, as for a result of four bytes.
const LEAST_COPY_BYTES_PER_NS: f64 = 1.0;
/// So much traffic nearly fills a bus, also if the calls return at once.
const FULL_BUS_BYTES_PER_NS: f64 = 8.0;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Api {
    #[serde(flatten)]
    pub usage: ApiUse,
    pub blocked_percent: Option<f64>,
    pub verdict: Option<Bound>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bound {
    /// It mostly waits for the GPU.
    Gpu,
    /// The GPU mostly waits for it.
    Host,
    Copies,
    /// It holds memory and does nothing.
    Idle,
    /// A thread does not come back from a call.
    Stuck,
}

impl Api {
    /// `load_percent` is the GPU's, over the same time.
    pub fn judge(
        usage: ApiUse,
        length_ns: u64,
        load_percent: Option<f64>,
        memory_bytes: Option<u64>,
        patience_ns: u64,
    ) -> Self {
        let share = |ns: Option<u64>| {
            ns.filter(|_| length_ns > 0).map(|ns| (ns as f64 / length_ns as f64).min(1.0))
        };
        let (blocked, bytes) = (share(usage.blocked_ns), usage.transferred_bytes() as f64);
        let is_copying = share(usage.copy_ns) >= Some(MOSTLY_COPYING)
            && bytes >= LEAST_COPY_BYTES_PER_NS * usage.copy_ns.unwrap_or(0) as f64;
        let fills_the_bus =
            blocked >= Some(MOSTLY_COPYING) && bytes >= FULL_BUS_BYTES_PER_NS * length_ns as f64;
        let is_starved = blocked.is_some_and(|blocked| blocked < HARDLY_BLOCKED)
            && load_percent.is_some_and(|load| load < STARVED_PERCENT);
        let verdicts = [
            (
                usage.in_call_ns >= Some(patience_ns) && usage.idle_ns >= patience_ns / 2,
                Bound::Stuck,
            ),
            (is_copying || fills_the_bus, Bound::Copies),
            (blocked >= Some(MOSTLY_BLOCKED), Bound::Gpu),
            (usage.all_launches() > 0 && is_starved, Bound::Host),
            (usage.idle_ns >= patience_ns && memory_bytes >= Some(LEAST_HELD_BYTES), Bound::Idle),
        ];
        let verdict = verdicts.into_iter().find_map(|(holds, verdict)| holds.then_some(verdict));
        Self { usage, blocked_percent: blocked.map(|share| (share * 1e3).round() / 10.0), verdict }
    }
}

/// A call names no GPU, so a process's figures go to the row where it has the
/// most memory. One that no device lists gets a row of its own.
pub(super) fn add_rows(
    sample: &Sample,
    devices: &[Device],
    rows: &mut Vec<Process>,
    interval: &Interval,
) {
    if sample.api.is_empty() && sample.visits.is_empty() {
        return;
    }
    let mut main: HashMap<ProcessId, usize> = HashMap::new();
    for (index, row) in rows.iter().enumerate() {
        let kept = main.entry(row.id).or_insert(index);
        *kept = if row.memory_bytes > rows[*kept].memory_bytes { index } else { *kept };
    }
    let callers = sample
        .api
        .iter()
        .filter(|reading| reading.usage.made_calls())
        .map(|reading| reading.process);
    for id in sample.visits.iter().map(|visit| visit.process).chain(callers) {
        main.entry(id).or_insert_with(|| {
            let row = Process {
                id,
                pid: id.pid,
                host_pid: id.outside,
                device: Text::from(UNKNOWN_DEVICE),
                ..Process::default()
            };
            rows.push(
                interval
                    .processes
                    .get(&id)
                    .map_or(row.clone(), |process| host::identify(row, process, interval)),
            );
            rows.len() - 1
        });
    }
    for (reading, length_ns) in
        sample.api.iter().filter_map(|reading| Some((reading, interval.length_ns?)))
    {
        let Some(row) = main.get(&reading.process).map(|&index| &mut rows[index]) else { continue };
        let load = devices
            .iter()
            .find(|device| device.id == row.device)
            .and_then(|device| device.busy_percent);
        let mut api =
            Api::judge(reading.usage.clone(), length_ns, load, row.memory_bytes, PATIENCE_NS);
        api.verdict.take_if(|_| row.exited || !sample.coverage.api);
        row.api = Some(Box::new(api));
    }
}
