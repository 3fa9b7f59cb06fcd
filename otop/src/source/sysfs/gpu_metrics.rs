//! amdgpu's binary table of sensors, as `kgd_pp_interface.h` lays it out. The
//! layout changes with every revision, so one that is not listed gives nothing.

use crate::sample::{DeviceReading, Throttle};

/// Some Renoir firmware gives watts. No APU draws this few milliwatts.
const FEWEST_MILLIWATTS: u64 = 200;
const SLOWEST_MEMORY_MHZ: u64 = 50;
/// RDNA 3 sets the bit for its hot spot even when cold.
const HOT_SPOT_BIT: u64 = 1 << 36;
const HOT_SPOT_CELSIUS: f64 = 90.0;
const THROTTLES: [(u64, Throttle); 3] = [
    (0xffff, Throttle::Power),
    (0xffff << 16, Throttle::Current),
    (0xffff << 32, Throttle::Thermal),
];

struct Table<'a>(&'a [u8]);

impl Table<'_> {
    /// A field that the firmware does not fill is all ones.
    fn field(&self, offset: usize, size: usize) -> Option<u64> {
        let bytes = self.0.get(offset..offset + size)?;
        let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        bytes.iter().any(|&byte| byte != 0xff).then_some(value)
    }

    fn short(&self, offset: usize) -> Option<u64> {
        self.field(offset, 2)
    }

    fn scaled(&self, offset: usize, per_unit: f64) -> Option<f64> {
        self.short(offset).map(|value| value as f64 / per_unit)
    }

    fn percent(&self, offset: usize, per_unit: f64) -> Option<f64> {
        self.scaled(offset, per_unit).filter(|&percent| percent <= 100.0)
    }

    /// The first sensor is the main one. One that is absent may also read 0.
    fn temperatures(
        &self,
        reading: &mut DeviceReading,
        labels: &[&str],
        first: usize,
        per_unit: f64,
    ) {
        for (index, &label) in labels.iter().enumerate() {
            let celsius = self.scaled(first + 2 * index, per_unit);
            if let Some(celsius) = celsius.filter(|&celsius| celsius > 0.0 && celsius < 200.0) {
                reading.sensors.temperatures_celsius.insert(label.into(), celsius);
                reading.sensors.temperature_celsius.get_or_insert(celsius);
            }
        }
    }

    fn throttles(&self, reading: &mut DeviceReading, offset: usize) {
        let is_hot =
            reading.sensors.temperatures_celsius.get("junction") >= Some(&HOT_SPOT_CELSIUS);
        let bits =
            self.field(offset, 8).map(|bits| if is_hot { bits } else { bits & !HOT_SPOT_BIT });
        let reasons = |bits: u64| {
            THROTTLES
                .iter()
                .filter(|(mask, _)| bits & mask != 0)
                .map(|&(_, reason)| reason)
                .collect()
        };
        reading.sensors.throttle_reasons = bits.map(reasons);
    }
}

pub fn decode(bytes: &[u8], reading: &mut DeviceReading) {
    let &[low, high, format, revision, ..] = bytes else { return };
    let Some(bytes) = bytes.get(..usize::from(u16::from_le_bytes([low, high]))) else { return };
    let table = Table(bytes);
    match (format, revision) {
        (1, 0) => card(&table, reading, 16),
        (1, 1..=3) => card(&table, reading, 4),
        (1, 4 | 7 | 8) => instinct(&table, reading, 24),
        (1, 5) => instinct(&table, reading, 88),
        (1, 6) => instinct(&table, reading, 16),
        (2, 0) => apu(&table, reading, 16, 44),
        (2, 1..=4) => apu(&table, reading, 4, 40),
        (3, 0) => recent_apu(&table, reading),
        _ => {}
    }
    match (format, revision) {
        (1, 3) => table.throttles(reading, 112),
        (2, 2..=4) => table.throttles(reading, 120),
        _ => {}
    }
}

/// `start`: where the temperatures are, which the loads and power follow.
fn card(table: &Table, reading: &mut DeviceReading, start: usize) {
    table.temperatures(reading, &["edge", "junction", "mem"], start, 1.0);
    reading.load_percent = table.percent(start + 12, 1.0);
    let sensors = &mut reading.sensors;
    sensors.memory_busy_percent = table.percent(start + 14, 1.0);
    sensors.video_percent = table.percent(start + 16, 1.0);
    sensors.power_watts = table.scaled(start + 18, 1.0);
    sensors.core_clock_mhz = table.short(40);
    sensors.memory_clock_mhz = table.short(58);
}

