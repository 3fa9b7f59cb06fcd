//! The model's result for one interval: a [`Snapshot`] of the devices and their processes.
//!
//! These types also define the JSON output. A field's name has its unit of measure, an unknown
//! figure is `None`, and fields are only ever added.

mod device;
mod load;
mod process;
mod screen;

use std::time::SystemTime;

pub use device::{Device, DeviceEngine};
pub use load::{Jobs, Load, Source};
pub use process::{Engine, Process};
pub use screen::ScreenFrames;
use serde::{Serialize, Serializer};

use super::numbers::{NS_PER_SECOND, seconds};
use crate::sample::{Coverage, Event, Mark, Text};

/// The version of the JSON contract.
#[doc(hidden)]
pub const SCHEMA: u32 = 1;

/// The start of the year 10000, in seconds since the Unix epoch. RFC 3339 has only four digits for
/// the year.
const YEAR_10000_SECONDS: u64 = 253_402_300_800;

/// The devices and their processes in one interval.
///
/// A figure that is not known is `None` rather than 0. Serialised, a snapshot is one line of
/// `otop list --format json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// The version of the JSON format, which is 1.
    pub schema: u32,
    /// The end of the interval on the wall clock. `None` for an imported trace, which has none.
    #[serde(serialize_with = "rfc3339")]
    pub time: Option<SystemTime>,
    /// The end of the interval, in nanoseconds on `CLOCK_MONOTONIC` or on a trace's own clock.
    pub monotonic_ns: u64,
    /// The length of the interval in nanoseconds. It is 0 in the first snapshot, which knows
    /// no loads yet.
    pub interval_ns: u64,
    /// How many nanoseconds since the previous snapshot are missing from a recording. They are not
    /// part of `interval_ns`.
    pub missing_ns: u64,
    /// How many job events were missed. Unless it is 0, the interval's figures are unsure.
    pub lost_events: u64,
    /// What was watched for the whole interval.
    #[serde(skip)]
    pub coverage: Coverage,
    /// The marks that a user set in the interval, if the snapshot is from a recording.
    pub marks: Vec<Mark>,
    /// Which figures are missing and why, in a line of text each.
    pub notes: Vec<Text>,
    /// The errors, timeouts and resets of devices in the interval.
    pub events: Vec<Event>,
    /// The GPUs and other accelerators, in the order of their ids.
    pub devices: Vec<Device>,
    /// One entry for each pair of a process and a device that it uses. A process that has ended is
    /// listed one more time, and after that for as long as its last jobs run.
    pub processes: Vec<Process>,
    /// What each screen showed, in the order of their devices and names. It is empty unless frames
    /// were followed, which takes eBPF.
    pub screens: Vec<ScreenFrames>,
    /// The processes and threads that use no GPU. It is empty unless the source was asked for them.
    #[doc(hidden)]
    #[serde(skip)]
    pub tasks: Vec<Process>,
    /// The machine's load and otop's own cost. `None` unless the source was asked for them.
    #[serde(skip)]
    pub host: Option<Host>,
}

/// The load of the machine's CPUs and memory, and what the watching process costs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Host {
    /// The load of all CPUs together, from 0 to 100. `None` in the first snapshot, or if /proc
    /// does not tell.
    pub cpu_percent: Option<f64>,
    /// The bytes of main memory, as `(used, total)`. `None` if /proc does not tell.
    pub memory_bytes: Option<(u64, u64)>,
    /// The watching process's own CPU load, where 100 is one CPU. `None` in the first snapshot.
    pub own_cpu_percent: Option<f64>,
    /// The watching process's own resident memory in bytes. `None` if /proc does not tell.
    pub own_memory_bytes: Option<u64>,
}

impl Snapshot {
    /// The devices in the order of their indexes, which is the order in which to show them.
    pub fn devices_by_index(&self) -> Vec<&Device> {
        let mut devices: Vec<&Device> = self.devices.iter().collect();
        devices.sort_by_key(|device| device.index);
        devices
    }

    /// The index of the device with this id. `None` if the snapshot has no such device.
    pub fn index_of(&self, id: &str) -> Option<u32> {
        self.devices.iter().find(|device| *device.id == *id).map(|device| device.index)
    }

    /// The end of the interval in UTC, such as `2026-01-31T12:00:00.000Z`. `None` without
    /// a wall clock, or outside the years 1970 to 9999.
    pub fn rfc3339_time(&self) -> Option<String> {
        self.time.and_then(format_time)
    }

    /// The end of the interval for people to read: the time in UTC, or else the seconds on
    /// the trace's clock.
    pub fn moment(&self) -> String {
        self.rfc3339_time().unwrap_or_else(|| format!("{:.6} s", seconds(self.monotonic_ns)))
    }

    /// Turns a count in this interval into a rate per second. `None` if the count is not known,
    /// or if the interval has no length.
    pub fn per_second(&self, count: Option<u64>) -> Option<f64> {
        if self.interval_ns == 0 {
            return None;
        }
        Some(count? as f64 * NS_PER_SECOND / self.interval_ns as f64)
    }
}

/// Formats a time as RFC 3339. Returns `None` outside the years 1970 to 9999.
pub(super) fn format_time(time: SystemTime) -> Option<String> {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    if since_epoch.as_secs() >= YEAR_10000_SECONDS {
        return None;
    }
    Some(humantime::format_rfc3339_millis(time).to_string())
}

/// Serialises a time as [`format_time`] writes it.
pub(super) fn rfc3339<S: Serializer>(
    time: &Option<SystemTime>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    time.and_then(format_time).serialize(serializer)
}
