//! The kernel's fields that the probes read, looked up in its BTF.

use std::cell::OnceCell;
use std::io::{BufRead, BufReader};
use std::path::Path;

use otop_common::layout::{
    ClientLayout, CoreLayout, DrmLayout, FenceLayout, MoveLayout, RequestLayout, SchedulerLayout,
};

use super::btf::Btf;
use super::catalogue::Part;
use super::schedulers::Scheduler;
use crate::source::files::read_text;

const FOLDER: &str = "/sys/kernel/btf";

/// The kernel's types, which are read when first needed. They are megabytes, so keep this briefly.
#[derive(Default)]
pub struct Types(OnceCell<std::io::Result<Vec<u8>>>);

impl Types {
    pub fn were_read(self) -> bool {
        self.0.get().is_some()
    }
}

/// Runs `look` on a module's types, which are vmlinux's if it is built in.
fn with_types<T>(
    types: &Types,
    module: &str,
    look: impl Fn(Fields) -> Result<T, String>,
) -> Result<T, String> {
    let unreadable = |name| format!("{FOLDER}/{name} is not BTF that otop can read");
    let kernel = types.0.get_or_init(|| std::fs::read(format!("{FOLDER}/vmlinux")));
    let kernel = kernel.as_ref().map_err(|_| "this kernel has no BTF (CONFIG_DEBUG_INFO_BTF)")?;
    let base = Btf::parse(kernel, None).ok_or_else(|| unreadable("vmlinux"))?;
    match std::fs::read(format!("{FOLDER}/{module}")) {
        Ok(own) if module != "vmlinux" => {
            look(Fields(&Btf::parse(&own, Some(&base)).ok_or_else(|| unreadable(module))?))
        }
        _ => look(Fields(&base)),
    }
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a Btf<'a>);

impl Fields<'_> {
    fn at(self, path: &str) -> Result<u32, String> {
        let missing = || format!("this kernel's BTF lacks {path} (CONFIG_DEBUG_INFO_BTF_MODULES)");
        self.0.offset(path).ok_or_else(missing)
    }

    fn signalled_mask(self) -> Result<u32, String> {
        let bit = self.0.constant("dma_fence_flag_bits.DMA_FENCE_FLAG_SIGNALED_BIT");
        bit.and_then(|bit| 1u32.checked_shl(bit))
            .ok_or("this kernel's BTF lacks the flags of a fence".into())
    }

    /// The probes take the one address for the other.
    fn begins_with(self, path: &str) -> Result<(), String> {
        (self.at(path)? == 0).then_some(()).ok_or(format!("{path} is not where otop expects it"))
    }
}

pub fn core(types: &Types) -> Result<(CoreLayout, Preemption), String> {
    with_types(types, "vmlinux", |fields| {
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
            // A machine without PCI has no use for it.
            pci_device: fields.at("pci_dev.dev").unwrap_or(0),
            file_inode: fields.at("file.f_inode")?,
            inode_device: fields.at("inode.i_rdev")?,
        };
        Ok((layout, preemption(fields)))
    })
}

pub fn drm(types: &Types) -> Result<DrmLayout, String> {
    with_types(types, "drm", |fields| {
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

/// Where a task can be preempted inside a tracepoint's probe.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Preemption {
    #[default]
    Never,
    OutsideLocks,
    /// On PREEMPT_RT, spinlocks do not prevent it.
    Anywhere,
}

/// Nothing says this outright. Preemptible tracepoints take a kind of SRCU that came with
/// `struct srcu_ctr`, and PREEMPT_RT builds its spinlocks on mutexes.
fn preemption(fields: Fields) -> Preemption {
    if fields.at("srcu_ctr.srcu_locks").is_err() {
        Preemption::Never
    } else if fields.at("spinlock.lock.wait_lock").is_err() {
        Preemption::OutsideLocks
    } else {
        Preemption::Anywhere
    }
}

pub fn scheduler(
    types: &Types,
    scheduler: Scheduler,
    preemption: Preemption,
) -> Result<SchedulerLayout, String> {
    let module = scheduler.module();
    // A scheduler that is built into the kernel has other offsets under the same names.
    if scheduler == Scheduler::Amds && !Path::new(FOLDER).join(module).exists() {
        return Err(format!(
            "AMD's DKMS driver was built without BTF ({module}), so rebuild it with pahole and \
             the kernel's vmlinux installed, or use the kernel's own amdgpu"
        ));
    }
    with_types(types, module, |fields| {
        // These make up for skipped events, and cost a little at every job. Some kernels
        // lack them: a fence has named its client only since Linux 6.17.
        let if_preemptible = |path| match preemption {
            Preemption::Never => None,
            _ => fields.at(path).ok(),
        };
        let (job_queued, entity_user) = if_preemptible("drm_sched_job.submit_ts")
            .zip(if_preemptible("drm_sched_entity.last_user"))
            .unwrap_or_default();
        fields.begins_with("drm_sched_fence.scheduled")?;
        Ok(SchedulerLayout {
            job_queued,
            entity_user,
            fence_client: if_preemptible("drm_sched_fence.drm_client_id").unwrap_or(0),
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
            credits: (fields.at("drm_gpu_scheduler.hw_rq_count"))
                .or_else(|_| fields.at("drm_gpu_scheduler.credit_count"))?,
        })
    })
}

pub fn fences(types: &Types) -> Result<FenceLayout, String> {
    let [chain_operations, array_operations] =
        addresses(["dma_fence_chain_ops", "dma_fence_array_ops"]).map(Option::unwrap_or_default);
    let [record_driver, record_timeline, record_context] = fence_record().unwrap_or_default();
    with_types(types, "vmlinux", |fields| {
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
            chain_operations,
            array_operations,
            record_driver,
            record_timeline,
            record_context,
        })
    })
}

