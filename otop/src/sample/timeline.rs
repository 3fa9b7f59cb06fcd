//! What happened in an interval, one job at a time.

use std::collections::{BTreeSet, HashMap, HashSet};

pub use otop_common::maps::FenceId;
use serde::{Deserialize, Serialize};

use super::{Submitter, Text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    pub start_ns: u64,
    pub rings: Vec<Ring>,
    pub owners: Vec<Owner>,
    pub marks: Vec<Mark>,
    /// The jobs' dependencies that are none of these jobs, and that held at the start or later.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Signal>,
    /// Of the fences in `signals` and the waits, where the kernel gave them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fence_names: Vec<FenceName>,
    /// Still under way at the end, which is their `end_ns`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open_waits: Vec<Wait>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evictions: Vec<Eviction>,
    /// Those that ended in the interval, in that order; then those still in flight.
    #[serde(skip)]
    pub jobs: Vec<Job>,
    #[serde(skip)]
    pub waits: Vec<Wait>,
    #[serde(skip)]
    pub vblanks: Vec<Vblank>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ring {
    pub device: Text,
    pub name: Text,
    /// Tells rings of one name apart.
    pub id: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub submitter: Submitter,
    pub tid: Option<u32>,
    pub thread: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// Indexes into the timeline's lists.
    pub ring: u32,
    pub owner: u32,
    pub id: FenceId,
    pub outcome: Outcome,
    /// An earlier interval had it in flight.
    pub carried: bool,
    pub queued_ns: Option<u64>,
    /// Nothing but the ring held it up from here on.
    pub ready_ns: Option<u64>,
    pub run_ns: Option<u64>,
    pub started_ns: Option<u64>,
    pub done_ns: Option<u64>,
    /// How much of its time, from its start on, no event vouches for.
    pub guessed_ns: u64,
    pub dependencies: Vec<FenceId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    #[default]
    InFlight,
    Done,
    /// It ended without executing.
    Cancelled,
    /// It ended without the hardware's signal: by a reset, or the driver did the work.
    Unsignalled,
    /// Its end was not seen, as when its process is killed.
    Vanished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    #[serde(with = "FenceFields")]
    pub fence: FenceId,
    /// `None` if it had not come by the end.
    pub time_ns: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FenceId")]
struct FenceFields {
    context: u64,
    seqno: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FenceName {
    pub context: u64,
    pub driver: Text,
    pub timeline: Text,
}

/// A buffer was moved out of a card's own memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    pub time_ns: u64,
    /// Who needed the room.
    pub owner: u32,
    pub device: Option<Text>,
    pub bytes: Option<u64>,
}

/// A thread was blocked on a fence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub owner: u32,
    /// The default where it is not known.
    #[serde(with = "FenceFields")]
    pub fence: FenceId,
    pub start_ns: u64,
    pub end_ns: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vblank {
    pub time_ns: u64,
    pub crtc: u32,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub monotonic_ns: u64,
    pub text: String,
}

/// Gives each distinct ring or owner its place in a timeline's list.
pub struct Indexer<T> {
    places: HashMap<T, u32>,
    pub list: Vec<T>,
}

impl<T> Default for Indexer<T> {
    fn default() -> Self {
        Self { places: HashMap::new(), list: Vec::new() }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Indexer<T> {
    pub fn place(&mut self, value: T) -> u32 {
        *self.places.entry(value).or_insert_with_key(|value| {
            self.list.push(value.clone());
            self.list.len() as u32 - 1
        })
    }
}

impl Job {
    pub fn times(&self) -> [Option<u64>; 5] {
        [self.queued_ns, self.ready_ns, self.run_ns, self.started_ns, self.done_ns]
    }

    pub fn first_ns(&self) -> Option<u64> {
        self.times().into_iter().flatten().next()
    }
}

/// A job that is blocked on a dependency names it again, maybe by its other fence.
pub fn depend_on(known: &mut Vec<FenceId>, fence: FenceId) {
    const MOST_DEPENDENCIES: usize = 256;
    let is_same = |other: &FenceId| {
        other.seqno == fence.seqno && other.context.wrapping_sub(fence.context) <= 1
    };
    if known.len() < MOST_DEPENDENCIES && !known.iter().any(is_same) {
        known.push(fence);
    }
}

/// A job has a fence for "run", whose context is one below that for "done". This
/// gives the ids that a job with a certain fence can have.
pub fn job_ids(fence: FenceId) -> [FenceId; 2] {
    [fence, FenceId { context: fence.context.wrapping_add(1), ..fence }]
}

impl Timeline {
    /// The dependencies that are none of its jobs, each once.
    pub fn outside_dependencies(&self) -> Vec<FenceId> {
        let mut fences: Vec<FenceId> =
            self.jobs.iter().flat_map(|job| &job.dependencies).copied().collect();
        if !fences.is_empty() {
            let mut known: HashSet<FenceId> = self.jobs.iter().map(|job| job.id).collect();
            fences.retain(|&fence| !known.contains(&job_ids(fence)[1]) && known.insert(fence));
        }
        fences
    }

    /// Fills `fence_names`. Threads mostly wait for its own jobs, which need none.
    pub fn name_fences(&mut self, name: impl Fn(u64) -> Option<FenceName>) {
        let waits = self.waits.iter().chain(&self.open_waits).map(|wait| wait.fence.context);
        let mut contexts: BTreeSet<u64> = waits.collect();
        if !contexts.is_empty() {
            self.jobs.iter().for_each(|job| _ = contexts.remove(&job.id.context));
        }
        contexts.extend(self.signals.iter().map(|signal| signal.fence.context));
        self.fence_names = contexts.into_iter().filter_map(name).collect();
    }

    /// Moves all its times, as when a folder spans a reboot.
    pub fn shift(&mut self, ns: i64) {
        let jobs = self.jobs.iter_mut().flat_map(|job| {
            [
                &mut job.queued_ns,
                &mut job.ready_ns,
                &mut job.run_ns,
                &mut job.started_ns,
                &mut job.done_ns,
            ]
        });
        let waits = self.waits.iter_mut().chain(&mut self.open_waits);
        let waits = waits.flat_map(|wait| [&mut wait.start_ns, &mut wait.end_ns]);
        let signals = self.signals.iter_mut().flat_map(|signal| &mut signal.time_ns);
        let evictions = self.evictions.iter_mut().map(|eviction| &mut eviction.time_ns);
        let vblanks = self.vblanks.iter_mut().map(|vblank| &mut vblank.time_ns);
        let marks = self.marks.iter_mut().map(|mark| &mut mark.monotonic_ns);
        let instants = vblanks.chain(marks).chain(signals).chain(evictions);
        for time in jobs.flatten().chain(waits).chain(instants).chain([&mut self.start_ns]) {
            *time = time.saturating_add_signed(ns);
        }
    }
}
