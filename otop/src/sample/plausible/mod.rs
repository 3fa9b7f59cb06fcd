//! The rule that makes a reading unknown if it cannot be true.
//!
//! Drivers pass on what firmware gives them: zeros or all ones for a sensor that the card lacks,
//! and now and then a spike. Every sample goes through [`Sample::forget_impossible`], whatever its
//! sources were. A figure is forgotten if it lies outside what any GPU can reach, or if the
//! device's other figures rule it out. It is never replaced with a nearer value.
//!
//! `bounds` judges a figure alone, and this file judges it beside the others.

mod bounds;

pub use self::bounds::*;
use super::{ClientInfo, ContextReading, DeviceReading, RailReading, Sample, Sensors};

/// A device may briefly draw this many times its power limit.
const BURST_FACTOR: f64 = 2.0;
/// This much is allowed on top, because a low limit cannot be kept: a card needs some power
/// whatever its limit is, and a laptop's chip may exceed its limit severalfold for a while.
const BURST_MARGIN_WATTS: f64 = 50.0;
/// No idle GPU draws more than this, whatever its limit is.
const MOST_IDLE_WATTS: f64 = 500.0;
/// A GPU with less load than this may have its shaders switched off.
const IDLE_PERCENT: f64 = 1.0;
/// A load is a mean, and a clock is a glance that may fall into a pause. A GPU with this much load
/// has no such pauses.
const SATURATED_PERCENT: f64 = 99.0;
/// A measured clock can be this many times the highest that the driver asks for.
const CLOCK_TOLERANCE: f64 = 1.05;
/// A thermometer's 0 is believed if another one on the device is within this many degrees of it.
const NEAR_FREEZING_CELSIUS: f64 = 10.0;
/// The labels of the thermometers that can stand for the whole chip, with the preferred one first.
const CHIP_THERMOMETERS: [&str; 3] = ["edge", "junction", "pkg"];

impl Sample {
    /// Makes every figure unknown that cannot be true.
    pub(crate) fn forget_impossible(&mut self) {
        for device in &mut self.devices {
            check_loads(device);
            check_power(device);
            check_clocks(device);
            check_temperatures(&mut device.sensors);
            check_memory(&mut device.sensors);
            check_link(&mut device.sensors);
            check_the_rest(&mut device.sensors);
        }
        for context in &mut self.contexts {
            check_context(context, &self.devices);
        }
        for rail in &mut self.rails {
            check_rail(rail);
        }
    }
}

impl ClientInfo {
    /// Makes every size unknown that cannot be true. This is done when the fdinfo is parsed, because
    /// many samples share the result.
    pub(crate) fn forget_impossible(&mut self) {
        self.evicted_vram_bytes = self.evicted_vram_bytes.and_then(bytes);
        for region in self.memory.values_mut() {
            region.total_bytes = region.total_bytes.and_then(bytes);
            region.resident_bytes = region.resident_bytes.and_then(bytes);
            region.shared_bytes = region.shared_bytes.and_then(bytes);
            region.active_bytes = region.active_bytes.and_then(bytes);
            region.purgeable_bytes = region.purgeable_bytes.and_then(bytes);
        }
    }
}

/// The most power that a device with this limit can draw.
pub fn burst_watts(limit_watts: f64) -> f64 {
    limit_watts * BURST_FACTOR + BURST_MARGIN_WATTS
}

/// The most power that the device can draw. It holds for a power sensor, and for the power that an
/// energy counter implies.
pub fn ceiling_watts(device: &DeviceReading) -> f64 {
    let by_limit = device.sensors.power_limit_watts.map(burst_watts);
    let known = by_limit.into_iter().chain(device.power_ceiling_watts);
    known.reduce(f64::max).unwrap_or(MOST_WATTS)
}

/// The most that the power sensor can read. Only work makes a card burst beyond its limit, while an
/// integrated GPU shares its limit with a CPU that may be at work.
fn most_watts_at_present(device: &DeviceReading) -> f64 {
    let ceiling = ceiling_watts(device);
    if device.integrated || !is_idle(device) {
        return ceiling;
    }
    let highest_limit = (ceiling - BURST_MARGIN_WATTS) / BURST_FACTOR;
    MOST_IDLE_WATTS.min(highest_limit + BURST_MARGIN_WATTS)
}

