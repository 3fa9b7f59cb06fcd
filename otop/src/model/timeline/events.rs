//! Reading the events of a timeline that are not jobs: blocked threads, evictions and frames.

use std::ops::Range;

use super::{ResolvedOwner, ResolvedTimeline};
use crate::sample::{CpuReading, FenceId, FenceName, Flip, Screen, Text, Vblank, Wait};

/// A thread was blocked on a fence.
pub struct ResolvedWait<'a> {
    pub thread: &'a ResolvedOwner,
    /// The fence that it waited for, or `FenceId::default()` if that is not known.
    pub fence: FenceId,
    pub span: Range<u64>,
}

/// A buffer was moved out of a card's own memory.
pub struct ResolvedEviction<'a> {
    pub time_ns: u64,
    /// The process that needed the room.
    pub mover: &'a ResolvedOwner,
    pub device: Option<&'a Text>,
    pub buffer_owner: Option<&'a ResolvedOwner>,
}

/// A frame on its way to a screen.
pub struct ResolvedFlip<'a> {
    pub screen: &'a Screen,
    pub committer: &'a ResolvedOwner,
    pub flip: &'a Flip,
}

impl ResolvedTimeline {
    /// The waits of CPU threads that ended in the interval. For a job's wait, see `ResolvedJob`.
    pub fn waits(&self) -> impl Iterator<Item = ResolvedWait<'_>> {
        self.sample.timeline.waits.iter().map(|wait| self.resolve_wait(wait))
    }

    /// The waits of CPU threads that were still blocked when the interval ended. Their spans stop
    /// at the end of the interval.
    pub fn open_waits(&self) -> impl Iterator<Item = ResolvedWait<'_>> {
        self.sample.timeline.open_waits.iter().map(|wait| self.resolve_wait(wait))
    }

    fn resolve_wait(&self, wait: &Wait) -> ResolvedWait<'_> {
        let thread = self.owners.as_submitted(wait.owner);
        ResolvedWait { thread, fence: wait.fence, span: wait.start_ns..wait.end_ns }
    }

    pub fn evictions(&self) -> impl Iterator<Item = ResolvedEviction<'_>> {
        self.sample.timeline.evictions.iter().map(|eviction| ResolvedEviction {
            time_ns: eviction.time_ns,
            mover: self.owners.as_submitted(eviction.owner),
            device: eviction.device.as_ref(),
            buffer_owner: self.owner_of_buffer_evicted_at(eviction.time_ns),
        })
    }

    fn owner_of_buffer_evicted_at(&self, time_ns: u64) -> Option<&ResolvedOwner> {
        let buffers = &self.sample.timeline.evicted_buffers;
        let index = buffers.binary_search_by_key(&time_ns, |buffer| buffer.time_ns).ok()?;
        Some(self.owners.as_submitted(buffers[index].owner))
    }

    pub fn vblanks(&self) -> &[Vblank] {
        &self.sample.timeline.vblanks
    }

    /// Whether there is a screen, and its frames were followed.
    pub fn has_frames(&self) -> bool {
        self.sample.coverage.frames && !self.screens().is_empty()
    }

    /// The screens that are known to be on.
    pub fn screens(&self) -> &[Screen] {
        &self.sample.timeline.screens
    }

    /// The frames that were shown in the interval, in that order, and then those still on their way.
    pub fn flips(&self) -> impl Iterator<Item = ResolvedFlip<'_>> {
        self.sample.timeline.flips.iter().map(|flip| ResolvedFlip {
            screen: &self.screens()[flip.screen as usize],
            committer: self.owners.as_submitted(flip.owner),
            flip,
        })
    }

    /// The CPU scheduler's totals, each with the process that its thread belongs to.
    pub fn cpu_readings(&self) -> impl Iterator<Item = (&ResolvedOwner, &CpuReading)> {
        let readings = self.sample.timeline.cpu_readings.iter();
        readings.map(|reading| (self.owners.as_submitted(reading.owner), reading))
    }

    /// The foreign fences that jobs depend on, each with the time of its signal if that has come.
    pub fn foreign_signals(&self) -> impl Iterator<Item = (FenceId, Option<u64>)> {
        self.sample.timeline.signals.iter().map(|signal| (signal.fence, signal.time_ns))
    }

    /// The kernel's name for a foreign fence. All fences of one context have the same name.
    pub fn fence_name(&self, fence: FenceId) -> Option<&FenceName> {
        let names = &self.sample.timeline.fence_names;
        let index = names.binary_search_by_key(&fence.context, |name| name.context).ok()?;
        Some(&names[index])
    }
}
