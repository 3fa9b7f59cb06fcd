//! Adds up the snapshots of one lap, and keeps the command's processes apart from the others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::kernels::KernelTotals;
use super::{DeviceFigures, EngineFigures, Other, Plan, Window};
use crate::model::mean::WeightedMean;
use crate::model::numbers::{
    add_known, combine_known, is_positive, round_to_thousandths, sum_known,
};
use crate::model::{Api, Device, Engine, Process, Snapshot, Source};
use crate::sample::{ApiUse, Coverage, ProcessId, Text, UNKNOWN_DEVICE};

/// A report lists this many of the other processes, the busiest first.
const OTHERS_LISTED: usize = 20;
/// Other processes do not disturb a measurement if they use a device for at most this fraction of
/// the time.
const HARMLESS_FRACTION: f64 = 0.001;
/// A program that only asks which GPUs there are opens each, and gets less memory than this on it.
const LEAST_BYTES_IN_USE: u64 = 16 << 20;
/// With this patience, `Api::judge` never calls the command idle or stuck. Those verdicts describe
/// a moment, and a report describes a whole lap.
const ENDLESS_PATIENCE_NS: u64 = u64::MAX;

/// What the snapshots of one lap add up to. A figure is the command's unless it says otherwise.
#[derive(Default)]
pub struct LapTotals {
    /// The total length of the snapshots' intervals.
    covered_ns: u64,
    /// Some of the command's work may have gone unseen.
    may_miss_work: bool,
    /// No probe would have seen a brief process.
    may_miss_processes: bool,
    pub kernels: KernelTotals,
    processes: BTreeSet<ProcessId>,
    engines: BTreeMap<Text, EngineFigures>,
    jobs: Option<u64>,
    wait_ns: Option<u64>,
    peak_memory_bytes: Option<u64>,
    api: Option<ApiUse>,
    devices: BTreeMap<Text, DeviceTotals>,
    /// The other processes, by device and name. They are not kept by pid, because one program may
    /// run as thousands of brief processes.
    others: BTreeMap<(Text, Option<Text>), Other>,
}

/// What the snapshots of one lap add up to for one device.
#[derive(Default)]
struct DeviceTotals {
    figures: DeviceFigures,
    busy_percent: WeightedMean,
    /// The command's engine time.
    own_ns: u64,
    /// The engine time of other processes, and of unknown owners.
    others_ns: u64,
    /// The device's whole engine time, plus the work that only its load sensor shows.
    whole_ns: u64,
    /// In some interval, the time of one of the device's engines was not known.
    has_unknown_time: bool,
    /// In some interval it was lost, or its driver did not answer.
    was_silent: bool,
    /// How many units each of its engines has.
    capacities: BTreeMap<Text, u64>,
}

impl LapTotals {
    pub fn add(&mut self, snapshot: &Snapshot, plan: &Plan) {
        self.covered_ns += snapshot.interval_ns;
        self.may_miss_work |= snapshot.lost_events > 0;
        self.may_miss_processes |= !sees_brief_processes(snapshot.coverage);
        let is_own = |process: &&Process| plan.is_of_command(process);
        let (own, others): (Vec<_>, Vec<_>) = snapshot.processes.iter().partition(is_own);

        let own_bytes = sum_known(own.iter().map(|process| process.memory_bytes));
        self.peak_memory_bytes = self.peak_memory_bytes.max(own_bytes);
        for device in &snapshot.devices {
            self.add_device(device, &own, snapshot.interval_ns, plan);
        }
        self.add_api(&own, snapshot.coverage);
        for process in own {
            self.add_own(process);
        }
        for process in others {
            self.add_other(process);
        }
    }

    fn add_device(&mut self, device: &Device, own: &[&Process], interval_ns: u64, plan: &Plan) {
        let totals = self.devices.entry(device.id.clone()).or_default();
        totals.figures.id = device.id.clone();
        totals.figures.index = Some(device.index);
        totals.figures.name = device.name.clone();
        totals.was_silent |= device.state.is_silent();
        totals.add_memory(device, own);
        totals.add_load(device, interval_ns, plan);
        totals.add_engine_time(device, interval_ns);
        note_capacities(&mut totals.capacities, device);
        // The probes would see any job on these engines, so the command's time there starts at a
        // known 0.
        for (name, engine) in &device.engines {
            if engine.load.source == Some(Source::Ebpf) {
                self.engines.entry(name.clone()).or_insert(EngineFigures::IDLE);
            }
        }
    }

