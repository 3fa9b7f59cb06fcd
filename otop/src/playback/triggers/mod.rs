//! Deciding when a flight recorder saves.
//!
//! A flight recorder holds the recent past in memory, and writes it to its file when a sample shows
//! something of interest.

mod reasons;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::drivers;
use crate::model::Filter;
use crate::model::frames::{FrameTracker, Stutters};
use crate::model::timeline::{Period, ResolvedJob, ResolvedTimeline};
use crate::sample::{ProcessId, Sample};

/// A wait is explained from the sample in which it passes the limit, and at most this many before.
const MOST_EARLIER_SAMPLES: usize = 5;

/// The limits beyond which a job makes the flight recorder save. Trouble on a device and a user's
/// mark always make it save.
#[derive(Clone, Copy, Debug, Default)]
pub struct Triggers {
    /// How long a job may wait. The limit has no effect on a ring whose waits cannot be known.
    pub wait: Option<Duration>,
    /// How long a job may be the first on its ring.
    pub run: Option<Duration>,
}

/// Applies the triggers to samples in the order of time, and also watches for stutters.
pub struct TriggerWatch {
    triggers: Triggers,
    /// A stutter is worth saving once it has dropped this many frames.
    least_dropped: Option<u64>,
    frames: FrameTracker,
    stutters: Stutters,
    /// The samples in which a wait may have begun that has yet to pass its limit, oldest first.
    earlier: Vec<Arc<Sample>>,
}

impl TriggerWatch {
    pub fn new(triggers: Triggers, least_dropped: Option<u64>) -> Self {
        Self {
            triggers,
            least_dropped,
            frames: FrameTracker::default(),
            stutters: Stutters::default(),
            earlier: Vec::new(),
        }
    }

    /// Returns the reasons why the next sample is worth saving, a line each.
    pub fn add(&mut self, sample: &Arc<Sample>) -> Vec<String> {
        let timeline = ResolvedTimeline::new(sample.clone(), &Filter::default());
        let mut reasons = self.stutters_in(&timeline);
        reasons.extend(self.triggers.reason_in(&timeline, &self.earlier));

        if let Some(limit) = self.triggers.wait {
            let oldest_ns = sample.monotonic_ns.saturating_sub(nanoseconds(limit));
            self.earlier.push(sample.clone());
            self.earlier.retain(|earlier| earlier.monotonic_ns >= oldest_ns);
            self.earlier.drain(..self.earlier.len().saturating_sub(MOST_EARLIER_SAMPLES));
        }
        reasons
    }

    fn stutters_in(&mut self, timeline: &ResolvedTimeline) -> Vec<String> {
        let mut reasons = Vec::new();
        let Some(least_dropped) = self.least_dropped else { return reasons };
        for frame in self.frames.add(timeline) {
            let Some(stutter) = self.stutters.add(&frame) else { continue };
            // Only one frame takes a stutter to the limit, so a long one is saved once.
            let dropped_before = stutter.dropped.saturating_sub(frame.dropped.unwrap_or(0));
            if dropped_before < least_dropped && least_dropped <= stutter.dropped {
                reasons.push(reasons::stutter(stutter, timeline.sample()));
            }
        }
        self.stutters.take_ended(timeline.span().end);
        reasons
    }
}

impl Triggers {
    /// Says why a timeline's sample is worth saving, if it is. The `earlier` samples help to explain
    /// a wait that began in them.
    pub(crate) fn reason_in(
        &self,
        timeline: &ResolvedTimeline,
        earlier: &[Arc<Sample>],
    ) -> Option<String> {
        let sample = timeline.sample();
        if let Some(event) = sample.events.first() {
            return Some(reasons::event(event, timeline));
        }
        if let Some(mark) = sample.timeline.marks.first() {
            return Some(reasons::mark(mark, sample));
        }
        let interval = timeline.span();
        for job in timeline.jobs() {
            if let Some(limit) = self.wait
                && let Some(wait) = job.wait()
                && passes_limit(wait, limit, &interval)
                && !is_page_table_job(job)
            {
                return Some(reasons::wait(job, wait, nanoseconds(limit), timeline, earlier));
            }
            if let Some(limit) = self.run
                && let Some(turn) = job.turn()
                && passes_limit(turn, limit, &interval)
            {
                return Some(reasons::run(job, turn, nanoseconds(limit), timeline));
            }
        }
        None
    }
}

/// Such a job waits for all the work of the process whose memory it changes, and nobody feels that.
/// The driver queues it in that process's call, or later from a worker and then on a copy engine.
fn is_page_table_job(job: ResolvedJob) -> bool {
    let is_from_worker = job.submitter().process == Some(ProcessId::KERNEL);
    job.owner().process == Some(ProcessId::KERNEL)
        && (!is_from_worker || !drivers::uses_shaders(&job.ring.engine))
}

/// Whether the moment at which a period exceeds the limit falls within the interval. That is true
/// for only one interval, so a job that hangs does not keep the recorder writing for ever.
fn passes_limit(period: Period, limit: Duration, interval: &Range<u64>) -> bool {
    let period = period.until(interval.end);
    let limit_reached_ns = period.start.saturating_add(nanoseconds(limit));
    (interval.start..period.end).contains(&limit_reached_ns)
}

fn nanoseconds(length: Duration) -> u64 {
    u64::try_from(length.as_nanos()).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests;
