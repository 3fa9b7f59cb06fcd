//! Where this kernel keeps the fields that the probes read.
//!
//! The programs are compiled once for all kernels, so they are given each offset at run time. Each
//! public function here fills in one section of the layout, or says what the kernel's BTF lacks. A
//! field that the probes can do without gets the offset 0 if it is missing.

use otop_common::frames::{ChangeLayout, FrameLayout};
use otop_common::layout::{
    ClientLayout, CoreLayout, DrmLayout, FenceLayout, MoveLayout, RequestLayout, SchedulerLayout,
};
use otop_common::polls::PollLayout;

use super::kernel_types::{Fields, KernelTypes, VMLINUX, has_own_types};
use super::schedulers::Scheduler;
use super::{kallsyms, tracefs};

/// Where a task can be preempted while it is in a tracepoint's probe.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Preemption {
    #[default]
    Never,
    /// Wherever it holds no spinlock.
    OutsideLocks,
    /// On PREEMPT_RT, not even a spinlock prevents it.
    Anywhere,
}

/// Infers the kind of preemption from the kernel's types, because the kernel does not state it.
/// Preemptible tracepoints use a kind of SRCU that came with `struct srcu_ctr`. PREEMPT_RT builds
/// its spinlocks on mutexes, which have a `wait_lock`.
fn preemption(fields: Fields) -> Preemption {
    if !fields.has("srcu_ctr.srcu_locks") {
        Preemption::Never
    } else if fields.has("spinlock.lock.wait_lock") {
        Preemption::Anywhere
    } else {
        Preemption::OutsideLocks
    }
}

/// The offsets in tasks, devices and files, and the kind of preemption. They are looked up before
/// the object is loaded.
pub fn core(types: &KernelTypes) -> Result<(CoreLayout, Preemption), String> {
    types.look_in(VMLINUX, |fields| {
        let layout = CoreLayout {
            task_leader: fields.at("task_struct.group_leader")?,
            task_parent: fields.at("task_struct.real_parent")?,
            task_tid: fields.at("task_struct.pid")?,
            task_tgid: fields.at("task_struct.tgid")?,
            task_start: fields.at("task_struct.start_boottime")?,
            task_comm: fields.at("task_struct.comm")?,
            task_flags: fields.at("task_struct.flags")?,
            task_signal: fields.at("task_struct.signal")?,
            task_pid: fields.at("task_struct.thread_pid")?,
            signal_live: fields.at("signal_struct.live")?,
            pid_level: fields.at("pid.level")?,
            pid_numbers: fields.at("pid.numbers")?,
            namespace_inode: fields.at("pid_namespace.ns.inum")?,
            device_name: fields.at("device.kobj.name")?,
            // A kernel without PCI lacks this, and then the probes do not need it.
            pci_device: fields.at("pci_dev.dev").unwrap_or(0),
            file_inode: fields.at("file.f_inode")?,
            inode_device: fields.at("inode.i_rdev")?,
        };
        Ok((layout, preemption(fields)))
    })
}

pub fn drm(types: &KernelTypes) -> Result<DrmLayout, String> {
    types.look_in("drm", |fields| {
        Ok(DrmLayout {
            file_private: fields.at("file.private_data")?,
            file_minor: fields.at("drm_file.minor")?,
            minor_type: fields.at("drm_minor.type")?,
            minor_drm: fields.at("drm_minor.dev")?,
            drm_device: fields.at("drm_device.dev")?,
            drm_driver: fields.at("drm_device.driver")?,
            driver_name: fields.at("drm_driver.name")?,
            waiter_task: fields.at("syncobj_wait_entry.task")?,
            waiter_callback: fields.at("syncobj_wait_entry.fence_cb")?,
        })
    })
}

