//! A job is queued, and gets its record. This runs in the process that submits the job.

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
/// The scheduler stamps a job with its time only after the queue event. This allows for that.
const STAMP_MARGIN_NS: u64 = 1_000_000_000;

/// A job that was queued after this time has a record, unless the kernel skipped its event.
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
    // Where a job's fence names its client, that takes the place of the mark.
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

/// Returns whether this sighting had not been handled before.
#[inline(always)]
fn submit(job: Object, sighting: Sighting, role: Role) -> bool {
    let Some(layout) = layout() else { return false };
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
        // A job that vanished had this address.
        Some(stale) => *stale = record,
        None => {
            if !in_flight::insert(fence, &record) {
                // A spare cannot tell whether the first program has counted this job already.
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

/// For a job that has its record. Returns whether this is the queue event that its mark announced.
#[inline(always)]
fn see_again(job: &mut Job, sighting: Sighting) -> bool {
    if sighting == Sighting::Mark {
        return false;
    }
    let was_announced = job.announced != 0;
    job.announced = 0;
    was_announced
}

/// Counts the loss, and keeps [`adopt`] from taking the job for one whose event was skipped.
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
    processes::introduce_current(layout, &key.process);
    let scheduler = Object::at(key.ring);
    if let Some(ring) = rings::find(scheduler) {
        // Another card's ring may have had this address.
        rings::assign_hardware(layout, scheduler, ring);
    } else {
        // This cannot wait for a hand-over, because a ring that is full would have none.
        rings::open(layout, scheduler, rings::Moment::Queueing);
    }
    usages::create(layout, key)
}

/// Whether a job's fence names a client, which makes the job a process's own work. This is
/// used in place of the driver's mark on kernels that could skip the mark's probe.
#[inline(always)]
fn has_client(layout: &Layout, fence: Object) -> bool {
    let offset = layout.scheduler.fence_client;
    offset != 0 && (1..FIRST_KERNEL_CLIENT).contains(&fence.read::<u64>(offset))
}

/// Makes the record of a job whose queue event was skipped, or came before the probes did.
/// `entity` is the queue that held the job.
#[inline(always)]
pub fn adopt(
    layout: &Layout,
    job: Object,
    entity: Object,
    fence: Object,
) -> Option<&'static mut Job> {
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
        // The event was skipped, but the kernel still knows what it would have said.
        count_rescue(Relayed::Queue);
        let owner = processes::key_of(layout, entity.follow(layout.scheduler.entity_user));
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
