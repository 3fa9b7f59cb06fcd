//! The model of frames: what each screen showed, which frames were dropped, and why.

mod drawing;
mod durations;
mod frame;
mod meter;
mod rhythm;
mod screens;
mod stutters;
mod submissions;
mod survey;

use foldhash::HashMap;
pub use frame::{Actor, Delay, Frame};
pub use meter::{FrameMeter, FrameRates, SampleFrames};
pub use screens::{ScreenTally, frame_time_without_rest_ns, late_ns};
pub use stutters::{Stutter, Stutters};
pub use survey::{Absence, FrameReport, ProcessFrames, Survey};

use super::timeline::ResolvedTimeline;
use crate::sample::{Pacing, Screen};

/// Takes timelines in the order of time, and gives the frames that were shown in each.
#[derive(Clone, Default)]
pub struct FrameTracker {
    /// Where the latest timeline ended.
    end_ns: u64,
    /// When each screen showed its latest frame.
    shown_ns: HashMap<Screen, u64>,
}

impl FrameTracker {
    /// Returns the frames of all screens, in the order in which they were shown.
    pub fn add(&mut self, timeline: &ResolvedTimeline) -> Vec<Frame> {
        if timeline.span().start != self.end_ns {
            *self = Self::default();
        }
        self.end_ns = timeline.span().end;

        let mut frames = Vec::new();
        for resolved in timeline.flips() {
            let flip = resolved.flip;
            let Some(shown_ns) = flip.shown_ns else { continue };
            let previous_ns = self.shown_ns.insert(resolved.screen.clone(), shown_ns);
            let previous_ns = if flip.pacing == Pacing::Modeset { None } else { previous_ns };
            let job = flip.fences.iter().find_map(|&fence| timeline.job_of(fence));
            frames.push(Frame {
                screen: resolved.screen.clone(),
                committer: Actor::of(resolved.committer),
                drawer: job.and_then(|job| Actor::of(job.owner())),
                committed_ns: flip.committed_ns,
                ready_ns: flip.ready_ns,
                shown_ns,
                pacing: flip.pacing,
                frame_time_ns: previous_ns.map(|previous_ns| shown_ns.saturating_sub(previous_ns)),
                dropped: None,
                delay: None,
                ends_pause: false,
            });
        }
        frames
    }
}
