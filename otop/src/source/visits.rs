//! Turns calls into NVIDIA's driver and ROCm's into visits. A visit records that a process used a
//! GPU, even if the process left no job and no client there.
//!
//! These drivers are not called through a DRM file, so the probes cannot name the GPU. This file
//! works out which GPU a call was about.

use std::collections::BTreeSet;
use std::path::Path;

use super::ebpf::{Observations, Vendor};
use super::process::pid_of_self;
use crate::drivers::AMDGPU;
use crate::sample::{DeviceReading, ProcessId, Text, UNKNOWN_DEVICE, Visit};

/// Whether `process` is otop itself, which calls NVIDIA's driver whenever it reads NVML.
pub fn is_otop(process: ProcessId) -> bool {
    !process.outside && Some(process.pid) == pid_of_self(Path::new("/proc"))
}

/// Returns one visit for each process and each GPU whose compute driver the process called.
pub fn to_compute_drivers(observed: &Observations, devices: &[DeviceReading]) -> Vec<Visit> {
    let mut visits: BTreeSet<(ProcessId, Text)> = BTreeSet::new();
    for calls in &observed.compute_calls {
        if is_otop(calls.process) {
            continue;
        }
        let opened = opened_devices(observed, calls.process);
        for device in called_devices(calls.vendor, opened, devices) {
            visits.insert((calls.process, device));
        }
    }
    visits.into_iter().map(|(process, device)| Visit { process, device, cpu_wait_ns: 0 }).collect()
}

/// The devices whose DRM nodes a process opened in this interval.
fn opened_devices(observed: &Observations, process: ProcessId) -> &[Text] {
    // The list is sorted by process.
    match observed.files.binary_search_by_key(&process, |activity| activity.process) {
        Ok(index) => &observed.files[index].opened,
        Err(_) => &[],
    }
}

/// Returns the GPUs that a call into a vendor's driver was about. `opened` has the devices whose
/// DRM nodes the caller opened. If no GPU fits, the result is [`UNKNOWN_DEVICE`] alone.
fn called_devices(vendor: Vendor, opened: &[Text], devices: &[DeviceReading]) -> Vec<Text> {
    let driver = match vendor {
        Vendor::Rocm => AMDGPU,
        Vendor::Nvidia(_) => "nvidia",
    };
    let candidates: Vec<&DeviceReading> =
        devices.iter().filter(|device| device.driver.as_deref() == Some(driver)).collect();
    if let [only] = candidates[..] {
        return vec![only.id.clone()];
    }

    let mut called = Vec::new();
    for device in candidates {
        // NVIDIA's driver has a device node for each GPU, so the node's minor number tells. ROCm
        // has one node for all GPUs, but a ROCm program also opens the render node of each GPU that
        // it uses.
        let is_called_node = matches!(vendor, Vendor::Nvidia(minor) if device.minor == Some(minor));
        if is_called_node || opened.contains(&device.id) {
            called.push(device.id.clone());
        }
    }
    if called.is_empty() {
        called.push(UNKNOWN_DEVICE.into());
    }
    called
}
