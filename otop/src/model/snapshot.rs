//! What the model says of one interval. These types are the JSON contract:
//! units are in the names, unknown is `None`, and fields are only ever added.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::drivers::DriverNames;
use crate::sample::{
    Coverage, Event, Identity, Kind, Lineage, Mark, ProcessId, Region, Sensors, State, Text, Vitals,
};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    pub schema: u32,
    /// The end of the interval.
    #[serde(serialize_with = "rfc3339")]
    pub time: Option<SystemTime>,
    pub monotonic_ns: u64,
    /// 0 in the first snapshot, which knows no loads yet.
    pub interval_ns: u64,
    /// What a recording lacks of the span; it is not part of `interval_ns`.
    pub missing_ns: u64,
    pub lost_events: u64,
    #[serde(skip)]
    pub coverage: Coverage,
    pub marks: Vec<Mark>,
    pub notes: Vec<Text>,
    pub events: Vec<Event>,
    pub devices: Vec<Device>,
    pub processes: Vec<Process>,
    /// Processes and threads without a GPU, while a view asks for them.
    #[serde(skip)]
    pub tasks: Vec<Process>,
    #[serde(skip)]
    pub host: Option<Host>,
}

/// The machine's load, and otop's own cost. For otop, 100 is one CPU.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Host {
    pub cpu_percent: Option<f64>,
    /// In use, and all.
    pub memory_bytes: Option<(u64, u64)>,
    pub own_cpu_percent: Option<f64>,
    pub own_memory_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    Ebpf,
    Fdinfo,
    Nvml,
    Sysfs,
    Estimate,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Device {
    pub id: Text,
    pub driver: Option<Text>,
    #[serde(skip)]
    pub(crate) driver_names: DriverNames,
    pub name: Option<Text>,
    pub state: State,
    /// It works from the system's memory. Known only of AMD's APUs.
    #[serde(skip)]
    pub integrated: bool,
    /// Its busiest engine, or the hardware's own figure where that shows more.
    pub busy_percent: Option<f64>,
    pub source: Option<Source>,
    /// The part of `busy_percent` that no process explains. An estimate.
    pub unattributed_percent: Option<f64>,
    /// The hardware's own figure, or the engines' where the difference may be chance.
    #[serde(skip)]
    pub load_percent: Option<f64>,
    /// How long the oldest job has been in flight, and the longest has been executing.
    pub oldest_job_ns: Option<u64>,
    pub executing_ns: Option<u64>,
    #[serde(flatten)]
    pub sensors: Sensors,
    pub engines: BTreeMap<Text, DeviceEngine>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DeviceEngine {
    #[serde(flatten)]
    pub load: Load,
    /// The part of `busy_ns` whose owner is not known.
    pub unattributed_ns: Option<u64>,
    /// How many units the engine is known to have. Its percentages are of all of them.
    pub capacity: Option<u64>,
}

/// One process on one device.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Process {
    #[serde(skip)]
    pub id: ProcessId,
    /// 0 for the kernel's own work.
    pub pid: u32,
    pub name: Option<Text>,
    pub uid: Option<u32>,
    pub user: Option<Text>,
    pub device: Text,
    pub exited: bool,
    /// It lives outside otop's pid namespace, and `pid` is the host's.
    pub host_pid: bool,
    /// Resident in the device's own memory; in all regions on an integrated GPU.
    pub memory_bytes: Option<u64>,
    /// It shares buffers with other clients, and has been given half of those.
    pub memory_is_estimate: bool,
    pub memory_regions: BTreeMap<Text, Region>,
    /// Its busiest engine.
    pub busy_percent: Option<f64>,
    pub source: Option<Source>,
    pub sampled: bool,
    /// All engines' time so far: its clients' own counters, or what otop has
    /// watched where that is more.
    pub total_busy_ns: Option<u64>,
    /// Some of `total_busy_ns` is sampled or estimated.
    pub total_is_estimate: bool,
    /// The device's power by the process's share of its engine time, and the
    /// sum of that while otop has watched.
    pub estimated_watts: Option<f64>,
    pub estimated_joules: Option<f64>,
    #[serde(flatten)]
    pub jobs: Jobs,
    /// `Estimate` where `jobs` counts submit calls.
    pub jobs_source: Option<Source>,
    pub engines: BTreeMap<Text, Engine>,
    /// How long one of its jobs has been executing.
    #[serde(skip)]
    pub executing_ns: u64,
    /// For DRM clients, by the engines that they have used.
    pub kind: Option<Kind>,
    /// How long its threads waited for i915's requests.
    pub cpu_wait_ns: Option<u64>,
    /// With `--cuda`, on one of its rows.
    pub api: Option<Box<super::Api>>,
    /// Its MIG instance.
    pub gpu_instance: Option<u32>,
    /// Its ROCm queues.
    pub queues: Option<u32>,
    /// 100 is one CPU.
    pub cpu_percent: Option<f64>,
    #[serde(flatten)]
    pub vitals: Vitals,
    #[serde(flatten)]
    pub identity: Arc<Identity>,
    #[serde(skip)]
    pub lineage: Arc<Lineage>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Engine {
    #[serde(flatten)]
    pub load: Load,
    #[serde(flatten)]
    pub jobs: Jobs,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Load {
    pub busy_ns: Option<u64>,
    pub busy_percent: Option<f64>,
    pub source: Option<Source>,
    /// The driver looked now and then, and did not measure.
    pub sampled: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Jobs {
    /// Submitted during the interval.
    pub jobs: Option<u64>,
    pub finished_jobs: Option<u64>,
    /// From queued to started, summed over the finished jobs.
    pub wait_ns: Option<u64>,
    /// This and the next two are estimates from a histogram, within 6.25 %.
    pub wait_p99_ns: Option<u64>,
    /// From queued to done.
    pub latency_p50_ns: Option<u64>,
    pub latency_p99_ns: Option<u64>,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ebpf => "eBPF",
            Self::Fdinfo => "fdinfo",
            Self::Nvml => "NVML",
            Self::Sysfs => "sysfs",
            Self::Estimate => "estimates",
        }
    }
}

/// The sum over engines, where all of them are known.
fn sum_ns<'a>(mut loads: impl Iterator<Item = &'a Load>) -> Option<u64> {
    let first_ns = loads.next()?.busy_ns?;
    loads.try_fold(first_ns, |sum, load| Some(sum.saturating_add(load.busy_ns?)))
}

