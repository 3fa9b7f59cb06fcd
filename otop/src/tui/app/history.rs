//! The history that the graphs show: each device's load and sensors, and each process's load.
//!
//! Time is counted in ticks. Each snapshot is one tick, also in a replay.

use std::collections::{HashMap, VecDeque};
use std::{iter, mem};

use super::colours::{ProcessColours, SHARED_SLOT, SLOTS};
use crate::model::{Device, Process, Snapshot};
use crate::sample::{ProcessId, Text};

/// How many ticks are kept for each device. This is an hour at the usual interval.
const DEVICE_TICKS_KEPT: usize = 3_600;
/// Ticks of the last ten minutes are always kept, even if a short interval makes them too many.
const LEAST_KEPT_NS: u64 = 600_000_000_000;
/// How many [`Run`]s are kept for each process.
const PROCESS_RUNS_KEPT: usize = 600;

/// A load in percent, split into a part for each colour slot. A graph stacks these parts.
pub type Stack = [f32; SLOTS];

/// A device's figures in one tick.
#[derive(Clone, Copy)]
pub struct Tick {
    end_ns: u64,
    pub load: Option<Stack>,
    pub memory_bytes: Option<f32>,
    pub watts: Option<f32>,
    pub celsius: Option<f32>,
}

/// Consecutive ticks in which a process had the same load. Most processes are idle most of the
/// time, so storing runs saves memory.
#[derive(Clone)]
struct Run {
    percent: Option<f32>,
    ticks: u32,
}

/// A process has a separate row and history for each device that it uses.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ProcessKey {
    id: ProcessId,
    device: Text,
}

/// The history of each device and process, newest entry first. A device or process that is missing
/// from the latest snapshot is forgotten.
#[derive(Clone, Default)]
pub struct GraphHistory {
    pub colours: ProcessColours,
    ticks_so_far: u64,
    devices: HashMap<Text, VecDeque<Tick>>,
    processes: HashMap<ProcessKey, VecDeque<Run>>,
}

impl ProcessKey {
    fn of(process: &Process) -> Self {
        Self { id: process.id, device: process.device.clone() }
    }
}

impl GraphHistory {
    pub fn record(&mut self, snapshot: &Snapshot) {
        self.ticks_so_far += 1;
        for slot in self.colours.hand_out(snapshot, self.ticks_so_far) {
            self.vacate(slot);
        }
        self.record_devices(snapshot);
        self.record_processes(snapshot);
    }

    /// Moves a slot's past load to the shared slot. The slot has gone to another name, which would
    /// otherwise seem to have caused that load.
    fn vacate(&mut self, slot: usize) {
        for tick in self.devices.values_mut().flatten() {
            if let Some(stack) = &mut tick.load {
                stack[SHARED_SLOT] += stack[slot];
                stack[slot] = 0.0;
            }
        }
    }

    fn record_devices(&mut self, snapshot: &Snapshot) {
        let mut previous = mem::take(&mut self.devices);
        for device in &snapshot.devices {
            let mut ticks = previous.remove(&device.id).unwrap_or_default();
            ticks.push_front(self.tick_of(snapshot, device));
            if ticks.len() > DEVICE_TICKS_KEPT {
                ticks.pop_back_if(|oldest| oldest.end_ns + LEAST_KEPT_NS < snapshot.monotonic_ns);
            }
            self.devices.insert(device.id.clone(), ticks);
        }
    }

    fn tick_of(&self, snapshot: &Snapshot, device: &Device) -> Tick {
        // A device's load is that of its busiest engine.
        let busiest_engine = device
            .engines
            .iter()
            .find(|(_, engine)| engine.load.busy_percent == device.busy_percent)
            .map(|(name, _)| name);
        let stack = |percent| self.split_load(snapshot, device, busiest_engine, percent);
        let sensors = &device.sensors;
        Tick {
            end_ns: snapshot.monotonic_ns,
            load: device.busy_percent.map(stack),
            memory_bytes: memory_used(device, snapshot).map(|bytes| bytes as f32),
            watts: sensors.power_watts.or(sensors.socket_power_watts).map(|watts| watts as f32),
            celsius: sensors.temperature_celsius.map(|celsius| celsius as f32),
        }
    }

