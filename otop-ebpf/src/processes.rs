//! Notes the names, ancestors and exits of the processes that have used a GPU.
//!
//! A process is represented by its leader, which is the task of its first thread.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_current_uid_gid};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::RawTracePointContext;
use otop_common::layout::Layout;
use otop_common::maps::{MAX_PROCESSES, Process, ProcessKey};

use crate::kernel::Object;
use crate::maps::{create, find, layout, zeros};

const PF_KTHREAD: u32 = 0x0020_0000;
/// Pid namespaces nest, and the first has level 0. otop's own is looked for down to this level.
const DEEPEST_NAMESPACE: u32 = 8;
/// The size of `struct upid`, which is a process's pid in one namespace, and its fields' offsets.
const UPID_SIZE: u32 = 16;
const UPID_NR: u32 = 0;
const UPID_NS: u32 = 8;

/// The values are large and seldom inserted, so they are allocated on demand.
#[map]
static PROCESSES: HashMap<ProcessKey, Process> =
    HashMap::with_max_entries(MAX_PROCESSES, BPF_F_NO_PREALLOC);

/// The key of the running process.
#[inline(always)]
pub fn current(layout: &Layout) -> ProcessKey {
    let ids = bpf_get_current_pid_tgid();
    let pid = ids >> u32::BITS;
    let tid = ids & u64::from(u32::MAX);
    // The first thread is its own leader, so in that thread the leader need not be looked up.
    let leader = if tid == pid { Object::current_task() } else { current_leader(layout) };
    ProcessKey { pid, start_ns: leader.read(layout.core.task_start) }
}

#[inline(always)]
pub fn current_tid() -> u32 {
    bpf_get_current_pid_tgid() as u32
}

#[inline(always)]
pub fn key_of(layout: &Layout, leader: Object) -> ProcessKey {
    ProcessKey {
        pid: leader.read::<u32>(layout.core.task_tgid).into(),
        start_ns: leader.read(layout.core.task_start),
    }
}

#[inline(always)]
pub fn is_known(key: &ProcessKey) -> bool {
    find(&PROCESSES, key).is_some()
}

/// Notes the name, user and ancestors of the running process, unless that has been done before. The
/// process may be gone before user space can look it up. `key` must be from [`current`].
#[inline(never)]
pub fn remember_current(layout: &Layout, key: &ProcessKey) {
    if is_known(key) {
        return;
    }
    let Some(empty) = zeros() else { return };
    let Some(process) = create(&PROCESSES, key, empty) else { return };
    let leader = current_leader(layout);
    process.comm = leader.read(layout.core.task_comm);
    process.parent_comm = parent(layout, leader).read(layout.core.task_comm);
    process.uid = bpf_get_current_uid_gid() as u32;
    process.kernel_thread = leader.read::<u32>(layout.core.task_flags) & PF_KTHREAD;
    // An exiting process closes its files after the exit event, and closing a GPU's file can queue
    // jobs. So a process may be seen here for the first time when `process_exit` has already run.
    process.exited = all_threads_exiting(layout).into();
    note_visible_pids(layout, leader, process);
    // SAFETY: it is a field of a live entry. The write is volatile so that it stays the last.
    unsafe { (&raw mut process.complete).write_volatile(1) };
}

/// Notes the pids of a process and its ancestors as user space sees them.
#[inline(always)]
fn note_visible_pids(layout: &Layout, leader: Object, process: &mut Process) {
    let Some(level) = visible_level(layout, leader) else { return };
    process.visible_pid = pid_at_level(layout, leader, level);
    let mut ancestor = leader;
    for pid in &mut process.ancestors {
        ancestor = parent(layout, ancestor);
        *pid = pid_at_level(layout, ancestor, level);
        if *pid == 0 {
            break;
        }
    }
}

/// Returns the level of otop's pid namespace, or `None` if the process is not visible in it.
#[inline(always)]
fn visible_level(layout: &Layout, leader: Object) -> Option<u32> {
    let pid = leader.follow(layout.core.task_pid);
    let own_level: u32 = pid.read(layout.core.pid_level);
    for level in 0..=DEEPEST_NAMESPACE {
        let namespace = upid(layout, pid, level).follow(UPID_NS);
        if namespace.read::<u32>(layout.core.namespace_inode) == layout.pid_namespace {
            return Some(level);
        }
        if level == own_level {
            break;
        }
    }
    None
}

/// Returns a process's pid in the namespace at that level. It is 0 if the process lives further out
/// and so has no pid there. It is also 0 for the idle task, which is init's parent.
#[inline(always)]
fn pid_at_level(layout: &Layout, leader: Object, level: u32) -> u32 {
    let pid = leader.follow(layout.core.task_pid);
    let own_level: u32 = pid.read(layout.core.pid_level);
    if own_level >= level { upid(layout, pid, level).read(UPID_NR) } else { 0 }
}

/// A `struct pid` has one `struct upid` for each level of namespace, down to its own.
#[inline(always)]
fn upid(layout: &Layout, pid: Object, level: u32) -> Object {
    pid.field(layout.core.pid_numbers + level * UPID_SIZE)
}

#[inline(always)]
fn current_leader(layout: &Layout) -> Object {
    Object::current_task().follow(layout.core.task_leader)
}

#[inline(always)]
fn parent(layout: &Layout, leader: Object) -> Object {
    leader.follow(layout.core.task_parent).follow(layout.core.task_leader)
}

/// Whether every thread of the running process has begun to exit.
#[inline(always)]
fn all_threads_exiting(layout: &Layout) -> bool {
    let signal = Object::current_task().follow(layout.core.task_signal);
    signal.read::<u32>(layout.core.signal_live) == 0
}

/// On `sched_process_exec`, after which a process has a new name.
#[raw_tracepoint]
pub fn process_exec(_: RawTracePointContext) -> u32 {
    if let Some(layout) = layout()
        && let Some(process) = find(&PROCESSES, &current(layout))
    {
        process.comm = current_leader(layout).read(layout.core.task_comm);
    }
    0
}

/// `task_rename(task, new_name)`
#[raw_tracepoint]
pub fn process_rename(context: RawTracePointContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let task = Object::from_tracepoint(&context, 0);
    let is_leader = task.follow(layout.core.task_leader) == task;
    if is_leader && let Some(process) = find(&PROCESSES, &key_of(layout, task)) {
        Object::from_tracepoint(&context, 1).copy_string(&mut process.comm);
    }
    0
}

/// On `sched_process_exit`, which fires for each thread.
#[raw_tracepoint]
pub fn process_exit(_: RawTracePointContext) -> u32 {
    if let Some(layout) = layout()
        && all_threads_exiting(layout)
        && let Some(process) = find(&PROCESSES, &current(layout))
    {
        // The name is read again in case the kernel skipped the probe on an exec or a rename.
        process.comm = current_leader(layout).read(layout.core.task_comm);
        process.exited = 1;
    }
    0
}
