//! The files that only amdgpu has.

use std::path::Path;

use super::{HardwareSensors, hwmon};
use crate::drivers::AMDGPU;
use crate::source::sysfs::device::DeviceLocation;
use crate::source::sysfs::gpu_metrics::GpuMetrics;
use crate::source::sysfs::sensor_files::SensorFiles;
use crate::source::sysfs::values;

/// Whether the GPU is part of an AMD processor, which AMD calls an APU. amdgpu reports a
/// northbridge voltage, `in1`, only for those.
pub fn is_apu(location: &DeviceLocation) -> bool {
    location.driver() == Some(AMDGPU)
        && hwmon::folders(location.folder).iter().any(|hwmon| hwmon.join("in1_input").exists())
}

pub fn add_counts(files: &mut SensorFiles, device: &Path) {
    files.add(device.join("mem_info_vram_used"), values::number, |s| &mut s.memory_used_bytes);
    files.add(device.join("mem_info_vram_total"), values::number, |s| &mut s.memory_total_bytes);
    files.add(device.join("mem_info_gtt_used"), values::number, |s| &mut s.gtt_used_bytes);
    files.add(device.join("mem_info_gtt_total"), values::number, |s| &mut s.gtt_total_bytes);
}

pub fn add(sensors: &mut HardwareSensors, device: &Path) {
    sensors.gpu_metrics = GpuMetrics::find(device);

    let files = &mut sensors.changing;
    files.add_load(device.join("gpu_busy_percent"), values::percent);
    files.add(device.join("mem_busy_percent"), values::percent, |s| &mut s.memory_busy_percent);
    files.add(device.join("vcn_busy_percent"), values::percent, |s| &mut s.video_percent);
    let level = device.join("power_dpm_force_performance_level");
    files.add(level, values::word, |s| &mut s.performance_state);
    // Each reading of this file queries the hardware, so one reading gives both counts.
    files.add_with(device.join("ras/umc_err_count"), |reading, text| {
        reading.sensors.ecc_corrected_errors = values::corrected_errors(text);
        reading.sensors.ecc_uncorrected_errors = values::uncorrected_errors(text);
    });

    sensors.top_core_clock.look_in([device.join("pp_dpm_sclk")], values::highest_mhz);
    sensors.top_memory_clock.look_in([device.join("pp_dpm_mclk")], values::highest_mhz);
}
