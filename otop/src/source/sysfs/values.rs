//! Parsers for the forms in which sysfs writes its figures.
//!
//! Each takes the text of one file, and returns `None` if that holds no believable value.

use std::ops::{Range, RangeInclusive};

use crate::sample::Text;
use crate::source::files::field;

const BELIEVABLE_CELSIUS: Range<f64> = -60.0..200.0;
/// A device without a PCIe link reports 0, 63 or 255 lanes, which are all outside this range.
const BELIEVABLE_LANES: RangeInclusive<u64> = 1..=32;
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
    let percent = number(text)?;
    (percent <= 100).then_some(percent as f64)
}

/// Turns microwatts into watts, or microjoules into joules.
pub fn millionths(text: &str) -> Option<f64> {
    Some(number(text)? as f64 / 1e6)
}

/// Like [`millionths`], for a limit or a counter that reads 0 when it is not in use.
pub fn millionths_if_set(text: &str) -> Option<f64> {
    millionths(text).filter(|&value| value > 0.0)
}

pub fn hertz_as_mhz(text: &str) -> Option<u64> {
    let megahertz = number(text)? as f64 / 1e6;
    Some(megahertz.round() as u64)
}

/// Parses a temperature in thousandths of a degree.
pub fn celsius(text: &str) -> Option<f64> {
    let millidegrees: i32 = text.parse().ok()?;
    let celsius = f64::from(millidegrees) / 1e3;
    BELIEVABLE_CELSIUS.contains(&celsius).then_some(celsius)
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

/// The width of a PCIe link.
pub fn lanes(text: &str) -> Option<u64> {
    number(text).filter(|lanes| BELIEVABLE_LANES.contains(lanes))
}
