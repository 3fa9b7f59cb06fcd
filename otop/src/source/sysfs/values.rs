//! Parsers for the forms in which sysfs writes its figures.
//!
//! Each takes the text of one file, and returns `None` if that holds no value. Where several files
//! can give one figure, its parser also refuses what cannot be true, so that junk in one file does
//! not hide the value in another.

use crate::sample::{Text, plausible};
use crate::source::files::field;

/// A fan's duty cycle runs from 0 to 255.
const PWM_STEPS_PER_PERCENT: f64 = 2.55;

pub fn number(text: &str) -> Option<u64> {
    text.parse().ok()
}

/// Takes any text that is not empty.
pub fn word(text: &str) -> Option<Text> {
    if text.is_empty() { None } else { Some(text.into()) }
}

pub fn percent(text: &str) -> Option<f64> {
    plausible::percent(number(text)? as f64)
}

/// Turns a load in thousandths into percent.
pub fn thousandths_as_percent(text: &str) -> Option<f64> {
    plausible::percent(number(text)? as f64 / 10.0)
}

/// Parses a power or a power limit in microwatts. Either reads 0 when it is not in use.
pub fn watts(text: &str) -> Option<f64> {
    plausible::watts(number(text)? as f64 / 1e6)
}

/// Parses an energy counter in microjoules.
pub fn joules(text: &str) -> Option<f64> {
    plausible::joules(number(text)? as f64 / 1e6)
}

/// Parses the shaders' clock in megahertz.
pub fn core_mhz(text: &str) -> Option<u64> {
    plausible::core_mhz(number(text)?)
}

/// Turns the shaders' clock from hertz into megahertz.
pub fn core_hertz(text: &str) -> Option<u64> {
    plausible::core_mhz(hertz_as_mhz(text)?)
}

/// Turns the memory's clock from hertz into megahertz.
pub fn memory_hertz(text: &str) -> Option<u64> {
    plausible::memory_mhz(hertz_as_mhz(text)?)
}

/// Parses devfreq's list of clocks in hertz, and returns the highest in megahertz.
pub fn highest_core_hertz(text: &str) -> Option<u64> {
    text.split_whitespace().filter_map(core_hertz).max()
}

fn hertz_as_mhz(text: &str) -> Option<u64> {
    let megahertz = number(text)? as f64 / 1e6;
    Some(megahertz.round() as u64)
}

/// Parses a temperature in thousandths of a degree.
pub fn celsius(text: &str) -> Option<f64> {
    let millidegrees: i32 = text.parse().ok()?;
    plausible::celsius(f64::from(millidegrees) / 1e3)
}

pub fn pwm_percent(text: &str) -> Option<f64> {
    let steps: u8 = text.parse().ok()?;
    Some((f64::from(steps) / PWM_STEPS_PER_PERCENT).round())
}

/// Parses amdgpu's list of clock levels, which has one level on each line, and returns the highest.
pub fn highest_mhz(text: &str) -> Option<u64> {
    text.lines().filter_map(level_mhz).max()
}

/// Parses a line such as `1: 2660Mhz *`.
fn level_mhz(line: &str) -> Option<u64> {
    let (_level, clock) = line.split_once(':')?;
    let before_unit = clock.split(['M', 'm']).next()?;
    number(before_unit.trim())
}

/// Parses the line `ce: 0` of amdgpu's error counts.
pub fn corrected_errors(text: &str) -> Option<u64> {
    number(field(text, "ce", ':')?)
}

/// Parses the line `ue: 0` of amdgpu's error counts.
pub fn uncorrected_errors(text: &str) -> Option<u64> {
    number(field(text, "ue", ':')?)
}

/// The PCIe generation of a link speed such as `16.0 GT/s PCIe`.
pub fn generation(text: &str) -> Option<u64> {
    let gigatransfers = text.split_whitespace().next()?.trim_end_matches(".0");
    match gigatransfers {
        "2.5" => Some(1),
        "5" => Some(2),
        "8" => Some(3),
        "16" => Some(4),
        "32" => Some(5),
        "64" => Some(6),
        _ => None,
    }
}
