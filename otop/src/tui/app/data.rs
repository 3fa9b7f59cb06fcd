//! Everything that has come from the feed, and what the TUI remembers of it.

use std::sync::Arc;

use super::alerts::Alerts;
use super::ended::EndedProcesses;
use super::history::GraphHistory;
use super::timeline::TimelineData;
use crate::model::why::{BlamedEpisode, Findings};
use crate::model::{Device, Snapshot};
use crate::tui::feed::FramePiece;

#[derive(Clone, Default)]
pub struct FeedData {
    /// The latest snapshot. Its `processes` have been extended with the other rows of the table:
    /// the unattributed load, the processes that have just ended, and those that use no GPU.
    pub snapshot: Option<Arc<Snapshot>>,
    pub history: GraphHistory,
    pub alerts: Alerts,
    pub findings: Option<Arc<Findings>>,
    /// The frames for the overview's strips, oldest piece first.
    pub frames: Vec<Arc<FramePiece>>,
    /// This can be older than the rest, while the user looks at a time that the feed has dropped.
    pub timeline: TimelineData,
    ended: EndedProcesses,
}

impl FeedData {
    /// `has_episodes` says whether the feed looks for episodes in the snapshot's time.
    pub fn add_snapshot(&mut self, mut snapshot: Snapshot, has_episodes: bool) {
        snapshot.processes.extend(snapshot.devices.iter().filter_map(Device::unattributed));
        // The order matters. The alerts need the history without this snapshot, and the ended
        // processes need the history with it.
        self.alerts.check_snapshot(&snapshot, &self.history, has_episodes);
        self.history.record(&snapshot);
        self.ended.record(&snapshot, &self.history);

        snapshot.processes.extend(self.ended.lingering());
        snapshot.processes.append(&mut snapshot.tasks);
        self.snapshot = Some(Arc::new(snapshot));
    }

    /// The episodes of the findings, worst first.
    pub fn episodes(&self) -> &[BlamedEpisode] {
        self.findings.as_ref().map_or(&[], |findings| &findings.episodes)
    }

    /// Forgets what earlier snapshots built up. After a seek, they do not lead up to the next one.
    pub fn forget_the_past(&mut self) {
        self.history = GraphHistory::default();
        self.alerts = Alerts::default();
        self.ended = EndedProcesses::default();
    }

    /// Copies the findings and the timeline from `other`, each only if it is missing here.
    pub fn fill_gaps_from(&mut self, other: &Self) {
        if self.findings.is_none() {
            self.findings = other.findings.clone();
        }
        if self.timeline.pieces.is_empty() {
            self.timeline = other.timeline.clone();
        }
    }
}
