//! From samples to frame rates.
//!
//! A [`FrameMeter`] finds the frames in each sample. A [`FrameRates`] sums up any span of those, so
//! a live interval and a slice of a recording go the same way.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::drawing::{Basis, Drawing, DrawingTracker};
use super::screens::{DeviceIndexes, SHORTEST_RATE_NS, device_indexes_in};
use super::{Frame, FrameTracker, ScreenTally};
use crate::model::numbers::{NS_PER_SECOND, round_to_thousandths};
use crate::model::timeline::ResolvedTimeline;
use crate::model::{Filter, Process, ScreenFrames, Snapshot};
use crate::sample::{ProcessId, Sample, Screen};

/// A process that has drawn for this long has a rate of its own, whatever else the span holds.
const LONG_RUN_NS: u64 = 1_000_000_000;

/// Takes samples in the order of time.
#[derive(Clone, Default)]
pub struct FrameMeter {
    /// Where the latest sample ended.
    end_ns: u64,
    shown: FrameTracker,
    drawn: DrawingTracker,
}

/// The frames of one sample.
#[derive(Debug, Default)]
pub struct SampleFrames {
    span: Range<u64>,
    screens: Vec<Screen>,
    device_indexes: DeviceIndexes,
    pub shown: Vec<Frame>,
    drawings: Vec<Drawing>,
}

impl FrameMeter {
    pub fn add(&mut self, sample: &Arc<Sample>) -> SampleFrames {
        let span = sample.span();
        if span.start != self.end_ns {
            self.drawn = DrawingTracker::default();
        }
        self.end_ns = span.end;
        let timeline = ResolvedTimeline::new(sample.clone(), &Filter::default());
        let shown = self.shown.add(&timeline);
        let drawings = self.drawn.add(&timeline, &shown);
        // A screen can be known to be on while its flips are not watched. It is not at rest then.
        let is_watched = sample.coverage.frames || !shown.is_empty();
        let screens = if is_watched { timeline.screens().to_vec() } else { Vec::new() };
        SampleFrames { span, screens, device_indexes: device_indexes_in(sample), shown, drawings }
    }
}

/// The figures of screens and processes in a span of time.
#[derive(Default)]
pub struct FrameRates {
    screens: ScreenTally,
    processes: HashMap<ProcessId, ProcessSums>,
    /// How much time has been added.
    length_ns: u64,
}

/// The frames of one process in a span of time.
#[derive(Clone, Copy, Debug)]
pub struct ProcessRate {
    pub fps: f64,
    pub is_estimate: bool,
    frames: f64,
    /// The share of its jobs that fell into the time for which its frames are known.
    known_share: f64,
}

/// Its times are on a clock that stands still in a recording's gaps, and while the process's frames
/// are not known.
#[derive(Default)]
struct ProcessSums {
    is_known: bool,
    is_estimate: bool,
    frames: f64,
    /// The share of a frame that came at `first_ns`.
    first_share: f64,
    first_ns: Option<u64>,
    last_ns: u64,
    unknown_ns: u64,
    jobs: u64,
    unknown_jobs: u64,
}

impl FrameRates {
    /// Adds the part of a sample's frames that lies in `wanted`. Samples come in the order of time.
    pub fn add(&mut self, frames: &SampleFrames, wanted: &Range<u64>) {
        let part = Part::new(&frames.span, wanted);
        if part.span.is_empty() {
            return;
        }
        self.screens.watch(&frames.screens, part.length_ns());
        self.screens.add_device_indexes(&frames.device_indexes);
        for frame in &frames.shown {
            if part.offset_of(frame.shown_ns).is_some() {
                self.screens.add(frame);
            }
        }
        for drawing in &frames.drawings {
            self.processes.entry(drawing.process).or_default().add(drawing, &part, self.length_ns);
        }
        self.length_ns = self.length_ns.saturating_add(part.length_ns());
    }

    pub fn screens(&self) -> Vec<ScreenFrames> {
        self.screens.figures()
    }

