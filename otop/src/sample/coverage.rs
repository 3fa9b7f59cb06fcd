//! What was being watched while a sample was taken.

use serde::{Deserialize, Serialize};

/// Which probes were attached for the whole of an interval. Where one was not, a missing
/// record means unknown, not zero.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// The jobs of the kernel's DRM scheduler.
    pub scheduler: bool,
    /// AMD's own amdgpu brings a second scheduler, and the probes reach only one of the two.
    /// Here they watched AMD's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_amdgpu: bool,
    /// There are two schedulers, and the probes watched the kernel's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_amdgpu: bool,
    /// The marks by which a driver tells a process's jobs from its own.
    pub marks: bool,
    /// The calls that processes make into DRM files.
    pub calls: bool,
    /// No process's descriptors were hidden from otop.
    pub all_processes: bool,
    /// The sample is from a trace that shows jobs, but not their ends.
    pub untimed: bool,
    /// i915's requests, and the waits for them.
    pub requests: bool,
    /// Every call into CUDA and HIP.
    pub api: bool,
    /// The calls that processes make into NVIDIA's driver.
    #[serde(skip)]
    pub nvidia_calls: bool,
    /// The error reports of NVIDIA's driver.
    #[serde(skip)]
    pub xids: bool,
    #[serde(skip)]
    pub kernel_log: bool,
    /// The timeline has every job. Only a live sample says so.
    #[serde(skip)]
    pub jobs: bool,
}

impl Coverage {
    /// The coverage of two intervals taken as one. Something was watched only if it was in
    /// both, and a limitation of either applies to the whole.
    pub fn and(self, other: Self) -> Self {
        Self {
            scheduler: self.scheduler && other.scheduler,
            only_amdgpu: self.only_amdgpu || other.only_amdgpu,
            without_amdgpu: self.without_amdgpu || other.without_amdgpu,
            marks: self.marks && other.marks,
            calls: self.calls && other.calls,
            all_processes: self.all_processes && other.all_processes,
            untimed: self.untimed || other.untimed,
            requests: self.requests && other.requests,
            api: self.api && other.api,
            nvidia_calls: self.nvidia_calls && other.nvidia_calls,
            xids: self.xids && other.xids,
            kernel_log: self.kernel_log && other.kernel_log,
            jobs: self.jobs && other.jobs,
        }
    }
}
