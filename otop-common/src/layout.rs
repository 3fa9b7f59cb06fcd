//! Where the running kernel keeps the fields that the probes read.
//!
//! User space looks them up in the kernel's BTF, and passes them to the probes in a map.
//! Unless its comment says otherwise, each figure is the byte offset of the field it names.

use bytemuck::{Pod, Zeroable};

use crate::frames::FrameLayout;
use crate::polls::PollLayout;

/// All that the probes are told about the kernel. A group is zeros until its module has loaded.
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
    pub frames: FrameLayout,
    pub polls: PollLayout,
    /// Non-zero while user space wants single events.
    pub tracing: u32,
    /// Non-zero on arm64, where a kprobe finds its arguments in other registers.
    pub arm64: u32,
    /// The inode number of the pid namespace whose process ids user space sees.
    pub pid_namespace: u32,
}

/// Tasks, devices and files.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct CoreLayout {
    /// `task_struct.group_leader`
    pub task_leader: u32,
    /// `task_struct.real_parent`
    pub task_parent: u32,
    /// `task_struct.pid`
    pub task_tid: u32,
    /// `task_struct.tgid`
    pub task_tgid: u32,
    /// `task_struct.start_boottime`
    pub task_start: u32,
    /// `task_struct.comm`
    pub task_comm: u32,
    /// `task_struct.flags`
    pub task_flags: u32,
    /// `task_struct.signal`
    pub task_signal: u32,
    /// `task_struct.thread_pid`
    pub task_pid: u32,
    /// `signal_struct.live`
    pub signal_live: u32,
    /// `pid.level`
    pub pid_level: u32,
    /// `pid.numbers`
    pub pid_numbers: u32,
    /// `pid_namespace.ns.inum`
    pub namespace_inode: u32,
    /// `device.kobj.name`
    pub device_name: u32,
    /// `pci_dev.dev`, or 0 on a machine without PCI.
    pub pci_device: u32,
    /// `file.f_inode`
    pub file_inode: u32,
    /// `inode.i_rdev`
    pub inode_device: u32,
}

/// DRM's files and devices, and the entry of a thread that waits for a syncobj.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct DrmLayout {
    /// `file.private_data`
    pub file_private: u32,
    /// `drm_file.minor`
    pub file_minor: u32,
    /// `drm_minor.dev`
    pub minor_drm: u32,
    /// `drm_minor.type`
    pub minor_type: u32,
    /// `drm_device.dev`
    pub drm_device: u32,
    /// `drm_device.driver`
    pub drm_driver: u32,
    /// `drm_driver.name`
    pub driver_name: u32,
    /// `syncobj_wait_entry.task`
    pub waiter_task: u32,
    /// `syncobj_wait_entry.fence_cb`
    pub waiter_callback: u32,
}

/// The DRM scheduler, its jobs and their fences.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct SchedulerLayout {
    /// `drm_sched_job.sched`
    pub job_scheduler: u32,
    /// `drm_sched_job.s_fence`
    pub job_fence: u32,
    /// `drm_sched_job.dependencies.xa_head`
    pub job_dependencies: u32,
    /// `xa_node.slots`
    pub node_slots: u32,
    /// `drm_sched_job.submit_ts`. It is valid only if `entity_user` is not 0.
    pub job_queued: u32,
    /// `drm_sched_entity.last_user`, which tells a job's owner if its queue event was skipped. It
    /// is 0 where the kernel cannot skip that event, or lacks either `last_user` or `submit_ts`.
    pub entity_user: u32,
    /// `drm_sched_fence.drm_client_id`, which tells a process's own jobs from the driver's. It is 0
    /// where the kernel lacks it or cannot skip a probe. A tracepoint of the driver is used there.
    pub fence_client: u32,
    /// `drm_sched_fence.finished`
    pub fence_finished: u32,
    /// `drm_sched_fence.sched`
    pub fence_scheduler: u32,
    /// `drm_sched_fence.parent`, which points to the hardware's fence.
    pub fence_parent: u32,
    /// `drm_sched_fence.finished.error`
    pub fence_error: u32,
    /// `drm_sched_fence.finished.context`. The seqno comes right after it.
    pub fence_id: u32,
    /// `dma_fence.timestamp`
    pub signal_time: u32,
    /// `drm_gpu_scheduler.name`
    pub name: u32,
    /// `drm_gpu_scheduler.dev`
    pub device: u32,
    /// `drm_gpu_scheduler.credit_count`, which older kernels call `hw_rq_count`.
    pub credits: u32,
    /// `drm_gpu_scheduler.work_tdr`
    pub timeout_work: u32,
}

