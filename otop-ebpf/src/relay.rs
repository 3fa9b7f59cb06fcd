//! Spare programs, which handle the events that the kernel skips.
//!
//! The kernel skips a program while that CPU is already in it. From about Linux 7.0 a task can
//! be preempted inside a program, and the kernel then skips that program for every other task
//! on the CPU. On such kernels the loader attaches two spares after the first program. They run
//! right after it for each event, and handle the event if it did not.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;
use otop_common::maps::{RELAYED_EVENTS, Relayed};

use crate::drivers::{amdgpu, i915};
use crate::maps::{can_be_preempted, count_rescue};
use crate::{dependencies, jobs, waits};

/// For each kind of event, the job or fence that the first program has just handled on this CPU.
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

/// Handles an event, and returns whether that made up for a skipped run if this is a spare.
///
/// It must be harmless to call it again for the same event, and it should then return `false`.
/// The [`Note`] only saves the spares most such calls.
type Handler = fn(&RawTracePointContext, Role) -> bool;

/// This CPU's entry in [`HANDLED`]. There is none on a kernel that needs no spares.
#[derive(Clone, Copy)]
struct Note {
    entry: Option<*mut u64>,
}

impl Note {
    #[inline(always)]
    fn of(event: Relayed) -> Self {
        let entry = if can_be_preempted() { HANDLED.get_ptr_mut(event as u32) } else { None };
        Self { entry }
    }

    #[inline(always)]
    fn names(self, subject: u64) -> bool {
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
        // Its first argument is the device, which does not tell events apart.
        Relayed::UserQueue => context.arg(2),
        _ => context.arg(0),
    }
}

#[inline(always)]
fn relay(event: Relayed, role: Role, context: &RawTracePointContext, handle: Handler) {
    let subject = subject(event, context);
    let note = Note::of(event);
    if role == Role::First {
        note.clear();
        handle(context, role);
        note.write(subject);
        return;
    }
    let was_handled = note.names(subject);
    if role == Role::LastSpare {
        note.clear();
    }
    if !was_handled && handle(context, role) {
        count_rescue(event);
    }
}

/// Defines the three programs of an event. The loader finds the spares by their names' endings.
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