    fn add_api(&mut self, own: &[&Process], coverage: Coverage) {
        let mut callers = own.iter().filter_map(|process| process.api.as_ref());
        let Some(first) = callers.next() else { return };
        // The command's processes work side by side, like the threads of one process.
        let mut in_interval = first.usage.clone();
        for api in callers {
            in_interval.add_thread(&api.usage);
        }
        match &mut self.api {
            Some(sum) => sum.add_later(&in_interval),
            None => self.api = Some(in_interval),
        }
        self.may_miss_work |= !coverage.api;
    }

    fn add_own(&mut self, process: &Process) {
        self.processes.insert(process.id);
        add_known(&mut self.jobs, process.jobs.jobs);
        add_known(&mut self.wait_ns, process.jobs.wait_ns);
        let device = self.devices.entry(process.device.clone()).or_default();
        device.figures.used |= uses_its_device(process);
        for (name, engine) in &process.engines {
            device.own_ns += engine.load.busy_ns.unwrap_or(0);
            add_engine(device.figures.engines.entry(name.clone()).or_default(), engine);
            add_engine(self.engines.entry(name.clone()).or_default(), engine);
        }
        self.may_miss_work |= process.has_rocm_queues();
    }

    fn add_other(&mut self, process: &Process) {
        let busy_ns = sum_known(process.engines.values().map(|engine| engine.load.busy_ns));
        let key = (process.device.clone(), process.name.clone());
        let other = self.others.entry(key).or_insert_with(|| Other {
            pid: Some(process.pid),
            name: process.name.clone(),
            device: process.device.clone(),
            ..Other::default()
        });
        if other.pid != Some(process.pid) {
            other.pid = None;
        }
        add_known(&mut other.busy_ns, busy_ns);
        other.peak_memory_bytes = other.peak_memory_bytes.max(process.memory_bytes);
        other.sampled |= process.is_estimate();
        // The kernel's jobs do not count as a disturbance, because they are mostly done on the
        // command's behalf.
        if !process.is_kernel() {
            let device = self.devices.entry(process.device.clone()).or_default();
            device.others_ns += busy_ns.unwrap_or(0);
        }
    }

    /// Whether the command gave a GPU any work.
    pub fn did_work(&self) -> bool {
        is_positive(self.jobs)
            || self.api.as_ref().is_some_and(ApiUse::gave_work)
            || self.engines.values().any(|engine| is_positive(engine.busy_ns))
    }

    /// The devices that the command was seen to use.
    pub fn used_devices(&self) -> BTreeSet<Text> {
        let mut used = BTreeSet::new();
        for (id, totals) in &self.devices {
            if totals.figures.used && &**id != UNKNOWN_DEVICE {
                used.insert(id.clone());
            }
        }
        used
    }

    /// Whether others used a device enough to disturb a measurement.
    pub fn others_used(&self, device: &Text) -> bool {
        let harmless_ns = HARMLESS_FRACTION * self.covered_ns as f64;
        self.devices.get(device).is_some_and(|totals| totals.others_ns as f64 > harmless_ns)
    }

    pub fn others_used_any(&self) -> bool {
        self.devices.keys().any(|device| self.others_used(device))
    }

    /// The command's fraction of a device's engine time, if all of that time is known.
    pub fn own_fraction(&self, device: &Text) -> Option<f64> {
        let totals = self.devices.get(device)?;
        if totals.has_unknown_time || totals.whole_ns == 0 {
            return None;
        }
        // Rounding can make the processes' times add up to more than the device's.
        let whole_ns = totals.whole_ns.max(totals.own_ns + totals.others_ns);
        Some(totals.own_ns as f64 / whole_ns as f64)
    }

