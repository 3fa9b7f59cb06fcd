//! The sensors of a GPU that is part of a system on a chip (SoC), such as Jetson, Adreno or Mali.
//!
//! Such a GPU has its clock in devfreq. Its thermometers and its power meter belong to the chip or
//! the board, and only their names tie them to the GPU.

use std::path::{Path, PathBuf};

use super::thermometers::Thermometer;
use super::{HardwareSensors, hwmon};
use crate::sample::Sensors;
use crate::source::files::{entries, field, read_text, read_value};
use crate::source::sysfs::device::DeviceLocation;
use crate::source::sysfs::sensor_files::SensorFiles;
use crate::source::sysfs::values;

const JETSON_DRIVERS: [&str; 2] = ["gk20a", "nvgpu"];
/// The chip that meters a Jetson's supply rails.
const JETSON_POWER_METER: &str = "ina3221";
/// The rails that feed a Jetson's GPU and no CPU. The last also feeds the memory controller and the
/// video engines, which a card's power includes too.
const GPU_RAILS: [&str; 3] = ["GPU", "VDD_GPU", "VDD_GPU_SOC"];
/// The smaller Jetsons feed their GPU and their CPU from this rail.
const SHARED_RAIL: &str = "VDD_CPU_GPU_CV";

pub fn add(sensors: &mut HardwareSensors, location: &DeviceLocation) {
    let devfreq = entries(&location.folder.join("devfreq")).map(|entry| entry.path()).min();
    if let Some(devfreq) = devfreq {
        add_devfreq(sensors, &devfreq);
    }
    if !is_gpu_of_soc(location) {
        return;
    }
    if sensors.thermometers.is_empty() {
        add_thermal_zones(sensors, location.sysfs);
    }
    if location.driver().is_some_and(|driver| JETSON_DRIVERS.contains(&driver)) {
        sensors.changing.add_load(location.folder.join("load"), values::thousandths_as_percent);
        add_jetson_rails(&mut sensors.changing, location.sysfs);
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

/// The names of the meters and their rails come from the device tree, so reading them does not
/// block.
fn add_jetson_rails(files: &mut SensorFiles, sysfs: &Path) {
    for meter in hwmon::folders(&sysfs.join("class")) {
        if !read_text(&meter.join("name")).is_ok_and(|name| name == JETSON_POWER_METER) {
            continue;
        }
        for channel in hwmon::numbers(&meter, "in", "_label") {
            let Ok(rail) = read_text(&meter.join(format!("in{channel}_label"))) else { continue };
            let current = meter.join(format!("curr{channel}_input"));
            let voltage = meter.join(format!("in{channel}_input"));
            if GPU_RAILS.contains(&rail.as_str()) {
                add_rail(files, current, voltage, |s| &mut s.power_watts);
            } else if rail == SHARED_RAIL {
                add_rail(files, current, voltage, |s| &mut s.socket_power_watts);
            }
        }
    }
}

/// The meter gives milliamperes and millivolts, whose product is in microwatts.
fn add_rail(
    files: &mut SensorFiles,
    current: PathBuf,
    voltage: PathBuf,
    figure: fn(&mut Sensors) -> &mut Option<f64>,
) {
    files.add_with(current, move |reading, text| {
        // This tells the model that a GPU rail of 0 W can be true, and is part of a larger chip.
        reading.integrated = true;
        if let Some(milliamperes) = values::number(text)
            && let Some(millivolts) = read_value::<u64>(&voltage)
        {
            *figure(&mut reading.sensors) = Some(milliamperes as f64 * millivolts as f64 / 1e6);
        }
    });
}
