//! A job's way through the DRM scheduler.
//!
//! 1. A process queues it, and it gets a record ([`queue`]).
//! 2. The scheduler's worker takes it and hands it to its ring ([`run`]).
//! 3. It ends, and its time is charged to its process ([`end`]).
//!
//! The scheduler's run and done events can both be milliseconds off, because its worker
//! can be preempted between the event and the fact. So the hand-over is the signal of
//! the job's "scheduled" fence, and the end is the time stamp of the hardware's fence.
//! Fences signal with interrupts off, where the kernel cannot skip a probe.
//!
//! [`sweep`] finds the jobs that end without any event.

mod end;
mod queue;
mod run;
mod sweep;

use aya_ebpf::programs::RawTracePointContext;

use crate::in_flight;
use crate::kernel::Object;
use crate::maps::layout;
use crate::relay::Role;
pub use end::{End, send_end};
pub use queue::{mark, on_queue};
pub use run::on_run;

/// `dma_fence_signaled(fence)`, which fires for every fence in the system.
///
/// A job's `drm_sched_fence` begins with its "scheduled" fence, and has its "finished" fence
/// further on. The job's record is under the address of the whole.
#[inline(always)]
pub fn on_signal(context: &RawTracePointContext, _: Role) -> bool {
    let Some(layout) = layout() else { return false };
    let signalled = Object::from_tracepoint(context, 0);
    if let Some(job) = in_flight::find(signalled) {
        return run::hand_over(layout, signalled, job);
    }
    let fence = signalled.container(layout.scheduler.fence_finished);
    match in_flight::find(fence) {
        Some(job) if !job.bypasses_scheduler() => end::finish(layout, fence, job),
        _ => false,
    }
}
