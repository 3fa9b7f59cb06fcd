//! Follows each screen's commits to their flips, from one timeline to the next.
//!
//! A flip that otop misses would look like a dropped frame, so every such case counts as lost.

use std::collections::BTreeMap;

use otop_common::frames::{
    FlipSeen, Mode, PlaneCommitted, PlaneFence, ScreenCommitted, ScreenKey, ScreenSeen,
};

use super::commit::Commit;
use super::places::Places;
use crate::sample::{FenceId, Indexer, Screen, Timeline};
use crate::source::ebpf::text;

/// The kernel has at most two commits on their way to a screen. A third can seem to be, because a
/// flip's time may lie a little ahead. Any more have had their flips missed.
const MOST_UNSHOWN: usize = 3;
/// A screen is described at every tick. It counts as gone when that has not happened for this many
/// ticks and for this long, as when its card is unplugged.
const GONE_AFTER_TICKS: u32 = 3;
const GONE_AFTER_NS: u64 = 2_000_000_000;
const DRM_MODE_FLAG_INTERLACE: u32 = 1 << 4;
const DRM_MODE_FLAG_DBLSCAN: u32 = 1 << 5;

#[derive(Default)]
pub struct Frames {
    screens: BTreeMap<ScreenKey, ScreenState>,
    /// The frames that have been shown in this interval.
    shown: Vec<Commit>,
    /// The frames that could not be followed to their flips, since `take_lost` was called.
    lost: u64,
    /// How often a commit has shown that the one before it was missed.
    breaks: u64,
    /// How many missed commits `take_lost` has reported.
    reported_misses: u64,
}

struct ScreenState {
    screen: Screen,
    is_on: bool,
    seen_ns: u64,
    ticks_unseen: u32,
    /// The address of the state that its latest commit left, if there has been one.
    state: Option<u64>,
    /// The commits on their way, oldest first.
    unshown: Vec<Commit>,
}

impl Frames {
    /// Forgets the screens and their commits, as is needed when their probes have been away.
    pub fn reset(&mut self) {
        self.screens.clear();
        self.shown.clear();
    }

    pub fn add_screen(&mut self, time_ns: u64, seen: &ScreenSeen) {
        let name = text(&seen.connector);
        let screen = Screen {
            device: text(&seen.device),
            crtc: seen.screen.crtc,
            name: if name.is_empty() { None } else { Some(name) },
            period_ns: period_ns(&seen.mode),
        };
        let known = self.screens.entry(seen.screen).or_insert_with(|| ScreenState {
            screen: screen.clone(),
            is_on: true,
            seen_ns: time_ns,
            ticks_unseen: 0,
            state: None,
            unshown: Vec::new(),
        });
        let name = screen.name.clone().or(known.screen.name.take());
        known.screen = Screen { name, ..screen };
        known.seen_ns = time_ns;
        known.ticks_unseen = 0;
    }

    pub fn add_commit(&mut self, time_ns: u64, committed: &ScreenCommitted) {
        let is_on = committed.is_on != 0;
        let Some(known) = self.screens.get_mut(&committed.screen) else {
            self.lost += u64::from(is_on);
            return;
        };
        if known.state.is_some_and(|state| state != committed.old_state) {
            // A signal can interrupt a commit after the probe has seen it. The compositor then
            // makes it again, from the same state.
            let was_interrupted =
                |latest: &mut Commit| latest.message.old_state == committed.old_state;
            if known.unshown.pop_if(was_interrupted).is_none() {
                self.breaks += 1;
            }
        }
        known.state = Some(committed.new_state);
        known.is_on = is_on;
        if !is_on {
            // The controller may drive another connector next time.
            known.screen.name = None;
        }
        // The kernel reports the end of every commit, except a move of the pointer by the old ioctl.
        if is_on && committed.event != 0 {
            known.unshown.push(Commit::new(known.screen.clone(), time_ns, *committed));
        }
        if known.unshown.len() > MOST_UNSHOWN {
            known.unshown.remove(0);
            self.lost += 1;
        }
    }

    pub fn add_plane(&mut self, time_ns: u64, plane: &PlaneCommitted) {
        if let Some(commit) = self.commit_at(time_ns, plane.screen) {
            commit.add_plane(plane);
        }
    }

