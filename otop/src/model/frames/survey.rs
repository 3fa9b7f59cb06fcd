//! The answer of `otop frames`: the figures of each screen and process over many samples.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::{Frame, FrameMeter, FrameRates};
use crate::model::why::Moment;
use crate::model::{Filter, Model, SCHEMA, ScreenFrames, Slice, Snapshot};
use crate::sample::{ProcessId, Sample, Text};

/// Serialised, this is the output of `otop frames --format json`.
#[derive(Default, Serialize)]
pub struct FrameReport {
    pub schema: u32,
    pub start: Moment,
    /// How much time was looked at. A recording's gaps are not included.
    pub duration_ns: u64,
    pub lost_events: u64,
    pub notes: Vec<Text>,
    pub screens: Vec<ScreenFrames>,
    /// Those that drew frames or used the GPU. The one with the most frames a second comes first.
    pub processes: Vec<ProcessFrames>,
}

#[derive(Serialize)]
pub struct ProcessFrames {
    pub pid: u32,
    pub name: Option<Text>,
    pub fps: Option<f64>,
    pub fps_is_estimate: bool,
    pub busy_per_frame_ns: Option<u64>,
}

/// Why a report has no frame of any screen.
#[derive(Clone, Copy)]
pub enum Absence {
    NotFollowed,
    NoScreen,
    /// There are screens, but not on the devices that the user asked for.
    FilteredOut,
    AtRest,
}

/// Takes samples with single jobs in the order of time, and gives a [`FrameReport`].
pub struct Survey {
    filter: Filter,
    /// Whatever comes after this time is left out.
    end_ns: u64,
    /// The report so far, without its screens and processes.
    report: FrameReport,
    meter: FrameMeter,
    rates: FrameRates,
    /// It gives engine time, also for the drivers whose single jobs have none.
    model: Model,
    /// The time up to which the model has seen the counters.
    model_end_ns: Option<u64>,
    has_followed_frames: bool,
    /// The ids of the devices that the filter lets through.
    wanted_devices: BTreeSet<Text>,
    /// The processes that the filter lets through.
    processes: BTreeMap<ProcessId, ProcessUse>,
}

#[derive(Default)]
struct ProcessUse {
    name: Option<Text>,
    has_jobs: bool,
    busy_ns: u64,
    /// Whether there was an interval in which its engine time is not known.
    lacks_time: bool,
}

impl Survey {
    pub fn new(filter: Filter, end_ns: u64) -> Self {
        Self {
            filter,
            end_ns,
            report: FrameReport { schema: SCHEMA, ..FrameReport::default() },
            meter: FrameMeter::default(),
            rates: FrameRates::default(),
            model: Model::default(),
            model_end_ns: None,
            has_followed_frames: false,
            wanted_devices: BTreeSet::new(),
            processes: BTreeMap::new(),
        }
    }

    pub fn note(&mut self, note: Text) {
        if !self.report.notes.contains(&note) {
            self.report.notes.push(note);
        }
    }

    /// Returns the frames that the sample's screens showed, as far as the filter lets them through.
    pub fn add(&mut self, sample: &Arc<Sample>) -> Vec<Frame> {
        let span = sample.span().start..sample.span().end.min(self.end_ns);
        self.add_totals(sample, span.end);
        if span.is_empty() {
            return Vec::new();
        }
        if !self.has_time() {
            self.report.start = Moment::new(sample, span.start);
        }
        self.report.duration_ns = self.report.duration_ns.saturating_add(span.end - span.start);
        self.report.lost_events = self.report.lost_events.saturating_add(sample.lost_events);
        self.has_followed_frames |= sample.coverage.frames;

        let frames = self.meter.add(sample);
        self.rates.add(&frames, &span);
        let is_whole = span == sample.span();
        let mut shown = frames.shown;
        shown.retain(|frame| {
            (is_whole || frame.shown_ns < span.end) && self.wants_frame(frame, sample)
        });
        shown
    }

    /// Notes who used which device in a sample, and for how long.
    fn add_totals(&mut self, sample: &Sample, end_ns: u64) {
        let start_ns = sample.span().start;
        if self.model_end_ns != Some(start_ns) {
            self.model = Model::default();
            self.model.update(Slice::of_block(sample, start_ns).finish());
        }
        if end_ns > start_ns {
            let mut snapshot = self.model.update(Slice::of_block(sample, end_ns).finish());
            self.filter.apply(&mut snapshot);
            self.add_snapshot(snapshot);
        }
        self.model_end_ns = Some(end_ns);
    }

