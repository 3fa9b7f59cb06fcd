//! Which GPU a call into NVIDIA's driver or ROCm's was about.

use std::collections::BTreeSet;

use super::ebpf::{Trace, Vendor};
use crate::sample::{DeviceReading, ProcessId, Text, UNKNOWN_DEVICE, Visit};

pub fn is_otop(process: ProcessId) -> bool {
    process.pid == std::process::id() && !process.outside
}

pub fn place(trace: &Trace, devices: &[DeviceReading]) -> Vec<Visit> {
    let mut found: BTreeSet<(ProcessId, Text)> = BTreeSet::new();
    for calls in trace.compute_calls.iter().filter(|calls| !is_otop(calls.process)) {
        let driver = if calls.vendor == Vendor::Rocm { "amdgpu" } else { "nvidia" };
        let own: Vec<_> =
            devices.iter().filter(|device| device.driver.as_deref() == Some(driver)).collect();
        // ROCm opens the render node of each GPU that it uses.
        let opened = trace
            .files
            .binary_search_by_key(&calls.process, |files| files.process)
            .map_or(&[][..], |at| &trace.files[at].opened);
        let is_it = |device: &&&DeviceReading| {
            own.len() == 1
                || device.minor.map(Vendor::Nvidia) == Some(calls.vendor)
                || opened.contains(&device.id)
        };
        let named: Vec<Text> = own.iter().filter(is_it).map(|device| device.id.clone()).collect();
        found.extend(
            named
                .is_empty()
                .then(|| UNKNOWN_DEVICE.into())
                .into_iter()
                .chain(named)
                .map(|device| (calls.process, device)),
        );
    }
    found.into_iter().map(|(process, device)| Visit { process, device, cpu_wait_ns: 0 }).collect()
}
