//! Narrowing a snapshot to the devices and processes that the user asked for.

use super::{Device, Snapshot};
use crate::sample::UNKNOWN_DEVICE;

/// An empty list lets everything through. A device's figures stay those of the
/// whole device.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Ids, with or without the PCI domain, UUIDs, or drivers' names.
    pub devices: Vec<String>,
    pub pids: Vec<u32>,
    pub uids: Vec<u32>,
}

impl Filter {
    pub fn apply(&self, snapshot: &mut Snapshot) {
        let Snapshot { devices, processes, events, .. } = snapshot;
        devices.retain(|device| any(&self.devices, |wanted| names_device(wanted, device)));
        let is_shown = |id: &str| devices.iter().any(|device| *device.id == *id);
        events.retain(|event| is_shown(&event.device) || &*event.device == UNKNOWN_DEVICE);
        processes.retain(|process| {
            self.wants_process(Some(process.pid), process.uid)
                && (is_shown(&process.device)
                    || (self.devices.is_empty() && &*process.device == UNKNOWN_DEVICE))
        });
    }

    /// The first of `devices` that names nothing in a snapshot.
    pub fn missing_device(&self, snapshot: &Snapshot) -> Option<&str> {
        let is_missing =
            |wanted: &&String| !snapshot.devices.iter().any(|device| names_device(wanted, device));
        self.devices.iter().find(is_missing).map(String::as_str)
    }

    pub fn wants_device(&self, id: &str, driver: Option<&str>, uuid: Option<&str>) -> bool {
        any(&self.devices, |wanted| names(wanted, id, driver, uuid))
    }

    pub fn wants_process(&self, pid: Option<u32>, uid: Option<u32>) -> bool {
        any(&self.pids, |&wanted| Some(wanted) == pid)
            && any(&self.uids, |&wanted| Some(wanted) == uid)
    }
}

fn any<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

fn names_device(wanted: &str, device: &Device) -> bool {
    names(wanted, &device.id, device.driver.as_deref(), device.sensors.uuid.as_deref())
}

fn names(wanted: &str, id: &str, driver: Option<&str>, uuid: Option<&str>) -> bool {
    // nvidia-smi prints the domain with eight digits.
    let wanted =
        wanted.strip_prefix("0000").filter(|rest| rest.find(':') == Some(4)).unwrap_or(wanted);
    [Some(id), id.strip_prefix("0000:"), driver, uuid]
        .into_iter()
        .flatten()
        .any(|name| name.eq_ignore_ascii_case(wanted))
}
