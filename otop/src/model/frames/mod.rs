//! The model of frames: what each screen showed, which frames were dropped, and why.

mod drawing;
mod durations;
mod frame;
mod habits;
mod lateness;
mod meter;
mod pacers;
mod rhythm;
mod screen_watch;
mod screens;
mod stutters;
mod submissions;
mod survey;

pub use frame::{Actor, Delay, Frame};
pub use meter::{FrameMeter, FrameRates, SampleFrames};
pub use screen_watch::ScreenWatch;
pub use screens::{ScreenTally, device_indexes_in, frame_time_without_rest_ns, late_ns};
pub use stutters::{Stutter, Stutters};
pub use survey::{Absence, FrameReport, ProcessFrames, Survey};

use super::path::History;
use super::timeline::ResolvedTimeline;

/// Takes timelines in the order of time, and gives the frames that were shown in each.
#[derive(Clone, Default)]
pub struct FrameTracker {
    history: History,
    watch: ScreenWatch,
}

impl FrameTracker {
    /// Returns the frames of all screens, in the order in which they were shown.
    pub fn add(&mut self, timeline: &ResolvedTimeline) -> Vec<Frame> {
        // A machine without a screen pays nothing for the history.
        if timeline.screens().is_empty() {
            *self = Self::default();
            return Vec::new();
        }
        self.history.add(timeline);
        self.watch.add(timeline, &self.history)
    }
}
