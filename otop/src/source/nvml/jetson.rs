//! Joins what NVML and sysfs say of a Jetson's GPU, since neither has all of it.
//!
//! Up to Orin, the GPU's driver is nvgpu. Thor's GPU is on PCI, and has NVIDIA's usual driver.

use super::has_pci_address;
use super::report::GpuReport;
use crate::drivers::{self, NVGPU};
use crate::sample::{DeviceReading, State};

/// The device from sysfs that is the same as NVML's, if nvgpu drives it. Such a GPU has no
/// PCI address by which to match the two, and NVML gives it a name such as `Orin (nvgpu)`.
pub fn find_nvgpu<'a>(
    from_nvml: &DeviceReading,
    devices: &'a mut [DeviceReading],
) -> Option<&'a mut DeviceReading> {
    let is_named_nvgpu = from_nvml.name.as_deref().is_some_and(|name| name.contains(NVGPU));
    if has_pci_address(from_nvml) && !is_named_nvgpu {
        return None;
    }
    let is_nvgpu = |driver: &str| drivers::is_same(NVGPU, driver);
    devices.iter_mut().find(|device| device.driver.as_deref().is_some_and(is_nvgpu))
}

/// NVML has no figures of nvgpu's GPU, so it only adds the GPU's identity to those from sysfs.
pub fn join_with_nvgpu(report: &mut GpuReport, jetson: &mut DeviceReading) {
    jetson.nvml_index = report.device.nvml_index;
    jetson.name = report.device.name.take();
    jetson.sensors.uuid = report.device.sensors.uuid.take();
    jetson.sensors.cuda_version = report.device.sensors.cuda_version.take();
    for context in report.contexts.values_mut().chain(report.former_contexts.values_mut()) {
        context.device = jetson.id.clone();
    }
    for event in &mut report.events {
        event.device = jetson.id.clone();
    }
}

/// Adds the figures that only sysfs has of Thor's GPU. Of a card, sysfs has none of them.
pub fn complete_thor(from_nvml: &mut DeviceReading, devices: &[DeviceReading]) {
    let Some(from_sysfs) = devices.iter().find(|device| device.id == from_nvml.id) else { return };
    if from_nvml.state != State::Active {
        return;
    }
    from_nvml.integrated = from_sysfs.integrated;
    let sensors = &mut from_nvml.sensors;
    let module = &from_sysfs.sensors;
    sensors.core_clock_mhz = module.core_clock_mhz.or(sensors.core_clock_mhz);
    sensors.core_clock_max_mhz = module.core_clock_max_mhz.or(sensors.core_clock_max_mhz);
    sensors.power_watts = module.power_watts.or(sensors.power_watts);
    sensors.fan_percent = module.fan_percent.or(sensors.fan_percent);
    sensors.fan_rpm = module.fan_rpm.or(sensors.fan_rpm);
    sensors.temperature_celsius = module.temperature_celsius.or(sensors.temperature_celsius);
    sensors.temperatures_celsius.extend(module.temperatures_celsius.clone());
}
