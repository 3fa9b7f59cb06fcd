//! One device of sysfs, from tick to tick.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::sensors::SensorFiles;
use super::sleep::{Access, SleepGuard};
use super::{pci_names, units};
use crate::drivers;
use crate::sample::{DeviceReading, State, Text};
use crate::source::Check;
use crate::source::files::{field, read_text};
use crate::source::reader::Reader;
use crate::source::worker::{Answer, Worker};

pub struct Place<'a> {
    pub folder: &'a Path,
    pub card: Option<&'a Path>,
    pub sysfs: &'a Path,
    pub procfs: &'a Path,
}

pub struct Device {
    /// What is known without touching the hardware.
    pub identity: DeviceReading,
    pub nodes: BTreeSet<String>,
    pub guard: SleepGuard,
    pub access: Access,
    folder: PathBuf,
    memory: SensorFiles,
    hardware: Option<Worker<DeviceReading>>,
    last: Option<DeviceReading>,
}

impl Device {
    pub fn new(id: Text, place: &Place, uevent: &str) -> Self {
        let driver = field(uevent, "DRIVER", '=');
        let nvidia_power = place.procfs.join(format!("driver/nvidia/gpus/{id}/power"));
        let nvidia_power = (driver == Some("nvidia")).then_some(nvidia_power);
        let mut identity = DeviceReading {
            id,
            driver: driver.map(Text::from),
            name: pci_names::name(place.folder, uevent).map(Text::from),
            integrated: SensorFiles::is_apu(place.folder, uevent),
            engine_units: units::count(place.folder),
            ..DeviceReading::default()
        };
        identity.sensors.driver_version = driver.and_then(|driver| driver_version(place, driver));

        let (files, base) = (SensorFiles::of_hardware(place, uevent), identity.clone());
        let hardware = (!files.is_empty()).then(|| {
            Worker::spawn("otop-sensors", move |port| {
                // Not before the first request, which says that the device is awake.
                let fixed = LazyCell::new(|| files.read_fixed(base));
                port.serve(|| files.read(fixed.clone()));
            })
        });
        Self {
            identity,
            nodes: BTreeSet::new(),
            guard: SleepGuard::new(place.folder, place.card, nvidia_power),
            access: Access::default(),
            folder: place.folder.to_owned(),
            memory: SensorFiles::of_memory(place),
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

    pub fn ask(&mut self, reader: &mut Reader, now_ns: u64) {
        self.guard.ask_nvidia(reader);
        self.access = self.guard.access(now_ns);
        if let (Access::Allowed, Some(hardware)) = (self.access, &mut self.hardware) {
            hardware.ask();
        }
    }

    pub fn collect(&mut self, reader: &mut Reader, now_ns: u64) -> DeviceReading {
        let state = match (self.access, self.hardware.as_mut().map(Worker::answer)) {
            (Access::Suspended, _) => State::Suspended,
            (Access::Dozing, _) => State::Dozing,
            (_, Some(Answer::Stuck)) => State::Stale,
            (_, Some(Answer::Fresh(reading))) => {
                if reading.load_percent > Some(0.0) {
                    self.guard.saw_activity(now_ns);
                }
                self.last = Some(reading);
                State::Active
            }
            _ => State::Active,
        };
        self.last.take_if(|_| state != State::Active);
        let reading = self.last.as_ref().unwrap_or(&self.identity).clone();
        DeviceReading { state, ..self.memory.read_with(reader, reading) }
    }

    pub fn check(&self) -> Check {
        let DeviceReading { id, driver, .. } = &self.identity;
        let (name, driver) = (format!("device {id}"), driver.as_deref().unwrap_or("its driver"));
        let profiling = self.folder.join("profiling");
        if read_text(&profiling).is_ok_and(|mask| mask == "0") {
            // panthor takes a mask, in which 2 asks for times.
            let on = if driver == "panthor" { 3 } else { 1 };
            let fix = format!("echo {on} | sudo tee {}", profiling.display());
            return Check::failed(
                name,
                format!("{driver} has profiling off, so fdinfo lacks engine time: {fix}"),
            );
        }
        Check::working(name, format!("run by {driver}"))
    }
}

/// A module that came with the kernel has no version of its own.
fn driver_version(place: &Place, driver: &str) -> Option<Text> {
    let own = read_text(&place.sysfs.join(format!("module/{driver}/version")));
    own.or_else(|_| read_text(&place.procfs.join("sys/kernel/osrelease"))).ok().map(Text::from)
}
