//! Single events, for timelines and blame. They wake nobody: user space
//! collects them in batches.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::macros::{kprobe, map, raw_tracepoint};
use aya_ebpf::maps::RingBuf;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext as Context};
use bytemuck::Zeroable;
use otop_common::events::{Event, JobEvent, is_eviction};
use otop_common::layout::Layout;
use otop_common::maps::Job;
use otop_common::ring::Start;

use crate::files::argument;
use crate::jobs::Close;
use crate::kernel::{Object, now_ns};
use crate::maps::{count_loss, layout};
use crate::processes;

/// A constant once loaded, so a command that never traces does not even run the check.
#[unsafe(no_mangle)]
static CAN_TRACE: Global<u8> = Global::new(0);

/// The loader sets its size.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);

#[inline(always)]
pub fn send<T: 'static>(fill: impl FnOnce() -> T) {
    let Some(mut entry) = EVENTS.reserve::<T>(0) else { return count_loss() };
    entry.write(fill());
    entry.submit(BPF_RB_NO_WAKEUP.into());
}

#[inline(always)]
pub fn job_ended(layout: &Layout, job: &Job, start: Start, how: Close) {
    if CAN_TRACE.load() != 0 && layout.tracing != 0 {
        let Start { started_ns, guessed_ns } = start;
        let Close { ending, done_ns, seen_ns } = how;
        send(|| JobEvent { job: *job, started_ns, guessed_ns, done_ns, seen_ns, ending });
    }
}

#[inline(always)]
pub fn event(kind: u32) -> Event {
    Event { kind, time_ns: now_ns(), ..Event::zeroed() }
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

/// Arguments: amdgpu's buffer, where it goes and where it was. It runs in the
/// process that needs the room.
#[raw_tracepoint]
pub fn buffer_move(context: Context) -> u32 {
    let Some(layout) = layout().filter(|_| is_eviction(context.arg(2), context.arg(1))) else {
        return 0;
    };
    let (buffer, process) = (Object(context.arg(0)), processes::current(layout));
    processes::introduce_current(layout, &process);
    let details = match layout.moves.drm {
        0 => [0, 0],
        drm => [buffer.follow(drm).read(layout.drm.drm_device), buffer.read(layout.moves.size)],
    };
    send(|| Event { process, details, ..event(Event::EVICTION) });
    0
}
