//! The programs of the scheduler's tracepoints.
//!
//! The kernel skips a program while that CPU is already in it, so each event has
//! its own. That is not enough where a program can be preempted, or entered again
//! by an interrupt, as that for a job's end can on every kernel. There the
//! loader attaches two spares after it, which handle what it missed.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;

use crate::jobs;
use crate::kernel::Object;
use crate::maps::count_rescue;

/// For each event, the argument that the first program has just handled here.
#[map]
static HANDLED: PerCpuArray<u64> = PerCpuArray::with_max_entries(4, 0);

#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    First,
    Spare,
    LastSpare,
}

/// `handle` must recognise an event that was handled before, and then return
/// `None`. The note in `HANDLED` only saves the spares that search.
#[inline(always)]
fn relay(event: u32, turn: Turn, argument: u64, handle: fn(Object, Turn) -> Option<()>) {
    let Some(note) = HANDLED.get_ptr_mut(event) else { return };
    // SAFETY: the pointer is to this CPU's value, and programs do not migrate.
    let write_note = |argument| unsafe { note.write_volatile(argument) };
    if turn == Turn::First {
        write_note(0);
        handle(Object(argument), turn);
        return write_note(argument);
    }
    // SAFETY: as above.
    let handled = unsafe { note.read_volatile() } == argument;
    if turn == Turn::LastSpare {
        write_note(0);
    }
    if !handled && handle(Object(argument), turn).is_some() {
        count_rescue();
    }
}

macro_rules! programs {
    ($event:literal, $handle:path: $($name:ident = $turn:ident),+) => {$(
        #[raw_tracepoint]
        pub fn $name(context: RawTracePointContext) -> u32 {
            relay($event, Turn::$turn, context.arg(0), $handle);
            0
        }
    )+};
}

programs!(0, jobs::mark: job_mark = First, job_mark_2 = Spare, job_mark_3 = LastSpare);
programs!(1, jobs::queue: job_queue = First, job_queue_2 = Spare, job_queue_3 = LastSpare);
programs!(2, jobs::run: job_run = First, job_run_2 = Spare, job_run_3 = LastSpare);
programs!(3, jobs::done: job_done = First, job_done_2 = Spare, job_done_3 = LastSpare);
