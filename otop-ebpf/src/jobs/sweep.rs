//! Finds the jobs that are over although no event has said so.
//!
//! These two programs are not attached. User space runs them at each tick for the jobs that it
//! suspects, and passes the address of the job's fence as the only argument. They are declared by
//! hand, because aya's `#[raw_tracepoint]` would throw their results away.

use core::ffi::c_void;

use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::debug;
use otop_common::events::JobEnding;
use otop_common::layout::Layout;
use otop_common::maps::Job;

use super::end::{End, close, hardware_end_ns};
use crate::kernel::{Object, now_ns};
use crate::maps::{last_read_ns, layout};
use crate::{in_flight, requests};

/// A job's "finished" fence normally signals right after the hardware's. If it has not after this
/// long, the scheduler's worker has been preempted, and the sweep ends the job without waiting.
const OVERDUE_NS: u64 = 20_000;

/// Returns 1 if the job is over, and changes nothing. [`job_sweep`] takes far longer to load than
/// this program, so user space loads that one only in the rare case that a job is over.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
pub fn job_is_over(context: *mut c_void) -> u32 {
    let context = RawTracePointContext::new(context);
    let fence = Object::from_tracepoint(&context, 0);
    let Some(layout) = layout() else { return 0 };
    let Some(job) = in_flight::find(fence) else { return 0 };
    silent_end(layout, fence, job).is_some().into()
}

/// Charges and forgets the job if it is over. Returns 1 if it did.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
pub fn job_sweep(context: *mut c_void) -> u32 {
    let context = RawTracePointContext::new(context);
    let fence = Object::from_tracepoint(&context, 0);
    let Some(layout) = layout() else { return 0 };
    let Some(job) = in_flight::find(fence) else { return 0 };
    let Some(end) = silent_end(layout, fence, job) else { return 0 };
    debug!(&context, "a job of pid {} ended without an event", job.usage.process.pid);
    close(layout, fence, job, End { seen_ns: now_ns(), ..end }).into()
}

/// Returns how a job ended, if the kernel's own structures show that it has.
#[inline(always)]
fn silent_end(layout: &Layout, fence: Object, job: &Job) -> Option<End> {
    if job.bypasses_scheduler() {
        if !requests::is_over(layout, fence, job) {
            return None;
        }
        return Some(End::at(now_ns(), JobEnding::VANISHED));
    }
    // `drm_sched_job_cleanup` clears the job's pointer to its fence before the job is freed.
    let is_freed = Object::at(job.address).follow(layout.scheduler.job_fence) != fence;
    if is_freed {
        // Its real end is unknown. If it was executing, user space has already shown its time up to
        // the last read, so it is taken to have ended then.
        return Some(End::at(last_read_ns()?, JobEnding::VANISHED));
    }
    let done_ns = hardware_end_ns(layout, job, fence.follow(layout.scheduler.fence_parent))?;
    let is_overdue = job.is_handed_over() && done_ns + OVERDUE_NS <= now_ns();
    if is_overdue { Some(End::at(done_ns, JobEnding::SIGNALLED)) } else { None }
}
