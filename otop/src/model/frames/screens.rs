//! Summing up frames into the figures of each screen.

use std::collections::{BTreeMap, BTreeSet};

use super::Frame;
use super::durations::Durations;
use crate::model::numbers::{NS_PER_SECOND, add_known, round_to_thousandths};
use crate::model::{ScreenFrames, index_in};
use crate::sample::{Pacing, Sample, Screen, Text};

/// Fewer than eight frames a second are not seen as motion. So a screen that waits longer than this
/// for a frame, and not because the frame is late, was at rest.
pub const LONGEST_STEP_NS: u64 = 125_000_000;

/// In a shorter time than this, the number of frames is a matter of luck, and gives no rate.
pub const SHORTEST_RATE_NS: u64 = 50_000_000;

/// Takes frames, and gives the figures of each screen. Its size does not depend on their number.
#[derive(Clone, Debug, Default)]
pub struct ScreenTally {
    screens: BTreeMap<ScreenKey, ScreenSums>,
    device_indexes: DeviceIndexes,
}

/// The index of each GPU that drives a screen, by its id.
pub type DeviceIndexes = BTreeMap<Text, u32>;

pub fn device_indexes_in(sample: &Sample) -> DeviceIndexes {
    let mut indexes = DeviceIndexes::new();
    for screen in &sample.timeline.screens {
        if !indexes.contains_key(&screen.device)
            && let Some(index) = index_in(sample, &screen.device)
        {
            indexes.insert(screen.device.clone(), index);
        }
    }
    indexes
}

/// Identifies a screen across changes of its mode.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ScreenKey {
    device: Text,
    name: Option<Text>,
    /// A connector can move to another controller, so this is set only if there is no name.
    crtc: Option<u32>,
}

#[derive(Clone, Debug, Default)]
struct ScreenSums {
    crtc: u32,
    period_ns: Option<u64>,
    has_variable_refresh: bool,
    watched_ns: u64,
    flips: u64,
    dropped: Option<u64>,
    frame_times: Durations,
    latencies: Durations,
}

impl ScreenKey {
    fn of(screen: &Screen) -> Self {
        let crtc = if screen.name.is_none() { Some(screen.crtc) } else { None };
        Self { device: screen.device.clone(), name: screen.name.clone(), crtc }
    }
}

impl ScreenTally {
    /// Notes that these screens were on, and were watched, for `length_ns` more.
    pub fn watch<'a>(&mut self, screens: impl IntoIterator<Item = &'a Screen>, length_ns: u64) {
        // A screen whose mode has changed is listed once for each mode.
        let mut seen = BTreeSet::new();
        for screen in screens {
            let sums = self.sums_of(screen);
            if seen.insert(ScreenKey::of(screen)) {
                sums.watched_ns = sums.watched_ns.saturating_add(length_ns);
            }
        }
    }

    pub fn add_device_indexes(&mut self, indexes: &DeviceIndexes) {
        self.device_indexes.extend(indexes.clone());
    }

    /// Adds a frame that was shown in the watched time.
    pub fn add(&mut self, frame: &Frame) {
        let sums = self.sums_of(&frame.screen);
        sums.flips += 1;
        sums.has_variable_refresh |= frame.pacing == Pacing::Variable;
        add_known(&mut sums.dropped, frame.dropped);
        if let Some(frame_time_ns) = frame_time_without_rest_ns(frame) {
            sums.frame_times.add(frame_time_ns);
        }
        // Turning a screen on takes long, and nobody is watching it yet.
        if frame.pacing != Pacing::Modeset {
            sums.latencies.add(frame.shown_ns.saturating_sub(frame.committed_ns));
        }
    }

    /// Adds the drops of a frame that has not been shown yet. Returns false if its screen was not
    /// watched.
    pub fn add_stuck(&mut self, frame: &Frame) -> bool {
        let Some(sums) = self.screens.get_mut(&ScreenKey::of(&frame.screen)) else { return false };
        add_known(&mut sums.dropped, frame.dropped);
        true
    }

    /// The figures so far, in the order of the screens' devices and names.
    pub fn figures(&self) -> Vec<ScreenFrames> {
        let index_of = |key: &ScreenKey| self.device_indexes.get(&key.device).copied();
        self.screens.iter().map(|(key, sums)| sums.figures(key, index_of(key))).collect()
    }

    fn sums_of(&mut self, screen: &Screen) -> &mut ScreenSums {
        let sums = self.screens.entry(ScreenKey::of(screen)).or_default();
        sums.crtc = screen.crtc;
        sums.period_ns = screen.period_ns;
        sums
    }
}

impl ScreenSums {
    fn figures(&self, key: &ScreenKey, device_index: Option<u32>) -> ScreenFrames {
        let slow_frame_ns = self.frame_times.mean_of_longest_percent_ns();
        ScreenFrames {
            device: key.device.clone(),
            device_index,
            name: key.name.clone(),
            crtc: self.crtc,
            refresh_hz: self.period_ns.and_then(|ns| per_second(1, ns)),
            variable_refresh: self.has_variable_refresh,
            flips: self.flips,
            // A dropped frame is counted with the frame that ends the wait.
            dropped_frames: if self.flips == 0 { Some(0) } else { self.dropped },
            fps: if self.watched_ns < SHORTEST_RATE_NS {
                None
            } else {
                per_second(self.flips, self.watched_ns)
            },
            low_1_percent_fps: slow_frame_ns.and_then(|ns| per_second(1, ns)),
            frame_time_p50_ns: self.frame_times.percentile_ns(50),
            frame_time_p99_ns: self.frame_times.percentile_ns(99),
            frame_time_max_ns: self.frame_times.longest_ns(),
            latency_p50_ns: self.latencies.percentile_ns(50),
            latency_p99_ns: self.latencies.percentile_ns(99),
            latency_max_ns: self.latencies.longest_ns(),
        }
    }
}

/// A frame's time as a viewer felt it. It is `None` if the frame only ends a rest or a pause. A
/// frame that ends one and is late too counts from when it was wanted.
pub fn frame_time_without_rest_ns(frame: &Frame) -> Option<u64> {
    let frame_time_ns = frame.frame_time_ns?;
    let period_ns = frame.screen.period_ns.unwrap_or(0);
    let late_ns = late_ns(frame);
    let has_rested = frame.ends_pause || frame_time_ns.saturating_sub(late_ns) > LONGEST_STEP_NS;
    if !has_rested {
        return Some(frame_time_ns);
    }
    if late_ns == 0 {
        return None;
    }
    Some(late_ns.saturating_add(period_ns).min(frame_time_ns))
}

/// How much later than it was wanted a frame was shown.
pub fn late_ns(frame: &Frame) -> u64 {
    match (frame.dropped, &frame.delay) {
        (Some(dropped), _) if dropped > 0 => {
            dropped.saturating_mul(frame.screen.period_ns.unwrap_or(0))
        }
        (_, Some(delay)) => delay.length_ns,
        _ => 0,
    }
}

/// Returns `None` if no time has passed.
fn per_second(count: u64, length_ns: u64) -> Option<f64> {
    if length_ns == 0 {
        return None;
    }
    Some(round_to_thousandths(count as f64 * NS_PER_SECOND / length_ns as f64))
}