fn is_idle(device: &DeviceReading) -> bool {
    device.load_percent.is_some_and(|load| load < IDLE_PERCENT)
}

fn check_loads(device: &mut DeviceReading) {
    device.sampled_percent.retain(|_, load| percent(*load).is_some());
    let sensors = &mut device.sensors;
    let mut loads = vec![
        &mut device.load_percent,
        &mut sensors.memory_busy_percent,
        &mut sensors.encoder_percent,
        &mut sensors.decoder_percent,
        &mut sensors.video_percent,
        &mut sensors.sm_active_percent,
        &mut sensors.tensor_active_percent,
    ];
    for instance in &mut sensors.instances {
        loads.push(&mut instance.sm_active_percent);
        loads.push(&mut instance.tensor_active_percent);
    }
    for load in loads {
        *load = load.and_then(percent);
    }
}

fn check_power(device: &mut DeviceReading) {
    device.sensors.power_limit_watts = device.sensors.power_limit_watts.and_then(watts);
    let possible = 0.0..=most_watts_at_present(device);
    // A card or a whole chip that answers draws some power, so its 0 means that it has no meter.
    // Only the shaders of an integrated GPU have a meter of their own, and can be switched off.
    let may_be_off = device.integrated && is_idle(device);

    let sensors = &mut device.sensors;
    sensors.power_watts.take_if(|watts| !possible.contains(watts));
    sensors.socket_power_watts.take_if(|watts| !possible.contains(watts) || *watts == 0.0);
    if !may_be_off {
        sensors.power_watts.take_if(|watts| *watts == 0.0);
    }
    sensors.energy_joules = sensors.energy_joules.and_then(joules);
}

fn check_clocks(device: &mut DeviceReading) {
    let is_saturated = device.load_percent.is_some_and(|load| load >= SATURATED_PERCENT);
    let sensors = &mut device.sensors;
    sensors.core_clock_mhz = sensors.core_clock_mhz.and_then(core_mhz);
    if is_saturated {
        sensors.core_clock_mhz.take_if(|mhz| *mhz == 0);
    }
    sensors.core_clock_max_mhz =
        top_clock(sensors.core_clock_max_mhz.and_then(core_mhz), sensors.core_clock_mhz);

    sensors.memory_clock_mhz = sensors.memory_clock_mhz.and_then(memory_mhz);
    sensors.memory_clock_max_mhz =
        top_clock(sensors.memory_clock_max_mhz.and_then(memory_mhz), sensors.memory_clock_mhz);
}

/// Returns the highest clock, unless it is 0 or the present clock is higher.
pub fn top_clock(top_mhz: Option<u64>, present_mhz: Option<u64>) -> Option<u64> {
    let top_mhz = top_mhz?;
    let is_exceeded = present_mhz.is_some_and(|mhz| mhz as f64 > top_mhz as f64 * CLOCK_TOLERANCE);
    if top_mhz == 0 || is_exceeded { None } else { Some(top_mhz) }
}

fn check_temperatures(sensors: &mut Sensors) {
    let temperatures = &mut sensors.temperatures_celsius;
    let is_freezing = temperatures
        .values()
        .any(|&degrees| degrees.abs() <= NEAR_FREEZING_CELSIUS && !may_mean_absent(degrees));
    let is_possible =
        |degrees: f64| celsius(degrees).is_some() && (is_freezing || !may_mean_absent(degrees));
    temperatures.retain(|_, degrees| is_possible(*degrees));
    if sensors.temperature_celsius.is_some_and(|degrees| !is_possible(degrees)) {
        sensors.temperature_celsius =
            CHIP_THERMOMETERS.iter().find_map(|&label| temperatures.get(label).copied());
    }
}

fn check_memory(sensors: &mut Sensors) {
    check_pool(&mut sensors.memory_used_bytes, &mut sensors.memory_total_bytes);
    check_pool(&mut sensors.gtt_used_bytes, &mut sensors.gtt_total_bytes);
    for instance in &mut sensors.instances {
        check_pool(&mut instance.memory_used_bytes, &mut instance.memory_total_bytes);
    }
}

