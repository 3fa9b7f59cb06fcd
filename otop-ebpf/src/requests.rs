//! Jobs that bypass the DRM scheduler: i915's requests, and those of amdgpu's user queues.
//!
//! Both kinds are called requests here. The probes see a request's submission and the signal of its
//! fence, but not its start. So a request has a latency, but no engine time.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use bytemuck::Zeroable;
use otop_common::events::JobEnding;
use otop_common::layout::Layout;
use otop_common::maps::{FenceId, Job, Name, Usage, UsageKey};
use otop_common::ring::Start;

use crate::atomic::add;
use crate::jobs::{End, send_end};
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::{in_flight, processes, usages};

/// Non-zero once any request has been seen. Until then, [`finish`] returns at once for every fence.
#[map]
static HAS_REQUESTS: Array<u32> = Array::with_max_entries(1, 0);

/// A request as its driver's tracepoint shows it.
pub struct Request {
    pub fence: Object,
    /// Any number that tells its ring from all others.
    pub ring: u64,
    pub device: Object,
}

/// Records a request of the running process. Returns whether it was new, and was counted.
#[inline(always)]
pub fn submit(layout: &Layout, request: Request, write_ring_name: impl FnOnce(&mut Name)) -> bool {
    let Request { fence, ring, device } = request;
    let Some(has_requests) = HAS_REQUESTS.get_ptr_mut(0) else { return false };
    // SAFETY: the pointer is to a live map value, and every writer writes the same.
    unsafe { *has_requests = 1 };
    let process = processes::current(layout);
    let record = Job {
        usage: UsageKey { process, ring, device: device.address, marked: 1 },
        id: fence.read(layout.requests.fence_id),
        queued_ns: now_ns(),
        ..Job::zeroed()
    };
    let is_repeat = in_flight::find(fence).is_some_and(|known| known.id == record.id);
    if is_repeat || in_flight::insert_or_replace(fence, &record).is_none() {
        return false;
    }
    let key = &record.usage;
    let usage = usages::find(key).or_else(|| first_usage(layout, key, write_ring_name));
    let Some(usage) = usage else { return false };
    add(&mut usage.submitted, 1);
    true
}

/// Sets up what the running process's first request on a ring needs.
#[inline(never)]
fn first_usage(
    layout: &Layout,
    key: &UsageKey,
    write_ring_name: impl FnOnce(&mut Name),
) -> Option<&'static mut Usage> {
    processes::remember_current(layout, &key.process);
    usages::create_named(layout, key, write_ring_name)
}

/// `dma_fence_signaled(fence)`, which fires for every fence in the system.
#[raw_tracepoint]
pub fn request_signalled(context: RawTracePointContext) -> u32 {
    finish(Object::from_tracepoint(&context, 0));
    0
}

/// Counts, reports and forgets the request with this fence, if there is one.
#[inline(always)]
pub fn finish(fence: Object) {
    if HAS_REQUESTS.get(0).is_none_or(|&has_requests| has_requests == 0) {
        return;
    }
    let Some(layout) = layout() else { return };
    let Some(job) = in_flight::find(fence) else { return };
    if !job.bypasses_scheduler() {
        return;
    }
    let usage = usages::find(&job.usage);
    let now_ns = now_ns();
    if let Some(usage) = usage
        && !is_reused(layout, fence, job)
    {
        add(&mut usage.finished, 1);
        usages::record_duration(&mut usage.latency, now_ns.saturating_sub(job.queued_ns));
        send_end(layout, job, Start::default(), End::at(now_ns, JobEnding::SIGNALLED));
    }
    in_flight::remove(fence);
}

/// Whether the kernel's fence shows that a request has ended. The sweep asks this to find the
/// requests whose signal was missed.
#[inline(always)]
pub fn is_over(layout: &Layout, fence: Object, job: &Job) -> bool {
    let flags: u32 = fence.read(layout.requests.fence_flags);
    let is_signalled = flags & layout.requests.signalled_mask != 0;
    is_signalled || is_reused(layout, fence, job)
}

/// Whether the request's fence has been freed, and something else is at its address.
#[inline(always)]
fn is_reused(layout: &Layout, fence: Object, job: &Job) -> bool {
    fence.read::<FenceId>(layout.requests.fence_id) != job.id
}
