//! Measures what one command did on the GPUs, for `otop stat`.
//!
//! The caller gives a [`Stopwatch`] every sample, and tells it when something begins or ends.
//! [`Stopwatch::finish`] then makes the [`Report`]. The terms are these:
//!
//! - A run is one execution of the command. The command's output can divide a run into phases.
//! - A baseline is a measurement of the idle machine, before or after the runs.
//! - A lap is any span that is measured: a run, a phase or a baseline.
//! - Units are the things that the command makes, such as tokens or frames. They have nothing to do
//!   with the units of an engine.

mod figures;
mod gpu_total;
mod kernels;
mod lap_energy;
mod laps;
mod report;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

pub use figures::{Figure, Label, Spread, summarise};
use kernels::KernelMeter;
use lap_energy::{Baselines, energy_of};
use laps::{Lap, RunLaps};
pub use report::*;

use super::busy::Mine;
use super::energy::Rails;
use super::numbers::seconds;
use super::slice::Slice;
use super::timeline::ResolvedTimeline;
use super::{Filter, Model, Process, SCHEMA, Snapshot};
use crate::sample::{Sample, Text, UNKNOWN_DEVICE};

/// A run has at most this many phases. Any further phases are merged into the last one.
pub const MOST_PHASES: usize = 10_000;

/// Something that happens at a known time, between two samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Instant {
    /// A measurement of the idle machine begins.
    BaselineBegins,
    /// The command starts.
    RunBegins,
    /// A phase of this name begins, and the one before it ends.
    Phase(String),
    /// The command says that it has made this many more tokens, frames or the like.
    Units(f64),
    /// The current run or baseline ends. `exit_code` is ignored for a baseline.
    End { exit_code: i32 },
}

/// What to measure.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The command's processes.
    pub mine: Mine,
    /// Those of `mine` that are not the command's after all.
    pub strangers: Mine,
    pub filter: Filter,
    /// How many tokens, frames or the like a run makes, if the user said so.
    pub units: Option<f64>,
    /// If the two baselines differ by more than this, the net energy is unreliable.
    pub baseline_limit_watts: f64,
    /// The usual time between two samples.
    pub interval_ns: u64,
    /// Whether the report leaves out the devices that the command did not use, if it used any.
    pub leaves_out_unused: bool,
}

impl Plan {
    fn is_of_command(&self, process: &Process) -> bool {
        let is_in = |processes: &Mine| processes.includes(process).unwrap_or(false);
        is_in(&self.mine) && !is_in(&self.strangers)
    }
}

/// Times the runs of a command, their phases and the baselines around them.
#[derive(Default)]
pub struct Stopwatch {
    plan: Plan,
    model: Model,
    rails: Rails,
    kernels: KernelMeter,
    /// The instants that have not taken effect yet. Each waits for a sample at or after its time,
    /// so that the work before it still counts for the lap that it ends.
    pending: VecDeque<PendingInstant>,
    /// The time of the latest sample.
    sampled_ns: u64,
    baselines: Vec<Lap>,
    runs: Vec<RunLaps>,
    notes: Vec<Text>,
    lost_events: u64,
    attached: Vec<AttachedProcess>,
}

struct PendingInstant {
    ns: u64,
    instant: Instant,
}

impl Stopwatch {
    pub fn new(plan: Plan) -> Self {
        Self { plan, ..Self::default() }
    }

    /// Notes an instant at a time on the monotonic clock.
    pub fn at(&mut self, ns: u64, instant: Instant) {
        if let Instant::Units(units) = instant {
            self.queue_units(units);
        } else {
            self.rails.remember(ns);
            self.pending.push_back(PendingInstant { ns, instant });
        }
        self.catch_up();
    }

    /// Queues units behind the pending instants, so that they count for the right phase. They need
    /// not wait for a sample themselves, so they get the time 0, which is always due.
    fn queue_units(&mut self, more: f64) {
        match self.pending.back_mut() {
            Some(PendingInstant { instant: Instant::Units(units), .. }) => *units += more,
            _ => self.pending.push_back(PendingInstant { ns: 0, instant: Instant::Units(more) }),
        }
    }

