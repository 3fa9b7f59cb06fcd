//! The metrics of screens.

use std::collections::BTreeMap;

use super::catalogue::{
    SCREEN_DROPPED_FRAMES, SCREEN_FRAMES, SCREEN_LATENCY, SCREEN_LONGEST_FRAME, SCREEN_REFRESH,
};
use super::format::{Labels, Page};
use super::units::{float, seconds};
use crate::model::numbers::add_known;
use crate::model::{ScreenFrames, Snapshot};

/// A screen's counters stay when it is turned off.
#[derive(Default)]
pub struct Screens {
    totals: BTreeMap<Labels, Totals>,
}

#[derive(Default)]
struct Totals {
    frames: u64,
    dropped_frames: Option<u64>,
}

impl Screens {
    pub fn add(&mut self, snapshot: &Snapshot) {
        for screen in &snapshot.screens {
            let totals = self.totals.entry(labels_of(screen)).or_default();
            totals.frames = totals.frames.saturating_add(screen.flips);
            add_known(&mut totals.dropped_frames, screen.dropped_frames);
        }
    }

    pub fn write(&self, snapshot: &Snapshot, page: &mut Page) {
        for (labels, totals) in &self.totals {
            page.add(SCREEN_FRAMES, labels, float(totals.frames));
            page.add(SCREEN_DROPPED_FRAMES, labels, totals.dropped_frames.map(float));
        }
        for screen in &snapshot.screens {
            let labels = labels_of(screen);
            page.add(SCREEN_REFRESH, &labels, screen.refresh_hz);
            page.add(SCREEN_LONGEST_FRAME, &labels, screen.frame_time_max_ns.map(seconds));
            page.add(SCREEN_LATENCY, &labels, screen.latency_p50_ns.map(seconds));
        }
    }
}

fn labels_of(screen: &ScreenFrames) -> Labels {
    Labels::of_device(&screen.device).with("screen", &screen.label())
}
