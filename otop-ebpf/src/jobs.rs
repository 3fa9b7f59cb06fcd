//! A job's way through the DRM scheduler: it is queued, a worker takes it and hands
//! it to its ring, and it ends.
//!
//! The scheduler's run and done events can both be milliseconds off, because its worker
//! can be preempted between the event and the fact. So the hand-over is the signal of
//! the job's "scheduled" fence, and the end is the time stamp of the hardware's fence.
//! Fences signal with interrupts off, where the kernel cannot skip a probe.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext as Context;
use aya_log_ebpf::debug;
use bytemuck::Zeroable;
use otop_common::events::JobEvent;
use otop_common::histogram::{self, Histogram};
use otop_common::layout::Layout;
use otop_common::maps::{Job, ProcessKey, Relayed, Ring, Usage, UsageKey};
use otop_common::ring::{Ending, HandOver, Start};

use crate::events::job_ended;
use crate::kernel::{Object, now_ns};
use crate::maps::{
    PROCESSES, add, can_be_preempted, claim, complete_since_ns, count_loss, count_rescue,
    create_usage, find, find_usage, last_read_ns, layout,
};
use crate::relay::Turn;
use crate::{in_flight, processes, rings};

/// amdgpu gives its own jobs the highest numbers in place of a client's id, or 0.
const FIRST_KERNEL_CLIENT: u64 = 1 << 63;
/// The scheduler stamps a job with its time only after the queue event.
const FULL_MAP_MARGIN_NS: u64 = 1_000_000_000;
/// An end that the scheduler has not heard of after this long waits for a preempted worker.
const OVERDUE_NS: u64 = 20_000;

/// A driver says that the job which it is about to queue is the process's own.
#[raw_tracepoint]
pub fn job_mark(context: Context) -> u32 {
    if layout().is_some_and(|layout| layout.scheduler.fence_client == 0) {
        mark(Object(context.arg(0)));
    }
    0
}

#[inline(always)]
pub fn mark(job: Object) -> Option<()> {
    submit(job, Turn::First, true)
}

#[inline(always)]
pub fn queue(context: &Context, turn: Turn) -> Option<()> {
    submit(Object(context.arg(0)), turn, false)
}

#[inline(always)]
fn submit(job: Object, turn: Turn, by_mark: bool) -> Option<()> {
    let layout = layout()?;
    last_read_ns()?;
    let [scheduler, fence] =
        job.follow_both(layout.scheduler.job_scheduler, layout.scheduler.job_fence);
    let marked = by_mark || has_client(layout, fence);
    let record = Job {
        usage: usage_key(layout, scheduler, processes::current(layout), marked),
        address: job.0,
        id: fence.read(layout.scheduler.fence_id),
        queued_ns: now_ns(),
        announced: by_mark.into(),
        ..Job::zeroed()
    };
    match in_flight::find(fence.0) {
        Some(known) if known.id == record.id => {
            let is_news = known.announced != 0 && !by_mark;
            known.announced &= record.announced;
            return is_news.then_some(());
        }
        // A job that vanished had this address.
        Some(stale) => *stale = record,
        None if in_flight::insert(fence.0, &record).is_some() => {}
        None if turn == Turn::First => {
            count_loss();
            *complete_since_ns()? = record.queued_ns + FULL_MAP_MARGIN_NS;
        }
        None => return None,
    }
    let usage = find_usage(&record.usage).or_else(|| {
        processes::introduce_current(layout, &record.usage.process);
        match rings::find(scheduler) {
            // Another card's ring may have had this address.
            Some(ring) => rings::place(layout, scheduler, ring),
            // A full ring has no hand-over to show that it is busy.
            None => _ = open_ring(layout, scheduler, 0),
        }
        new_usage(layout, &record.usage)
    })?;
    add(&mut usage.submitted, 1);
    Some(())
}

/// Stands in for the driver's mark on kernels that could skip the mark's probe.
#[inline(always)]
fn has_client(layout: &Layout, fence: Object) -> bool {
    let offset = layout.scheduler.fence_client;
    offset != 0 && (1..FIRST_KERNEL_CLIENT).contains(&fence.read::<u64>(offset))
}

