//! The keys and values of the kernel's maps. Times are `CLOCK_MONOTONIC`.

use bytemuck::{Pod, Zeroable};

use crate::histogram::Histogram;
use crate::ring::{RingClock, Ticket};

pub const MAX_JOBS: u32 = 16_384;
/// The first few jobs in flight have a slot, which is several times cheaper than a map's entry.
pub const JOB_SLOTS: usize = 64;
pub const MAX_USAGES: u32 = 8_192;
pub const MAX_PROCESSES: u32 = 8_192;
pub const MAX_RINGS: u32 = 4_096;
pub const MAX_FILES: u32 = 4_096;
pub const MAX_CLOSED_CLIENTS: u32 = 4_096;
pub const MAX_ANCESTORS: usize = 32;

/// A driver's own ioctls have the numbers from here on.
pub const DRM_COMMAND_BASE: u32 = 0x40;
pub const DRM_COMMANDS: usize = 0x60;

/// A NUL-terminated name of a device, driver or ring.
pub type Name = [u8; 48];

/// Pids are reused, so a process is its pid and its start time.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ProcessKey {
    /// In the first pid namespace.
    pub pid: u64,
    /// Since boot, suspend included.
    pub start_ns: u64,
}

impl ProcessKey {
    /// The owner of jobs that were queued before the probes attached.
    pub const UNKNOWN: Self = Self { pid: 0, start_ns: 0 };
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Process {
    pub comm: [u8; 16],
    pub uid: u32,
    /// Its pid in `Layout::pid_namespace`, or 0 if it lives outside.
    pub visible_pid: u32,
    pub kernel_thread: u32,
    pub exited: u32,
    /// 0 while the entry is being filled.
    pub complete: u32,
    pub parent_comm: [u8; 16],
    /// Visible pids, from its parent up; then zeros.
    pub ancestors: [u32; MAX_ANCESTORS],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct UsageKey {
    pub process: ProcessKey,
    /// The address of the ring's scheduler.
    pub ring: u64,
    /// The address of its device: a freed scheduler's may return on another card.
    pub device: u64,
    /// Non-zero for jobs that the driver marked as the process's own.
    pub marked: u64,
}

/// The kernel compares keys byte by byte, so long ones are replaced by 64 bits of their digest.
#[inline(always)]
pub fn digest<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(0, |sum: u64, word| {
        let mixed = (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 29
    })
}

impl UsageKey {
    #[inline(always)]
    pub fn digest(&self) -> u64 {
        digest([self.process.pid, self.process.start_ns, self.ring, self.device, self.marked])
    }
}

/// Running totals of one process on one ring, under their key's digest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Usage {
    pub key: UsageKey,
    pub busy_ns: u64,
    /// The part of `busy_ns` that goes to other rings on the same hardware.
    pub yielded_ns: u64,
    /// The part of `busy_ns` that no event vouches for.
    pub guessed_ns: u64,
    /// The `Ticket::run_ns` of the newest job in `busy_ns`.
    pub charged_run_ns: u64,
    pub submitted: u64,
    /// Jobs seen from queue to end. `wait_ns` and the histograms cover these.
    pub finished: u64,
    pub wait_ns: u64,
    pub device: Name,
    pub ring: Name,
    pub latency: Histogram,
    pub waits: Histogram,
}

/// A ring, under the address of its scheduler.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Ring {
    pub clock: RingClock,
    /// One more than the index of the hardware that it shares, or 0 if it has its own.
    pub hardware: u32,
    pub rank: u32,
    /// 1 while that hardware counts it among its busy rings.
    pub counts_as_busy: u64,
    /// The hardware's `yielded_ns` for its rank when its first job started.
    pub yield_mark_ns: u64,
}

/// Unlike its address, this is one job's for ever.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct FenceId {
    pub context: u64,
    pub seqno: u64,
}

impl core::fmt::Display for FenceId {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(out, "{}:{}", self.context, self.seqno)
    }
}

