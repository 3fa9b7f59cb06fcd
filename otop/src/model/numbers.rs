//! Sums of figures that may be unknown, and the rounding of figures.

pub const NS_PER_SECOND: f64 = 1e9;

pub fn seconds(ns: u64) -> f64 {
    ns as f64 / NS_PER_SECOND
}

/// Whether a count or a time is known and more than 0.
pub fn is_positive(value: Option<u64>) -> bool {
    value.is_some_and(|value| value > 0)
}

/// Adds `more` if it is known. The total stays unknown until something known is added.
pub fn add_known(total: &mut Option<u64>, more: Option<u64>) {
    if let Some(more) = more {
        *total = Some(total.unwrap_or(0).saturating_add(more));
    }
}

/// The sum of the values that are known, or `None` if none is.
pub fn sum_known(values: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    values.flatten().reduce(u64::saturating_add)
}

/// Combines two figures if both are known, and otherwise returns the one that is.
pub fn combine_known<T>(a: Option<T>, b: Option<T>, combine: impl Fn(T, T) -> T) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(combine(a, b)),
        (a, b) => a.or(b),
    }
}

pub fn round_to_thousandths(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

/// Turns a fraction into a percentage with one decimal.
pub fn percent_in_tenths(fraction: f64) -> f64 {
    (fraction * 1e3).round() / 10.0
}

/// Turns a fraction into a percentage with three decimals.
pub fn percent_in_thousandths(fraction: f64) -> f64 {
    (fraction * 1e5).round() / 1e3
}