impl Device {
    /// The load that no process explains, as a row among the processes.
    pub fn unattributed(&self) -> Option<Process> {
        let engine = |(name, engine): (&Text, &DeviceEngine)| {
            let share = engine
                .unattributed_ns
                .zip(engine.load.busy_ns)
                .map(|(part, all)| part as f64 / all.max(1) as f64);
            let busy_percent =
                share.zip(engine.load.busy_percent).map(|(share, percent)| share * percent);
            let load = Load {
                busy_ns: engine.unattributed_ns,
                busy_percent,
                source: Some(Source::Estimate),
                sampled: false,
            };
            (name.clone(), Engine { load, ..Engine::default() })
        };
        Some(Process {
            id: ProcessId { outside: true, ..ProcessId::KERNEL },
            name: Some("[unattributed]".into()),
            device: self.id.clone(),
            busy_percent: Some(self.unattributed_percent.filter(|&percent| percent > 0.0)?),
            source: Some(Source::Estimate),
            engines: self.engines.iter().map(engine).collect(),
            ..Process::default()
        })
    }

    pub fn engine_time_ns(&self) -> Option<u64> {
        sum_ns(self.engines.values().map(|engine| &engine.load))
    }

    /// The work in an interval that only its load sensor shows.
    pub fn unseen_ns(&self, interval_ns: u64) -> u64 {
        let percent = self.unattributed_percent.filter(|_| self.source == Some(Source::Sysfs));
        (percent.unwrap_or(0.0) / 100.0 * interval_ns as f64) as u64
    }
}

impl Process {
    pub fn engine_time_ns(&self) -> Option<u64> {
        sum_ns(self.engines.values().map(|engine| &engine.load))
    }

    pub fn user_or_uid(&self) -> Option<String> {
        self.user.as_deref().map(String::from).or_else(|| Some(self.uid?.to_string()))
    }

    /// Its name, or else its id as runtimes shorten it.
    pub fn container(&self) -> Option<String> {
        let short_id = || Some(self.identity.container_id.as_ref()?.chars().take(12).collect());
        self.identity.container_name.clone().or_else(short_id)
    }

    pub fn is_estimate(&self) -> bool {
        self.sampled || self.source == Some(Source::Estimate)
    }
}

impl Load {
    pub fn is_estimate(&self) -> bool {
        self.sampled || self.source == Some(Source::Estimate)
    }
}

impl Jobs {
    pub fn mean_wait_ns(&self) -> Option<u64> {
        self.wait_ns?.checked_div(self.finished_jobs?)
    }
}

impl Snapshot {
    pub fn rfc3339_time(&self) -> Option<String> {
        self.time.and_then(format_time)
    }

    /// The time for people: the wall clock's, or else the trace's.
    pub fn moment(&self) -> String {
        self.rfc3339_time().unwrap_or_else(|| format!("{:.6} s", self.monotonic_ns as f64 / 1e9))
    }

    pub fn per_second(&self, count: Option<u64>) -> Option<f64> {
        count.filter(|_| self.interval_ns > 0).map(|n| n as f64 * 1e9 / self.interval_ns as f64)
    }
}

/// `None` outside the years that the format has.
pub(super) fn format_time(time: SystemTime) -> Option<String> {
    const YEAR_10000: u64 = 253_402_300_800;
    time.duration_since(SystemTime::UNIX_EPOCH)
        .ok()
        .filter(|since| since.as_secs() < YEAR_10000)?;
    Some(humantime::format_rfc3339_millis(time).to_string())
}

pub(super) fn rfc3339<S: Serializer>(
    time: &Option<SystemTime>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    time.and_then(format_time).serialize(serializer)
}
