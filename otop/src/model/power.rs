//! Power from an energy counter, for devices that give no other.

use crate::sample::DeviceReading;

/// No GPU draws more; a counter that says so has jumped.
pub const MOST_WATTS: f64 = 2500.0;
/// Short bursts pass the sustained limit, but not by this factor.
const BURST: f64 = 4.0;

#[derive(Default)]
pub struct EnergyMeter {
    /// When the counter was last read, and its value.
    previous: Option<(u64, f64)>,
    watts: Option<f64>,
}

impl EnergyMeter {
    pub fn watts(&mut self, reading: &DeviceReading) -> Option<f64> {
        let now = reading.sensors.energy_joules.map(|joules| (reading.read_ns, joules));
        let before = std::mem::replace(&mut self.previous, now);
        // A reading that is repeated has no new span to speak of.
        if before != now {
            let mean = |((then_ns, then), (now_ns, now)): ((u64, f64), (u64, f64))| {
                (now - then) * 1e9 / now_ns.saturating_sub(then_ns) as f64
            };
            let is_plausible = |&watts: &f64| watts > 0.0 && watts <= ceiling_watts(reading);
            self.watts = before
                .zip(now)
                .map(mean)
                .filter(is_plausible)
                .map(|watts| (watts * 1e3).round() / 1e3);
        }
        self.watts
    }
}

pub fn ceiling_watts(reading: &DeviceReading) -> f64 {
    let by_limit = reading.sensors.power_limit_watts.map(|limit| limit * BURST);
    reading.power_ceiling_watts.or(by_limit).unwrap_or(MOST_WATTS)
}
