//! The result of `otop stat`. These types define its JSON output, so fields are only ever added.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Spread;
use crate::model::energy::Method;
use crate::model::{Api, Source};
use crate::sample::Text;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub schema: u32,
    /// It is empty if otop attached to a running job.
    pub command: Vec<String>,
    /// The running processes that were measured, with their descendants, in place of a command.
    pub attached: Vec<AttachedProcess>,
    /// The last run, which is usually the only one.
    #[serde(flatten)]
    pub last: Run,
    /// Every run. It is empty unless the command ran more than once.
    pub runs: Vec<Run>,
    /// How each figure varied over the runs. It is empty unless the command ran more than once.
    pub summary: Vec<Spread>,
    pub lost_events: u64,
    pub notes: Vec<Text>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AttachedProcess {
    pub pid: u32,
    pub name: Option<Text>,
    /// Whether it ended while it was measured.
    pub exited: bool,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// It means nothing if `known_exit_code` is `None`.
    #[serde(skip)]
    pub exit_code: i32,
    /// `None` for a job that otop attached to, since only a parent learns how a process ended.
    #[serde(rename = "exit_code")]
    pub known_exit_code: Option<i32>,
    #[serde(flatten)]
    pub window: Window,
    pub phases: Vec<Phase>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Phase {
    pub name: String,
    #[serde(flatten)]
    pub window: Window,
}

/// The figures of a run or of a phase. They are the command's, unless a field says otherwise.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Window {
    pub duration_ns: u64,
    /// Whether all of the command's work was seen. If not, its figures are lower bounds.
    pub complete: bool,
    /// How many of the command's processes used a GPU.
    pub processes: u64,
    pub jobs: Option<u64>,
    pub wait_ns: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    /// How many tokens, frames or the like the command made.
    pub units: Option<f64>,
    pub units_per_second: Option<f64>,
    /// The command's calls into CUDA or HIP, if those were watched.
    pub api: Option<Api>,
    /// The command's CUDA kernels and copies by name, those with the most time first. It is `None`
    /// unless some were traced.
    pub kernels: Option<Vec<KernelFigures>>,
    pub kernel_summary: Option<KernelSummary>,
    /// The command's use of each engine, over all devices. A load of 100 means that it kept that
    /// engine busy on all the GPUs that it used.
    pub engines: BTreeMap<Text, EngineFigures>,
    pub devices: Vec<DeviceFigures>,
    /// The busiest of the other processes.
    pub others: Vec<Other>,
    /// An entry for each rail, which is a GPU or a zone of the CPU with an energy sensor. One rail
    /// can include another, so the entries must not be added up.
    pub energy: Vec<Energy>,
    /// `None` if the command was not seen to use a GPU.
    pub total: Option<GpuTotal>,
}

/// The GPUs that the command used, taken together. The figures are those of the whole GPUs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GpuTotal {
    pub gpus: u64,
    /// The mean of their loads.
    pub mean_load_percent: Option<f64>,
    /// The sum of their rails.
    #[serde(flatten)]
    pub energy: Energy,
}

/// The kernels or copies of one name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelFigures {
    pub name: Text,
    /// How many began in the window.
    pub count: u64,
    /// The sum of their times. Kernels that overlap each count in full.
    pub busy_ns: u64,
}

/// All of the command's kernels and copies. Time in which several ran on one GPU counts once, and
/// the GPUs are added up.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct KernelSummary {
    /// Whether none is known to be missing. Otherwise the gaps are too long and the rest too short.
    pub complete: bool,
    pub busy_ns: u64,
    /// The part of `busy_ns` in which a copy ran.
    pub copy_ns: u64,
    /// The part of `busy_ns` in which a kernel of NCCL ran.
    pub nccl_ns: u64,
    /// How often a GPU had finished all of the command's work, and waited for the host's next.
    pub gaps: u64,
    pub gap_ns: u64,
    pub longest_gap_ns: u64,
}

/// The command's use of one engine.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct EngineFigures {
    pub busy_ns: Option<u64>,
    pub busy_percent: Option<f64>,
    pub source: Option<Source>,
    pub sampled: bool,
    pub jobs: Option<u64>,
    pub wait_ns: Option<u64>,
}

/// One device. Its memory and its load are those of the whole device, whoever used it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DeviceFigures {
    pub id: Text,
    pub index: Option<u32>,
    pub name: Option<Text>,
    /// Whether the command was seen to use it in this run, in whichever phase.
    pub used: bool,
    pub least_memory_bytes: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    pub least_load_percent: Option<f64>,
    pub mean_load_percent: Option<f64>,
    pub peak_load_percent: Option<f64>,
    /// The most memory that the command had on it.
    pub own_peak_memory_bytes: Option<u64>,
    /// The engine time of everybody but the command and the kernel.
    pub others_busy_ns: Option<u64>,
    /// The command's use of each of its engines.
    pub engines: BTreeMap<Text, EngineFigures>,
}

/// The processes of one name on one device that do not belong to the command.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Other {
    /// `None` if several processes had this name.
    pub pid: Option<u32>,
    pub name: Option<Text>,
    pub device: Text,
    pub busy_ns: Option<u64>,
    /// Whether some of `busy_ns` is sampled or estimated.
    pub sampled: bool,
    pub peak_memory_bytes: Option<u64>,
}

/// The energy of one rail. The net figures leave out what the idle machine uses.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Energy {
    /// A device's id, or a zone of the CPU.
    pub rail: Text,
    /// What the rail's energy includes, in words.
    pub covers: &'static str,
    pub method: Option<Method>,
    /// Why there are no figures, if there are none.
    pub not_measured: Option<&'static str>,
    /// Whether the window is shorter than the time between the sensor's updates.
    pub shorter_than_update: bool,
    pub joules: Option<f64>,
    pub mean_watts: Option<f64>,
    pub joules_per_unit: Option<f64>,
    /// `joules` times the command's share of the device's engine time.
    pub estimated_own_joules: Option<f64>,
    pub idle_before_watts: Option<f64>,
    pub idle_after_watts: Option<f64>,
    pub net_joules: Option<f64>,
    pub net_mean_watts: Option<f64>,
    pub net_joules_per_unit: Option<f64>,
    /// Why the net figures cannot be trusted, if they cannot.
    pub net_unreliable: Option<&'static str>,
}

impl Window {
    pub(super) fn leave_out(&mut self, devices: &BTreeSet<Text>) {
        self.devices.retain(|device| !devices.contains(&device.id));
        self.others.retain(|other| !devices.contains(&other.device));
        self.energy.retain(|energy| !devices.contains(&energy.rail));
    }
}

impl KernelFigures {
    pub(super) fn of(name: &Text) -> Self {
        Self { name: name.clone(), count: 0, busy_ns: 0 }
    }
}

impl EngineFigures {
    /// An engine that the probes watched, and that the command did not use.
    pub(super) const IDLE: Self = Self {
        busy_ns: Some(0),
        busy_percent: None,
        source: Some(Source::Ebpf),
        sampled: false,
        jobs: Some(0),
        wait_ns: Some(0),
    };

    pub fn is_estimate(&self) -> bool {
        self.sampled || self.source == Some(Source::Estimate)
    }
}

impl Energy {
    /// Why the figures are missing, or else why they are in doubt. `None` if neither applies.
    pub fn remark(&self) -> Option<&'static str> {
        if self.not_measured.is_some() {
            self.not_measured
        } else if self.shorter_than_update {
            Some("shorter than the sensor's update period")
        } else {
            None
        }
    }
}
