//! Joining late frames into stutters. `otop why` reports each stutter as an episode.

use std::ops::Range;

use super::{Actor, Delay, Frame};
use crate::sample::Screen;

/// Late frames are one stutter if less than this passes between them.
const LONGEST_CALM_NS: u64 = 500_000_000;

/// A run of late frames on one screen that have the same cause and culprit.
#[derive(Clone, Debug)]
pub struct Stutter {
    pub screen: Screen,
    /// Who committed the frames.
    pub victim: Option<Actor>,
    /// From the last frame before the first late one, to the last late one.
    pub span: Range<u64>,
    pub dropped: u64,
    /// For how long the screen stood still when it should not have.
    pub lost_ns: u64,
    /// The longest time for which the screen stood still.
    pub worst: Range<u64>,
    /// Why the frame at the end of `worst` was late.
    pub delay: Delay,
}

/// Takes frames in the order in which they were shown, and gives stutters.
#[derive(Clone, Default)]
pub struct Stutters {
    /// The stutters that a later frame may still extend.
    open: Vec<Stutter>,
}

impl Stutters {
    /// Returns the stutter as it is so far, if the frame was late.
    pub fn add(&mut self, frame: &Frame) -> Option<&Stutter> {
        let new = Stutter::of(frame)?;
        match self.open.iter().position(|stutter| stutter.is_continued_by(&new)) {
            Some(index) => {
                self.open[index].extend(new);
                self.open.get(index)
            }
            None => {
                self.open.push(new);
                self.open.last()
            }
        }
    }

    /// Removes the stutters that are over at `now_ns`. A reader must call this now and then.
    pub fn take_ended(&mut self, now_ns: u64) -> Vec<Stutter> {
        let has_ended =
            |stutter: &mut Stutter| now_ns.saturating_sub(stutter.span.end) >= LONGEST_CALM_NS;
        self.open.extract_if(.., has_ended).collect()
    }
}

impl Stutter {
    fn of(frame: &Frame) -> Option<Self> {
        let delay = frame.delay.clone()?;
        let dropped = frame.dropped.unwrap_or(0);
        let period_ns = frame.screen.period_ns.unwrap_or(0);
        let lost_ns = if dropped > 0 { dropped.saturating_mul(period_ns) } else { delay.length_ns };
        // A screen that was at rest before did not freeze for all of its frame time.
        let frozen_ns = frame.frame_time_ns?.min(lost_ns.saturating_add(period_ns));
        let span = frame.shown_ns.saturating_sub(frozen_ns)..frame.shown_ns;
        Some(Self {
            screen: frame.screen.clone(),
            victim: frame.committer.clone(),
            worst: span.clone(),
            span,
            dropped,
            lost_ns,
            delay,
        })
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        self.screen == next.screen
            && self.delay.cause == next.delay.cause
            && self.delay.culprit == next.delay.culprit
            && next.span.start.saturating_sub(self.span.end) < LONGEST_CALM_NS
    }

    fn extend(&mut self, next: Self) {
        self.span.end = self.span.end.max(next.span.end);
        self.dropped = self.dropped.saturating_add(next.dropped);
        self.lost_ns = self.lost_ns.saturating_add(next.lost_ns);
        if next.worst_ns() > self.worst_ns() {
            self.worst = next.worst;
            self.delay = next.delay;
        }
    }

    pub fn worst_ns(&self) -> u64 {
        self.worst.end.saturating_sub(self.worst.start)
    }
}
