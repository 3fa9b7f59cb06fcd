//! A job is queued, and gets its record. This runs in the process that submits the job.
//!
//! Not every job is that process's own work, because amdgpu also queues jobs for itself there, such
//! as page-table updates. The driver has a tracepoint that fires only for a process's own job, just
//! before the scheduler's queue event. That tracepoint is the job's "mark". Whichever of the two
//! events comes first makes the record.
//!
//! If the probes saw neither event, [`adopt`] makes the record when the scheduler takes the job.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use bytemuck::Zeroable;
use otop_common::layout::Layout;
use otop_common::maps::{Job, ProcessKey, Relayed, Usage, UsageKey};

use crate::atomic::add;
use crate::kernel::{Object, now_ns};
use crate::maps::{can_be_preempted, count_loss, count_rescue, last_read_ns, layout};
use crate::relay::Role;
use crate::{in_flight, processes, rings, usages};

/// amdgpu gives its own jobs 0, or a number from here up, in place of a client's id.
const FIRST_KERNEL_CLIENT: u64 = 1 << 63;
/// The scheduler writes a job's `submit_ts` after the queue event. This is ample for that delay.
const STAMP_MARGIN_NS: u64 = 1_000_000_000;

/// A job that was queued after this time has a record, unless the kernel skipped its event. User
/// space sets it when the probes start, and it moves on whenever a job finds no room for its
/// record.
#[map]
static COMPLETE_SINCE: Array<u64> = Array::with_max_entries(1, 0);

/// The events that can be the first to show a job.
#[derive(Clone, Copy, PartialEq)]
enum Sighting {
    /// The driver says that the job which it is about to queue is the process's own work.
    Mark,
    QueueEvent,
}

/// `amdgpu_cs_ioctl(job)`
#[raw_tracepoint]
pub fn job_mark(context: RawTracePointContext) -> u32 {
    // On a kernel where `has_client` can tell a process's own jobs, the mark is not needed.
    if layout().is_some_and(|layout| layout.scheduler.fence_client == 0) {
        mark(Object::from_tracepoint(&context, 0));
    }
    0
}

/// Records a job that is about to be queued as the process's own. Returns whether it was new.
#[inline(always)]
pub fn mark(job: Object) -> bool {
    submit(job, Sighting::Mark, Role::First)
}

/// `drm_sched_job_queue(job, entity)`
#[inline(always)]
pub fn on_queue(context: &RawTracePointContext, role: Role) -> bool {
    submit(Object::from_tracepoint(context, 0), Sighting::QueueEvent, role)
}

/// Makes a job's record and counts the job as submitted, unless an earlier sighting did. Returns
/// whether this sighting had not been handled before.
#[inline(always)]
fn submit(job: Object, sighting: Sighting, role: Role) -> bool {
    let Some(layout) = layout() else { return false };
    // Until all the scheduler's probes are attached, the job's end might be missed.
    if last_read_ns().is_none() {
        return false;
    }
    let [scheduler, fence] =
        job.follow_both(layout.scheduler.job_scheduler, layout.scheduler.job_fence);
    let is_mark = sighting == Sighting::Mark;
    let is_own_work = is_mark || has_client(layout, fence);
    let key = usages::key(layout, scheduler, processes::current(layout));
    let record = Job {
        usage: UsageKey { marked: is_own_work.into(), ..key },
        address: job.address,
        id: fence.read(layout.scheduler.fence_id),
        queued_ns: now_ns(),
        announced: is_mark.into(),
        ..Job::zeroed()
    };
    match in_flight::find(fence) {
        Some(known) if known.id == record.id => return see_again(known, sighting),
        // This record is left over from an earlier job whose fence had the same address.
        Some(stale) => *stale = record,
        None => {
            if !in_flight::insert(fence, &record) {
                // Without a record, a spare cannot tell whether the job was counted already.
                if role != Role::First {
                    return false;
                }
                note_job_without_record(record.queued_ns);
            }
        }
    }
    let usage = usages::find(&record.usage).or_else(|| first_usage(layout, &record.usage));
    let Some(usage) = usage else { return false };
    add(&mut usage.submitted, 1);
    true
}

