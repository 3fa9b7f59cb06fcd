//! Everything by which the user can name a device.

use crate::model::drivers::DriverNames;
use crate::model::{Device, Records};
use crate::sample::Sensors;

/// A UUID is one of these words, and then hexadecimal digits and dashes.
const UUID_KINDS: [&str; 2] = ["GPU-", "MIG-"];
/// Without its first word, a UUID's start must be too long to be taken for an index.
const SHORTEST_BARE_START: usize = 4;

#[derive(Default)]
pub struct DeviceNames<'a> {
    pub id: &'a str,
    /// `None` for a device that is not listed, such as a display controller.
    pub index: Option<u32>,
    pub drivers: Vec<&'a str>,
    /// Its own UUID, and those of its MIG instances.
    pub uuids: Vec<&'a str>,
    pub rocm_indexes: &'a [u32],
}

impl<'a> DeviceNames<'a> {
    pub fn of(device: &'a Device) -> Self {
        Self {
            id: &device.id,
            index: Some(device.index),
            drivers: device
                .driver
                .as_deref()
                .into_iter()
                .chain(device.driver_names.all())
                .collect(),
            uuids: uuids(&device.sensors, device.rocm_uuid.as_deref()),
            rocm_indexes: &device.rocm_indexes,
        }
    }

    pub fn in_sample(id: &'a str, records: &'a Records, drivers: &'a DriverNames) -> Self {
        let index = Some(records.index);
        let mut names = Self { id, index, drivers: drivers.all().collect(), ..Self::default() };
        if let Some(reading) = records.reading {
            names.uuids = uuids(&reading.sensors, reading.rocm_uuid.as_deref());
            names.rocm_indexes = &reading.rocm_indexes;
        }
        names
    }

    /// Whether an entry of the filter means this device.
    pub fn include(&self, wanted: &str) -> bool {
        self.has_index(wanted)
            || self.has_id(wanted)
            || self.has_uuid_that_starts_with(wanted)
            || self.drivers.iter().any(|driver| driver.eq_ignore_ascii_case(wanted))
    }

    pub fn has_index(&self, wanted: &str) -> bool {
        wanted.parse().is_ok_and(|index| self.index == Some(index))
    }

    fn has_id(&self, wanted: &str) -> bool {
        // nvidia-smi prints the PCI domain with eight digits, and the kernel with four. So
        // `00000000:03:00.0` is shortened to `0000:03:00.0`.
        let wanted = match wanted.strip_prefix("0000") {
            Some(rest) if rest.find(':') == Some("0000".len()) => rest,
            _ => wanted,
        };
        let without_domain = self.id.strip_prefix("0000:").unwrap_or(self.id);
        self.id.eq_ignore_ascii_case(wanted) || without_domain.eq_ignore_ascii_case(wanted)
    }

    pub fn has_uuid_that_starts_with(&self, wanted: &str) -> bool {
        self.uuids.iter().any(|uuid| is_start_of_uuid(wanted, uuid))
    }
}

fn uuids<'a>(sensors: &'a Sensors, in_rocm: Option<&'a str>) -> Vec<&'a str> {
    let of_instances = sensors.instances.iter().filter_map(|instance| instance.uuid.as_deref());
    sensors.uuid.as_deref().into_iter().chain(in_rocm).chain(of_instances).collect()
}

fn is_start_of_uuid(wanted: &str, uuid: &str) -> bool {
    let starts = |text: &str| {
        text.get(..wanted.len()).is_some_and(|start| start.eq_ignore_ascii_case(wanted))
    };
    for kind in UUID_KINDS {
        if let Some(digits) = uuid.strip_prefix(kind) {
            return (wanted.len() > kind.len() && starts(uuid))
                || (wanted.len() >= SHORTEST_BARE_START && starts(digits));
        }
    }
    uuid.eq_ignore_ascii_case(wanted)
}
