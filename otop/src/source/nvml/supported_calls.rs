//! Asking a GPU only for what it supports.
//!
//! NVML has no list of what a GPU supports. So each call is made until the GPU turns it down, and
//! is skipped from then on.

use std::collections::HashSet;
use std::panic::Location;

use nvml_wrapper::error::NvmlError;

/// Remembers which calls one GPU has turned down.
#[derive(Default)]
pub struct SupportedCalls {
    /// A call is identified by the place in the code from which it is asked for.
    unsupported: HashSet<&'static Location<'static>>,
    /// Set when a call finds that the GPU is gone. No call is made until it is cleared.
    pub gpu_lost: bool,
}

impl SupportedCalls {
    /// Makes a call, unless the GPU has turned it down before. A call that fails for a passing
    /// reason is made again the next time.
    ///
    /// Each different call needs an `ask` of its own in the code. If two were made from one loop or
    /// helper, the failure of one would stop both.
    #[track_caller]
    pub fn ask<T>(&mut self, call: impl FnOnce() -> Result<T, NvmlError>) -> Option<T> {
        let place = Location::caller();
        if self.gpu_lost || self.unsupported.contains(place) {
            return None;
        }
        match call() {
            Ok(value) => return Some(value),
            Err(NvmlError::GpuLost) => self.gpu_lost = true,
            Err(error) if will_recur(&error) => {
                self.unsupported.insert(place);
            }
            Err(_) => {}
        }
        None
    }
}

fn will_recur(error: &NvmlError) -> bool {
    matches!(error, NvmlError::NotSupported | NvmlError::NoPermission) || is_missing_function(error)
}

/// Whether a call failed because the driver is older than the function.
pub fn is_missing_function(error: &NvmlError) -> bool {
    matches!(error, NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound)
}
