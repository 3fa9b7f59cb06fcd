//! The model of single jobs.
//!
//! A sample's raw [`Timeline`](crate::sample::Timeline) holds what the kernel reported, and
//! the meaning of that depends on the driver. This module works the meaning out once: each
//! ring's engine and scheduling, each job's owner, wait and execution, and whether the user
//! asked about them. `why`, the TUI, the exports, the metrics and the flight recorder all
//! read the result.
//!
//! A "foreign fence" is a fence that belongs to none of the timeline's jobs, such as a display's.

mod events;
mod evidence;
mod jobs;
mod owners;
mod rings;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use events::{ResolvedEviction, ResolvedWait};
pub use evidence::{Evidence, FileExtent, Quality, Stretch};
use foldhash::HashMap;
pub use jobs::{Blocker, Period, ResolvedJob};
use owners::Owners;
pub use owners::ResolvedOwner;
pub use rings::{ResolvedRing, resolve_rings};

use super::Filter;
use crate::sample::{ContextReading, DeviceReading, FenceId, Sample, Screen, Text, job_ids};

/// One sample's rings, owners and jobs, with their meaning worked out.
pub struct ResolvedTimeline {
    sample: Arc<Sample>,
    rings: Vec<ResolvedRing>,
    owners: Owners,
    /// For each of the sample's devices, whether the filter lets it through.
    wanted_devices: Vec<bool>,
    /// The same for each of the sample's contexts.
    wanted_contexts: Vec<bool>,
    /// The devices whose screens the filter keeps out.
    unwanted_screens: Vec<Text>,
    /// Most readers never look up a fence, so this is built on first use.
    fences: OnceLock<Fences>,
}

/// The tables for looking up a fence.
struct Fences {
    /// The index of each job, by the fence of its end.
    jobs: HashMap<FenceId, usize>,
    /// When each foreign fence was signalled, or `None` if it has not been yet.
    foreign: HashMap<FenceId, Option<u64>>,
}

impl ResolvedTimeline {
    /// Resolves a sample. The filter only sets `is_wanted` on rings and owners. It removes nothing,
    /// because an unwanted job can still be in the way of a wanted one.
    pub fn new(sample: Arc<Sample>, filter: &Filter) -> Self {
        let records = super::by_device(&sample);
        let is_wanted =
            |device: &DeviceReading| filter.wants_records(&device.id, &records[&device.id]);
        // A display controller that is no GPU is not among the sample's devices.
        let has_wanted_screens =
            |id: &Text| match sample.devices.iter().find(|device| device.id == *id) {
                Some(device) => is_wanted(device),
                None => filter.wants_device(id, None, None),
            };
        let is_wanted_context = |context: &ContextReading| {
            let process = sample.processes.iter().find(|process| process.id == context.process);
            let uid = process.and_then(|process| process.uid);
            filter.wants_process(Some(context.process.pid), uid)
                && records[&context.device].reading.is_some_and(is_wanted)
        };
        let screen_devices = sample.timeline.screens.iter().map(|screen| screen.device.clone());
        Self {
            unwanted_screens: screen_devices.filter(|id| !has_wanted_screens(id)).collect(),
            rings: resolve_rings(&sample, filter),
            owners: Owners::new(&sample, filter),
            wanted_devices: sample.devices.iter().map(is_wanted).collect(),
            wanted_contexts: sample.contexts.iter().map(is_wanted_context).collect(),
            fences: OnceLock::new(),
            sample: sample.clone(),
        }
    }

    /// The raw sample, for data that needs no resolving: sensors, marks and the wall clock.
    pub fn sample(&self) -> &Arc<Sample> {
        &self.sample
    }

    pub fn span(&self) -> Range<u64> {
        self.sample.span()
    }

    /// It is false for a trace that shows jobs but not their ends. No wait or execution is known
    /// then.
    pub fn has_job_ends(&self) -> bool {
        !self.sample.coverage.untimed
    }

    pub fn wanted_devices(&self) -> impl Iterator<Item = &DeviceReading> {
        let devices = self.sample.devices.iter().zip(&self.wanted_devices);
        devices.filter_map(|(device, is_wanted)| is_wanted.then_some(device))
    }

    pub fn wanted_contexts(&self) -> impl Iterator<Item = &ContextReading> {
        let contexts = self.sample.contexts.iter().zip(&self.wanted_contexts);
        contexts.filter_map(|(context, is_wanted)| is_wanted.then_some(context))
    }

    /// Whether the filter lets the device of one of the timeline's screens through.
    pub fn wants_screen(&self, screen: &Screen) -> bool {
        !self.unwanted_screens.contains(&screen.device)
    }

    pub fn rings(&self) -> &[ResolvedRing] {
        &self.rings
    }

    pub fn rings_of<'a>(&'a self, device: &'a Text) -> impl Iterator<Item = &'a ResolvedRing> {
        self.rings.iter().filter(move |ring| ring.key.device == *device)
    }

    /// Everyone who queued a job, waited for a fence or caused an eviction. Each is at the position
    /// that its `index` gives.
    pub fn submitters(&self) -> &[ResolvedOwner] {
        self.owners.all_as_submitted()
    }

    /// The jobs that ended in the interval, in that order, and then those still in flight.
    pub fn jobs(&self) -> impl ExactSizeIterator<Item = ResolvedJob<'_>> {
        (0..self.sample.timeline.jobs.len()).map(|index| self.job(index))
    }

    /// The jobs that no later sample repeats, for readers that must see each job exactly once.
    ///
    /// A job in flight appears again in the next sample, so it is normally left out. Set `is_last`
    /// to include it when a gap or the end of the recording follows this sample.
    pub fn final_jobs(&self, is_last: bool) -> impl Iterator<Item = ResolvedJob<'_>> {
        self.jobs().filter(move |job| is_last || job.done_ns().is_some())
    }

    pub fn job(&self, index: usize) -> ResolvedJob<'_> {
        ResolvedJob::new(self, index)
    }

    /// The job that a fence belongs to. A job has two fences, one for its hand-over and one for its
    /// end, and either finds it.
    pub fn job_of(&self, fence: FenceId) -> Option<ResolvedJob<'_>> {
        // The default stands for a fence that is not known.
        if fence == FenceId::default() {
            return None;
        }
        let index = job_ids(fence).iter().find_map(|id| self.fences().jobs.get(id))?;
        Some(self.job(*index))
    }

    fn fences(&self) -> &Fences {
        self.fences.get_or_init(|| {
            let raw = &self.sample.timeline;
            Fences {
                jobs: raw.jobs.iter().enumerate().map(|(index, job)| (job.id, index)).collect(),
                foreign: raw.signals.iter().map(|signal| (signal.fence, signal.time_ns)).collect(),
            }
        })
    }
}
