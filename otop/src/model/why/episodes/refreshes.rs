//! The refresh rates of the screens. A file without flips still shows them in its vblanks.

use std::collections::BTreeMap;

use crate::model::timeline::ResolvedTimeline;
use crate::sample::Vblank;

/// A rate counts as a screen's if it is within this share of it.
const RATE_TOLERANCE: f64 = 0.05;
/// Vblanks that are further apart than this come from no screen that is in use.
const LONGEST_PERIOD_NS: u64 = 50_000_000;

#[derive(Default)]
pub struct Refreshes {
    /// The latest periods that are known.
    periods_ns: Vec<u64>,
}

impl Refreshes {
    pub fn add(&mut self, timeline: &ResolvedTimeline) {
        let modes = timeline.screens().iter().filter_map(|screen| screen.period_ns);
        let mut periods_ns: Vec<u64> = modes.collect();
        if periods_ns.is_empty() {
            periods_ns = periods_between(timeline.vblanks());
        }
        periods_ns.retain(|period_ns| (1..=LONGEST_PERIOD_NS).contains(period_ns));
        if !periods_ns.is_empty() {
            self.periods_ns = periods_ns;
        }
    }

    /// The period of the slowest screen.
    pub fn longest_period_ns(&self) -> Option<u64> {
        self.periods_ns.iter().copied().max()
    }

    /// Whether so many frames in so much time are a frame for each refresh of some screen.
    pub fn is_a_screens_rate(&self, frames: u64, length_ns: u64) -> bool {
        self.periods_ns.iter().any(|&period_ns| {
            let refreshes = length_ns as f64 / period_ns as f64;
            (frames as f64 - refreshes).abs() <= refreshes * RATE_TOLERANCE
        })
    }
}

/// For each display controller, the median time between two vblanks that follow each other.
fn periods_between(vblanks: &[Vblank]) -> Vec<u64> {
    let mut latest: BTreeMap<u32, &Vblank> = BTreeMap::new();
    let mut intervals_ns: BTreeMap<u32, Vec<u64>> = BTreeMap::new();
    for vblank in vblanks {
        if let Some(previous) = latest.insert(vblank.crtc, vblank)
            && vblank.count == previous.count.wrapping_add(1)
        {
            let interval_ns = vblank.time_ns.saturating_sub(previous.time_ns);
            intervals_ns.entry(vblank.crtc).or_default().push(interval_ns);
        }
    }
    let mut periods_ns = Vec::new();
    for mut list in intervals_ns.into_values() {
        list.sort_unstable();
        periods_ns.push(list[list.len() / 2]);
    }
    periods_ns
}
