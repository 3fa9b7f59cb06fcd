//! i915's requests, and the time that processes spend waiting for them.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use otop_common::layout::Layout;
use otop_common::maps::{FileKey, FileUse};

use crate::atomic::add;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::relay::Role;
use crate::requests::{self, Request};
use crate::{files, processes};

const MAX_WAITING_THREADS: u32 = 512;

/// When each thread's wait began, by the thread's `bpf_get_current_pid_tgid`.
#[map]
static REQUEST_WAITS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(MAX_WAITING_THREADS, 0);

#[inline(always)]
fn device_of(layout: &Layout, engine: Object) -> Object {
    engine.follow(layout.requests.i915_engine_card).follow(layout.requests.i915_card_device)
}

/// `i915_request_add(request)`
#[inline(always)]
pub fn on_request(context: &RawTracePointContext, _: Role) -> bool {
    let Some(layout) = layout() else { return false };
    // A request begins with its fence, so the two have the same address.
    let fence = Object::from_tracepoint(context, 0);
    let engine = fence.follow(layout.requests.i915_engine);
    let request = Request { fence, ring: engine.address, device: device_of(layout, engine) };
    requests::submit(layout, request, move |name| {
        engine.field(layout.requests.i915_engine_name).copy_string(name);
    })
}

/// `i915_request_retire(request)`. This ends a request whose signal was missed.
#[raw_tracepoint]
pub fn i915_retire(context: RawTracePointContext) -> u32 {
    requests::finish(Object::from_tracepoint(&context, 0));
    0
}

/// `i915_request_wait_begin(request, flags)`
#[raw_tracepoint]
pub fn i915_wait_begin(_: RawTracePointContext) -> u32 {
    let _ = REQUEST_WAITS.insert(bpf_get_current_pid_tgid(), now_ns(), 0);
    0
}

/// `i915_request_wait_end(request)`
#[raw_tracepoint]
pub fn i915_wait_end(context: RawTracePointContext) -> u32 {
    let request = Object::from_tracepoint(&context, 0);
    let Some(layout) = layout() else { return 0 };
    let Some(waited_ns) = end_wait() else { return 0 };
    let device = device_of(layout, request.follow(layout.requests.i915_engine));
    let key = FileKey { process: processes::current(layout), file: device.address };
    let Some(entry) = files::find_or_insert(layout, &key, FileUse::WAITS) else { return 0 };
    // A new entry has no device name yet.
    if entry.device[0] == 0 {
        device.follow(layout.core.device_name).copy_string(&mut entry.device);
    }
    add(&mut entry.blocked_ns, waited_ns);
    0
}

/// Returns how long the running thread has waited, if the start of that was seen.
#[inline(always)]
fn end_wait() -> Option<u64> {
    let thread = bpf_get_current_pid_tgid();
    let end_ns = now_ns();
    // SAFETY: the entry outlives the program's run.
    let start_ns = *unsafe { REQUEST_WAITS.get(thread) }?;
    let _ = REQUEST_WAITS.remove(thread);
    Some(end_ns.saturating_sub(start_ns))
}
