//! The past that the graphs show, and each process's colour in them.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::model::{Device, Process, Snapshot};
use crate::sample::{ProcessId, Text};

/// An hour at the usual interval, and ten minutes at any.
const TICKS_KEPT: usize = 3_600;
const LEAST_KEPT_NS: u64 = 600_000_000_000;
const PROCESS_TICKS_KEPT: usize = 600;
pub const COLOURS: usize = 7;
/// A colour stays with its name for this many ticks of idleness.
const COLOUR_KEPT_TICKS: u64 = 60;
const LINGER_NS: u64 = 5_000_000_000;
const MOST_LINGERING: usize = 200;

/// Load by colour; the last is everybody else's.
pub type Stack = [f32; COLOURS + 1];

/// A load, and for how many ticks it held; newest first. Most processes are mostly idle.
type Runs = VecDeque<(Option<f32>, u32)>;

#[derive(Clone, Copy, Default)]
pub struct Tick {
    pub end_ns: u64,
    pub load: Option<Stack>,
    pub memory_bytes: Option<f32>,
    pub watts: Option<f32>,
    pub celsius: Option<f32>,
}

#[derive(Clone, Default)]
pub struct History {
    count: u64,
    /// Newest first.
    devices: HashMap<Text, VecDeque<Tick>>,
    processes: HashMap<(ProcessId, Text), Runs>,
    /// By name, so that a run of brief processes has one; with the tick of the last use.
    colours: [Option<(Text, u64)>; COLOURS],
    ended: VecDeque<(u64, Process)>,
    /// How many of `ended` are in the latest snapshot anyway.
    just_ended: usize,
}

/// A process that has gone keeps its totals, and has no load.
pub fn at_rest(process: &Process) -> Process {
    Process {
        exited: true,
        busy_percent: None,
        memory_bytes: None,
        memory_regions: BTreeMap::new(),
        engines: BTreeMap::new(),
        jobs: Default::default(),
        estimated_watts: None,
        cpu_percent: None,
        cpu_wait_ns: None,
        api: None,
        vitals: Default::default(),
        ..process.clone()
    }
}

/// The device's own figure, or else the sum over its processes, which is an estimate.
pub fn memory_used(device: &Device, snapshot: &Snapshot) -> Option<u64> {
    let own = || snapshot.processes.iter().filter(|process| process.device == device.id);
    device
        .sensors
        .memory_used_bytes
        .or_else(|| own().filter_map(|process| process.memory_bytes).reduce(u64::saturating_add))
}

impl History {
    pub fn record(&mut self, snapshot: &Snapshot) {
        self.count += 1;
        self.hand_out_colours(snapshot);
        let mut before = std::mem::take(&mut self.devices);
        for device in &snapshot.devices {
            let busiest = device
                .engines
                .iter()
                .find(|(_, engine)| engine.load.busy_percent == device.busy_percent);
            let mut ticks = before.remove(&device.id).unwrap_or_default();
            ticks.push_front(Tick {
                end_ns: snapshot.monotonic_ns,
                load: device.busy_percent.map(|percent| {
                    self.stack(snapshot, device, busiest.map(|(name, _)| name), percent)
                }),
                memory_bytes: memory_used(device, snapshot).map(|bytes| bytes as f32),
                watts: device
                    .sensors
                    .power_watts
                    .or(device.sensors.socket_power_watts)
                    .map(|watts| watts as f32),
                celsius: device.sensors.temperature_celsius.map(|celsius| celsius as f32),
            });
            let is_full = ticks.len() > TICKS_KEPT;
            ticks.pop_back_if(|oldest| {
                is_full && oldest.end_ns + LEAST_KEPT_NS < snapshot.monotonic_ns
            });
            self.devices.insert(device.id.clone(), ticks);
        }

        let mut before = std::mem::take(&mut self.processes);
        for process in &snapshot.processes {
            let (key, load) = (
                (process.id, process.device.clone()),
                process.busy_percent.map(|percent| percent as f32),
            );
            let mut runs = before.remove(&key).unwrap_or_default();
            match runs.front_mut() {
                Some((last, count)) if *last == load => *count += 1,
                _ => runs.push_front((load, 1)),
            }
            runs.truncate(PROCESS_TICKS_KEPT);
            self.processes.insert(key, runs);
        }

        // A process's jobs can outlive it, and then it is listed again.
        self.ended.retain(|(ns, old)| {
            ns + LINGER_NS > snapshot.monotonic_ns
                && !self.processes.contains_key(&(old.id, old.device.clone()))
        });
        let exited: Vec<_> = snapshot
            .processes
            .iter()
            .filter(|process| process.exited)
            .take(MOST_LINGERING)
            .collect();
        self.just_ended = exited.len();
        exited
            .into_iter()
            .for_each(|process| self.ended.push_front((snapshot.monotonic_ns, at_rest(process))));
        self.ended.truncate(MOST_LINGERING);
    }

