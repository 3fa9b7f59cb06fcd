//! The DRM scheduler's events: a job is queued, handed to its ring, and done.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext as Context;
use aya_log_ebpf::debug;
use bytemuck::Zeroable;
use otop_common::events::JobEvent;
use otop_common::histogram::{self, Histogram};
use otop_common::layout::Layout;
use otop_common::maps::{Job, ProcessKey, Usage, UsageKey};
use otop_common::ring::{Ending, RingClock, Ticket};

use crate::events::job_ended;
use crate::kernel::{Object, now_ns};
use crate::maps::{
    RINGS, add, count_loss, create, create_usage, find, find_usage, last_read_ns, layout,
};
use crate::relay::Turn;
use crate::{in_flight, processes};

/// Not attached: user space runs it for a job that has been around for long.
/// Forgets the job if the kernel freed it without an event, and then returns 1.
#[raw_tracepoint]
pub fn job_sweep(context: Context) -> u32 {
    sweep(&context, context.arg(0)).is_some().into()
}

/// A driver says that the job which it is about to queue is the process's own.
#[inline(always)]
pub fn mark(job: Object, turn: Turn) -> Option<()> {
    submit(job, turn, true)
}

#[inline(always)]
pub fn queue(job: Object, turn: Turn) -> Option<()> {
    submit(job, turn, false)
}

#[inline(always)]
fn submit(job: Object, turn: Turn, marked: bool) -> Option<()> {
    let layout = layout()?;
    last_read_ns()?;
    let [scheduler, fence] =
        job.follow_both(layout.scheduler.job_scheduler, layout.scheduler.job_fence);
    let record = Job {
        usage: usage_key(layout, scheduler, processes::current(layout), marked),
        address: job.0,
        id: fence.read(layout.scheduler.fence_id),
        queued_ns: now_ns(),
        ticket: Ticket::default(),
        announced: marked.into(),
    };
    match in_flight::find(fence.0) {
        Some(known) if known.id == record.id => {
            let is_news = known.announced != 0 && !marked;
            known.announced &= record.announced;
            return is_news.then_some(());
        }
        // A job that vanished had this address.
        Some(stale) => *stale = record,
        None if in_flight::insert(fence.0, &record).is_some() => {}
        None if turn == Turn::First => count_loss(),
        None => return None,
    }
    let usage = find_usage(&record.usage).or_else(|| {
        processes::introduce_current(layout, &record.usage.process);
        // A full ring has no run event to show that it is busy.
        ring(layout, scheduler, 0);
        new_usage(layout, &record.usage)
    })?;
    add(&mut usage.submitted, 1);
    Some(())
}

#[inline(always)]
pub fn run(job: Object, turn: Turn) -> Option<()> {
    let layout = layout()?;
    let fence = job.read(layout.scheduler.job_fence);
    let known = in_flight::find(fence)
        .filter(|record| record.address == job.0 && record.ticket.run_ns == 0);
    let scheduler = known.as_ref().map_or_else(
        || job.follow(layout.scheduler.job_scheduler),
        |record| Object(record.usage.ring),
    );
    // The scheduler has already counted this job as on the ring.
    let ring = ring(layout, scheduler, -1)?;
    if ring.unseen_since().is_some() {
        ring.limit_unseen(jobs_on_ring(layout, scheduler).saturating_sub(1));
    }
    let record = match known {
        Some(record) => record,
        _ if turn == Turn::First => adopt(layout, job, scheduler, fence)?,
        _ => return None,
    };
    record.ticket = ring.hand_over(now_ns());
    Some(())
}

/// Follows a job whose queue event came before the probes did.
#[inline(always)]
fn adopt(layout: &Layout, job: Object, scheduler: Object, fence: u64) -> Option<&'static mut Job> {
    let record = Job {
        usage: usage_key(layout, scheduler, ProcessKey::UNKNOWN, false),
        address: job.0,
        id: Object(fence).read(layout.scheduler.fence_id),
        queued_ns: 0,
        ticket: Ticket::default(),
        announced: 0,
    };
    usage(layout, &record.usage);
    in_flight::put(fence, &record)
}

