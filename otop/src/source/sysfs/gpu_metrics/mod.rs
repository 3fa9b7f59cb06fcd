//! Decodes `gpu_metrics`, which is amdgpu's binary table of sensors.
//!
//! A table starts with its size and its revision. `layout` says where each revision has its fields,
//! and this file turns their values into otop's units.

mod attributes;
mod layout;
mod throttles;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use self::layout::{Apu, Card, Instinct, RecentApu, Residency, TableLayout};
use self::throttles::Counter;
use crate::sample::{DeviceReading, Sensors, plausible};
use crate::source::files::read_bytes;

// A field is an integer that counts in steps. These say how many steps make one degree, percent,
// watt or joule.
const WHOLE: f64 = 1.0;
const HUNDREDTHS: f64 = 100.0;
const THOUSANDTHS: f64 = 1_000.0;
const ENERGY_STEPS_PER_JOULE: f64 = 65_536.0;

// The labels that hwmon gives to the same thermometers.
const EDGE: &str = "edge";
const HOT_SPOT: &str = "junction";
const MEMORY: &str = "mem";

/// Some firmware of Renoir APUs gives the socket's power in watts instead of milliwatts. No APU
/// draws fewer milliwatts than this, so a smaller value must be in watts.
const FEWEST_MILLIWATTS: u16 = 200;

/// One device's table.
pub struct GpuMetrics {
    path: PathBuf,
    /// The throttle counters as of the previous reading.
    previous_counters: Cell<Vec<Counter>>,
}

impl GpuMetrics {
    pub fn find(device: &Path) -> Option<Self> {
        let path = device.join("gpu_metrics");
        path.exists().then(|| Self { path, previous_counters: Cell::default() })
    }

    /// This can block in the driver, so it is for worker threads.
    pub fn read(&self, reading: &mut DeviceReading) {
        let bytes = read_bytes(&self.path).unwrap_or_default();
        let counters = decode(&bytes, reading);
        if let Some(reasons) = throttles::between(&self.previous_counters.take(), &counters) {
            reading.sensors.throttle_reasons = Some(reasons);
        }
        self.previous_counters.set(counters);
    }
}

/// Puts the figures of a table into `reading`, and returns its throttle counters. A table that is
/// shorter than it claims to be, or of an unknown revision, gives nothing.
pub(crate) fn decode(bytes: &[u8], reading: &mut DeviceReading) -> Vec<Counter> {
    let &[size_low, size_high, format_revision, content_revision, ..] = bytes else {
        return Vec::new();
    };
    let size = usize::from(u16::from_le_bytes([size_low, size_high]));
    let Some(bytes) = bytes.get(..size) else { return Vec::new() };
    let table = Table { bytes };
    match TableLayout::of_revision(format_revision, content_revision) {
        Some(TableLayout::Card(layout)) => {
            decode_card(&table, &layout, reading);
            Vec::new()
        }
        Some(TableLayout::Instinct(layout)) => {
            decode_instinct(&table, &layout, reading);
            table.counters(layout.residencies)
        }
        Some(TableLayout::Attributes) => attributes::decode(bytes, reading),
        Some(TableLayout::Apu(layout)) => {
            decode_apu(&table, &layout, reading);
            Vec::new()
        }
        Some(TableLayout::RecentApu(layout)) => {
            decode_recent_apu(&table, &layout, reading);
            table.counters(layout.residencies)
        }
        None => Vec::new(),
    }
}

fn decode_card(table: &Table, layout: &Card, reading: &mut DeviceReading) {
    reading.load_percent = table.percent(layout.average_gfx_activity, WHOLE);
    let sensors = &mut reading.sensors;
    add_temperature(sensors, EDGE, table.scaled(layout.temperature_edge, WHOLE));
    add_temperature(sensors, HOT_SPOT, table.scaled(layout.temperature_hotspot, WHOLE));
    add_temperature(sensors, MEMORY, table.scaled(layout.temperature_mem, WHOLE));
    sensors.memory_busy_percent = table.percent(layout.average_umc_activity, WHOLE);
    sensors.video_percent = table.percent(layout.average_mm_activity, WHOLE);
    sensors.power_watts = table.scaled(layout.average_socket_power, WHOLE);
    sensors.core_clock_mhz = table.mhz(layout.average_gfxclk_frequency);
    sensors.memory_clock_mhz = table.mhz(layout.current_uclk);
    if let Some(offset) = layout.indep_throttle_status {
        sensors.throttle_reasons =
            table.u64(offset).map(|bits| throttles::of_status(bits, sensors));
    }
}

