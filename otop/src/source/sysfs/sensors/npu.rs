//! The files of Intel's NPU, whose driver is `intel_vpu`.

use std::cell::Cell;
use std::path::Path;

use super::HardwareSensors;
use crate::sample::State;
use crate::source::sysfs::sensor_files::SensorFiles;
use crate::source::sysfs::values;

const NS_PER_MICROSECOND: u64 = 1_000;
/// otop reads the clock a moment after the driver does. So an NPU that never rests can seem busy
/// for this much longer than the time between two readings.
const CLOCK_SLACK_NS: u64 = 20_000_000;

/// The NPU suspends within a tenth of a second after its last job, so a tick often finds it asleep
/// although it has worked. Its counts wake nothing, and are read even then.
pub fn add_counts(files: &mut SensorFiles, device: &Path) {
    let previous = Cell::new(None);
    files.add_timed(device.join("npu_busy_time_us"), move |reading, text, read_ns| {
        let Some(busy_us) = values::number(text) else { return };
        let now = BusyTime { busy_ns: busy_us.saturating_mul(NS_PER_MICROSECOND), read_ns };
        let Some(before) = previous.replace(Some(now)) else { return };
        reading.load_percent = now.percent_since(before);
        let has_worked = reading.load_percent.is_some_and(|load| load > 0.0);
        if has_worked && matches!(reading.state, State::Dozing | State::Suspended) {
            reading.state = State::Active;
        }
    });
    files.add(device.join("npu_memory_utilization"), values::number, |s| &mut s.memory_used_bytes);
}

/// Newer kernels have the clocks in the folder `freq`, and keep the older names as aliases.
pub fn add(sensors: &mut HardwareSensors, device: &Path) {
    let clock = ["freq/current_freq", "npu_current_frequency_mhz"].map(|name| device.join(name));
    sensors.changing.add_first_of(clock, values::core_mhz, |s| &mut s.core_clock_mhz);
    let top_clock = ["freq/hw_max_freq", "npu_max_frequency_mhz"].map(|name| device.join(name));
    sensors.top_core_clock.look_in(top_clock, values::core_mhz);
}

/// A reading of the time for which the NPU has had jobs.
#[derive(Clone, Copy)]
struct BusyTime {
    busy_ns: u64,
    read_ns: u64,
}

impl BusyTime {
    /// The load between two readings, to a tenth of a percent. It is unknown if the counter fell,
    /// or rose faster than time passes.
    fn percent_since(self, before: Self) -> Option<f64> {
        let busy_ns = self.busy_ns.checked_sub(before.busy_ns)?;
        let elapsed_ns = self.read_ns.saturating_sub(before.read_ns);
        if elapsed_ns == 0 || busy_ns > elapsed_ns + CLOCK_SLACK_NS {
            return None;
        }
        let fraction = busy_ns.min(elapsed_ns) as f64 / elapsed_ns as f64;
        Some((fraction * 1000.0).round() / 10.0)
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
