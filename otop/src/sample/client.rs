//! A process's use of a device, as the device's driver tells it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ProcessId, Text};

/// An open DRM file, as one of the processes that hold it sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientReading {
    pub process: ProcessId,
    pub descriptor: u32,
    pub device: Text,
    pub info: Arc<ClientInfo>,
    pub freshness: Freshness,
    /// Left unread because eBPF has its engine time. The counters of the engines that
    /// eBPF times may have moved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resting: bool,
    /// The file is closed, and these are its last totals. `process` closed it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    /// Read at this tick, or known not to have changed.
    #[default]
    Current,
    /// As `Current`, and opened since the previous tick: its counters began at 0.
    New,
    /// Left unread so that the device can sleep, or because its driver does not answer. The counters may have moved.
    Stale,
}

/// A DRM client's fdinfo. The counters run from its creation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientInfo {
    pub read_ns: u64,
    pub driver: Option<Text>,
    pub address: Option<Text>,
    pub id: Option<u64>,
    pub engines: BTreeMap<Text, EngineCounters>,
    pub memory: BTreeMap<Text, Region>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineCounters {
    pub busy_ns: Option<u64>,
    pub cycles: Option<u64>,
    pub total_cycles: Option<u64>,
    pub max_hertz: Option<u64>,
    pub capacity: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Region {
    pub total_bytes: Option<u64>,
    pub resident_bytes: Option<u64>,
    pub shared_bytes: Option<u64>,
    pub active_bytes: Option<u64>,
    pub purgeable_bytes: Option<u64>,
}

/// A process that works on a device outside DRM: through CUDA, NVIDIA's
/// graphics stack or ROCm.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ContextReading {
    pub process: ProcessId,
    pub device: Text,
    pub kind: Kind,
    pub memory_bytes: Option<u64>,
    /// By engine. `None` where nothing measures it.
    pub sampled_percent: Option<BTreeMap<Text, f64>>,
    /// ROCm's queues, whose work no source can time.
    pub queues: Option<u32>,
    pub gpu_instance: Option<u32>,
    /// How long ROCm has had its queues stopped so far.
    pub evicted_ns: Option<u64>,
    /// Where its process is dead: the orphans that still have the driver open.
    pub heirs: Option<Vec<ProcessId>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    #[default]
    Compute,
    Graphics,
    Both,
    Mps,
}