/// The worker has taken a job. Arguments: the job, and the entity that held it.
#[inline(always)]
pub fn run(context: &Context, _: Turn) -> Option<()> {
    let layout = layout()?;
    let job = Object(context.arg(0));
    let fence = job.follow(layout.scheduler.job_fence);
    let record = match in_flight::find(fence.0) {
        Some(known) if known.address == job.0 => known,
        _ => adopt(layout, job, Object(context.arg(1)), fence)?,
    };
    if record.taken_ns != 0 {
        return None;
    }
    record.taken_ns = now_ns();
    Some(())
}

/// Follows a job whose queue event came before the probes did, or was skipped.
#[inline(always)]
fn adopt(layout: &Layout, job: Object, entity: Object, fence: Object) -> Option<&'static mut Job> {
    last_read_ns()?;
    let scheduler = job.follow(layout.scheduler.job_scheduler);
    let mut record = Job {
        usage: usage_key(layout, scheduler, ProcessKey::UNKNOWN, false),
        address: job.0,
        id: fence.read(layout.scheduler.fence_id),
        ..Job::zeroed()
    };
    let can_recover = can_be_preempted() && layout.scheduler.entity_user != 0;
    let queued_ns = if can_recover { job.read(layout.scheduler.job_queued) } else { 0 };
    if queued_ns > *complete_since_ns()? {
        // The event was skipped, but the kernel still knows what it would have said.
        count_rescue(Relayed::Queue);
        let owner = processes::key_of(layout, entity.follow(layout.scheduler.entity_user));
        if find(&PROCESSES, &owner).is_some() {
            record.usage.process = owner;
            record.usage.marked = has_client(layout, fence).into();
            record.queued_ns = queued_ns;
        } else {
            count_loss();
        }
    }
    if let Some(usage) = usage(layout, &record.usage) {
        add(&mut usage.submitted, (record.queued_ns != 0).into());
    }
    in_flight::put(fence.0, &record)
}

/// Any fence has signalled. A job's two fences are parts of one structure.
#[inline(always)]
pub fn signal(context: &Context, _: Turn) -> Option<()> {
    let layout = layout()?;
    let signalled = Object(context.arg(0));
    if let Some(job) = in_flight::find(signalled.0) {
        return hand_over(layout, signalled, job);
    }
    let fence = Object(signalled.0.wrapping_sub(layout.scheduler.fence_finished.into()));
    let job = in_flight::find(fence.0).filter(|job| job.address != 0)?;
    let now_ns = now_ns();
    let parent = fence.follow(layout.scheduler.fence_parent);
    let mut how = Close::ended(Ending::Unfenced, now_ns);
    if job.ticket.run_ns == 0 {
        // The scheduler dropped it, as it does when a process is killed.
        how.ending = JobEvent::VANISHED;
    } else if parent.0 != 0 {
        how.ending = Ending::Signalled as u64;
        how.done_ns = hardware_end_ns(layout, job, parent).unwrap_or(now_ns).min(now_ns);
    } else if fence.read::<i32>(layout.scheduler.fence_error) != 0 {
        how.ending = Ending::Failed as u64;
    }
    close(layout, fence, job, how)
}

#[inline(always)]
fn hand_over(layout: &Layout, fence: Object, job: &mut Job) -> Option<()> {
    if job.address == 0 || job.ticket.run_ns != 0 {
        return None;
    }
    let now_ns = now_ns();
    if job.taken_ns == 0 {
        // Either the run event was skipped, or the job is being dropped and has no hardware fence.
        if fence.read::<u64>(layout.scheduler.fence_parent) == 0 {
            return None;
        }
        job.taken_ns = now_ns;
    }
    let scheduler = Object(job.usage.ring);
    // The scheduler has already counted this job as on the ring.
    let ring = ring(layout, scheduler, -1)?;
    if ring.clock.unseen_since().is_some() {
        ring.clock.limit_unseen(rings::jobs_on_ring(layout, scheduler).saturating_sub(1));
    }
    job.ticket = ring.clock.hand_over(now_ns);
    account(ring, now_ns, false);
    Some(())
}

/// Until a fence has signalled, a pointer takes the place of its time stamp, and that is negative.
#[inline(always)]
fn hardware_end_ns(layout: &Layout, job: &Job, parent: Object) -> Option<u64> {
    let stamp_ns: i64 = parent.read(layout.scheduler.signal_time);
    (stamp_ns >= job.taken_ns as i64).then_some(stamp_ns as u64)
}

