//! A place in a recording, as people name it.

use std::time::Duration;

const DAY_NS: u64 = 24 * 60 * 60 * 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    FromStart(Duration),
    /// Seconds since midnight, UTC.
    TimeOfDay(u64),
}

impl Position {
    /// `12:04`, `12:04:31`, `1m30s`, or seconds.
    pub fn parse(text: &str) -> Option<Self> {
        if !text.contains(':') {
            let seconds = text
                .trim()
                .parse()
                .ok()
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            return seconds
                .or_else(|| humantime::parse_duration(text.trim()).ok())
                .map(Self::FromStart);
        }
        let parts: Vec<u64> =
            text.trim().split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        match parts[..] {
            [hours @ 0..24, minutes @ 0..60] => Some(Self::TimeOfDay(hours * 3600 + minutes * 60)),
            [hours @ 0..24, minutes @ 0..60, seconds @ 0..60] => {
                Some(Self::TimeOfDay(hours * 3600 + minutes * 60 + seconds))
            }
            _ => None,
        }
    }
}

/// The monotonic times just after and before an instant at which the clock shows a time of day.
pub fn around(monotonic_ns: u64, unix_ns: u64, of_day_ns: u64) -> impl Iterator<Item = u64> {
    let next_ns = monotonic_ns + (of_day_ns + DAY_NS - unix_ns % DAY_NS) % DAY_NS;
    [Some(next_ns), next_ns.checked_sub(DAY_NS)].into_iter().flatten()
}