    /// Like [`at`](Self::at), but the instant takes effect without waiting for another sample. Use
    /// it to begin a lap just after a sample was taken.
    pub fn begin(&mut self, ns: u64, instant: Instant) {
        self.sampled_ns = self.sampled_ns.max(ns);
        self.at(ns, instant);
    }

    /// Whether the number of units is known for any run.
    pub fn has_units(&self) -> bool {
        self.runs.iter().any(|run| self.units_of(run).is_some())
    }

    /// A run's units. The number that the command printed overrides the one in the plan.
    fn units_of(&self, run: &RunLaps) -> Option<f64> {
        run.whole.units.or(self.plan.units)
    }

    /// The time of the latest sample.
    pub fn sampled_ns(&self) -> u64 {
        self.sampled_ns
    }

    /// Adds the interval since the previous sample to the laps that are under way.
    pub fn add(&mut self, sample: Sample) {
        let sample = self.add_kernels(sample);
        self.rails.add(&sample);
        let mut snapshot = self.model.update(sample);
        self.plan.filter.apply(&mut snapshot);
        self.drop_unwanted_rails(&snapshot);
        if let Some(baseline) = self.baselines.last_mut() {
            baseline.add(&snapshot, &self.plan);
        }
        if let Some(run) = self.runs.last_mut() {
            run.add(&snapshot, &self.plan);
        }
        self.lost_events = self.lost_events.saturating_add(snapshot.lost_events);
        self.sampled_ns = snapshot.monotonic_ns;
        for device in &snapshot.devices {
            if device.state.is_silent() {
                let index = device.index;
                self.note(format!("GPU {index} did not answer for a time: see dmesg").into());
            }
        }
        for note in snapshot.notes {
            self.note(note);
        }
        self.catch_up();
    }

    /// Adds up a sample's kernels by name. Returns the sample with their totals in their place.
    fn add_kernels(&mut self, sample: Sample) -> Sample {
        let sample = Arc::new(sample);
        let kernels = self.kernels.add(&ResolvedTimeline::new(sample.clone(), &self.plan.filter));
        if let Some(run) = self.runs.last_mut() {
            run.add_kernels(&kernels);
        }
        let mut sample = Arc::unwrap_or_clone(sample);
        if !sample.traced_processes.is_empty() {
            Slice::replace_jobs_by_totals(&mut sample);
        }
        sample
    }

    /// Drops the rails of the devices that the filter took out of a snapshot.
    fn drop_unwanted_rails(&mut self, filtered: &Snapshot) {
        if !self.plan.filter.picks_devices() {
            return;
        }
        let is_shown = |id: &Text| filtered.devices.iter().any(|device| device.id == *id);
        self.rails.all.retain(|id, rail| !rail.is_device || is_shown(id));
    }

    /// Adds a note to the report, unless it has the same one already.
    pub fn note(&mut self, note: Text) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Says that the run was a span in the life of these processes, and not a command of otop's.
    pub fn set_attached(&mut self, processes: Vec<AttachedProcess>) {
        self.attached = processes;
    }

    /// Whether there is a sample from the time `ns` or later, and the energy sensors have been read
    /// since then too.
    pub fn reaches(&self, ns: u64) -> bool {
        self.sampled_ns >= ns && self.rails.reach(ns)
    }

    /// Applies the pending instants whose time is no later than the latest sample.
    fn catch_up(&mut self) {
        while let Some(due) = self.pending.pop_front_if(|next| next.ns <= self.sampled_ns) {
            self.apply(due.ns, due.instant);
        }
    }

    fn apply(&mut self, ns: u64, instant: Instant) {
        let open_run = self.runs.last_mut().filter(|run| run.whole.is_open());
        match instant {
            Instant::BaselineBegins => self.baselines.push(Lap::begin(ns)),
            Instant::RunBegins => {
                self.runs.push(RunLaps::begin(ns));
                self.kernels = KernelMeter::default();
            }
            Instant::Phase(name) => {
                let Some(run) = open_run else { return };
                if run.phase_count() < MOST_PHASES {
                    run.begin_phase(ns, name);
                } else {
                    let note = format!("the last of {MOST_PHASES} phases includes all later ones");
                    self.note(note.into());
                }
            }
            Instant::Units(units) => {
                if let Some(run) = open_run {
                    run.add_units(units);
                }
            }
            Instant::End { exit_code } => {
                if let Some(run) = open_run {
                    run.end(ns, exit_code);
                } else if let Some(baseline) = self.baselines.last_mut() {
                    baseline.end(ns);
                }
            }
        }
    }

