//! The scheduler's worker takes a job, and hands it to its ring.

use aya_ebpf::programs::RawTracePointContext;
use otop_common::layout::Layout;
use otop_common::maps::Job;

use super::queue::adopt;
use crate::in_flight;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::relay::Role;
use crate::rings::{self, Change, Moment};

/// `drm_sched_job_run(job, entity)`: the worker has taken a job. Returns whether that was new.
#[inline(always)]
pub fn on_run(context: &RawTracePointContext, _: Role) -> bool {
    let Some(layout) = layout() else { return false };
    let job = Object::from_tracepoint(context, 0);
    let fence = job.follow(layout.scheduler.job_fence);
    let record = match in_flight::find(fence) {
        Some(known) if known.address == job.address => Some(known),
        _ => adopt(layout, job, Object::from_tracepoint(context, 1), fence),
    };
    let Some(record) = record else { return false };
    if record.taken_ns != 0 {
        return false;
    }
    record.taken_ns = now_ns();
    true
}

/// A job's "scheduled" fence has been signalled. Returns whether that put the job on its ring.
#[inline(always)]
pub fn hand_over(layout: &Layout, fence: Object, job: &mut Job) -> bool {
    if job.bypasses_scheduler() || job.is_handed_over() {
        return false;
    }
    let now_ns = now_ns();
    if job.taken_ns == 0 {
        // Either the run event was skipped, or the job is being dropped and has no hardware fence.
        if fence.follow(layout.scheduler.fence_parent).is_null() {
            return false;
        }
        job.taken_ns = now_ns;
    }
    let scheduler = Object::at(job.usage.ring);
    let Some(ring) = rings::find_or_open(layout, scheduler, Moment::HandOver) else { return false };
    if ring.clock.unseen_since().is_some() {
        // Jobs from before the probes attached are still being charged. Some may have ended
        // unnoticed, so their number is checked against the scheduler's.
        // The scheduler has already counted this job as on the ring.
        let jobs_ahead = rings::jobs_on_ring(layout, scheduler).saturating_sub(1);
        ring.clock.limit_unseen(jobs_ahead);
    }
    job.ticket = ring.clock.hand_over(now_ns);
    rings::share_time(ring, now_ns, Change::Other);
    true
}
