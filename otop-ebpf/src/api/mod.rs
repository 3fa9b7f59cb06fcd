//! Uprobes that count the calls into CUDA's and HIP's libraries.
//!
//! One program, [`api_call`], is attached to every function, and a [`Cookie`] tells it which was
//! called. A "timed" function also has a probe on its return, which adds up how long it took.
//!
//! Each thread counts in an entry of its own, so nothing here needs to be atomic.

mod call;
mod copies;

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::{map, raw_tracepoint, uprobe, uretprobe};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext, RetProbeContext};
use otop_common::api::{Allocation, Cookie, Thread, ThreadState, UntimedCall, effect};

use crate::kernel::{Object, now_ns};
use crate::maps::{create, find, layout, zeros};
use crate::processes;
use call::{Call, read_user, read_user_into};

/// The status with which the functions of both libraries report success.
const SUCCESS: u64 = 0;

/// Each thread's state, by its `bpf_get_current_pid_tgid`. The loader sets the map's size.
#[map]
static THREADS: HashMap<u64, ThreadState> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// On every probed function. Its cookie says which one was called.
#[uprobe]
pub fn api_call(context: ProbeContext) -> u32 {
    let Some(call) = Call::of(context.as_ptr()) else { return 0 };
    if call.is_from_own_library() {
        return 0;
    }
    let Some(state) = find_or_create_thread() else { return 0 };
    if is_duplicate(&call.cookie, &state.totals.last) {
        return 0;
    }
    // This stops the clock of the previous call, in case its return was missed.
    state.totals.since_ns = 0;
    state.untimed.began_ns = 0;
    state.totals.last = call.cookie;
    count_call(&call, state);
    if call.cookie.is_timed == 0 {
        note_stack(&call, &mut state.untimed);
    } else {
        state.totals.since_ns = now_ns();
    }
    0
}

#[inline(always)]
fn find_or_create_thread() -> Option<&'static mut ThreadState> {
    let ids = bpf_get_current_pid_tgid();
    if let Some(state) = find(&THREADS, &ids) {
        return Some(state);
    }
    let layout = layout()?;
    let process = processes::current(layout);
    processes::remember_current(layout, &process);
    let state = create(&THREADS, &ids, zeros()?)?;
    state.totals.process = process;
    Some(state)
}

/// Whether this is the previous call again, seen by a second probe. Two overlay mounts can lead to
/// one file, which then has two probes on each function. The second probe's cookie names the same
/// function, but another library.
#[inline(always)]
fn is_duplicate(call: &Cookie, previous: &Cookie) -> bool {
    let has_previous = previous.library != 0;
    has_previous && previous.library != call.library && previous.symbol == call.symbol
}

#[inline(always)]
fn count_call(call: &Call, state: &mut ThreadState) {
    let totals = &mut state.totals;
    match call.cookie.effect {
        effect::LAUNCH => totals.launches += call.factor(&call.signature.count).unwrap_or(1),
        effect::GRAPH_LAUNCH => totals.graph_launches += 1,
        effect::SYNC => totals.syncs += 1,
        effect::FREE => totals.frees += 1,
        effect::ALLOCATE => {
            state.allocation = Allocation {
                row_bytes: call.read(&call.signature.width).unwrap_or(0),
                rows: call.rows().unwrap_or(0),
                pitch_address: call.address_of(&call.signature.pitch),
            };
            // Without a probe on the return, only the request can be seen.
            if call.cookie.is_timed == 0 {
                count_allocation(state);
            }
        }
        _ => copies::count(call, state),
    }
}

#[inline(always)]
fn count_allocation(state: &mut ThreadState) {
    let bytes = state.allocation.row_bytes.wrapping_mul(state.allocation.rows);
    state.totals.allocations += 1;
    state.totals.allocated_bytes = state.totals.allocated_bytes.wrapping_add(bytes);
}

#[inline(always)]
fn note_stack(call: &Call, untimed: &mut UntimedCall) {
    let saved_pointer = call.saved_register(&call.signature.registers.stack_pointer);
    untimed.saved_pointer_address = saved_pointer.address;
    untimed.stack_pointer = saved_pointer.read(0);
    if read_user_into(untimed.stack_pointer, &mut untimed.stack) {
        untimed.began_ns = now_ns();
    }
}

/// On the return of each function that is timed.
#[uretprobe]
pub fn api_return(context: RetProbeContext) -> u32 {
    let Some(state) = find(&THREADS, &bpf_get_current_pid_tgid()) else { return 0 };
    let Some(call) = Call::of(context.as_ptr()) else { return 0 };
    // A function that passes its work on to another of its kind ends when that one does.
    let is_latest_call = call.cookie.effect == state.totals.last.effect;
    if state.totals.since_ns == 0 || !is_latest_call {
        return 0;
    }
    stop_clock(&mut state.totals);
    let has_allocated = call.cookie.effect == effect::ALLOCATE
        && call.read(&call.signature.registers.result) == Some(SUCCESS);
    if has_allocated {
        if state.allocation.pitch_address != 0
            && let Some(pitch) = read_user(state.allocation.pitch_address)
        {
            state.allocation.row_bytes = pitch;
        }
        count_allocation(state);
    }
    0
}

/// On `sched_process_exit`. A thread that is killed inside a call never returns from it.
#[raw_tracepoint]
pub fn api_exit(_: RawTracePointContext) -> u32 {
    if let Some(state) = find(&THREADS, &bpf_get_current_pid_tgid()) {
        stop_clock(&mut state.totals);
        state.untimed.began_ns = 0;
        state.totals.exited = 1;
    }
    0
}

/// User space runs this with a thread's key, and the start of an untimed call. It returns 1 if that
/// is still the thread's latest call, and the thread is deeper in its stack than it was then.
///
/// The timer's interrupt enters the kernel too, so the saved pointer of a thread that spins is fresh.
// aya's `#[raw_tracepoint]` would throw the result away.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
pub fn api_is_deeper(context: *mut c_void) -> u32 {
    let context = RawTracePointContext::new(context);
    let Some(state) = find(&THREADS, &context.arg(0)) else { return 0 };
    let call = &state.untimed;
    let stack_pointer: u64 = Object::at(call.saved_pointer_address).read(0);
    let is_deeper = stack_pointer != 0 && stack_pointer < call.stack_pointer;
    u32::from(call.began_ns == context.arg::<u64>(1) && is_deeper)
}

/// Adds up the time of the call that the thread is in, if that is a sync or a copy.
#[inline(always)]
fn stop_clock(thread: &mut Thread) {
    let since_ns = core::mem::take(&mut thread.since_ns);
    if since_ns == 0 || !effect::can_block(thread.last.effect) {
        return;
    }
    let elapsed_ns = now_ns() - since_ns;
    let is_sync = thread.last.effect == effect::SYNC;
    let total_ns = if is_sync { &mut thread.sync_ns } else { &mut thread.copy_ns };
    *total_ns += elapsed_ns;
}
