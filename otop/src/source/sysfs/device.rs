//! One device of sysfs, from tick to tick.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::sensor_files::SensorFiles;
use super::sensors::{self, HardwareSensors};
use super::sleep::{Access, SleepGuard};
use super::{pci_names, units};
use crate::drivers;
use crate::sample::{DeviceReading, State, Text};
use crate::source::Check;
use crate::source::files::{field, read_text};
use crate::source::reader::Reader;
use crate::source::worker::{Answer, Worker};

// The bits of panthor's `profiling` file. For other drivers, the file is a plain switch.
const PANTHOR_DEVICE_PROFILING_CYCLES: u32 = 1 << 0;
const PANTHOR_DEVICE_PROFILING_TIMESTAMP: u32 = 1 << 1;

/// Where a device's files are.
pub struct DeviceLocation<'a> {
    /// The device's own folder in sysfs.
    pub folder: &'a Path,
    /// The folder of its first node, such as `class/drm/card0`, if it has one.
    pub card: Option<&'a Path>,
    /// The text of the `uevent` file in its folder.
    pub uevent: &'a str,
    pub sysfs: &'a Path,
    pub procfs: &'a Path,
}

impl DeviceLocation<'_> {
    pub fn driver(&self) -> Option<&str> {
        field(self.uevent, "DRIVER", '=')
    }

    /// The PCI vendor and device in hexadecimal, such as `1002:73BF`.
    pub fn pci_id(&self) -> Option<&str> {
        field(self.uevent, "PCI_ID", '=')
    }
}

pub struct Device {
    /// What is known without touching the hardware.
    pub identity: DeviceReading,
    /// The names of the nodes that lead to it.
    pub nodes: BTreeSet<String>,
    pub guard: SleepGuard,
    /// What the guard allows at this tick.
    pub access: Access,
    folder: PathBuf,
    /// The memory counts, which can be read even while the device sleeps.
    memory: SensorFiles,
    /// The worker for the sensors that ask the hardware, if there are any.
    hardware: Option<Worker<DeviceReading>>,
    /// The worker's latest answer, for as long as the device stays active.
    last: Option<DeviceReading>,
}

impl Device {
    pub fn new(id: Text, place: &DeviceLocation) -> Self {
        let nvidia_power = match place.driver() {
            Some("nvidia") => Some(place.procfs.join(format!("driver/nvidia/gpus/{id}/power"))),
            _ => None,
        };
        let identity = read_identity(id, place);
        let hardware = spawn_worker(HardwareSensors::find(place), identity.clone());
        Self {
            identity,
            nodes: BTreeSet::new(),
            guard: SleepGuard::new(place.folder, place.card, nvidia_power),
            access: Access::default(),
            folder: place.folder.to_owned(),
            memory: sensors::find_memory_files(place.folder),
            hardware,
            last: None,
        }
    }

    pub fn has_driver(&self, name: &str) -> bool {
        self.identity.driver.as_deref() == Some(name)
    }

    pub fn is_gpu(&self) -> bool {
        !self.identity.driver.as_deref().is_some_and(drivers::is_display_only)
    }

    /// Decides whether the device may be touched at this tick, and if so starts reading it.
    pub fn ask(&mut self, reader: &mut Reader, now_ns: u64) {
        self.guard.ask_nvidia(reader);
        self.access = self.guard.decide_access(now_ns);
        if self.access == Access::Allowed
            && let Some(hardware) = &mut self.hardware
        {
            hardware.ask();
        }
    }

    /// Returns this tick's reading. It has the hardware's sensors only if the device is active.
    pub fn collect(&mut self, reader: &mut Reader, now_ns: u64) -> DeviceReading {
        // A late answer is taken even from a sleeping device, or it would pass for a fresh one
        // when the device wakes.
        let answer = self.hardware.as_mut().map(Worker::answer);
        let state = match self.access {
            Access::Suspended => State::Suspended,
            Access::Dozing => State::Dozing,
            Access::Allowed if matches!(answer, Some(Answer::Stuck)) => State::Stale,
            Access::Allowed => State::Active,
        };
        if state != State::Active {
            self.last = None;
        } else if let Some(Answer::Fresh(reading)) = answer {
            if reading.load_percent.is_some_and(|load| load > 0.0) {
                self.guard.saw_activity(now_ns);
            }
            self.last = Some(reading);
        }

        let mut reading = self.last.as_ref().unwrap_or(&self.identity).clone();
        reading.state = state;
        self.memory.read_without_blocking(reader, &mut reading);
        reading
    }

    /// Some drivers count engine time only while their `profiling` file switches that on.
    pub fn check(&self) -> Check {
        let name = format!("device {}", self.identity.id);
        let driver = self.identity.driver.as_deref().unwrap_or("its driver");
        let profiling = self.folder.join("profiling");
        let is_profiling_off = read_text(&profiling).is_ok_and(|value| value == "0");
        if !is_profiling_off {
            return Check::working(name, format!("run by {driver}"));
        }
        let value = match driver {
            "panthor" => PANTHOR_DEVICE_PROFILING_CYCLES | PANTHOR_DEVICE_PROFILING_TIMESTAMP,
            _ => 1,
        };
        let fix = format!("echo {value} | sudo tee {}", profiling.display());
        let detail = format!("{driver} has profiling off, so fdinfo lacks engine time: {fix}");
        Check::failed(name, detail)
    }
}

fn read_identity(id: Text, place: &DeviceLocation) -> DeviceReading {
    let mut identity = DeviceReading {
        id,
        driver: place.driver().map(Text::from),
        name: pci_names::name(place).map(Text::from),
        integrated: sensors::is_apu(place),
        engine_units: units::count(place.folder),
        ..DeviceReading::default()
    };
    identity.sensors.driver_version = driver_version(place);
    identity
}

/// A module that came with the kernel has no version of its own, and gets the kernel's.
fn driver_version(place: &DeviceLocation) -> Option<Text> {
    let driver = place.driver()?;
    let version = read_text(&place.sysfs.join(format!("module/{driver}/version")))
        .or_else(|_| read_text(&place.procfs.join("sys/kernel/osrelease")));
    version.ok().map(Text::from)
}

fn spawn_worker(
    sensors: HardwareSensors,
    identity: DeviceReading,
) -> Option<Worker<DeviceReading>> {
    if sensors.is_empty() {
        return None;
    }
    Some(Worker::spawn("otop-sensors", move |port| {
        // The fixed figures wait for the first request, which shows that the device is awake.
        let fixed = LazyCell::new(|| sensors.read_fixed(identity));
        port.serve(|| sensors.read_changing(fixed.clone()));
    }))
}
