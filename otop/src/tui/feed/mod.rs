//! What passes between the TUI and whatever feeds it.

mod live;
mod piece;
mod replay;

use std::sync::Arc;

pub use live::follow;
pub use piece::{Owner, Piece};
pub use replay::play;
use rustix::process::Signal;

use super::Settings;
use crate::model::Snapshot;
use crate::model::why::Findings;
use crate::playback::position::Position;
use crate::sample::ProcessId;
use crate::source::Tasks;

/// The stalls that are shown are of this much time.
const BLAMED_NS: u64 = 10_000_000_000;
/// This much is on the timeline, and can be saved,
const HELD_NS: u64 = 30_000_000_000;
/// unless it has more jobs.
const MOST_HELD_JOBS: usize = 1_500_000;

#[derive(Default)]
pub struct Update {
    /// Oldest first. The last is shown, and the others fill the graphs.
    pub snapshots: Vec<Snapshot>,
    /// They do not follow on from the previous update.
    pub jumped: bool,
    /// `None` for the live machine.
    pub playback: Option<Playback>,
    /// These two come only while they are needed.
    pub findings: Option<Arc<Findings>>,
    pub pieces: Option<Vec<Arc<Piece>>>,
    pub message: Option<String>,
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

/// What the open view needs beyond snapshots.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    pub findings: bool,
    pub pieces: bool,
    pub tasks: Tasks,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Control {
    Need(Needs),
    SaveRecording,
    SaveSettings(Settings),
    Signal(ProcessId, Signal),
    TogglePause,
    StepForward,
    StepBack,
    Speed(f64),
    SeekTenths(i64),
    GoTo(Position),
    NextMark,
}

impl From<Snapshot> for Update {
    fn from(snapshot: Snapshot) -> Self {
        Self { snapshots: vec![snapshot], ..Self::default() }
    }
}
