//! Decodes revision 1.9 of `gpu_metrics`, which describes its own fields.
//!
//! After the table's header comes the number of attributes, in 32 bits. The attributes follow
//! without padding. Each is a description of 64 bits, and then its values: one for each instance
//! of the hardware that it is about. The numbers here are those of the kernel's
//! `kgd_pp_interface.h`.

use super::throttles::Counter;
use super::{ENERGY_STEPS_PER_JOULE, HOT_SPOT, MEMORY, add_temperature};
use crate::sample::{DeviceReading, Throttle, plausible};

const HEADER_BYTES: usize = 4;

// The members of `amdgpu_metrics_attr_id` that otop reads.
const TEMPERATURE_HOTSPOT: u64 = 0;
const TEMPERATURE_MEM: u64 = 1;
const CURR_SOCKET_POWER: u64 = 3;
const AVERAGE_GFX_ACTIVITY: u64 = 4;
const AVERAGE_UMC_ACTIVITY: u64 = 5;
const ENERGY_ACCUMULATOR: u64 = 7;
const PROCHOT_RESIDENCY_ACC: u64 = 10;
const PPT_RESIDENCY_ACC: u64 = 11;
const SOCKET_THM_RESIDENCY_ACC: u64 = 12;
const VR_THM_RESIDENCY_ACC: u64 = 13;
const HBM_THM_RESIDENCY_ACC: u64 = 14;
const CURRENT_GFXCLK: u64 = 33;
const CURRENT_UCLK: u64 = 37;
const VCN_BUSY: u64 = 42;

const RESIDENCIES: [(u64, Throttle); 5] = [
    (PROCHOT_RESIDENCY_ACC, Throttle::Thermal),
    (PPT_RESIDENCY_ACC, Throttle::Power),
    (SOCKET_THM_RESIDENCY_ACC, Throttle::Thermal),
    (VR_THM_RESIDENCY_ACC, Throttle::Thermal),
    (HBM_THM_RESIDENCY_ACC, Throttle::Thermal),
];

// The members of `amdgpu_metrics_attr_unit` that otop knows.
const NO_UNIT: u64 = 0;
const MEGAHERTZ: u64 = 1;
const CELSIUS: u64 = 2;
const WATTS: u64 = 3;
const PERCENT: u64 = 10;

/// The bytes in a value of each type. The types are `u8`, `s8`, `u16` and so on up to `s64`.
const BYTES_OF_TYPES: [usize; 8] = [1, 1, 2, 2, 4, 4, 8, 8];

/// A group of bits in an attribute's description.
struct Bits {
    shift: u32,
    mask: u64,
}

const INSTANCES: Bits = Bits { shift: 0, mask: 0x3ff };
const ID: Bits = Bits { shift: 10, mask: 0x3ff };
const TYPE: Bits = Bits { shift: 20, mask: 0xf };
const UNIT: Bits = Bits { shift: 24, mask: 0xff };

impl Bits {
    fn of(&self, description: u64) -> u64 {
        (description >> self.shift) & self.mask
    }
}

