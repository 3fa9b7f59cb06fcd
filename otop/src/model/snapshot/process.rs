//! The figures of a process on one device in a snapshot. The model calls such an entry a row.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::{Jobs, Load, Source};
use crate::model::Api;
use crate::sample::{Identity, Kind, Lineage, ProcessId, Region, Text, Vitals};

/// Container runtimes show this many characters of an id.
const SHORT_ID_LENGTH: usize = 12;

/// One process on one device in one interval.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Process {
    /// Its pid and start time, which tell it from a later process with the same pid.
    #[serde(skip)]
    pub id: ProcessId,
    /// Its pid, or 0 for the kernel's own work.
    pub pid: u32,
    /// The name of its main thread, or `[kernel]`. `None` if it could not be read.
    pub name: Option<Text>,
    /// The id of its user. `None` if it could not be read, as in a trace.
    pub uid: Option<u32>,
    /// The name of its user. `None` if the user is not known or has no name.
    pub user: Option<Text>,
    /// The id of the device, or `unknown` if the process's calls name no GPU.
    pub device: Text,
    /// Whether it has ended.
    pub exited: bool,
    /// Whether `pid` is the process's number on the host, because the process is outside otop's pid
    /// namespace or hidden from /proc.
    pub host_pid: bool,
    /// The bytes that it has resident in the device's own memory, or in all regions on an
    /// integrated GPU. `None` if the driver does not tell.
    pub memory_bytes: Option<u64>,
    /// Whether it shares buffers with other clients. `memory_bytes` then counts each shared buffer
    /// at half its size.
    pub memory_is_estimate: bool,
    /// The driver's own figures for its memory, by the region's name, such as `vram` or `gtt`.
    pub memory_regions: BTreeMap<Text, Region>,
    /// The bytes of its buffers that belong in VRAM, and that the driver has put elsewhere. `None`
    /// if the driver does not tell, and only amdgpu does.
    pub evicted_vram_bytes: Option<u64>,
    /// The highest of its loads on the engines, from 0 to 100. `None` if nothing measures them.
    pub busy_percent: Option<f64>,
    /// Where `busy_percent` comes from. `None` if there is no such figure.
    pub source: Option<Source>,
    /// Whether `busy_percent` comes from the driver's spot checks, and not from measured time.
    pub sampled: bool,
    /// Its time on all engines so far, in nanoseconds. This is the larger of two figures: the
    /// fdinfo counters of its clients, and the time that otop has seen while watching. `None` if
    /// neither is known, or if the process has ROCm queues.
    pub total_busy_ns: Option<u64>,
    /// Whether some of `total_busy_ns` is sampled or estimated.
    pub total_is_estimate: bool,
    /// The device's power in watts, times the process's share of the device's engine time.
    /// `None` if either is not known.
    pub estimated_watts: Option<f64>,
    /// The energy in joules from `estimated_watts`, summed over the intervals that otop has
    /// watched. `None` if `estimated_watts` has never been known.
    pub estimated_joules: Option<f64>,
    /// Its jobs on all engines.
    #[serde(flatten)]
    pub jobs: Jobs,
    /// Where the count of its jobs comes from. [`Source::Estimate`] means that otop counted the
    /// calls that submit work, and not the jobs themselves. `None` if nothing was counted.
    pub jobs_source: Option<Source>,
    /// Its frames a second. `None` unless single jobs or frames were followed, and show that it
    /// draws frames. A process on several devices has this only on the one that it keeps busiest.
    pub fps: Option<f64>,
    /// Whether `fps` and `busy_per_frame_ns` are estimated from its jobs. They are exact if it
    /// commits frames to a screen, or if a screen shows its buffers directly.
    pub fps_is_estimate: bool,
    /// Its time on all engines for one frame, on average and in nanoseconds. `None` if it drew no
    /// frame, or if its frames or its time are not known.
    pub busy_per_frame_ns: Option<u64>,
    /// Its use of each engine, by the engine's name.
    pub engines: BTreeMap<Text, Engine>,
    /// The longest time for which one of its jobs in flight had been executing at the end of the
    /// interval, in nanoseconds. It is 0 if no job is known to be executing.
    #[serde(skip)]
    pub executing_ns: u64,
    /// Whether it computes, draws or does both. For a process with DRM clients, otop infers this
    /// from the engines that it has used. It is `None` until the process uses a graphics or compute
    /// engine.
    pub kind: Option<Kind>,
    /// For how many nanoseconds its threads waited for i915's requests, in the waits that ended
    /// in the interval. `None` on other drivers, or if those waits are not watched.
    pub cpu_wait_ns: Option<u64>,
    /// Its calls into CUDA or HIP. `None` unless those are watched, as with `--cuda`. A call names
    /// no GPU, so a process on several devices has this only on the device where it has the most
    /// memory.
    pub api: Option<Box<Api>>,
    /// The number of its MIG instance, or of its partition of an AMD GPU. `None` if it is in none,
    /// or in several.
    pub gpu_instance: Option<u32>,
    /// The partitions of an AMD GPU that it uses. The list is empty if the GPU is not split.
    pub partitions: Vec<u32>,
    /// How many ROCm queues it has. Nothing can time their work. `None` if it does not use ROCm,
    /// or if they could not be counted.
    pub queues: Option<u32>,
    /// How many compute units its ROCm work filled at one moment at the end of the interval. This
    /// is not a load, since one small kernel can keep a GPU busy. `None` if KFD does not tell.
    pub occupied_compute_units: Option<u64>,
    /// `occupied_compute_units` as a share of the GPU's compute units, from 0 to 100.
    pub occupancy_percent: Option<f64>,
    /// For how many nanoseconds of its life KFD has stopped its queues, as it does while its memory
    /// is evicted. `None` if it does not use ROCm.
    pub total_evicted_ns: Option<u64>,
    /// Its CPU load, where 100 is one CPU. `None` unless its CPU time is known at both ends of
    /// the interval.
    pub cpu_percent: Option<f64>,
    /// Its parent, threads, age and main memory.
    #[serde(flatten)]
    pub vitals: Vitals,
    /// Its command line, and the cgroup, container, pod or batch job that it is in.
    #[serde(flatten)]
    pub identity: Arc<Identity>,
    /// Its ancestors, as of when it was first seen.
    #[serde(skip)]
    pub lineage: Arc<Lineage>,
}

