//! The calls of NVML that `nvml-wrapper` does not offer.

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};

use super::supported_calls::is_missing_function;
use crate::sample::RemappedRows;

pub struct Memory {
    pub used_bytes: u64,
    pub total_bytes: u64,
    /// `None` on a driver that counts its own memory as used.
    pub reserved_bytes: Option<u64>,
}

/// Reads a device's memory, with the same figures as the installed nvidia-smi shows. Drivers from
/// 510 on have a newer call, which does not count the driver's own reserve as used. Older drivers
/// have only the call that does count it.
pub fn memory(device: &Device) -> Result<Memory, NvmlError> {
    match device.memory_info() {
        Ok(memory) => Ok(Memory {
            used_bytes: memory.used,
            total_bytes: memory.total,
            reserved_bytes: Some(memory.reserved),
        }),
        Err(error) if is_missing_function(&error) => memory_on_old_driver(device),
        Err(error) => Err(error),
    }
}

fn memory_on_old_driver(device: &Device) -> Result<Memory, NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
    // SAFETY: the handle is live, and the result is a struct of integers.
    unsafe {
        let mut memory = std::mem::zeroed();
        nvml_try(call(device.handle(), &raw mut memory))?;
        Ok(Memory { used_bytes: memory.used, total_bytes: memory.total, reserved_bytes: None })
    }
}

pub fn remapped_rows(device: &Device) -> Result<RemappedRows, NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetRemappedRows.as_ref())?;
    let [mut correctable, mut uncorrectable, mut pending, mut failed] = [0; 4];
    // SAFETY: the handle is live, and the results are four integers.
    nvml_try(unsafe {
        call(
            device.handle(),
            &raw mut correctable,
            &raw mut uncorrectable,
            &raw mut pending,
            &raw mut failed,
        )
    })?;
    Ok(RemappedRows {
        correctable,
        uncorrectable,
        is_pending: pending != 0,
        has_failed: failed != 0,
    })
}

/// The GPU instance that a MIG device is in.
pub fn gpu_instance_id(device: &Device) -> Option<u32> {
    let call = device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref().ok()?;
    let mut id = 0;
    // SAFETY: the handle is live, and the result is one integer.
    nvml_try(unsafe { call(device.handle(), &raw mut id) }).ok()?;
    Some(id)
}

/// The id of a MIG device's compute instance. It is unique only within its GPU instance.
pub fn compute_instance_id(device: &Device) -> Option<u32> {
    let call = device.nvml().lib().nvmlDeviceGetComputeInstanceId.as_ref().ok()?;
    let mut id = 0;
    // SAFETY: the handle is live, and the result is one integer.
    nvml_try(unsafe { call(device.handle(), &raw mut id) }).ok()?;
    Some(id)
}