    fn hand_out_colours(&mut self, snapshot: &Snapshot) {
        let mut loads: HashMap<&Text, f64> = HashMap::new();
        for process in snapshot
            .processes
            .iter()
            .filter(|process| process.pid != 0 && process.busy_percent > Some(0.0))
        {
            process.name.iter().for_each(|name| {
                *loads.entry(name).or_default() += process.busy_percent.unwrap_or(0.0)
            });
        }
        let mut loads = Vec::from_iter(loads);
        loads.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
        for (name, _) in loads.into_iter().take(COLOURS) {
            let last_use = |slot: &usize| self.colours[*slot].as_ref().map(|(_, tick)| *tick);
            let free = (0..COLOURS).min_by_key(last_use).filter(|slot| {
                last_use(slot).is_none_or(|tick| tick + COLOUR_KEPT_TICKS < self.count)
            });
            if let Some(slot) = Some(self.colour(name)).filter(|&slot| slot < COLOURS).or(free) {
                let is_new = self.colour(name) != slot;
                self.colours[slot] = Some((name.clone(), self.count));
                // What the graphs have in that colour was somebody else's.
                for stack in self
                    .devices
                    .values_mut()
                    .filter(|_| is_new)
                    .flatten()
                    .filter_map(|tick| tick.load.as_mut())
                {
                    stack[COLOURS] += std::mem::take(&mut stack[slot]);
                }
            }
        }
    }

    /// `COLOURS` for a name that has none.
    pub fn colour(&self, name: &str) -> usize {
        self.colours
            .iter()
            .position(|slot| slot.as_ref().is_some_and(|(own, _)| **own == *name))
            .unwrap_or(COLOURS)
    }

    pub fn legend(&self) -> Vec<(usize, &Text)> {
        self.colours
            .iter()
            .enumerate()
            .filter_map(|(slot, own)| Some((slot, &own.as_ref()?.0)))
            .collect()
    }

    /// An engine's load by colour, adding up to `percent`.
    pub fn stack(
        &self,
        snapshot: &Snapshot,
        device: &Device,
        engine: Option<&Text>,
        percent: f64,
    ) -> Stack {
        let mut stack = Stack::default();
        for process in snapshot
            .processes
            .iter()
            .filter(|process| process.busy_percent > Some(0.0) && process.device == device.id)
        {
            let load = engine.map_or(process.busy_percent, |engine| {
                process.engines.get(engine)?.load.busy_percent
            });
            stack[self.colour(process.name.as_deref().unwrap_or_default())] +=
                load.unwrap_or(0.0) as f32;
        }
        let (sum, percent) = (stack.iter().sum::<f32>(), percent as f32);
        if sum > percent {
            stack = stack.map(|part| part * percent / sum);
        }
        stack[COLOURS] += (percent - sum).max(0.0);
        stack
    }

    pub fn lingering(&self) -> impl Iterator<Item = Process> {
        self.ended.iter().skip(self.just_ended).map(|(_, process)| process.clone())
    }

    /// Newest first, in groups that stay the same as time passes, so that a graph scrolls and does not shimmer.
    pub fn columns(
        &self,
        device: &Text,
        ticks_a_column: usize,
    ) -> impl Iterator<Item = impl Iterator<Item = &Tick> + Clone> {
        let newest = (self.count as usize + ticks_a_column - 1) % ticks_a_column + 1;
        self.devices.get(device).into_iter().flat_map(move |ticks| {
            let ends = (newest..ticks.len() + ticks_a_column).step_by(ticks_a_column);
            ends.map(move |end| {
                ticks.range(end.saturating_sub(ticks_a_column)..end.min(ticks.len()))
            })
        })
    }

    /// Newest first.
    pub fn loads(&self, process: &Process) -> impl Iterator<Item = Option<f32>> {
        let runs = self.processes.get(&(process.id, process.device.clone()));
        runs.into_iter()
            .flatten()
            .flat_map(|&(load, count)| std::iter::repeat_n(load, count as usize))
    }
}
