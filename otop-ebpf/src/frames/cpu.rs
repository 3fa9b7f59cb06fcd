//! Reads the CPU scheduler's totals for the threads that submit jobs or commit frames.
//!
//! The totals tell whether a late thread was computing, waiting for a CPU or asleep. Reading them
//! now and then costs far less than tracing every context switch.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use otop_common::frames::{CpuTimes, CpuTimesRead, FrameLayout};
use otop_common::layout::Layout;
use otop_common::maps::ProcessKey;
use otop_common::message::Message;

use crate::events::send;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::processes;

/// A submission gives no reading if its thread has had one within this time.
const SHORTEST_GAP_NS: u64 = 1_000_000;
const THREAD_SLOTS: u32 = 256;

#[repr(C)]
struct LatestReading {
    tid: u64,
    time_ns: u64,
}

/// A thread's id decides its slot. Threads that share a slot only get more readings than they need.
#[map]
static LATEST_READINGS: Array<LatestReading> = Array::with_max_entries(THREAD_SLOTS, 0);

/// On each tracepoint that fires in a thread that submits a job.
#[raw_tracepoint]
pub fn submitter_times(_: RawTracePointContext) -> u32 {
    let tid = processes::current_tid();
    let Some(latest) = LATEST_READINGS.get_ptr_mut(tid % THREAD_SLOTS) else { return 0 };
    // SAFETY: the pointer is to a live map value, and a torn entry costs one reading at most.
    let latest = unsafe { &mut *latest };
    let time_ns = now_ns();
    if latest.tid == u64::from(tid) && time_ns < latest.time_ns + SHORTEST_GAP_NS {
        return 0;
    }
    *latest = LatestReading { tid: tid.into(), time_ns };
    if let Some(layout) = layout() {
        send_times(layout, &processes::current(layout), time_ns);
    }
    0
}

/// Sends the totals of the running thread, and of its process's main thread.
#[inline(always)]
pub fn send_times(layout: &Layout, process: &ProcessKey, time_ns: u64) {
    send(|| {
        let thread = Object::current_task();
        let times = CpuTimesRead {
            process: *process,
            tid: processes::current_tid(),
            counts_waits: layout.frames.task_waited,
            thread: times_of(&layout.frames, thread),
            main_thread: times_of(&layout.frames, thread.follow(layout.core.task_leader)),
        };
        Message::new(time_ns, times)
    });
}

#[inline(always)]
fn times_of(layout: &FrameLayout, task: Object) -> CpuTimes {
    CpuTimes { ran_ns: task.read(layout.task_ran), waited_ns: task.read(layout.task_waited) }
}
