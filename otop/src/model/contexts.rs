//! Work outside DRM: NVML's samples, and ROCm, which nothing can time.

use super::engines::busiest;
use super::load_sensor::{LoadSensor, NOISE_PERCENT};
use super::{Device, DeviceEngine, Engine, Load, Process, Source};
use crate::sample::{ContextReading, DeviceReading};

/// fdinfo's engine for what ROCm runs.
const ROCM_ENGINE: &str = "compute";

fn sampled(percent: f64, interval_ns: Option<u64>) -> Load {
    Load {
        busy_ns: interval_ns.map(|ns| (ns as f64 * percent / 100.0) as u64),
        busy_percent: Some(percent),
        source: Some(Source::Nvml),
        sampled: true,
    }
}

pub fn add_to_process(row: &mut Process, context: &ContextReading, interval_ns: Option<u64>) {
    row.kind = Some(context.kind);
    row.gpu_instance = context.gpu_instance;
    row.queues = context.queues;
    // KFD and fdinfo may count the same buffers.
    row.memory_bytes = row.memory_bytes.max(context.memory_bytes);
    for (name, &percent) in context.sampled_percent.iter().flatten() {
        row.engines.insert(
            name.clone(),
            Engine { load: sampled(percent, interval_ns), ..Engine::default() },
        );
    }
    let mut load = busiest(row.engines.values().map(|engine| engine.load));
    if context.queues > Some(0) {
        // What can be measured is only a part of its work.
        row.engines.insert(ROCM_ENGINE.into(), Engine::default());
        load.busy_percent = load.busy_percent.filter(|&percent| percent > 0.0);
        load.source = load.busy_percent.map(|_| Source::Estimate);
    }
    (row.busy_percent, row.source, row.sampled) = (load.busy_percent, load.source, load.sampled);
}

/// Sets the hardware's own figures against what the rows explain.
pub fn add_to_device(
    device: &mut Device,
    reading: &DeviceReading,
    sensor: &mut LoadSensor,
    rows: &[Process],
    interval_ns: Option<u64>,
) {
    if reading.from_nvml {
        return add_nvml(device, reading, rows, interval_ns);
    }
    let has_rocm = rows.iter().any(|row| row.queues > Some(0));
    let noise = if has_rocm { 0.0 } else { NOISE_PERCENT };
    if has_rocm {
        device.engines.insert(ROCM_ENGINE.into(), DeviceEngine::default());
    }
    // What ROCm does shows in no engine, so there is nothing to set the sensor against.
    if !has_rocm {
        device.load_percent = sensor.judge(reading.load_percent, device.busy_percent);
    }
    match (device.load_percent, device.busy_percent) {
        (Some(sensor), engines) if engines.is_none_or(|engines| sensor > engines + noise) => {
            let explained = engines.map(|all| all - device.unattributed_percent.unwrap_or(0.0));
            device.unattributed_percent =
                explained.or(has_rocm.then_some(0.0)).map(|explained| sensor - explained);
            (device.busy_percent, device.source) = (Some(sensor), Some(Source::Sysfs));
        }
        (None, _) if has_rocm => (device.busy_percent, device.source) = (None, None),
        _ => {}
    }
}

fn add_nvml(
    device: &mut Device,
    reading: &DeviceReading,
    rows: &[Process],
    interval_ns: Option<u64>,
) {
    let mut unexplained = None;
    for (name, &percent) in &reading.sampled_percent {
        let explained: f64 =
            rows.iter().filter_map(|row| row.engines.get(name)?.load.busy_percent).sum();
        let rest = Some(percent - explained).filter(|&rest| rest > NOISE_PERCENT).unwrap_or(0.0);
        unexplained = Some(rest.max(unexplained.unwrap_or(0.0)));
        let engine = DeviceEngine {
            load: sampled(percent, interval_ns),
            unattributed_ns: sampled(rest, interval_ns).busy_ns,
            capacity: None,
        };
        device.engines.insert(name.clone(), engine);
    }
    // Idle video engines say nothing of a GPU whose main load is unknown.
    let load = busiest(device.engines.values().map(|engine| engine.load));
    if reading.load_percent.is_some() || load.busy_percent > Some(0.0) {
        (device.busy_percent, device.source) = (load.busy_percent, load.source);
        device.unattributed_percent = unexplained.filter(|_| interval_ns.is_some());
    }
}
