//! The keys and values of the maps that the probes write and user space reads.
//!
//! Times are on `CLOCK_MONOTONIC`. A kernel object, such as a ring or a device, is identified by
//! its address.

use core::fmt;

use bytemuck::{Pod, Zeroable};

use crate::histogram::Histogram;
use crate::ring::{RingClock, Ticket};

pub const MAX_JOBS: u32 = 16_384;
/// The length of the array in [`JobSlots`]. A job's record goes there if its slot is free, because
/// a slot is several times cheaper than an entry in a hash map.
pub const JOB_SLOTS: usize = 64;
pub const MAX_USAGES: u32 = 8_192;
pub const MAX_PROCESSES: u32 = 8_192;
pub const MAX_RINGS: u32 = 4_096;
pub const MAX_FILES: u32 = 4_096;
pub const MAX_CLOSED_CLIENTS: u32 = 4_096;
pub const MAX_ANCESTORS: usize = 32;

/// The lowest number of a DRM driver's own ioctls.
pub const DRM_COMMAND_BASE: u32 = 0x40;
/// How many such numbers there are.
pub const DRM_COMMANDS: usize = 0x60;

/// 2^64 divided by the golden ratio. Multiplying by it spreads similar numbers far apart.
pub const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A NUL-terminated name of a device, driver or ring.
pub type Name = [u8; 48];

/// Identifies a process. The start time is part of it because pids are reused.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ProcessKey {
    /// Its pid in the initial pid namespace, which is the host's.
    pub pid: u64,
    /// Its start time since boot, including any time in suspend.
    pub start_ns: u64,
}

impl ProcessKey {
    /// Stands for an owner that is not known, as for jobs queued before the probes attached.
    pub const UNKNOWN: Self = Self { pid: 0, start_ns: 0 };
}

/// What the probes noted about a process that used a GPU, which may be gone before the next tick.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Process {
    pub comm: [u8; 16],
    pub uid: u32,
    /// Its pid in `Layout::pid_namespace`, or 0 if it lives outside.
    pub visible_pid: u32,
    /// Non-zero for a kernel thread.
    pub kernel_thread: u32,
    /// Non-zero once all its threads are exiting.
    pub exited: u32,
    /// 0 while the probe is still filling the entry.
    pub complete: u32,
    pub parent_comm: [u8; 16],
    /// The visible pids of its parent, its grandparent and so on, followed by zeros.
    pub ancestors: [u32; MAX_ANCESTORS],
}

/// Whose jobs, on which ring, a [`Usage`] adds up.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct UsageKey {
    pub process: ProcessKey,
    /// The address of the ring's scheduler. A ring without one has another address of its own here.
    pub ring: u64,
    /// The address of the ring's device. It is needed because the address of a scheduler that
    /// was freed can be reused on another card.
    pub device: u64,
    /// Non-zero for jobs that are known to be the process's own work. A driver can also queue jobs
    /// for itself while it runs in a process, such as page-table updates.
    pub marked: u64,
}

/// Reduces a long key to 64 bits. The kernel compares keys byte by byte, so a short one is cheaper.
#[inline(always)]
pub fn digest<const N: usize>(words: [u64; N]) -> u64 {
    let mut digest = 0u64;
    for word in words {
        digest = (digest ^ word).wrapping_mul(HASH_MULTIPLIER);
        // A multiplication only carries upwards, so this brings the high bits down again.
        digest ^= digest >> 29;
    }
    digest
}

impl UsageKey {
    #[inline(always)]
    pub fn digest(&self) -> u64 {
        digest([self.process.pid, self.process.start_ns, self.ring, self.device, self.marked])
    }
}