pub fn scheduler(
    types: &KernelTypes,
    scheduler: Scheduler,
    preemption: Preemption,
) -> Result<SchedulerLayout, String> {
    let module = scheduler.module();
    // Without the module's BTF, `look_in` would fall back on the kernel's. That could describe a
    // built-in scheduler, whose structs have the same names but other offsets.
    if scheduler == Scheduler::Dkms && !has_own_types(module) {
        return Err(format!(
            "AMD's DKMS driver was built without BTF ({module}), so rebuild it with pahole and \
             the kernel's vmlinux installed, or use the kernel's own amdgpu"
        ));
    }
    types.look_in(module, |fields| {
        fields.require_first("drm_sched_fence.scheduled")?;
        let mut layout = SchedulerLayout {
            fence_finished: fields.at("drm_sched_fence.finished")?,
            signal_time: fields.at("drm_sched_fence.scheduled.timestamp")?,
            job_scheduler: fields.at("drm_sched_job.sched")?,
            job_fence: fields.at("drm_sched_job.s_fence")?,
            job_dependencies: fields.at("drm_sched_job.dependencies.xa_head")?,
            node_slots: fields.at("xa_node.slots")?,
            fence_scheduler: fields.at("drm_sched_fence.sched")?,
            fence_parent: fields.at("drm_sched_fence.parent")?,
            fence_error: fields.at("drm_sched_fence.finished.error")?,
            fence_id: fields.at("drm_sched_fence.finished.context")?,
            name: fields.at("drm_gpu_scheduler.name")?,
            device: fields.at("drm_gpu_scheduler.dev")?,
            timeout_work: fields.at("drm_gpu_scheduler.work_tdr")?,
            // Newer kernels have renamed this count.
            credits: fields
                .at("drm_gpu_scheduler.hw_rq_count")
                .or_else(|_| fields.at("drm_gpu_scheduler.credit_count"))?,
            ..SchedulerLayout::default()
        };
        if preemption != Preemption::Never {
            add_rescue_offsets(fields, &mut layout);
        }
        Ok(layout)
    })
}

/// Adds the offsets with which the probes make up for events that the kernel skipped. Using them
/// costs a little for every job. An offset stays 0 if this kernel lacks the field.
fn add_rescue_offsets(fields: Fields, layout: &mut SchedulerLayout) {
    if let Ok(job_queued) = fields.at("drm_sched_job.submit_ts")
        && let Ok(entity_user) = fields.at("drm_sched_entity.last_user")
    {
        layout.job_queued = job_queued;
        layout.entity_user = entity_user;
    }
    // A fence has named its client only since Linux 6.17.
    layout.fence_client = fields.at("drm_sched_fence.drm_client_id").unwrap_or(0);
}

pub fn fences(types: &KernelTypes) -> Result<FenceLayout, String> {
    // The probes recognise a chain or an array of fences by the address of its table of operations.
    // They take the address 0 to mean that it is not known.
    let [chain_operations, array_operations] =
        kallsyms::low_addresses(["dma_fence_chain_ops", "dma_fence_array_ops"]);
    let record = tracefs::fence_record().unwrap_or_default();
    types.look_in(VMLINUX, |fields| {
        Ok(FenceLayout {
            id: fields.at("dma_fence.context")?,
            flags: fields.at("dma_fence.flags")?,
            signalled_mask: fields.signalled_mask()?,
            operations: fields.at("dma_fence.ops")?,
            signal_time: fields.at("dma_fence.timestamp")?,
            chain_previous: fields.at("dma_fence_chain.prev")?,
            chain_fence: fields.at("dma_fence_chain.fence")?,
            array_count: fields.at("dma_fence_array.num_fences")?,
            array_fences: fields.at("dma_fence_array.fences")?,
            reservation_list: fields.at("dma_resv.fences")?,
            list_count: fields.at("dma_resv_list.num_fences")?,
            list_fences: fields.at("dma_resv_list.table")?,
            chain_operations: chain_operations.unwrap_or(0),
            array_operations: array_operations.unwrap_or(0),
            record_driver: record.driver,
            record_timeline: record.timeline,
            record_context: record.context,
        })
    })
}

/// Returns `known` with i915's offsets added. i915, xe and amdgpu share one `RequestLayout`, so
/// `known` may already hold the offsets of the other two.
pub fn i915_requests(types: &KernelTypes, known: RequestLayout) -> Result<RequestLayout, String> {
    types.look_in("i915", |fields| {
        let known = with_fence_offsets(fields, known)?;
        fields.require_first("i915_request.fence")?;
        Ok(RequestLayout {
            i915_engine: fields.at("i915_request.engine")?,
            i915_engine_name: fields.at("intel_engine_cs.name")?,
            i915_engine_card: fields.at("intel_engine_cs.i915")?,
            i915_card_device: fields.at("drm_i915_private.drm.dev")?,
            ..known
        })
    })
}

/// Like [`i915_requests`], for xe.
pub fn xe_jobs(types: &KernelTypes, known: RequestLayout) -> Result<RequestLayout, String> {
    types.look_in("xe", |fields| {
        let known = with_fence_offsets(fields, known)?;
        fields.require_first("xe_sched_job.drm")?;
        Ok(RequestLayout {
            xe_queue: fields.at("xe_sched_job.q")?,
            xe_queue_class: fields.at("xe_exec_queue.class")?,
            ..known
        })
    })
}

