//! Threads that are blocked on a fence or a syncobj.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::{kprobe, kretprobe, map};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext as Context, RetProbeContext};
use otop_common::events::Event;
use otop_common::layout::Layout;
use otop_common::maps::FenceId;

use crate::events::{event, send};
use crate::files::argument;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::relay::Turn;
use crate::{fences, processes};

/// Programs poll by waiting for no time, far more often than they submit.
const SHORTEST_WAIT_NS: u64 = 20_000;

/// By thread, its latest wait, whose time is 0 once it is over. The loader sets its size.
#[map]
static WAITS: LruHashMap<u32, Event> = LruHashMap::with_max_entries(1, 0);

#[inline(always)]
fn start(layout: &Layout, fence: FenceId, for_syncobj: bool) {
    let (process, tid) = (processes::current(layout), bpf_get_current_pid_tgid() as u32);
    let mut wait = Event { process, tid, fence, ..event(Event::WAIT) };
    wait.details = [wait.time_ns, for_syncobj.into()];
    // SAFETY: the entry outlives the program's run, and is this thread's own.
    match WAITS.get_ptr_mut(tid).map(|latest| unsafe { &mut *latest }) {
        Some(latest) if latest.process == process => *latest = wait,
        _ => {
            processes::introduce_current(layout, &process);
            let _ = WAITS.insert(tid, wait, 0);
        }
    }
}

#[inline(always)]
fn end() -> u32 {
    // SAFETY: as in `start`.
    let latest =
        WAITS.get_ptr_mut(bpf_get_current_pid_tgid() as u32).map(|wait| unsafe { &mut *wait });
    if let Some(wait) = latest.filter(|wait| wait.time_ns != 0) {
        let time_ns = now_ns();
        if time_ns - wait.time_ns >= SHORTEST_WAIT_NS {
            send(|| Event { time_ns, ..*wait });
        }
        wait.time_ns = 0;
    }
    0
}

/// A spare that does this again only moves the start by an instant.
#[inline(always)]
pub fn fence_wait_start(context: &Context, _: Turn) -> Option<()> {
    let layout = layout()?;
    let fence = fences::without_chain(&layout.fences, Object(context.arg(0)));
    if !fences::is_signalled(&layout.fences, fence) {
        start(layout, fences::introduce(&layout.fences, fence), false);
    }
    None
}

#[inline(always)]
pub fn fence_wait_end(_: &Context, _: Turn) -> Option<()> {
    end();
    None
}

#[kprobe]
pub fn syncobj_wait(_: ProbeContext) -> u32 {
    if let Some(layout) = layout() {
        start(layout, FenceId::default(), true);
    }
    0
}

#[kretprobe]
pub fn syncobj_return(_: RetProbeContext) -> u32 {
    end()
}

/// `syncobj_wait_fence_func(fence, callback)`: only now is it clear what the thread waited for.
#[kprobe]
pub fn syncobj_wake(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let waiter = argument::<1>(&context, layout).wrapping_sub(layout.drm.waiter_callback.into());
    let tid: u32 = Object(waiter).follow(layout.drm.waiter_task).read(layout.core.task_tid);
    if let Some(wait) = WAITS.get_ptr_mut(tid) {
        let fence = fences::without_chain(&layout.fences, Object(argument::<0>(&context, layout)));
        // SAFETY: the entry outlives the program's run, and its thread is asleep.
        unsafe { (*wait).fence = fences::introduce(&layout.fences, fence) };
    }
    0
}