/// The running totals of one process on one ring. The map's key is the digest of `key`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Usage {
    pub key: UsageKey,
    pub busy_ns: u64,
    /// The part of `busy_ns` that goes to other rings on the same hardware.
    pub yielded_ns: u64,
    /// The part of `busy_ns` that is a guess, because no event showed when a job started.
    pub guessed_ns: u64,
    /// The `Ticket::run_ns` of the newest job in `busy_ns`. A job can end while user space reads
    /// the maps, and so appear both here and in flight. This lets user space count it only once.
    pub charged_run_ns: u64,
    pub submitted: u64,
    /// The jobs that were seen from queueing to end. `wait_ns` and the histograms cover these.
    pub finished: u64,
    pub wait_ns: u64,
    /// The device's name. It is written last, so it is empty while the probe fills the entry.
    pub device: Name,
    pub ring: Name,
    /// The times from queueing to end.
    pub latency: Histogram,
    /// The times from queueing to start.
    pub waits: Histogram,
}

/// The state of one ring. The map's key is the address of its scheduler.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Ring {
    pub clock: RingClock,
    /// The number of the hardware that it shares with other rings, or 0 if it shares none.
    /// The number is one more than the index into the map of shared hardware.
    pub hardware: u32,
    /// Its priority on that hardware, where 0 is the highest.
    pub rank: u32,
    /// 1 while that hardware counts it among its busy rings, and otherwise 0.
    pub counts_as_busy: u64,
    /// The hardware's `yielded_ns` for this rank when the job at the head of the ring started.
    pub yield_mark_ns: u64,
}

/// Identifies a fence, and so the job that it belongs to. Unlike an address, it is never reused.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct FenceId {
    pub context: u64,
    pub seqno: u64,
}

impl fmt::Display for FenceId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.context, self.seqno)
    }
}

/// A job that has been queued and has not ended. The map's key is the address of its fence.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Job {
    pub usage: UsageKey,
    /// The address of the scheduler's job, or 0 for a request that bypasses the scheduler.
    pub address: u64,
    pub id: FenceId,
    /// 0 if it is not known, as for a job that was queued before the probes attached.
    pub queued_ns: u64,
    /// When the scheduler's worker took it, which is just before the hand-over. 0 until then.
    pub taken_ns: u64,
    /// All zeros until it is handed to the ring.
    pub ticket: Ticket,
    /// Non-zero from the driver's tracepoint that marks the job as a process's own, until the
    /// scheduler's queue event that follows.
    pub announced: u32,
    /// Non-zero once the fences that it depends on have been sent to user space.
    pub dependencies_sent: u32,
    /// Non-zero once a probe has begun to charge it, so that no other probe charges it again.
    pub closing: u64,
}

impl Job {
    #[inline(always)]
    pub fn bypasses_scheduler(&self) -> bool {
        self.address == 0
    }

    #[inline(always)]
    pub fn is_handed_over(&self) -> bool {
        self.ticket.run_ns != 0
    }
}

/// The slots for jobs in flight. The address of a job's fence decides which slot is its own.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobSlots {
    /// How many jobs are in the hash map because their slot was taken. While this is 0, user
    /// space need not read that map.
    pub in_the_map: u64,
    pub slots: [JobSlot; JOB_SLOTS],
}

/// Room for one job. `filled_for` and `claimed_for` lie on either side of the job, so a copy
/// of the slot in which they differ was taken while it changed.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct JobSlot {
    /// The address of the job's fence once `job` is complete, or 0.
    pub filled_for: u64,
    pub job: Job,
    /// The address of the fence whose job may use the slot, or 0 if the slot is free.
    pub claimed_for: u64,
    /// How many jobs are in the hash map because this slot was taken.
    pub displaced: u64,
}

/// Whose use of which file a [`FileUse`] describes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FileKey {
    pub process: ProcessKey,
    /// For `DRM_CALLS`, the address of the open file. For the other kinds, any number that
    /// tells this use from the process's others.
    pub file: u64,
}

impl FileKey {
    #[inline(always)]
    pub fn digest(&self) -> u64 {
        digest([self.process.pid, self.process.start_ns, self.file])
    }
}

