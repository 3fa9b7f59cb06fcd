//! A device in a snapshot.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Engine, Load, Process, Source};
use crate::model::drivers::DriverNames;
use crate::sample::{ProcessId, Sensors, State, Text};

/// One GPU or other accelerator in one interval.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Device {
    /// Its PCI address, such as `0000:03:00.0`, or a platform device's name.
    pub id: Text,
    /// Its driver's name, such as `amdgpu`. `None` if no source names it, as in most traces.
    pub driver: Option<Text>,
    /// Every name of its driver, including a guess from the names of its rings.
    #[serde(skip)]
    pub(crate) driver_names: DriverNames,
    /// Its product name. `None` if that is not known.
    pub name: Option<Text>,
    /// Whether it is awake, and whether it answers.
    pub state: State,
    /// Whether it works from the system's memory. That is known only of AMD's APUs.
    #[serde(skip)]
    pub integrated: bool,
    /// The load of its busiest engine from 0 to 100, or its own sensor's figure where that
    /// shows more. `None` if nothing measures its load.
    pub busy_percent: Option<f64>,
    /// Where `busy_percent` comes from. `None` if there is no such figure.
    pub source: Option<Source>,
    /// An estimate of the part of `busy_percent` that no process explains, in percentage
    /// points. `None` if there is nothing to set the processes' figures against.
    pub unattributed_percent: Option<f64>,
    /// Its own load sensor's figure from 0 to 100, or the engines' figure where the sensor's
    /// excess may be chance. `None` if it has no such sensor, or the sensor was not read.
    #[serde(skip)]
    pub load_percent: Option<f64>,
    /// For how many nanoseconds its oldest job has been in flight at the end of the interval,
    /// or 0 without a job. `None` unless its jobs are watched in the kernel's scheduler.
    pub oldest_job_ns: Option<u64>,
    /// For how many nanoseconds its longest job has been executing at the end of the interval,
    /// or 0 without a job. `None` like `oldest_job_ns`, and also where firmware schedules.
    pub executing_ns: Option<u64>,
    /// Its memory, temperatures, power, clocks and other readings.
    #[serde(flatten)]
    pub sensors: Sensors,
    /// Its engines by name, such as `gfx` or `dma`.
    pub engines: BTreeMap<Text, DeviceEngine>,
}

/// One engine of a device, over all processes.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DeviceEngine {
    /// How busy it was.
    #[serde(flatten)]
    pub load: Load,
    /// The nanoseconds of its busy time whose owner is not known. `None` if the busy time is
    /// unknown, or is only the sum of the processes' own counters.
    pub unattributed_ns: Option<u64>,
    /// How many units it is known to have. Its percentages are of all of them together.
    /// `None` where NVML samples it, or nothing can time it.
    pub capacity: Option<u64>,
}

impl Device {
    /// The load that no process explains, as a row called `[unattributed]` to show among the
    /// processes. `None` if no such load is known.
    pub fn unattributed(&self) -> Option<Process> {
        let percent = self.unattributed_percent.filter(|&percent| percent > 0.0)?;
        let mut engines = BTreeMap::new();
        for (name, engine) in &self.engines {
            let load = Load {
                busy_ns: engine.unattributed_ns,
                busy_percent: engine.unattributed_percent(),
                source: Some(Source::Estimate),
                sampled: false,
            };
            engines.insert(name.clone(), Engine { load, ..Engine::default() });
        }
        Some(Process {
            // The id must differ from that of every process, and from the kernel's.
            id: ProcessId { outside: true, ..ProcessId::KERNEL },
            name: Some("[unattributed]".into()),
            device: self.id.clone(),
            busy_percent: Some(percent),
            source: Some(Source::Estimate),
            engines,
            ..Process::default()
        })
    }

    /// The busy time of all its engines together, in nanoseconds. `None` if it has no engines,
    /// or if the time of any of them is not known.
    pub fn engine_time_ns(&self) -> Option<u64> {
        Load::total_ns(self.engines.values().map(|engine| engine.load))
    }

    /// The nanoseconds of work that only its load sensor shows, in an interval of `interval_ns`.
    pub fn unseen_ns(&self, interval_ns: u64) -> u64 {
        if self.source != Some(Source::Sysfs) {
            return 0;
        }
        let percent = self.unattributed_percent.unwrap_or(0.0);
        (percent / 100.0 * interval_ns as f64) as u64
    }
}

impl DeviceEngine {
    /// The part of its load whose owner is not known, in percentage points.
    pub(in crate::model) fn unattributed_percent(&self) -> Option<f64> {
        let fraction = self.unattributed_ns? as f64 / self.load.busy_ns?.max(1) as f64;
        Some(fraction * self.load.busy_percent?)
    }
}
