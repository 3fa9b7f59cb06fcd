//! The clocks of Intel's GPUs, and their reasons to throttle. i915 and xe have the same figures in
//! different places.

use super::HardwareSensors;
use crate::sample::{DeviceReading, Throttle};
use crate::source::sysfs::device::DeviceLocation;
use crate::source::sysfs::values;

/// Intel's drivers have one file for each reason to throttle. These are the endings of the files'
/// names.
const THROTTLES: [(&str, Throttle); 8] = [
    ("pl1", Throttle::Power),
    ("pl2", Throttle::Power),
    ("pl4", Throttle::Power),
    ("vr_tdc", Throttle::Current),
    ("thermal", Throttle::Thermal),
    ("ratl", Throttle::Thermal),
    ("vr_thermalert", Throttle::Thermal),
    ("prochot", Throttle::Thermal),
];

pub fn add(sensors: &mut HardwareSensors, location: &DeviceLocation) {
    let i915 = location.card.unwrap_or(location.folder);
    let xe = location.folder.join("tile0/gt0/freq0");
    let clock = [i915.join("gt_act_freq_mhz"), xe.join("act_freq")];
    sensors.changing.add_first_of(clock, values::core_mhz, |s| &mut s.core_clock_mhz);
    let top_clock = [i915.join("gt_RP0_freq_mhz"), xe.join("rp0_freq")];
    sensors.top_core_clock.look_in(top_clock, values::core_mhz);

    for (name, reason) in THROTTLES {
        let store = move |reading: &mut DeviceReading, text: &str| {
            store_throttle(reading, reason, text);
        };
        sensors.changing.add_with(i915.join(format!("gt/gt0/throttle_reason_{name}")), store);
        sensors.changing.add_with(xe.join(format!("throttle/reason_{name}")), store);
    }
}

/// Adds `reason` to the list if its file does not read 0. A file that reads 0 still creates the
/// list, because an empty list means "not throttled" while no list means "unknown".
fn store_throttle(reading: &mut DeviceReading, reason: Throttle, text: &str) {
    let Some(flag) = values::number(text) else { return };
    let reasons = reading.sensors.throttle_reasons.get_or_insert_default();
    if flag != 0 && !reasons.contains(&reason) {
        reasons.push(reason);
    }
}
