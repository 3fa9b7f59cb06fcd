//! Adding up snapshots, the command's processes apart from the others.

use std::collections::{BTreeMap, BTreeSet};

use super::{DeviceFigures, EngineFigures, Other, Plan, Window};
use crate::model::clients::add;
use crate::model::{Api, Device, Process, Snapshot, Source};
use crate::sample::{ApiUse, ProcessId, Text, UNKNOWN_DEVICE};

const OTHERS_LISTED: usize = 20;
/// Others who take less of the time do not disturb a measurement.
const LEAST_COMPANY: f64 = 0.001;

#[derive(Default)]
pub struct Tally {
    sampled_ns: u64,
    misses_some: bool,
    processes: BTreeSet<ProcessId>,
    engines: BTreeMap<Text, EngineFigures>,
    jobs: Option<u64>,
    wait_ns: Option<u64>,
    peak_memory_bytes: Option<u64>,
    api: Option<ApiUse>,
    devices: BTreeMap<Text, DeviceTally>,
    /// By device and name, since a stranger may be thousands of brief processes.
    others: BTreeMap<(Text, Option<Text>), Other>,
}

#[derive(Default)]
struct DeviceTally {
    figures: DeviceFigures,
    /// Percent times nanoseconds, and the nanoseconds for which that is known.
    load: (f64, f64),
    own_ns: u64,
    others_ns: u64,
    whole_ns: u64,
    /// Some of its engine time is not known.
    is_blind: bool,
}

impl Tally {
    pub fn add(&mut self, snapshot: &Snapshot, plan: &Plan) {
        self.sampled_ns += snapshot.interval_ns;
        let is_own = |process: &&Process| plan.mine.includes(process) == Some(true);
        let (own, others): (Vec<_>, Vec<_>) = snapshot.processes.iter().partition(is_own);
        let memory = |rows: &mut dyn Iterator<Item = &&Process>| {
            rows.filter_map(|row| row.memory_bytes).reduce(u64::saturating_add)
        };
        self.peak_memory_bytes = self.peak_memory_bytes.max(memory(&mut own.iter()));
        self.misses_some |= snapshot.lost_events > 0
            || !(snapshot.coverage.calls
                || snapshot.coverage.scheduler
                || snapshot.coverage.nvidia_calls
                || snapshot.coverage.api);
        for device in &snapshot.devices {
            let tally = self.devices.entry(device.id.clone()).or_default();
            tally.add(device, snapshot.interval_ns, plan);
            let own_bytes = memory(&mut own.iter().filter(|row| row.device == device.id));
            tally.figures.own_peak_memory_bytes =
                tally.figures.own_peak_memory_bytes.max(own_bytes);
            // An engine that is watched and that the command leaves alone is a true 0.
            for (name, _) in
                device.engines.iter().filter(|(_, engine)| engine.load.source == Some(Source::Ebpf))
            {
                self.engines.entry(name.clone()).or_insert(EngineFigures::IDLE);
            }
        }
        let mut uses = own.iter().filter_map(|process| process.api.as_ref());
        if let Some(mut all) = uses.next().map(|first| first.usage.clone()) {
            uses.for_each(|api| all.add_thread(&api.usage));
            self.misses_some |= !snapshot.coverage.api;
            match &mut self.api {
                Some(sum) => sum.add_later(&all),
                None => self.api = Some(all),
            }
        }
        own.into_iter().for_each(|process| self.add_own(process));
        others.into_iter().for_each(|process| self.add_other(process));
    }

    fn add_own(&mut self, process: &Process) {
        self.processes.insert(process.id);
        add(&mut self.jobs, process.jobs.jobs);
        add(&mut self.wait_ns, process.jobs.wait_ns);
        let device = self.devices.entry(process.device.clone()).or_default();
        for (name, engine) in &process.engines {
            device.own_ns += engine.load.busy_ns.unwrap_or(0);
            for engines in [&mut self.engines, &mut device.figures.engines] {
                let total = engines.entry(name.clone()).or_default();
                add(&mut total.busy_ns, engine.load.busy_ns);
                add(&mut total.jobs, engine.jobs.jobs);
                add(&mut total.wait_ns, engine.jobs.wait_ns);
                // The least exact source that gave any time names the sum.
                if engine.load.busy_ns > Some(0) || total.busy_ns == Some(0) {
                    let before = total.source.filter(|_| total.busy_ns > engine.load.busy_ns);
                    total.source = before.max(engine.load.source).or(total.source);
                }
                total.sampled |= engine.load.sampled;
            }
        }
        self.misses_some |= process.queues > Some(0);
    }

    fn add_other(&mut self, process: &Process) {
        let busy_ns = process
            .engines
            .values()
            .filter_map(|engine| engine.load.busy_ns)
            .reduce(u64::saturating_add);
        let first = || Other {
            pid: Some(process.pid),
            name: process.name.clone(),
            device: process.device.clone(),
            ..Other::default()
        };
        let other =
            self.others.entry((process.device.clone(), process.name.clone())).or_insert_with(first);
        other.pid = other.pid.filter(|&pid| pid == process.pid);
        add(&mut other.busy_ns, busy_ns);
        other.peak_memory_bytes = other.peak_memory_bytes.max(process.memory_bytes);
        other.sampled |= process.is_estimate();
        // The kernel's own jobs are mostly on the command's behalf.
        if process.pid != 0 {
            self.devices.entry(process.device.clone()).or_default().others_ns +=
                busy_ns.unwrap_or(0);
        }
    }