    fn record_processes(&mut self, snapshot: &Snapshot) {
        let mut previous = mem::take(&mut self.processes);
        for process in &snapshot.processes {
            let key = ProcessKey::of(process);
            let percent = process.busy_percent.map(|percent| percent as f32);
            let mut runs = previous.remove(&key).unwrap_or_default();
            match runs.front_mut() {
                Some(newest) if newest.percent == percent => newest.ticks += 1,
                _ => runs.push_front(Run { percent, ticks: 1 }),
            }
            runs.truncate(PROCESS_RUNS_KEPT);
            self.processes.insert(key, runs);
        }
    }

    /// Splits the load of an engine by the colour slots of its processes. Without an engine, it
    /// splits the load of the whole device.
    ///
    /// The parts add up to `total_percent`. They are scaled down if the processes claim more than
    /// that, and any load that no process explains goes to the shared slot.
    pub fn split_load(
        &self,
        snapshot: &Snapshot,
        device: &Device,
        engine: Option<&Text>,
        total_percent: f64,
    ) -> Stack {
        let mut stack = Stack::default();
        for process in &snapshot.processes {
            if !has_load(process.busy_percent) || process.device != device.id {
                continue;
            }
            let percent = match engine {
                Some(name) => process.engines.get(name).and_then(|engine| engine.load.busy_percent),
                None => process.busy_percent,
            };
            stack[self.colours.slot_of_process(process)] += percent.unwrap_or(0.0) as f32;
        }

        let total = total_percent as f32;
        let explained: f32 = stack.iter().sum();
        if explained > total {
            return stack.map(|part| part * total / explained);
        }
        stack[SHARED_SLOT] += total - explained;
        stack
    }

    /// Groups a device's ticks into the columns of a graph, newest first.
    ///
    /// A tick stays in the same group as time passes. Otherwise every column's mean would change
    /// with each tick, and the graph would flicker. The newest group may therefore be incomplete.
    pub fn columns(
        &self,
        device: &Text,
        ticks_per_column: usize,
    ) -> impl Iterator<Item = impl Iterator<Item = &Tick>> {
        let in_newest = match self.ticks_so_far as usize % ticks_per_column {
            0 => ticks_per_column,
            rest => rest,
        };
        self.devices.get(device).into_iter().flat_map(move |ticks| {
            let ends = (in_newest..ticks.len() + ticks_per_column).step_by(ticks_per_column);
            ends.map(move |end| {
                let start = end.saturating_sub(ticks_per_column);
                ticks.range(start..end.min(ticks.len()))
            })
        })
    }

    /// A process's load in each tick, the newest first.
    pub fn loads(&self, process: &Process) -> impl Iterator<Item = Option<f32>> {
        let runs = self.processes.get(&ProcessKey::of(process)).into_iter().flatten();
        runs.flat_map(|run| iter::repeat_n(run.percent, run.ticks as usize))
    }

    pub fn is_in_latest_snapshot(&self, process: &Process) -> bool {
        self.processes.contains_key(&ProcessKey::of(process))
    }
}

/// Whether a load is known and above zero.
pub fn has_load(percent: Option<f64>) -> bool {
    percent.is_some_and(|percent| percent > 0.0)
}

/// The memory in use, as the device reports it. If the device does not, the sum over its processes
/// serves as an estimate.
pub fn memory_used(device: &Device, snapshot: &Snapshot) -> Option<u64> {
    if let Some(bytes) = device.sensors.memory_used_bytes {
        return Some(bytes);
    }
    let processes = snapshot.processes.iter().filter(|process| process.device == device.id);
    processes.filter_map(|process| process.memory_bytes).reduce(u64::saturating_add)
}
