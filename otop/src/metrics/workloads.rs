//! The metrics of workloads.
//!
//! A workload is a group of processes that have the same values for the labels that the user chose,
//! such as container, unit and user.
//!
//! A workload's counters stay when its processes end, so the number of series has a cap. At the
//! cap, stale series are dropped, and the figures that would need a new series go to `[other]`.

use std::collections::{BTreeMap, HashMap};

use super::catalogue::{
    SERIES_OVERFLOWS, WORKLOAD_ENERGY, WORKLOAD_ENGINE_TIME, WORKLOAD_FPS, WORKLOAD_JOBS,
    WORKLOAD_MEMORY, WORKLOAD_SERIES, WORKLOAD_STALL_TIME,
};
use super::format::{Kind, Labels, Metric, Page};
use super::units::{float, seconds};
use crate::model::timeline::ResolvedTimeline;
use crate::model::why::{Analysis, Question};
use crate::model::{Process, Snapshot, Source};
use crate::sample::Text;

/// The value of every workload label in the series that collect what does not fit under the cap.
const OTHER: &str = "[other]";
/// At the cap, a series is dropped if no process has added to it for this long.
const STALE_AFTER_NS: u64 = 15 * 60 * 1_000_000_000;

/// Something by which workloads can be told apart. A series has its labels in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[non_exhaustive]
pub enum Label {
    Container,
    Pod,
    Unit,
    SlurmJob,
    User,
    Name,
    Pid,
}

pub struct Workloads {
    /// The labels that tell workloads apart.
    by: Vec<Label>,
    /// The cap on the number of series. The series for [`OTHER`] may exceed it.
    most_series: usize,
    series: BTreeMap<(Metric, Labels), Series>,
    /// How many figures have gone to [`OTHER`].
    overflows: u64,
    /// The end of the latest interval.
    now_ns: u64,
}

#[derive(Default)]
struct Series {
    value: f64,
    /// When a process last added to it.
    updated_ns: u64,
}

impl Label {
    fn name(self) -> &'static str {
        match self {
            Self::Container => "container",
            Self::Pod => "pod",
            Self::Unit => "unit",
            Self::SlurmJob => "slurm_job",
            Self::User => "user",
            Self::Name => "name",
            Self::Pid => "pid",
        }
    }

    fn value_of(self, process: &Process) -> Option<String> {
        let identity = &process.identity;
        match self {
            Self::Container => process.container(),
            Self::Pod => identity.pod_name.clone().or_else(|| identity.pod_uid.clone()),
            Self::Unit => identity.unit.clone(),
            Self::SlurmJob => identity.slurm_job_or_sluid(),
            Self::User => process.user_or_uid(),
            Self::Name => process.name.as_deref().map(String::from),
            Self::Pid => Some(process.pid.to_string()),
        }
    }
}

impl Workloads {
    pub fn new(mut by: Vec<Label>, most_series: usize) -> Self {
        // A pid alone says nothing once its process is gone.
        if by.contains(&Label::Pid) {
            by.push(Label::Name);
        }
        by.sort();
        by.dedup();
        Self { by, most_series, series: BTreeMap::new(), overflows: 0, now_ns: 0 }
    }

    /// Adds the processes of the next interval.
    pub fn add(&mut self, snapshot: &Snapshot) {
        self.now_ns = snapshot.monotonic_ns;
        if self.is_full() {
            self.drop_stale_series();
        }
        // A gauge starts afresh.
        self.series.retain(|(metric, _), _| metric.kind != Kind::Gauge);
        for process in &snapshot.processes {
            self.add_process(process, snapshot.interval_ns);
        }
    }

