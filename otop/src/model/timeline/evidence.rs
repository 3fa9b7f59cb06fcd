//! Keeping track of the times for which otop saw every job, and the times for which it did not.

use std::ops::Range;

use crate::sample::Sample;

/// How much is known of the jobs in a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quality {
    /// Every job of the kernel's scheduler was recorded, and so was its end.
    Complete,
    /// Some events were lost, or a trace was cut short, so jobs may be missing.
    Lossy,
    /// The jobs, or their ends, were not traced.
    Untraced,
    /// The recording has a block for this time, but the block cannot be read.
    Damaged,
    /// The recording has nothing from this time.
    Gap,
}

/// A span of time with one quality.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch {
    /// In nanoseconds on the monotonic clock.
    pub span: Range<u64>,
    /// How much is known of it.
    pub quality: Quality,
}

/// What is known of the jobs in a span of time, stretch by stretch.
///
/// Finding no problem proves that there was none only for the time that the evidence
/// [covers](Self::covers).
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    stretches: Vec<Stretch>,
    /// Where the next stretch must begin if there is to be no gap.
    end_ns: Option<u64>,
    lost_events: u64,
    /// Whether time that was asked about may be missing before the first stretch or after the last.
    has_ragged_end: bool,
}

/// The time that a file holds, and whether it may once have held more.
pub struct FileExtent {
    pub span: Range<u64>,
    /// Whether it has bytes that belong to no block. They may be its first or last blocks.
    pub has_damaged_bytes: bool,
    /// Whether its end is missing, or has not been written yet.
    pub is_unfinished: bool,
}

impl Quality {
    fn of(sample: &Sample) -> Self {
        let has_jobs = sample.coverage.scheduler || sample.coverage.kernels;
        if !has_jobs || sample.coverage.untimed {
            Self::Untraced
        } else if sample.lost_events > 0 {
            Self::Lossy
        } else {
            Self::Complete
        }
    }
}

impl Evidence {
    /// The stretches in the order of time. Each begins where the one before it ends.
    pub fn stretches(&self) -> &[Stretch] {
        &self.stretches
    }

    /// Whether all of a span, in nanoseconds on the monotonic clock, is [`Quality::Complete`].
    pub fn covers(&self, span: &Range<u64>) -> bool {
        // `add` joins neighbouring complete stretches, so one stretch must contain the whole span.
        self.stretches.iter().any(|stretch| {
            stretch.quality == Quality::Complete
                && stretch.span.start <= span.start
                && span.end <= stretch.span.end
        })
    }

    /// How many events are known to be lost. A trace may have lost more than it counted.
    pub fn lost_events(&self) -> u64 {
        self.lost_events
    }

    /// How much time has this quality.
    pub(crate) fn time_ns(&self, quality: Quality) -> u64 {
        let stretches = self.stretches.iter().filter(|stretch| stretch.quality == quality);
        stretches.map(|stretch| stretch.span.end.saturating_sub(stretch.span.start)).sum()
    }

    pub(crate) fn has_ragged_end(&self) -> bool {
        self.has_ragged_end
    }

    /// Completes the evidence on the time `asked` of a file. The samples alone do not show what is
    /// missing before the first of them and after the last.
    pub(crate) fn complete_edges(&mut self, asked: &Range<u64>, file: &FileExtent) {
        let reaches_start = asked.start < file.span.start;
        let reaches_end = asked.end > file.span.end;
        self.has_ragged_end = (reaches_start && file.has_damaged_bytes)
            || (reaches_end && (file.has_damaged_bytes || file.is_unfinished));

        let start_ns = asked.start.max(file.span.start);
        let end_ns = asked.end.min(file.span.end);
        if let Some(first) = self.stretches.first()
            && start_ns < first.span.start
        {
            let span = start_ns..first.span.start;
            self.stretches.insert(0, Stretch { span, quality: Quality::Gap });
        }
        let known_until_ns = self.end_ns.unwrap_or(start_ns);
        if known_until_ns < end_ns {
            self.add(known_until_ns..end_ns, Quality::Gap);
        }
    }

    /// Starts at a fixed time. If the first stretch begins later, the time before it is a gap.
    pub(crate) fn starting_at(start_ns: u64) -> Self {
        Self { end_ns: Some(start_ns), ..Self::default() }
    }

    /// Adds the part of a sample that lies in `span`. Samples come in order.
    pub(crate) fn add_sample(&mut self, sample: &Sample, span: Range<u64>) {
        self.lost_events = self.lost_events.saturating_add(sample.lost_events);
        self.add(span, Quality::of(sample));
    }

    /// Appends a stretch, with a gap before it if it does not begin where the last one ended.
    pub(crate) fn add(&mut self, span: Range<u64>, quality: Quality) {
        if let Some(end_ns) = self.end_ns
            && end_ns < span.start
        {
            self.stretches.push(Stretch { span: end_ns..span.start, quality: Quality::Gap });
        }
        self.end_ns = Some(span.end);
        match self.stretches.last_mut() {
            // Neighbours of one quality are joined, except that damaged blocks stay separate.
            Some(last) if last.quality == quality && quality != Quality::Damaged => {
                last.span.end = span.end;
            }
            _ => self.stretches.push(Stretch { span, quality }),
        }
    }

    /// Makes every complete stretch lossy. A trace counts its lost events only as a total, so they
    /// could have been lost at any time.
    pub(crate) fn doubt_everything(&mut self) {
        for stretch in &mut self.stretches {
            if stretch.quality == Quality::Complete {
                stretch.quality = Quality::Lossy;
            }
        }
    }

    /// The spans that have no readable data, because of gaps or damaged blocks. Missing time before
    /// the first readable block or after the last one is left out.
    pub(crate) fn holes(&self) -> Vec<Range<u64>> {
        let is_missing =
            |stretch: &Stretch| matches!(stretch.quality, Quality::Gap | Quality::Damaged);
        let readable: Vec<&Stretch> =
            self.stretches.iter().filter(|stretch| !is_missing(stretch)).collect();
        let between =
            readable.array_windows().map(|[before, after]| before.span.end..after.span.start);
        between.filter(|span| !span.is_empty()).collect()
    }
}
