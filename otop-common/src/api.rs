//! Calls into CUDA's and HIP's libraries.

use bytemuck::{Pod, Zeroable};

use crate::maps::ProcessKey;

pub const MAX_THREADS: u32 = 8_192;

/// What a probed function does. The first four are places in `Thread::bytes`.
pub mod effect {
    pub const COPY_TO_DEVICE: u8 = 0;
    pub const COPY_TO_HOST: u8 = 1;
    pub const COPY_ON_DEVICE: u8 = 2;
    /// The pointers alone say which way.
    pub const COPY_ANY_WAY: u8 = 3;
    /// HIP's fourth argument says which way.
    pub const COPY_BY_KIND: u8 = 4;
    pub const SYNC: u8 = 5;
    pub const LAUNCH: u8 = 6;
    pub const GRAPH_LAUNCH: u8 = 7;
    pub const ALLOCATE: u8 = 8;
    pub const FREE: u8 = 9;

    pub const fn can_block(effect: u8) -> bool {
        effect <= SYNC
    }
}

/// Tells the program which probe has fired.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Cookie {
    pub effect: u8,
    /// Non-zero if its return is probed too.
    pub is_timed: u8,
    pub symbol: u16,
    /// From 1. The lowest bit is set for HIP.
    pub library: u32,
}

/// One thread's running totals, keyed by its process's and its own id.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Thread {
    pub process: ProcessKey,
    pub launches: u64,
    pub graph_launches: u64,
    pub bytes: [u64; 4],
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub frees: u64,
    pub syncs: u64,
    /// In calls that have returned.
    pub sync_ns: u64,
    pub copy_ns: u64,
    /// When the call began that it is in, or 0.
    pub since_ns: u64,
    /// Of its latest call.
    pub last: Cookie,
    pub exited: u64,
}