/// Adds what one driver's events need.
pub fn requests(types: &Types, part: Part, known: RequestLayout) -> Result<RequestLayout, String> {
    with_types(types, part.module().unwrap_or_default(), |fields| {
        let mut layout = known;
        (layout.fence_id, layout.fence_flags) =
            (fields.at("dma_fence.context")?, fields.at("dma_fence.flags")?);
        layout.signalled_mask = fields.signalled_mask()?;
        match part {
            Part::I915 => {
                fields.begins_with("i915_request.fence")?;
                layout.i915_engine = fields.at("i915_request.engine")?;
                layout.i915_engine_name = fields.at("intel_engine_cs.name")?;
                layout.i915_engine_card = fields.at("intel_engine_cs.i915")?;
                layout.i915_card_device = fields.at("drm_i915_private.drm.dev")?;
            }
            Part::Xe => {
                fields.begins_with("xe_sched_job.drm")?;
                (layout.xe_queue, layout.xe_queue_class) =
                    (fields.at("xe_sched_job.q")?, fields.at("xe_exec_queue.class")?);
            }
            _ => {
                fields.begins_with("amdgpu_userq_fence.base")?;
                layout.user_queue_type = fields.at("amdgpu_usermode_queue.queue_type")?;
            }
        }
        Ok(layout)
    })
}

pub fn i915_clients(types: &Types) -> Result<ClientLayout, String> {
    with_types(types, "i915", |fields| {
        // i915 numbered its clients itself before DRM did.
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

pub fn xe_clients(types: &Types) -> Result<ClientLayout, String> {
    with_types(types, "xe", |fields| {
        fields.begins_with("xe_device.drm")?;
        Ok(ClientLayout {
            file_private: fields.at("drm_file.driver_priv")?,
            file_id: fields.at("drm_file.client_id")?,
            references: fields.at("xe_file.refcount")?,
            totals: fields.at("xe_file.run_ticks")?,
            device_gt: fields.at("xe_device.tiles")? + fields.at("xe_tile.primary_gt")?,
            gt_clock: fields.at("xe_gt.info.reference_clock")?,
            ..ClientLayout::default()
        })
    })
}

/// Without these, evictions are still seen.
pub fn moves(types: &Types) -> MoveLayout {
    let found = with_types(types, "amdgpu", |fields| {
        let of_buffer = |field| fields.at(&format!("amdgpu_bo.tbo.base.{field}"));
        Ok(MoveLayout { drm: of_buffer("dev")?, size: of_buffer("size")? })
    });
    found.unwrap_or_default()
}

/// The low halves of symbols' addresses; 0 where the kernel hides them, and `None` where it has none.
pub fn addresses<const N: usize>(symbols: [&str; N]) -> [Option<u32>; N] {
    let mut found = [None; N];
    let Ok(file) = std::fs::File::open("/proc/kallsyms") else { return [Some(0); N] };
    let (mut lines, mut line) = (BufReader::new(file), String::new());
    while found.contains(&None) && lines.read_line(&mut line).is_ok_and(|length| length > 0) {
        let symbol = line.trim_end().rsplit(' ').next();
        if let Some(index) = symbols.iter().position(|&wanted| Some(wanted) == symbol) {
            let address = line.split(' ').next().and_then(|hex| u64::from_str_radix(hex, 16).ok());
            found[index] = address.map(|address| address as u32);
        }
        line.clear();
    }
    found
}

/// Where the records of the fences' tracepoints have their driver, timeline and context.
pub fn fence_record() -> Option<[u32; 3]> {
    let format =
        ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"].into_iter().find_map(|root| {
            read_text(&Path::new(root).join("events/dma_fence/dma_fence_signaled/format")).ok()
        })?;
    let offset = |field: &str| {
        let (_, after) = format.split_once(&format!(" {field};\toffset:"))?;
        after.split(';').next()?.parse().ok()
    };
    Some([offset("driver")?, offset("timeline")?, offset("context")?])
}
