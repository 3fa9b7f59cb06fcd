//! The kernel's clocks, in nanoseconds.

use rustix::time::{ClockId, clock_gettime};

pub const NS_PER_MICROSECOND: u64 = 1_000;
pub const NS_PER_MILLISECOND: u64 = 1_000_000;
pub const NS_PER_SECOND: u64 = 1_000_000_000;

/// Reads the monotonic clock. Every point in time whose name ends in `_ns` is on this clock.
pub fn monotonic_ns() -> u64 {
    clock_ns(ClockId::Monotonic)
}

pub fn clock_ns(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * NS_PER_SECOND + now.tv_nsec as u64
}

/// How long the machine has been suspended since it booted. The boot clock runs on during a
/// suspend, and the monotonic clock does not.
pub fn suspended_ns() -> u64 {
    clock_ns(ClockId::Boottime).saturating_sub(monotonic_ns())
}

/// Converts a time from `/proc`, which counts in clock ticks, usually of 10 ms. These have nothing
/// to do with otop's ticks.
pub fn clock_ticks_to_ns(ticks: u64) -> Option<u64> {
    ticks.checked_mul(NS_PER_SECOND / rustix::param::clock_ticks_per_second())
}