/// Like [`i915_requests`], for amdgpu's user queues.
pub fn user_queues(types: &KernelTypes, known: RequestLayout) -> Result<RequestLayout, String> {
    types.look_in("amdgpu", |fields| {
        let known = with_fence_offsets(fields, known)?;
        fields.require_first("amdgpu_userq_fence.base")?;
        Ok(RequestLayout {
            user_queue_type: fields.at("amdgpu_usermode_queue.queue_type")?,
            ..known
        })
    })
}

fn with_fence_offsets(fields: Fields, known: RequestLayout) -> Result<RequestLayout, String> {
    Ok(RequestLayout {
        fence_id: fields.at("dma_fence.context")?,
        fence_flags: fields.at("dma_fence.flags")?,
        signalled_mask: fields.signalled_mask()?,
        ..known
    })
}

pub fn i915_clients(types: &KernelTypes) -> Result<ClientLayout, String> {
    types.look_in("i915", |fields| {
        // In older kernels DRM gives its clients no ids, and i915 numbers them itself. So only one
        // of `own_id` and `file_id` is used, and the other is 0.
        let own_id = fields.at("i915_drm_client.id").ok();
        Ok(ClientLayout {
            file_private: fields.at("drm_file.driver_priv")?,
            file_id: if own_id.is_some() { 0 } else { fields.at("drm_file.client_id")? },
            private_client: fields.at("drm_i915_file_private.client")?,
            references: fields.at("i915_drm_client.kref")?,
            totals: fields.at("i915_drm_client.past_runtime")?,
            own_id: own_id.unwrap_or(0),
            ..ClientLayout::default()
        })
    })
}

pub fn xe_clients(types: &KernelTypes) -> Result<ClientLayout, String> {
    types.look_in("xe", |fields| {
        fields.require_first("xe_device.drm")?;
        Ok(ClientLayout {
            file_private: fields.at("drm_file.driver_priv")?,
            file_id: fields.at("drm_file.client_id")?,
            references: fields.at("xe_file.refcount")?,
            totals: fields.at("xe_file.run_ticks")?,
            // `tiles` is an array inside the device, so this is the field of the first tile.
            device_gt: fields.at("xe_device.tiles")? + fields.at("xe_tile.primary_gt")?,
            gt_clock: fields.at("xe_gt.info.reference_clock")?,
            ..ClientLayout::default()
        })
    })
}

/// The offsets of the device, the size and the owner in a buffer that amdgpu moves.
pub fn moves(types: &KernelTypes) -> Result<MoveLayout, String> {
    types.look_in("amdgpu", |fields| {
        Ok(MoveLayout {
            drm: fields.at("amdgpu_bo.tbo.base.dev")?,
            size: fields.at("amdgpu_bo.tbo.base.size")?,
            ..buffer_owners(fields).unwrap_or_default()
        })
    })
}

fn buffer_owners(fields: Fields) -> Result<MoveLayout, String> {
    Ok(MoveLayout {
        mappings: fields.at("amdgpu_bo.vm_bo")?,
        mapping_next: fields.at("amdgpu_vm_bo_base.next")?,
        mapping_space: fields.at("amdgpu_vm_bo_base.vm")?,
        space_task: fields.at("amdgpu_vm.task_info")?,
        // A path leads into a struct, but not through a pointer.
        is_task_apart: u32::from(!fields.has("amdgpu_vm.task_info.tgid")),
        task_pid: fields.at("amdgpu_task_info.tgid")?,
        ..MoveLayout::default()
    })
}

