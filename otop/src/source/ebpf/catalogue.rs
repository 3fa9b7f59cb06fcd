//! Every probe: where it goes, and what it is for.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use otop_common::maps::Relayed;

use super::schedulers::Scheduler::{Amds, Kernels};
use crate::source::files::read_text;

/// The part of the kernel that a probe needs. They are attached in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Core,
    Drm,
    Scheduler,
    Amdgpu,
    Kfd,
    UserQueues,
    I915,
    I915Totals,
    Xe,
    XeTotals,
    Nvidia,
    Xids,
}

pub const PARTS: [Part; 12] =
    [Core, Drm, Scheduler, Amdgpu, Kfd, UserQueues, I915, I915Totals, Xe, XeTotals, Nvidia, Xids];

#[derive(Clone, Copy)]
pub struct Probe {
    pub program: &'static str,
    pub name: &'static str,
    pub part: Part,
    /// Tracepoints or functions. The first that the kernel has is used, or else `all`.
    pub targets: &'static [&'static str],
    pub all: bool,
    pub gives: &'static str,
    /// It gets two spare programs where it can be preempted: see `relay.rs` in `otop-ebpf`.
    pub relayed: Option<Relayed>,
    /// The runs that the kernel skips are lost events.
    pub exact: bool,
}

const fn probe(
    program: &'static str,
    name: &'static str,
    part: Part,
    targets: &'static [&'static str],
    gives: &'static str,
) -> Probe {
    Probe { program, name, part, targets, all: false, gives, relayed: None, exact: false }
}

impl Probe {
    const fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    const fn relayed(self, event: Relayed) -> Self {
        Self { relayed: Some(event), ..self }
    }

    /// A fence signals under its spinlock.
    pub fn runs_under_a_spinlock(&self) -> bool {
        self.targets == SIGNAL
    }

    const fn on_all(self) -> Self {
        Self { all: true, ..self }
    }
}

pub const QUEUE: &[&str] = &["drm_sched_job_queue", "drm_sched_job"];
const SIGNAL: &[&str] = &["dma_fence_signaled"];
const SYNCOBJ_WAITS: &[&str] = &["drm_syncobj_wait_ioctl", "drm_syncobj_timeline_wait_ioctl"];
pub const FENCE_NAMES: &str = "fence_name";
pub const MARKS: &str = "job_mark";
pub const TIMEOUTS: &str = "job_timeout";

use Part::*;

/// Attached for as long as otop runs.
#[rustfmt::skip]
pub const PROBES: &[Probe] = &[
    probe("process_exec", "process-exec", Core, &["sched_process_exec"], "names after exec"),
    probe("process_rename", "process-rename", Core, &["task_rename"], "changed names"),
    probe("process_exit", "process-exit", Core, &["sched_process_exit"], "exits"),
    probe("file_open", "drm-open", Drm, &["drm_file_alloc"], "new clients"),
    probe("file_ioctl", "drm-ioctl", Drm, &["drm_ioctl"], "new clients and submit calls"),
    probe("job_queue", "job-queue", Scheduler, QUEUE, "job counts and owners").exact().relayed(Relayed::Queue),
    probe("job_run", "job-run", Scheduler, &["drm_sched_job_run", "drm_run_job"], "the earliest start of each job").relayed(Relayed::Run),
    probe("job_signal", "job-signal", Scheduler, SIGNAL, "exact engine times and waits").exact().relayed(Relayed::JobSignal),
    probe("job_done", "job-done", Scheduler, &["drm_sched_job_done", "drm_sched_process_job"], "the ends of jobs from before otop"),
    probe(MARKS, "amdgpu-submit", Amdgpu, &["amdgpu_cs_ioctl"], "amdgpu's [kernel] row").exact(),
    probe("kfd_open", "kfd-open", Kfd, &["kfd_open"], "ROCm's brief processes"),
    probe("kfd_ioctl", "kfd-ioctl", Kfd, &["kfd_ioctl"], "ROCm's brief processes"),
    probe("request_signalled", "user-queue-signal", UserQueues, SIGNAL, "the latency of user queues"),
    probe("user_queue", "user-queue-fence", UserQueues, &["amdgpu_userq_emit_fence"], "the jobs of user queues").exact().relayed(Relayed::UserQueue),
    probe("request_signalled", "i915-signal", I915, SIGNAL, "i915's latency"),
    probe("i915_retire", "i915-retire", I915, &["i915_request_retire"], "i915's latency"),
    probe("i915_add", "i915-submit", I915, &["i915_request_add"], "i915's job counts").exact().relayed(Relayed::I915Request),
    probe("i915_wait_end", "i915-wait-end", I915, &["i915_request_wait_end"], "CPU waits on i915"),
    probe("i915_wait_begin", "i915-wait", I915, &["i915_request_wait_begin"], "CPU waits on i915"),
    probe("i915_free", "i915-client-free", I915Totals, &["__i915_drm_client_free"], "the engine time of i915's brief processes"),
    probe("i915_close", "i915-client-close", I915Totals, &["i915_gem_context_close"], "the engine time of i915's brief processes"),
    probe("xe_get", "xe-client-get", XeTotals, &["xe_file_get"], "the engine time of xe's brief processes"),
    probe("xe_put", "xe-client-put", XeTotals, &["xe_file_put"], "the engine time of xe's brief processes"),
    probe("xe_close", "xe-client-close", XeTotals, &["xe_file_close"], "the engine time of xe's brief processes"),
    probe("xe_open", "xe-client-open", XeTotals, &["xe_file_open"], "the first engine time of xe's new processes"),
    probe("xe_exec", "xe-submit", Xe, &["xe_sched_job_exec"], "the engines of xe's jobs"),
    probe("nvidia_open", "nvidia-open", Nvidia, &["nvidia_open", "nvidia_close"], "NVIDIA's brief processes").on_all(),
    probe("nvidia_ioctl", "nvidia-ioctl", Nvidia, &["nvidia_unlocked_ioctl", "nvidia_frontend_unlocked_ioctl"], "fewer calls of NVML's process list"),
    probe("nvidia_xid", "nvidia-xid", Xids, &["nvidia_dev_xid"], "Xids without NVML"),
];

