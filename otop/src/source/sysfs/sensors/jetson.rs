//! The load of a Jetson's GPU, and the power meter and fan of its module.
//!
//! The meter is an INA3221, which watches three supply rails. The names of the chips and the rails
//! come from the device tree, so reading them does not block.

use std::path::Path;

use super::{HardwareSensors, hwmon};
use crate::drivers::{self, NVGPU};
use crate::sample::DeviceReading;
use crate::source::files::{entries, read_text, read_value};
use crate::source::sysfs::device::DeviceLocation;
use crate::source::sysfs::sensor_files::SensorFiles;
use crate::source::sysfs::values;

/// From Thor on, a Jetson's GPU is on PCI and has NVIDIA's usual driver. It has a device of this
/// name for the clock of its shaders, which a card lacks.
pub const THOR_SHADERS: &str = "gpu-gpc-0";

/// What a supply rail feeds.
#[derive(Clone, Copy)]
enum Rail {
    Gpu,
    GpuAndCpu,
}

impl Rail {
    fn named_in(file: &Path) -> Option<Self> {
        match read_text(file).ok()?.as_str() {
            // `VDD_GPU_SOC` also feeds the memory controller and the video engines, which a card's
            // power includes too.
            "GPU" | "POM_5V_GPU" | "VDD_SYS_GPU" | "VDD_GPU" | "VDD_GPU_SOC" => Some(Self::Gpu),
            "VDD_CPU_GPU_CV" => Some(Self::GpuAndCpu),
            _ => None,
        }
    }

    fn store(self, reading: &mut DeviceReading, watts: f64) {
        // Unlike a card, an idle GPU inside a larger chip can truly draw 0 W.
        reading.integrated = true;
        match self {
            Self::Gpu => reading.sensors.power_watts = Some(watts),
            Self::GpuAndCpu => reading.sensors.socket_power_watts = Some(watts),
        }
    }
}

pub fn is_jetson(location: &DeviceLocation) -> bool {
    location.driver().is_some_and(|driver| drivers::is_same(NVGPU, driver))
        || location.folder.join(THOR_SHADERS).exists()
}

pub fn add(sensors: &mut HardwareSensors, location: &DeviceLocation) {
    if !is_jetson(location) {
        return;
    }
    let files = &mut sensors.changing;
    files.add_load(location.folder.join("load"), values::thousandths_as_percent);
    for chip in hwmon::folders(&location.sysfs.join("class")) {
        match read_text(&chip.join("name")).unwrap_or_default().as_str() {
            "ina3221" => add_hwmon_rails(files, &chip),
            "pwmfan" => files.add(chip.join("pwm1"), values::pwm_percent, |s| &mut s.fan_percent),
            "pwm_tach" => files.add(chip.join("rpm"), values::number, |s| &mut s.fan_rpm),
            _ => {}
        }
    }
    for chip in entries(&location.sysfs.join("bus/iio/devices")) {
        add_iio_rails(files, &chip.path());
    }
}

/// In hwmon, the meter gives milliamperes and millivolts.
fn add_hwmon_rails(files: &mut SensorFiles, meter: &Path) {
    for channel in hwmon::numbers(meter, "in", "_label") {
        let Some(rail) = Rail::named_in(&meter.join(format!("in{channel}_label"))) else {
            continue;
        };
        let voltage = meter.join(format!("in{channel}_input"));
        files.add_with(meter.join(format!("curr{channel}_input")), move |reading, text| {
            if let Some(milliamperes) = values::number(text)
                && let Some(millivolts) = read_value::<u64>(&voltage)
            {
                rail.store(reading, milliamperes as f64 * millivolts as f64 / 1e6);
            }
        });
    }
}

/// Up to JetPack 4, the meter is an industrial I/O (iio) device, and gives milliwatts.
fn add_iio_rails(files: &mut SensorFiles, meter: &Path) {
    for channel in hwmon::numbers(meter, "rail_name_", "") {
        let Some(rail) = Rail::named_in(&meter.join(format!("rail_name_{channel}"))) else {
            continue;
        };
        files.add_with(meter.join(format!("in_power{channel}_input")), move |reading, text| {
            if let Some(milliwatts) = values::number(text) {
                rail.store(reading, milliwatts as f64 / 1e3);
            }
        });
    }
}
