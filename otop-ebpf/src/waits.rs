//! Reports how long threads are blocked on a fence or a syncobj.
//!
//! A syncobj is a handle through which a process waits for fences. When a thread begins either kind
//! of wait, the wait is stored in [`WAITS`]. When it ends, it is sent as an event.

use aya_ebpf::macros::{kprobe, kretprobe, map};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext, RetProbeContext};
use otop_common::events::ThreadWait;
use otop_common::layout::Layout;
use otop_common::maps::FenceId;
use otop_common::message::Message;

use crate::events::send;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::relay::Role;
use crate::{fences, processes};

/// Shorter waits are not reported. Programs poll by waiting with a timeout of 0, far more often
/// than they submit jobs.
const SHORTEST_WAIT_NS: u64 = 20_000;

/// The latest wait of each thread, by the thread's id. `start_ns` is 0 once that wait is over. The
/// loader sets the map's size.
#[map]
static WAITS: LruHashMap<u32, ThreadWait> = LruHashMap::with_max_entries(1, 0);

/// What a thread begins to wait for.
enum Target {
    Fence(FenceId),
    /// Its fence is not known until [`syncobj_wake`].
    Syncobj,
}

#[inline(always)]
fn latest_wait(tid: u32) -> Option<&'static mut ThreadWait> {
    // SAFETY: the entry outlives the program's run. Only its own thread changes it, or another
    // while that thread is asleep.
    WAITS.get_ptr_mut(tid).map(|wait| unsafe { &mut *wait })
}

#[inline(always)]
fn start_wait(layout: &Layout, target: Target) {
    let process = processes::current(layout);
    let tid = processes::current_tid();
    let start_ns = now_ns();
    let wait = match target {
        Target::Fence(fence) => ThreadWait { process, fence, start_ns, tid, is_for_syncobj: 0 },
        Target::Syncobj => {
            ThreadWait { process, fence: FenceId::default(), start_ns, tid, is_for_syncobj: 1 }
        }
    };
    match latest_wait(tid) {
        Some(latest) if latest.process == process => *latest = wait,
        // This is the thread's first wait. Any entry with its id is that of an earlier thread.
        _ => {
            processes::remember_current(layout, &process);
            let _ = WAITS.insert(tid, wait, 0);
        }
    }
}

#[inline(always)]
fn end_wait() {
    let Some(wait) = latest_wait(processes::current_tid()) else { return };
    if wait.start_ns == 0 {
        return;
    }
    let end_ns = now_ns();
    let start_ns = wait.start_ns;
    if end_ns - start_ns >= SHORTEST_WAIT_NS {
        // A copy of the whole struct would go by way of the stack, but one by fields does not.
        send(|| Message::new(end_ns, ThreadWait { start_ns, ..*wait }));
    }
    wait.start_ns = 0;
}

/// `dma_fence_wait_start(fence)`. If a spare repeats this, the start only moves by an instant.
///
/// It always returns `false`. A skipped wait does not count as a loss, so there is no rescue to
/// count either.
#[inline(always)]
pub fn on_fence_wait_start(context: &RawTracePointContext, _: Role) -> bool {
    let Some(layout) = layout() else { return false };
    let fence = fences::without_chain(&layout.fences, Object::from_tracepoint(context, 0));
    if !fences::is_signalled(&layout.fences, fence) {
        start_wait(layout, Target::Fence(fences::identify(&layout.fences, fence)));
    }
    false
}

/// `dma_fence_wait_end(fence)`. Like [`on_fence_wait_start`], it always returns `false`.
#[inline(always)]
pub fn on_fence_wait_end(_: &RawTracePointContext, _: Role) -> bool {
    end_wait();
    false
}

/// On `drm_syncobj_wait_ioctl` and `drm_syncobj_timeline_wait_ioctl`.
#[kprobe]
pub fn syncobj_wait(_: ProbeContext) -> u32 {
    if let Some(layout) = layout() {
        start_wait(layout, Target::Syncobj);
    }
    0
}

/// On the return of the same two functions.
#[kretprobe]
pub fn syncobj_return(_: RetProbeContext) -> u32 {
    end_wait();
    0
}

/// `syncobj_wait_fence_func(fence, callback)`, which wakes a thread that waits for a syncobj.
/// Only here does it become clear which fence the thread waited for.
#[kprobe]
pub fn syncobj_wake(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let waiter = Object::from_probe::<1>(&context, layout).container(layout.drm.waiter_callback);
    let tid: u32 = waiter.follow(layout.drm.waiter_task).read(layout.core.task_tid);
    if let Some(wait) = latest_wait(tid) {
        let fence = Object::from_probe::<0>(&context, layout);
        let fence = fences::without_chain(&layout.fences, fence);
        wait.fence = fences::identify(&layout.fences, fence);
    }
    0
}
