//! A device's load, memory, power and temperature.

use std::path::{Path, PathBuf};

use crate::sample::DeviceReading;
use crate::source::files::read_value;
use crate::source::sleep::Access;

/// The files that a device has, looked for once.
pub struct SensorFiles {
    load: Option<PathBuf>,
    memory_used: Option<PathBuf>,
    memory_total: Option<PathBuf>,
    power: Option<PathBuf>,
    temperature: Option<PathBuf>,
    northbridge_voltage: Option<PathBuf>,
}

impl SensorFiles {
    pub fn find(device: &Path) -> Self {
        let hwmon = device.join("hwmon").read_dir().into_iter().flatten().flatten().next();
        let hwmon = hwmon.map_or_else(|| device.join("hwmon"), |entry| entry.path());
        let first = |folder: &Path, names: &[&str]| {
            names.iter().map(|name| folder.join(name)).find(|path| path.exists())
        };
        Self {
            load: first(device, &["gpu_busy_percent"]),
            memory_used: first(device, &["mem_info_vram_used"]),
            memory_total: first(device, &["mem_info_vram_total"]),
            power: first(&hwmon, &["power1_average", "power1_input"]),
            temperature: first(&hwmon, &["temp1_input", "temp2_input"]),
            northbridge_voltage: first(&hwmon, &["in1_input"]),
        }
    }

    /// amdgpu has this voltage on APUs only.
    pub fn is_integrated(&self) -> bool {
        self.northbridge_voltage.is_some() && self.load.is_some()
    }

    pub fn read(&self, reading: &mut DeviceReading, access: Access) {
        let count = |path: &Option<PathBuf>| read_value::<u64>(path.as_ref()?);
        // The driver keeps these counts itself, and need not ask the hardware.
        reading.sensors.memory_used_bytes = count(&self.memory_used);
        reading.sensors.memory_total_bytes = count(&self.memory_total);
        if access != Access::Allowed {
            return;
        }
        reading.load_percent =
            count(&self.load).filter(|&load| load <= 100).map(|load| load as f64);
        reading.sensors.power_watts = count(&self.power).map(|microwatts| microwatts as f64 / 1e6);
        reading.sensors.temperature_celsius =
            count(&self.temperature).map(|milli| milli as f64 / 1e3);
    }
}