    /// Returns `None` unless most of the process's drawing is known to be frames.
    pub fn of_process(&self, process: ProcessId) -> Option<ProcessRate> {
        let sums = self.processes.get(&process)?;
        if !sums.is_known || sums.unknown_jobs * 2 > sums.jobs {
            return None;
        }
        let known_ns = self.length_ns.saturating_sub(sums.unknown_ns);
        let run_ns = sums.first_ns.map_or(0, |first_ns| sums.last_ns.saturating_sub(first_ns));
        // Counting from frame to frame is exact even for a short span. It also leaves out the time
        // before a process began and after it ended.
        let per_ns = if run_ns >= LONG_RUN_NS || run_ns > known_ns / 2 {
            (sums.frames - sums.first_share) / run_ns as f64
        } else if known_ns >= SHORTEST_RATE_NS {
            sums.frames / known_ns as f64
        } else {
            return None;
        };
        Some(ProcessRate {
            fps: round_to_thousandths(per_ns * NS_PER_SECOND),
            is_estimate: sums.is_estimate,
            frames: sums.frames,
            known_share: 1.0 - sums.unknown_jobs as f64 / sums.jobs.max(1) as f64,
        })
    }

    /// Fills in the screens and the frame rates of a snapshot of the same span. A process that is
    /// on several devices has its frames in the row of the one that it keeps busiest.
    pub fn show_in(&self, snapshot: &mut Snapshot) {
        snapshot.screens = self.screens();
        let mut busiest_rows: HashMap<ProcessId, &mut Process> = HashMap::default();
        for row in &mut snapshot.processes {
            if self.processes.contains_key(&row.id)
                && busiest_rows
                    .get(&row.id)
                    .is_none_or(|other| row.busy_percent > other.busy_percent)
            {
                busiest_rows.insert(row.id, row);
            }
        }
        for (process, row) in busiest_rows {
            let Some(rate) = self.of_process(process) else { continue };
            row.fps = Some(rate.fps);
            row.fps_is_estimate = rate.is_estimate;
            row.busy_per_frame_ns = row.engine_time_ns().and_then(|ns| rate.per_frame_ns(ns));
        }
    }
}

impl ProcessRate {
    /// Divides the process's GPU time in the span among its frames, if it has any.
    pub fn per_frame_ns(&self, busy_ns: u64) -> Option<u64> {
        if self.frames < 1.0 {
            return None;
        }
        Some((busy_ns as f64 * self.known_share / self.frames) as u64)
    }
}

impl ProcessSums {
    /// `earlier_ns` is how much time was added before this part.
    fn add(&mut self, drawing: &Drawing, part: &Part, earlier_ns: u64) {
        let jobs = drawing.job_ends_ns.iter().filter_map(|&ns| part.offset_of(ns)).count() as u64;
        self.jobs += jobs;
        if drawing.basis == Basis::Unknown {
            self.unknown_jobs += jobs;
            self.unknown_ns = self.unknown_ns.saturating_add(part.length_ns());
            return;
        }
        self.is_known = true;
        self.is_estimate |= drawing.basis == Basis::Estimated;
        for frame in &drawing.frames {
            let Some(offset_ns) = part.offset_of(frame.time_ns) else { continue };
            self.last_ns = earlier_ns.saturating_sub(self.unknown_ns).saturating_add(offset_ns);
            if self.first_ns.is_none() {
                self.first_ns = Some(self.last_ns);
                self.first_share = frame.share;
            }
            self.frames += frame.share;
        }
    }
}

/// The part of a sample that was asked for.
struct Part {
    span: Range<u64>,
    sample_span: Range<u64>,
}

impl Part {
    fn new(sample_span: &Range<u64>, wanted: &Range<u64>) -> Self {
        let span = sample_span.start.max(wanted.start)..sample_span.end.min(wanted.end);
        Self { span, sample_span: sample_span.clone() }
    }

    fn length_ns(&self) -> u64 {
        self.span.end.saturating_sub(self.span.start)
    }

    /// How far into the part an event of the sample lies, or `None` if it is outside the part. An
    /// event can have a time just outside its own sample, and then counts at that sample's edge.
    fn offset_of(&self, time_ns: u64) -> Option<u64> {
        let time_ns =
            time_ns.min(self.sample_span.end.saturating_sub(1)).max(self.sample_span.start);
        if self.span.contains(&time_ns) { Some(time_ns - self.span.start) } else { None }
    }
}
