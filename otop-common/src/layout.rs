//! Where this kernel keeps the fields that the probes read.

use bytemuck::{Pod, Zeroable};

/// Byte offsets, in groups that become known as their modules load.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Layout {
    pub core: CoreLayout,
    pub drm: DrmLayout,
    pub scheduler: SchedulerLayout,
    pub fences: FenceLayout,
    pub moves: MoveLayout,
    pub requests: RequestLayout,
    pub i915_clients: ClientLayout,
    pub xe_clients: ClientLayout,
    /// Non-zero while user space wants single events.
    pub tracing: u32,
    /// Non-zero on arm64, where a kprobe finds its arguments in other registers.
    pub arm64: u32,
    /// The inode of the pid namespace whose process ids user space sees.
    pub pid_namespace: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct CoreLayout {
    pub task_leader: u32,
    pub task_parent: u32,
    pub task_tid: u32,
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
    pub pci_device: u32,
    pub file_inode: u32,
    pub inode_device: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct DrmLayout {
    pub file_private: u32,
    pub file_minor: u32,
    pub minor_drm: u32,
    pub minor_type: u32,
    pub drm_device: u32,
    pub drm_driver: u32,
    pub driver_name: u32,
    /// In a thread's entry for a syncobj that it waits on.
    pub waiter_task: u32,
    pub waiter_callback: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct SchedulerLayout {
    pub job_scheduler: u32,
    pub job_fence: u32,
    /// The root of an xarray, and that of its nodes' slots.
    pub job_dependencies: u32,
    pub node_slots: u32,
    /// When the job was queued, and the process that last used its entity. The second
    /// is 0 where the kernel cannot skip a queue event, or does not keep these.
    pub job_queued: u32,
    pub entity_user: u32,
    /// 0 where the driver's mark is used in place of the client's id.
    pub fence_client: u32,
    pub fence_finished: u32,
    pub fence_scheduler: u32,
    pub fence_parent: u32,
    pub fence_error: u32,
    /// The finished fence's context, which its seqno follows.
    pub fence_id: u32,
    /// A `dma_fence`'s time stamp.
    pub signal_time: u32,
    pub name: u32,
    pub device: u32,
    pub credits: u32,
    pub timeout_work: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct FenceLayout {
    /// A `dma_fence`'s context, which its seqno follows.
    pub id: u32,
    pub flags: u32,
    pub signalled_mask: u32,
    pub operations: u32,
    pub signal_time: u32,
    pub chain_fence: u32,
    pub chain_previous: u32,
    pub array_count: u32,
    pub array_fences: u32,
    /// The low halves of the addresses of the two containers' operations, or 0.
    pub chain_operations: u32,
    pub array_operations: u32,
    /// In the record of a fence's tracepoint.
    pub record_driver: u32,
    pub record_timeline: u32,
    pub record_context: u32,
}

/// In amdgpu's buffer. 0 where the kernel has no BTF for it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct MoveLayout {
    pub drm: u32,
    pub size: u32,
}

/// For the drivers' own events. Each of their jobs begins with its fence, or its scheduler's job.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct RequestLayout {
    pub fence_id: u32,
    pub fence_flags: u32,
    pub signalled_mask: u32,
    pub i915_engine: u32,
    pub i915_engine_name: u32,
    pub i915_engine_card: u32,
    pub i915_card_device: u32,
    pub xe_queue: u32,
    pub xe_queue_class: u32,
    pub user_queue_type: u32,
}

/// The way from an open DRM file to the totals that i915 or xe keeps for it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct ClientLayout {
    pub file_private: u32,
    pub file_id: u32,
    /// From i915's private structure to the one with the totals. xe has just one.
    pub private_client: u32,
    /// These three are in the structure with the totals. Only an old i915 has an id there.
    pub references: u32,
    pub totals: u32,
    pub own_id: u32,
    /// From xe's device to the rate of its cycles.
    pub device_gt: u32,
    pub gt_clock: u32,
}
