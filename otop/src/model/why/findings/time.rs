//! How the findings say when something happened.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::model::snapshot::{format_time, rfc3339};
use crate::sample::Sample;

/// Where `12:04:31.207` is in `2026-12-25T12:04:31.207Z`.
const TIME_OF_DAY: Range<usize> = 11..23;

/// A point in time, on both clocks.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Moment {
    /// The time on the wall clock. An imported trace has none.
    #[serde(serialize_with = "rfc3339")]
    pub time: Option<SystemTime>,
    /// The time on the monotonic clock, or on a trace's own clock.
    pub monotonic_ns: u64,
}

/// Something that began at a moment and lasted for a while.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Episode {
    /// When it began.
    #[serde(flatten)]
    pub start: Moment,
    /// How long it lasted.
    pub length_ns: u64,
}

impl Moment {
    /// Makes the moment for a monotonic time within a sample, or before it. The time on the wall
    /// clock is found by counting back from the end of the sample.
    pub fn new(sample: &Sample, monotonic_ns: u64) -> Self {
        let before_end = Duration::from_nanos(sample.monotonic_ns.saturating_sub(monotonic_ns));
        let time = sample.time.and_then(|end| end.checked_sub(before_end));
        Self { time, monotonic_ns }
    }

    /// The date and time, such as `2026-12-25T12:04:31.207Z`, if the wall clock is known.
    pub fn rfc3339(&self) -> Option<String> {
        self.time.and_then(format_time)
    }

    /// The time of day in UTC, such as `12:04:31.207`. For a trace, it is the trace's own seconds.
    pub fn clock(&self) -> String {
        let date_and_time = self.rfc3339().unwrap_or_default();
        match date_and_time.get(TIME_OF_DAY) {
            Some(time_of_day) => time_of_day.to_owned(),
            None => format!("{:.3} s", self.monotonic_ns as f64 / 1e9),
        }
    }
}