    /// Returns `None` if nothing ran.
    pub fn finish(mut self, command: Vec<String>) -> Option<Report> {
        if self.rails.all.values().all(|rail| rail.is_device) {
            self.note("the CPU's energy is missing: this machine shows no RAPL counters".into());
        }
        let mut runs: Vec<Run> = self.runs.iter().map(|run| self.report_run(run)).collect();
        if self.plan.leaves_out_unused {
            self.leave_out_unused(&mut runs);
        }
        let last = runs.last()?.clone();
        let mut summary = Vec::new();
        if runs.len() == 1 {
            // A single run is reported only as `last`.
            runs.clear();
        } else if last.exit_code == 0 {
            summary = summarise(&runs);
        } else {
            let count = runs.len();
            let code = last.exit_code;
            let note = format!("run {count} ended with {code}, and is left out of the summary");
            self.note(note.into());
            summary = summarise(&runs[..count - 1]);
        }
        Some(Report {
            schema: SCHEMA,
            command,
            attached: self.attached,
            last,
            runs,
            summary,
            lost_events: self.lost_events,
            notes: self.notes,
        })
    }

    /// Takes out of the runs all that is about a device which none of them used.
    fn leave_out_unused(&mut self, runs: &mut [Run]) {
        let mut used = BTreeSet::new();
        let mut unused = BTreeSet::new();
        for device in runs.iter().flat_map(|run| &run.window.devices) {
            let set = if device.used { &mut used } else { &mut unused };
            set.insert(device.id.clone());
        }
        unused.retain(|id| !used.contains(id) && &**id != UNKNOWN_DEVICE);
        if used.is_empty() || unused.is_empty() {
            return;
        }
        for run in runs {
            run.window.leave_out(&unused);
            for phase in &mut run.phases {
                phase.window.leave_out(&unused);
            }
        }
        let gpus =
            if unused.len() == 1 { "1 GPU".into() } else { format!("{} GPUs", unused.len()) };
        let note = format!("this leaves out {gpus} where no use was seen; --device picks others");
        self.note(note.into());
    }

    fn report_run(&self, run: &RunLaps) -> Run {
        let used = run.whole.totals.used_devices();
        let mut phases = Vec::new();
        for (name, lap) in run.phases_to_report() {
            phases.push(Phase { name: name.into(), window: self.window(lap, lap.units, &used) });
        }
        Run {
            exit_code: run.exit_code,
            known_exit_code: self.attached.is_empty().then_some(run.exit_code),
            window: self.window(&run.whole, self.units_of(run), &used),
            phases,
        }
    }

    /// A lap's figures, with its units and the energy of each rail.
    fn window(&self, lap: &Lap, units: Option<f64>, used: &BTreeSet<Text>) -> Window {
        // The net energy needs a baseline on each side of the runs.
        let baselines = match &self.baselines[..] {
            [before, after] => {
                Some(Baselines { before, after, limit_watts: self.plan.baseline_limit_watts })
            }
            _ => None,
        };
        let mut window = lap.totals.window(lap.duration_ns(), used);
        window.units = units;
        if lap.duration_ns() > 0 {
            window.units_per_second = units.map(|units| units / seconds(lap.duration_ns()));
        }
        let devices = self.rails.all.iter().filter(|(_, rail)| rail.is_device);
        let cpu_zones = self.rails.all.iter().filter(|(_, rail)| !rail.is_device);
        for (name, rail) in devices.chain(cpu_zones) {
            window.energy.push(energy_of(name, rail, lap, units, baselines.as_ref()));
        }
        window.total = gpu_total::total_of(&window);
        window
    }
}