/// Puts the figures of a table into `reading`, and returns its throttle counters.
pub fn decode(table: &[u8], reading: &mut DeviceReading) -> Vec<Counter> {
    let attributes = Attributes::parse(table);
    let number = |id, unit| attributes.values(id, unit).next().map(|value| value as f64);
    let percent = |id| number(id, PERCENT).and_then(plausible::percent);
    let mhz = |id| u64::try_from(attributes.values(id, MEGAHERTZ).next()?).ok();

    reading.load_percent = percent(AVERAGE_GFX_ACTIVITY);
    let sensors = &mut reading.sensors;
    add_temperature(sensors, HOT_SPOT, number(TEMPERATURE_HOTSPOT, CELSIUS));
    add_temperature(sensors, MEMORY, number(TEMPERATURE_MEM, CELSIUS));
    sensors.memory_busy_percent = percent(AVERAGE_UMC_ACTIVITY);
    sensors.video_percent = mean_percent(attributes.values(VCN_BUSY, PERCENT));
    sensors.power_watts = number(CURR_SOCKET_POWER, WATTS);
    sensors.energy_joules =
        number(ENERGY_ACCUMULATOR, NO_UNIT).map(|steps| steps / ENERGY_STEPS_PER_JOULE);
    // The first instance is taken, as hwmon does.
    sensors.core_clock_mhz = mhz(CURRENT_GFXCLK);
    sensors.memory_clock_mhz = mhz(CURRENT_UCLK);

    let mut counters = Vec::new();
    for (id, reason) in RESIDENCIES {
        if let Some(value) = attributes.values(id, NO_UNIT).next()
            && let Ok(value) = u64::try_from(value)
        {
            counters.push(Counter { reason, value });
        }
    }
    counters
}

/// The load of an engine that has several units.
fn mean_percent(loads: impl Iterator<Item = i128>) -> Option<f64> {
    let loads: Vec<f64> = loads.filter_map(|load| plausible::percent(load as f64)).collect();
    if loads.is_empty() { None } else { Some(loads.iter().sum::<f64>() / loads.len() as f64) }
}

struct Attributes<'a> {
    all: Vec<Attribute<'a>>,
}

struct Attribute<'a> {
    id: u64,
    unit: u64,
    is_signed: bool,
    bytes_per_value: usize,
    bytes: &'a [u8],
}

impl<'a> Attributes<'a> {
    /// Reading stops at an attribute that is cut off or has an unknown type, because the next one
    /// cannot be found.
    fn parse(table: &'a [u8]) -> Self {
        let mut all = Vec::new();
        let after_header = table.get(HEADER_BYTES..).unwrap_or_default();
        if let Some((count, mut rest)) = after_header.split_first_chunk() {
            for _ in 0..i32::from_le_bytes(*count) {
                let Some(attribute) = Attribute::take_from(&mut rest) else { break };
                all.push(attribute);
            }
        }
        Self { all }
    }

    /// The values of the instances that the firmware fills. There are none if the attribute is
    /// missing, or states another unit than `unit`.
    fn values(&self, id: u64, unit: u64) -> impl Iterator<Item = i128> {
        let is_wanted =
            |found: &&Attribute| found.id == id && [unit, NO_UNIT].contains(&found.unit);
        self.all.iter().find(is_wanted).into_iter().flat_map(Attribute::values)
    }
}

impl<'a> Attribute<'a> {
    fn take_from(rest: &mut &'a [u8]) -> Option<Self> {
        let (description, after_description) = rest.split_first_chunk()?;
        let description = u64::from_le_bytes(*description);
        let value_type = TYPE.of(description) as usize;
        let bytes_per_value = *BYTES_OF_TYPES.get(value_type)?;
        let length = INSTANCES.of(description) as usize * bytes_per_value;
        let (bytes, after_values) = after_description.split_at_checked(length)?;
        *rest = after_values;
        Some(Self {
            id: ID.of(description),
            unit: UNIT.of(description),
            is_signed: value_type % 2 == 1,
            bytes_per_value,
            bytes,
        })
    }

    fn values(&self) -> impl Iterator<Item = i128> {
        self.bytes.chunks_exact(self.bytes_per_value).filter_map(|bytes| self.value(bytes))
    }

    /// A value with every bit set is one that the firmware does not fill.
    fn value(&self, bytes: &[u8]) -> Option<i128> {
        if bytes.iter().all(|&byte| byte == 0xff) {
            return None;
        }
        let is_negative = self.is_signed && bytes.last()?.cast_signed() < 0;
        let mut widened = if is_negative { [0xff; 16] } else { [0; 16] };
        widened[..bytes.len()].copy_from_slice(bytes);
        Some(i128::from_le_bytes(widened))
    }
}