fn decode_instinct(table: &Table, layout: &Instinct, reading: &mut DeviceReading) {
    reading.load_percent = table.percent(layout.average_gfx_activity, WHOLE);
    let sensors = &mut reading.sensors;
    add_temperature(sensors, HOT_SPOT, table.scaled(layout.temperature_hotspot, WHOLE));
    add_temperature(sensors, MEMORY, table.scaled(layout.temperature_mem, WHOLE));
    sensors.memory_busy_percent = table.percent(layout.average_umc_activity, WHOLE);
    sensors.power_watts = table.scaled(layout.curr_socket_power, WHOLE);
    let energy = table.u64(layout.energy_accumulator);
    sensors.energy_joules = energy.map(|steps| steps as f64 / ENERGY_STEPS_PER_JOULE);
}

fn decode_apu(table: &Table, layout: &Apu, reading: &mut DeviceReading) {
    reading.integrated = true;
    reading.load_percent = table.percent(layout.average_gfx_activity, HUNDREDTHS);
    let sensors = &mut reading.sensors;
    add_temperature(sensors, EDGE, table.scaled(layout.temperature_gfx, HUNDREDTHS));
    sensors.video_percent = table.percent(layout.average_mm_activity, HUNDREDTHS);
    sensors.socket_power_watts = table.u16(layout.average_socket_power).map(apu_socket_watts);
    sensors.power_watts = table.scaled(layout.average_gfx_power, THOUSANDTHS);
    sensors.core_clock_mhz =
        table.mhz(layout.current_gfxclk).or(table.mhz(layout.average_gfxclk_frequency));
    sensors.memory_clock_mhz =
        table.mhz(layout.current_uclk).or(table.mhz(layout.average_uclk_frequency));
    if let Some(offset) = layout.indep_throttle_status {
        sensors.throttle_reasons =
            table.u64(offset).map(|bits| throttles::of_status(bits, sensors));
    }
}

fn decode_recent_apu(table: &Table, layout: &RecentApu, reading: &mut DeviceReading) {
    reading.integrated = true;
    reading.load_percent = table.percent(layout.average_gfx_activity, WHOLE);
    let sensors = &mut reading.sensors;
    add_temperature(sensors, EDGE, table.scaled(layout.temperature_gfx, HUNDREDTHS));
    sensors.video_percent = table.percent(layout.average_vcn_activity, WHOLE);
    let to_watts = |milliwatts: u32| f64::from(milliwatts) / THOUSANDTHS;
    sensors.socket_power_watts = table.u32(layout.average_socket_power).map(to_watts);
    sensors.power_watts = table.u32(layout.average_gfx_power).map(to_watts);
    sensors.core_clock_mhz = table.mhz(layout.average_gfxclk_frequency);
    sensors.memory_clock_mhz = table.mhz(layout.average_uclk_frequency);
}

fn apu_socket_watts(value: u16) -> f64 {
    let steps_per_watt = if value < FEWEST_MILLIWATTS { WHOLE } else { THOUSANDTHS };
    f64::from(value) / steps_per_watt
}

/// Adds a temperature if it is believable. The first one that is added also becomes the main one.
fn add_temperature(sensors: &mut Sensors, label: &str, celsius: Option<f64>) {
    if let Some(celsius) = celsius.and_then(plausible::celsius) {
        sensors.temperatures_celsius.insert(label.into(), celsius);
        sensors.temperature_celsius.get_or_insert(celsius);
    }
}

