//! The fields of `nvidia-smi --query-gpu`, read from a GPU of any vendor.

use super::Subject;
use super::value::{
    SmiField, Value, enabled, field, hexadecimal, mebibytes, number, rounded, timestamp, watts,
    with_unit, words, yes,
};
use crate::model::busy::Mine;
use crate::sample::{ComputeMode, GpuHealth, GpuInventory, Throttle};

// NVML's bits for the reasons for which the clocks are low.
const GPU_IDLE: u64 = 0x01;
const APPLICATIONS_CLOCKS: u64 = 0x02;
const SW_POWER_CAP: u64 = 0x04;
const HW_SLOWDOWN: u64 = 0x08;
const SYNC_BOOST: u64 = 0x10;
const SW_THERMAL: u64 = 0x20;
const HW_THERMAL: u64 = 0x40;
const HW_POWER_BRAKE: u64 = 0x80;

#[rustfmt::skip]
pub const GPU_FIELDS: &[SmiField] = &[
    field(&["timestamp"], timestamp),
    field(&["driver_version", "kmd_version"], |gpu| words(gpu.device.sensors.driver_version.as_ref())),
    field(&["count"], |gpu| number(Some(gpu.snapshot.devices.len() as u64))),
    field(&["index"], |gpu| number(Some(gpu.device.index))),
    field(&["name", "gpu_name"], |gpu| words(gpu.device.name.as_ref())),
    field(&["serial", "gpu_serial"], serial),
    field(&["uuid", "gpu_uuid"], uuid),
    field(&["vbios_version"], |gpu| words(inventory(gpu)?.vbios_version.as_ref())),
    field(&["compute_cap"], |gpu| words(inventory(gpu)?.compute_capability.as_ref())),

    field(&["pci.bus_id", "gpu_bus_id"], bus_id),
    field(&["pci.domain"], |gpu| hexadecimal(Some(Address::of(gpu)?.domain), 4)),
    field(&["pci.bus"], |gpu| hexadecimal(Some(Address::of(gpu)?.bus), 2)),
    field(&["pci.device"], |gpu| hexadecimal(Some(Address::of(gpu)?.slot), 2)),
    field(&["pci.device_id"], |gpu| hexadecimal(inventory(gpu)?.pci_device_id, 8)),
    field(&["pci.sub_device_id"], |gpu| hexadecimal(inventory(gpu)?.pci_subsystem_id, 8)),
    field(&["pcie.link.gen.current"], |gpu| number(gpu.device.sensors.pcie_generation)),
    field(&["pcie.link.gen.gpucurrent"], |gpu| number(gpu.device.sensors.pcie_generation)),
    field(&["pcie.link.gen.max"], |gpu| number(gpu.device.sensors.pcie_max_generation)),
    field(&["pcie.link.width.current"], |gpu| number(gpu.device.sensors.pcie_width)),
    field(&["pcie.link.width.max"], |gpu| number(gpu.device.sensors.pcie_max_width)),

    field(&["display_active"], |gpu| enabled(inventory(gpu)?.has_active_display)),
    field(&["persistence_mode"], |gpu| enabled(inventory(gpu)?.is_persistent)),
    field(&["compute_mode"], compute_mode),
    field(&["mig.mode.current"], |gpu| enabled(Some(inventory(gpu)?.mig_mode?.is_on))),
    field(&["mig.mode.pending"], |gpu| enabled(Some(inventory(gpu)?.mig_mode?.is_on_after_reset))),
    field(&["pstate"], |gpu| words(gpu.device.sensors.performance_state.as_ref())),

    with_unit("%", &["utilization.gpu"], utilization),
    with_unit("%", &["utilization.memory"], |gpu| rounded(gpu.device.sensors.memory_busy_percent)),
    with_unit("%", &["utilization.encoder"], |gpu| rounded(gpu.device.sensors.encoder_percent)),
    with_unit("%", &["utilization.decoder"], |gpu| rounded(gpu.device.sensors.decoder_percent)),

    with_unit("MiB", &["memory.total"], |gpu| mebibytes(gpu.device.sensors.memory_total_bytes, gpu.device)),
    with_unit("MiB", &["memory.reserved"], |gpu| mebibytes(gpu.device.details.as_ref()?.reserved_bytes, gpu.device)),
    with_unit("MiB", &["memory.used"], |gpu| mebibytes(gpu.device.sensors.memory_used_bytes, gpu.device)),
    with_unit("MiB", &["memory.free"], |gpu| mebibytes(gpu.device.memory_free_bytes(), gpu.device)),

    field(&["temperature.gpu"], |gpu| rounded(gpu.device.sensors.temperature_celsius)),
    field(&[MEMORY_TEMPERATURE], |gpu| rounded(gpu.device.sensors.temperatures_celsius.get("mem").copied())),
    with_unit("%", &["fan.speed"], |gpu| rounded(gpu.device.sensors.fan_percent)),

    with_unit("W", &["power.draw"], |gpu| watts(gpu.device.sensors.power_watts)),
    with_unit("W", &["power.draw.average"], average_power),
    with_unit("W", &["power.draw.instant"], |gpu| watts(inventory(gpu)?.instant_watts)),
    with_unit("W", &["power.limit"], power_limit),
    with_unit("W", &["enforced.power.limit"], |gpu| watts(gpu.device.sensors.power_limit_watts)),
    with_unit("W", &["power.default_limit"], |gpu| watts(inventory(gpu)?.default_limit_watts)),
    with_unit("W", &["power.min_limit"], |gpu| watts(inventory(gpu)?.min_limit_watts)),
    with_unit("W", &["power.max_limit"], |gpu| watts(inventory(gpu)?.max_limit_watts)),

    with_unit("MHz", &["clocks.current.graphics", "clocks.gr"], |gpu| number(gpu.device.sensors.core_clock_mhz)),
    with_unit("MHz", &["clocks.current.sm", "clocks.sm"], sm_clock),
    with_unit("MHz", &["clocks.current.memory", "clocks.mem"], |gpu| number(gpu.device.sensors.memory_clock_mhz)),
    with_unit("MHz", &["clocks.current.video", "clocks.video"], |gpu| number(inventory(gpu)?.video_clock_mhz)),
    with_unit("MHz", &["clocks.max.graphics", "clocks.max.gr"], |gpu| number(gpu.device.sensors.core_clock_max_mhz)),
    with_unit("MHz", &["clocks.max.sm"], max_sm_clock),
    with_unit("MHz", &["clocks.max.memory", "clocks.max.mem"], |gpu| number(gpu.device.sensors.memory_clock_max_mhz)),

    field(&["clocks_event_reasons.active"], |gpu| hexadecimal(gpu.device.details.as_ref()?.clock_reasons, 16)),
    field(&["clocks_event_reasons.gpu_idle"], |gpu| reason(gpu, GPU_IDLE, None)),
    field(&["clocks_event_reasons.applications_clocks_setting"], |gpu| reason(gpu, APPLICATIONS_CLOCKS, None)),
    field(&["clocks_event_reasons.sw_power_cap"], |gpu| reason(gpu, SW_POWER_CAP, Some(Throttle::Power))),
    field(&["clocks_event_reasons.hw_slowdown"], |gpu| reason(gpu, HW_SLOWDOWN, Some(Throttle::Hardware))),
    field(&["clocks_event_reasons.hw_thermal_slowdown"], |gpu| reason(gpu, HW_THERMAL, None)),
    field(&["clocks_event_reasons.hw_power_brake_slowdown"], |gpu| reason(gpu, HW_POWER_BRAKE, None)),
    field(&["clocks_event_reasons.sw_thermal_slowdown"], |gpu| reason(gpu, SW_THERMAL, Some(Throttle::Thermal))),
    field(&["clocks_event_reasons.sync_boost"], |gpu| reason(gpu, SYNC_BOOST, None)),

    field(&["ecc.mode.current"], |gpu| enabled(Some(inventory(gpu)?.ecc_mode?.is_on))),
    field(&["ecc.mode.pending"], |gpu| enabled(Some(inventory(gpu)?.ecc_mode?.is_on_after_reset))),
    field(&["ecc.errors.corrected.volatile.total"], |gpu| number(gpu.device.sensors.ecc_corrected_errors)),
    field(&["ecc.errors.uncorrected.volatile.total"], |gpu| number(gpu.device.sensors.ecc_uncorrected_errors)),
    field(&["ecc.errors.corrected.aggregate.total"], |gpu| number(inventory(gpu)?.lifetime_corrected_errors)),
    field(&["ecc.errors.uncorrected.aggregate.total"], |gpu| number(inventory(gpu)?.lifetime_uncorrected_errors)),
    field(&["retired_pages.pending"], |gpu| yes(health(gpu)?.has_pages_to_retire)),
    field(&["remapped_rows.correctable"], |gpu| number(Some(health(gpu)?.remapped_rows?.correctable))),
    field(&["remapped_rows.uncorrectable"], |gpu| number(Some(health(gpu)?.remapped_rows?.uncorrectable))),
    field(&["remapped_rows.pending"], |gpu| yes(Some(health(gpu)?.remapped_rows?.is_pending))),
    field(&["remapped_rows.failure"], |gpu| yes(Some(health(gpu)?.remapped_rows?.has_failed))),
    field(&["gpu_recovery_action"], |gpu| words(health(gpu)?.recovery_action)),
];

