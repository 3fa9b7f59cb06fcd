//! The forms in which sysfs writes its figures.

use crate::sample::Text;
use crate::source::files::field;

/// In GT/s, from the first generation on.
const LINK_SPEEDS: [&str; 6] = ["2.5", "5", "8", "16", "32", "64"];

pub fn count(text: &str) -> Option<u64> {
    text.parse().ok()
}

pub fn word(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| text.into())
}

pub fn percent(text: &str) -> Option<f64> {
    count(text).filter(|&percent| percent <= 100).map(|percent| percent as f64)
}

pub fn millionths(text: &str) -> Option<f64> {
    count(text).map(|millionths| millionths as f64 / 1e6)
}

/// A limit or counter that is not in use reads 0.
pub fn millionths_if_set(text: &str) -> Option<f64> {
    millionths(text).filter(|&value| value > 0.0)
}

/// Gives MHz.
pub fn hertz(text: &str) -> Option<u64> {
    millionths(text).map(|megahertz| megahertz.round() as u64)
}

pub fn duty_cycle(text: &str) -> Option<f64> {
    text.parse::<u8>().ok().map(|duty| (f64::from(duty) / 2.55).round())
}

/// The highest of amdgpu's clock levels, which read `1: 2660Mhz *`.
pub fn top_level(text: &str) -> Option<u64> {
    let megahertz = |line: &str| count(line.split_once(':')?.1.split(['M', 'm']).next()?.trim());
    text.lines().filter_map(megahertz).max()
}

pub fn corrected(text: &str) -> Option<u64> {
    count(field(text, "ce", ':')?)
}

pub fn uncorrected(text: &str) -> Option<u64> {
    count(field(text, "ue", ':')?)
}

/// From `16.0 GT/s PCIe`.
pub fn generation(text: &str) -> Option<u64> {
    let speed = text.split_whitespace().next()?.trim_end_matches(".0");
    LINK_SPEEDS.iter().position(|&known| known == speed).map(|index| index as u64 + 1)
}

/// A device without a link says 0, 63 or 255.
pub fn lanes(text: &str) -> Option<u64> {
    count(text).filter(|lanes| (1..=32).contains(lanes))
}
