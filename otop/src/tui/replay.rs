//! What passes between the TUI and whatever feeds it.

use std::time::Duration;

use crate::model::Snapshot;

pub struct Update {
    /// Oldest first. The last is shown, and the others fill the graphs.
    pub snapshots: Vec<Snapshot>,
    /// They do not follow on from the previous update.
    pub jumped: bool,
    /// `None` for the live machine.
    pub playback: Option<Playback>,
}

impl From<Snapshot> for Update {
    fn from(snapshot: Snapshot) -> Self {
        Self { snapshots: vec![snapshot], jumped: false, playback: None }
    }
}

#[derive(Clone, Debug)]
pub struct Playback {
    pub title: String,
    pub position_ns: u64,
    pub length_ns: u64,
    pub speed: f64,
    pub paused: bool,
    pub message: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    TogglePause,
    StepForward,
    StepBack,
    Speed(f64),
    SeekTenths(i64),
    GoTo(Position),
    NextMark,
}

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
