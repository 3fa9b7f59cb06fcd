//! Asking a GPU only for what it supports, and the calls that the wrapper lacks.

use std::collections::HashSet;
use std::panic::Location;

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};

#[derive(Default)]
pub struct Calls {
    /// The places in the code whose call the GPU has turned down.
    unsupported: HashSet<&'static Location<'static>>,
    pub gpu_lost: bool,
}

impl Calls {
    /// A call that fails for a passing reason is made again the next time.
    #[track_caller]
    pub fn ask<T>(&mut self, call: impl FnOnce() -> Result<T, NvmlError>) -> Option<T> {
        let place = Location::caller();
        if self.gpu_lost || self.unsupported.contains(place) {
            return None;
        }
        match call() {
            Ok(value) => return Some(value),
            Err(NvmlError::GpuLost) => self.gpu_lost = true,
            Err(NvmlError::NotSupported | NvmlError::NoPermission) => {
                _ = self.unsupported.insert(place)
            }
            Err(error) if is_missing(&error) => _ = self.unsupported.insert(place),
            Err(_) => {}
        }
        None
    }
}

/// The driver is older than the function.
pub fn is_missing(error: &NvmlError) -> bool {
    matches!(error, NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound)
}

/// Used and total bytes, as that driver's nvidia-smi gives them: from 510 on,
/// the driver's reserve does not count as used.
pub fn memory(device: &Device) -> Result<(u64, u64), NvmlError> {
    match device.memory_info() {
        Err(error) if is_missing(&error) => {
            let call = nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
            // SAFETY: the handle is live, and the result is a struct of integers.
            unsafe {
                let mut memory = std::mem::zeroed();
                nvml_try(call(device.handle(), &raw mut memory))?;
                Ok((memory.used, memory.total))
            }
        }
        result => result.map(|memory| (memory.used, memory.total)),
    }
}

/// A MIG device's GPU instance and compute instance.
pub fn instance_ids(device: &Device) -> [Option<u32>; 2] {
    let library = device.nvml().lib();
    [&library.nvmlDeviceGetGpuInstanceId, &library.nvmlDeviceGetComputeInstanceId].map(|call| {
        let (call, mut id) = (call.as_ref().ok()?, 0);
        // SAFETY: the handle is live, and the result is one integer.
        nvml_try(unsafe { call(device.handle(), &raw mut id) }).ok().map(|()| id)
    })
}

pub fn percent(value: u32) -> Option<f64> {
    (value <= 100).then(|| value.into())
}
