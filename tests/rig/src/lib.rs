//! Driving the test GPU, inside the VM.

pub mod display;
pub mod gpu;
pub mod ledger;
pub mod load;
pub mod process;

use std::time::Duration;

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub const fn us(microseconds: u64) -> Duration {
    Duration::from_micros(microseconds)
}
