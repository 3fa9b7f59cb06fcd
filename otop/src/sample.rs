//! The plain records that sources give to the model.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use otop_common::histogram::Histogram;
use serde::Serialize;

/// A name that is repeated at every tick, and so is cheap to copy.
pub type Text = Arc<str>;

/// Everything that was read at one tick.
#[derive(Clone, Debug)]
pub struct Sample {
    pub time: SystemTime,
    pub monotonic_ns: u64,
    pub devices: Vec<DeviceReading>,
    /// Every process that the other records mention.
    pub processes: Vec<ProcessReading>,
    pub clients: Vec<ClientReading>,
    pub rings: Vec<RingUsage>,
    pub calls: Vec<Calls>,
    pub coverage: Coverage,
    pub lost_events: u64,
    /// What the user should know about missing figures, a line each.
    pub notes: Vec<Text>,
}

impl Sample {
    pub fn empty(time: SystemTime, monotonic_ns: u64) -> Self {
        Self {
            time,
            monotonic_ns,
            devices: Vec::new(),
            processes: Vec::new(),
            clients: Vec::new(),
            rings: Vec::new(),
            calls: Vec::new(),
            coverage: Coverage::default(),
            lost_events: 0,
            notes: Vec::new(),
        }
    }
}

/// What was watched ever since the previous sample. Only there does no record
/// mean that nothing happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub scheduler: bool,
    /// The marks by which a driver tells a process's jobs from its own.
    pub marks: bool,
    pub calls: bool,
    /// No process's descriptors were hidden.
    pub all_processes: bool,
}

/// Pids are reused, so a process is its pid and its start time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProcessId {
    pub pid: u32,
    /// In clock ticks since boot, as in `/proc/PID/stat`.
    pub start: u64,
    /// The process is outside otop's pid namespace, and `pid` is the host's.
    pub outside: bool,
}

impl ProcessId {
    pub const KERNEL: Self = Self { pid: 0, start: 0, outside: false };
}

#[derive(Clone, Debug, Default)]
pub struct ProcessReading {
    pub id: ProcessId,
    pub name: Option<Text>,
    pub uid: Option<u32>,
    pub user: Option<Text>,
    pub exited: bool,
}

#[derive(Clone, Debug, Default)]
pub struct DeviceReading {
    /// The PCI address, or the platform device's name.
    pub id: Text,
    pub driver: Option<Text>,
    pub name: Option<Text>,
    pub suspended: bool,
    /// It has no memory of its own to speak of, and works from the system's.
    pub integrated: bool,
    /// The hardware's own figure for its load, at this moment.
    pub load_percent: Option<f64>,
    pub sensors: Sensors,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Sensors {
    pub memory_used_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    pub power_watts: Option<f64>,
    pub temperature_celsius: Option<f64>,
}

/// An open DRM file, as one of the processes that hold it sees it.
#[derive(Clone, Debug, Default)]
pub struct ClientReading {
    pub process: ProcessId,
    pub descriptor: u32,
    pub device: Text,
    pub info: Arc<ClientInfo>,
    pub freshness: Freshness,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Freshness {
    /// Read at this tick, or known not to have changed.
    #[default]
    Current,
    /// As `Current`, and opened since the previous tick: its counters began at 0.
    New,
    /// Left unread so that the device can sleep. The counters may have moved.
    Stale,
}

/// A DRM client's fdinfo. The counters run from its creation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientInfo {
    pub read_ns: u64,
    pub driver: Option<Text>,
    pub address: Option<Text>,
    pub id: Option<u64>,
    pub engines: BTreeMap<Text, EngineCounters>,
    pub memory: BTreeMap<Text, Region>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EngineCounters {
    pub busy_ns: Option<u64>,
    pub cycles: Option<u64>,
    pub total_cycles: Option<u64>,
    pub max_hertz: Option<u64>,
    pub capacity: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Region {
    pub total_bytes: Option<u64>,
    pub resident_bytes: Option<u64>,
    pub shared_bytes: Option<u64>,
    pub active_bytes: Option<u64>,
    pub purgeable_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Submitter {
    /// `marked`: the driver said that the process itself asked for the work.
    Process {
        id: ProcessId,
        marked: bool,
    },
    Kernel,
    /// The jobs were queued before the watch began.
    Unknown,
}

/// What one submitter did on one ring since the previous sample.
#[derive(Clone, Debug)]
pub struct RingUsage {
    pub submitter: Submitter,
    pub device: Text,
    /// Tells rings of one name apart.
    pub ring_id: u64,
    pub ring: Text,
    /// Includes this interval's part of a job that is still executing.
    pub busy_ns: u64,
    pub jobs: JobTotals,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobTotals {
    pub submitted: u64,
    pub finished: u64,
    /// From queued to started, summed over the finished jobs.
    pub wait_ns: u64,
    /// From queued to done, of the finished jobs.
    pub latency: Histogram,
}

impl JobTotals {
    pub fn add(&mut self, other: &Self) {
        self.submitted = self.submitted.saturating_add(other.submitted);
        self.finished = self.finished.saturating_add(other.finished);
        self.wait_ns = self.wait_ns.saturating_add(other.wait_ns);
        self.latency.add(&other.latency);
    }
}

/// A process called into one DRM file since the previous sample.
#[derive(Clone, Debug)]
pub struct Calls {
    pub process: ProcessId,
    pub device: Text,
    pub driver: Text,
    /// The driver's own ioctls by number, and how often each was seen.
    pub counts: Vec<(u8, u32)>,
}
