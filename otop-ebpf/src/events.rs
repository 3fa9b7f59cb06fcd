//! Single events, for a recording. They wake nobody: user space collects them
//! in batches.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::{kprobe, map, raw_tracepoint};
use aya_ebpf::maps::{LruHashMap, RingBuf};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext as Context};
use bytemuck::Zeroable;
use otop_common::events::{Event, JobEvent};
use otop_common::maps::{FenceId, Job};

use crate::files::argument;
use crate::kernel::{Object, now_ns};
use crate::maps::{count_loss, layout};
use crate::processes;

/// A constant once loaded, so the live view does not even run the check.
#[unsafe(no_mangle)]
static RECORDING: Global<u8> = Global::new(0);

/// The loader sets the sizes of these two.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);

/// Fences that jobs depend on. Some have signalled already, and get pushed out.
#[map]
static AWAITED: LruHashMap<FenceId, u8> = LruHashMap::with_max_entries(1, 0);

#[inline(always)]
fn send<T: 'static>(fill: impl FnOnce() -> T) {
    let Some(mut entry) = EVENTS.reserve::<T>(0) else { return count_loss() };
    entry.write(fill());
    entry.submit(BPF_RB_NO_WAKEUP.into());
}

#[inline(always)]
pub fn job_ended(job: &Job, started_ns: Option<u64>, done_ns: u64, ending: u64) {
    if RECORDING.load() != 0 {
        send(|| JobEvent { job: *job, started_ns: started_ns.unwrap_or(0), done_ns, ending });
    }
}

#[inline(always)]
fn event(kind: u32) -> Event {
    Event { kind, time_ns: now_ns(), ..Event::zeroed() }
}

/// Arguments: a job, and a fence that it needs.
#[inline(always)]
fn dependency(context: &Context) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let own_fence = Object(context.arg(0)).follow(layout.scheduler.job_fence);
    let details = own_fence.read(layout.scheduler.fence_id);
    let fence = Object(context.arg(1)).read(layout.core.fence_id);
    let _ = AWAITED.insert(fence, 0, 0);
    send(|| Event { fence, details, ..event(Event::DEPENDENCY) });
    0
}

#[raw_tracepoint]
pub fn job_dependency(context: Context) -> u32 {
    dependency(&context)
}

#[raw_tracepoint]
pub fn job_blocked(context: Context) -> u32 {
    dependency(&context)
}

#[raw_tracepoint]
pub fn fence_signalled(context: Context) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let fence: FenceId = Object(context.arg(0)).read(layout.core.fence_id);
    if AWAITED.get_ptr(fence).is_some() {
        let _ = AWAITED.remove(fence);
        send(|| Event { fence, ..event(Event::SIGNALLED) });
    }
    0
}

#[raw_tracepoint]
pub fn wait_start(context: Context) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let (process, tid) = (processes::current(layout), bpf_get_current_pid_tgid() as u32);
    processes::introduce_current(layout, &process);
    let fence = Object(context.arg(0)).read(layout.core.fence_id);
    send(|| Event { process, tid, fence, ..event(Event::WAIT_START) });
    0
}

#[raw_tracepoint]
pub fn wait_end(_: Context) -> u32 {
    send(|| Event { tid: bpf_get_current_pid_tgid() as u32, ..event(Event::WAIT_END) });
    0
}

#[raw_tracepoint]
pub fn vblank(context: Context) -> u32 {
    let details = [context.arg::<u32>(0).into(), context.arg::<u32>(1).into()];
    send(|| Event { details, ..event(Event::VBLANK) });
    0
}

/// `drm_sched_job_timedout(work)`
#[kprobe]
pub fn job_timeout(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let ring = argument::<0>(&context, layout).wrapping_sub(layout.scheduler.timeout_work.into());
    send(|| Event { details: [ring, 0], ..event(Event::TIMEOUT) });
    0
}
