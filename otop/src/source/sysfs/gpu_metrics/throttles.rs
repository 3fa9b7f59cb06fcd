//! Why a GPU's clocks are held down.
//!
//! Older tables have a status, with a bit for each reason. Newer ones have a counter for each
//! reason, which rises while that reason holds. The kernel calls those counters residencies.

use super::HOT_SPOT;
use crate::sample::{Sensors, Throttle};

/// The throttle status has 16 bits for each kind of reason.
const THROTTLE_MASKS: [(u64, Throttle); 3] = [
    (0xffff, Throttle::Power),
    (0xffff << 16, Throttle::Current),
    (0xffff << 32, Throttle::Thermal),
];
/// This bit says that the hot spot's temperature throttles the GPU. RDNA 3 cards set it even when
/// they are cold, so it is believed only from [`HOT_CELSIUS`] up.
const SMU_THROTTLER_TEMP_HOTSPOT_BIT: u32 = 36;
const HOT_CELSIUS: f64 = 90.0;

/// The reading of one residency.
#[derive(Clone, Copy)]
pub struct Counter {
    pub reason: Throttle,
    pub value: u64,
}

/// Decodes the bits of the throttle status. `sensors` must already have the table's temperatures.
pub fn of_status(mut bits: u64, sensors: &Sensors) -> Vec<Throttle> {
    let hot_spot = sensors.temperatures_celsius.get(HOT_SPOT);
    let is_hot = hot_spot.is_some_and(|&celsius| celsius >= HOT_CELSIUS);
    if !is_hot {
        bits &= !(1 << SMU_THROTTLER_TEMP_HOTSPOT_BIT);
    }
    let mut reasons = Vec::new();
    for (mask, reason) in THROTTLE_MASKS {
        if bits & mask != 0 {
            reasons.push(reason);
        }
    }
    reasons
}

/// The reasons whose counters rose between two tables. They are unknown if either table lacks the
/// counters, or if one fell, as at a reset.
pub fn between(before: &[Counter], now: &[Counter]) -> Option<Vec<Throttle>> {
    if now.is_empty() || now.len() != before.len() {
        return None;
    }
    let mut reasons = Vec::new();
    for (before, now) in before.iter().zip(now) {
        if now.value < before.value {
            return None;
        }
        if now.value > before.value {
            reasons.push(now.reason);
        }
    }
    reasons.sort_unstable();
    reasons.dedup();
    Some(reasons)
}