#[inline(always)]
pub fn done(fence: Object, turn: Turn) -> Option<()> {
    let layout = layout()?;
    let now_ns = now_ns();
    let Some(job) = in_flight::find(fence.0) else {
        if turn != Turn::First {
            return None;
        }
        return done_unseen(layout, fence.follow(layout.scheduler.fence_scheduler), now_ns);
    };
    let ending = if fence.read::<u64>(layout.scheduler.fence_parent) != 0 {
        Ending::Signalled
    } else if fence.read::<i32>(layout.scheduler.fence_error) != 0 {
        Ending::Failed
    } else {
        Ending::Unfenced
    };
    job_ended(layout, job, charge(layout, job, ending, now_ns), now_ns, ending as u64);
    in_flight::remove(fence.0)
}

#[inline(always)]
fn done_unseen(layout: &Layout, scheduler: Object, now_ns: u64) -> Option<()> {
    // The scheduler no longer counts this job as on the ring.
    let ring = ring(layout, scheduler, 1)?;
    let started_ns = ring.finish_unseen(now_ns)?;
    ring.limit_unseen(jobs_on_ring(layout, scheduler));
    let job =
        Job { usage: usage_key(layout, scheduler, ProcessKey::UNKNOWN, false), ..Job::zeroed() };
    job_ended(layout, &job, Some(started_ns), now_ns, Ending::Signalled as u64);
    add(&mut usage(layout, &job.usage)?.busy_ns, now_ns - started_ns);
    Some(())
}

#[inline(always)]
fn sweep(context: &Context, fence: u64) -> Option<()> {
    let layout = layout()?;
    let job = in_flight::find(fence)?;
    if job.address == 0 {
        return crate::requests::sweep(layout, Object(fence), job);
    }
    // `drm_sched_job_cleanup` clears this pointer before the job is freed.
    if Object(job.address).read::<u64>(layout.scheduler.job_fence) == fence {
        return None;
    }
    debug!(context, "a job of pid {} ended without an event", job.usage.process.pid);
    // If it was executing, it keeps the time that has been shown for it.
    let end_ns = last_read_ns()?;
    job_ended(layout, job, charge(layout, job, Ending::Failed, end_ns), end_ns, JobEvent::VANISHED);
    in_flight::remove(fence)
}

/// Returns when the job started, if it did.
#[inline(always)]
fn charge(layout: &Layout, job: &Job, ending: Ending, now_ns: u64) -> Option<u64> {
    if job.ticket.run_ns == 0 {
        return None;
    }
    let started_ns = ring(layout, Object(job.usage.ring), 0)?.finish(job.ticket, ending, now_ns)?;
    let usage = usage(layout, &job.usage)?;
    add(&mut usage.busy_ns, now_ns - started_ns);
    usage.charged_run_ns = job.ticket.run_ns;
    if job.queued_ns != 0 {
        add(&mut usage.finished, 1);
        let wait_ns = started_ns.saturating_sub(job.queued_ns);
        add(&mut usage.wait_ns, wait_ns);
        count(&mut usage.waits, wait_ns);
        count(&mut usage.latency, now_ns.saturating_sub(job.queued_ns));
    }
    Some(started_ns)
}

#[inline(always)]
pub fn count(histogram: &mut Histogram, ns: u64) {
    // Hidden from the optimiser, so that the verifier sees the check.
    if let Some(count) = histogram.0.get_mut(core::hint::black_box(histogram::bucket(ns))) {
        add(count, 1);
    }
}

/// In-order rings spend one of the scheduler's credits on a job.
#[inline(always)]
fn jobs_on_ring(layout: &Layout, scheduler: Object) -> u64 {
    scheduler.read::<i32>(layout.scheduler.credits).max(0) as u64
}

/// A scheduler's clock. One that is new holds the jobs that the scheduler
/// counts, with a correction for the job at hand.
#[inline(always)]
fn ring(layout: &Layout, scheduler: Object, correction: i64) -> Option<&'static mut RingClock> {
    find(&RINGS, &scheduler.0).or_else(|| {
        let unseen = jobs_on_ring(layout, scheduler).saturating_add_signed(correction);
        let clock = RingClock::new(last_read_ns()?, unseen);
        if unseen > 0 {
            usage(layout, &usage_key(layout, scheduler, ProcessKey::UNKNOWN, false));
        }
        create(&RINGS, &scheduler.0, &clock)
    })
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
