//! Playing a recording as snapshots.
//!
//! A recording consists of blocks, each of which is one recorded sample. A slice is the span of
//! time that one snapshot covers, and may be shorter or longer than a block. The reader merges the
//! blocks that a slice touches into one sample, and gives that sample to the model.

use std::ops::Range;
use std::sync::Arc;

use super::Recording;
use crate::model::timeline::{Evidence, Quality, Stretch};
use crate::model::{Model, Slice, Snapshot};
use crate::sample::{Sample, Text};
use crate::text::duration;

/// The end of a slice may move by a tenth of the slice's length to meet the end of a block. That is
/// worth it because the drivers' counters were read only at the ends of blocks.
const SNAP_DIVISOR: u64 = 10;

/// Plays a [`Recording`] as [`Snapshot`]s of any length.
///
/// All its times are nanoseconds on the monotonic clock, like those of [`Recording::span`].
///
/// ```
/// use otop::playback::Reader;
///
/// # let recording = otop::playback::Recording::from_bytes(otop::playback::DEMO)?;
/// const SECOND_NS: u64 = 1_000_000_000;
/// let start_ns = recording.span().start;
/// let mut reader = Reader::new(recording);
/// reader.seek(start_ns + 60 * SECOND_NS);
/// while let Some(snapshot) = reader.next(Some(SECOND_NS)) {
///     println!("{:?} % busy", snapshot.devices[0].busy_percent);
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Reader {
    /// The recording that it plays.
    pub recording: Recording,
    position_ns: u64,
    model: Model,
    /// The block that was read last. Without it, slices that are shorter than a block would unpack
    /// the same block again and again.
    cached: Option<CachedBlock>,
    /// The notes about missing time that the next snapshot will carry.
    pending_notes: Vec<Text>,
}

struct CachedBlock {
    index: usize,
    /// `None` if the block is damaged.
    sample: Option<Arc<Sample>>,
}

impl Reader {
    /// Makes a reader that stands at the start of the recording.
    pub fn new(recording: Recording) -> Self {
        let start_ns = recording.span().start;
        let mut reader = Self {
            recording,
            position_ns: 0,
            model: Model::default(),
            cached: None,
            pending_notes: Vec::new(),
        };
        reader.seek(start_ns);
        reader
    }

    /// The time at which the next snapshot begins.
    pub fn position_ns(&self) -> u64 {
        self.position_ns
    }

    /// Goes to a time. If the time is in a gap, it goes to the end of the gap. If the time is
    /// outside the recording, it goes to the recording's start or end.
    pub fn seek(&mut self, time_ns: u64) {
        let time_ns = time_ns.min(self.recording.span().end);
        let index = self.recording.first_block_reaching(time_ns);
        // `Recording::default()` has no blocks.
        let Some(span) = self.recording.spans.get(index) else { return };
        self.position_ns = time_ns.max(span.start);
        self.model = Model::default();
        // The model works from differences, so it needs a first sample. This one has no length.
        let baseline = self.read_slice(index..index + 1, self.position_ns);
        self.model.update(baseline);
    }

    /// Moves a time to the nearest end of a block, if the distance is at most a tenth of
    /// `interval_ns`.
    ///
    /// A snapshot has figures from the drivers' counters only if it begins and ends at ends of
    /// blocks.
    pub fn snap(&self, time_ns: u64, interval_ns: u64) -> u64 {
        // A trace has no counters, and its blocks end at arbitrary times.
        if self.recording.is_imported() {
            return time_ns;
        }
        let block_before = self.recording.first_block_reaching(time_ns).saturating_sub(1);
        let nearby_ends = self.recording.spans[block_before..].iter().take(2).map(|span| span.end);
        match nearby_ends.min_by_key(|end_ns| end_ns.abs_diff(time_ns)) {
            Some(end_ns) if end_ns.abs_diff(time_ns) <= interval_ns / SNAP_DIVISOR => end_ns,
            _ => time_ns,
        }
    }

    /// Returns the next snapshot, or `None` at the end of the recording.
    ///
    /// It is about `interval_ns` long, but stops short at a gap. Without an interval, it
    /// covers all the rest. Its notes tell of any time that is missing.
    pub fn next(&mut self, interval_ns: Option<u64>) -> Option<Snapshot> {
        self.skip_gap();
        let first = self.next_block()?;
        let mut sample = match interval_ns {
            Some(interval_ns) => self.read_interval(first, interval_ns),
            None => self.read_rest(first),
        };
        self.position_ns = sample.monotonic_ns;
        sample.notes.extend_from_slice(&self.recording.notes);
        sample.notes.append(&mut self.pending_notes);
        Some(self.model.update(sample))
    }

