//! The frames behind the overview's strips and the timeline's lanes for screens.

use std::ops::Range;
use std::sync::Arc;

use crate::model::frames::{Frame, FrameTracker};
use crate::model::timeline::ResolvedTimeline;
use crate::sample::{Screen, Text};

/// What the screens showed in one sample.
pub struct FramePiece {
    pub(crate) span: Range<u64>,
    /// The screens that were on, and whose devices pass the filter.
    pub(crate) screens: Vec<Screen>,
    /// The frames of those screens, in the order in which they were shown.
    pub(crate) frames: Vec<Frame>,
    pending: Vec<PendingFrame>,
}

/// A frame that was still on its way at the end of the sample.
struct PendingFrame {
    screen: ScreenId,
    committed_ns: u64,
}

/// Identifies a screen across changes of its mode.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScreenId {
    pub device: Text,
    pub label: Text,
}

impl FramePiece {
    /// The tracker must be given every sample, in order. Returns `None` if no screen was on.
    pub(crate) fn new(tracker: &mut FrameTracker, timeline: &ResolvedTimeline) -> Option<Self> {
        let mut frames = tracker.add(timeline);
        let mut screens = timeline.screens().to_vec();
        screens.retain(|screen| timeline.wants_screen(screen));
        if screens.is_empty() {
            return None;
        }
        frames.retain(|frame| screens.contains(&frame.screen));
        frames.sort_by_key(|frame| frame.shown_ns);
        frames.shrink_to_fit();
        let mut pending = Vec::new();
        for resolved in timeline.flips().filter(|resolved| resolved.flip.shown_ns.is_none()) {
            let screen = ScreenId::of(resolved.screen);
            pending.push(PendingFrame { screen, committed_ns: resolved.flip.committed_ns });
        }
        Some(Self { span: timeline.span(), screens, frames, pending })
    }

    /// The part of the sample in which a screen was at rest unless `frames` say otherwise. It ends
    /// where a frame that has not been shown yet was committed.
    pub(crate) fn settled_span(&self, id: &ScreenId) -> Range<u64> {
        let pending = self.pending.iter().filter(|frame| frame.screen == *id);
        let end_ns = pending.map(|frame| frame.committed_ns).fold(self.span.end, u64::min);
        self.span.start..end_ns
    }

    pub(crate) fn has(&self, id: &ScreenId) -> bool {
        self.screens.iter().any(|screen| id.is(screen))
    }
}

impl ScreenId {
    pub fn of(screen: &Screen) -> Self {
        Self { device: screen.device.clone(), label: screen.label() }
    }

    pub fn is(&self, screen: &Screen) -> bool {
        self.label == screen.label() && self.device == screen.device
    }

    /// This screen's frames, oldest first.
    pub fn frames_in<'a>(
        &self,
        pieces: &'a [Arc<FramePiece>],
    ) -> impl DoubleEndedIterator<Item = &'a Frame> {
        pieces.iter().flat_map(|piece| &piece.frames).filter(|frame| self.is(&frame.screen))
    }
}