fn instinct(table: &Table, reading: &mut DeviceReading, energy: usize) {
    table.temperatures(reading, &["junction", "mem"], 4, 1.0);
    reading.load_percent = table.percent(12, 1.0);
    let sensors = &mut reading.sensors;
    sensors.memory_busy_percent = table.percent(14, 1.0);
    sensors.power_watts = table.scaled(10, 1.0);
    sensors.energy_joules =
        table.field(energy, 8).filter(|&units| units > 0).map(|units| units as f64 / 65536.0);
}

fn apu(table: &Table, reading: &mut DeviceReading, start: usize, power: usize) {
    reading.integrated = true;
    table.temperatures(reading, &["edge"], start, 100.0);
    reading.load_percent = table.percent(start + 24, 100.0);
    let sensors = &mut reading.sensors;
    sensors.video_percent = table.percent(start + 26, 100.0);
    let watts = |value: u64| value as f64 / if value < FEWEST_MILLIWATTS { 1.0 } else { 1e3 };
    sensors.socket_power_watts = table.short(power).map(watts);
    sensors.power_watts = table.scaled(power + 6, 1e3);
    sensors.core_clock_mhz = table.short(power + 36).or(table.short(power + 24));
    // Cezanne has a number here that is no clock.
    let is_clock = |&megahertz: &u64| megahertz >= SLOWEST_MEMORY_MHZ;
    sensors.memory_clock_mhz = table.short(power + 40).or(table.short(power + 28)).filter(is_clock);
}

fn recent_apu(table: &Table, reading: &mut DeviceReading) {
    reading.integrated = true;
    table.temperatures(reading, &["edge"], 4, 100.0);
    reading.load_percent = table.percent(42, 1.0);
    let sensors = &mut reading.sensors;
    sensors.video_percent = table.percent(44, 1.0);
    sensors.socket_power_watts = table.field(112, 4).map(|milliwatts| milliwatts as f64 / 1e3);
    sensors.power_watts = table.field(124, 4).map(|milliwatts| milliwatts as f64 / 1e3);
    sensors.core_clock_mhz = table.short(174);
    sensors.memory_clock_mhz = table.short(186);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn decoded(format: u8, revision: u8, fill: u8, fields: &[(usize, &[u8])]) -> DeviceReading {
        let mut table = [fill; 128];
        table[..4].copy_from_slice(&[128, 0, format, revision]);
        for (offset, bytes) in fields {
            table[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        let mut reading = DeviceReading::default();
        decode(&table, &mut reading);
        reading
    }

    #[test]
    fn all_ones_and_unlisted_revisions_give_nothing() {
        for reading in [decoded(1, 3, 0xff, &[]), decoded(2, 2, 0xff, &[]), decoded(1, 9, 1, &[])] {
            assert_eq!((reading.load_percent, reading.sensors), (None, Default::default()));
        }
    }

    #[test]
    fn the_hot_spot_throttles_only_when_it_is_hot() {
        let bits = (1u64 << 36 | 1 << 1).to_le_bytes();
        let reasons =
            |celsius| decoded(1, 3, 0, &[(6, &[celsius]), (112, &bits)]).sensors.throttle_reasons;
        assert_eq!(reasons(46), Some(vec![Throttle::Power]));
        assert_eq!(reasons(110), Some(vec![Throttle::Power, Throttle::Thermal]));
    }

    #[test]
    fn an_instincts_energy_is_in_fractions_of_a_joule() {
        assert_eq!(decoded(1, 5, 0, &[(88, &[0, 0x80, 3])]).sensors.energy_joules, Some(3.5));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_table_gives_a_load_above_100(
            header in (any::<u8>(), 1..4u8, 0..10u8),
            body in prop::collection::vec(prop_oneof![Just(0), any::<u8>()], 0..300),
        ) {
            let mut reading = DeviceReading::default();
            decode(&[&[header.0, 0, header.1, header.2], &body[..]].concat(), &mut reading);
            let loads = [reading.load_percent, reading.sensors.memory_busy_percent, reading.sensors.video_percent];
            prop_assert!(loads.iter().all(|&load| load <= Some(100.0)));
        }
    }
}
