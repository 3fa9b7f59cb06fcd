//! Gives each device its index, which is the number by which people know it.
//!
//! NVIDIA's GPUs have the numbers that `nvidia-smi` shows. The other devices follow in the order of
//! their ids. This comes before any filter, so that no filter changes a number.

use std::collections::{BTreeMap, BTreeSet};

use super::{Records, by_device};
use crate::drivers::NVIDIA;
use crate::sample::{DeviceReading, Sample, Text};

/// The start of the id of a GPU that NVML counts but cannot describe. Its index follows.
const STAND_IN_PREFIX: &str = "nvidia-";

/// The index of a sample's device. `None` for one that is no GPU, such as a display controller.
pub fn index_in(sample: &Sample, id: &Text) -> Option<u32> {
    by_device(sample).get(id).map(|records| records.index)
}

/// Sets the `index` of each device's records.
pub fn assign_indexes(devices: &mut BTreeMap<&Text, Records>) {
    let mut taken = BTreeSet::new();
    let mut nvidias = Vec::new();
    let mut listed = Vec::new();
    // A device that only its clients reveal comes and goes with them, so it must not shift others.
    let mut unlisted = Vec::new();
    for records in devices.values_mut() {
        let Some(reading) = records.reading else {
            unlisted.push(records);
            continue;
        };
        if let Some(index) = index_from_nvml(reading)
            && taken.insert(index)
        {
            records.index = index;
        } else if reading.driver.as_deref() == Some(NVIDIA) {
            nvidias.push(records);
        } else {
            listed.push(records);
        }
    }

    // NVML is not asked about a GPU that sleeps, and older recordings lack its answer. It usually
    // counts in the order of the PCI addresses, which is that of the ids.
    let mut next = 0;
    for records in nvidias.into_iter().chain(listed).chain(unlisted) {
        while taken.contains(&next) {
            next += 1;
        }
        records.index = next;
        next += 1;
    }
}

fn index_from_nvml(reading: &DeviceReading) -> Option<u32> {
    reading.nvml_index.or_else(|| reading.id.strip_prefix(STAND_IN_PREFIX)?.parse().ok())
}

#[cfg(test)]
mod tests {
    use crate::model::Model;
    use crate::sample::{DeviceReading, Sample};

    /// Takes each device's id, driver and index in NVML. The result is in the order of the ids.
    fn indexes(devices: &[(&str, &str, Option<u32>)]) -> Vec<u32> {
        let mut sample = Sample::default();
        for &(id, driver, nvml_index) in devices {
            let driver = Some(driver.into());
            sample.devices.push(DeviceReading {
                id: id.into(),
                driver,
                nvml_index,
                ..Default::default()
            });
        }
        Model::default().update(sample).devices.iter().map(|device| device.index).collect()
    }

    #[test]
    fn nvml_decides_even_against_the_order_of_the_addresses() {
        let devices = [("0000:18:00.0", "nvidia", Some(1)), ("0000:2a:00.0", "nvidia", Some(0))];
        assert_eq!(indexes(&devices), [1, 0]);
    }

    #[test]
    fn a_laptops_numbers_are_the_same_while_nvidias_gpu_sleeps() {
        for nvml_index in [Some(0), None] {
            let devices = [("0000:00:02.0", "i915", None), ("0000:01:00.0", "nvidia", nvml_index)];
            assert_eq!(indexes(&devices), [1, 0]);
        }
    }

    #[test]
    fn a_lost_gpu_keeps_its_number_in_an_old_recording() {
        let devices = [
            ("0000:18:00.0", "nvidia", None),
            ("0000:3a:00.0", "nvidia", None),
            ("nvidia-1", "nvidia", None),
        ];
        assert_eq!(indexes(&devices), [0, 2, 1]);
    }

    #[test]
    fn a_file_cannot_give_two_devices_one_number() {
        let devices = [("a", "nvidia", Some(u32::MAX)), ("b", "nvidia", Some(u32::MAX))];
        assert_eq!(indexes(&devices), [u32::MAX, 0]);
    }
}
