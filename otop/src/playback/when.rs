//! An instant in a recording, as `why --at` takes it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Recording;
use super::position::{Position, around};
use crate::model::why::Moment;
use crate::text::duration;

/// An instant, as `--at` takes it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum When {
    /// From the start, or on a trace's own clock.
    Offset(Duration),
    /// Since midnight, UTC.
    OfDay(Duration),
    Date(SystemTime),
    LastMark,
}

impl When {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_uppercase();
        let text = text.trim_end_matches("UTC").trim_end_matches('Z').trim_end();
        if text == "MARK" {
            return Some(Self::LastMark);
        }
        if text.contains('-') {
            let with_seconds = || humantime::parse_rfc3339_weak(&format!("{text}:00"));
            return humantime::parse_rfc3339_weak(text)
                .or_else(|_| with_seconds())
                .ok()
                .map(Self::Date);
        }
        let (whole, fraction) =
            text.rsplit_once('.').filter(|_| text.matches(':').count() == 2).unwrap_or((text, "0"));
        let fraction = Duration::try_from_secs_f64(
            format!("0.{fraction}").parse().ok().filter(|&part| part < 1.0)?,
        )
        .ok()?;
        Some(match Position::parse(&whole.to_ascii_lowercase())? {
            Position::FromStart(offset) => Self::Offset(offset),
            Position::TimeOfDay(seconds) => Self::OfDay(Duration::from_secs(seconds) + fraction),
        })
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Recording {
    /// The monotonic time of an instant. A time of day is the last such one.
    pub fn locate(&self, when: &When) -> Result<u64, String> {
        let span = self.span();
        let is_inside = |ns: &u64| (span.start..=span.end).contains(ns);
        let last = (0..self.blocks()).rev().find_map(|index| self.block(index));
        let clock = || {
            let last = last.as_ref()?;
            Some((last.monotonic_ns, nanoseconds(last.time?.duration_since(UNIX_EPOCH).ok()?)))
        };
        let found = match when {
            When::Offset(offset) => {
                [span.start.saturating_add(nanoseconds(*offset)), nanoseconds(*offset)]
                    .into_iter()
                    .take(1 + usize::from(self.is_imported()))
                    .find(is_inside)
            }
            When::OfDay(time) => clock()
                .and_then(|(ns, unix_ns)| around(ns, unix_ns, nanoseconds(*time)).find(is_inside)),
            When::Date(time) => clock().and_then(|(ns, unix_ns)| {
                ns.saturating_add(nanoseconds(time.duration_since(UNIX_EPOCH).ok()?))
                    .checked_sub(unix_ns)
                    .filter(is_inside)
            }),
            When::LastMark => {
                let mut marked = (0..self.blocks()).rev().filter(|&index| self.has_marks(index));
                let mark = marked
                    .find_map(|index| Some(self.block(index)?.timeline.marks.last()?.monotonic_ns));
                return mark.ok_or_else(|| {
                    "it has no mark: `otop mark TEXT` sets one while recording".into()
                });
            }
        };
        found.ok_or_else(|| {
            let start = last.map(|last| Moment::new(&last, span.start)).unwrap_or_default();
            let start = start.rfc3339().unwrap_or_else(|| start.clock());
            format!(
                "that time is not in it: it covers {} from {start}",
                duration(span.end - span.start)
            )
        })
    }
}
