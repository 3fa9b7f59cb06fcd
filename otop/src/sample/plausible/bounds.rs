//! What each kind of figure can be on any GPU.
//!
//! A function that is named after a figure returns its argument, or `None` if that cannot be true.
//! A source calls one itself where it chooses among readings, so that junk never displaces a true
//! reading.

use std::ops::RangeInclusive;

/// No GPU draws more than this.
pub const MOST_WATTS: f64 = 2500.0;
/// The hungriest GPU needs a century for this. A counter with all 64 bits set shows more.
pub(super) const MOST_JOULES: f64 = 1e13;
/// Chips switch themselves off at about 125 degrees.
const CELSIUS: RangeInclusive<f64> = -60.0..=150.0;
/// A thermometer that is absent reads 0. nouveau gives a negative error number in place of the
/// thousandths of a degree.
const ABSENT_CELSIUS: RangeInclusive<f64> = -0.133..=0.0;
/// Idle shaders can be switched off, and then have a clock of 0.
const CORE_MHZ: RangeInclusive<u64> = 0..=5_000;
/// Memory never stops while its device is awake. Cezanne APUs give a small number that is no clock.
const MEMORY_MHZ: RangeInclusive<u64> = 50..=30_000;
const MOST_RPM: u64 = 30_000;
/// A fan can run above its nominal top speed.
const FAN_PERCENT: RangeInclusive<f64> = 0.0..=200.0;
/// A pebibyte. A count that has fallen below 0 shows more.
const MOST_BYTES: u64 = 1 << 50;
const PCIE_GENERATIONS: RangeInclusive<u64> = 1..=8;
/// A device without a PCIe link reports 0, 63 or 255 lanes.
const LANES: RangeInclusive<u64> = 1..=32;
/// A tebibyte a second, which is beyond any PCIe link.
const MOST_BYTES_PER_SECOND: u64 = 1 << 40;
/// The NVLinks of one GPU carry about a tebibyte a second each way. This is 16 times as much.
const MOST_NVLINK_BYTES_PER_SECOND: u64 = 1 << 44;
/// The kernel's pids lie below its `PID_MAX_LIMIT`.
const PIDS: RangeInclusive<u32> = 1..=(1 << 22) - 1;

fn within<T: PartialOrd>(value: T, range: &RangeInclusive<T>) -> Option<T> {
    if range.contains(&value) { Some(value) } else { None }
}

pub fn percent(percent: f64) -> Option<f64> {
    within(percent, &(0.0..=100.0))
}

pub fn celsius(degrees: f64) -> Option<f64> {
    within(degrees, &CELSIUS)
}

/// Whether this is what a thermometer reads if the card lacks it.
pub fn may_mean_absent(celsius: f64) -> bool {
    ABSENT_CELSIUS.contains(&celsius)
}

/// This is for a limit, or for the power of a whole card or chip. Neither is ever 0.
pub fn watts(watts: f64) -> Option<f64> {
    if watts > 0.0 && watts <= MOST_WATTS { Some(watts) } else { None }
}

/// An energy counter of 0 is one that does not count.
pub fn joules(joules: f64) -> Option<f64> {
    if joules > 0.0 && joules <= MOST_JOULES { Some(joules) } else { None }
}

pub fn core_mhz(mhz: u64) -> Option<u64> {
    within(mhz, &CORE_MHZ)
}

pub fn memory_mhz(mhz: u64) -> Option<u64> {
    within(mhz, &MEMORY_MHZ)
}

pub fn rpm(rpm: u64) -> Option<u64> {
    within(rpm, &(0..=MOST_RPM))
}

pub fn fan_percent(percent: f64) -> Option<f64> {
    within(percent, &FAN_PERCENT)
}

pub fn bytes(bytes: u64) -> Option<u64> {
    within(bytes, &(0..=MOST_BYTES))
}

pub fn pcie_generation(generation: u64) -> Option<u64> {
    within(generation, &PCIE_GENERATIONS)
}

pub fn lanes(lanes: u64) -> Option<u64> {
    within(lanes, &LANES)
}

pub fn link_rate(bytes_per_second: u64) -> Option<u64> {
    within(bytes_per_second, &(0..=MOST_BYTES_PER_SECOND))
}

pub fn nvlink_rate(bytes_per_second: u64) -> Option<u64> {
    within(bytes_per_second, &(0..=MOST_NVLINK_BYTES_PER_SECOND))
}

/// A count with every bit set is NVML's "not available".
pub fn error_count(errors: u64) -> Option<u64> {
    if errors == u64::MAX { None } else { Some(errors) }
}

/// Whether a process can have this pid.
pub fn is_pid(pid: u32) -> bool {
    PIDS.contains(&pid)
}
