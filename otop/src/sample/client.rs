//! A process's use of a device, as the device's driver tells it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ProcessId, Text};

/// An open DRM file, as one of the processes that hold it sees it.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientReading {
    pub process: ProcessId,
    pub descriptor: u32,
    pub device: Text,
    pub info: Arc<ClientInfo>,
    pub freshness: Freshness,
    /// otop left it unread, because eBPF measures its engine time. The counters of the
    /// engines that eBPF times may have moved since `info` was read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resting: bool,
    /// `process` has closed the file, and these are its last totals.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
}

/// Whether a client's counters are up to date.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    /// They were read at this tick, or are known not to have changed.
    #[default]
    Current,
    /// They are current, and began at 0 because the file was opened since the previous tick.
    New,
    /// They may have moved. otop left them unread so that the device can sleep, or because
    /// its driver does not answer.
    Stale,
}

/// A DRM client's fdinfo. The counters run from the client's creation.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientInfo {
    pub read_ns: u64,
    pub driver: Option<Text>,
    /// The device's PCI address.
    pub address: Option<Text>,
    /// Descriptors that refer to the same open file have the same id.
    pub id: Option<u64>,
    pub engines: BTreeMap<Text, EngineCounters>,
    pub memory: BTreeMap<Text, Region>,
}

/// A client's use of one engine. Some drivers count nanoseconds, and others cycles.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineCounters {
    pub busy_ns: Option<u64>,
    pub cycles: Option<u64>,
    /// The cycles that have passed, whether or not the client was busy.
    pub total_cycles: Option<u64>,
    pub max_hertz: Option<u64>,
    /// How many identical units the engine has.
    pub capacity: Option<u64>,
}

/// The buffers that a process has in one region of memory, such as `vram` or `gtt`.
///
/// The figures are the driver's own. Each is `None` if the driver does not report it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Region {
    /// The bytes of all the buffers, whether they are resident or not.
    pub total_bytes: Option<u64>,
    /// The bytes of the buffers that are in the region at present.
    pub resident_bytes: Option<u64>,
    /// The bytes of the buffers that are shared with another client.
    pub shared_bytes: Option<u64>,
    /// The bytes of the buffers that an engine is using.
    pub active_bytes: Option<u64>,
    /// The bytes of the resident buffers that the driver may discard.
    pub purgeable_bytes: Option<u64>,
}

/// A process that works on a device outside DRM: through CUDA, NVIDIA's
/// graphics stack or ROCm.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ContextReading {
    pub process: ProcessId,
    pub device: Text,
    pub kind: Kind,
    pub memory_bytes: Option<u64>,
    /// Its load on each engine, or `None` if nothing measures that.
    pub sampled_percent: Option<BTreeMap<Text, f64>>,
    /// How many ROCm queues it has. No source can time their work.
    pub queues: Option<u32>,
    /// The MIG instance that it runs on.
    pub gpu_instance: Option<u32>,
    /// How long ROCm has had its queues stopped so far.
    pub evicted_ns: Option<u64>,
    /// If its process is dead, these are the orphans that still have the driver open.
    pub heirs: Option<Vec<ProcessId>>,
}

/// What a process uses a device for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// It computes.
    #[default]
    Compute,
    /// It draws.
    Graphics,
    /// It computes and draws.
    Both,
    /// It computes through NVIDIA's Multi-Process Service.
    Mps,
}
