//! The files of Intel's NPU, whose driver is `intel_vpu`.

use std::cell::Cell;
use std::path::Path;

use super::HardwareSensors;
use super::busy_time::{BusyTime, store_load};
use crate::source::clock::NS_PER_MICROSECOND;
use crate::source::sysfs::sensor_files::SensorFiles;
use crate::source::sysfs::values;

/// The NPU suspends within a tenth of a second after its last job, so a tick often finds it asleep
/// although it has worked. Its counts wake nothing, and are read even then.
pub fn add_counts(files: &mut SensorFiles, device: &Path) {
    let previous = Cell::new(None);
    files.add_timed(device.join("npu_busy_time_us"), move |reading, text, read_ns| {
        let Some(busy_us) = values::number(text) else { return };
        let now = BusyTime { busy_ns: busy_us.saturating_mul(NS_PER_MICROSECOND), read_ns };
        let Some(before) = previous.replace(Some(now)) else { return };
        store_load(reading, now.percent_since(before));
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
