//! Works out a snapshot's power from an energy counter, for devices without a power sensor.

use super::numbers::{NS_PER_SECOND, round_to_thousandths};
use crate::sample::DeviceReading;
pub use crate::sample::plausible::{MOST_WATTS, ceiling_watts};

/// Remembers the previous reading of one device's energy counter.
#[derive(Clone, Default)]
pub struct PowerMeter {
    previous: Option<EnergyReading>,
    watts: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
struct EnergyReading {
    read_ns: u64,
    joules: f64,
}

impl PowerMeter {
    /// Returns the mean power between the counter's last two readings, if it is plausible.
    pub fn update(&mut self, device: &DeviceReading) -> Option<f64> {
        let read_ns = device.read_ns;
        let now = device.sensors.energy_joules.map(|joules| EnergyReading { read_ns, joules });
        // A sample repeats the previous reading if there is no newer one. The previous power then
        // still applies.
        if now != self.previous {
            let watts = mean_watts(self.previous, now);
            let plausible = watts.filter(|&watts| watts > 0.0 && watts <= ceiling_watts(device));
            self.watts = plausible.map(round_to_thousandths);
            self.previous = now;
        }
        self.watts
    }
}

fn mean_watts(before: Option<EnergyReading>, now: Option<EnergyReading>) -> Option<f64> {
    let before = before?;
    let now = now?;
    let elapsed_ns = now.read_ns.saturating_sub(before.read_ns);
    Some((now.joules - before.joules) * NS_PER_SECOND / elapsed_ns as f64)
}