    pub fn add_fence(&mut self, time_ns: u64, fence: &PlaneFence) {
        if let Some(commit) = self.commit_at(time_ns, fence.screen) {
            commit.add_fence(fence);
        }
    }

    fn commit_at(&mut self, time_ns: u64, screen: ScreenKey) -> Option<&mut Commit> {
        let latest = self.screens.get_mut(&screen)?.unshown.last_mut()?;
        (latest.committed_ns == time_ns).then_some(latest)
    }

    pub fn add_signal(&mut self, time_ns: u64, fence: FenceId) {
        for commit in self.screens.values_mut().flat_map(|known| &mut known.unshown) {
            commit.add_signal(time_ns, fence);
        }
    }

    pub fn add_flip(&mut self, flip: &FlipSeen) {
        let Some(known) = self.screens.get_mut(&flip.screen) else { return };
        // The kernel reuses an event's memory. If two commits have the same address there, the
        // flip is that of the later one unless it was reported before that one was made.
        let is_its_commit = |commit: &Commit| {
            commit.message.event == flip.event && commit.committed_ns <= flip.reported_ns
        };
        let Some(index) = known.unshown.iter().rposition(is_its_commit) else { return };
        let mut commit = known.unshown.remove(index);
        // A screen shows its commits in order, so the flips of any earlier ones were missed.
        self.lost += known.unshown.drain(..index).filter(Commit::is_frame).count() as u64;
        if commit.is_frame() {
            commit.show(flip);
            self.shown.push(commit);
        }
    }

    /// Puts the screens and the frames of the interval into its timeline.
    pub fn end_interval(&mut self, end_ns: u64, places: &mut Places, timeline: &mut Timeline) {
        self.screens.retain(|_, known| known.is_on && !known.is_gone(end_ns));
        let mut screens = Indexer::default();
        for known in self.screens.values_mut() {
            screens.place(known.screen.clone());
            known.ticks_unseen += 1;
        }
        let mut shown = std::mem::take(&mut self.shown);
        shown.sort_by_key(|commit| commit.shown.map(|shown| shown.time_ns));
        let unshown = self.screens.values().flat_map(|known| &known.unshown);
        for commit in shown.iter().chain(unshown.filter(|commit| commit.is_frame())) {
            let mut screen = commit.screen.clone();
            // The name of a screen that has just come on is learnt only at the tick.
            if screen.name.is_none()
                && let Some(known) = self.screens.get(&commit.message.screen)
            {
                screen.name = known.screen.name.clone();
            }
            let screen = screens.place(screen);
            let owner = places.of_process(&commit.message.process);
            timeline.flips.push(commit.to_flip(screen, owner));
        }
        timeline.screens = screens.list;
    }

    /// Returns how many frames have been lost since the previous call.
    ///
    /// `skipped_commits` is the kernel's running count of the times that it skipped the probe on
    /// commits. Older kernels do not keep it. The breaks show the same misses, but not always.
    pub fn take_lost(&mut self, skipped_commits: u64) -> u64 {
        let misses = skipped_commits.max(self.breaks).max(self.reported_misses);
        let new_misses = misses - std::mem::replace(&mut self.reported_misses, misses);
        std::mem::take(&mut self.lost) + new_misses
    }
}

impl ScreenState {
    fn is_gone(&self, now_ns: u64) -> bool {
        self.ticks_unseen >= GONE_AFTER_TICKS && now_ns.saturating_sub(self.seen_ns) > GONE_AFTER_NS
    }
}

/// The time from one vblank to the next, as the kernel's `drm_mode_vrefresh` works it out.
fn period_ns(mode: &Mode) -> Option<u64> {
    const NS_PER_MILLISECOND: u64 = 1_000_000;
    let mut pixels = u64::from(mode.total_width) * u64::from(mode.total_height);
    if mode.flags & DRM_MODE_FLAG_INTERLACE != 0 {
        pixels /= 2;
    }
    if mode.flags & DRM_MODE_FLAG_DBLSCAN != 0 {
        pixels *= 2;
    }
    let period_ns = (pixels * NS_PER_MILLISECOND).checked_div(mode.clock_khz.into())?;
    if period_ns == 0 { None } else { Some(period_ns) }
}

#[cfg(test)]
mod tests;
