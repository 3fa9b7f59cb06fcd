//! A GPU's sensors and counters, converted to the units of a sample.

use nvml_wrapper::Device;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, PerformanceState, TemperatureSensor,
};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_MEMORY_TEMP;

use super::raw_calls;
use super::supported_calls::SupportedCalls;
use crate::sample::{DeviceReading, Sensors, Text, Throttle, plausible};
use crate::source::monotonic_ns;

const FIRST_FAN: u32 = 0;

/// NVML's reasons for a lowered clock, grouped as otop shows them.
const THROTTLES: [(Throttle, ThrottleReasons); 4] = [
    (Throttle::Power, ThrottleReasons::SW_POWER_CAP),
    (
        Throttle::Thermal,
        ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN),
    ),
    (
        Throttle::Hardware,
        ThrottleReasons::HW_SLOWDOWN.union(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN),
    ),
    (
        Throttle::Setting,
        ThrottleReasons::APPLICATIONS_CLOCKS_SETTING
            .union(ThrottleReasons::SYNC_BOOST)
            .union(ThrottleReasons::DISPLAY_CLOCK_SETTING),
    ),
];

/// Reads the limits of the hardware. They never change, but a GPU may give 0 or an error for them
/// while it is idle or waking up. So those that are still unknown are asked for again.
pub fn read_limits(device: &Device, calls: &mut SupportedCalls, reading: &mut DeviceReading) {
    let sensors = &mut reading.sensors;
    if sensors.core_clock_max_mhz.is_none() {
        sensors.core_clock_max_mhz =
            nonzero(calls.attempt(|| device.max_clock_info(Clock::Graphics)));
    }
    if sensors.memory_clock_max_mhz.is_none() {
        sensors.memory_clock_max_mhz =
            nonzero(calls.attempt(|| device.max_clock_info(Clock::Memory)));
    }
    if sensors.pcie_max_generation.is_none() {
        sensors.pcie_max_generation = nonzero(calls.attempt(|| device.max_pcie_link_gen()));
    }
    if sensors.pcie_max_width.is_none() {
        sensors.pcie_max_width = nonzero(calls.attempt(|| device.max_pcie_link_width()));
    }
    if reading.power_ceiling_watts.is_none() {
        let limit = calls.attempt(|| device.power_management_limit_default());
        let limit_watts = limit.map(milliwatts_to_watts).and_then(plausible::watts);
        reading.power_ceiling_watts = limit_watts.map(plausible::burst_watts);
    }
}

/// Reads the figures that take too long, or change too seldom, to be read at every tick.
pub fn read_slow(device: &Device, calls: &mut SupportedCalls, sensors: &mut Sensors) {
    sensors.power_limit_watts =
        calls.attempt(|| device.enforced_power_limit()).map(milliwatts_to_watts);
    // A fan can run above its nominal top speed, so more than 100 % is no error here.
    sensors.fan_percent = calls.attempt(|| device.fan_speed(FIRST_FAN)).map(f64::from);
    sensors.ecc_corrected_errors =
        calls.attempt(|| device.total_ecc_errors(MemoryError::Corrected, EccCounter::Volatile));
    sensors.ecc_uncorrected_errors =
        calls.attempt(|| device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile));
}

