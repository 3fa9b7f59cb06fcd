//! The events that the probes send while otop follows frames, and the offsets that they need.
//!
//! The messages about one commit all have the same time, and come in this order: [`ScreenSeen`]
//! if it is due, a [`ScreenCommitted`] for each screen, and then each [`PlaneCommitted`] with its
//! [`PlaneFence`]s. A [`FlipSeen`] follows when a screen shows the frame.

use bytemuck::{Pod, Zeroable};

use crate::maps::{FenceId, Name, ProcessKey};
use crate::message::Payload;

/// Identifies a display controller.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct ScreenKey {
    /// Its card's minor number, as in `card0`.
    pub card: u32,
    /// Its index on that card.
    pub crtc: u32,
}

/// Describes a screen that is on.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ScreenSeen {
    pub screen: ScreenKey,
    pub mode: Mode,
    pub device: Name,
    /// The connector's name. It is empty in the description that comes with a commit.
    pub connector: [u8; 32],
}

impl Payload for ScreenSeen {
    const TAG: u64 = 8;
}

/// The fields of a `drm_display_mode` that decide how long a refresh takes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Mode {
    pub clock_khz: u32,
    pub total_width: u32,
    pub total_height: u32,
    pub flags: u32,
}

/// A commit changes a screen. A flag is non-zero if it is set.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ScreenCommitted {
    pub screen: ScreenKey,
    pub process: ProcessKey,
    /// The address of the event that the kernel sends at the flip, or 0 if it will send none.
    pub event: u64,
    /// The addresses of the screen's state before and after. Each commit begins with the state that
    /// the previous one left, so these show whether a commit was missed.
    pub old_state: u64,
    pub new_state: u64,
    pub is_on: u16,
    pub is_modeset: u16,
    pub is_tearing: u16,
    pub is_variable: u16,
}

impl Payload for ScreenCommitted {
    const TAG: u64 = 9;
}

/// The latest commit to a screen includes a plane, which is one layer of its picture.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PlaneCommitted {
    pub screen: ScreenKey,
    /// Non-zero if the plane is the mouse pointer's.
    pub is_cursor: u32,
    /// Non-zero if it gets another buffer than it had.
    pub has_new_buffer: u32,
}

impl Payload for PlaneCommitted {
    const TAG: u64 = 10;
}

/// A plain fence of the buffer in a screen's latest [`PlaneCommitted`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PlaneFence {
    pub screen: ScreenKey,
    pub fence: FenceId,
    /// When it was signalled. If this is 0, a `FenceSignalled` will follow.
    pub signalled_ns: u64,
}

impl Payload for PlaneFence {
    const TAG: u64 = 11;
}

/// The kernel reports that a screen shows a commit.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FlipSeen {
    pub screen: ScreenKey,
    /// As in [`ScreenCommitted`].
    pub event: u64,
    /// When the kernel sent that event. The message's own time is the later of this and the next.
    pub reported_ns: u64,
    /// The time of the screen's latest vblank, or 0 if the driver does not say.
    pub vblank_ns: u64,
    /// The kernel's running count of the screen's vblanks, or 0 if the driver keeps none.
    pub vblank: u64,
}

impl Payload for FlipSeen {
    const TAG: u64 = 12;
}

/// The CPU scheduler's totals for a thread that submits or commits, and for its main thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CpuTimesRead {
    pub process: ProcessKey,
    /// The thread's id in the initial pid namespace, which is the host's.
    pub tid: u32,
    /// Non-zero if the kernel counts how long threads wait for a CPU.
    pub counts_waits: u32,
    pub thread: CpuTimes,
    pub main_thread: CpuTimes,
}

