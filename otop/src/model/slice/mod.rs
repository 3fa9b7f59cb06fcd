//! Builds one sample for any span of time from a recording. Such a sample is a slice.
//!
//! A recording is a series of blocks. Each block is a recorded sample that has single jobs and no
//! totals. A slice sums the jobs into the totals that the probes would have given, so that the
//! model can treat a file like a live machine.
//!
//! The caller makes a [`Slice`] for a span, adds each block that overlaps the span, and finishes
//! it. The span may begin or end in the middle of a block. It is then said to cut that block.

mod jobs;
pub(super) mod overlap;
mod readings;

use std::ops::Range;
use std::time::Duration;

use jobs::JobSums;
use readings::Readings;

use crate::sample::Sample;

/// A slice keeps no more than this many notes from the blocks before its last.
const MOST_EARLIER_NOTES: usize = 16;

/// Merges the blocks that a span of time touches into one sample.
#[doc(hidden)]
pub struct Slice {
    span: Range<u64>,
    /// How much of the span the blocks so far cover.
    covered_ns: u64,
    /// The sample so far, without `jobs` and `readings`. `None` until the first block.
    merged: Option<Sample>,
    jobs: JobSums,
    readings: Readings,
}

/// The part of a block that lies in a slice.
struct BlockPart {
    /// The overlap of the block's span and the slice's span.
    span: Range<u64>,
    block_span: Range<u64>,
    /// No later block adds to the slice.
    ends_slice: bool,
}

impl BlockPart {
    fn new(block: &Sample, slice_span: &Range<u64>) -> Self {
        let block_span = block.span();
        let span = block_span.start.max(slice_span.start)..block_span.end.min(slice_span.end);
        Self { ends_slice: span.end == slice_span.end, span, block_span }
    }

    fn length_ns(&self) -> u64 {
        self.span.end.saturating_sub(self.span.start)
    }

    fn is_empty(&self) -> bool {
        self.span.is_empty()
    }

    fn is_whole_block(&self) -> bool {
        self.span == self.block_span
    }

    /// Whether the part ends where the block does. A block's counters were read at its end, so only
    /// such a part may use them.
    fn reaches_block_end(&self) -> bool {
        self.span.end == self.block_span.end
    }

    /// Whether the part includes the last moment of the block.
    ///
    /// Some records of a block have no time of their own. They go to the part with the last moment,
    /// so that exactly one of several adjacent slices gets them.
    fn has_last_moment(&self) -> bool {
        self.reaches_block_end() && !self.is_empty()
    }

    /// The time at which an event counts. An event may reach the recorder just after its block was
    /// closed. It is then stored in the next block, and counts at the start of that block.
    fn time_in_block(&self, event_ns: u64) -> u64 {
        event_ns.max(self.block_span.start)
    }

    fn has_event_at(&self, event_ns: u64) -> bool {
        self.span.contains(&self.time_in_block(event_ns))
    }
}

impl Slice {
    /// `span` is in nanoseconds on the monotonic clock.
    pub fn new(span: Range<u64>) -> Self {
        Self {
            span,
            covered_ns: 0,
            merged: None,
            jobs: JobSums::default(),
            readings: Readings::default(),
        }
    }

    /// Adds the part of a block that lies in the span. Blocks must come in the order of time.
    pub fn add(&mut self, block: &Sample) {
        let part = BlockPart::new(block, &self.span);
        self.jobs.add(block, &part);
        self.add_all_but_jobs(block, &part);
    }

    /// Does the same as [`add`](Self::add), and also returns the slice of the whole block by itself.
    /// Where it can, it sums the block's jobs only once for both.
    pub(crate) fn add_and_copy(&mut self, block: &Sample) -> Self {
        let whole = Self::of_block(block, block.span().end);
        let part = BlockPart::new(block, &self.span);
        if part.is_whole_block() {
            self.jobs.add_sums(&whole.jobs, &part);
        } else {
            self.jobs.add(block, &part);
        }
        self.add_all_but_jobs(block, &part);
        whole
    }

    /// The slice of one block from its start up to a time.
    pub(crate) fn of_block(block: &Sample, end_ns: u64) -> Self {
        let mut slice = Self::new(block.span().start..end_ns);
        slice.add(block);
        slice
    }

    /// Sums a live sample's jobs into totals. The probes must not have counted those jobs too.
    pub(crate) fn replace_jobs_by_totals(sample: &mut Sample) {
        let mut sums = JobSums::default();
        sums.add(sample, &BlockPart::new(sample, &sample.span()));
        sums.write_to(sample);
        sample.timeline.jobs = Vec::new();
    }

    fn add_all_but_jobs(&mut self, block: &Sample, part: &BlockPart) {
        self.covered_ns += part.length_ns();
        self.readings.add(block, part);
        let merged = self
            .merged
            .get_or_insert_with(|| Sample { coverage: block.coverage, ..Sample::default() });
        merge_state(merged, block, part);
        merge_events(merged, block, part);
    }

    /// Returns the sample for the whole span.
    pub fn finish(self) -> Sample {
        let mut sample = self.merged.unwrap_or_default();
        sample.monotonic_ns = self.span.end;
        sample.missing_ns = (self.span.end - self.span.start).saturating_sub(self.covered_ns);
        self.jobs.write_to(&mut sample);
        self.readings.write_to(&mut sample, self.covered_ns);
        sample
    }
}

/// Merges what describes the machine and not events. The latest block gives the wall clock.
fn merge_state(merged: &mut Sample, block: &Sample, part: &BlockPart) {
    let until_block_end = Duration::from_nanos(part.block_span.end - part.span.end);
    merged.time = block.time.and_then(|time| time.checked_sub(until_block_end));
    // An earlier block's note may be what explains a figure that the whole slice lacks.
    merged.notes.truncate(MOST_EARLIER_NOTES);
    merged.notes.retain(|note| !block.notes.contains(note));
    merged.notes.extend_from_slice(&block.notes);
    for traced in &block.traced_processes {
        if !merged.traced_processes.contains(traced) {
            merged.traced_processes.push(*traced);
        }
    }
    merged.coverage = merged.coverage.and(block.coverage);
    // Calls are counted for a whole block, and nothing says how many fell into a part of it.
    merged.coverage.calls &= part.is_whole_block();
}

/// Adds the block's device events, its count of lost events, and the user's marks.
fn merge_events(merged: &mut Sample, block: &Sample, part: &BlockPart) {
    if part.has_last_moment() {
        merged.events.extend_from_slice(&block.events);
        merged.lost_events = merged.lost_events.saturating_add(block.lost_events);
    } else if !part.is_empty() && block.lost_events > 0 {
        merged.notes.push("events were lost around this time".into());
    }
    for mark in &block.timeline.marks {
        if part.has_event_at(mark.monotonic_ns) {
            merged.timeline.marks.push(mark.clone());
        }
    }
}