/// Handles a sighting of a job that already has its record. Returns `true` only for the first queue
/// event after the job's mark, because any other sighting is a repeat.
#[inline(always)]
fn see_again(job: &mut Job, sighting: Sighting) -> bool {
    if sighting == Sighting::Mark {
        return false;
    }
    let was_announced = job.announced != 0;
    job.announced = 0;
    was_announced
}

/// Counts the loss of a job that found no room for its record. It also moves [`COMPLETE_SINCE`]
/// past the job, so that [`adopt`] does not conclude that the kernel skipped the job's event.
#[inline(always)]
fn note_job_without_record(queued_ns: u64) {
    count_loss();
    if let Some(complete_since_ns) = COMPLETE_SINCE.get_ptr_mut(0) {
        // SAFETY: the pointer is to a live map value, and any of several writers' times will do.
        unsafe { *complete_since_ns = queued_ns + STAMP_MARGIN_NS };
    }
}

/// Sets up what the running process's first job on a ring needs.
#[inline(never)]
fn first_usage(layout: &Layout, key: &UsageKey) -> Option<&'static mut Usage> {
    processes::remember_current(layout, &key.process);
    let scheduler = Object::at(key.ring);
    if let Some(ring) = rings::find(scheduler) {
        // The entry may be left over from another card's ring, so its hardware is looked up again.
        rings::assign_hardware(layout, scheduler, ring);
    } else {
        // Waiting for the first hand-over would not do, because there is none while a ring is full.
        rings::open(layout, scheduler, rings::Moment::Queueing);
    }
    usages::create(layout, key)
}

/// Whether a job's fence has a client's id, which makes the job a process's own work. This is used
/// in place of the mark on kernels that could skip the mark's probe. On the other kernels the
/// offset is 0, and this is always `false`.
#[inline(always)]
fn has_client(layout: &Layout, fence: Object) -> bool {
    let offset = layout.scheduler.fence_client;
    offset != 0 && (1..FIRST_KERNEL_CLIENT).contains(&fence.read::<u64>(offset))
}

/// Makes the record of a job that has reached the scheduler's worker without one. Either the job
/// was queued before the probes attached, or there was no room, or its queue event was skipped.
/// Only in the last case can its owner and its time of queueing be recovered.
///
/// `job` is the `drm_sched_job`, `entity` the queue that held it, and `fence` its
/// `drm_sched_fence`.
#[inline(always)]
pub fn adopt(
    layout: &Layout,
    job: Object,
    entity: Object,
    fence: Object,
) -> Option<&'static mut Job> {
    // No records are made until all the scheduler's probes are attached.
    last_read_ns()?;
    let scheduler = job.follow(layout.scheduler.job_scheduler);
    let mut record = Job {
        usage: usages::key(layout, scheduler, ProcessKey::UNKNOWN),
        address: job.address,
        id: fence.read(layout.scheduler.fence_id),
        ..Job::zeroed()
    };
    let can_recover = can_be_preempted() && layout.scheduler.entity_user != 0;
    let queued_ns = if can_recover { job.read(layout.scheduler.job_queued) } else { 0 };
    if queued_ns > *COMPLETE_SINCE.get(0)? {
        // The queue event was skipped. The job still has its time, and the entity its last user.
        count_rescue(Relayed::Queue);
        let owner = processes::key_of(layout, entity.follow(layout.scheduler.entity_user));
        // The owner must have an entry already, because only a probe that runs in it can make one.
        if processes::is_known(&owner) {
            record.usage.process = owner;
            record.usage.marked = has_client(layout, fence).into();
            record.queued_ns = queued_ns;
        } else {
            count_loss();
        }
    }
    if let Some(usage) = usages::find_or_create(layout, &record.usage) {
        let recovered_jobs = if record.queued_ns == 0 { 0 } else { 1 };
        add(&mut usage.submitted, recovered_jobs);
    }
    in_flight::insert_or_replace(fence, &record)
}
