//! Arithmetic on times, all of which are nanoseconds on the monotonic clock.

use std::ops::Range;

/// The time of something that had not happened by the end of the sample.
pub const NOT_YET: u64 = u64::MAX;

/// A span that ends before it starts has no length.
pub fn length(span: &Range<u64>) -> u64 {
    span.end.saturating_sub(span.start)
}

pub fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

/// Adds to a sum of times. It saturates, because a damaged file can contain any number.
pub fn add_time(total_ns: &mut u64, more_ns: u64) {
    *total_ns = total_ns.saturating_add(more_ns);
}
