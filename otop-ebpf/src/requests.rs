//! The drivers' own events. i915's requests and amdgpu's user queues bypass the
//! scheduler, so their jobs have a submission and a fence, and no start.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{Array, HashMap, LruHashMap};
use aya_ebpf::programs::RawTracePointContext as Context;
use bytemuck::Zeroable;
use otop_common::events::Event;
use otop_common::layout::Layout;
use otop_common::maps::{FenceId, FileKey, FileUse, Job, Name, UsageKey, Xid};
use otop_common::ring::{Ending, Start};

use crate::events::{event, job_ended, send};
use crate::jobs::Close;
use crate::kernel::{Object, now_ns};
use crate::maps::{add, create, create_usage, find_usage, layout};
use crate::relay::Turn;
use crate::{files, in_flight, jobs, processes};

/// By amdgpu's `queue_type`, and by xe's `class`, as fdinfo names those.
const USER_QUEUES: [[u8; 8]; 4] = [*b"uq-gfx\0\0", *b"uq-comp\0", *b"uq-dma\0\0", *b"uq-misc\0"];
const XE_CLASSES: [[u8; 8]; 6] = [
    *b"rcs\0\0\0\0\0",
    *b"vcs\0\0\0\0\0",
    *b"vecs\0\0\0\0",
    *b"bcs\0\0\0\0\0",
    *b"gsccs\0\0\0",
    *b"ccs\0\0\0\0\0",
];

/// Non-zero from the first request on. Until then a fence's signal costs next to nothing.
#[map]
static HAS_REQUESTS: Array<u32> = Array::with_max_entries(1, 0);

/// When each thread's wait began.
#[map]
static REQUEST_WAITS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(512, 0);

#[map]
static XIDS: HashMap<u64, Xid> = HashMap::with_max_entries(64, 0);

#[inline(always)]
fn submit(
    layout: &Layout,
    fence: Object,
    ring: u64,
    device: Object,
    name: impl FnOnce(&mut Name),
) -> Option<()> {
    // SAFETY: the pointer is to a live map value, and every writer writes the same.
    unsafe { *HAS_REQUESTS.get_ptr_mut(0)? = 1 };
    let key = UsageKey { process: processes::current(layout), ring, device: device.0, marked: 1 };
    let record = Job {
        usage: key,
        id: fence.read(layout.requests.fence_id),
        queued_ns: now_ns(),
        ..Job::zeroed()
    };
    if in_flight::find(fence.0).is_some_and(|known| known.id == record.id) {
        return None;
    }
    in_flight::put(fence.0, &record)?;
    let usage = find_usage(&record.usage).or_else(|| {
        processes::introduce_current(layout, &record.usage.process);
        let usage = create_usage(&record.usage)?;
        name(&mut usage.ring);
        device.follow(layout.core.device_name).copy_string(&mut usage.device);
        Some(usage)
    })?;
    add(&mut usage.submitted, 1);
    Some(())
}

#[inline(always)]
fn finish(fence: Object) -> Option<()> {
    HAS_REQUESTS.get(0).filter(|&&has| has != 0)?;
    let (layout, job) = (layout()?, in_flight::find(fence.0).filter(|job| job.address == 0)?);
    let (usage, now_ns) = (find_usage(&job.usage), now_ns());
    // A fence whose signal was missed may have had this address.
    if let Some(usage) = usage.filter(|_| fence.read::<FenceId>(layout.requests.fence_id) == job.id)
    {
        add(&mut usage.finished, 1);
        jobs::count(&mut usage.latency, now_ns.saturating_sub(job.queued_ns));
        job_ended(layout, job, Start::default(), Close::ended(Ending::Signalled, now_ns));
    }
    in_flight::remove(fence.0)
}

/// Whether a request's signal was missed.
#[inline(always)]
pub fn is_over(layout: &Layout, fence: Object, job: &Job) -> bool {
    let is_signalled =
        fence.read::<u32>(layout.requests.fence_flags) & layout.requests.signalled_mask != 0;
    is_signalled || fence.read::<FenceId>(layout.requests.fence_id) != job.id
}