    /// The lap's figures, without its units and its energy. `used` are the devices that the command
    /// used in the whole run, so that all of its phases are about the same GPUs.
    pub fn window(&self, duration_ns: u64, used: &BTreeSet<Text>) -> Window {
        let mut devices = Vec::new();
        for (id, totals) in &self.devices {
            // `add_own` and `add_other` make an entry for the unknown device if a process is on it.
            // That entry has no id unless a snapshot lists the device, and is then left out.
            let is_placeholder = &**id == UNKNOWN_DEVICE && totals.figures.id.is_empty();
            if !is_placeholder {
                devices
                    .push(DeviceFigures { used: used.contains(id), ..self.device_figures(totals) });
            }
        }
        // However brief a process is, it reports its own kernels.
        let sees_own_processes = !self.may_miss_processes || self.kernels.is_complete();
        let was_silent = |id| self.devices.get(id).is_some_and(|totals| totals.was_silent);
        let may_miss_work = self.may_miss_work || used.iter().any(was_silent);
        Window {
            duration_ns,
            complete: !may_miss_work && sees_own_processes && self.covered_ns > 0,
            kernels: self.kernels.by_time(),
            kernel_summary: self.kernels.summary(),
            processes: self.processes.len() as u64,
            jobs: self.jobs,
            wait_ns: self.wait_ns,
            peak_memory_bytes: self.peak_memory_bytes,
            engines: self.with_percentages(&self.engines, &self.joint_capacities(used)),
            api: self.judge_api(),
            devices,
            others: self.busiest_others(used),
            ..Window::default()
        }
    }

    fn device_figures(&self, totals: &DeviceTotals) -> DeviceFigures {
        let figures = &totals.figures;
        let mean = totals.busy_percent.mean().map(rounded_percent);
        // The others' time is reported as 0 only if no work can have been missed.
        let sees_all = !totals.has_unknown_time && !self.may_miss_work && !self.may_miss_processes;
        let knows_others = totals.others_ns > 0 || sees_all;
        DeviceFigures {
            engines: self.with_percentages(&figures.engines, &totals.capacities),
            // The mean includes the short intervals that the extremes leave out, so it could lie
            // outside them. The extremes are widened to include it.
            least_load_percent: combine_known(figures.least_load_percent, mean, f64::min),
            mean_load_percent: mean,
            peak_load_percent: combine_known(figures.peak_load_percent, mean, f64::max),
            others_busy_ns: knows_others.then_some(totals.others_ns),
            ..figures.clone()
        }
    }

    /// How many units each of the command's engines has, on all of these devices together.
    fn joint_capacities(&self, used: &BTreeSet<Text>) -> BTreeMap<Text, u64> {
        let mut joint = BTreeMap::new();
        for totals in used.iter().filter_map(|id| self.devices.get(id)) {
            for name in self.engines.keys() {
                // A device may show an engine only once somebody has used it.
                let capacity = totals.capacities.get(name).copied().unwrap_or(1);
                *joint.entry(name.clone()).or_default() += capacity;
            }
        }
        joint
    }

    /// Copies the engines and fills in `busy_percent`. As in a snapshot, 100 means that all of an
    /// engine's units were busy throughout.
    fn with_percentages(
        &self,
        engines: &BTreeMap<Text, EngineFigures>,
        capacities: &BTreeMap<Text, u64>,
    ) -> BTreeMap<Text, EngineFigures> {
        let covered_ns = self.covered_ns.max(1) as f64;
        let mut engines = engines.clone();
        for (name, engine) in &mut engines {
            let available_ns = covered_ns * capacities.get(name).copied().unwrap_or(1) as f64;
            engine.busy_percent = engine
                .busy_ns
                .map(|busy_ns| rounded_percent(100.0 * busy_ns as f64 / available_ns));
        }
        engines
    }

    fn judge_api(&self) -> Option<Api> {
        let usage = self.api.clone()?;
        let loads = self.devices.values().filter_map(|totals| totals.busy_percent.mean());
        let highest_load = loads.reduce(f64::max);
        Some(Api::judge(usage, self.covered_ns, highest_load, None, ENDLESS_PATIENCE_NS))
    }

