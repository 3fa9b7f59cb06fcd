//! A job ends or times out. At its end, its time on the ring is charged to its process.

use aya_ebpf::macros::{kprobe, raw_tracepoint};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use bytemuck::Zeroable;
use otop_common::events::{JobEnded, JobEnding, JobSummary, JobTimedOut};
use otop_common::layout::Layout;
use otop_common::maps::{Job, ProcessKey};
use otop_common::message::Message;
use otop_common::ring::{HandOver, Start};

use crate::atomic::{add, claim};
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::rings::{self, Change, Moment};
use crate::{events, in_flight, usages};

/// How and when a job ended.
#[derive(Clone, Copy)]
pub struct End {
    pub ending: JobEnding,
    pub done_ns: u64,
    /// When the probes learnt of it.
    pub seen_ns: u64,
}

impl End {
    /// An end that was seen as it happened.
    #[inline(always)]
    pub fn at(done_ns: u64, ending: JobEnding) -> Self {
        Self { ending, done_ns, seen_ns: done_ns }
    }
}

/// Works out how and when a job ended, now that its "finished" fence has been signalled. `fence` is
/// the job's whole `drm_sched_fence`. Returns whether this call closed the job.
#[inline(always)]
pub fn finish(layout: &Layout, fence: Object, job: &mut Job) -> bool {
    let now_ns = now_ns();
    let hardware_fence = fence.follow(layout.scheduler.fence_parent);
    let mut end = End::at(now_ns, JobEnding::UNFENCED);
    if !job.is_handed_over() {
        // The scheduler dropped it, as it does when a process is killed.
        end.ending = JobEnding::VANISHED;
    } else if !hardware_fence.is_null() {
        end.ending = JobEnding::SIGNALLED;
        end.done_ns = hardware_end_ns(layout, job, hardware_fence).unwrap_or(now_ns).min(now_ns);
    } else if fence.read::<i32>(layout.scheduler.fence_error) != 0 {
        end.ending = JobEnding::FAILED;
    }
    close(layout, fence, job, end)
}

/// Returns when the hardware's fence for a job was signalled, if it has been.
#[inline(always)]
pub fn hardware_end_ns(layout: &Layout, job: &Job, hardware_fence: Object) -> Option<u64> {
    // The time stamp shares its place with a list of callbacks. Until the signal it therefore holds
    // a kernel pointer, which is negative as an `i64` and fails the comparison.
    let stamp_ns: i64 = hardware_fence.read(layout.scheduler.signal_time);
    if stamp_ns >= job.taken_ns as i64 { Some(stamp_ns as u64) } else { None }
}

/// Charges, reports and forgets a job. Returns whether this call was the one to do so.
#[inline(always)]
pub fn close(layout: &Layout, fence: Object, job: &mut Job, end: End) -> bool {
    // A sweep and a signal may both get here, and only one of them may charge the job.
    if !claim(&mut job.closing, 1) {
        return false;
    }
    let start = charge(layout, job, end).unwrap_or_default();
    send_end(layout, job, start, end);
    in_flight::remove(fence)
}

/// Takes a job off its ring, and adds its time to its process's totals. Returns its start, or
/// `None` if it never executed or could not be charged.
#[inline(always)]
fn charge(layout: &Layout, job: &Job, end: End) -> Option<Start> {
    if !job.is_handed_over() {
        return None;
    }
    let done_ns = end.done_ns;
    let ring = rings::find(Object::at(job.usage.ring))?;
    // This must come before `finish`, which moves the clock on to this job's end.
    let earliest_ns = ring.clock.free_from(job.taken_ns);
    let latest_ns = ring.clock.finish(job.ticket, end.ending.on_ring(), done_ns);
    // If this job never executed, what the ring has yielded belongs to the job ahead of it.
    let change = if latest_ns.is_some() { Change::ExecutionEnded } else { Change::Other };
    let yielded_ns = rings::share_time(ring, done_ns, change);
    let hand_over = HandOver { earliest_ns, latest_ns: latest_ns? };

    let usage = usages::find_or_create(layout, &job.usage)?;
    // The job's usual length is the mean of its process's earlier jobs on this ring.
    let start = hand_over.start(done_ns, || usage.busy_ns.checked_div(usage.finished));
    let length_ns = done_ns - start.started_ns;
    add(&mut usage.busy_ns, length_ns);
    add(&mut usage.yielded_ns, yielded_ns.min(length_ns));
    add(&mut usage.guessed_ns, start.guessed_ns);
    usage.charged_run_ns = job.ticket.run_ns;
    // A job whose queueing was not seen has no wait or latency, and does not count as finished.
    if job.queued_ns != 0 {
        add(&mut usage.finished, 1);
        let wait_ns = start.started_ns.saturating_sub(job.queued_ns);
        add(&mut usage.wait_ns, wait_ns);
        usages::record_duration(&mut usage.waits, wait_ns);
        usages::record_duration(&mut usage.latency, done_ns.saturating_sub(job.queued_ns));
    }
    Some(start)
}

/// Tells user space of a job's end, if it wants single events.
#[inline(always)]
pub fn send_end(layout: &Layout, job: &Job, start: Start, end: End) {
    if !events::are_wanted(layout) {
        return;
    }
    events::send(|| {
        let ended = JobEnded {
            job: JobSummary::of(job),
            started_ns: start.started_ns,
            guessed_ns: start.guessed_ns,
            done_ns: end.done_ns,
            ending: end.ending,
        };
        Message::new(end.seen_ns, ended)
    });
}

/// `drm_sched_job_done(fence)`. This is needed only for the jobs that were handed over before the
/// probes attached. Such a job has no record, so the signal of its fence is not recognised.
#[raw_tracepoint]
pub fn job_done(context: RawTracePointContext) -> u32 {
    let fence = Object::from_tracepoint(&context, 0);
    if in_flight::find(fence).is_none()
        && let Some(layout) = layout()
    {
        finish_unseen(layout, fence);
    }
    0
}

/// Charges a job without a record to the unknown process.
#[inline(always)]
fn finish_unseen(layout: &Layout, fence: Object) {
    let now_ns = now_ns();
    let scheduler = fence.follow(layout.scheduler.fence_scheduler);
    let Some(ring) = rings::find_or_open(layout, scheduler, Moment::UnseenEnd) else { return };
    let Some(started_ns) = ring.clock.finish_unseen(now_ns) else { return };
    ring.clock.limit_unseen(rings::jobs_on_ring(layout, scheduler));
    let yielded_ns = rings::share_time(ring, now_ns, Change::ExecutionEnded);

    let job = Job { usage: usages::key(layout, scheduler, ProcessKey::UNKNOWN), ..Job::zeroed() };
    let start = Start { started_ns, guessed_ns: 0 };
    send_end(layout, &job, start, End::at(now_ns, JobEnding::SIGNALLED));
    if let Some(usage) = usages::find_or_create(layout, &job.usage) {
        let length_ns = now_ns - started_ns;
        add(&mut usage.busy_ns, length_ns);
        add(&mut usage.yielded_ns, yielded_ns.min(length_ns));
    }
}

/// `drm_sched_job_timedout(work)`. Its argument points to a field of the ring's scheduler.
#[kprobe]
pub fn job_timeout(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let work = Object::from_probe::<0>(&context, layout);
    let scheduler = work.container(layout.scheduler.timeout_work);
    let timeout = JobTimedOut { ring: scheduler.address, is_from_driver: 0 };
    events::send(|| Message::new(now_ns(), timeout));
    0
}