#[inline(always)]
fn i915_device(layout: &Layout, engine: Object) -> Object {
    engine.follow(layout.requests.i915_engine_card).follow(layout.requests.i915_card_device)
}

#[inline(always)]
pub fn add_i915(context: &Context, _: Turn) -> Option<()> {
    let layout = layout()?;
    let request = Object(context.arg(0));
    let engine = request.follow(layout.requests.i915_engine);
    submit(layout, request, engine.0, i915_device(layout, engine), |name| {
        engine.at(layout.requests.i915_engine_name).copy_string(name)
    })
}

/// Arguments: the device, the queue and the fence.
#[inline(always)]
pub fn add_user_queue(context: &Context, _: Turn) -> Option<()> {
    let layout = layout()?;
    let device = Object(context.arg(0));
    let kind = Object(context.arg(1)).read::<u32>(layout.requests.user_queue_type).min(3) as usize;
    submit(layout, Object(context.arg(2)), device.0 + kind as u64, device, |name| {
        name[..8].copy_from_slice(&USER_QUEUES[kind & 3])
    })
}

#[raw_tracepoint]
pub fn request_signalled(context: Context) -> u32 {
    finish(Object(context.arg(0)));
    0
}

/// In case the signal was missed.
#[raw_tracepoint]
pub fn i915_retire(context: Context) -> u32 {
    finish(Object(context.arg(0)));
    0
}

#[raw_tracepoint]
pub fn i915_wait_begin(_: Context) -> u32 {
    let _ = REQUEST_WAITS.insert(aya_ebpf::helpers::bpf_get_current_pid_tgid(), now_ns(), 0);
    0
}

#[raw_tracepoint]
pub fn i915_wait_end(context: Context) -> u32 {
    add_wait(Object(context.arg(0)));
    0
}

#[inline(always)]
fn add_wait(request: Object) -> Option<()> {
    let (layout, thread) = (layout()?, aya_ebpf::helpers::bpf_get_current_pid_tgid());
    // SAFETY: the entry outlives the program's run.
    let waited_ns = now_ns().saturating_sub(*unsafe { REQUEST_WAITS.get(thread) }?);
    let _ = REQUEST_WAITS.remove(thread);
    let device = i915_device(layout, request.follow(layout.requests.i915_engine));
    let entry = files::entry(
        layout,
        &FileKey { process: processes::current(layout), file: device.0 },
        FileUse::WAITS,
    )?;
    if entry.device[0] == 0 {
        device.follow(layout.core.device_name).copy_string(&mut entry.device);
    }
    add(&mut entry.blocked_ns, waited_ns);
    Some(())
}

/// It comes just before the scheduler's queue event, and knows the engine.
#[raw_tracepoint]
pub fn xe_exec(context: Context) -> u32 {
    name_by_class(Object(context.arg(0)));
    0
}

#[inline(always)]
fn name_by_class(job: Object) -> Option<()> {
    let layout = layout()?;
    jobs::mark(job)?;
    let usage = find_usage(&in_flight::find(job.read(layout.scheduler.job_fence))?.usage)?;
    let class: u32 = job.follow(layout.requests.xe_queue).read(layout.requests.xe_queue_class);
    usage.ring[..8].copy_from_slice(XE_CLASSES.get(core::hint::black_box(class as usize))?);
    Some(())
}

/// xe uses the scheduler's timeout for other ends too; this event is the real one.
#[raw_tracepoint]
pub fn xe_timeout(context: Context) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let ring = Object(context.arg(0)).read(layout.scheduler.job_scheduler);
    send(|| Event { details: [ring, 1], ..event(Event::TIMEOUT) });
    0
}

/// Arguments: the PCI device, the code and a message.
#[raw_tracepoint]
pub fn nvidia_xid(context: Context) -> u32 {
    if let Some(layout) = layout() {
        let mut xid = Xid { code: context.arg::<u32>(1).into(), ..Xid::zeroed() };
        Object(context.arg(0))
            .at(layout.core.pci_device)
            .follow(layout.core.device_name)
            .copy_string(&mut xid.device);
        create(&XIDS, &now_ns(), &xid);
    }
    0
}
