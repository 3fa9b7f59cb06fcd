//! Programs with spares.
//!
//! The kernel skips a program while that CPU is already in it. From about Linux 7.0 a
//! task can be preempted inside a program, and the kernel then skips that program for
//! every other task on the CPU. There the loader attaches two spares after it, which
//! handle what it missed.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext as Context;
use otop_common::maps::{RELAYED_EVENTS, Relayed};

use crate::maps::{can_be_preempted, count_rescue};
use crate::{fences, jobs, requests, waits};

/// For each event, the job or fence that the first program has just handled here.
#[map]
static HANDLED: PerCpuArray<u64> = PerCpuArray::with_max_entries(RELAYED_EVENTS as u32, 0);

#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    First,
    Spare,
    LastSpare,
}

/// `handle` must recognise an event that was handled before, and then return
/// `None`. The note in `HANDLED` only saves the spares that search.
#[inline(always)]
fn relay(event: Relayed, turn: Turn, context: &Context, handle: fn(&Context, Turn) -> Option<()>) {
    // The first argument of a user queue's event is its device, which does not tell events apart.
    let subject: u64 = if event == Relayed::UserQueue { context.arg(2) } else { context.arg(0) };
    let note = if can_be_preempted() { HANDLED.get_ptr_mut(event as u32) } else { None };
    let write_note = |argument: u64| {
        if let Some(note) = note {
            // SAFETY: the pointer is to this CPU's value, and programs do not migrate.
            unsafe { note.write_volatile(argument) };
        }
    };
    if turn == Turn::First {
        write_note(0);
        handle(context, turn);
        write_note(subject);
        return;
    }
    // SAFETY: as above.
    let handled = note.map(|note| unsafe { note.read_volatile() }) == Some(subject);
    if turn == Turn::LastSpare {
        write_note(0);
    }
    if !handled && handle(context, turn).is_some() {
        count_rescue(event);
    }
}

macro_rules! programs {
    ($event:ident, $handle:path: $first:ident, $spare:ident, $last:ident) => {
        programs!($event, $handle: $first = First);
        programs!($event, $handle: $spare = Spare);
        programs!($event, $handle: $last = LastSpare);
    };
    ($event:ident, $handle:path: $name:ident = $turn:ident) => {
        #[raw_tracepoint]
        pub fn $name(context: Context) -> u32 {
            relay(Relayed::$event, Turn::$turn, &context, $handle);
            0
        }
    };
}

programs!(Queue, jobs::queue: job_queue, job_queue_2, job_queue_3);
programs!(Run, jobs::run: job_run, job_run_2, job_run_3);
programs!(JobSignal, jobs::signal: job_signal, job_signal_2, job_signal_3);
programs!(Blocked, fences::blocked: job_blocked, job_blocked_2, job_blocked_3);
programs!(FenceSignal, fences::signalled: fence_signal, fence_signal_2, fence_signal_3);
programs!(I915Request, requests::add_i915: i915_add, i915_add_2, i915_add_3);
programs!(UserQueue, requests::add_user_queue: user_queue, user_queue_2, user_queue_3);
programs!(WaitStart, waits::fence_wait_start: wait_start, wait_start_2, wait_start_3);
programs!(WaitEnd, waits::fence_wait_end: wait_end, wait_end_2, wait_end_3);
