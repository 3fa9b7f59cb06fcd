//! What the probes send while otop records. The two kinds differ in size.

use bytemuck::{Pod, Zeroable};

use crate::maps::{FenceId, Job, ProcessKey};

/// A job has ended.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobEvent {
    pub job: Job,
    /// 0 if it never executed.
    pub started_ns: u64,
    pub done_ns: u64,
    /// An [`Ending`](crate::ring::Ending), or `VANISHED`.
    pub ending: u64,
}

impl JobEvent {
    /// The kernel freed it without an event.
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
    pub const WAIT_START: u32 = 2;
    pub const WAIT_END: u32 = 3;
    /// `details` has the CRTC and its count.
    pub const VBLANK: u32 = 4;
    /// `details` starts with the address of the ring's scheduler.
    pub const TIMEOUT: u32 = 5;
}
