//! Types that a release made public, and that otop has no use for.
//!
//! Other crates may name them, so they stay at their paths in `events`. The probes send neither.

use bytemuck::{Pod, Zeroable};

use crate::maps::{FenceId, Job, ProcessKey};

/// Replaced by [`JobEnded`](crate::events::JobEnded).
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobEvent {
    pub job: Job,
    pub started_ns: u64,
    pub done_ns: u64,
    pub ending: u64,
}

impl JobEvent {
    pub const VANISHED: u64 = u64::MAX;
}

/// Replaced by one struct for each kind, in [`events`](crate::events).
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Event {
    pub kind: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub process: ProcessKey,
    pub fence: FenceId,
    pub details: [u64; 2],
}

impl Event {
    pub const DEPENDENCY: u32 = 0;
    pub const SIGNALLED: u32 = 1;
    pub const WAIT: u32 = 2;
    pub const EVICTION: u32 = 3;
    pub const VBLANK: u32 = 4;
    pub const TIMEOUT: u32 = 5;
}
