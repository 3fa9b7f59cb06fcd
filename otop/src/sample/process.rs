//! What is read of a process: who it is, where it came from and what it uses.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Text;

/// Pids are reused, so a process is its pid and its start time.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(default)]
pub struct ProcessId {
    pub pid: u32,
    /// When it started, in clock ticks since boot, as in `/proc/PID/stat`.
    pub start: u64,
    /// The process is outside otop's pid namespace, and `pid` is the host's.
    pub outside: bool,
}

impl ProcessId {
    /// The stand-in to which the kernel's own work is charged.
    pub const KERNEL: Self = Self { pid: 0, start: 0, outside: false };
    pub(crate) const KERNEL_NAME: &str = "[kernel]";
}

/// One process at one tick.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessReading {
    pub id: ProcessId,
    pub name: Option<Text>,
    pub uid: Option<u32>,
    pub user: Option<Text>,
    pub exited: bool,
    pub identity: Arc<Identity>,
    pub vitals: Vitals,
    /// The CPU time of all its threads so far.
    pub cpu_ns: Option<u64>,
    pub lineage: Arc<Lineage>,
}

/// Where a process came from, as of when otop first saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// The pids of its ancestors, beginning with its parent.
    pub ancestors: Vec<u32>,
    pub parent_name: Option<Text>,
}

/// The facts about a process that do not change, and so are not read at every tick.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Identity {
    /// Its arguments, with spaces between them.
    pub command: Option<String>,
    /// Its pid in its own namespace, where that is not otop's.
    pub namespace_pid: Option<u32>,
    pub cgroup: Option<String>,
    pub container_runtime: Option<String>,
    pub container_id: Option<String>,
    pub container_name: Option<String>,
    pub pod_uid: Option<String>,
    /// The Kubernetes pod, as `namespace/name`.
    pub pod_name: Option<String>,
    pub slurm_job: Option<u64>,
    /// The systemd unit.
    pub unit: Option<String>,
}

/// The figures of a process that are read at every tick.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vitals {
    pub parent_pid: Option<u32>,
    /// It is a fork of a process that has ended.
    pub orphaned: Option<bool>,
    pub threads: Option<u32>,
    pub age_ns: Option<u64>,
    pub host_memory_bytes: Option<u64>,
    pub host_memory_percent: Option<f64>,
}

/// The host's load, and otop's own cost. The times are sums so far.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Footprint {
    /// otop's own CPU time.
    pub cpu_ns: u64,
    /// otop's own memory.
    pub resident_bytes: Option<u64>,
    /// The clock ticks of all the host's CPUs, as `(busy, total)`.
    pub host_cpu: Option<(u64, u64)>,
    /// The host's memory, as `(used, total)`.
    pub host_memory_bytes: Option<(u64, u64)>,
}
