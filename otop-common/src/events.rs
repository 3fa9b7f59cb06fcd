//! What the probes send while otop traces single jobs. The two kinds differ in size.

use bytemuck::{Pod, Zeroable};

use crate::maps::{FenceId, Job, Name, ProcessKey};

/// A job has ended.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobEvent {
    pub job: Job,
    /// 0 if it never executed.
    pub started_ns: u64,
    /// How much of its time no event vouches for.
    pub guessed_ns: u64,
    pub done_ns: u64,
    /// When the probes learnt of its end, which can be later than that.
    pub seen_ns: u64,
    /// An [`Ending`](crate::ring::Ending), or `VANISHED`.
    pub ending: u64,
}

impl JobEvent {
    /// The scheduler dropped it, or the kernel freed it without an event.
    pub const VANISHED: u64 = u64::MAX;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Event {
    pub kind: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub process: ProcessKey,
    pub fence: FenceId,
    /// What these two mean depends on the kind.
    pub details: [u64; 2],
}

impl Event {
    /// The job whose fence's context and seqno are in `details` needs `fence`.
    pub const DEPENDENCY: u32 = 0;
    /// Only for fences that a job depends on.
    pub const SIGNALLED: u32 = 1;
    /// A thread's wait has ended. `details` has its start, and whether it was for a syncobj.
    pub const WAIT: u32 = 2;
    /// A buffer left the card's memory. `details` has the device's address and the size, or zeros.
    pub const EVICTION: u32 = 3;
    /// `details` has the CRTC and its count.
    pub const VBLANK: u32 = 4;
    /// `details` has the address of the ring's scheduler, and 1 if it is the driver's own event.
    pub const TIMEOUT: u32 = 5;
    /// As `DEPENDENCY`, for a fence inside a timeline point or an array. The scheduler
    /// cannot look into those, so it waits for the other job's end even on the same ring.
    pub const WRAPPED_DEPENDENCY: u32 = 6;
}

/// What the fences of one context call themselves. Zeros until one has been traced.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FenceName {
    pub driver: Name,
    pub timeline: Name,
}

/// amdgpu's `new_placement` and `old_placement`, which are TTM's numbers.
pub fn is_eviction(from: u32, to: u32) -> bool {
    const VRAM: u32 = 2;
    from == VRAM && to < VRAM
}
