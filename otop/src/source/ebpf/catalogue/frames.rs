//! The probes that are attached only while single jobs are traced and a screen is on.

use super::{COMMIT_FUNCTION, COMMIT_PROGRAM, JOB_QUEUED, Probe, ProbeGroup, Targets};

/// The programs without which frames cannot be followed.
pub const VITAL_FOR_FRAMES: [&str; 2] = ["frame_flip", COMMIT_PROGRAM];
/// The programs on a feature that older kernels lack. Their checks say "off" and not "failed".
pub const EVENTFD_PROGRAMS: [&str; 2] = ["eventfd_checked", "eventfd_asked"];

/// The probes of one group are attached in this order. The probe on flips is attached before the
/// probe on commits. Otherwise a frame could be seen to start and never to be shown.
pub const FRAME_PROBES: &[Probe] = &[
    Probe {
        name: "frame-flip",
        gives: "the times of frames",
        group: ProbeGroup::Drm,
        program: "frame_flip",
        targets: Targets::FirstOf(&["drm_vblank_event_delivered"]),
        relayed: None,
        // A commit that is never shown is counted instead, by `events/frames.rs`.
        skips_are_losses: false,
    },
    Probe {
        name: "frame-at-once",
        gives: "frames that wait for no vblank",
        group: ProbeGroup::Drm,
        program: "frame_at_once",
        targets: Targets::FirstOf(&["drm_send_event_locked"]),
        relayed: None,
        skips_are_losses: false,
    },
    Probe {
        name: "frame-commit",
        gives: "frames",
        group: ProbeGroup::Drm,
        program: COMMIT_PROGRAM,
        targets: Targets::FirstOf(COMMIT_FUNCTION),
        relayed: None,
        // `events/frames.rs` counts these, because it also finds those that the kernel does not.
        skips_are_losses: false,
    },
    Probe {
        name: "screen-at-rest",
        gives: "screens' names, and screens at rest",
        group: ProbeGroup::Drm,
        program: "screen_at_rest",
        targets: Targets::FirstOf(&["dpms_show"]),
        relayed: None,
        skips_are_losses: false,
    },
    Probe {
        name: "sync-file-poll",
        gives: "waits for sync files",
        group: ProbeGroup::Drm,
        program: "sync_file_polled",
        targets: Targets::FirstOf(&["sync_file_poll"]),
        relayed: None,
        skips_are_losses: false,
    },
    Probe {
        name: "buffer-poll",
        gives: "waits for shared buffers",
        group: ProbeGroup::Drm,
        program: "buffer_polled",
        targets: Targets::FirstOf(&["dma_buf_poll"]),
        relayed: None,
        skips_are_losses: false,
    },
    Probe {
        name: "eventfd-fence",
        gives: "waits for eventfds",
        group: ProbeGroup::Drm,
        program: EVENTFD_PROGRAMS[0],
        targets: Targets::FirstOf(&[
            "syncobj_eventfd_entry_func",
            "syncobj_eventfd_entry_func.isra.0",
        ]),
        relayed: None,
        skips_are_losses: false,
    },
    Probe {
        name: "eventfd-wait",
        gives: "waits for eventfds",
        group: ProbeGroup::Drm,
        program: EVENTFD_PROGRAMS[1],
        targets: Targets::FirstOf(&["drm_syncobj_eventfd_ioctl"]),
        relayed: None,
        skips_are_losses: false,
    },
    Probe {
        name: "job-cpu-time",
        gives: "the CPU time between jobs",
        group: ProbeGroup::Scheduler,
        program: "submitter_times",
        targets: Targets::FirstOf(JOB_QUEUED),
        relayed: None,
        skips_are_losses: false,
    },
    Probe {
        name: "user-queue-cpu-time",
        gives: "the CPU time between jobs",
        group: ProbeGroup::UserQueues,
        program: "submitter_times",
        targets: Targets::FirstOf(&["amdgpu_userq_emit_fence"]),
        relayed: None,
        skips_are_losses: false,
    },
    Probe {
        name: "i915-cpu-time",
        gives: "the CPU time between jobs",
        group: ProbeGroup::I915,
        program: "submitter_times",
        targets: Targets::FirstOf(&["i915_request_add"]),
        relayed: None,
        skips_are_losses: false,
    },
];
