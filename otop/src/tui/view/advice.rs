//! Says what would fill a view that has no single jobs to show.

use crate::model::{Device, Snapshot};

const ON_NVIDIA: &str = "NVIDIA's driver does not tell of single jobs. `otop record --kernels -o \
    FILE -- COMMAND` times each CUDA kernel, and `otop replay FILE` shows them here. `sudo otop \
    --cuda` counts the launches of running processes.";
const ELSEWHERE: &str =
    "Single jobs need eBPF and a driver that uses the kernel's GPU scheduler: see `otop doctor`.";

/// Without a device, the advice is for NVIDIA if any of the snapshot's devices is NVIDIA's.
pub fn how_to_see_jobs(device: Option<&Device>, snapshot: &Snapshot) -> &'static str {
    let is_for_nvidia = match device {
        Some(device) => is_nvidia(device),
        None => snapshot.devices.iter().any(is_nvidia),
    };
    if is_for_nvidia { ON_NVIDIA } else { ELSEWHERE }
}

pub fn is_nvidia(device: &Device) -> bool {
    device.driver.as_deref() == Some("nvidia")
}
