//! Combines the load that the hardware reports with the load of the engines and processes.
//!
//! A device's row goes through exactly one of the three `add_` functions. On entry, `busy_percent`
//! is the load of the busiest engine, and `load_percent` is the sensor's raw reading.

use crate::model::load_sensor::{LoadSensor, NOISE_PERCENT};
use crate::model::numbers::combine_known;
use crate::model::{Device, DeviceEngine, Load, Process, Source};
use crate::sample::DeviceReading;

/// fdinfo's name for the engine on which ROCm's queues run.
pub const ROCM_ENGINE: &str = "compute";

/// The usual case. The load sensor gives `busy_percent` if it shows clearly more than the engines,
/// or if the load of no engine is known.
pub fn add_sensor(device: &mut Device, sensor: &mut LoadSensor) {
    device.load_percent = sensor.judge(device.load_percent, device.busy_percent);
    let Some(sensor_percent) = device.load_percent else { return };
    match device.busy_percent {
        Some(engines_percent) if sensor_percent > engines_percent + NOISE_PERCENT => {
            device.unattributed_percent = Some(sensor_percent - explained_percent(device));
        }
        Some(_) => return,
        None => device.unattributed_percent = None,
    }
    device.busy_percent = Some(sensor_percent);
    device.source = Some(Source::Sysfs);
}

/// The case of a device with ROCm queues, whose work shows only in the load sensor.
///
/// The engines cannot confirm the sensor's reading here, so any higher reading is believed. Without
/// a sensor, the device's load is unknown.
pub fn add_sensor_beside_rocm(device: &mut Device) {
    // The default has no figures, which marks the engine's load as unknown.
    device.engines.insert(ROCM_ENGINE.into(), DeviceEngine::default());
    let Some(sensor_percent) = device.load_percent else {
        device.busy_percent = None;
        device.source = None;
        return;
    };
    if device.busy_percent.is_none_or(|engines_percent| sensor_percent > engines_percent) {
        device.unattributed_percent = Some(sensor_percent - explained_percent(device));
        device.busy_percent = Some(sensor_percent);
        device.source = Some(Source::Sysfs);
    }
}

/// The part of `busy_percent` that known processes caused.
fn explained_percent(device: &Device) -> f64 {
    match device.busy_percent {
        Some(busy_percent) => busy_percent - device.unattributed_percent.unwrap_or(0.0),
        None => 0.0,
    }
}

/// The case of NVIDIA's driver, where NVML gives the load of each engine.
pub fn add_nvml_samples(
    device: &mut Device,
    reading: &DeviceReading,
    rows: &[Process],
    interval_ns: Option<u64>,
) {
    let mut most_unexplained = None;
    for (name, &percent) in &reading.sampled_percent {
        let explained: f64 =
            rows.iter().filter_map(|row| row.engines.get(name)?.load.busy_percent).sum();
        let excess = percent - explained;
        let unexplained = if excess > NOISE_PERCENT { excess } else { 0.0 };
        most_unexplained = combine_known(most_unexplained, Some(unexplained), f64::max);
        let engine = DeviceEngine {
            load: Load::from_nvml(percent, interval_ns),
            unattributed_ns: Load::from_nvml(unexplained, interval_ns).busy_ns,
            capacity: None,
        };
        device.engines.insert(name.clone(), engine);
    }

    let busiest = Load::busiest(device.engines.values().map(|engine| engine.load));
    let shows_work = busiest.busy_percent.is_some_and(|percent| percent > 0.0);
    // If NVML gives no load for the GPU as a whole, only the video engines are known. That they are
    // idle does not mean that the GPU is idle.
    if reading.load_percent.is_none() && !shows_work {
        return;
    }
    device.busy_percent = busiest.busy_percent;
    device.source = busiest.source;
    device.unattributed_percent = if interval_ns.is_some() { most_unexplained } else { None };
}