/// This is the one field whose `N/A` nvidia-smi writes without brackets.
pub const MEMORY_TEMPERATURE: &str = "temperature.memory";

/// The starts of the names of nvidia-smi's other fields. A script that asks for one of them among
/// many should still get the rest.
#[rustfmt::skip]
pub const UNREAD: &[&str] = &[
    "accounting.", "addressing_mode", "c2c.", "clocks.applications.", "clocks.default_applications.",
    "clocks_event_reasons.supported", "clocks_event_reasons_counters.", "display_attached",
    "display_mode", "dramEncryption.", "driver_model.", "ecc.errors.", "edpp_multiplier",
    "encoder.stats.", "fabric.", "gom.", "gpu_operation_mode.", "gsp.", "hostname", "inforom.",
    "module.", "pci.baseClass", "pci.subClass", "pcie.link.gen.gpumax", "pcie.link.gen.hostmax",
    "platform.", "power.management", "power_smoothing.", "protected_memory.", "remapped_rows.",
    "reset_status.", "retired_pages.", "temperature.gpu.tlimit", "utilization.jpeg",
    "utilization.ofa", "vgpu_device_capability.", "vgpu_driver_capability.",
];

/// A PCI address.
struct Address {
    domain: u32,
    bus: u32,
    slot: u32,
    function: u32,
}

