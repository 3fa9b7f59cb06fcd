//! Where this kernel keeps the fields that the probes read.

use bytemuck::{Pod, Zeroable};

/// Byte offsets, in groups that become known as their modules load.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Layout {
    pub core: CoreLayout,
    pub drm: DrmLayout,
    pub scheduler: SchedulerLayout,
    /// Non-zero on arm64, where a kprobe finds its arguments in other registers.
    pub arm64: u32,
    /// The inode of the pid namespace whose process ids user space sees.
    pub pid_namespace: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct CoreLayout {
    pub task_leader: u32,
    pub task_tgid: u32,
    pub task_start: u32,
    pub task_comm: u32,
    pub task_flags: u32,
    pub task_signal: u32,
    pub task_pid: u32,
    pub signal_live: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub namespace_inode: u32,
    pub device_name: u32,
    /// A `dma_fence`'s context, which its seqno follows.
    pub fence_id: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct DrmLayout {
    pub file_private: u32,
    pub file_minor: u32,
    pub minor_drm: u32,
    pub drm_device: u32,
    pub drm_driver: u32,
    pub driver_name: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct SchedulerLayout {
    pub job_scheduler: u32,
    pub job_fence: u32,
    pub fence_scheduler: u32,
    pub fence_parent: u32,
    pub fence_error: u32,
    /// The finished fence's context, which its seqno follows.
    pub fence_id: u32,
    pub name: u32,
    pub device: u32,
    pub credits: u32,
    pub timeout_work: u32,
}
