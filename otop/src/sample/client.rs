//! What a driver reports about each process that uses its device.
//!
//! A DRM driver reports through fdinfo, which gives a [`ClientReading`]. NVML and KFD have lists of
//! processes, which give a [`ContextReading`].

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
    /// otop skipped reading the fdinfo at this tick, because a read can delay the client's
    /// submissions and eBPF measures its engine time anyway. So the counters in `info` may be out
    /// of date for the engines that eBPF times.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resting: bool,
    /// `process` has closed the file, and `info` has the client's final totals.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
    /// The device node that it was opened from, such as `renderD128`.
    #[serde(skip)]
    pub node: Option<Text>,
    /// The partition that the node belongs to, on an AMD GPU that is split.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
}

/// Whether a client's counters are up to date.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    /// They were read at this tick, or are known not to have changed.
    #[default]
    Current,
    /// They are current, and the file was opened after the previous tick. So all that they have
    /// counted belongs to this interval.
    New,
    /// They may be out of date. otop did not read them, either to let the device sleep or because
    /// the driver does not answer.
    Stale,
}

/// A DRM client's fdinfo. The counters run from the client's creation.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientInfo {
    /// When the fdinfo was read, on the monotonic clock.
    pub read_ns: u64,
    pub driver: Option<Text>,
    /// The device's PCI address.
    pub address: Option<Text>,
    /// Descriptors that refer to the same open file have the same id.
    pub id: Option<u64>,
    pub engines: BTreeMap<Text, EngineCounters>,
    pub memory: BTreeMap<Text, Region>,
    /// The bytes of the buffers that belong in VRAM, and are elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evicted_vram_bytes: Option<u64>,
}

/// A client's use of one engine. Some drivers count nanoseconds, and others cycles.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineCounters {
    pub busy_ns: Option<u64>,
    /// The cycles in which the engine worked for this client.
    pub cycles: Option<u64>,
    /// The cycles that have passed, whether or not the client was busy.
    pub total_cycles: Option<u64>,
    /// The engine's highest clock rate.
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
    /// The process's load on each engine, or `None` if nothing measures that.
    pub sampled_percent: Option<BTreeMap<Text, f64>>,
    /// How many ROCm queues the process has. No source can time their work.
    pub queues: Option<u32>,
    /// The MIG instance or the partition that the process runs on, if that is a single one.
    pub gpu_instance: Option<u32>,
    /// The total time so far for which ROCm has stopped the process's queues.
    pub evicted_ns: Option<u64>,
    /// If the process is dead, these are the orphaned forks that still have a compute driver open.
    /// Such a fork makes the driver keep the dead process's memory. This is `None` unless otop has
    /// searched for them.
    pub heirs: Option<Vec<ProcessId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm: Option<RocmReading>,
}

/// What only KFD says of a process on one GPU. The figures are sums over the GPU's partitions.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RocmReading {
    /// The partitions on which it has queues or memory. This is empty if the GPU is not split.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<u32>,
    /// The total time so far for which the copy engines have worked for it.
    pub copy_ns: Option<u64>,
    /// How many copy engines the GPU has.
    pub copy_engines: Option<u64>,
    /// How many compute units its waves filled at the moment of the reading.
    pub occupied_units: Option<u64>,
    /// How many compute units the GPU has.
    pub device_units: Option<u64>,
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
