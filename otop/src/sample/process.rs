//! Who a process is.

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
    /// In clock ticks since boot, as in `/proc/PID/stat`.
    pub start: u64,
    /// The process is outside otop's pid namespace, and `pid` is the host's.
    pub outside: bool,
}

impl ProcessId {
    pub const KERNEL: Self = Self { pid: 0, start: 0, outside: false };
    pub(crate) const KERNEL_NAME: &str = "[kernel]";
}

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
    /// All its threads' CPU time so far.
    pub cpu_ns: Option<u64>,
    pub lineage: Arc<Lineage>,
}

/// Where it came from, as of when it was first seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// Pids, from its parent up.
    pub ancestors: Vec<u32>,
    pub parent_name: Option<Text>,
}

/// What is read once.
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
    /// `namespace/name`
    pub pod_name: Option<String>,
    pub slurm_job: Option<u64>,
    pub unit: Option<String>,
}

/// What is read at every tick.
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
    pub cpu_ns: u64,
    pub resident_bytes: Option<u64>,
    /// In clock ticks, over all CPUs: busy, and busy or idle.
    pub host_cpu: Option<(u64, u64)>,
    /// In use, and all.
    pub host_memory_bytes: Option<(u64, u64)>,
}
