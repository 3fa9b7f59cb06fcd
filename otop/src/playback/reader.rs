//! A recording as snapshots, one slice of time after another.

use std::ops::Range;
use std::sync::Arc;

use super::Recording;
use crate::model::{Model, Slice, Snapshot};
use crate::sample::{Sample, Text};
use crate::text::duration;

/// A slice ends with a block that ends within this part of it, since the
/// drivers' counters were read only there.
const SNAP_DIVISOR: u64 = 10;

pub struct Reader {
    pub recording: Recording,
    position_ns: u64,
    model: Model,
    latest: Option<(usize, Option<Arc<Sample>>)>,
    /// What the next snapshot must be told.
    notes: Vec<Text>,
}

impl Reader {
    pub fn new(recording: Recording) -> Self {
        let start_ns = recording.span().start;
        let mut reader = Self {
            recording,
            position_ns: 0,
            model: Model::default(),
            latest: None,
            notes: Vec::new(),
        };
        reader.seek(start_ns);
        reader
    }

    pub fn position_ns(&self) -> u64 {
        self.position_ns
    }

    /// Goes to a time, or past the gap that it lies in.
    pub fn seek(&mut self, time_ns: u64) {
        let spans = &self.recording.spans;
        let time_ns = time_ns.min(self.recording.span().end);
        let block = spans.partition_point(|span| span.end < time_ns);
        self.position_ns = time_ns.max(spans[block].start);
        self.model = Model::default();
        let baseline = self.slice(block..block + 1, self.position_ns);
        self.model.update(baseline);
    }

    /// The boundary between two blocks that is closest to a time, if one is close.
    pub fn snap(&self, time_ns: u64, interval_ns: u64) -> u64 {
        let spans = &self.recording.spans;
        let after = spans.partition_point(|span| span.end < time_ns);
        let ends = spans[after.saturating_sub(1)..].iter().take(2).map(|span| span.end);
        let nearest = ends
            .min_by_key(|end_ns| end_ns.abs_diff(time_ns))
            .filter(|_| !self.recording.is_imported());
        nearest
            .filter(|end_ns| end_ns.abs_diff(time_ns) <= interval_ns / SNAP_DIVISOR)
            .unwrap_or(time_ns)
    }

    /// The next slice, which stops short at a gap. Without an interval, all the rest as one.
    pub fn next(&mut self, interval_ns: Option<u64>) -> Option<Snapshot> {
        let spans = &self.recording.spans;
        let first = spans.partition_point(|span| span.end <= self.position_ns);
        let resumes_ns = spans.get(first)?.start;
        if resumes_ns > self.position_ns {
            self.note("a gap in the recording", self.position_ns..resumes_ns);
            self.seek(resumes_ns);
            return self.next_after_gap(interval_ns);
        }
        let end_ns = self.recording.span().end;
        let wanted_ns = interval_ns
            .map_or(end_ns, |ns| self.snap(self.position_ns.saturating_add(ns.max(1)), ns));
        let spans = &self.recording.spans;
        let is_last = |&block: &usize| {
            spans[block].end >= wanted_ns
                || (interval_ns.is_some() && self.recording.breaks_after(block))
        };
        let last = (first..spans.len()).find(is_last).unwrap_or(spans.len() - 1);
        let mut sample = self.slice(first..last + 1, wanted_ns.min(spans[last].end));
        self.position_ns = sample.monotonic_ns;
        sample.notes.extend(self.recording.notes.iter().cloned().chain(self.notes.drain(..)));
        Some(self.model.update(sample))
    }

    /// Several gaps may have nothing but empty blocks between them.
    fn next_after_gap(&mut self, interval_ns: Option<u64>) -> Option<Snapshot> {
        let spans = &self.recording.spans;
        let first = spans.partition_point(|span| span.end <= self.position_ns);
        let resumes_ns = spans[first..].iter().find(|span| span.end > span.start)?.start;
        if resumes_ns > self.position_ns {
            self.seek(resumes_ns);
        }
        self.next(interval_ns)
    }

    fn slice(&mut self, blocks: Range<usize>, end_ns: u64) -> Sample {
        let mut slice = Slice::new(self.position_ns..end_ns);
        let mut covered_ns = self.position_ns;
        for index in blocks {
            let span = self.recording.spans[index].clone();
            if span.start > covered_ns {
                self.note("a gap in the recording", covered_ns..span.start);
            }
            covered_ns = span.end;
            self.latest.take_if(|(latest, _)| *latest != index);
            match &self.latest.get_or_insert_with(|| (index, self.recording.block(index))).1 {
                Some(block) => slice.add(block),
                None => self.note("a damaged block", span),
            }
        }
        slice.finish()
    }

    fn note(&mut self, cause: &str, span: Range<u64>) {
        let (length, at) =
            (duration(span.end - span.start), duration(span.start - self.recording.span().start));
        self.notes.push(format!("{length} are missing after {at}: {cause}").into());
    }

    /// The first mark at or after a time.
    pub fn next_mark(&self, time_ns: u64) -> Option<u64> {
        let first = self.recording.spans.partition_point(|span| span.end < time_ns);
        let marked =
            (first..self.recording.blocks()).filter(|&block| self.recording.has_marks(block));
        marked.filter_map(|block| self.recording.block(block)).find_map(|block| {
            block
                .timeline
                .marks
                .iter()
                .map(|mark| mark.monotonic_ns)
                .filter(|&ns| ns >= time_ns)
                .min()
        })
    }
}