    /// The other processes, the busiest first. Those that are known to have been idle are left out.
    fn busiest_others(&self, used: &BTreeSet<Text>) -> Vec<Other> {
        let mut others: Vec<Other> =
            self.others.values().filter(|other| other.busy_ns != Some(0)).cloned().collect();
        // The command's neighbours matter most, and the rest of a busy server must not crowd them out.
        others.sort_by_key(|other| Reverse((used.contains(&other.device), other.busy_ns)));
        others.truncate(OTHERS_LISTED);
        others.sort_by_key(|other| Reverse(other.busy_ns));
        others
    }
}

/// Whether a process has done more with its device than to open it.
fn uses_its_device(process: &Process) -> bool {
    let worked = is_positive(process.jobs.jobs)
        || process.engines.values().any(|engine| is_positive(engine.load.busy_ns));
    // The load of a context may be unknown. ROCm gives a process one on every GPU, and queues only
    // on those that it uses.
    let has_context = process.kind.is_some() && process.queues != Some(0);
    worked || has_context || process.memory_bytes.is_some_and(|bytes| bytes >= LEAST_BYTES_IN_USE)
}

/// Whether otop sees a process that starts and ends between two samples. Only the probes can.
fn sees_brief_processes(coverage: Coverage) -> bool {
    coverage.calls || coverage.scheduler || coverage.nvidia_calls || coverage.api
}

fn note_capacities(capacities: &mut BTreeMap<Text, u64>, device: &Device) {
    for (name, engine) in &device.engines {
        let capacity = capacities.entry(name.clone()).or_insert(1);
        *capacity = engine.capacity.unwrap_or(1).max(*capacity);
    }
}

fn rounded_percent(percent: f64) -> f64 {
    round_to_thousandths(percent.min(100.0))
}

fn add_engine(total: &mut EngineFigures, engine: &Engine) {
    let load = engine.load;
    // The sum's source is the least exact of the sources that added time to it. While the sum is
    // still 0, it is the latest source.
    if is_positive(total.busy_ns) {
        if load.has_time() {
            total.source = Source::less_exact(total.source, load.source);
        }
    } else if load.busy_ns.is_some() {
        total.source = load.source.or(total.source);
    }
    add_known(&mut total.busy_ns, load.busy_ns);
    add_known(&mut total.jobs, engine.jobs.jobs);
    add_known(&mut total.wait_ns, engine.jobs.wait_ns);
    total.sampled |= load.sampled;
}

impl DeviceTotals {
    /// `own` are the command's processes on all devices.
    fn add_memory(&mut self, device: &Device, own: &[&Process]) {
        let figures = &mut self.figures;
        let used_bytes = device.sensors.memory_used_bytes;
        figures.least_memory_bytes =
            combine_known(figures.least_memory_bytes, used_bytes, u64::min);
        figures.peak_memory_bytes = figures.peak_memory_bytes.max(used_bytes);

        let own_here = own.iter().filter(|process| process.device == device.id);
        let own_bytes = sum_known(own_here.map(|process| process.memory_bytes));
        figures.own_peak_memory_bytes = figures.own_peak_memory_bytes.max(own_bytes);
    }

    fn add_load(&mut self, device: &Device, interval_ns: u64, plan: &Plan) {
        let percent = device.busy_percent;
        if let Some(percent) = percent {
            self.busy_percent.add(percent, interval_ns);
        }
        // A phase's start cuts an interval short. A short interval tends to be all idle or
        // all busy, so it does not count for the extremes.
        let is_short = 2 * interval_ns < plan.interval_ns;
        if !is_short {
            let figures = &mut self.figures;
            figures.least_load_percent =
                combine_known(figures.least_load_percent, percent, f64::min);
            figures.peak_load_percent = combine_known(figures.peak_load_percent, percent, f64::max);
        }
    }

    fn add_engine_time(&mut self, device: &Device, interval_ns: u64) {
        let engine_time_ns = device.engine_time_ns();
        self.whole_ns += engine_time_ns.unwrap_or(0) + device.unseen_ns(interval_ns);
        self.has_unknown_time |= engine_time_ns.is_none() && !device.engines.is_empty();
        // Unattributed time counts as the others', except on an engine that NVML samples. There it
        // may well be the command's own work.
        for engine in device.engines.values().filter(|engine| !engine.load.sampled) {
            self.others_ns += engine.unattributed_ns.unwrap_or(0);
        }
    }
}
