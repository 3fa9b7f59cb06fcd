//! The kernel's fields that the probes read, looked up in its BTF.

use otop_common::layout::{CoreLayout, DrmLayout, SchedulerLayout};

use super::btf::Btf;

const FOLDER: &str = "/sys/kernel/btf";

/// Runs `look` on a module's types, which are vmlinux's if it is built in.
fn with_types<T>(module: &str, look: impl Fn(Fields) -> Result<T, String>) -> Result<T, String> {
    let unreadable = |name| format!("{FOLDER}/{name} is not BTF that otop can read");
    let kernel = std::fs::read(format!("{FOLDER}/vmlinux"))
        .map_err(|_| "this kernel has no BTF (CONFIG_DEBUG_INFO_BTF)")?;
    let base = Btf::parse(&kernel, None).ok_or_else(|| unreadable("vmlinux"))?;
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
}

pub fn core() -> Result<CoreLayout, String> {
    with_types("vmlinux", |fields| {
        Ok(CoreLayout {
            task_leader: fields.at("task_struct.group_leader")?,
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
            // A kernel without fences has none of the probes that use this.
            fence_id: fields.at("dma_fence.context").unwrap_or(0),
            device_name: fields.at("device.kobj.name")?,
        })
    })
}

pub fn drm() -> Result<DrmLayout, String> {
    with_types("drm", |fields| {
        Ok(DrmLayout {
            file_private: fields.at("file.private_data")?,
            file_minor: fields.at("drm_file.minor")?,
            minor_drm: fields.at("drm_minor.dev")?,
            drm_device: fields.at("drm_device.dev")?,
            drm_driver: fields.at("drm_device.driver")?,
            driver_name: fields.at("drm_driver.name")?,
        })
    })
}

/// Also whether a task can be preempted in a tracepoint. Nothing says that
/// outright, but it takes a kind of SRCU that came with `struct srcu_ctr`.
pub fn scheduler() -> Result<(SchedulerLayout, bool), String> {
    with_types("gpu_sched", |fields| {
        let layout = SchedulerLayout {
            job_scheduler: fields.at("drm_sched_job.sched")?,
            job_fence: fields.at("drm_sched_job.s_fence")?,
            fence_scheduler: fields.at("drm_sched_fence.sched")?,
            fence_parent: fields.at("drm_sched_fence.parent")?,
            fence_error: fields.at("drm_sched_fence.finished.error")?,
            fence_id: fields.at("drm_sched_fence.finished.context")?,
            name: fields.at("drm_gpu_scheduler.name")?,
            device: fields.at("drm_gpu_scheduler.dev")?,
            timeout_work: fields.at("drm_gpu_scheduler.work_tdr")?,
            credits: (fields.at("drm_gpu_scheduler.hw_rq_count"))
                .or_else(|_| fields.at("drm_gpu_scheduler.credit_count"))?,
        };
        Ok((layout, fields.at("srcu_ctr.srcu_locks").is_ok()))
    })
}