    /// The time of the first mark at or after a time. `otop mark` sets marks while recording.
    pub fn next_mark(&self, time_ns: u64) -> Option<u64> {
        for index in self.recording.first_block_reaching(time_ns)..self.recording.blocks() {
            if !self.recording.has_marks(index) {
                continue;
            }
            let Some(block) = self.recording.block(index) else { continue };
            let times = block.timeline.marks.iter().map(|mark| mark.monotonic_ns);
            if let Some(mark_ns) = times.filter(|&ns| ns >= time_ns).min() {
                return Some(mark_ns);
            }
        }
        None
    }

    /// The first block that ends after the position.
    fn next_block(&self) -> Option<usize> {
        let index = self.recording.spans.partition_point(|span| span.end <= self.position_ns);
        (index < self.recording.blocks()).then_some(index)
    }

    /// If a gap begins at the position, notes it and goes to where the recording resumes.
    fn skip_gap(&mut self) {
        let Some(next) = self.next_block() else { return };
        let gap = self.position_ns..self.recording.spans[next].start;
        if gap.is_empty() {
            return;
        }
        self.note_if_missing(&Stretch { span: gap.clone(), quality: Quality::Gap });
        self.seek(gap.end);

        // More gaps may follow, with nothing but empty blocks between them.
        let rest = &self.recording.spans[next..];
        let resumes_ns = match rest.iter().find(|span| !span.is_empty()) {
            Some(span) => span.start,
            None => self.recording.span().end,
        };
        if resumes_ns > self.position_ns {
            self.seek(resumes_ns);
        }
    }

    /// Reads about `interval_ns` from the position on, but stops at a gap. `first` is the index of
    /// the block that the position is in.
    fn read_interval(&mut self, first: usize, interval_ns: u64) -> Sample {
        let wanted_ns = self.position_ns.saturating_add(interval_ns.max(1));
        let wanted_ns = self.snap(wanted_ns, interval_ns);
        let spans = &self.recording.spans;
        let mut last = first;
        while spans[last].end < wanted_ns && !self.recording.breaks_after(last) {
            last += 1;
        }
        self.read_slice(first..last + 1, wanted_ns.min(spans[last].end))
    }

    /// Reads from the position to the end of the recording, across any gaps.
    fn read_rest(&mut self, first: usize) -> Sample {
        let end_ns = self.recording.span().end;
        let last = self.recording.first_block_reaching(end_ns);
        self.read_slice(first..last + 1, end_ns)
    }

    /// Merges the parts of these blocks that lie between the position and `end_ns` into one sample.
    fn read_slice(&mut self, blocks: Range<usize>, end_ns: u64) -> Sample {
        let mut slice = Slice::new(self.position_ns..end_ns);
        let mut evidence = Evidence::starting_at(self.position_ns);
        for index in blocks {
            let block = self.cached_block(index);
            self.recording.add_evidence(&mut evidence, index, block.as_deref());
            if let Some(block) = block {
                slice.add(&block);
            }
        }
        for stretch in evidence.stretches() {
            self.note_if_missing(stretch);
        }
        slice.finish()
    }

    fn cached_block(&mut self, index: usize) -> Option<Arc<Sample>> {
        // A block can be large, so the old one is freed before the new one is unpacked.
        self.cached.take_if(|cached| cached.index != index);
        let read = || CachedBlock { index, sample: self.recording.block(index) };
        self.cached.get_or_insert_with(read).sample.clone()
    }

    fn note_if_missing(&mut self, stretch: &Stretch) {
        let cause = match stretch.quality {
            Quality::Gap => "a gap in the recording",
            Quality::Damaged if self.recording.has_lost_block_at(stretch.span.start) => {
                "its file has been deleted"
            }
            Quality::Damaged => "a damaged block",
            Quality::Complete | Quality::Lossy | Quality::Untraced => return,
        };
        let length = duration(stretch.span.end - stretch.span.start);
        let offset = duration(stretch.span.start - self.recording.span().start);
        self.pending_notes.push(format!("{length} are missing after {offset}: {cause}").into());
    }
}
