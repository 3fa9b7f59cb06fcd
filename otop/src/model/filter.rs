//! Narrowing the view to the devices and processes that the user asked for.

use super::drivers::DriverNames;
use super::{Device, Snapshot};
use crate::sample::UNKNOWN_DEVICE;

/// Which devices and processes to show. An empty list lets everything through.
/// A device's figures stay those of the whole device.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Each entry is a device's id, with or without the PCI domain, its UUID or its driver.
    pub devices: Vec<String>,
    /// The ids of the processes to show.
    pub pids: Vec<u32>,
    /// The ids of the users whose processes to show.
    pub uids: Vec<u32>,
}

impl Filter {
    /// Removes the devices, processes and events that were not asked for.
    pub fn apply(&self, snapshot: &mut Snapshot) {
        let Snapshot { devices, processes, events, .. } = snapshot;
        devices.retain(|device| self.shows(device));
        let is_shown = |id: &str| devices.iter().any(|device| *device.id == *id);
        events.retain(|event| is_shown(&event.device) || &*event.device == UNKNOWN_DEVICE);
        processes.retain(|process| {
            let may_be_anywhere = self.devices.is_empty() && &*process.device == UNKNOWN_DEVICE;
            self.wants_process(Some(process.pid), process.uid)
                && (is_shown(&process.device) || may_be_anywhere)
        });
    }

    /// The first entry of `devices` that names nothing in a snapshot.
    pub fn missing_device(&self, snapshot: &Snapshot) -> Option<&str> {
        self.devices.iter().map(String::as_str).find(|wanted| {
            !snapshot.devices.iter().any(|device| is_among(wanted, &names_of(device)))
        })
    }

    pub(crate) fn shows(&self, device: &Device) -> bool {
        self.wants_one_of(&names_of(device))
    }

    pub(super) fn wants_driver(&self, id: &str, drivers: &DriverNames, uuid: Option<&str>) -> bool {
        self.wants_one_of(&names(id, uuid, drivers.all()))
    }

    #[doc(hidden)]
    pub fn wants_device(&self, id: &str, driver: Option<&str>, uuid: Option<&str>) -> bool {
        self.wants_one_of(&names(id, uuid, driver))
    }

    fn wants_one_of(&self, names: &[&str]) -> bool {
        self.devices.is_empty() || self.devices.iter().any(|wanted| is_among(wanted, names))
    }

    #[doc(hidden)]
    pub fn wants_process(&self, pid: Option<u32>, uid: Option<u32>) -> bool {
        let allows = |wanted: &[u32], id: Option<u32>| {
            wanted.is_empty() || id.is_some_and(|id| wanted.contains(&id))
        };
        allows(&self.pids, pid) && allows(&self.uids, uid)
    }
}

fn names_of(device: &Device) -> Vec<&str> {
    let drivers = device.driver.as_deref().into_iter().chain(device.driver_names.all());
    names(&device.id, device.sensors.uuid.as_deref(), drivers)
}

/// Everything by which the user can name a device.
fn names<'a>(
    id: &'a str,
    uuid: Option<&'a str>,
    drivers: impl IntoIterator<Item = &'a str>,
) -> Vec<&'a str> {
    let mut names = vec![id];
    names.extend(id.strip_prefix("0000:"));
    names.extend(uuid);
    names.extend(drivers);
    names
}

fn is_among(wanted: &str, names: &[&str]) -> bool {
    // nvidia-smi prints the PCI domain with eight digits, where the kernel has four.
    let wanted = match wanted.strip_prefix("0000") {
        Some(rest) if rest.find(':') == Some("0000".len()) => rest,
        _ => wanted,
    };
    names.iter().any(|name| name.eq_ignore_ascii_case(wanted))
}
