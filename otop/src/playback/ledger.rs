//! Goes through a recording block by block, and keeps the running totals.
//!
//! A process's time and energy so far must be the same whether a reader played up to a place, in
//! slices of any length, or jumped there. So they never come from the slices. They come from a
//! second model, which sees every block from the start, as it would have live.
//!
//! Going back would mean starting again, so the ledger saves copies of its state on the way. These
//! checkpoints are dense near where it stands, and sparse far from there.

use std::time::Instant;

use super::Recording;
use super::totals::Totals;
use crate::model::{Model, Process, Slice, Snapshot};
use crate::sample::Sample;

const LEAST_BLOCKS_BETWEEN_CHECKPOINTS: usize = 32;
/// Checkpoints with many rows are made less often, so that about this many rows are copied for each
/// block.
const ROWS_COPIED_PER_BLOCK: usize = 8;
/// All checkpoints together have about this many rows, within the limits on their number.
const MOST_SAVED_ROWS: usize = 32_000;
const FEWEST_CHECKPOINTS: usize = 4;
const MOST_CHECKPOINTS: usize = 64;

#[derive(Default)]
pub struct Ledger {
    state: State,
    /// In the order of their blocks. None of them has skipped any.
    checkpoints: Vec<State>,
}

#[derive(Clone, Default)]
struct State {
    /// The index of the first block that has not been added.
    next_block: usize,
    /// It began in the middle of the recording, so its totals mean nothing.
    has_skipped: bool,
    model: Model,
    /// The time up to which the model has seen the counters.
    end_ns: Option<u64>,
    totals: Totals,
}

impl Ledger {
    /// Whether the totals cover all blocks so far.
    pub fn is_complete(&self) -> bool {
        !self.state.has_skipped
    }

    /// Goes to the start of a block. If the ledger has skipped blocks, going on does not mend that.
    pub fn go_to(&mut self, recording: &Recording, index: usize) {
        if self.state.has_skipped && self.state.next_block <= index {
            self.add_blocks_before(recording, index, None);
        } else {
            self.catch_up(recording, index, None);
        }
    }

    /// Goes to the start of a block, by way of all blocks before it. If the deadline comes first, it
    /// skips the rest of them, and the next call goes on from where this one gave up.
    pub fn catch_up(&mut self, recording: &Recording, index: usize, deadline: Option<Instant>) {
        let usable = self.checkpoints.partition_point(|saved| saved.next_block <= index);
        let nearest = self.checkpoints[..usable].last();
        let useful_blocks = nearest.map_or(0, |saved| saved.next_block)..=index;
        if self.state.has_skipped || !useful_blocks.contains(&self.state.next_block) {
            self.state = nearest.cloned().unwrap_or_default();
        }
        self.add_blocks_before(recording, index, deadline);
        if self.state.next_block < index {
            self.save_checkpoint();
            // The block before has the counters' starting values.
            self.state = State { next_block: index - 1, has_skipped: true, ..State::default() };
            self.add_blocks_before(recording, index, None);
        }
    }

    /// Adds at least one block if there is any to add, so that repeated calls get there.
    fn add_blocks_before(&mut self, recording: &Recording, end: usize, deadline: Option<Instant>) {
        for index in self.state.next_block..end {
            if let Some(block) = recording.block(index) {
                self.add_block(&block, Slice::of_block(&block, block.span().end));
            } else {
                self.pass_block();
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
        }
    }

    /// Adds the next block, given the slice of all of it. Returns its snapshot, unless it covers no
    /// time.
    pub fn add_block(&mut self, block: &Sample, whole: Slice) -> Option<Snapshot> {
        let snapshot = self.state.add(block, whole);
        self.pass_block();
        snapshot
    }

    /// Goes past the next block. For a damaged one, there is nothing else to do.
    pub fn pass_block(&mut self) {
        self.state.next_block += 1;
        if self.is_checkpoint_due() {
            self.save_checkpoint();
        }
    }

    /// The snapshot of the next block from its start up to a time. The ledger stays where it is.
    pub fn preview(&self, block: &Sample, end_ns: u64) -> Snapshot {
        let mut model =
            if self.state.leads_to(block) { self.state.model.clone() } else { model_before(block) };
        model.update(Slice::of_block(block, end_ns).finish())
    }

    /// The totals so far of these rows.
    pub fn totals_of(&self, rows: &[Process]) -> Totals {
        self.state.totals.only(rows)
    }

    fn is_checkpoint_due(&self) -> bool {
        let here = self.state.next_block;
        let earlier = self.checkpoints.partition_point(|saved| saved.next_block <= here);
        let latest = self.checkpoints[..earlier].last().map_or(0, |saved| saved.next_block);
        let for_size = self.state.totals.row_count() / ROWS_COPIED_PER_BLOCK;
        self.is_complete() && here - latest >= for_size.max(LEAST_BLOCKS_BETWEEN_CHECKPOINTS)
    }

    fn save_checkpoint(&mut self) {
        let here = self.state.next_block;
        if let Err(place) = self.checkpoints.binary_search_by_key(&here, |saved| saved.next_block) {
            self.checkpoints.insert(place, self.state.clone());
        }
        let affordable = MOST_SAVED_ROWS / self.state.totals.row_count().max(1);
        while self.checkpoints.len() > affordable.clamp(FEWEST_CHECKPOINTS, MOST_CHECKPOINTS) {
            self.checkpoints.remove(self.least_useful_checkpoint());
        }
    }

    /// The one whose neighbours are closest, for its distance from here. It is never the last one,
    /// or one that is right here.
    fn least_useful_checkpoint(&self) -> usize {
        let mut least_useful = 0;
        let mut least_use = f64::INFINITY;
        let mut previous_block = 0;
        for (index, [saved, next]) in self.checkpoints.array_windows().enumerate() {
            let distance = saved.next_block.abs_diff(self.state.next_block);
            let usefulness = (next.next_block - previous_block) as f64 / distance as f64;
            if usefulness < least_use {
                least_useful = index;
                least_use = usefulness;
            }
            previous_block = saved.next_block;
        }
        least_useful
    }
}

impl State {
    /// Whether the model has the counters as they were at the block's start.
    fn leads_to(&self, block: &Sample) -> bool {
        self.end_ns == Some(block.span().start)
    }

    fn add(&mut self, block: &Sample, whole: Slice) -> Option<Snapshot> {
        let span = block.span();
        if !self.leads_to(block) {
            // What the counters rose by in a gap, or across a reboot, belongs to no block.
            self.model = if span.is_empty() { Model::default() } else { model_before(block) };
        } else if span.is_empty() {
            // The first block of a segment repeats the counters of the one before.
            return None;
        }
        let snapshot = self.model.update(whole.finish());
        self.totals.add_block(&snapshot);
        self.end_ns = Some(span.end);
        if span.is_empty() { None } else { Some(snapshot) }
    }
}

/// A model that stands at the start of a block, and knows nothing from before.
fn model_before(block: &Sample) -> Model {
    let mut model = Model::default();
    model.update(Slice::of_block(block, block.span().start).finish());
    model
}
