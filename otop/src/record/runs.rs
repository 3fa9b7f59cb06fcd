//! Puts the blocks of several runs of the recorder on one line of time.
//!
//! Runs from one boot share the monotonic clock, which says exactly how they lie to each other.
//! Where they overlap they show the same work, so only one of them is kept for that time. The
//! monotonic clock starts anew at a reboot, so the runs of each later boot are shifted to follow on.
//!
//! A header does not name its boot. But within a boot, the distance between the wall clock and the
//! monotonic clock is the same for all recorders at any moment. It changes only when the machine is
//! suspended or its clock is set. Two runs that ever saw the same distance "share a clock".

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::frame::{BLOCK_HEADER_SIZE, BlockHeader};
use super::shelf::Place;
use crate::sample::LATEST_TIME_NS;

const NS_PER_MS: i64 = 1_000_000;
/// A recorder reads the two clocks a moment apart, so equal distances may differ by this much.
const SAME_DISTANCE_MS: i64 = 100;

#[derive(Clone, Copy)]
pub struct StoredBlock {
    pub place: Place,
    pub header: BlockHeader,
    /// This is added to the block's times, so that they follow on from earlier boots.
    pub shift_ns: i64,
}

/// Blocks in the order of time, without overlap, and the totals of those that were left out.
#[derive(Default)]
pub struct Arrangement {
    pub blocks: Vec<StoredBlock>,
    /// The length of the blocks whose time another block has too.
    pub repeated_ns: u64,
    /// The size of the blocks whose times cannot be true.
    pub impossible_bytes: u64,
}

/// The blocks of one run of the recorder.
type Run = Vec<StoredBlock>;

impl StoredBlock {
    pub fn span(&self) -> Range<u64> {
        let start_ns = self.header.start_ns.saturating_add_signed(self.shift_ns);
        let end_ns = self.header.end_ns.saturating_add_signed(self.shift_ns);
        start_ns..end_ns
    }

    fn length_ns(&self) -> u64 {
        self.header.end_ns - self.header.start_ns
    }

    fn size(&self) -> u64 {
        BLOCK_HEADER_SIZE as u64 + u64::from(self.header.packed_size)
    }

    /// How far the wall clock is ahead of the monotonic clock. `None` without a wall clock.
    fn distance_of_clocks_ms(&self) -> Option<i64> {
        let BlockHeader { unix_ns, end_ns, .. } = self.header;
        (unix_ns > 0).then_some((unix_ns as i64 - end_ns as i64) / NS_PER_MS)
    }

    /// The `shift_ns` for a block with another clock that follows this one. The wall clock says how
    /// long the pause between the two was.
    fn shift_of_next(&self, next: &Self) -> i64 {
        let between_ends_ns = next.header.unix_ns.saturating_sub(self.header.unix_ns);
        let pause_ns = between_ends_ns.saturating_sub(next.length_ns());
        // The counters of two boots are unrelated. A gap of at least 1 ns keeps a reader from
        // subtracting one from the other.
        let shifted_start_ns = self.span().end + pause_ns.max(1);
        shifted_start_ns as i64 - next.header.start_ns as i64
    }
}

impl Arrangement {
    /// `blocks` are in the order of their files. Boots stay in that order, because a machine may
    /// well boot with a wrong wall clock.
    pub fn of(blocks: Vec<StoredBlock>) -> Self {
        let mut arrangement = Self::default();
        let mut runs = group_by_run(blocks);
        for run in &mut runs {
            arrangement.put_in_order(run);
        }
        for runs in group_by_clock(runs) {
            let blocks = arrangement.without_overlap(&runs);
            arrangement.append(blocks);
        }
        arrangement
    }

