//! Converting otop's units to those of Prometheus, which wants base units as floats.

pub fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

pub fn hertz(mhz: u64) -> f64 {
    mhz as f64 * 1e6
}

/// Turns a percentage into a ratio. The ratio is rounded to five decimals, so that the page has no
/// long tails of digits.
pub fn ratio(percent: f64) -> f64 {
    (percent * 1e3).round() / 1e5
}

/// For counts and bytes, which need no other unit.
pub fn float(value: u64) -> f64 {
    value as f64
}
