//! Narrowing the view to the devices and processes that the user asked for.

mod names;
mod visible;

use names::DeviceNames;
pub use visible::Visible;

use super::drivers::DriverNames;
use super::{Device, Records, Snapshot};
use crate::sample::UNKNOWN_DEVICE;

/// Which devices and processes to show. An empty list lets everything through.
/// A device's figures stay those of the whole device.
///
/// ```no_run
/// use otop::model::{Filter, Model};
/// use otop::source::{Machine, Options};
///
/// let mut filter = Filter::default();
/// filter.devices.push("amdgpu".into());
/// filter.uids.push(1000);
///
/// let mut machine = Machine::open(&Options::default());
/// let mut snapshot = Model::default().update(machine.sample());
/// filter.apply(&mut snapshot);
/// println!("user 1000 has {} processes on AMD's GPUs", snapshot.processes.len());
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// The devices to show. Each entry is a device's index, its id (with or without the PCI
    /// domain), the start of its UUID, or the name of its driver. Case does not matter. A trace
    /// names no driver, so there the driver is guessed from the names of the rings.
    pub devices: Vec<String>,
    /// The ids of the processes to show.
    pub pids: Vec<u32>,
    /// The ids of the users whose processes to show.
    pub uids: Vec<u32>,
    /// If this is set, a device must also be among these.
    pub(crate) visible: Option<Visible>,
}

impl Filter {
    /// Removes the devices, processes, screens and events that were not asked for.
    pub fn apply(&self, snapshot: &mut Snapshot) {
        let Snapshot { devices, processes, events, screens, .. } = snapshot;
        devices.retain(|device| self.shows(device));
        let is_shown = |id: &str| devices.iter().any(|device| *device.id == *id);
        // An event can be on a device that is not listed, such as a display controller.
        events.retain(|event| {
            is_shown(&event.device)
                || &*event.device == UNKNOWN_DEVICE
                || self.wants_device(&event.device, None, None)
        });
        screens.retain(|screen| {
            is_shown(&screen.device) || self.wants_device(&screen.device, None, None)
        });
        processes.retain(|process| {
            // A process on the unknown device may be on any GPU, so it is shown only if the filter
            // asks for all devices.
            let may_be_anywhere = !self.picks_devices() && &*process.device == UNKNOWN_DEVICE;
            self.wants_process(Some(process.pid), process.uid)
                && (is_shown(&process.device) || may_be_anywhere)
        });
    }

    /// The first entry of `devices` that matches no device in the snapshot. `None` if every entry
    /// matches one.
    pub fn missing_device(&self, snapshot: &Snapshot) -> Option<&str> {
        self.missing_among(&snapshot.devices)
    }

    pub(crate) fn missing_among(&self, devices: &[Device]) -> Option<&str> {
        let is_there =
            |wanted| devices.iter().any(|device| DeviceNames::of(device).include(wanted));
        self.devices.iter().map(String::as_str).find(|wanted| !is_there(wanted))
    }

    /// Whether it can leave a device out.
    pub(crate) fn picks_devices(&self) -> bool {
        !self.devices.is_empty() || self.visible.is_some()
    }

    /// Whether a snapshot's device was asked for.
    pub(crate) fn shows(&self, device: &Device) -> bool {
        self.wants(&DeviceNames::of(device))
    }

    /// Whether a sample's device was asked for.
    pub(super) fn wants_records(&self, id: &str, records: &Records) -> bool {
        self.wants(&DeviceNames::in_sample(id, records, &DriverNames::of(records)))
    }

    /// Whether a device was asked for, by its id, its UUID or this one name of its driver.
    #[doc(hidden)]
    pub fn wants_device(&self, id: &str, driver: Option<&str>, uuid: Option<&str>) -> bool {
        let drivers = Vec::from_iter(driver);
        let uuids = Vec::from_iter(uuid);
        self.wants(&DeviceNames { id, drivers, uuids, ..DeviceNames::default() })
    }

    fn wants(&self, names: &DeviceNames) -> bool {
        let is_named =
            self.devices.is_empty() || self.devices.iter().any(|wanted| names.include(wanted));
        is_named && self.visible.as_ref().is_none_or(|visible| visible.has(names))
    }

    /// Whether a process was asked for. An unknown pid or uid passes only if the filter's list for
    /// it is empty.
    #[doc(hidden)]
    pub fn wants_process(&self, pid: Option<u32>, uid: Option<u32>) -> bool {
        let allows = |wanted: &[u32], id: Option<u32>| {
            wanted.is_empty() || id.is_some_and(|id| wanted.contains(&id))
        };
        allows(&self.pids, pid) && allows(&self.uids, uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Slice;
    use crate::model::tests::{Bench, CARD, MS};
    use crate::model::timeline::resolve_rings;
    use crate::sample::{Ring, Sample};

    fn only_device(wanted: &str) -> Filter {
        Filter { devices: vec![wanted.into()], ..Filter::default() }
    }

    /// A second of a trace, which knows the driver only by the name of a ring.
    fn block_of_trace(bench: &Bench) -> Sample {
        let mut block = bench.sample.clone();
        block.devices[0].driver = None;
        block.devices[0].resembles = Some("amdgpu".into());
        block.timeline.rings.push(Ring { device: CARD.into(), name: "gfx_0.0.0".into(), id: 1 });
        block
    }

    #[test]
    fn a_traces_driver_matches_in_the_totals_as_in_the_jobs() {
        let mut bench = Bench::new("amdgpu");
        bench.sample.monotonic_ns = 1_000 * MS;
        let block = block_of_trace(&bench);
        let mut slice = Slice::new(0..1_000 * MS);
        slice.add(&block);
        bench.sample = slice.finish();
        bench.ring(7, "gfx_0.0.0", 500, 1);
        let whole = bench.tick();
        assert_eq!(whole.devices[0].driver, None, "a guess is not shown");

        for (driver, matches) in [("amdgpu", true), ("xe", false)] {
            let filter = only_device(driver);
            let mut snapshot = whole.clone();
            filter.apply(&mut snapshot);
            assert_eq!(resolve_rings(&block, &filter)[0].is_wanted, matches);
            assert_eq!(filter.missing_device(&whole).is_none(), matches);
            assert_eq!(!snapshot.devices.is_empty(), matches);
            assert_eq!(!snapshot.processes.is_empty(), matches);
        }
    }

    #[test]
    fn a_pci_address_matches_with_a_domain_of_any_usual_length() {
        let snapshot = Bench::new("amdgpu").tick();
        for address in ["03:00.0", "0000:03:00.0", "00000000:03:00.0"] {
            assert_eq!(only_device(address).missing_device(&snapshot), None);
        }
        assert_eq!(only_device("04:00.0").missing_device(&snapshot), Some("04:00.0"));
    }
}
