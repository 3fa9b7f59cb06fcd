//! The feeds, which supply the TUI, and the messages that pass between the two.
//!
//! [`follow`] feeds it from the live machine, and [`play`] from a recording. A feed sends
//! [`Update`]s, and the TUI sends [`Control`]s back.

mod live;
mod piece;
mod replay;

use std::sync::Arc;

pub use live::follow;
pub(crate) use piece::{Bar, Track, label_of};
pub use piece::{OwnerLabel, TimelinePiece};
pub use replay::play;
use rustix::process::Signal;

use super::Settings;
use crate::model::Snapshot;
use crate::model::why::Findings;
use crate::playback::position::Position;
#[cfg(not(test))]
pub use crate::released::tui::feed::*;
use crate::sample::ProcessId;
use crate::source::Tasks;

/// The findings are about this much of the past.
const FINDINGS_SPAN_NS: u64 = 10_000_000_000;
/// This much of the past is on the timeline, and can be saved.
const HELD_SPAN_NS: u64 = 30_000_000_000;
/// Less of the past is held if it has more jobs than this.
const MOST_HELD_JOBS: usize = 1_500_000;

/// News from a feed. What an update leaves out stays as it was.
#[derive(Default)]
pub struct Update {
    /// The oldest comes first. The last is shown, and the others fill the graphs.
    pub snapshots: Vec<Snapshot>,
    /// Whether the snapshots come after a seek, and so do not continue the previous update.
    pub jumped: bool,
    /// It is `None` for the live machine.
    pub playback: Option<Playback>,
    /// These are sent only while [`Needs::findings`] is set.
    pub findings: Option<Arc<Findings>>,
    /// The whole timeline, oldest first. It is sent only while [`Needs::pieces`] is set.
    pub pieces: Option<Vec<Arc<TimelinePiece>>>,
    pub message: Option<String>,
}

/// The state of a replay, for the status line.
#[derive(Clone, Debug)]
pub struct Playback {
    pub title: String,
    /// It is counted from the start of the recording.
    pub position_ns: u64,
    pub length_ns: u64,
    pub speed: f64,
    pub paused: bool,
    pub message: Option<&'static str>,
}

/// What the open view needs beyond snapshots. Each of these has a cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    pub findings: bool,
    pub pieces: bool,
    pub tasks: Tasks,
}

/// What the TUI asks of its feed, or of the program that runs it.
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
    /// Multiplies the speed by a factor.
    Speed(f64),
    /// Moves by so many tenths of the recording.
    SeekTenths(i64),
    GoTo(Position),
    NextMark,
}

impl Needs {
    /// Whether single jobs have to be traced.
    fn jobs(self) -> bool {
        self.findings || self.pieces
    }
}

impl From<Snapshot> for Update {
    fn from(snapshot: Snapshot) -> Self {
        Self { snapshots: vec![snapshot], ..Self::default() }
    }
}
