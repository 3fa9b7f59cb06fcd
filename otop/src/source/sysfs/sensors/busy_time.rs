//! Works out a device's load from a counter of its busy time.

use crate::sample::{DeviceReading, State};

/// otop reads the clock a moment after the driver does. So a device that never rests can seem busy
/// for this much longer than the time between two readings.
const CLOCK_SLACK_NS: u64 = 20_000_000;

/// A reading of the time for which a device has had jobs.
#[derive(Clone, Copy)]
pub struct BusyTime {
    pub busy_ns: u64,
    pub read_ns: u64,
}

impl BusyTime {
    /// The load between two readings, to a tenth of a percent. It is unknown if the counter fell,
    /// or rose faster than time passes.
    pub fn percent_since(self, before: Self) -> Option<f64> {
        let busy_ns = self.busy_ns.checked_sub(before.busy_ns)?;
        let elapsed_ns = self.read_ns.saturating_sub(before.read_ns);
        if elapsed_ns == 0 || busy_ns > elapsed_ns.saturating_add(CLOCK_SLACK_NS) {
            return None;
        }
        let fraction = busy_ns.min(elapsed_ns) as f64 / elapsed_ns as f64;
        Some((fraction * 1000.0).round() / 10.0)
    }
}

/// Stores a load that is a mean since the previous tick. A device that worked in that time counts
/// as active, even if it is asleep again.
pub fn store_load(reading: &mut DeviceReading, percent: Option<f64>) {
    reading.load_percent = percent;
    let has_worked = percent.is_some_and(|load| load > 0.0);
    if has_worked && matches!(reading.state, State::Dozing | State::Suspended) {
        reading.state = State::Active;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The load in a second, in which the counter goes from 5 s to `busy_ms`.
    fn percent_at(busy_ms: u64) -> Option<f64> {
        let before = BusyTime { busy_ns: 5_000_000_000, read_ns: 9_000_000_000 };
        BusyTime { busy_ns: busy_ms * 1_000_000, read_ns: 10_000_000_000 }.percent_since(before)
    }

    #[test]
    fn busy_time_gives_the_load_unless_it_falls_or_outruns_the_clock() {
        assert_eq!(percent_at(5_600), Some(60.0));
        assert_eq!(percent_at(5_000), Some(0.0));
        assert_eq!(percent_at(6_001), Some(100.0));
        assert_eq!(percent_at(7_000), None);
        assert_eq!(percent_at(10), None);
    }
}
