//! The past that the graphs show: each device's load and sensors, and each process's load.
//!
//! Time is counted in ticks. Each snapshot is one tick.

use std::collections::{HashMap, VecDeque};
use std::{iter, mem};

use super::colours::{ProcessColours, SHARED_SLOT, SLOTS};
use crate::model::{Device, Process, Snapshot};
use crate::sample::{ProcessId, Text};

/// This is an hour at the usual interval.
const DEVICE_TICKS_KEPT: usize = 3_600;
/// At a short interval, more ticks are kept, so that they cover ten minutes.
const LEAST_KEPT_NS: u64 = 600_000_000_000;
const PROCESS_RUNS_KEPT: usize = 600;

/// A load in percent, split by the colour slots of the processes that cause it.
pub type Stack = [f32; SLOTS];

/// A device's figures in one interval.
#[derive(Clone, Copy)]
pub struct Tick {
    end_ns: u64,
    pub load: Option<Stack>,
    pub memory_bytes: Option<f32>,
    pub watts: Option<f32>,
    pub celsius: Option<f32>,
}

/// Ticks in a row with the same load. Most processes are mostly idle, so this saves memory.
#[derive(Clone)]
struct Run {
    percent: Option<f32>,
    ticks: u32,
}

/// A process has a row, and a history, for each device that it uses.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ProcessKey {
    id: ProcessId,
    device: Text,
}

/// It holds only the devices and processes of the latest snapshot, each with its newest
/// entry first.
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

    /// Moves a colour's past load to the shared slot, since its new holder did not cause it.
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

    /// Splits the load of an engine, or else of the whole device, by its processes' colours.
    /// The parts add up to `total_percent`.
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

    /// A device's ticks in groups, one for each column of a graph, the newest first.
    ///
    /// Ticks stay in the same group as time passes, so that a graph scrolls and does not
    /// shimmer. The newest group may therefore be incomplete.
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

/// The device's own figure, or else the sum over its processes, which is an estimate.
pub fn memory_used(device: &Device, snapshot: &Snapshot) -> Option<u64> {
    if let Some(bytes) = device.sensors.memory_used_bytes {
        return Some(bytes);
    }
    let processes = snapshot.processes.iter().filter(|process| process.device == device.id);
    processes.filter_map(|process| process.memory_bytes).reduce(u64::saturating_add)
}