    pub fn did_work(&self) -> bool {
        self.jobs > Some(0)
            || self.api.as_ref().is_some_and(ApiUse::gave_work)
            || self.engines.values().any(|engine| engine.busy_ns > Some(0))
    }

    /// On one device, or on any.
    pub fn had_company(&self, device: Option<&Text>) -> bool {
        let mut devices =
            self.devices.iter().filter(|(id, _)| device.is_none_or(|device| device == *id));
        devices.any(|(_, tally)| tally.others_ns as f64 > LEAST_COMPANY * self.sampled_ns as f64)
    }

    /// The command's part of a device's engine time.
    pub fn own_share(&self, device: &Text) -> Option<f64> {
        let tally =
            self.devices.get(device).filter(|tally| !tally.is_blind && tally.whole_ns > 0)?;
        Some(tally.own_ns as f64 / tally.whole_ns.max(tally.own_ns + tally.others_ns) as f64)
    }

    pub fn window(&self, duration_ns: u64) -> Window {
        let thousandths = |percent: f64| (percent.min(100.0) * 1e3).round() / 1e3;
        let with_loads = |engines: &BTreeMap<Text, EngineFigures>| {
            let mut engines = engines.clone();
            for engine in engines.values_mut() {
                engine.busy_percent = engine
                    .busy_ns
                    .map(|ns| thousandths(100.0 * ns as f64 / self.sampled_ns.max(1) as f64));
            }
            engines
        };
        let device = |tally: &DeviceTally| {
            let mean = (tally.load.1 > 0.0).then(|| thousandths(tally.load.0 / tally.load.1));
            let figures = &tally.figures;
            DeviceFigures {
                engines: with_loads(&figures.engines),
                least_load_percent: extreme(figures.least_load_percent, mean, f64::min),
                mean_load_percent: mean,
                peak_load_percent: extreme(figures.peak_load_percent, mean, f64::max),
                others_busy_ns: Some(tally.others_ns)
                    .filter(|&ns| ns > 0 || !(tally.is_blind || self.misses_some)),
                ..figures.clone()
            }
        };
        let mut others: Vec<Other> =
            self.others.values().filter(|other| other.busy_ns != Some(0)).cloned().collect();
        others.sort_by_key(|other| std::cmp::Reverse(other.busy_ns));
        others.truncate(OTHERS_LISTED);
        let load = self
            .devices
            .values()
            .filter(|tally| tally.load.1 > 0.0)
            .map(|tally| tally.load.0 / tally.load.1)
            .reduce(f64::max);
        Window {
            duration_ns,
            complete: !self.misses_some && self.sampled_ns > 0,
            processes: self.processes.len() as u64,
            jobs: self.jobs,
            wait_ns: self.wait_ns,
            peak_memory_bytes: self.peak_memory_bytes,
            engines: with_loads(&self.engines),
            api: self
                .api
                .clone()
                .map(|usage| Api::judge(usage, self.sampled_ns, load, None, u64::MAX)),
            devices: self
                .devices
                .iter()
                .filter(|(id, tally)| &***id != UNKNOWN_DEVICE || !tally.figures.id.is_empty())
                .map(|(_, tally)| device(tally))
                .collect(),
            others,
            ..Window::default()
        }
    }
}

fn extreme(a: Option<f64>, b: Option<f64>, pick: fn(f64, f64) -> f64) -> Option<f64> {
    a.into_iter().chain(b).reduce(pick)
}

impl DeviceTally {
    fn add(&mut self, device: &Device, interval_ns: u64, plan: &Plan) {
        let (figures, used) = (&mut self.figures, device.sensors.memory_used_bytes);
        (figures.id, figures.name) = (device.id.clone(), device.name.clone());
        figures.least_memory_bytes = figures.least_memory_bytes.into_iter().chain(used).min();
        figures.peak_memory_bytes = figures.peak_memory_bytes.max(used);
        if let Some(percent) = device.busy_percent {
            self.load =
                (self.load.0 + percent * interval_ns as f64, self.load.1 + interval_ns as f64);
        }
        // A phase's start cuts an interval short, and a short one is all idle or all busy.
        if 2 * interval_ns >= plan.interval_ns {
            figures.least_load_percent =
                extreme(figures.least_load_percent, device.busy_percent, f64::min);
            figures.peak_load_percent =
                extreme(figures.peak_load_percent, device.busy_percent, f64::max);
        }
        self.whole_ns += device.engine_time_ns().unwrap_or(0) + device.unseen_ns(interval_ns);
        self.is_blind |= !device.engines.is_empty() && device.engine_time_ns().is_none();
        self.others_ns += device
            .engines
            .values()
            .filter(|engine| !engine.load.sampled)
            .filter_map(|engine| engine.unattributed_ns)
            .sum::<u64>();
    }
}
