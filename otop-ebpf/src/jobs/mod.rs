//! A job's way through the DRM scheduler.
//!
//! 1. A process queues it, and it gets a record in [`in_flight`] ([`queue`]).
//! 2. The scheduler's worker takes it and hands it to its ring ([`run`]).
//! 3. It ends, and its time is charged to its process ([`end`]).
//!
//! The scheduler has tracepoints for the last two steps, here called the run event and the done
//! event. Their times can be milliseconds off, because the worker can be preempted between an event
//! and the step itself. So the times come from fences instead:
//!
//! - The hand-over is the signal of the job's "scheduled" fence.
//! - The job's "finished" fence says that the job has ended. When it ended is read from a third
//!   fence, which the driver signals for the hardware.
//!
//! Fences have a second advantage. The kernel skips a probe while another task is preempted inside
//! it (see [`crate::relay`]). A fence signals with interrupts off, so that cannot happen to its
//! probe, except on PREEMPT_RT.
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
/// further on. The job's record is under the address of the whole. So if `fence` itself has a
/// record, it is a "scheduled" fence. If there is a record at the right distance before it, it is a
/// "finished" fence.
///
/// Like every handler in [`crate::relay`], this returns whether the event was new.
#[inline(always)]
pub fn on_signal(context: &RawTracePointContext, _: Role) -> bool {
    let Some(layout) = layout() else { return false };
    let signalled = Object::from_tracepoint(context, 0);
    if let Some(job) = in_flight::find(signalled) {
        return run::hand_over(layout, signalled, job);
    }
    let sched_fence = signalled.container(layout.scheduler.fence_finished);
    match in_flight::find(sched_fence) {
        // A job that bypasses the scheduler has no `drm_sched_fence`, and would match by chance.
        Some(job) if !job.bypasses_scheduler() => end::finish(layout, sched_fence, job),
        _ => false,
    }
}
