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
    /// The calls that were turned down. Each is identified by the source location of its
    /// [`attempt`](Self::attempt), which `#[track_caller]` provides.
    unsupported: HashSet<&'static Location<'static>>,
    /// Set when a call finds that the GPU is gone. No call is made until it is cleared.
    pub gpu_lost: bool,
    /// Set when a call is refused until the GPU has been reset.
    pub needs_reset: bool,
}

/// Why a call gave no answer.
#[derive(Clone, Copy, PartialEq)]
pub enum NoAnswer {
    /// The GPU does not support it, or otop may not make it.
    TurnedDown,
    /// It may work next time.
    Failed,
}

impl SupportedCalls {
    /// Makes a call, unless the GPU is lost or has turned this call down before. Returns `None` if
    /// the call is skipped or fails. A call that fails for a temporary reason is made again next
    /// time.
    ///
    /// Write a separate `attempt` for each NVML call. Two calls that went through the same
    /// `attempt`, in a loop or a helper, would share a location. If the GPU turned one down, both
    /// would stop.
    #[track_caller]
    pub fn attempt<T>(&mut self, call: impl FnOnce() -> Result<T, NvmlError>) -> Option<T> {
        self.attempt_or_explain(call).ok()
    }

    /// Like [`attempt`](Self::attempt), but says why there is no answer.
    #[track_caller]
    pub fn attempt_or_explain<T>(
        &mut self,
        call: impl FnOnce() -> Result<T, NvmlError>,
    ) -> Result<T, NoAnswer> {
        let place = Location::caller();
        if self.unsupported.contains(place) {
            return Err(NoAnswer::TurnedDown);
        }
        if self.gpu_lost {
            return Err(NoAnswer::Failed);
        }
        match call() {
            Ok(value) => Ok(value),
            Err(error) if will_recur(&error) => {
                self.unsupported.insert(place);
                Err(NoAnswer::TurnedDown)
            }
            Err(error) => {
                self.gpu_lost = matches!(error, NvmlError::GpuLost);
                self.needs_reset |= matches!(error, NvmlError::ResetRequired);
                Err(NoAnswer::Failed)
            }
        }
    }
}

fn will_recur(error: &NvmlError) -> bool {
    matches!(error, NvmlError::NotSupported | NvmlError::NoPermission) || is_missing_function(error)
}

/// Whether a call failed because the driver is older than the function.
pub fn is_missing_function(error: &NvmlError) -> bool {
    matches!(error, NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound)
}
