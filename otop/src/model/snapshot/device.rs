//! The figures of a whole device in a snapshot, and of each of its engines.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Engine, Load, Process, Source};
use crate::model::drivers::DriverNames;
use crate::sample::{NvidiaDetails, ProcessId, Sensors, State, Text};

/// One GPU or other accelerator in one interval.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Device {
    /// Its number, which no filter changes. NVIDIA's GPUs have the numbers that `nvidia-smi`
    /// shows, and the other devices follow in the order of their ids.
    pub index: u32,
    /// Its PCI address, such as `0000:03:00.0`, or a platform device's name.
    pub id: Text,
    /// Its driver's name, such as `amdgpu`. `None` if no source names it, as in most traces.
    pub driver: Option<Text>,
    /// Every name that a source gives for its driver, including a guess from its rings' names.
    #[serde(skip)]
    pub(crate) driver_names: DriverNames,
    /// See [`DeviceReading::rocm_indexes`](crate::sample::DeviceReading::rocm_indexes).
    #[serde(skip)]
    pub(crate) rocm_indexes: Vec<u32>,
    #[serde(skip)]
    pub(crate) rocm_uuid: Option<Text>,
    /// Its product name. `None` if that is not known.
    pub name: Option<Text>,
    /// Whether it is awake, and whether it answers.
    pub state: State,
    /// Whether it works from the system's memory. That is known only of AMD's APUs.
    #[serde(skip)]
    pub integrated: bool,
    /// The device's load from 0 to 100. This is the figure to show.
    ///
    /// It is normally the load of the busiest engine. If the hardware's load sensor shows clearly
    /// more, as when work bypasses the kernel, it is the sensor's figure. `None` if nothing
    /// measures the load.
    pub busy_percent: Option<f64>,
    /// Where `busy_percent` comes from. [`Source::Sysfs`] means that it comes from the load sensor
    /// and not from an engine. `None` if `busy_percent` is `None`.
    pub source: Option<Source>,
    /// An estimate of the part of `busy_percent` that no known process caused, in percentage
    /// points. `None` if otop cannot compare the device's load with the loads of its processes, as
    /// when the device's load is just the sum of their fdinfo counters.
    pub unattributed_percent: Option<f64>,
    /// What the hardware's load sensor says, from 0 to 100. It is one input to `busy_percent`.
    ///
    /// A sensor in sysfs looks at a single moment, so a high reading can be chance. otop replaces
    /// such a reading with a figure that is based on the engines' load. `None` if the device has no
    /// load sensor, or if the sensor was not read.
    #[serde(skip)]
    pub load_percent: Option<f64>,
    /// The age of the oldest job in flight at the end of the interval, in nanoseconds. It is 0 if
    /// no job is in flight. `None` unless otop watches the device's jobs in the kernel's scheduler.
    pub oldest_job_ns: Option<u64>,
    /// The longest time for which one of the jobs in flight had been executing at the end of the
    /// interval, in nanoseconds. It is 0 if no job is executing. `None` unless otop watches the
    /// device's jobs in the kernel's scheduler. It is also `None` if firmware schedules the jobs,
    /// because otop then cannot tell which job is executing.
    pub executing_ns: Option<u64>,
    /// Its memory, temperatures, power, clocks and other readings.
    #[serde(flatten)]
    pub sensors: Sensors,
    /// `None` unless NVML has just answered for it.
    #[serde(skip)]
    pub(crate) details: Option<Box<NvidiaDetails>>,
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
    /// The part of `load.busy_ns` that no known process caused. `None` if the busy time is unknown,
    /// or is only the sum of the processes' fdinfo counters.
    pub unattributed_ns: Option<u64>,
    /// How many hardware units the engine is known to have, such as 2 for `dma` on a card with two
    /// copy engines. A load of 100 % means that all units were busy throughout. `None` if the load
    /// comes from NVML, or if nothing can time the engine's work.
    pub capacity: Option<u64>,
}

impl Device {
    /// Returns `unattributed_percent` as a made-up process called `[unattributed]`, to show among
    /// the real processes. `None` if that load is 0 or unknown.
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
            // The row needs an id of its own. No process has the kernel's pid of 0, and `outside`
            // is set only to make this id differ from that of the `[kernel]` row.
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

    /// An estimate of the work that the load sensor shows beyond that of the busiest engine, in
    /// nanoseconds of an interval of `interval_ns`. It can be added to
    /// [`engine_time_ns`](Self::engine_time_ns).
    ///
    /// It is 0 unless `busy_percent` comes from the sensor. [`DeviceEngine::unattributed_ns`] is
    /// no part of it: that time was measured on an engine, and only its owner is unknown.
    pub fn unseen_ns(&self, interval_ns: u64) -> u64 {
        if self.source != Some(Source::Sysfs) {
            return 0;
        }
        let busiest = Load::busiest(self.engines.values().map(|engine| engine.load));
        let excess = self.busy_percent.unwrap_or(0.0) - busiest.busy_percent.unwrap_or(0.0);
        let percent = self.unattributed_percent.unwrap_or(0.0).min(excess);
        (percent / 100.0 * interval_ns as f64) as u64
    }
}

impl DeviceEngine {
    /// `unattributed_ns` in percentage points of the engine's load.
    pub(in crate::model) fn unattributed_percent(&self) -> Option<f64> {
        let fraction = self.unattributed_ns? as f64 / self.load.busy_ns?.max(1) as f64;
        Some(fraction * self.load.busy_percent?)
    }
}
