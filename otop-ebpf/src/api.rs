//! Uprobes that count the calls into CUDA's and HIP's libraries.
//!
//! One program, [`api_call`], is attached to every function, and a [`Cookie`] tells it which was
//! called. A "timed" function also has a probe on its return, which adds up how long it took.
//!
//! Each thread counts in an entry of its own, so nothing here needs to be atomic.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::bpf_get_attach_cookie;
use aya_ebpf::macros::{map, raw_tracepoint, uprobe, uretprobe};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext, RetProbeContext};
use otop_common::api::{Cookie, Thread, effect};
use otop_common::layout::Layout;

use crate::kernel::{argument, now_ns};
use crate::maps::{create, find, layout, zeros};
use crate::processes;

/// The first two values of `hipMemcpyKind`.
const HIP_MEMCPY_HOST_TO_HOST: u32 = 0;
const HIP_MEMCPY_HOST_TO_DEVICE: u32 = 1;

/// Each thread's totals, by its `bpf_get_current_pid_tgid`. The loader sets the map's size.
#[map]
static THREADS: HashMap<u64, Thread> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// On every probed function. Its cookie says which one was called.
#[uprobe]
pub fn api_call(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let ids = bpf_get_current_pid_tgid();
    // SAFETY: the context is the program's own.
    let cookie: Cookie = bytemuck::cast(unsafe { bpf_get_attach_cookie(context.as_ptr()) });
    let Some(thread) = find_or_create_thread(layout, ids) else { return 0 };
    if is_duplicate(&cookie, &thread.last) {
        return 0;
    }
    thread.last = cookie;
    count_call(&context, layout, cookie, thread);
    // This also stops the clock of the previous call, in case its return was missed.
    thread.since_ns = if cookie.is_timed != 0 { now_ns() } else { 0 };
    0
}

#[inline(always)]
fn find_or_create_thread(layout: &Layout, ids: u64) -> Option<&'static mut Thread> {
    if let Some(thread) = find(&THREADS, &ids) {
        return Some(thread);
    }
    let process = processes::current(layout);
    processes::remember_current(layout, &process);
    let thread = create(&THREADS, &ids, zeros()?)?;
    thread.process = process;
    Some(thread)
}

/// Whether this is the previous call again, seen by a second probe. Two overlay mounts can lead to
/// one file, which then has two probes on each function. The second probe's cookie names the same
/// function, but another library.
#[inline(always)]
fn is_duplicate(call: &Cookie, previous: &Cookie) -> bool {
    let has_previous = previous.library != 0;
    has_previous && previous.library != call.library && previous.symbol == call.symbol
}

/// The functions that allocate begin with `(pointer, size)`, and those that copy with
/// `(to, from, size)`. Some of HIP's take the copy's kind next.
#[inline(always)]
fn count_call(context: &ProbeContext, layout: &Layout, cookie: Cookie, thread: &mut Thread) {
    let allocation_size = argument::<1>(context, layout);
    let copy_size = argument::<2>(context, layout);
    let copy_kind = argument::<3>(context, layout) as u32;
    match cookie.effect {
        effect::LAUNCH => thread.launches += 1,
        effect::GRAPH_LAUNCH => thread.graph_launches += 1,
        effect::SYNC => thread.syncs += 1,
        effect::FREE => thread.frees += 1,
        effect::ALLOCATE => {
            thread.allocations += 1;
            thread.allocated_bytes = thread.allocated_bytes.wrapping_add(allocation_size);
        }
        copy => {
            let Some(direction) = copy_direction(copy, copy_kind) else { return };
            // `black_box` keeps the bounds check on the index itself, where the verifier needs it.
            if let Some(bytes) = thread.bytes.get_mut(core::hint::black_box(direction as usize)) {
                *bytes = bytes.wrapping_add(copy_size);
            }
        }
    }
}

/// Returns a copy's direction as an index into `Thread::bytes`, or `None` if the copy does not
/// involve the GPU. `hip_kind` means something only if `copy` is `COPY_BY_KIND`.
#[inline(always)]
fn copy_direction(copy: u8, hip_kind: u32) -> Option<u32> {
    if copy != effect::COPY_BY_KIND {
        return Some(copy.into());
    }
    if hip_kind == HIP_MEMCPY_HOST_TO_HOST {
        return None;
    }
    // HIP's next three kinds are "to the device", "to the host" and "on the device", in the same
    // order as the first three effects. Any higher kind counts as an unknown direction.
    let direction = hip_kind - HIP_MEMCPY_HOST_TO_DEVICE;
    Some(direction.min(effect::COPY_ANY_WAY.into()))
}

/// On the return of each function that is timed.
#[uretprobe]
pub fn api_return(_: RetProbeContext) -> u32 {
    if let Some(thread) = find(&THREADS, &bpf_get_current_pid_tgid()) {
        stop_clock(thread);
    }
    0
}

/// On `sched_process_exit`. A thread that is killed inside a call never returns from it.
#[raw_tracepoint]
pub fn api_exit(_: RawTracePointContext) -> u32 {
    if let Some(thread) = find(&THREADS, &bpf_get_current_pid_tgid()) {
        stop_clock(thread);
        thread.exited = 1;
    }
    0
}

/// Adds up the time of the call that the thread is in, if that is timed.
#[inline(always)]
fn stop_clock(thread: &mut Thread) {
    let since_ns = core::mem::take(&mut thread.since_ns);
    if since_ns == 0 {
        return;
    }
    let elapsed_ns = now_ns() - since_ns;
    let is_sync = thread.last.effect == effect::SYNC;
    let total_ns = if is_sync { &mut thread.sync_ns } else { &mut thread.copy_ns };
    *total_ns += elapsed_ns;
}