/// The offsets in commits, screens and their events, and those of a task's CPU times.
pub fn frames(types: &KernelTypes) -> Result<FrameLayout, String> {
    types.look_in("drm", |fields| {
        // Newer kernels have renamed this struct.
        let is_renamed = fields.has("drm_atomic_commit.dev");
        let commit = if is_renamed { "drm_atomic_commit" } else { "drm_atomic_state" };
        let state_changes = fields.at("drm_crtc_state.mode_changed")?;
        let mut modeset_mask = 0;
        for flag in ["mode_changed", "active_changed", "connectors_changed"] {
            let path = format!("drm_crtc_state.{flag}");
            if fields.at(&path)? == state_changes {
                modeset_mask |= fields.mask_in_byte(&path)?;
            }
        }
        Ok(FrameLayout {
            commit_drm: fields.at(&format!("{commit}.dev"))?,
            commit_crtcs: fields.at(&format!("{commit}.crtcs"))?,
            commit_planes: fields.at(&format!("{commit}.planes"))?,
            crtc_change: change(fields, "__drm_crtcs_state")?,
            plane_change: change(fields, "__drm_planes_state")?,
            drm_primary: fields.at("drm_device.primary")?,
            minor_index: fields.at("drm_minor.index")?,
            drm_crtc_count: fields.at("drm_device.mode_config.num_crtc")?,
            drm_vblanks: fields.at("drm_device.vblank")?,
            vblank_size: fields.size_of("drm_vblank_crtc")?,
            vblank_count: fields.at("drm_vblank_crtc.count")?,
            vblank_time: fields.at("drm_vblank_crtc.time")?,
            crtc_index: fields.at("drm_crtc.index")?,
            crtc_state: fields.at("drm_crtc.state")?,
            state_active: fields.at("drm_crtc_state.active")?,
            state_self_refresh: fields.at("drm_crtc_state.self_refresh_active")?,
            state_changes,
            modeset_mask,
            state_no_vblank: fields.at("drm_crtc_state.no_vblank")?,
            no_vblank_mask: fields.mask_in_byte("drm_crtc_state.no_vblank")?,
            state_async: fields.at("drm_crtc_state.async_flip")?,
            state_variable: fields.at("drm_crtc_state.vrr_enabled")?,
            state_planes: fields.at("drm_crtc_state.plane_mask")?,
            state_event: fields.at("drm_crtc_state.event")?,
            state_commit: fields.at("drm_crtc_state.commit")?,
            mode_clock: fields.at("drm_crtc_state.adjusted_mode.clock")?,
            mode_width: fields.at("drm_crtc_state.adjusted_mode.htotal")?,
            mode_height: fields.at("drm_crtc_state.adjusted_mode.vtotal")?,
            mode_flags: fields.at("drm_crtc_state.adjusted_mode.flags")?,
            plane_type: fields.at("drm_plane.type")?,
            plane_crtc: fields.at("drm_plane_state.crtc")?,
            plane_framebuffer: fields.at("drm_plane_state.fb")?,
            plane_fence: fields.at("drm_plane_state.fence")?,
            framebuffer_buffer: fields.at("drm_framebuffer.obj")?,
            buffer_reservation: fields.at("drm_gem_object.resv")?,
            connector_drm: fields.at("drm_connector.dev")?,
            connector_name: fields.at("drm_connector.name")?,
            connector_state: fields.at("drm_connector.state")?,
            connector_crtc: fields.at("drm_connector_state.crtc")?,
            device_data: fields.at("device.driver_data")?,
            event_file: fields.at("drm_pending_vblank_event.base.file_priv")?,
            event_report: fields.at("drm_pending_vblank_event.event.vbl")?,
            task_ran: fields.at("task_struct.se.sum_exec_runtime")?,
            // A kernel that has this field always counts it, even with its statistics switched off.
            task_waited: fields.at("task_struct.sched_info.run_delay").unwrap_or(0),
        })
    })
}

fn change(fields: Fields, name: &str) -> Result<ChangeLayout, String> {
    Ok(ChangeLayout {
        size: fields.size_of(name)?,
        object: fields.at(&format!("{name}.ptr"))?,
        old_state: fields.at(&format!("{name}.old_state"))?,
        new_state: fields.at(&format!("{name}.new_state"))?,
    })
}

/// The offsets in the things through which a thread can ask for a fence's signal.
pub fn polls(types: &KernelTypes) -> Result<PollLayout, String> {
    types.look_in("drm", |fields| {
        Ok(PollLayout {
            sync_file_fence: fields.at("sync_file.fence")?,
            buffer_reservation: fields.at("dma_buf.resv")?,
            table_events: fields.at("poll_table_struct._key")?,
            syncobj_fence: fields.at("drm_syncobj.fence")?,
            chain_previous_point: fields.at("dma_fence_chain.prev_seqno")?,
            // Syncobjs have had eventfds only since Linux 6.6.
            entry_point: fields.at("syncobj_eventfd_entry.point").unwrap_or(0),
            entry_syncobj: fields.at("syncobj_eventfd_entry.syncobj").unwrap_or(0),
            entry_flags: fields.at("syncobj_eventfd_entry.flags").unwrap_or(0),
        })
    })
}
