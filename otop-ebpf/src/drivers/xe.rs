//! Adds each job's engine and the real timeouts to what the DRM scheduler says about xe's jobs.
//!
//! An `xe_sched_job` begins with its `drm_sched_job`, so the two have the same address.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use otop_common::events::JobTimedOut;
use otop_common::layout::Layout;
use otop_common::message::Message;

use super::{ShortName, short_name, write_short_name};
use crate::events::send;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::{in_flight, jobs, usages};

/// The engines' names in fdinfo, indexed by `enum xe_engine_class`.
const ENGINE_CLASSES: [ShortName; 6] = [
    short_name("rcs"),
    short_name("vcs"),
    short_name("vecs"),
    short_name("bcs"),
    short_name("gsccs"),
    short_name("ccs"),
];

/// `xe_sched_job_exec(job)`. This is xe's mark for a process's own job, and comes just before the
/// scheduler's queue event. It also leads to the job's class of engine, which that event does not.
#[raw_tracepoint]
pub fn xe_exec(context: RawTracePointContext) -> u32 {
    let job = Object::from_tracepoint(&context, 0);
    let Some(layout) = layout() else { return 0 };
    if jobs::mark(job) {
        name_ring_by_class(layout, job);
    }
    0
}

/// Replaces the scheduler's name for the job's ring with the name that fdinfo has for its engine.
#[inline(always)]
fn name_ring_by_class(layout: &Layout, job: Object) {
    let Some(record) = in_flight::find(job.follow(layout.scheduler.job_fence)) else { return };
    let Some(usage) = usages::find(&record.usage) else { return };
    let class: u32 = job.follow(layout.requests.xe_queue).read(layout.requests.xe_queue_class);
    // `black_box` keeps the bounds check on the index itself, where the verifier needs it.
    if let Some(name) = ENGINE_CLASSES.get(core::hint::black_box(class as usize)) {
        write_short_name(&mut usage.ring, name);
    }
}

/// `xe_sched_job_timedout(job)`. xe also uses the scheduler's timeout for other purposes, so
/// only this event shows a real one.
#[raw_tracepoint]
pub fn xe_timeout(context: RawTracePointContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let scheduler = Object::from_tracepoint(&context, 0).follow(layout.scheduler.job_scheduler);
    let timeout = JobTimedOut { ring: scheduler.address, is_from_driver: 1 };
    send(|| Message::new(now_ns(), timeout));
    0
}