/// Fences of any driver. A chain (a point on a timeline) and an array hold other fences.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct FenceLayout {
    /// `dma_fence.context`. The seqno comes right after it.
    pub id: u32,
    /// `dma_fence.flags`
    pub flags: u32,
    /// Not an offset, but the bit of the flags that `DMA_FENCE_FLAG_SIGNALED_BIT` names.
    pub signalled_mask: u32,
    /// `dma_fence.ops`
    pub operations: u32,
    /// `dma_fence.timestamp`
    pub signal_time: u32,
    /// `dma_fence_chain.fence`
    pub chain_fence: u32,
    /// `dma_fence_chain.prev`
    pub chain_previous: u32,
    /// `dma_fence_array.num_fences`
    pub array_count: u32,
    /// `dma_fence_array.fences`
    pub array_fences: u32,
    /// `dma_resv.fences`, which points to the list of a buffer's fences.
    pub reservation_list: u32,
    /// `dma_resv_list.num_fences`
    pub list_count: u32,
    /// `dma_resv_list.table`
    pub list_fences: u32,
    /// The low half of the address of `dma_fence_chain_ops`, or 0 if it is not known.
    pub chain_operations: u32,
    /// The low half of the address of `dma_fence_array_ops`, or 0 if it is not known.
    pub array_operations: u32,
    /// The field `driver` in the record of a fence's tracepoint.
    pub record_driver: u32,
    /// The field `timeline` in that record.
    pub record_timeline: u32,
    /// The field `context` in that record.
    pub record_context: u32,
}

/// amdgpu's buffers. All offsets are 0 where the kernel has no BTF for them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct MoveLayout {
    /// `amdgpu_bo.tbo.base.dev`
    pub drm: u32,
    /// `amdgpu_bo.tbo.base.size`
    pub size: u32,
    /// `amdgpu_bo.vm_bo`, the newest of the buffer's mappings into a client's address space. It is
    /// 0 if any of the offsets from here on is not known.
    pub mappings: u32,
    /// `amdgpu_vm_bo_base.next`
    pub mapping_next: u32,
    /// `amdgpu_vm_bo_base.vm`
    pub mapping_space: u32,
    /// `amdgpu_vm.task_info`, which describes the last process to submit a job in that space.
    pub space_task: u32,
    /// Not an offset, but non-zero if that field is a pointer. Older kernels have the struct there.
    pub is_task_apart: u32,
    /// `amdgpu_task_info.tgid`
    pub task_pid: u32,
}

/// The arguments of the drivers' own tracepoints. i915's request and the fence of an amdgpu
/// user queue begin with a `dma_fence`, and xe's job begins with a `drm_sched_job`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct RequestLayout {
    /// `dma_fence.context`. The seqno comes right after it.
    pub fence_id: u32,
    /// `dma_fence.flags`
    pub fence_flags: u32,
    /// As in [`FenceLayout`].
    pub signalled_mask: u32,
    /// `i915_request.engine`
    pub i915_engine: u32,
    /// `intel_engine_cs.name`
    pub i915_engine_name: u32,
    /// `intel_engine_cs.i915`
    pub i915_engine_card: u32,
    /// `drm_i915_private.drm.dev`
    pub i915_card_device: u32,
    /// `xe_sched_job.q`
    pub xe_queue: u32,
    /// `xe_exec_queue.class`
    pub xe_queue_class: u32,
    /// `amdgpu_usermode_queue.queue_type`
    pub user_queue_type: u32,
}

/// The way from an open DRM file to the totals that i915 or xe keeps for it. They are in
/// an `i915_drm_client` or an `xe_file`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct ClientLayout {
    /// `drm_file.driver_priv`
    pub file_private: u32,
    /// `drm_file.client_id`. It is used only if `own_id` is 0.
    pub file_id: u32,
    /// `drm_i915_file_private.client`. xe has no such step.
    pub private_client: u32,
    /// `i915_drm_client.kref` or `xe_file.refcount`, the count of references to the client.
    pub references: u32,
    /// `i915_drm_client.past_runtime` or `xe_file.run_ticks`
    pub totals: u32,
    /// `i915_drm_client.id`. Only old kernels have it, where i915 numbers its clients itself. It is
    /// 0 on the others, and for xe.
    pub own_id: u32,
    /// `primary_gt` in the first of `xe_device.tiles`. Only xe uses this offset and the next.
    pub device_gt: u32,
    /// `xe_gt.info.reference_clock`, the rate of xe's cycles.
    pub gt_clock: u32,
}