/// The scheduler's own event for a job's end. It serves the jobs from before the probes,
/// whose fences look like any others.
#[raw_tracepoint]
pub fn job_done(context: Context) -> u32 {
    let fence = Object(context.arg(0));
    if in_flight::find(fence.0).is_none() {
        done_unseen(fence);
    }
    0
}

#[inline(always)]
fn done_unseen(fence: Object) -> Option<()> {
    let layout = layout()?;
    let now_ns = now_ns();
    let scheduler = fence.follow(layout.scheduler.fence_scheduler);
    // The scheduler no longer counts this job as on the ring.
    let ring = ring(layout, scheduler, 1)?;
    let started_ns = ring.clock.finish_unseen(now_ns)?;
    ring.clock.limit_unseen(rings::jobs_on_ring(layout, scheduler));
    let yielded_ns = account(ring, now_ns, true);
    let job =
        Job { usage: usage_key(layout, scheduler, ProcessKey::UNKNOWN, false), ..Job::zeroed() };
    let start = Start { started_ns, guessed_ns: 0 };
    job_ended(layout, &job, start, Close::ended(Ending::Signalled, now_ns));
    let usage = usage(layout, &job.usage)?;
    add(&mut usage.busy_ns, now_ns - started_ns);
    add(&mut usage.yielded_ns, yielded_ns.min(now_ns - started_ns));
    Some(())
}

/// Not attached: user space runs it at each tick for the jobs that may be over although
/// no event has said so. It returns 1 if the job is. That is rare, and `job_sweep`,
/// which takes far longer to load, is needed only then.
#[raw_tracepoint]
pub fn job_is_over(context: Context) -> u32 {
    silent_end(Object(context.arg(0))).is_some().into()
}

/// Not attached either. It charges and forgets a job that is over, and then returns 1.
#[raw_tracepoint]
pub fn job_sweep(context: Context) -> u32 {
    sweep(&context, Object(context.arg(0))).is_some().into()
}

#[inline(always)]
fn sweep(context: &Context, fence: Object) -> Option<()> {
    let (job, how) = silent_end(fence)?;
    debug!(context, "a job of pid {} ended without an event", job.usage.process.pid);
    close(layout()?, fence, job, Close { seen_ns: now_ns(), ..how })
}

#[inline(always)]
fn silent_end(fence: Object) -> Option<(&'static mut Job, Close)> {
    let layout = layout()?;
    let job = in_flight::find(fence.0)?;
    if job.address == 0 {
        let is_over = crate::requests::is_over(layout, fence, job);
        return is_over.then(|| (job, Close::vanished(now_ns())));
    }
    // `drm_sched_job_cleanup` clears this pointer before the job is freed.
    if Object(job.address).read::<u64>(layout.scheduler.job_fence) != fence.0 {
        // If it was executing, it keeps the time that has been shown for it.
        return Some((job, Close::vanished(last_read_ns()?)));
    }
    let done_ns = hardware_end_ns(layout, job, fence.follow(layout.scheduler.fence_parent))?;
    let is_overdue = job.ticket.run_ns != 0 && done_ns + OVERDUE_NS <= now_ns();
    is_overdue.then(|| (job, Close::ended(Ending::Signalled, done_ns)))
}

/// How and when a job ended.
#[derive(Clone, Copy)]
pub struct Close {
    /// As in `JobEvent::ending`.
    pub ending: u64,
    pub done_ns: u64,
    /// When the probes learnt of it.
    pub seen_ns: u64,
}

impl Close {
    #[inline(always)]
    pub fn ended(ending: Ending, done_ns: u64) -> Self {
        Self { ending: ending as u64, done_ns, seen_ns: done_ns }
    }

    #[inline(always)]
    pub fn vanished(done_ns: u64) -> Self {
        Self { ending: JobEvent::VANISHED, done_ns, seen_ns: done_ns }
    }

    #[inline(always)]
    fn ending_on_ring(self) -> Ending {
        match self.ending {
            ending if ending == Ending::Signalled as u64 => Ending::Signalled,
            ending if ending == Ending::Unfenced as u64 => Ending::Unfenced,
            _ => Ending::Failed,
        }
    }
}

