//! Remembers which of NVIDIA's GPUs belong to another container or job.
//!
//! sysfs shows all of the host's GPUs, and NVML is not asked about one that sleeps or dozes. Without
//! this memory, a stranger's GPU would be listed as idle whenever it is not asked about.

use std::collections::BTreeSet;

use super::report::GpuReport;
use super::{has_pci_address, is_nvidias};
use crate::sample::{DeviceReading, State, Text};
use crate::source::files::entries;
use crate::source::process::Procfs;

#[derive(Default)]
pub struct Refusals {
    /// The GPUs that NVML has refused, and has not reported since.
    refused: BTreeSet<Text>,
    /// The GPUs that NVML has reported, and has not refused since.
    granted: BTreeSet<Text>,
}

impl Refusals {
    /// Takes in one tick's reports. `gpu_count` is the number of GPUs that NVML offers, and
    /// `from_sysfs` has the devices that sysfs lists.
    pub fn learn(
        &mut self,
        reports: &[GpuReport],
        gpu_count: Option<u32>,
        from_sysfs: &[DeviceReading],
    ) {
        let mut reported = BTreeSet::new();
        for report in reports {
            let device = &report.device;
            if report.is_forbidden {
                self.refuse(&device.id);
            } else if has_pci_address(device) && device.read_ns > 0 {
                // A GPU whose thread has not answered yet has no reading, and proves nothing.
                self.refused.remove(&device.id);
                self.granted.insert(device.id.clone());
                reported.insert(&device.id);
            }
        }
        // If NVML has reported every GPU that it offers, the others are not on offer.
        if gpu_count.is_some_and(|count| reported.len() == count as usize) {
            for device in from_sysfs {
                if is_nvidias(device) && !reported.contains(&device.id) {
                    self.refuse(&device.id);
                }
            }
        }
    }

    fn refuse(&mut self, id: &Text) {
        self.granted.remove(id);
        self.refused.insert(id.clone());
    }

    /// Removes the strangers' GPUs from the devices that sysfs lists.
    pub fn leave_out(&self, from_sysfs: &mut Vec<DeviceReading>, procfs: &Procfs) {
        from_sysfs.retain(|device| {
            if !is_nvidias(device) || self.granted.contains(&device.id) {
                return true;
            }
            if self.refused.contains(&device.id) {
                return false;
            }
            // Asking NVML would wake the GPU, so /proc has to tell.
            device.state == State::Active || !is_hidden_in_proc(&device.id, procfs)
        });
    }
}

/// The driver has a folder in /proc for each GPU, and a container gets only those of its own GPUs.
/// Looking at the folders does not enter the driver.
fn is_hidden_in_proc(id: &str, procfs: &Procfs) -> bool {
    let gpus = procfs.root.join("driver/nvidia/gpus");
    !gpus.join(id).exists() && entries(&gpus).next().is_some()
}