/// Checks the use and the size of one kind of memory. A size of 0 means that the device has none.
fn check_pool(used_bytes: &mut Option<u64>, total_bytes: &mut Option<u64>) {
    *used_bytes = used_bytes.and_then(bytes);
    *total_bytes = total_bytes.and_then(bytes);
    let Some(total) = *total_bytes else { return };
    used_bytes.take_if(|used| total == 0 || *used > total);
    if total == 0 {
        *total_bytes = None;
    }
}

/// NVML counts only what a process has in the GPU's memory. KFD also counts what was moved out.
fn check_context(context: &mut ContextReading, devices: &[DeviceReading]) {
    context.memory_bytes = context.memory_bytes.and_then(bytes);
    if let Some(device) = devices.iter().find(|device| device.id == context.device)
        && device.from_nvml
        && let Some(total) = device.sensors.memory_total_bytes
    {
        context.memory_bytes.take_if(|used| *used > total);
    }
}

fn check_link(sensors: &mut Sensors) {
    sensors.pcie_generation = sensors.pcie_generation.and_then(pcie_generation);
    sensors.pcie_max_generation = unless_exceeded(
        sensors.pcie_max_generation.and_then(pcie_generation),
        sensors.pcie_generation,
    );
    sensors.pcie_width = sensors.pcie_width.and_then(lanes);
    sensors.pcie_max_width =
        unless_exceeded(sensors.pcie_max_width.and_then(lanes), sensors.pcie_width);
    sensors.pcie_tx_bytes_per_second = sensors.pcie_tx_bytes_per_second.and_then(link_rate);
    sensors.pcie_rx_bytes_per_second = sensors.pcie_rx_bytes_per_second.and_then(link_rate);
}

fn unless_exceeded(most: Option<u64>, present: Option<u64>) -> Option<u64> {
    most.filter(|&most| present.is_none_or(|present| present <= most))
}

/// Checks the figures that no other figure can rule out.
fn check_the_rest(sensors: &mut Sensors) {
    sensors.nvlink_tx_bytes_per_second = sensors.nvlink_tx_bytes_per_second.and_then(nvlink_rate);
    sensors.nvlink_rx_bytes_per_second = sensors.nvlink_rx_bytes_per_second.and_then(nvlink_rate);
    sensors.fan_rpm = sensors.fan_rpm.and_then(rpm);
    sensors.fan_percent = sensors.fan_percent.and_then(fan_percent);
    sensors.ecc_corrected_errors = sensors.ecc_corrected_errors.and_then(error_count);
    sensors.ecc_uncorrected_errors = sensors.ecc_uncorrected_errors.and_then(error_count);
}

/// A zone's counter of 0 is kept, so that the model can say that the counter stands still.
fn check_rail(rail: &mut RailReading) {
    rail.joules.take_if(|joules| *joules > MOST_JOULES);
    let present_joules = rail.joules.unwrap_or(0.0);
    rail.range_joules = rail.range_joules.and_then(joules).filter(|&range| range >= present_joules);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked_rail(joules: f64, range_joules: f64) -> (Option<f64>, Option<f64>) {
        let rail = RailReading {
            joules: Some(joules),
            range_joules: Some(range_joules),
            ..RailReading::default()
        };
        let mut sample = Sample { rails: vec![rail], ..Sample::default() };
        sample.forget_impossible();
        (sample.rails[0].joules, sample.rails[0].range_joules)
    }

    #[test]
    fn a_zone_loses_a_counter_of_all_ones_and_a_range_that_its_counter_exceeds() {
        assert_eq!(checked_rail(1_000.0, 262_143.0), (Some(1_000.0), Some(262_143.0)));
        assert_eq!(checked_rail(u64::MAX as f64 / 1e6, 262_143.0), (None, Some(262_143.0)));
        assert_eq!(checked_rail(70_000.0, 65_532.0), (Some(70_000.0), None));
        assert_eq!(checked_rail(0.0, 0.0), (Some(0.0), None));
    }
}
