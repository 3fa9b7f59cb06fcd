//! Which file of sysfs gives which figure.
//!
//! Every file is optional. When a device appears, otop looks once for all of the files, whatever
//! the device's driver is. From then on it reads those that it found. Each submodule adds the files
//! of one interface.

mod amdgpu;
mod busy_time;
mod hwmon;
mod intel;
mod jetson;
mod npu;
mod pcie;
mod soc;
mod thermometers;
mod top_clock;
mod v3d;

use std::path::Path;

pub use self::amdgpu::is_apu;
use self::thermometers::Thermometers;
use self::top_clock::TopClock;
use super::device::DeviceLocation;
use super::gpu_metrics::GpuMetrics;
use super::sensor_files::SensorFiles;
use crate::sample::DeviceReading;
use crate::source::clock::monotonic_ns;

/// Finds the counts that the driver keeps itself, and need not ask the hardware for. They are the
/// memory in use, and the busy time.
pub fn find_counts(device: &Path) -> SensorFiles {
    let mut files = SensorFiles::default();
    amdgpu::add_counts(&mut files, device);
    npu::add_counts(&mut files, device);
    v3d::add_counts(&mut files, device);
    files
}

/// The files that ask the hardware, so that reading them keeps a device awake.
#[derive(Default)]
pub struct HardwareSensors {
    /// amdgpu's binary table of many sensors.
    gpu_metrics: Option<GpuMetrics>,
    changing: SensorFiles,
    thermometers: Thermometers,
    /// Figures that never change, and so are read once.
    fixed: SensorFiles,
    top_core_clock: TopClock,
    top_memory_clock: TopClock,
}

impl HardwareSensors {
    pub fn find(location: &DeviceLocation) -> Self {
        let mut sensors = Self::default();
        amdgpu::add(&mut sensors, location.folder);
        hwmon::add(&mut sensors, location);
        soc::add(&mut sensors, location);
        jetson::add(&mut sensors, location);
        intel::add(&mut sensors, location);
        npu::add(&mut sensors, location.folder);
        pcie::add(&mut sensors, location);
        sensors
    }

    pub fn is_empty(&self) -> bool {
        self.gpu_metrics.is_none()
            && self.changing.is_empty()
            && self.thermometers.is_empty()
            && self.fixed.is_empty()
            && self.top_core_clock.is_empty()
            && self.top_memory_clock.is_empty()
    }

    pub fn read_fixed(&self, mut reading: DeviceReading) -> DeviceReading {
        self.fixed.read(&mut reading);
        reading
    }

    pub fn read_changing(&self, mut reading: DeviceReading) -> DeviceReading {
        // The table is read first, so that a plain file with the same figure overwrites it.
        if let Some(table) = &self.gpu_metrics {
            table.read(&mut reading);
        }
        reading.read_ns = monotonic_ns();
        self.changing.read(&mut reading);

        let sensors = &mut reading.sensors;
        self.thermometers.read(sensors);
        if let Some(mhz) = self.top_core_clock.mhz(sensors.core_clock_mhz) {
            sensors.core_clock_max_mhz = Some(mhz);
        }
        sensors.memory_clock_max_mhz = self.top_memory_clock.mhz(sensors.memory_clock_mhz);
        reading
    }
}