/// The bytes of one table. Its methods return `None` for a field that lies beyond the end. They
/// also return `None` for a field with every bit set, which is how the firmware marks a field that
/// it does not fill.
struct Table<'a> {
    bytes: &'a [u8],
}

impl Table<'_> {
    fn field<const SIZE: usize>(&self, offset: usize) -> Option<[u8; SIZE]> {
        let field = *self.bytes.get(offset..)?.first_chunk()?;
        if field == [0xff; SIZE] { None } else { Some(field) }
    }

    fn u16(&self, offset: usize) -> Option<u16> {
        self.field(offset).map(u16::from_le_bytes)
    }

    fn u32(&self, offset: usize) -> Option<u32> {
        self.field(offset).map(u32::from_le_bytes)
    }

    fn u64(&self, offset: usize) -> Option<u64> {
        self.field(offset).map(u64::from_le_bytes)
    }

    fn mhz(&self, offset: usize) -> Option<u64> {
        self.u16(offset).map(u64::from)
    }

    fn scaled(&self, offset: usize, steps_per_unit: f64) -> Option<f64> {
        self.u16(offset).map(|steps| f64::from(steps) / steps_per_unit)
    }

    fn percent(&self, offset: usize, steps_per_percent: f64) -> Option<f64> {
        self.scaled(offset, steps_per_percent).and_then(plausible::percent)
    }

    fn counters(&self, residencies: &[Residency]) -> Vec<Counter> {
        let mut counters = Vec::new();
        for residency in residencies {
            if let Some(value) = self.u32(residency.offset) {
                counters.push(Counter { reason: residency.reason, value: value.into() });
            }
        }
        counters
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::sample::Throttle;

    /// Decodes a table in which every byte is `fill`, except for the `fields` at their offsets.
    fn decoded(format: u8, revision: u8, fill: u8, fields: &[(usize, &[u8])]) -> DeviceReading {
        let mut table = [fill; 128];
        table[..4].copy_from_slice(&[128, 0, format, revision]);
        for &(offset, bytes) in fields {
            table[offset..offset + bytes.len()].copy_from_slice(bytes);
        }
        let mut reading = DeviceReading::default();
        decode(&table, &mut reading);
        reading
    }

    #[test]
    fn all_ones_and_unlisted_revisions_give_nothing() {
        for reading in [decoded(1, 3, 0xff, &[]), decoded(2, 2, 0xff, &[]), decoded(1, 99, 1, &[])]
        {
            assert_eq!(reading.load_percent, None);
            assert_eq!(reading.sensors, Sensors::default());
        }
    }

    #[test]
    fn the_hot_spot_throttles_only_when_it_is_hot() {
        let hot_spot_and_power = ((1u64 << 36) | (1 << 1)).to_le_bytes();
        let reasons_at = |celsius| {
            let reading = decoded(1, 3, 0, &[(6, &[celsius]), (112, &hot_spot_and_power)]);
            reading.sensors.throttle_reasons
        };
        assert_eq!(reasons_at(46), Some(vec![Throttle::Power]));
        assert_eq!(reasons_at(110), Some(vec![Throttle::Power, Throttle::Thermal]));
    }

    #[test]
    fn an_instincts_energy_is_in_fractions_of_a_joule() {
        assert_eq!(decoded(1, 5, 0, &[(88, &[0, 0x80, 3])]).sensors.energy_joules, Some(3.5));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_table_gives_a_load_above_100(
            (size, format, revision) in (any::<u8>(), 1..4u8, 0..10u8),
            body in prop::collection::vec(prop_oneof![Just(0), any::<u8>()], 0..300),
        ) {
            let mut table = vec![size, 0, format, revision];
            table.extend(body);
            let mut reading = DeviceReading::default();
            decode(&table, &mut reading);

            let sensors = reading.sensors;
            for load in [reading.load_percent, sensors.memory_busy_percent, sensors.video_percent] {
                prop_assert!(load.is_none_or(|percent| percent <= 100.0));
            }
        }
    }
}
