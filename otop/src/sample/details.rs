//! What only NVML tells of a GPU: its health, and what scripts for `nvidia-smi` ask for.
//!
//! Recordings do not store any of this.

use super::Text;

/// A field is `None` if it was not asked for, or if the GPU does not report it.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct NvidiaDetails {
    /// The memory that the driver keeps for itself. It counts as neither used nor free.
    pub reserved_bytes: Option<u64>,
    /// NVML's bit for each reason for which the clocks are low.
    pub clock_reasons: Option<u64>,
    pub health: GpuHealth,
    pub inventory: GpuInventory,
}

/// What decides whether the GPU can take a new job.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct GpuHealth {
    pub compute_mode: Option<ComputeMode>,
    /// What the driver wants done before the GPU works again, such as `Reset`, or else `None`.
    pub recovery_action: Option<&'static str>,
    pub remapped_rows: Option<RemappedRows>,
    /// Whether bad pages of memory wait for a reset to be taken out of use.
    pub has_pages_to_retire: Option<bool>,
    /// The driver answered a call by asking for a reset.
    pub refuses_calls: bool,
    /// The driver failed to list its processes, so it may have more than are known.
    pub lacks_processes: bool,
}

impl GpuHealth {
    /// The `recovery_action` of a GPU that works.
    pub const NO_ACTION: &str = "None";

    pub fn needs_reset(&self) -> bool {
        self.recovery_action.is_some_and(|action| action != Self::NO_ACTION)
            || self.remapped_rows.is_some_and(|rows| rows.is_pending || rows.has_failed)
            || self.has_pages_to_retire == Some(true)
            || self.refuses_calls
    }
}

/// How many processes may compute on the GPU at once.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ComputeMode {
    Shared,
    Exclusive,
    Prohibited,
}

/// The rows of memory that were replaced by spare ones, by the kind of error that they had.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct RemappedRows {
    pub correctable: u32,
    pub uncorrectable: u32,
    /// A replacement waits for a reset.
    pub is_pending: bool,
    /// A row could not be replaced.
    pub has_failed: bool,
}

/// A setting that changes only when the GPU is reset.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct ModeSetting {
    pub is_on: bool,
    pub is_on_after_reset: bool,
}

/// The facts that matter only to scripts that were written for `nvidia-smi`.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct GpuInventory {
    pub serial: Option<Text>,
    pub vbios_version: Option<Text>,
    pub compute_capability: Option<Text>,
    pub pci_device_id: Option<u32>,
    pub pci_subsystem_id: Option<u32>,
    pub is_persistent: Option<bool>,
    pub has_active_display: Option<bool>,
    pub ecc_mode: Option<ModeSetting>,
    pub mig_mode: Option<ModeSetting>,
    pub lifetime_corrected_errors: Option<u64>,
    pub lifetime_uncorrected_errors: Option<u64>,
    pub average_watts: Option<f64>,
    pub instant_watts: Option<f64>,
    /// The limit that was set. The one that is enforced can be lower.
    pub set_limit_watts: Option<f64>,
    pub default_limit_watts: Option<f64>,
    pub min_limit_watts: Option<f64>,
    pub max_limit_watts: Option<f64>,
    pub sm_clock_mhz: Option<u64>,
    pub sm_clock_max_mhz: Option<u64>,
    pub video_clock_mhz: Option<u64>,
}
