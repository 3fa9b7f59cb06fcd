//! The metrics about otop itself: whether its sources work, and what it costs.

use std::time::UNIX_EPOCH;

use super::catalogue::{BUILD_INFO, LOST_EVENTS, OWN_CPU_TIME, OWN_MEMORY, SAMPLE_TIME, SOURCE_UP};
use super::format::{Labels, Page};
use super::units::{float, seconds};
use crate::model::Snapshot;
use crate::sample::Footprint;

#[derive(Default)]
pub struct Health {
    lost_events: u64,
}

impl Health {
    pub fn add(&mut self, snapshot: &Snapshot) {
        self.lost_events = self.lost_events.saturating_add(snapshot.lost_events);
    }

    pub fn write(&self, snapshot: &Snapshot, footprint: Option<Footprint>, page: &mut Page) {
        page.add(BUILD_INFO, &Labels::NONE.with("version", env!("CARGO_PKG_VERSION")), 1.0);
        page.add(LOST_EVENTS, &Labels::NONE, float(self.lost_events));

        let coverage = snapshot.coverage;
        let source = |name| Labels::NONE.with("source", name);
        page.add_flag(SOURCE_UP, &source("scheduler"), coverage.scheduler);
        page.add_flag(SOURCE_UP, &source("calls"), coverage.calls);
        page.add_flag(SOURCE_UP, &source("frames"), coverage.frames);
        page.add_flag(SOURCE_UP, &source("kernel_log"), coverage.kernel_log);
        page.add_flag(SOURCE_UP, &source("all_processes"), coverage.all_processes);

        if let Some(time) = snapshot.time
            && let Ok(since_epoch) = time.duration_since(UNIX_EPOCH)
        {
            page.add(SAMPLE_TIME, &Labels::NONE, since_epoch.as_millis() as f64 / 1e3);
        }
        if let Some(footprint) = footprint {
            page.add(OWN_CPU_TIME, &Labels::NONE, seconds(footprint.cpu_ns));
            page.add(OWN_MEMORY, &Labels::NONE, footprint.resident_bytes.map(float));
        }
    }
}
