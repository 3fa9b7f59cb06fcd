//! The messages with which each driver reports trouble, as in Linux 6.1, 6.12 and 7.3 or in the
//! vendor's own driver.
//!
//! A pattern is the start of a message, in which `%` stands for any text. The first pattern that
//! fits gives the topic. Only the line that begins a reset is a `Reset`, because resets are
//! counted. Each pattern has a line in `tests/fixtures/kernel-log.txt`.

use super::{Pattern, Wordings};
use crate::sample::Topic::{Detail, Fault, Reset, Timeout, Wedged, Xid};

/// What DRM itself writes, for any driver.
pub const OF_DRM: &[Pattern] = &[
    (Timeout, "[CRTC:%flip_done timed out"),
    (Timeout, "flip_done timed out"),
    (Timeout, "hw_done timed out"),
    (Detail, "[%] commit wait timed out"),
    (Wedged, "device wedged, needs recovery"),
    (Detail, "device wedged, "),
];

pub const OF_DRIVERS: &[Wordings] = &[
    Wordings {
        drivers: &["amdgpu"],
        with_sender: &[
            (Fault, "[%] %page fault (src_id:"),
            (Fault, "GPU fault detected: "),
            (Fault, "VM fault (0x"),
            (Timeout, "MES might be in unrecoverable state"),
            (Timeout, "%Queue preemption failed for queue"),
            (Reset, "GPU reset begin!"),
            (Reset, "Starting % ring reset"),
            (Reset, "Starting % IP block soft reset"),
            (Reset, "queue id % is reset"),
            (Wedged, "device lost from bus!"),
            (Wedged, "VF is in an unrecoverable state"),
            (Detail, "Process % pid % thread "),
            (Detail, "in process % pid "),
            (Detail, "for process % pid "),
            (Detail, "Ring % reset "),
            (Detail, "GPU reset("),
            (Detail, "GPU recovery disabled"),
        ],
        anywhere: &[
            (Timeout, "ring % timeout, signaled seq="),
            (Timeout, "ring % timeout, last signaled seq="),
            (Timeout, "Waiting for fences timed out"),
            // A soft recovery ends the shaders of the job that hung, so the job is not forgiven.
            (Timeout, "ring % timeout, but soft recovered"),
            (Timeout, "MES% failed to respond to msg="),
            (Timeout, "qcm fence wait loop timeout expired"),
            (Timeout, "The cp might be in an unrecoverable state"),
            (Fault, "Illegal % in %command stream"),
            (Wedged, "GPU Recovery Failed"),
            (Detail, "Process information: process "),
            (Detail, "VRAM is lost"),
        ],
    },
    Wordings {
        drivers: &["radeon"],
        with_sender: &[
            (Timeout, "ring % stalled for more than"),
            (Timeout, "GPU lockup ("),
            (Fault, "GPU fault detected: "),
            (Reset, "GPU softreset: "),
            (Wedged, "GPU reset failed"),
            (Detail, "GPU reset succeed"),
        ],
        anywhere: &[(Fault, "VM fault (0x")],
    },
    Wordings {
        drivers: &["i915"],
        with_sender: &[
            (Timeout, "GPU HANG: "),
            // The driver resets the GPU to get rid of work that is no longer wanted.
            (Detail, "Resetting % for context closure"),
            (Detail, "Resetting % for request cancellation"),
            (Reset, "Resetting % for "),
            (Wedged, "Failed to reset chip"),
            (Wedged, "Failed to %initialize GPU%declaring it wedged"),
            (Wedged, "Failed to initialise HW following reset"),
            (Fault, "Fault errors on pipe"),
            (Fault, "[CRTC:%][PLANE:%] fault ("),
            (Detail, "% context reset due to GPU hang"),
            (Detail, "Engine reset failed on"),
        ],
        anywhere: &[(Timeout, "Fence expiration time out i915-")],
    },
    Wordings {
        drivers: &["xe"],
        with_sender: &[
            (Timeout, "Timedout job: "),
            (Fault, "Engine memory CAT error"),
            (Fault, "Memory CAT error"),
            (Fault, "Fault response: Unsuccessful"),
            (Fault, "[CRTC:%][PLANE:%] fault ("),
            (Reset, "Engine reset: "),
            (Reset, "reset started"),
            (Wedged, "CRITICAL: Xe has declared device % as wedged"),
            (Detail, "reset failed"),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["nouveau"],
        with_sender: &[
            (Timeout, "%: job timeout, channel % killed!"),
            (Timeout, "%: Generic job timeout"),
            (Timeout, "%: failed to idle channel"),
            (Timeout, "%: GPU lockup"),
            (Timeout, "%: core notifier timeout"),
            (Timeout, "%: base-%: timeout"),
            (Timeout, "%: wndw-%: timeout"),
            (Timeout, "fifo: SCHED_ERROR % [CTXSW_TIMEOUT]"),
            (Fault, "fifo: %fault %at % engine "),
            (Fault, "fb: trapped "),
            (Fault, "gr: TRAP ch "),
            (Fault, "gsp: mmu fault queued"),
            (Fault, "gsp: Xid:"),
            (Detail, "fifo: channel %: killed"),
            (Detail, "gsp: rc% engn:"),
            (Reset, "%: channel % killed!"),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["nvidia", "nvidia-drm", "nv_platform"],
        with_sender: &[],
        anywhere: &[
            (Xid, "NVRM: Xid ("),
            (Wedged, "NVRM: %GPU %fallen off the bus"),
            (Timeout, "[GPU ID %Flip event timeout"),
            (Timeout, "nvidia-modeset: ERROR: %Idling display engine timed out"),
        ],
    },
    Wordings {
        drivers: &["msm", "msm_dpu", "msm_mdp", "msm-mdss", "mdp4", "adreno"],
        with_sender: &[
            (Detail, "%: offending task: "),
            (Timeout, "%: hangcheck detected gpu lockup"),
            (Timeout, "%: preemption timed out"),
            (Reset, "%: hangcheck recover!"),
            (Fault, "gpu fault ring "),
            (Fault, "CP | HW fault"),
            (Fault, "CP %W FAULT pipe"),
        ],
        anywhere: &[
            (Fault, "*** gpu fault: "),
            (Fault, "GMU firmware fault"),
            (Timeout, "GMU watchdog expired"),
        ],
    },
    Wordings {
        drivers: &["kgsl-3d", "kgsl"],
        with_sender: &[
            (Timeout, "%]: gpu timeout ctx "),
            (Fault, "%]: gpu fault ctx "),
            (Fault, "%GPU PAGE FAULT: addr"),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["panfrost"],
        with_sender: &[
            (Timeout, "gpu sched timeout"),
            (Fault, "js fault, "),
            (Fault, "GPU Fault "),
            (Fault, "Unhandled Page fault in AS"),
            (Detail, "gpu % reset timed out"),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["panthor"],
        with_sender: &[
            (Timeout, "job timeout"),
            (Timeout, "CSG slot % progress timeout"),
            (Timeout, "CSG % update request timedout"),
            (Timeout, "FW ping timeout"),
            (Fault, "GPU Fault "),
            (Fault, "Unhandled Page fault in AS"),
            (Fault, "CSG slot % CS slot: "),
            (Wedged, "Failed to boot MCU after reset"),
            (Detail, "CS%: pid=%, comm="),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["v3d"],
        with_sender: &[
            (Reset, "Resetting GPU for hang"),
            (Fault, "MMU error from client"),
            (Fault, "GMP violation"),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["vc4-drm", "vc4"],
        with_sender: &[],
        anywhere: &[(Reset, "Resetting GPU.")],
    },
    Wordings {
        drivers: &["powervr", "imagination"],
        with_sender: &[
            (Timeout, "Job timeout"),
            (Timeout, "Safety event: Watchdog timeout"),
            (Fault, "Safety event: FW fault"),
            (Fault, "Page fault occurred"),
            (Reset, "FW stalled, trying hard reset"),
            (Reset, "Received context reset notification"),
            (Wedged, "GPU device lost"),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["asahi"],
        with_sender: &[
            (Timeout, "** GPU timeout"),
            (Timeout, "%Job timed out on the DRM scheduler"),
            (Fault, "GPU fault"),
            (Reset, "Attempting recovery"),
            (Wedged, "GPU firmware crashed"),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["amdxdna", "amdxdna_accel_driver"],
        with_sender: &[(Timeout, "%: TDR timeout detected"), (Fault, "%: Row: %, Col: %, module ")],
        anywhere: &[],
    },
    Wordings {
        drivers: &["intel_vpu"],
        with_sender: &[
            (Timeout, "%(): Job timeout detected"),
            (Timeout, "%(): WDT % timeout detected"),
            (Timeout, "%(): Recovery triggered by TDR"),
            (Timeout, "%(): Recovery triggered by % timeout"),
            (Fault, "%(): MMU EVTQ: "),
            (Reset, "%(): Recovering the NPU"),
            (Reset, "%(): Engine reset performed"),
            (Detail, "%(): Recovery triggered by "),
        ],
        anywhere: &[],
    },
    Wordings {
        drivers: &["etnaviv", "etnaviv-gpu"],
        with_sender: &[(Reset, "recover hung GPU!"), (Fault, "MMU fault status")],
        anywhere: &[],
    },
    Wordings {
        drivers: &["lima"],
        with_sender: &[(Fault, "%mmu% page fault at"), (Fault, "% error irq state=")],
        anywhere: &[
            (Timeout, "lima job timeout"),
            (Timeout, "gp job timeout"),
            (Timeout, "pp job timeout"),
        ],
    },
    Wordings {
        drivers: &["gk20a", "nvgpu"],
        with_sender: &[],
        anywhere: &[
            (Timeout, "nvgpu: %[ERR]  Job on channel % timed out"),
            (Timeout, "nvgpu: %[ERR]  error notifier set to 8 for"),
            (Fault, "nvgpu: %[ERR]  error notifier set to 13 for"),
            (Fault, "nvgpu: %[ERR]  error notifier set to 31 for"),
            (Fault, "nvgpu: %[ERR]  [MMU FAULT] mmu engine id"),
        ],
    },
    Wordings {
        drivers: &["mali"],
        with_sender: &[
            (Timeout, "JS: Job Hard-Stopped"),
            (Fault, "Unhandled Page fault in AS"),
            (Fault, "t6xx: GPU fault "),
            (Reset, "Resetting GPU ("),
        ],
        anywhere: &[],
    },
];
