//! What is read of a process: who it is, where it came from and what it uses.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Text;

/// Identifies a process. The kernel reuses pids, so the id includes the start time.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(default)]
pub struct ProcessId {
    /// Its pid, or 0 for the kernel's own work.
    pub pid: u32,
    /// When it started, in clock ticks since boot, as in `/proc/PID/stat`.
    pub start: u64,
    /// Whether it is outside otop's pid namespace or hidden from /proc. If so, `pid` is its pid on
    /// the host.
    pub outside: bool,
}

impl ProcessId {
    /// The stand-in to which the kernel's own work is charged.
    pub const KERNEL: Self = Self { pid: 0, start: 0, outside: false };
    pub(crate) const KERNEL_NAME: &str = "[kernel]";
}

/// One process at one tick.
#[doc(hidden)]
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
    /// The name of its parent, if that is known.
    pub parent_name: Option<Text>,
}

/// A process's command line, and the cgroup, container, pod or batch job that it is in.
///
/// These facts do not change, and so are not read at every tick. A field is `None` if it does not
/// apply to the process, or could not be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Identity {
    /// Its arguments with spaces between them, from the first 4,096 bytes of its command line.
    pub command: Option<String>,
    /// Its first argument alone, which may have spaces in it. Recordings do not store it.
    #[serde(skip)]
    pub(crate) program: Option<String>,
    /// Its pid in its own pid namespace, if that namespace is not otop's.
    pub namespace_pid: Option<u32>,
    /// The path of its cgroup, such as `/system.slice/backup.service`.
    pub cgroup: Option<String>,
    /// The name of the program that runs its container, such as `docker` or `lxc`.
    pub container_runtime: Option<String>,
    /// The id of its container.
    pub container_id: Option<String>,
    /// The name of its container, which is known for Docker and LXC.
    pub container_name: Option<String>,
    /// The UID of its Kubernetes pod.
    pub pod_uid: Option<String>,
    /// The name of its Kubernetes pod, as `namespace/name`.
    pub pod_name: Option<String>,
    /// The number of its Slurm job.
    pub slurm_job: Option<u64>,
    /// The name of its systemd unit. In a container that runs systemd, it is the container's unit.
    pub unit: Option<String>,
    /// The SLUID of its Slurm job, such as `s7B2MQXAYG4C00`, if the job's cgroup is named after it.
    pub slurm_sluid: Option<String>,
    /// The name, or else the id, of the outermost container around its own container.
    pub outer_container: Option<String>,
    /// The virtual machine that it runs: Proxmox's number or libvirt's name.
    pub virtual_machine: Option<String>,
}

impl Identity {
    /// The number of its Slurm job, or else the job's SLUID. Slurm's commands take either.
    pub(crate) fn slurm_job_or_sluid(&self) -> Option<String> {
        match self.slurm_job {
            Some(job) => Some(job.to_string()),
            None => self.slurm_sluid.clone(),
        }
    }
}

/// The figures of a process that are read at every tick. Each is `None` if it could not be read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vitals {
    /// The pid of its parent.
    pub parent_pid: Option<u32>,
    /// Whether it is a fork of a process that has ended.
    pub orphaned: Option<bool>,
    /// How many threads it has.
    pub threads: Option<u32>,
    /// How many nanoseconds ago it started.
    pub age_ns: Option<u64>,
    /// The bytes that it has resident in main memory.
    pub host_memory_bytes: Option<u64>,
    /// Its share of the machine's main memory, from 0 to 100.
    pub host_memory_percent: Option<f64>,
}

/// The host's load, and otop's own cost. The CPU times are running totals.
#[doc(hidden)]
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

/// A process whose CUDA kernels are among a sample's jobs. If it has none there, it ran none.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TracedProcess {
    pub process: ProcessId,
    /// Its place in a distributed job, by its environment.
    pub rank: Option<u32>,
}
