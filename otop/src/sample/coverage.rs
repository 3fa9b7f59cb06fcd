//! What was being watched while a sample was taken.

use serde::{Deserialize, Serialize};

/// What otop watched for the whole of an interval.
///
/// Where something was not watched, a missing record means unknown, not zero.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// Whether the jobs of the kernel's DRM scheduler were watched.
    pub scheduler: bool,
    /// Whether the machine had two schedulers, and only amdgpu's was watched. The amdgpu that AMD
    /// ships separately has its own copy of the scheduler, and the probes reach only one of the
    /// two.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_amdgpu: bool,
    /// Whether the machine had two schedulers, and only the kernel's was watched.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_amdgpu: bool,
    /// Whether otop watched the driver's event that marks a job as requested by a process, as
    /// opposed to the driver's own work. This has nothing to do with a user's
    /// [`Mark`](super::Mark).
    pub marks: bool,
    /// Whether the calls that processes make into DRM files were watched.
    pub calls: bool,
    /// Whether otop could see the descriptors of every process.
    pub all_processes: bool,
    /// Whether the interval is from a trace that shows jobs, but not their ends.
    pub untimed: bool,
    /// Whether i915's requests, and the waits for them, were watched.
    pub requests: bool,
    /// Whether the interval is from a trace that has i915's requests, but not the waits for them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_request_waits: bool,
    /// Whether the screens' commits and flips were watched.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub frames: bool,
    /// Whether every call into CUDA and HIP was watched.
    pub api: bool,
    /// Whether a command's CUDA kernels were traced, and none is known to be missing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kernels: bool,
    /// Whether the calls that processes make into NVIDIA's driver were watched.
    #[serde(skip)]
    pub nvidia_calls: bool,
    /// Whether the error reports of NVIDIA's driver were watched.
    #[serde(skip)]
    pub xids: bool,
    /// Whether the kernel's log was read.
    #[serde(skip)]
    pub kernel_log: bool,
    /// Whether every job was traced singly, and not only counted. Recordings do not store this, so
    /// only a live sample has it set.
    #[serde(skip)]
    pub jobs: bool,
}

impl Coverage {
    /// The coverage of two intervals taken as one. Something counts as watched only if it was
    /// watched in both intervals. A limitation of either interval applies to the whole.
    #[doc(hidden)]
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
            without_request_waits: self.without_request_waits || other.without_request_waits,
            frames: self.frames && other.frames,
            api: self.api && other.api,
            kernels: self.kernels && other.kernels,
            nvidia_calls: self.nvidia_calls && other.nvidia_calls,
            xids: self.xids && other.xids,
            kernel_log: self.kernel_log && other.kernel_log,
            jobs: self.jobs && other.jobs,
        }
    }
}
