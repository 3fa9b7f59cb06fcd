//! Spare programs, which handle the events that the kernel skips.
//!
//! The kernel does not start a program on a CPU that is already inside that program. From about
//! Linux 7.0 a task can be preempted inside a program. Until that task runs again, the kernel skips
//! the program for every other task on the CPU, and their events would be lost.
//!
//! So each event at the end of this file has three programs with the same handler: the first, and
//! two spares. There are two because a spare can be skipped in the same way. User space attaches
//! the spares only on kernels that need them. For each event, the programs run in turn:
//!
//! 1. The first program handles the event, and leaves a [`Note`] that says so.
//! 2. A spare that finds the note does nothing. Without the note, it handles the event itself.
//! 3. The last spare does the same, and clears the note.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;
use otop_common::maps::{RELAYED_EVENTS, Relayed};

use crate::drivers::{amdgpu, i915};
use crate::maps::{can_be_preempted, count_rescue};
use crate::{dependencies, jobs, waits};

/// For each kind of event, the address of the job or fence that the first program has just handled
/// on this CPU, or 0 if there is none.
#[map]
static HANDLED: PerCpuArray<u64> = PerCpuArray::with_max_entries(RELAYED_EVENTS as u32, 0);

/// Which of an event's programs is running.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    First = 0,
    Spare = 1,
    LastSpare = 2,
}

impl Role {
    pub const COUNT: u32 = 3;
}

/// Handles an event, and returns whether the event was new. A spare that gets `true` concludes that
/// the first program was skipped, and counts the event as rescued.
///
/// A handler can be called more than once for the same event, because the [`Note`] prevents most
/// repeats but not all. A repeat must be harmless, and should return `false`.
type Handler = fn(&RawTracePointContext, Role) -> bool;

/// The first program's message to the spares: "I have handled this job or fence."
#[derive(Clone, Copy)]
struct Note {
    /// This CPU's entry in [`HANDLED`]. It is `None` on a kernel that needs no spares.
    entry: Option<*mut u64>,
}

impl Note {
    #[inline(always)]
    fn of(event: Relayed) -> Self {
        let entry = if can_be_preempted() { HANDLED.get_ptr_mut(event as u32) } else { None };
        Self { entry }
    }

    #[inline(always)]
    fn is_about(self, subject: u64) -> bool {
        // SAFETY: the pointer is to this CPU's value, and programs do not migrate.
        self.entry.is_some_and(|entry| unsafe { entry.read_volatile() } == subject)
    }

    #[inline(always)]
    fn write(self, subject: u64) {
        if let Some(entry) = self.entry {
            // SAFETY: the pointer is to this CPU's value, and programs do not migrate.
            unsafe { entry.write_volatile(subject) };
        }
    }

    #[inline(always)]
    fn clear(self) {
        self.write(0);
    }
}

/// Returns the address of the job or fence that an event is about.
#[inline(always)]
fn subject(event: Relayed, context: &RawTracePointContext) -> u64 {
    match event {
        // This tracepoint's arguments are `(device, queue, fence)`.
        Relayed::UserQueue => context.arg(2),
        _ => context.arg(0),
    }
}

/// The body of all three programs of an event.
#[inline(always)]
fn relay(event: Relayed, role: Role, context: &RawTracePointContext, handle: Handler) {
    let subject = subject(event, context);
    let note = Note::of(event);
    if role == Role::First {
        // If this task is preempted in the handler, other tasks' events go to the spares. An old
        // note must not make the spares think that one of those events has been handled.
        note.clear();
        handle(context, role);
        note.write(subject);
        return;
    }
    let was_handled = note.is_about(subject);
    if role == Role::LastSpare {
        // The note has served its purpose. If it stayed, it could hide a later event about a job or
        // fence with the same address.
        note.clear();
    }
    if !was_handled && handle(context, role) {
        count_rescue(event);
    }
}

/// Defines the three programs of an event. User space finds the spares by adding `_2` and `_3` to
/// the name of the first.
macro_rules! programs {
    ($event:ident, $handler:path: $first:ident, $spare:ident, $last_spare:ident) => {
        programs!($event, $handler: $first as First);
        programs!($event, $handler: $spare as Spare);
        programs!($event, $handler: $last_spare as LastSpare);
    };
    ($event:ident, $handler:path: $name:ident as $role:ident) => {
        #[raw_tracepoint]
        pub fn $name(context: RawTracePointContext) -> u32 {
            relay(Relayed::$event, Role::$role, &context, $handler);
            0
        }
    };
}

programs!(Queue, jobs::on_queue: job_queue, job_queue_2, job_queue_3);
programs!(Run, jobs::on_run: job_run, job_run_2, job_run_3);
programs!(JobSignal, jobs::on_signal: job_signal, job_signal_2, job_signal_3);
programs!(Blocked, dependencies::on_blocked: job_blocked, job_blocked_2, job_blocked_3);
programs!(FenceSignal, dependencies::on_signal: fence_signal, fence_signal_2, fence_signal_3);
programs!(I915Request, i915::on_request: i915_add, i915_add_2, i915_add_3);
programs!(UserQueue, amdgpu::on_user_queue_fence: user_queue, user_queue_2, user_queue_3);
programs!(WaitStart, waits::on_fence_wait_start: wait_start, wait_start_2, wait_start_3);
programs!(WaitEnd, waits::on_fence_wait_end: wait_end, wait_end_2, wait_end_3);
