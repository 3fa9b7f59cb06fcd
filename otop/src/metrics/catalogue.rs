//! Every metric. Names and labels are a contract.

use super::format::Kind::{Counter, Gauge, Histogram};
use super::format::Metric;
use crate::model::Device;

type Reading = fn(&Device) -> Option<f64>;

fn whole(value: Option<u64>) -> Option<f64> {
    value.map(|value| value as f64)
}

fn ratio(percent: Option<f64>) -> Option<f64> {
    percent.map(|percent| (percent * 1e3).round() / 1e5)
}

#[rustfmt::skip]
pub const DEVICE_READINGS: &[(Metric, Reading)] = &[
    (Metric("device_busy_ratio", Gauge, "The load of the busiest engine."), |device| ratio(device.busy_percent)),
    (Metric("device_unattributed_ratio", Gauge, "Load that no process explains; an estimate."), |device| ratio(device.unattributed_percent)),
    (Metric("device_memory_used_bytes", Gauge, "Device memory in use."), |device| whole(device.sensors.memory_used_bytes)),
    (Metric("device_memory_size_bytes", Gauge, "Device memory."), |device| whole(device.sensors.memory_total_bytes)),
    (Metric("device_memory_busy_ratio", Gauge, "The memory controller's load."), |device| ratio(device.sensors.memory_busy_percent)),
    (Metric("device_sm_active_ratio", Gauge, "The share of multiprocessors at work."), |device| ratio(device.sensors.sm_active_percent)),
    (Metric("device_tensor_active_ratio", Gauge, "The tensor cores' load."), |device| ratio(device.sensors.tensor_active_percent)),
    (Metric("device_power_watts", Gauge, "Power draw."), |device| device.sensors.power_watts),
    (Metric("device_power_limit_watts", Gauge, "The power limit."), |device| device.sensors.power_limit_watts),
    (Metric("device_temperature_celsius", Gauge, "The main sensor's temperature."), |device| device.sensors.temperature_celsius),
    (Metric("device_fan_ratio", Gauge, "The fan's duty."), |device| ratio(device.sensors.fan_percent)),
    (Metric("device_core_clock_hertz", Gauge, "The core clock."), |device| Some(whole(device.sensors.core_clock_mhz)? * 1e6)),
    (Metric("device_memory_clock_hertz", Gauge, "The memory clock."), |device| Some(whole(device.sensors.memory_clock_mhz)? * 1e6)),
    (Metric("device_oldest_job_age_seconds", Gauge, "How long the oldest job has been in flight."), |device| Some(whole(device.oldest_job_ns)? / 1e9)),
    (Metric("device_ecc_corrected_errors", Counter, "Corrected memory errors."), |device| whole(device.sensors.ecc_corrected_errors)),
    (Metric("device_ecc_uncorrected_errors", Counter, "Uncorrected memory errors."), |device| whole(device.sensors.ecc_uncorrected_errors)),
];

macro_rules! metrics {
    ($($constant:ident = $name:literal, $kind:ident, $help:literal;)*) => {
        $(pub const $constant: Metric = Metric($name, $kind, $help);)*
    };
}

metrics! {
    DEVICE_INFO = "device_info", Gauge, "A device's driver, model and UUID.";
    DEVICE_UP = "device_up", Gauge, "0 if the device is lost or its driver does not answer.";
    THROTTLED = "device_throttled", Gauge, "1 while the clocks are held down, by reason.";
    DEVICE_ENGINE = "device_engine_seconds", Counter, "Engine time of all processes, by source.";
    ENERGY = "device_energy_joules", Counter, "Energy, from the device's counter or else its power.";
    RESETS = "device_resets", Counter, "Resets of the device or of a ring, by the kernel's log.";
    TIMEOUTS = "device_timeouts", Counter, "Jobs that the scheduler gave up on.";
    XIDS = "device_xids", Counter, "Error reports of NVIDIA's driver.";
    LAST_XID = "device_last_xid", Gauge, "The code of the latest Xid.";
    WAITS = "job_wait_seconds", Histogram, "The time from queued to started.";
    ENGINE = "engine_seconds", Counter, "A workload's engine time, by source.";
    JOBS = "jobs", Counter, "Jobs that a workload submitted.";
    STALLS = "stall_seconds", Counter, "The time that others held up a workload's jobs, summed over jobs.";
    ESTIMATED_ENERGY = "estimated_energy_joules", Counter, "The device's energy by a workload's share of engine time.";
    MEMORY = "memory_bytes", Gauge, "A workload's device memory.";
    BUILD_INFO = "build_info", Gauge, "The version of otop.";
    SOURCE_UP = "source_up", Gauge, "1 while a source works.";
    LOST_EVENTS = "lost_events", Counter, "Kernel events that otop missed.";
    SAMPLE_TIME = "last_sample_timestamp_seconds", Gauge, "When these figures were read.";
    SERIES = "workload_series", Gauge, "Workload series in use.";
    OVERFLOWS = "series_overflows", Counter, "Figures that went to [other] because of the cap on series.";
    CPU = "cpu_seconds", Counter, "CPU time that otop has used.";
    RESIDENT = "resident_memory_bytes", Gauge, "Memory that otop uses, without the kernel's maps.";
}