/// Reads the figures of every tick, apart from the loads.
pub fn read_fast(device: &Device, calls: &mut SupportedCalls, reading: &mut DeviceReading) {
    let sensors = &mut reading.sensors;
    let details = reading.details.get_or_insert_default();
    if let Some(memory) = calls.attempt(|| raw_calls::memory(device)) {
        sensors.memory_used_bytes = Some(memory.used_bytes);
        sensors.memory_total_bytes = Some(memory.total_bytes);
        details.reserved_bytes = memory.reserved_bytes.and_then(plausible::bytes);
    }
    sensors.power_watts = calls.attempt(|| device.power_usage()).map(milliwatts_to_watts);
    let energy = calls.attempt(|| device.total_energy_consumption());
    sensors.energy_joules = energy.map(|millijoules| millijoules as f64 / 1e3);
    // The power is worked out from the energy and the time between two readings, so the clock is
    // read right after the energy.
    reading.read_ns = monotonic_ns();

    // A virtual GPU gives 0 for the clocks that it does not know, the top clock among them.
    let core_mhz = calls.attempt(|| device.clock_info(Clock::Graphics));
    let knows_clocks = sensors.core_clock_max_mhz.is_some();
    sensors.core_clock_mhz = if knows_clocks { core_mhz.map(u64::from) } else { nonzero(core_mhz) };
    sensors.memory_clock_mhz = calls.attempt(|| device.clock_info(Clock::Memory)).map(u64::from);
    sensors.pcie_generation = calls.attempt(|| device.current_pcie_link_gen()).map(u64::from);
    sensors.pcie_width = calls.attempt(|| device.current_pcie_link_width()).map(u64::from);
    sensors.performance_state = calls.attempt(|| device.performance_state()).and_then(state_name);
    let reasons = calls.attempt(|| device.current_throttle_reasons());
    details.clock_reasons = reasons.map(|reasons| reasons.bits());
    sensors.throttle_reasons = reasons.map(throttles);
    read_temperatures(device, calls, sensors);
}

/// Reads how busy the GPU was as a whole in the driver's latest sample.
pub fn read_loads(device: &Device, calls: &mut SupportedCalls, reading: &mut DeviceReading) {
    let sensors = &mut reading.sensors;
    if let Some(rates) = calls.attempt(|| device.utilization_rates()) {
        reading.load_percent = percent(rates.gpu);
        sensors.memory_busy_percent = percent(rates.memory);
    }
    sensors.encoder_percent =
        calls.attempt(|| device.encoder_utilization()).and_then(|load| percent(load.utilization));
    sensors.decoder_percent =
        calls.attempt(|| device.decoder_utilization()).and_then(|load| percent(load.utilization));
}

fn read_temperatures(device: &Device, calls: &mut SupportedCalls, sensors: &mut Sensors) {
    if let Some(celsius) = calls.attempt(|| device.temperature(TemperatureSensor::Gpu)) {
        sensors.temperature_celsius = Some(celsius.into());
        sensors.temperatures_celsius.insert("gpu".into(), celsius.into());
    }
    if let Some(celsius) = calls.attempt(|| field(device, NVML_FI_DEV_MEMORY_TEMP)) {
        sensors.temperatures_celsius.insert("mem".into(), celsius.into());
    }
}

/// Reads a figure for which NVML has no call of its own.
pub fn field(device: &Device, id: u32) -> Result<u32, NvmlError> {
    let mut fields = device.field_values_for(&[FieldId(id)])?;
    let Some(field) = fields.pop() else { return Err(NvmlError::NoData) };
    match field?.value? {
        SampleValue::U32(value) => Ok(value),
        _ => Err(NvmlError::NotSupported),
    }
}

/// Names a performance state, from `P0` for the fastest to `P15` for the slowest.
fn state_name(state: PerformanceState) -> Option<Text> {
    match state {
        PerformanceState::Unknown => None,
        known => Some(format!("P{}", known.as_c()).into()),
    }
}

fn throttles(reasons: ThrottleReasons) -> Vec<Throttle> {
    let in_force = THROTTLES.into_iter().filter(|(_, group)| reasons.intersects(*group));
    in_force.map(|(throttle, _)| throttle).collect()
}

/// Treats 0 as unknown.
pub fn nonzero(value: Option<u32>) -> Option<u64> {
    value.filter(|&value| value != 0).map(u64::from)
}

fn percent(value: u32) -> Option<f64> {
    plausible::percent(value.into())
}

pub fn milliwatts_to_watts(milliwatts: u32) -> f64 {
    f64::from(milliwatts) / 1e3
}