/// One process's use of one engine.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Engine {
    /// How busy the process kept the engine.
    #[serde(flatten)]
    pub load: Load,
    /// The process's jobs on the engine.
    #[serde(flatten)]
    pub jobs: Jobs,
}

impl Process {
    /// Its time on all engines in the interval, in nanoseconds. `None` if it has no engines,
    /// or if its time on any of them is not known.
    pub fn engine_time_ns(&self) -> Option<u64> {
        Load::total_ns(self.engines.values().map(|engine| engine.load))
    }

    /// Its user's name, or else the user's id as text. `None` if the user is not known.
    pub fn user_or_uid(&self) -> Option<String> {
        match &self.user {
            Some(user) => Some(user.to_string()),
            None => self.uid.map(|uid| uid.to_string()),
        }
    }

    /// Its container's name, or else the first 12 characters of the container's id. `None` if it
    /// is not known to be in a container.
    pub fn container(&self) -> Option<String> {
        if let Some(name) = &self.identity.container_name {
            return Some(name.clone());
        }
        let id = self.identity.container_id.as_ref()?;
        Some(id.chars().take(SHORT_ID_LENGTH).collect())
    }

    /// Whether `busy_percent` is sampled or estimated, and not measured.
    pub fn is_estimate(&self) -> bool {
        self.sampled || self.source == Some(Source::Estimate)
    }

    pub(crate) fn is_kernel(&self) -> bool {
        self.pid == ProcessId::KERNEL.pid
    }

    /// Whether it has ROCm queues. Nothing can time their work, so its figures then leave some work
    /// out.
    pub(crate) fn has_rocm_queues(&self) -> bool {
        self.queues.is_some_and(|queues| queues > 0)
    }

    /// Sets `busy_percent`, `source` and `sampled` from the engine on which its load is highest.
    pub(in crate::model) fn show_busiest_engine(&mut self) {
        let load = Load::busiest(self.engines.values().map(|engine| engine.load));
        self.busy_percent = load.busy_percent;
        self.source = load.source;
        self.sampled = load.sampled;
    }
}
