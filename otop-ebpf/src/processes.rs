//! Names and exits of the processes that have touched a GPU.

use aya_ebpf::helpers::bpf_get_current_uid_gid;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use otop_common::layout::Layout;
use otop_common::maps::ProcessKey;

use crate::kernel::Object;
use crate::maps::{PROCESSES, create, find, layout, zeros};

const PF_KTHREAD: u32 = 0x0020_0000;
const DEEPEST_NAMESPACE: u32 = 8;
/// `struct upid`: a number, then a pointer to its namespace.
const UPID_SIZE: u32 = 16;
const UPID_NAMESPACE: u32 = 8;

#[inline(always)]
fn current_leader(layout: &Layout) -> Object {
    Object::current_task().follow(layout.core.task_leader)
}

#[inline(always)]
pub fn current(layout: &Layout) -> ProcessKey {
    let id = aya_ebpf::helpers::bpf_get_current_pid_tgid();
    let leader =
        if id >> 32 == id & 0xffff_ffff { Object::current_task() } else { current_leader(layout) };
    ProcessKey { pid: id >> 32, start_ns: leader.read(layout.core.task_start) }
}

#[inline(always)]
pub fn key_of(layout: &Layout, leader: Object) -> ProcessKey {
    ProcessKey {
        pid: leader.read::<u32>(layout.core.task_tgid).into(),
        start_ns: leader.read(layout.core.task_start),
    }
}

#[inline(always)]
fn all_threads_exiting(layout: &Layout) -> bool {
    let signal = Object::current_task().follow(layout.core.task_signal);
    signal.read::<u32>(layout.core.signal_live) == 0
}

#[inline(always)]
fn pid_at(layout: &Layout, pid: Object, level: u32) -> Object {
    pid.at(layout.core.pid_numbers + level * UPID_SIZE)
}

/// How deep user space's pid namespace is, if the process lives in it.
#[inline(always)]
fn visible_level(layout: &Layout, leader: Object) -> Option<u32> {
    let pid = leader.follow(layout.core.task_pid);
    let own_level: u32 = pid.read(layout.core.pid_level);
    for level in 0..=DEEPEST_NAMESPACE {
        let namespace = pid_at(layout, pid, level).follow(UPID_NAMESPACE);
        if namespace.read::<u32>(layout.core.namespace_inode) == layout.pid_namespace {
            return Some(level);
        }
        if level == own_level {
            break;
        }
    }
    None
}

/// 0 for a process above that namespace, and for the idle task, which is the first one's parent.
#[inline(always)]
fn visible_pid(layout: &Layout, leader: Object, level: u32) -> u32 {
    let pid = leader.follow(layout.core.task_pid);
    let is_inside = pid.read::<u32>(layout.core.pid_level) >= level;
    if is_inside { pid_at(layout, pid, level).read(0) } else { 0 }
}

#[inline(always)]
fn parent(layout: &Layout, task: Object) -> Object {
    task.follow(layout.core.task_parent).follow(layout.core.task_leader)
}

/// Notes who the running process is, while it is still there to ask.
#[inline(never)]
pub fn introduce_current(layout: &Layout, key: &ProcessKey) {
    if find(&PROCESSES, key).is_some() {
        return;
    }
    let Some(process) = zeros().and_then(|zeros| create(&PROCESSES, key, zeros)) else { return };
    let mut task = current_leader(layout);
    process.comm = task.read(layout.core.task_comm);
    process.parent_comm = parent(layout, task).read(layout.core.task_comm);
    process.uid = bpf_get_current_uid_gid() as u32;
    process.kernel_thread = task.read::<u32>(layout.core.task_flags) & PF_KTHREAD;
    // Closing a GPU's file queues jobs, after the exit event.
    process.exited = all_threads_exiting(layout).into();
    if let Some(level) = visible_level(layout, task) {
        process.visible_pid = visible_pid(layout, task, level);
        for ancestor in &mut process.ancestors {
            task = parent(layout, task);
            *ancestor = visible_pid(layout, task, level);
            if *ancestor == 0 {
                break;
            }
        }
    }
    // SAFETY: it is a field of a live entry. Volatile, so that it is written last.
    unsafe { (&raw mut process.complete).write_volatile(1) };
}

#[raw_tracepoint]
pub fn process_exec(_: RawTracePointContext) -> u32 {
    if let Some(layout) = layout()
        && let Some(process) = find(&PROCESSES, &current(layout))
    {
        process.comm = current_leader(layout).read(layout.core.task_comm);
    }
    0
}

/// Arguments: the task, and its new name.
#[raw_tracepoint]
pub fn process_rename(context: RawTracePointContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let task = Object(context.arg(0));
    if task.follow(layout.core.task_leader).0 != task.0 {
        return 0;
    }
    if let Some(process) = find(&PROCESSES, &key_of(layout, task)) {
        Object(context.arg(1)).copy_string(&mut process.comm);
    }
    0
}

#[raw_tracepoint]
pub fn process_exit(_: RawTracePointContext) -> u32 {
    if let Some(layout) = layout()
        && all_threads_exiting(layout)
        && let Some(process) = find(&PROCESSES, &current(layout))
    {
        // In case the kernel skipped one of the other two programs.
        process.comm = current_leader(layout).read(layout.core.task_comm);
        process.exited = 1;
    }
    0
}
