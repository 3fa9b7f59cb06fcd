//! The name, kind and help text of every metric. People's dashboards and alerts depend on the names
//! and labels, so those never change.

use super::format::{Kind, Metric};

// Devices.
pub const DEVICE_INFO: Metric = gauge("device_info", "A device's index, driver, model and UUID.");
pub const DEVICE_UP: Metric =
    gauge("device_up", "0 if the device is lost or its driver does not answer.");
pub const BUSY: Metric = gauge("device_busy_ratio", "The load of the busiest engine.");
pub const UNATTRIBUTED: Metric =
    gauge("device_unattributed_ratio", "Load that no process explains; an estimate.");
pub const MEMORY_USED: Metric = gauge("device_memory_used_bytes", "Device memory in use.");
pub const MEMORY_SIZE: Metric = gauge("device_memory_size_bytes", "Device memory.");
pub const MEMORY_BUSY: Metric = gauge("device_memory_busy_ratio", "The memory controller's load.");
pub const SM_ACTIVE: Metric =
    gauge("device_sm_active_ratio", "The share of multiprocessors at work.");
pub const TENSOR_ACTIVE: Metric = gauge("device_tensor_active_ratio", "The tensor cores' load.");
pub const POWER: Metric = gauge("device_power_watts", "Power draw.");
pub const POWER_LIMIT: Metric = gauge("device_power_limit_watts", "The power limit.");
pub const TEMPERATURE: Metric =
    gauge("device_temperature_celsius", "The main sensor's temperature.");
pub const FAN: Metric = gauge("device_fan_ratio", "The fan's duty.");
pub const CORE_CLOCK: Metric = gauge("device_core_clock_hertz", "The core clock.");
pub const MEMORY_CLOCK: Metric = gauge("device_memory_clock_hertz", "The memory clock.");
pub const THROTTLED: Metric =
    gauge("device_throttled", "1 while the clocks are held down, by reason.");
pub const OLDEST_JOB_AGE: Metric =
    gauge("device_oldest_job_age_seconds", "How long the oldest job has been in flight.");
pub const DEVICE_ENGINE_TIME: Metric =
    counter("device_engine_seconds", "Engine time of all processes, by source.");
pub const DEVICE_ENERGY: Metric =
    counter("device_energy_joules", "Energy, from the device's counter or else its power.");
pub const JOB_WAITS: Metric = histogram("job_wait_seconds", "The time from queued to started.");

// Trouble on a device.
pub const ECC_CORRECTED: Metric =
    counter("device_ecc_corrected_errors", "Corrected memory errors.");
pub const ECC_UNCORRECTED: Metric =
    counter("device_ecc_uncorrected_errors", "Uncorrected memory errors.");
pub const RESETS: Metric =
    counter("device_resets", "Resets of the device or of a ring, by the kernel's log.");
pub const TIMEOUTS: Metric = counter("device_timeouts", "Jobs that the scheduler gave up on.");
pub const XIDS: Metric = counter("device_xids", "Error reports of NVIDIA's driver.");
pub const LAST_XID: Metric = gauge("device_last_xid", "The code of the latest Xid.");

// Screens.
pub const SCREEN_FRAMES: Metric = counter("screen_frames", "Frames that a screen showed.");
pub const SCREEN_DROPPED_FRAMES: Metric =
    counter("screen_dropped_frames", "Refreshes at which a frame was wanted and not ready.");
pub const SCREEN_REFRESH: Metric = gauge("screen_refresh_hertz", "The refresh rate of the mode.");
pub const SCREEN_LONGEST_FRAME: Metric =
    gauge("screen_longest_frame_seconds", "The longest frame time in the latest interval.");
pub const SCREEN_LATENCY: Metric = gauge(
    "screen_latency_seconds",
    "The median time from commit to screen in the latest interval.",
);

// Workloads.
pub const WORKLOAD_ENGINE_TIME: Metric =
    counter("engine_seconds", "A workload's engine time, by source.");
pub const WORKLOAD_JOBS: Metric = counter("jobs", "Jobs that a workload submitted.");
pub const WORKLOAD_STALL_TIME: Metric =
    counter("stall_seconds", "The time that others held up a workload's jobs, summed over jobs.");
pub const WORKLOAD_ENERGY: Metric =
    counter("estimated_energy_joules", "The device's energy by a workload's share of engine time.");
pub const WORKLOAD_MEMORY: Metric = gauge("memory_bytes", "A workload's device memory.");
pub const WORKLOAD_FPS: Metric =
    gauge("frames_per_second", "The highest frame rate among a workload's processes, by source.");

// otop itself.
pub const BUILD_INFO: Metric = gauge("build_info", "The version of otop.");
pub const SOURCE_UP: Metric = gauge("source_up", "1 while a source works.");
pub const LOST_EVENTS: Metric = counter("lost_events", "Kernel events that otop missed.");
pub const SAMPLE_TIME: Metric =
    gauge("last_sample_timestamp_seconds", "When these figures were read.");
pub const WORKLOAD_SERIES: Metric = gauge("workload_series", "Workload series in use.");
pub const SERIES_OVERFLOWS: Metric =
    counter("series_overflows", "Figures that went to [other] because of the cap on series.");
pub const OWN_CPU_TIME: Metric = counter("cpu_seconds", "CPU time that otop has used.");
pub const OWN_MEMORY: Metric =
    gauge("resident_memory_bytes", "Memory that otop uses, without the kernel's maps.");

const fn gauge(name: &'static str, help: &'static str) -> Metric {
    Metric { name, kind: Kind::Gauge, help }
}

const fn counter(name: &'static str, help: &'static str) -> Metric {
    Metric { name, kind: Kind::Counter, help }
}

const fn histogram(name: &'static str, help: &'static str) -> Metric {
    Metric { name, kind: Kind::Histogram, help }
}