/// What a process has done with a device's file since user space last emptied the map. The
/// map's key is the digest of `key`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FileUse {
    pub key: FileKey,
    pub device: Name,
    pub driver: Name,
    /// One of the constants below.
    pub kind: u32,
    /// The minor number of the device node, for the kinds `NVIDIA` and `KFD`.
    pub minor: u32,
    /// How long the process's threads have waited, for the kind `WAITS`.
    pub blocked_ns: u64,
    /// How often each call was made. For `DRM_CALLS`, the index is the ioctl's number less
    /// [`DRM_COMMAND_BASE`].
    pub calls: [u32; DRM_COMMANDS],
}

/// The values of `kind`.
impl FileUse {
    /// The process made ioctls on a DRM file.
    pub const DRM_CALLS: u32 = 0;
    /// It opened a GPU's DRM node.
    pub const DRM_OPEN: u32 = 1;
    /// It opened an accelerator's node.
    pub const ACCEL_OPEN: u32 = 2;
    /// It used one of NVIDIA's device nodes.
    pub const NVIDIA: u32 = 3;
    /// It used ROCm's device node.
    pub const KFD: u32 = 4;
    /// It waited for i915's requests. Only `blocked_ns` and `device` are set.
    pub const WAITS: u32 = 5;
}

/// The indexes into `calls` for the kinds `NVIDIA` and `KFD`.
impl FileUse {
    /// Opens and closes.
    pub const OPENS: usize = 0;
    /// Calls that may allocate or free memory.
    pub const CHANGES: usize = 1;
    /// Calls that only ask for figures.
    pub const QUERIES: usize = 2;
}

/// An error that NVIDIA's driver has reported. The map's key is its time.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Xid {
    pub device: Name,
    pub code: u64,
}

/// A client of i915 or xe that has been closed, with the totals that its fdinfo would show. See
/// `drivers/closing.rs` in `otop-ebpf`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ClosedClient {
    /// The process that closed it.
    pub process: ProcessKey,
    /// fdinfo's `drm-client-id`.
    pub id: u64,
    /// When this record was made: at the close, or when the totals were read for a report.
    pub time_ns: u64,
    pub device: Name,
    /// `I915` or `XE`.
    pub driver: u32,
    /// How many cycles xe's device counts in a second. It is 0 on i915.
    pub cycles_a_second: u32,
    /// The engine time of each of the driver's classes: nanoseconds on i915, and cycles on xe.
    /// i915 has only five classes, so its last figure means nothing.
    pub totals: [u64; 6],
}

impl ClosedClient {
    pub const I915: u32 = 0;
    pub const XE: u32 = 1;
}

/// The kernel events that spare programs handle if the kernel skips the first program. See
/// `relay.rs` in `otop-ebpf`. Each variant's number is its index in [`Mishaps::rescued`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relayed {
    /// A job is queued.
    Queue = 0,
    /// The scheduler's worker takes a job.
    Run = 1,
    /// A fence is signalled, which may be a job's hand-over or its end.
    JobSignal = 2,
    /// The scheduler finds a job held up by a fence.
    Blocked = 3,
    /// A fence is signalled, which a job may depend on.
    FenceSignal = 4,
    /// i915 gets a request.
    I915Request = 5,
    /// One of amdgpu's user queues gets a job.
    UserQueue = 6,
    /// A thread begins to wait for a fence.
    WaitStart = 7,
    /// A thread's wait for a fence ends.
    WaitEnd = 8,
}

/// How many variants [`Relayed`] has.
pub const RELAYED_EVENTS: usize = 9;

/// Running counts of the events that the probes lost, or nearly lost.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Mishaps {
    /// Events that were lost because a map or the buffer was full. Despite its name, it also counts
    /// the jobs whose queue event was skipped and whose owner could not be found later.
    pub no_room: u64,
    /// For each [`Relayed`] event, how often the kernel skipped it and a probe made up for that.
    pub rescued: [u64; RELAYED_EVENTS],
}