#[inline(always)]
fn close(layout: &Layout, fence: Object, job: &mut Job, how: Close) -> Option<()> {
    // A sweep and a signal may both get here, and only one of them may charge the job.
    if !claim(&mut job.closing, 1) {
        return None;
    }
    job_ended(layout, job, charge(layout, job, how).unwrap_or_default(), how);
    in_flight::remove(fence.0)
}

/// Returns when the job started, if it did.
#[inline(always)]
fn charge(layout: &Layout, job: &Job, how: Close) -> Option<Start> {
    if job.ticket.run_ns == 0 {
        return None;
    }
    let done_ns = how.done_ns;
    let ring = rings::find(Object(job.usage.ring))?;
    let earliest_ns = ring.clock.free_from(job.taken_ns);
    let latest_ns = ring.clock.finish(job.ticket, how.ending_on_ring(), done_ns);
    // A job that was refused behind another leaves that one's yield to it.
    let yielded_ns = account(ring, done_ns, latest_ns.is_some());
    let hand_over = HandOver { earliest_ns, latest_ns: latest_ns? };

    let usage = usage(layout, &job.usage)?;
    let start = hand_over.start(done_ns, || usage.busy_ns.checked_div(usage.finished));
    let length_ns = done_ns - start.started_ns;
    add(&mut usage.busy_ns, length_ns);
    add(&mut usage.yielded_ns, yielded_ns.min(length_ns));
    add(&mut usage.guessed_ns, start.guessed_ns);
    usage.charged_run_ns = job.ticket.run_ns;
    if job.queued_ns != 0 {
        add(&mut usage.finished, 1);
        let wait_ns = start.started_ns.saturating_sub(job.queued_ns);
        add(&mut usage.wait_ns, wait_ns);
        count(&mut usage.waits, wait_ns);
        count(&mut usage.latency, done_ns.saturating_sub(job.queued_ns));
    }
    Some(start)
}

/// Most rings share nothing, and are spared the call.
#[inline(always)]
fn account(ring: &mut Ring, now_ns: u64, job_ended: bool) -> u64 {
    if ring.hardware == 0 { 0 } else { rings::account(ring, now_ns, job_ended) }
}

#[inline(always)]
pub fn count(histogram: &mut Histogram, ns: u64) {
    // Hidden from the optimiser, so that the verifier sees the check.
    if let Some(count) = histogram.0.get_mut(core::hint::black_box(histogram::bucket(ns))) {
        add(count, 1);
    }
}

#[inline(always)]
fn ring(layout: &Layout, scheduler: Object, correction: i64) -> Option<&'static mut Ring> {
    rings::find(scheduler).or_else(|| open_ring(layout, scheduler, correction))
}

/// A ring that is new holds the jobs that its scheduler counts, with a correction
/// for the job at hand.
#[inline(always)]
fn open_ring(layout: &Layout, scheduler: Object, correction: i64) -> Option<&'static mut Ring> {
    let unseen = rings::jobs_on_ring(layout, scheduler).saturating_add_signed(correction);
    let ring = rings::open(layout, scheduler, unseen)?;
    if unseen > 0 {
        usage(layout, &usage_key(layout, scheduler, ProcessKey::UNKNOWN, false));
        account(ring, now_ns(), false);
    }
    Some(ring)
}

#[inline(always)]
fn usage_key(layout: &Layout, scheduler: Object, process: ProcessKey, marked: bool) -> UsageKey {
    let device = scheduler.read(layout.scheduler.device);
    UsageKey { process, ring: scheduler.0, device, marked: marked.into() }
}

#[inline(always)]
fn usage(layout: &Layout, key: &UsageKey) -> Option<&'static mut Usage> {
    find_usage(key).or_else(|| new_usage(layout, key))
}

#[inline(always)]
fn new_usage(layout: &Layout, key: &UsageKey) -> Option<&'static mut Usage> {
    let usage = create_usage(key)?;
    Object(key.ring).follow(layout.scheduler.name).copy_string(&mut usage.ring);
    // Last, so that user space can take it as the sign of a complete entry.
    Object(key.device).follow(layout.core.device_name).copy_string(&mut usage.device);
    Some(usage)
}
