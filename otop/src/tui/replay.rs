//! What passes between the TUI and whatever feeds it.

use crate::model::Snapshot;
pub use crate::record::Position;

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