/// A job between queue and done, keyed by the address of its fence.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Job {
    pub usage: UsageKey,
    /// Of the scheduler's job; 0 for a request that bypasses the scheduler.
    pub address: u64,
    pub id: FenceId,
    /// 0 if it was queued before the probes attached.
    pub queued_ns: u64,
    /// When the scheduler's worker took it, which is just before the hand-over. 0 until then.
    pub taken_ns: u64,
    /// All zeros until it is handed to the ring.
    pub ticket: Ticket,
    /// Non-zero between the driver's mark and the scheduler's queue event.
    pub announced: u32,
    /// Non-zero once the fences that it depends on have been reported.
    pub dependencies_sent: u32,
    /// Non-zero once a probe has begun to charge it.
    pub closing: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobSlots {
    /// How many jobs found their slot taken. While it is 0, the map need not be read.
    pub in_the_map: u64,
    pub slots: [JobSlot; JOB_SLOTS],
}

/// `filled_for` and `claimed_for` are the address of the job's fence, or 0. A copy in
/// which they differ caught the slot changing.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobSlot {
    pub filled_for: u64,
    pub job: Job,
    pub claimed_for: u64,
    /// How many of the jobs in the map belong in this slot.
    pub displaced: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FileKey {
    pub process: ProcessKey,
    /// The address of an open DRM file, or of whatever else tells this use from others.
    pub file: u64,
}

impl FileKey {
    #[inline(always)]
    pub fn digest(&self) -> u64 {
        digest([self.process.pid, self.process.start_ns, self.file])
    }
}

/// What a process did with a device's file since user space last looked, under its key's digest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FileUse {
    pub key: FileKey,
    pub device: Name,
    pub driver: Name,
    pub kind: u32,
    /// Of NVIDIA's device node.
    pub minor: u32,
    pub blocked_ns: u64,
    /// Calls of each of a DRM driver's own ioctls; for the others, see `OPENS` and `CHANGES`.
    pub calls: [u32; DRM_COMMANDS],
}

impl FileUse {
    pub const DRM_CALLS: u32 = 0;
    pub const DRM_OPEN: u32 = 1;
    pub const ACCEL_OPEN: u32 = 2;
    pub const NVIDIA: u32 = 3;
    pub const KFD: u32 = 4;
    /// Only `blocked_ns` and `device` are set.
    pub const WAITS: u32 = 5;

    /// Places in `calls`: opens and closes, calls that may allocate or free, and mere queries.
    pub const OPENS: usize = 0;
    pub const CHANGES: usize = 1;
    pub const QUERIES: usize = 2;
}

/// An error report of NVIDIA's driver, keyed by its time.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Xid {
    pub device: Name,
    pub code: u64,
}

/// A client of i915 or xe that is gone, with what its fdinfo would have said last.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ClosedClient {
    /// The process that closed it.
    pub process: ProcessKey,
    /// fdinfo's `drm-client-id`.
    pub id: u64,
    /// When it was closed; in a report, when the totals were read.
    pub time_ns: u64,
    pub device: Name,
    /// `I915` or `XE`.
    pub driver: u32,
    pub cycles_a_second: u32,
    /// By the driver's class of engine: nanoseconds on i915, and cycles on xe.
    /// i915 has five classes, so its last figure means nothing.
    pub totals: [u64; 6],
}

impl ClosedClient {
    pub const I915: u32 = 0;
    pub const XE: u32 = 1;
}

/// The events whose programs have spares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relayed {
    Queue,
    Run,
    JobSignal,
    Blocked,
    FenceSignal,
    I915Request,
    UserQueue,
    WaitStart,
    WaitEnd,
}

pub const RELAYED_EVENTS: usize = Relayed::WaitEnd as usize + 1;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Mishaps {
    /// Events that found a map or the buffer full, or whose job's owner cannot be told.
    pub no_room: u64,
    /// For each `Relayed` event, how many that the kernel skipped were made up for.
    pub rescued: [u64; RELAYED_EVENTS],
}
