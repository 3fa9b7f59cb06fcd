//! Reads a GPU's health, and what only scripts for `nvidia-smi` ask of it.

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{self, Clock, EccCounter, MemoryError};
use nvml_wrapper::sys_exports::field_id::{
    NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, NVML_FI_DEV_POWER_AVERAGE, NVML_FI_DEV_POWER_INSTANT,
};

use super::mig::NVML_DEVICE_MIG_ENABLE;
use super::raw_calls;
use super::sensors::{field, milliwatts_to_watts, nonzero};
use super::supported_calls::SupportedCalls;
use crate::sample::{ComputeMode, GpuHealth, GpuInventory, ModeSetting, Text, plausible};

/// NVML's actions in the order of their numbers, as `nvidia-smi` calls them.
const RECOVERY_ACTIONS: [&str; 5] =
    [GpuHealth::NO_ACTION, "Reset", "Reboot", "Drain P2P", "Drain and Reset"];

pub fn read_health(device: &Device, calls: &mut SupportedCalls) -> GpuHealth {
    let action = calls.attempt(|| field(device, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION));
    GpuHealth {
        compute_mode: calls.attempt(|| device.compute_mode()).map(compute_mode),
        recovery_action: action.and_then(|number| RECOVERY_ACTIONS.get(number as usize).copied()),
        remapped_rows: calls.attempt(|| raw_calls::remapped_rows(device)),
        has_pages_to_retire: calls.attempt(|| device.are_pages_pending_retired()),
        ..GpuHealth::default()
    }
}

fn compute_mode(mode: device::ComputeMode) -> ComputeMode {
    match mode {
        device::ComputeMode::Default => ComputeMode::Shared,
        device::ComputeMode::Prohibited => ComputeMode::Prohibited,
        device::ComputeMode::ExclusiveProcess | device::ComputeMode::ExclusiveThread => {
            ComputeMode::Exclusive
        }
    }
}

/// Reads the part of the inventory that changes seldom or never.
pub fn read_inventory(device: &Device, calls: &mut SupportedCalls) -> GpuInventory {
    let pci = calls.attempt(|| device.pci_info());
    let capability = calls.attempt(|| device.cuda_compute_capability());
    let limits = calls.attempt(|| device.power_management_limit_constraints());
    GpuInventory {
        serial: calls.attempt(|| device.serial()).map(Text::from),
        vbios_version: calls.attempt(|| device.vbios_version()).map(Text::from),
        compute_capability: capability.map(|it| format!("{}.{}", it.major, it.minor).into()),
        pci_device_id: pci.as_ref().map(|pci| pci.pci_device_id),
        pci_subsystem_id: pci.and_then(|pci| pci.pci_sub_system_id),
        is_persistent: calls.attempt(|| device.is_in_persistent_mode()),
        has_active_display: calls.attempt(|| device.is_display_active()),
        ecc_mode: calls.attempt(|| device.is_ecc_enabled()).map(|mode| ModeSetting {
            is_on: mode.currently_enabled,
            is_on_after_reset: mode.pending_enabled,
        }),
        mig_mode: calls.attempt(|| device.mig_mode()).map(|mode| ModeSetting {
            is_on: mode.current == NVML_DEVICE_MIG_ENABLE,
            is_on_after_reset: mode.pending == NVML_DEVICE_MIG_ENABLE,
        }),
        lifetime_corrected_errors: calls
            .attempt(|| device.total_ecc_errors(MemoryError::Corrected, EccCounter::Aggregate)),
        lifetime_uncorrected_errors: calls
            .attempt(|| device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Aggregate)),
        set_limit_watts: calls.attempt(|| device.power_management_limit()).and_then(watts),
        default_limit_watts: calls
            .attempt(|| device.power_management_limit_default())
            .and_then(watts),
        min_limit_watts: limits.as_ref().and_then(|limits| watts(limits.min_limit)),
        max_limit_watts: limits.and_then(|limits| watts(limits.max_limit)),
        sm_clock_max_mhz: nonzero(calls.attempt(|| device.max_clock_info(Clock::SM))),
        ..GpuInventory::default()
    }
}

/// Reads the part of the inventory that changes at every tick.
pub fn refresh_inventory(
    device: &Device,
    calls: &mut SupportedCalls,
    inventory: &mut GpuInventory,
) {
    inventory.average_watts =
        calls.attempt(|| field(device, NVML_FI_DEV_POWER_AVERAGE)).and_then(watts);
    inventory.instant_watts =
        calls.attempt(|| field(device, NVML_FI_DEV_POWER_INSTANT)).and_then(watts);
    inventory.sm_clock_mhz = nonzero(calls.attempt(|| device.clock_info(Clock::SM)));
    inventory.video_clock_mhz = nonzero(calls.attempt(|| device.clock_info(Clock::Video)));
}

fn watts(milliwatts: u32) -> Option<f64> {
    plausible::watts(milliwatts_to_watts(milliwatts))
}
