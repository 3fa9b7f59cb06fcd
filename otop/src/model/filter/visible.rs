//! Which GPUs a CUDA or ROCm program would get, given its environment.

use super::names::DeviceNames;
use crate::drivers::NVIDIA;
use crate::model::Device;

/// The values of the variables that hide GPUs from a program. `None` stands for one that is not set.
#[derive(Clone, Debug, Default)]
pub struct Visible {
    /// `CUDA_VISIBLE_DEVICES`, which HIP obeys too unless its own variable is set.
    pub cuda: Option<String>,
    /// `HIP_VISIBLE_DEVICES`, which counts among the GPUs that `rocr` leaves.
    pub hip: Option<String>,
    /// `ROCR_VISIBLE_DEVICES`.
    pub rocr: Option<String>,
}

impl Visible {
    pub(super) fn has(&self, device: &DeviceNames) -> bool {
        if device.drivers.contains(&NVIDIA) {
            return self.cuda.as_deref().is_none_or(|list| {
                entries(list)
                    .any(|entry| device.has_index(entry) || device.has_uuid_that_starts_with(entry))
            });
        }
        device.rocm_indexes.iter().any(|&index| self.has_in_rocm(index, device))
    }

    fn has_in_rocm(&self, index: u32, device: &DeviceNames) -> bool {
        let Some(place) = self.place_after_rocr(index, device) else { return false };
        match self.hip.as_ref().or(self.cuda.as_ref()) {
            Some(list) => entries(list).any(|entry| means(entry, place, device)),
            None => true,
        }
    }

    /// The number by which `HIP_VISIBLE_DEVICES` or `CUDA_VISIBLE_DEVICES` would name one of ROCm's
    /// GPUs. `None` if `ROCR_VISIBLE_DEVICES` hides it.
    pub fn number_in_hip(&self, device: &Device) -> Option<usize> {
        self.place_after_rocr(*device.rocm_indexes.first()?, &DeviceNames::of(device))
    }

    fn place_after_rocr(&self, index: u32, device: &DeviceNames) -> Option<usize> {
        match &self.rocr {
            Some(list) => entries(list).position(|entry| means(entry, index as usize, device)),
            None => Some(index as usize),
        }
    }
}

fn means(entry: &str, number: usize, device: &DeviceNames) -> bool {
    entry.parse() == Ok(number) || device.has_uuid_that_starts_with(entry)
}

/// The runtimes stop reading at the first entry that is neither a number nor a UUID, such as `-1`.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).take_while(|entry| {
        entry.parse::<u32>().is_ok() || entry.starts_with("GPU-") || entry.starts_with("MIG-")
    })
}
