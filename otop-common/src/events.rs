//! The kinds of events that the probes send while otop traces single jobs.
//!
//! A new kind needs a struct here with an unused tag, a probe in `otop-ebpf` that sends it, and
//! an arm in user space's `Builder::add`. An event's time is in its [`message`](crate::message).

use bytemuck::{Pod, Zeroable};

use crate::maps::{FenceId, Job, Name, ProcessKey, UsageKey};
use crate::message::Payload;
#[cfg(not(test))]
#[doc(hidden)]
pub use crate::released::{Event, JobEvent};
use crate::ring::Ending;

/// The probes have learnt that a job has ended. That can be well after `done_ns`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobEnded {
    pub job: JobSummary,
    /// 0 if it never executed, or if its start cannot be seen.
    pub started_ns: u64,
    /// How much of `started_ns..done_ns` is a guess, because the hand-over was held up.
    pub guessed_ns: u64,
    pub done_ns: u64,
    pub ending: JobEnding,
}

impl Payload for JobEnded {
    const TAG: u64 = 1;
}

/// The part of the probes' record of a job that a timeline needs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobSummary {
    pub usage: UsageKey,
    pub id: FenceId,
    /// 0 if it is not known, as for a job that was queued before the probes attached.
    pub queued_ns: u64,
    /// 0 if it has not been handed to its ring.
    pub run_ns: u64,
}

impl JobSummary {
    #[inline(always)]
    pub fn of(job: &Job) -> Self {
        Self { usage: job.usage, id: job.id, queued_ns: job.queued_ns, run_ns: job.ticket.run_ns }
    }
}

/// How a job ended. This is not an enum, because any bytes must make a valid payload.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct JobEnding(u64);

impl JobEnding {
    /// The hardware signalled the job's fence. See [`Ending::Signalled`].
    pub const SIGNALLED: Self = Self(0);
    /// The job ended without a fence from the hardware. See [`Ending::Unfenced`].
    pub const UNFENCED: Self = Self(1);
    /// The job was cancelled, or reset for hanging. See [`Ending::Failed`].
    pub const FAILED: Self = Self(2);
    /// The scheduler dropped the job, or the kernel freed it without an event.
    pub const VANISHED: Self = Self(3);

    /// Returns the ending as the ring's clock sees it. To the clock, a job that vanished has
    /// failed.
    #[inline(always)]
    pub fn on_ring(self) -> Ending {
        match self {
            Self::SIGNALLED => Ending::Signalled,
            Self::UNFENCED => Ending::Unfenced,
            _ => Ending::Failed,
        }
    }
}

/// A job cannot run until a fence is signalled. The same dependency may be sent twice.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DependencyFound {
    pub job: FenceId,
    pub fence: FenceId,
    /// Non-zero if the fence is wrapped in a `dma_fence_chain` or a `dma_fence_array`. For the bare
    /// fence of a job on the same ring, the scheduler waits only for that job's hand-over. For a
    /// wrapped one, it waits for the job's end.
    pub is_wrapped: u64,
}

impl Payload for DependencyFound {
    const TAG: u64 = 2;
}

/// A fence that a job depends on was signalled. Other fences are not reported.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FenceSignalled {
    pub fence: FenceId,
}

impl Payload for FenceSignalled {
    const TAG: u64 = 3;
}

/// A thread's wait for a fence or a syncobj. The probes send it when the wait ends, and
/// until then keep it in a map, where user space finds the waits that are under way.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ThreadWait {
    pub process: ProcessKey,
    /// Zeros if it is not known.
    pub fence: FenceId,
    /// The map's copy has 0 here once the wait is over.
    pub start_ns: u64,
    /// The thread's id in the initial pid namespace, which is the host's.
    pub tid: u32,
    /// Non-zero if the thread waits in a syncobj ioctl.
    pub is_for_syncobj: u32,
}

impl Payload for ThreadWait {
    const TAG: u64 = 4;
}

/// A buffer was moved out of a card's own memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BufferEvicted {
    /// The process that needed the room, which need not be the buffer's owner.
    pub process: ProcessKey,
    /// The address of the card's `struct device`, or 0 if it is not known.
    pub device: u64,
    /// The buffer's size, or 0 if it is not known.
    pub bytes: u64,
}

impl Payload for BufferEvicted {
    const TAG: u64 = 5;
}

/// Whose buffer the [`BufferEvicted`] with the same time moved.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BufferOwnerFound {
    /// The process's pid in the initial pid namespace, which is the host's.
    pub pid: u64,
}

impl Payload for BufferOwnerFound {
    const TAG: u64 = 15;
}

/// A screen has reached a vertical blank.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct VblankSeen {
    pub crtc: u32,
    /// The kernel's running count of that CRTC's vblanks.
    pub count: u32,
}

impl Payload for VblankSeen {
    const TAG: u64 = 6;
}

/// A ring's timeout for a job has run out.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobTimedOut {
    /// The address of the ring's scheduler.
    pub ring: u64,
    /// Non-zero if the driver reported it, and 0 if the scheduler did.
    pub is_from_driver: u64,
}

impl Payload for JobTimedOut {
    const TAG: u64 = 7;
}

/// The names that the fences of one context share. This is a map's value and not a payload.
/// It is all zeros until one of those fences has passed a tracepoint.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FenceName {
    pub driver: Name,
    pub timeline: Name,
}

/// Whether a buffer's move takes it from a card's own memory into the system's. The
/// arguments are the `old_placement` and `new_placement` of amdgpu's tracepoint.
pub fn is_eviction(from: u32, to: u32) -> bool {
    const TTM_PL_VRAM: u32 = 2;
    // The two lower placements, `TTM_PL_SYSTEM` and `TTM_PL_TT`, are both in the system's memory.
    from == TTM_PL_VRAM && to < TTM_PL_VRAM
}
