//! The counts that the uprobes keep of calls into CUDA's and HIP's libraries.

use bytemuck::{Pod, Zeroable};

use crate::maps::ProcessKey;

pub const MAX_THREADS: u32 = 8_192;
/// How many functions can be probed in all libraries together.
pub const MAX_FUNCTIONS: u32 = 8_192;
/// How much of its caller's stack an [`UntimedCall`] keeps.
pub const STACK_WORDS: usize = 32;

/// What a probed function does. The first four values are also indexes into [`Thread::bytes`].
pub mod effect {
    pub const COPY_TO_DEVICE: u8 = 0;
    pub const COPY_TO_HOST: u8 = 1;
    pub const COPY_ON_DEVICE: u8 = 2;
    /// A copy whose direction follows only from its pointers, so the probes cannot tell it.
    pub const COPY_ANY_WAY: u8 = 3;
    /// A copy whose direction is given by a `hipMemcpyKind`.
    pub const COPY_BY_KIND: u8 = 4;
    pub const SYNC: u8 = 5;
    pub const LAUNCH: u8 = 6;
    pub const GRAPH_LAUNCH: u8 = 7;
    pub const ALLOCATE: u8 = 8;
    pub const FREE: u8 = 9;
    /// A copy whose direction follows from the types of memory that it names.
    pub const COPY_BY_TYPES: u8 = 10;

    /// Whether such a call is a sync or a copy, in which a thread waits for the GPU.
    pub const fn can_block(effect: u8) -> bool {
        matches!(
            effect,
            COPY_TO_DEVICE
                | COPY_TO_HOST
                | COPY_ON_DEVICE
                | COPY_ANY_WAY
                | COPY_BY_KIND
                | COPY_BY_TYPES
                | SYNC
        )
    }
}

/// The value that each uprobe is attached with. All of them run the same program, and this
/// tells it which function was called.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Cookie {
    /// One of the constants in [`effect`].
    pub effect: u8,
    /// Non-zero if the function's return is probed too, so that its calls can be timed.
    pub is_timed: u8,
    /// A number for the function's name, which is the same in every library.
    pub symbol: u16,
    /// A number for the library's file. It is never 0, and its lowest bit is set for HIP.
    pub library: u32,
}

/// All that is kept about one thread. The map's key holds the ids of the process and the thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ThreadState {
    pub totals: Thread,
    /// A running total of the copies whose size could not be told.
    pub unsized_copies: u64,
    pub allocation: Allocation,
    pub untimed: UntimedCall,
}

/// The thread's latest allocation. It is counted when the call has succeeded.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Allocation {
    pub row_bytes: u64,
    pub rows: u64,
    /// Where the call will leave a padded size that replaces `row_bytes`, or 0.
    pub pitch_address: u64,
}

/// The thread's latest call, if no probe is on its return. With this, user space can tell later
/// whether the thread is still in the call.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UntimedCall {
    /// 0 if the latest call was timed, or if its stack could not be read.
    pub began_ns: u64,
    pub stack_pointer: u64,
    /// Where the kernel saves the thread's stack pointer whenever the thread enters the kernel.
    pub saved_pointer_address: u64,
    /// The words from `stack_pointer` upwards.
    pub stack: [u64; STACK_WORDS],
}

/// One thread's running totals.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Thread {
    pub process: ProcessKey,
    pub launches: u64,
    pub graph_launches: u64,
    /// The bytes copied in each direction, indexed by the first four values of [`effect`].
    pub bytes: [u64; 4],
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub frees: u64,
    pub syncs: u64,
    /// The time spent in synchronising calls that have returned.
    pub sync_ns: u64,
    /// The time spent in copying calls that have returned.
    pub copy_ns: u64,
    /// When the thread's current timed call began, or 0 if it is in none.
    pub since_ns: u64,
    /// The cookie of its latest call.
    pub last: Cookie,
    /// Non-zero once the thread has exited.
    pub exited: u64,
}
