//! Telling the session of the phases and units in the command's output.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

use super::patterns::Patterns;
use crate::model::stat::Instant as Milestone;
use crate::source::{Remote, monotonic_ns};

/// A phase or a count of units in the command's output.
pub struct Sighting {
    pub time_ns: u64,
    pub milestone: Milestone,
}

/// The threads that read the command's output tell the session what they find through this.
#[derive(Clone)]
pub struct Reporter {
    sightings: Sender<Sighting>,
    remote: Remote,
    /// While a sample is on its way, a flood of phases asks for no more.
    awaits_sample: Arc<AtomicBool>,
}

impl Reporter {
    pub fn new(sightings: Sender<Sighting>, remote: Remote) -> Self {
        Self { sightings, remote, awaits_sample: Arc::default() }
    }

    pub fn note_sample(&self) {
        self.awaits_sample.store(false, Ordering::SeqCst);
    }

    pub fn scan(&self, line: &str, patterns: &Patterns) {
        if let Some(count) = patterns.units_in(line) {
            self.report(Milestone::Units(count));
        }
        if let Some(name) = patterns.phase_in(line) {
            self.report(Milestone::Phase(name.into()));
            if !self.awaits_sample.swap(true, Ordering::SeqCst) {
                self.remote.sample_now();
            }
        }
    }

    fn report(&self, milestone: Milestone) {
        let _ = self.sightings.send(Sighting { time_ns: monotonic_ns(), milestone });
    }
}
