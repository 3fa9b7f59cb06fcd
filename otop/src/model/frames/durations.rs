//! The distribution of frame times or latencies, in memory that does not grow with their number.
//!
//! The probes' histogram is too coarse for this: it would show 16.7 ms as 16.3 ms.

use std::collections::BTreeMap;

/// Durations share a bucket if this many of their leading bits agree. They then differ by less
/// than 1 %.
const SIGNIFICANT_BITS: u32 = 8;

#[derive(Clone, Debug, Default)]
pub struct Durations {
    /// The buckets that are in use, by the shortest duration that each can hold.
    buckets: BTreeMap<u64, Bucket>,
    count: u64,
    longest_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    count: u64,
    sum_ns: u128,
}

impl Bucket {
    fn mean_ns(self) -> u64 {
        (self.sum_ns / u128::from(self.count)) as u64
    }
}

impl Durations {
    pub fn add(&mut self, ns: u64) {
        let dropped_bits = (u64::BITS - ns.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        let bucket = self.buckets.entry(ns >> dropped_bits << dropped_bits).or_default();
        bucket.count += 1;
        bucket.sum_ns += u128::from(ns);
        self.count += 1;
        self.longest_ns = self.longest_ns.max(Some(ns));
    }

    pub fn longest_ns(&self) -> Option<u64> {
        self.longest_ns
    }

    /// The duration that this share of all did not exceed, to within 1 %.
    pub fn percentile_ns(&self, percent: u64) -> Option<u64> {
        let rank = (self.count * percent).div_ceil(100);
        let mut seen = 0;
        for bucket in self.buckets.values() {
            seen += bucket.count;
            if seen >= rank {
                return Some(bucket.mean_ns());
            }
        }
        None
    }

    /// The mean of the longest hundredth. Of fewer than 100 durations, that is the longest one.
    pub fn mean_of_longest_percent_ns(&self) -> Option<u64> {
        let wanted = self.count.div_ceil(100);
        let mut missing = wanted;
        let mut sum_ns = 0;
        for bucket in self.buckets.values().rev() {
            let taken = missing.min(bucket.count);
            sum_ns += u128::from(taken) * u128::from(bucket.mean_ns());
            missing -= taken;
        }
        Some(sum_ns.checked_div(u128::from(wanted))? as u64)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_million_durations_need_few_buckets() {
        let mut durations = Durations::default();
        for step in 0..1_000_000 {
            durations.add(4_000_000 + step * 60);
        }
        // From 4 ms to 64 ms there are four doublings, with 128 buckets each.
        assert!(durations.buckets.len() <= 4 * 128 + 1, "{}", durations.buckets.len());
    }

    proptest! {
        #[test]
        fn the_figures_are_within_a_percent_of_the_sorted_values(
            shapes in prop::collection::vec((any::<u64>(), 0..64u32), 1..400),
            percent in 1..=100usize,
        ) {
            let mut values: Vec<u64> = shapes.iter().map(|(bits, shift)| bits >> shift).collect();
            let mut durations = Durations::default();
            for &ns in &values {
                durations.add(ns);
            }
            values.sort();
            let is_close = |found: Option<u64>, exact: u64| found.unwrap().abs_diff(exact) <= exact / 100;

            let exact = values[(values.len() * percent).div_ceil(100) - 1];
            prop_assert!(is_close(durations.percentile_ns(percent as u64), exact));
            let longest = &values[values.len() - values.len().div_ceil(100)..];
            let sum: u128 = longest.iter().map(|&ns| u128::from(ns)).sum();
            let mean = (sum / longest.len() as u128) as u64;
            prop_assert!(is_close(durations.mean_of_longest_percent_ns(), mean));
            prop_assert_eq!(durations.longest_ns(), values.last().copied());
        }
    }
}
