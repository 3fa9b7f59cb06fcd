//! What happened in an interval, one job at a time.

use std::collections::HashMap;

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

/// A thread was blocked on a fence.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub owner: u32,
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

impl Timeline {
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
        let waits = self.waits.iter_mut().flat_map(|wait| [&mut wait.start_ns, &mut wait.end_ns]);
        let vblanks = self.vblanks.iter_mut().map(|vblank| &mut vblank.time_ns);
        let marks = self.marks.iter_mut().map(|mark| &mut mark.monotonic_ns);
        for time in
            jobs.flatten().chain(waits).chain(vblanks).chain(marks).chain([&mut self.start_ns])
        {
            *time = time.saturating_add_signed(ns);
        }
    }
}