/// Attached while single jobs are traced. A wait's end is probed before its start.
#[rustfmt::skip]
pub const TRACING_PROBES: &[Probe] = &[
    probe("fence_signal", "fence-signal", Drm, SIGNAL, "the ends of dependencies").exact().relayed(Relayed::FenceSignal),
    probe(FENCE_NAMES, "fence-name", Drm, &["dma_fence/dma_fence_enable_signal", "dma_fence/dma_fence_signaled"], "the names of fences").on_all(),
    probe("wait_end", "fence-wait-end", Drm, &["dma_fence_wait_end"], "fence waits").relayed(Relayed::WaitEnd),
    probe("wait_start", "fence-wait", Drm, &["dma_fence_wait_start"], "fence waits").relayed(Relayed::WaitStart),
    probe("syncobj_return", "syncobj-wait-end", Drm, SYNCOBJ_WAITS, "syncobj waits").on_all(),
    probe("syncobj_wait", "syncobj-wait", Drm, SYNCOBJ_WAITS, "syncobj waits").on_all(),
    probe("syncobj_wake", "syncobj-wake", Drm, &["syncobj_wait_fence_func"], "what syncobj waits were for"),
    probe("vblank", "vblank", Drm, &["drm_vblank_event"], "vblanks").exact(),
    probe("job_dependencies", "job-dependency", Scheduler, QUEUE, "dependencies"),
    probe("job_blocked", "job-blocked", Scheduler, &["drm_sched_job_unschedulable", "drm_sched_job_wait_dep"], "drivers' own dependencies").exact().relayed(Relayed::Blocked),
    probe(TIMEOUTS, "job-timeout", Scheduler, &["drm_sched_job_timedout"], "timeouts"),
    probe("buffer_move", "amdgpu-move", Amdgpu, &["amdgpu_bo_move"], "evictions"),
    probe("wait_end", "i915-thread-wait-end", I915, &["i915_request_wait_end"], "fence waits").relayed(Relayed::WaitEnd),
    probe("wait_start", "i915-thread-wait", I915, &["i915_request_wait_begin"], "fence waits").relayed(Relayed::WaitStart),
    probe("xe_timeout", "xe-timeout", Xe, &["xe_sched_job_timedout"], "timeouts"),
];

impl Part {
    pub fn module(self) -> Option<&'static str> {
        match self {
            Core => None,
            Drm => Some("drm"),
            Scheduler if Amds.is_loaded() => Some(Amds.module()),
            Scheduler => Some(Kernels.module()),
            Amdgpu | Kfd | UserQueues => Some("amdgpu"),
            I915 | I915Totals => Some("i915"),
            Xe | XeTotals => Some("xe"),
            Nvidia | Xids => Some("nvidia"),
        }
    }

    /// It is not worth a try, or a mention, without its module.
    pub fn is_one_drivers(self) -> bool {
        self > Amdgpu
    }

    /// Only some builds of its driver have it.
    pub fn is_optional(self) -> bool {
        matches!(self, Kfd | UserQueues | Xids)
    }

    /// A tracepoint's module cannot be unloaded under it; a kprobe's can.
    pub fn can_vanish(self) -> bool {
        matches!(self, Drm | Kfd | I915Totals | XeTotals | Nvidia)
    }

    /// Changes whenever the module is loaded. `None` while it is absent, and
    /// also for some that are built in.
    pub fn incarnation(self) -> Option<u64> {
        Some(Path::new("/sys/module").join(self.module()?).metadata().ok()?.ino())
    }

    pub fn is_starting(self) -> bool {
        let state = |module| read_text(&Path::new("/sys/module").join(module).join("initstate"));
        self.module().is_some_and(|module| state(module).is_ok_and(|state| state != "live"))
    }

    pub fn among(self, probes: &'static [Probe]) -> impl Iterator<Item = &'static Probe> {
        probes.iter().filter(move |probe| probe.part == self)
    }
}
