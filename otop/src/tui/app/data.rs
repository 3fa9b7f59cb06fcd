//! Everything that has come from the feed, and what the TUI remembers of it.

use std::sync::Arc;

use super::alerts::Alerts;
use super::ended::EndedProcesses;
use super::history::GraphHistory;
use crate::model::why::Findings;
use crate::model::{Device, Snapshot};
use crate::tui::feed::TimelinePiece;

#[derive(Clone, Default)]
pub struct FeedData {
    /// The latest snapshot. Its `processes` have been extended with the other rows of the table:
    /// the unattributed load, the processes that have just ended, and those that use no GPU.
    pub snapshot: Option<Arc<Snapshot>>,
    pub history: GraphHistory,
    pub alerts: Alerts,
    pub findings: Option<Arc<Findings>>,
    /// The timeline, oldest piece first.
    pub pieces: Vec<Arc<TimelinePiece>>,
    ended: EndedProcesses,
}

impl FeedData {
    pub fn add_snapshot(&mut self, mut snapshot: Snapshot) {
        snapshot.processes.extend(snapshot.devices.iter().filter_map(Device::unattributed));
        // The order matters. The alerts need the history without this snapshot, and the ended
        // processes need the history with it.
        self.alerts.check_snapshot(&snapshot, &self.history);
        self.history.record(&snapshot);
        self.ended.record(&snapshot, &self.history);

        snapshot.processes.extend(self.ended.lingering());
        snapshot.processes.append(&mut snapshot.tasks);
        self.snapshot = Some(Arc::new(snapshot));
    }

    pub fn set_findings(&mut self, findings: Arc<Findings>) {
        self.alerts.check_findings(&findings);
        self.findings = Some(findings);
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
        if self.pieces.is_empty() {
            self.pieces = other.pieces.clone();
        }
    }
}