    fn add_snapshot(&mut self, snapshot: Snapshot) {
        self.wanted_devices.extend(snapshot.devices.into_iter().map(|device| device.id));
        for row in snapshot.processes.into_iter().filter(|row| !row.is_kernel()) {
            let usage = self.processes.entry(row.id).or_default();
            let has_jobs = row.jobs.jobs.is_some_and(|jobs| jobs > 0);
            usage.has_jobs |= has_jobs;
            match row.engine_time_ns() {
                Some(ns) => usage.busy_ns = usage.busy_ns.saturating_add(ns),
                None => usage.lacks_time |= has_jobs,
            }
            if row.name.is_some() {
                usage.name = row.name;
            }
        }
    }

    fn wants_device(&self, id: &Text) -> bool {
        // A display controller that is no GPU is not among the devices.
        self.wanted_devices.contains(id) || self.filter.wants_device(id, None, None)
    }

    /// A frame concerns a process if it committed it, drew it or made it late.
    fn wants_frame(&self, frame: &Frame, sample: &Sample) -> bool {
        let culprit = frame.delay.as_ref().and_then(|delay| delay.culprit.as_ref());
        let is_wanted = |process: Option<ProcessId>| {
            let uid = if self.filter.uids.is_empty() {
                None
            } else {
                sample
                    .processes
                    .iter()
                    .find(|reading| Some(reading.id) == process)
                    .and_then(|reading| reading.uid)
            };
            self.filter.wants_process(process.map(|id| id.pid), uid)
        };
        let actors = [frame.committer.as_ref(), frame.drawer.as_ref(), culprit];
        self.wants_device(&frame.screen.device)
            && actors.iter().any(|actor| is_wanted(actor.map(|actor| actor.process)))
    }

    fn wanted_screens(&self) -> Vec<ScreenFrames> {
        let mut screens = self.rates.screens();
        screens.retain(|screen| self.wants_device(&screen.device));
        screens
    }

    pub fn has_time(&self) -> bool {
        self.report.duration_ns > 0
    }

    /// What the filter asks for, if no device and no screen matches it.
    pub fn missing_device(&self) -> Option<String> {
        let has_match = !self.wanted_devices.is_empty() || !self.wanted_screens().is_empty();
        if has_match || self.filter.devices.is_empty() {
            return None;
        }
        Some(self.filter.devices.join(","))
    }

    /// Returns `None` if a screen that the user asked for has shown a frame.
    pub fn absence(&self) -> Option<Absence> {
        let screens = self.wanted_screens();
        if screens.iter().any(|screen| screen.flips > 0) {
            None
        } else if !screens.is_empty() {
            Some(Absence::AtRest)
        } else if !self.rates.screens().is_empty() {
            Some(Absence::FilteredOut)
        } else if self.has_followed_frames {
            Some(Absence::NoScreen)
        } else {
            Some(Absence::NotFollowed)
        }
    }

    pub fn finish(mut self) -> FrameReport {
        let mut processes = Vec::new();
        for (&id, usage) in &self.processes {
            let rate = self.rates.of_process(id);
            if rate.is_none() && !usage.has_jobs && usage.busy_ns == 0 {
                continue;
            }
            let is_time_known = !usage.lacks_time && usage.busy_ns > 0;
            processes.push(ProcessFrames {
                pid: id.pid,
                name: usage.name.clone(),
                fps: rate.map(|rate| rate.fps),
                fps_is_estimate: rate.is_some_and(|rate| rate.is_estimate),
                busy_per_frame_ns: match rate {
                    Some(rate) if is_time_known => rate.per_frame_ns(usage.busy_ns),
                    _ => None,
                },
            });
        }
        processes.sort_by(|a, b| b.fps.unwrap_or(-1.0).total_cmp(&a.fps.unwrap_or(-1.0)));
        if self.report.lost_events > 0 {
            let count = self.report.lost_events;
            self.note(format!("{count} events were lost, so frames may be missing").into());
        }
        FrameReport { screens: self.wanted_screens(), processes, ..self.report }
    }
}