    /// Adds the time for which others held up the snapshot's processes.
    pub fn add_stalls(&mut self, timeline: &ResolvedTimeline, snapshot: &Snapshot) {
        let mut processes: HashMap<(u32, &Text), &Process> = HashMap::new();
        let mut question = Question::default();
        for process in &snapshot.processes {
            processes.insert((process.pid, &process.device), process);
            // Asking for each process by its pid keeps the analysis from merging related processes.
            question.filter.pids.push(process.pid);
        }
        let mut analysis = Analysis::new(question);
        analysis.add(timeline.sample().clone());

        // A circumstantial stall only coincided with its cause. Its time may be part of another
        // stall too, and would then count twice.
        for stall in analysis.finish().stalls.iter().filter(|stall| !stall.circumstantial) {
            if let Some(pid) = stall.victim.pid
                && let Some(victim) = processes.get(&(pid, &stall.device))
            {
                let labels = Labels::of_device(&stall.device).with("cause", stall.cause.name());
                self.count(WORKLOAD_STALL_TIME, &labels, victim, seconds(stall.wait_ns));
            }
        }
    }

    pub fn write(&self, page: &mut Page) {
        for ((metric, labels), series) in &self.series {
            page.add(*metric, labels, series.value);
        }
        page.add(WORKLOAD_SERIES, &Labels::NONE, self.series.len() as f64);
        page.add(SERIES_OVERFLOWS, &Labels::NONE, float(self.overflows));
    }

    fn add_process(&mut self, process: &Process, interval_ns: u64) {
        let device = Labels::of_device(&process.device);
        for (name, engine) in &process.engines {
            // An engine that a workload never uses would only take up a series.
            if let Some(busy_ns) = engine.load.busy_ns
                && busy_ns > 0
            {
                let labels = device.with("engine", name).with_variant("source", engine.load.source);
                self.count(WORKLOAD_ENGINE_TIME, &labels, process, seconds(busy_ns));
            }
        }
        if let Some(jobs) = process.jobs.jobs {
            let labels = device.with_variant("source", process.jobs_source);
            self.count(WORKLOAD_JOBS, &labels, process, float(jobs));
        }
        if let Some(bytes) = process.memory_bytes {
            self.count(WORKLOAD_MEMORY, &device, process, float(bytes));
        }
        if let Some(fps) = process.fps {
            // A desktop of five windows at 60 fps does not run at 300, so these are not added up.
            let source = if process.fps_is_estimate { Source::Estimate } else { Source::Ebpf };
            let series =
                self.series_of(WORKLOAD_FPS, &device.with_variant("source", source), process);
            series.value = series.value.max(fps);
        }
        if let Some(watts) = process.estimated_watts {
            let joules = watts * interval_ns as f64 / 1e9;
            self.count(WORKLOAD_ENERGY, &device, process, joules);
        }
    }

    fn count(&mut self, metric: Metric, base_labels: &Labels, process: &Process, amount: f64) {
        self.series_of(metric, base_labels, process).value += amount;
    }

    /// A series of the process's workload, which then counts as fresh. It has the `base_labels`,
    /// such as the device, followed by the workload's labels.
    fn series_of(
        &mut self,
        metric: Metric,
        base_labels: &Labels,
        process: &Process,
    ) -> &mut Series {
        let mut key = (metric, self.labels_of_process(base_labels, process));
        if self.is_full() && !self.series.contains_key(&key) {
            key = (metric, self.labels_of_other(base_labels));
            self.overflows += 1;
        }
        let series = self.series.entry(key).or_default();
        series.updated_ns = self.now_ns;
        series
    }

    fn labels_of_process(&self, base_labels: &Labels, process: &Process) -> Labels {
        let mut labels = base_labels.clone();
        for label in &self.by {
            labels.push(label.name(), &label.value_of(process).unwrap_or_default());
        }
        labels
    }

    fn labels_of_other(&self, base_labels: &Labels) -> Labels {
        let mut labels = base_labels.clone();
        for label in &self.by {
            labels.push(label.name(), OTHER);
        }
        labels
    }

    fn is_full(&self) -> bool {
        self.series.len() >= self.most_series
    }

    fn drop_stale_series(&mut self) {
        self.series.retain(|(_, labels), series| {
            let is_fresh = self.now_ns.saturating_sub(series.updated_ns) < STALE_AFTER_NS;
            is_fresh || labels.contains(OTHER)
        });
    }
}
