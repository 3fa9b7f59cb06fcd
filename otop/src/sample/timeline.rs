//! What happened in an interval, one job at a time, as the kernel reported it.
//!
//! `model::timeline` works out what it means. `kinds.rs` says how to add a kind of event.

use serde::{Deserialize, Serialize};

use super::{CpuReading, FenceId, Flip, Mark, Screen, Submitter, Text};

/// The single jobs and events of one interval.
///
/// Serde skips the lists that are long. A recording stores them as columns instead.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// The start of the interval, on the monotonic clock.
    pub start_ns: u64,
    pub rings: Vec<Ring>,
    pub owners: Vec<Owner>,
    pub marks: Vec<Mark>,
    /// When the jobs' dependencies were signalled, for the fences that belong to none of `jobs`. A
    /// fence that was signalled before the interval is left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Signal>,
    /// The kernel's names for the fences in `signals` and in the waits, sorted by context.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fence_names: Vec<FenceName>,
    /// The waits that were still under way when the interval ended. Their `end_ns` is that time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open_waits: Vec<Wait>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evictions: Vec<Eviction>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evicted_buffers: Vec<EvictedBuffer>,
    /// The screens that are known to be on, whether they showed a new frame or not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub screens: Vec<Screen>,
    /// First the jobs that ended in the interval, in the order of their ends, and then the jobs
    /// that were still in flight.
    #[serde(skip)]
    pub jobs: Vec<Job>,
    /// The waits that ended in the interval.
    #[serde(skip)]
    pub waits: Vec<Wait>,
    #[serde(skip)]
    pub vblanks: Vec<Vblank>,
    /// First the frames that were shown in the interval, in that order, and then the frames that
    /// were still on their way. The next sample lists those again.
    #[serde(skip)]
    pub flips: Vec<Flip>,
    #[serde(skip)]
    pub cpu_readings: Vec<CpuReading>,
}

/// A queue from which a device takes its jobs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ring {
    pub device: Text,
    pub name: Text,
    /// This tells apart rings that have the same name.
    pub id: u64,
}

/// Who queued a job, waited for a fence or caused an eviction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub submitter: Submitter,
    pub tid: Option<u32>,
    /// The thread's name.
    pub thread: Option<Text>,
}

/// One submission to a ring. A time is `None` if it has not come yet, or was not seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// An index into the timeline's rings.
    pub ring: u32,
    /// An index into the timeline's owners.
    pub owner: u32,
    /// The fence that is signalled at its end.
    pub id: FenceId,
    pub outcome: Outcome,
    /// The job was carried over: an earlier sample already listed it as in flight.
    pub carried: bool,
    /// When its owner submitted it.
    pub queued_ns: Option<u64>,
    /// From this time on, nothing but the ring held it up.
    pub ready_ns: Option<u64>,
    /// When the scheduler handed it to the ring. The kernel calls that "run".
    pub run_ns: Option<u64>,
    /// When it became the first job on the ring.
    pub started_ns: Option<u64>,
    pub done_ns: Option<u64>,
    /// How much of its execution is an estimate, because no event shows exactly when it started.
    /// The estimated part begins at `started_ns`.
    pub guessed_ns: u64,
    /// The fences that it had to wait for.
    pub dependencies: Vec<FenceId>,
    /// What it is called, if it is one of CUDA's kernels or copies.
    pub name: Option<Text>,
}

impl Job {
    /// Its times, in the order in which a job passes them.
    pub fn times(&self) -> [Option<u64>; 5] {
        [self.queued_ns, self.ready_ns, self.run_ns, self.started_ns, self.done_ns]
    }

    /// The earliest of its times that is known.
    pub fn first_ns(&self) -> Option<u64> {
        self.times().into_iter().flatten().next()
    }
}

/// How a job ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    #[default]
    InFlight,
    Done,
    /// It ended without executing.
    Cancelled,
    /// It ended without a signal from the hardware, because it was reset or because the driver did
    /// the work itself.
    Unsignalled,
    /// Its end was not seen, as when its process is killed.
    Vanished,
}

/// When a fence was signalled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    #[serde(with = "FenceFields")]
    pub fence: FenceId,
    /// `None` if it had not been signalled by the end of the interval.
    pub time_ns: Option<u64>,
}

/// Tells serde how to store a `FenceId`. That type cannot derive serde's traits, because it is
/// shared with the probes.
#[derive(Serialize, Deserialize)]
#[serde(remote = "FenceId")]
struct FenceFields {
    context: u64,
    seqno: u64,
}

/// What the kernel calls the fences of one context.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FenceName {
    pub context: u64,
    pub driver: Text,
    /// The kernel's name for the series of fences. It is unrelated to otop's [`Timeline`].
    pub timeline: Text,
}

/// A buffer was moved out of a card's own memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    pub time_ns: u64,
    /// Who needed the room, as an index into the timeline's owners.
    pub owner: u32,
    pub device: Option<Text>,
    pub bytes: Option<u64>,
}

/// Whose buffer the [`Eviction`] with the same time moved. Not every driver says that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvictedBuffer {
    pub time_ns: u64,
    /// An index into the timeline's owners.
    pub owner: u32,
}

/// A thread was blocked on a fence, or had asked to be told of its signal. Compositors do the
/// second, and work on meanwhile, so the waits of one thread can overlap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// An index into the timeline's owners.
    pub owner: u32,
    /// This is `FenceId::default()` if the fence is not known.
    #[serde(with = "FenceFields")]
    pub fence: FenceId,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// A display reached the end of a frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Vblank {
    pub time_ns: u64,
    /// The index of the display controller.
    pub crtc: u32,
    /// The controller's running count of vblanks.
    pub count: u32,
}
