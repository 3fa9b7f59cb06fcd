//! Samples in, snapshots out. Nothing here reads a file or a clock.

mod api;
pub mod busy;
mod clients;
mod compare;
mod contexts;
mod counters;
mod device;
mod drivers;
pub mod energy;
mod engines;
mod filter;
mod host;
mod load_sensor;
mod overlap;
mod power;
mod rings;
mod slice;
mod snapshot;
pub mod stat;
mod sum;
#[cfg(test)]
pub(crate) mod tests;
#[allow(dead_code, unused_imports, reason = "its readers are still being moved over")]
pub(crate) mod timeline;
pub mod why;

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::sample::{
    Calls, ClientReading, ContextReading, Coverage, DeviceReading, Footprint, ProcessId,
    ProcessReading, RingDoubt, RingUsage, Sample, Text, Visit,
};
pub use api::{Api, Bound};
pub use compare::{Comparison, compare};
use device::DeviceModel;
pub use filter::Filter;
pub use slice::Slice;
pub use snapshot::*;

#[derive(Default)]
pub struct Model {
    previous_ns: Option<u64>,
    previous_cpu_ns: HashMap<ProcessId, u64>,
    footprint: Option<Footprint>,
    devices: BTreeMap<Text, DeviceModel>,
    /// For a comparison of sources: times are left as they are, also where they exceed the interval.
    keeps_overlap: bool,
}

/// What holds for every device in one interval.
struct Interval<'a> {
    /// `None` at the first sample, which only sets the baseline.
    length_ns: Option<u64>,
    coverage: Coverage,
    keeps_overlap: bool,
    processes: HashMap<ProcessId, &'a ProcessReading>,
    previous_cpu_ns: HashMap<ProcessId, u64>,
}

/// A sample's records for one device.
#[derive(Default)]
struct Records<'a> {
    reading: Option<&'a DeviceReading>,
    clients: Vec<&'a ClientReading>,
    contexts: Vec<&'a ContextReading>,
    rings: Vec<&'a RingUsage>,
    ring_doubts: Vec<&'a RingDoubt>,
    calls: Vec<&'a Calls>,
    visits: Vec<&'a Visit>,
}

impl Model {
    /// Describes the interval since the previous sample.
    pub fn update(&mut self, sample: Sample) -> Snapshot {
        let previous_ns = self.previous_ns.replace(sample.monotonic_ns);
        let length_ns = previous_ns
            .map(|ns| sample.monotonic_ns.saturating_sub(ns).saturating_sub(sample.missing_ns));
        let length_ns = length_ns.filter(|&ns| ns > 0);
        let cpu_ns = sample
            .processes
            .iter()
            .chain(&sample.tasks)
            .filter_map(|process| Some((process.id, process.cpu_ns?)));
        let interval = Interval {
            previous_cpu_ns: std::mem::replace(&mut self.previous_cpu_ns, cpu_ns.collect()),
            length_ns,
            keeps_overlap: self.keeps_overlap,
            coverage: sample.coverage,
            processes: sample.processes.iter().map(|process| (process.id, process)).collect(),
        };

        let (mut devices, mut processes) = (Vec::new(), Vec::new());
        let mut known = std::mem::take(&mut self.devices);
        for (id, records) in by_device(&sample) {
            let mut model = known.remove(id).unwrap_or_default();
            let (device, rows) = model.update(id, &records, &interval);
            devices.push(device);
            processes.extend(rows);
            self.devices.insert(id.clone(), model);
        }
        api::add_rows(&sample, &devices, &mut processes, &interval);
        let on_gpu: HashSet<ProcessId> = processes.iter().map(|process| process.id).collect();
        let tasks = sample.tasks.iter().filter(|task| !task.exited && !on_gpu.contains(&task.id));
        let tasks = tasks.map(|task| host::identify(Process::default(), task, &interval)).collect();
        let before = std::mem::replace(&mut self.footprint, sample.footprint);
        Snapshot {
            tasks,
            host: sample.footprint.map(|now| host::load(before, now, length_ns)),
            schema: SCHEMA,
            time: sample.time,
            monotonic_ns: sample.monotonic_ns,
            interval_ns: length_ns.unwrap_or(0),
            missing_ns: sample.missing_ns,
            lost_events: sample.lost_events,
            coverage: sample.coverage,
            marks: sample.timeline.marks,
            notes: sample.notes,
            events: sample.events,
            devices,
            processes,
        }
    }
}

/// A device that sysfs does not list is still there if a client or a job is.
fn by_device(sample: &Sample) -> BTreeMap<&Text, Records<'_>> {
    let mut devices: BTreeMap<_, Records> = BTreeMap::new();
    for reading in &sample.devices {
        devices.entry(&reading.id).or_default().reading = Some(reading);
    }
    for client in &sample.clients {
        devices.entry(&client.device).or_default().clients.push(client);
    }
    for context in &sample.contexts {
        devices.entry(&context.device).or_default().contexts.push(context);
    }
    for ring in &sample.rings {
        devices.entry(&ring.device).or_default().rings.push(ring);
    }
    for doubt in &sample.ring_doubts {
        devices.entry(&doubt.device).and_modify(|records| records.ring_doubts.push(doubt));
    }
    for calls in &sample.calls {
        devices.entry(&calls.device).and_modify(|records| records.calls.push(calls));
    }
    for visit in &sample.visits {
        devices.entry(&visit.device).and_modify(|records| records.visits.push(visit));
    }
    devices
}