impl Payload for CpuTimesRead {
    const TAG: u64 = 13;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CpuTimes {
    pub ran_ns: u64,
    pub waited_ns: u64,
}

/// Screens and commits. Each figure is a byte offset, unless its comment says otherwise.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct FrameLayout {
    /// `drm_atomic_commit.dev`. Older kernels call that struct `drm_atomic_state`.
    pub commit_drm: u32,
    /// `drm_atomic_commit.crtcs`
    pub commit_crtcs: u32,
    /// `drm_atomic_commit.planes`
    pub commit_planes: u32,
    /// `__drm_crtcs_state`
    pub crtc_change: ChangeLayout,
    /// `__drm_planes_state`
    pub plane_change: ChangeLayout,
    /// `drm_device.primary`
    pub drm_primary: u32,
    /// `drm_minor.index`
    pub minor_index: u32,
    /// `drm_device.mode_config.num_crtc`
    pub drm_crtc_count: u32,
    /// `drm_device.vblank`
    pub drm_vblanks: u32,
    /// Not an offset, but the size of a `drm_vblank_crtc`.
    pub vblank_size: u32,
    /// `drm_vblank_crtc.count`
    pub vblank_count: u32,
    /// `drm_vblank_crtc.time`
    pub vblank_time: u32,
    /// `drm_crtc.index`
    pub crtc_index: u32,
    /// `drm_crtc.state`
    pub crtc_state: u32,
    /// `drm_crtc_state.active`
    pub state_active: u32,
    /// `drm_crtc_state.self_refresh_active`
    pub state_self_refresh: u32,
    /// The byte of a `drm_crtc_state` that has the bit `mode_changed`.
    pub state_changes: u32,
    /// Not an offset, but the bits of that byte that make a commit a modeset.
    pub modeset_mask: u32,
    /// `drm_crtc_state.no_vblank`, which is a bit field on some kernels.
    pub state_no_vblank: u32,
    /// Not an offset, but its bit in that byte.
    pub no_vblank_mask: u32,
    /// `drm_crtc_state.async_flip`
    pub state_async: u32,
    /// `drm_crtc_state.vrr_enabled`
    pub state_variable: u32,
    /// `drm_crtc_state.plane_mask`
    pub state_planes: u32,
    /// `drm_crtc_state.event`
    pub state_event: u32,
    /// `drm_crtc_state.commit`
    pub state_commit: u32,
    /// `drm_crtc_state.adjusted_mode.clock`
    pub mode_clock: u32,
    /// `drm_crtc_state.adjusted_mode.htotal`
    pub mode_width: u32,
    /// `drm_crtc_state.adjusted_mode.vtotal`
    pub mode_height: u32,
    /// `drm_crtc_state.adjusted_mode.flags`
    pub mode_flags: u32,
    /// `drm_plane.type`
    pub plane_type: u32,
    /// `drm_plane_state.crtc`
    pub plane_crtc: u32,
    /// `drm_plane_state.fb`
    pub plane_framebuffer: u32,
    /// `drm_plane_state.fence`
    pub plane_fence: u32,
    /// `drm_framebuffer.obj`, whose first entry is the buffer with the picture.
    pub framebuffer_buffer: u32,
    /// `drm_gem_object.resv`
    pub buffer_reservation: u32,
    /// `drm_connector.dev`
    pub connector_drm: u32,
    /// `drm_connector.name`
    pub connector_name: u32,
    /// `drm_connector.state`
    pub connector_state: u32,
    /// `drm_connector_state.crtc`
    pub connector_crtc: u32,
    /// `device.driver_data`
    pub device_data: u32,
    /// `drm_pending_vblank_event.base.file_priv`
    pub event_file: u32,
    /// `drm_pending_vblank_event.event.vbl`
    pub event_report: u32,
    /// `task_struct.se.sum_exec_runtime`
    pub task_ran: u32,
    /// `task_struct.sched_info.run_delay`, or 0 if the kernel does not count that.
    pub task_waited: u32,
}

/// An entry of a commit's array of CRTCs or planes. It says how the commit changes one of them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct ChangeLayout {
    /// Not an offset, but the entry's size.
    pub size: u32,
    /// `ptr`, which is the CRTC or the plane.
    pub object: u32,
    /// `old_state`
    pub old_state: u32,
    /// `new_state`
    pub new_state: u32,
}
