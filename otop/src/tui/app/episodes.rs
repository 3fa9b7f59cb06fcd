//! The cursor in the list of episodes, and the process behind an episode's culprit.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::model::why::BlamedEpisode;
use crate::sample::ProcessId;
use crate::tui::feed::TimelinePiece;

/// Each new analysis ranks the episodes anew. The cursor stays on the worst one until the user
/// moves it, and from then on it stays with the episode that it is on.
#[derive(Default)]
pub struct EpisodeCursor {
    pub index: usize,
    chosen: Option<BlamedEpisode>,
}

impl EpisodeCursor {
    pub fn select(&mut self, index: usize, episodes: &[BlamedEpisode]) {
        self.index = index.min(episodes.len().saturating_sub(1));
        self.chosen = episodes.get(self.index).cloned();
    }

    /// Finds the chosen episode in a new list. If it has gone, the cursor returns to the worst.
    pub fn follow(&mut self, episodes: &[BlamedEpisode]) {
        let Some(chosen) = &self.chosen else { return };
        match episodes.iter().position(|episode| is_same(episode, chosen)) {
            Some(index) => self.select(index, episodes),
            None => *self = Self::default(),
        }
    }
}

/// An episode grows while it lasts, and loses its start once that is too long ago.
fn is_same(one: &BlamedEpisode, other: &BlamedEpisode) -> bool {
    one.victim == other.victim
        && one.culprit == other.culprit
        && one.cause == other.cause
        && one.screen == other.screen
        && one.start.monotonic_ns <= end_ns(other)
        && other.start.monotonic_ns <= end_ns(one)
}

pub fn end_ns(episode: &BlamedEpisode) -> u64 {
    episode.start.monotonic_ns.saturating_add(episode.length_ns)
}

/// The time of an episode's worst hitch.
pub fn hitch(episode: &BlamedEpisode) -> Range<u64> {
    let start_ns = episode.worst_start.monotonic_ns;
    start_ns..start_ns.saturating_add(episode.worst_ns)
}

/// Finds the process that a signal for the culprit must go to, or says why there is none.
///
/// An episode has only a pid, which may belong to another process by now. The samples of the
/// episode's own time say which process had it then.
pub fn culprit_of(
    episode: &BlamedEpisode,
    pieces: &[Arc<TimelinePiece>],
) -> Result<ProcessId, &'static str> {
    let Some(culprit) = &episode.culprit else { return Err("this episode has no known culprit") };
    let pid = match culprit.pid {
        None => return Err("the culprits have ended"),
        Some(0) => return Err("the culprit is the kernel"),
        Some(pid) => pid,
    };

    let hitch = hitch(episode);
    let mut candidates = BTreeSet::new();
    for piece in pieces {
        if piece.span().start <= hitch.end && hitch.start <= piece.span().end {
            let ids = piece.block.processes.iter().map(|process| process.id);
            candidates.extend(ids.filter(|id| id.pid == pid));
        }
    }
    let (Some(&id), 1) = (candidates.first(), candidates.len()) else {
        return Err("cannot tell which process the culprit was");
    };

    let mut readings = pieces.iter().flat_map(|piece| &piece.block.processes);
    if readings.any(|process| process.id == id && process.exited) {
        return Err("the culprit has ended");
    }
    Ok(id)
}
