//! The sensors of a GPU that is part of a system on a chip (SoC), such as Jetson, Adreno or Mali.
//!
//! Such a GPU has its clock in devfreq. Its thermometers belong to the chip, and only their names
//! tie them to the GPU.

use std::path::Path;

use super::thermometers::Thermometer;
use super::{HardwareSensors, hwmon};
use crate::source::files::{entries, field, read_text};
use crate::source::sysfs::device::DeviceLocation;
use crate::source::sysfs::values;

pub fn add(sensors: &mut HardwareSensors, location: &DeviceLocation) {
    let devfreq = entries(&location.folder.join("devfreq")).map(|entry| entry.path()).min();
    if let Some(devfreq) = devfreq {
        add_devfreq(sensors, &devfreq);
    }
    if is_gpu_of_soc(location) && sensors.thermometers.is_empty() {
        add_thermal_zones(sensors, location.sysfs);
    }
}

/// This is false for a card in a slot, and for the NPU that a chip may have beside its GPU.
fn is_gpu_of_soc(location: &DeviceLocation) -> bool {
    let is_accelerator =
        location.card.and_then(Path::parent).is_some_and(|class| class.ends_with("accel"));
    let is_on_pci = field(location.uevent, "PCI_SLOT_NAME", '=').is_some();
    !is_on_pci && !is_accelerator
}

fn add_devfreq(sensors: &mut HardwareSensors, devfreq: &Path) {
    let all_clocks = devfreq.join("available_frequencies");
    sensors.fixed.add(all_clocks, values::highest_core_hertz, |s| &mut s.core_clock_max_mhz);
    let files = &mut sensors.changing;
    files.add(devfreq.join("cur_freq"), values::core_hertz, |s| &mut s.core_clock_mhz);
    // This limit follows the board's power mode and its temperature, so it is read at every tick.
    files.add(devfreq.join("max_freq"), values::core_hertz, |s| &mut s.core_clock_max_mhz);
    files.add_load(devfreq.join("load"), rockchip_load);
}

/// Rockchip's kernels add this file to devfreq. Its text is like `37@800000000Hz`.
fn rockchip_load(text: &str) -> Option<f64> {
    let (percent, _clock) = text.split_once('@')?;
    values::percent(percent)
}

/// Adds the zones that the device tree names after the GPU, such as `gpu-thermal`, `GPU-therm` and
/// `gpuss0-thermal`.
fn add_thermal_zones(sensors: &mut HardwareSensors, sysfs: &Path) {
    let class = sysfs.join("class/thermal");
    for number in hwmon::numbers(&class, "thermal_zone", "") {
        let zone = class.join(format!("thermal_zone{number}"));
        if let Ok(name) = read_text(&zone.join("type"))
            && name.to_ascii_lowercase().starts_with("gpu")
        {
            let input = zone.join("temp");
            let thermometer = Thermometer { input, label_file: None, default_label: name.into() };
            sensors.thermometers.add(thermometer);
        }
    }
}
