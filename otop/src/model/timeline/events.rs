//! Reading the events of a timeline that are not jobs: blocked threads, evictions and vblanks.

use std::ops::Range;

use super::{ResolvedOwner, ResolvedTimeline};
use crate::sample::{FenceId, FenceName, Text, Vblank, Wait};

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
        })
    }

    pub fn vblanks(&self) -> &[Vblank] {
        &self.sample.timeline.vblanks
    }

    /// The kernel's name for a foreign fence. All fences of one context have the same name.
    pub fn fence_name(&self, fence: FenceId) -> Option<&FenceName> {
        let names = &self.sample.timeline.fence_names;
        let index = names.binary_search_by_key(&fence.context, |name| name.context).ok()?;
        Some(&names[index])
    }
}