    /// A run's segments may have been joined in the wrong order, or more than once.
    fn put_in_order(&mut self, run: &mut Run) {
        run.sort_by_key(|block| (block.header.start_ns, block.header.end_ns));
        run.dedup_by(|block, previous| {
            if block.span() == previous.span() {
                self.repeated_ns = self.repeated_ns.saturating_add(block.length_ns());
                // A run that ends at once has its baseline and its closing block at one time.
                if block.header.is_last() {
                    *previous = *block;
                }
                return true;
            }
            let overlaps = block.header.start_ns < previous.header.end_ns;
            if overlaps {
                self.impossible_bytes += block.size();
            }
            overlaps
        });
    }

    /// Merges runs that share a clock. The run that was there first is followed up to its end or
    /// its next gap, and then another one takes over.
    fn without_overlap(&mut self, runs: &[Run]) -> Vec<StoredBlock> {
        let mut stretches: Vec<&[StoredBlock]> = Vec::new();
        for run in runs {
            stretches.extend(run.chunk_by(|block, next| block.span().end == next.span().start));
        }
        stretches.sort_by_key(|stretch| {
            let end_ns = stretch[stretch.len() - 1].header.end_ns;
            (stretch[0].header.start_ns, Reverse(end_ns))
        });

        let mut kept: Vec<StoredBlock> = Vec::new();
        for block in stretches.into_iter().flatten() {
            let covered_ns = kept.last().map_or(0, |last| last.header.end_ns);
            if block.header.start_ns >= covered_ns {
                kept.push(*block);
            } else {
                let shared_ns = block.header.end_ns.min(covered_ns) - block.header.start_ns;
                self.repeated_ns = self.repeated_ns.saturating_add(shared_ns);
            }
        }
        kept
    }

    /// Adds blocks that share a clock after those of other clocks.
    fn append(&mut self, blocks: Vec<StoredBlock>) {
        let shift_ns = match (self.blocks.last(), blocks.first()) {
            (Some(previous), Some(next)) => previous.shift_of_next(next),
            _ => 0,
        };
        for mut block in blocks {
            block.shift_ns = shift_ns;
            if block.span().end < LATEST_TIME_NS {
                self.blocks.push(block);
            } else {
                self.impossible_bytes += block.size();
            }
        }
    }
}

/// The runs come in the order of their first blocks.
fn group_by_run(blocks: Vec<StoredBlock>) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut indexes = HashMap::new();
    for block in blocks {
        let index = *indexes.entry(block.header.run).or_insert(runs.len());
        if index == runs.len() {
            runs.push(Run::new());
        }
        runs[index].push(block);
    }
    runs
}

/// The groups come in the order of their first runs.
fn group_by_clock(runs: Vec<Run>) -> Vec<Vec<Run>> {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Sighting {
        distance_ms: i64,
        run: usize,
    }

    let mut sightings = BTreeSet::new();
    for (run, blocks) in runs.iter().enumerate() {
        for distance_ms in blocks.iter().filter_map(StoredBlock::distance_of_clocks_ms) {
            sightings.insert(Sighting { distance_ms, run });
        }
    }

    // Each run points to an earlier run that shares its clock, or else to itself.
    let mut earlier: Vec<usize> = (0..runs.len()).collect();
    for (lower, higher) in sightings.iter().zip(sightings.iter().skip(1)) {
        if higher.distance_ms - lower.distance_ms <= SAME_DISTANCE_MS {
            let one = first_of_clock(&mut earlier, lower.run);
            let other = first_of_clock(&mut earlier, higher.run);
            earlier[one.max(other)] = one.min(other);
        }
    }

    let mut groups = vec![Vec::new(); runs.len()];
    for (index, run) in runs.into_iter().enumerate() {
        groups[first_of_clock(&mut earlier, index)].push(run);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// Follows the pointers to their end, and shortens the way for the next search.
fn first_of_clock(earlier: &mut [usize], mut run: usize) -> usize {
    while earlier[run] != run {
        earlier[run] = earlier[earlier[run]];
        run = earlier[run];
    }
    run
}
