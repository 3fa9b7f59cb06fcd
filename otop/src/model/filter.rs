//! Narrowing a snapshot to the devices and processes that the user asked for.

use super::{Device, Process, Snapshot};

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
        devices.retain(|device| any(&self.devices, |wanted| names(wanted, device)));
        events.retain(|event| devices.iter().any(|device| device.id == event.device));
        processes.retain(|process| {
            self.wants(process) && devices.iter().any(|device| device.id == process.device)
        });
    }

    /// The first of `devices` that names nothing in a snapshot.
    pub fn missing_device(&self, snapshot: &Snapshot) -> Option<&str> {
        let is_missing =
            |wanted: &&String| !snapshot.devices.iter().any(|device| names(wanted, device));
        self.devices.iter().find(is_missing).map(String::as_str)
    }

    fn wants(&self, process: &Process) -> bool {
        any(&self.pids, |&pid| pid == process.pid)
            && any(&self.uids, |&uid| Some(uid) == process.uid)
    }
}

fn any<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

fn names(wanted: &str, device: &Device) -> bool {
    // nvidia-smi prints the domain with eight digits.
    let wanted =
        wanted.strip_prefix("0000").filter(|rest| rest.find(':') == Some(4)).unwrap_or(wanted);
    let names = [
        Some(&*device.id),
        device.id.strip_prefix("0000:"),
        device.driver.as_deref(),
        device.sensors.uuid.as_deref(),
    ];
    names.into_iter().flatten().any(|name| name.eq_ignore_ascii_case(wanted))
}
