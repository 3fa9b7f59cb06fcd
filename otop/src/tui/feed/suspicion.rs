//! Decides when a feed looks for episodes although no view shows them.
//!
//! The banner tells of the episodes that `otop why` finds. That analysis is too costly for every
//! tick of a healthy machine, so it runs only after a late frame or a long wait.

use std::sync::Arc;

use super::{FramePiece, SERIOUS_WAIT_NS};
use crate::model::{Process, Snapshot};

/// A process with this load keeps its own jobs waiting.
const SATURATED_PERCENT: f64 = 90.0;

/// Whether the snapshot's interval may have an episode that deserves a banner.
pub fn is_suspicious(snapshot: &Snapshot, pieces: &[Arc<FramePiece>]) -> bool {
    snapshot.processes.iter().any(has_long_wait) || has_late_frame(snapshot, pieces)
}

fn has_long_wait(process: &Process) -> bool {
    process.jobs.wait_p99_ns.is_some_and(|wait_ns| wait_ns >= SERIOUS_WAIT_NS)
        && process.busy_percent.is_none_or(|percent| percent < SATURATED_PERCENT)
}

fn has_late_frame(snapshot: &Snapshot, pieces: &[Arc<FramePiece>]) -> bool {
    let end_ns = snapshot.monotonic_ns;
    let start_ns = end_ns.saturating_sub(snapshot.interval_ns);
    let recent = pieces.iter().filter(|piece| piece.span.end > start_ns);
    let mut frames = recent.flat_map(|piece| &piece.frames);
    frames.any(|frame| frame.delay.is_some() && frame.shown_ns <= end_ns)
}
