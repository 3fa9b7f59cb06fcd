//! Keeps the frames of the last seconds before a replay's position.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::FramePiece;
use crate::model::Filter;
use crate::model::frames::FrameTracker;
use crate::model::timeline::ResolvedTimeline;
use crate::playback::Recording;

#[derive(Default)]
pub struct ReplayedFrames {
    tracker: FrameTracker,
    /// The indexes of the blocks that the tracker has seen, and whose pieces are kept.
    read: Range<usize>,
    /// The pieces by the index of their block. A block without a screen has none.
    pieces: BTreeMap<usize, Arc<FramePiece>>,
}

impl ReplayedFrames {
    /// Returns the pieces of the blocks that touch a span, oldest first. While the replay moves
    /// forward, each block is read only once.
    pub fn load(
        &mut self,
        recording: &Recording,
        span: &Range<u64>,
        filter: &Filter,
    ) -> Vec<Arc<FramePiece>> {
        let wanted = recording.blocks_in(span);
        if !self.read.contains(&wanted.start) {
            *self = Self { read: wanted.start..wanted.start, ..Self::default() };
        }
        for index in self.read.end..wanted.end {
            let Some(block) = recording.block(index) else { continue };
            let timeline = ResolvedTimeline::new(block, filter);
            if let Some(piece) = FramePiece::new(&mut self.tracker, &timeline) {
                self.pieces.insert(index, Arc::new(piece));
            }
        }
        self.read = wanted.start..wanted.end.max(self.read.end);
        self.pieces = self.pieces.split_off(&wanted.start);
        self.pieces.range(..wanted.end).map(|(_, piece)| piece.clone()).collect()
    }
}