impl Address {
    /// Returns `None` for a device that is not on PCI.
    fn of(gpu: Subject) -> Option<Self> {
        let mut parts =
            gpu.device.id.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
        let mut next = || parts.next().flatten();
        Some(Self { domain: next()?, bus: next()?, slot: next()?, function: next()? })
    }
}

fn inventory(gpu: Subject<'_>) -> Option<&GpuInventory> {
    Some(&gpu.device.details.as_ref()?.inventory)
}

fn health(gpu: Subject<'_>) -> Option<&GpuHealth> {
    Some(&gpu.device.details.as_ref()?.health)
}

pub(super) fn serial(gpu: Subject) -> Option<Value> {
    words(inventory(gpu)?.serial.as_ref())
}

pub(super) fn uuid(gpu: Subject) -> Option<Value> {
    words(gpu.device.sensors.uuid.as_ref().or(gpu.device.rocm_uuid.as_ref()))
}

pub(super) fn bus_id(gpu: Subject) -> Option<Value> {
    let Address { domain, bus, slot, function } = Address::of(gpu)?;
    words(Some(format!("{domain:08X}:{bus:02X}:{slot:02X}.{function:X}")))
}

fn compute_mode(gpu: Subject) -> Option<Value> {
    words(Some(match health(gpu)?.compute_mode? {
        ComputeMode::Shared => "Default",
        ComputeMode::Exclusive => "Exclusive_Process",
        ComputeMode::Prohibited => "Prohibited",
    }))
}

/// Unlike `busy_percent`, this leaves out the engines for video and for copies.
fn utilization(gpu: Subject) -> Option<Value> {
    if gpu.device.details.is_some() {
        return rounded(gpu.device.load_percent);
    }
    rounded(Mine::default().share(gpu.device, gpu.snapshot).busy_percent)
}

fn average_power(gpu: Subject) -> Option<Value> {
    match inventory(gpu) {
        Some(inventory) => watts(inventory.average_watts),
        None => watts(gpu.device.sensors.power_watts),
    }
}

/// Only NVIDIA tells the limit that was set from the one that is enforced.
fn power_limit(gpu: Subject) -> Option<Value> {
    match inventory(gpu) {
        Some(inventory) => watts(inventory.set_limit_watts),
        None => watts(gpu.device.sensors.power_limit_watts),
    }
}

/// The other vendors' shaders have just one clock.
fn sm_clock(gpu: Subject) -> Option<Value> {
    match inventory(gpu) {
        Some(inventory) => number(inventory.sm_clock_mhz),
        None => number(gpu.device.sensors.core_clock_mhz),
    }
}

fn max_sm_clock(gpu: Subject) -> Option<Value> {
    match inventory(gpu) {
        Some(inventory) => number(inventory.sm_clock_max_mhz),
        None => number(gpu.device.sensors.core_clock_max_mhz),
    }
}

/// `elsewhere` is the reason of the other vendors that means the same as NVML's bit, if one does.
fn reason(gpu: Subject, bit: u64, elsewhere: Option<Throttle>) -> Option<Value> {
    let is_active = match &gpu.device.details {
        Some(details) => details.clock_reasons? & bit != 0,
        None => gpu.device.sensors.throttle_reasons.as_ref()?.contains(&elsewhere?),
    };
    words(Some(if is_active { "Active" } else { "Not Active" }))
}
