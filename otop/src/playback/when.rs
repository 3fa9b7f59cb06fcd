//! Naming an instant in a recording, as `why --at` does, and finding it there.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Recording;
use super::position::around;
use crate::model::why::Moment;
use crate::sample::Sample;
use crate::text;
use crate::text::parse::parse_duration;
use crate::text::parse_time::{parse_date, parse_time};

/// An instant, as people name it. [`Recording::locate`] finds it in a recording.
///
/// ```
/// use std::time::Duration;
///
/// use otop::playback::When;
///
/// assert_eq!(When::parse("1m30s"), Some(When::Offset(Duration::from_secs(90))));
/// assert_eq!(When::parse("01:00"), Some(When::OfDay(Duration::from_secs(3600))));
/// assert_eq!(When::parse("mark"), Some(When::LastMark));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum When {
    /// The time since the start. In a trace, it may also be a time on the trace's own clock.
    Offset(Duration),
    /// The time since midnight, UTC.
    OfDay(Duration),
    /// A date and time.
    Date(SystemTime),
    /// The last mark that was set with `otop mark`.
    LastMark,
}

impl When {
    /// Reads `90`, `1m30s`, `12:04`, `12:04:31.5`, `2026-01-31 12:04` or `mark`. A time is in UTC
    /// unless it ends in a zone, as `14:04+02:00` does. Returns `None` for anything else.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("mark") {
            return Some(Self::LastMark);
        }
        if text.contains(':') {
            return parse_date(text).map(Self::Date).or_else(|| parse_time(text).map(Self::OfDay));
        }
        let text = text.to_ascii_lowercase();
        parse_duration(text.trim_end_matches("utc").trim_end_matches('z')).ok().map(Self::Offset)
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn unix_ns(time: SystemTime) -> Option<u64> {
    time.duration_since(UNIX_EPOCH).ok().map(nanoseconds)
}

impl Recording {
    /// Finds an instant, and returns it in nanoseconds on the monotonic clock. If a
    /// time of day occurs more than once in the recording, the last occurrence is used.
    ///
    /// # Errors
    ///
    /// If the instant is not in the recording, the error is a sentence for the user.
    pub fn locate(&self, when: &When) -> Result<u64, String> {
        let found = match when {
            When::Offset(offset) => self.find_offset(*offset),
            When::OfDay(time) => self.find_time_of_day(*time),
            When::Date(date) => self.find_date(*date),
            When::LastMark => {
                let advice = "it has no mark: `otop mark TEXT` sets one while recording";
                return self.find_last_mark().ok_or_else(|| advice.into());
            }
        };
        found.ok_or_else(|| format!("that time is not in it: it covers {}", self.describe_span()))
    }

    fn find_offset(&self, offset: Duration) -> Option<u64> {
        let offset_ns = nanoseconds(offset);
        let from_start_ns = self.span().start.saturating_add(offset_ns);
        if self.includes(from_start_ns) {
            Some(from_start_ns)
        } else if self.is_imported() && self.includes(offset_ns) {
            // People copy times from the lines of a trace.
            Some(offset_ns)
        } else {
            None
        }
    }

    fn find_time_of_day(&self, time: Duration) -> Option<u64> {
        let last = self.last_readable_block()?;
        let mut candidates = around(last.monotonic_ns, unix_ns(last.time?)?, nanoseconds(time));
        candidates.find(|&ns| self.includes(ns))
    }

    fn find_date(&self, date: SystemTime) -> Option<u64> {
        let last = self.last_readable_block()?;
        let last_unix_ns = unix_ns(last.time?)?;
        // The last block has its end on both clocks, which gives the offset between them.
        let time_ns = last.monotonic_ns.saturating_add(unix_ns(date)?).checked_sub(last_unix_ns)?;
        self.includes(time_ns).then_some(time_ns)
    }

    fn find_last_mark(&self) -> Option<u64> {
        for index in (0..self.blocks()).rev() {
            if self.has_marks(index)
                && let Some(block) = self.block(index)
                && let Some(mark) = block.timeline.marks.last()
            {
                return Some(mark.monotonic_ns);
            }
        }
        None
    }

    /// Its length and start, in words.
    fn describe_span(&self) -> String {
        let span = self.span();
        let start = match self.last_readable_block() {
            Some(last) => Moment::new(&last, span.start),
            None => Moment::default(),
        };
        let length = text::duration(span.end - span.start);
        let mut words = format!("{length} from {}", text::date_and_time(start));
        if start.time.is_some() {
            words += ", and a time without a zone is UTC";
        }
        words
    }

    /// Whether a time is within the recording. The very end counts too.
    fn includes(&self, time_ns: u64) -> bool {
        let span = self.span();
        (span.start..=span.end).contains(&time_ns)
    }

    /// The last block that is not damaged. Its times serve to convert between the wall clock and
    /// the monotonic clock.
    fn last_readable_block(&self) -> Option<Arc<Sample>> {
        (0..self.blocks()).rev().find_map(|index| self.block(index))
    }
}
