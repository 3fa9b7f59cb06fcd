//! Durations in log-linear buckets: eight for each doubling, from 8 µs to 69 s.

use bytemuck::{Pod, Zeroable};

pub const BUCKETS: usize = 192;
const UNIT_BITS: u32 = 10;
const STEP_BITS: u32 = 3;
const STEPS: u64 = 1 << STEP_BITS;

/// Counts wrap, so that differences stay right for as long as otop runs.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Histogram(pub [u32; BUCKETS]);

impl Default for Histogram {
    fn default() -> Self {
        Self::zeroed()
    }
}

/// The bucket of a duration. The last one takes all that is longer.
#[inline(always)]
pub fn bucket(ns: u64) -> usize {
    let mut units = ns >> UNIT_BITS;
    let mut doublings = 0;
    // BPF has no instruction that counts leading zeros, and its verifier would follow every branch.
    for shift in [16, 8, 4, 2, 1] {
        let is_larger = core::hint::black_box((STEPS - 1).wrapping_sub(units >> shift)) >> 63;
        units >>= shift * is_larger;
        doublings += shift * is_larger;
    }
    (doublings * STEPS + units).min(BUCKETS as u64 - 1) as usize
}

fn lower_bound_ns(bucket: u64) -> u64 {
    let doublings = (bucket / STEPS).saturating_sub(1);
    (bucket - doublings * STEPS) << doublings << UNIT_BITS
}

impl Histogram {
    pub fn record(&mut self, ns: u64) {
        let count = &mut self.0[bucket(ns)];
        *count = count.wrapping_add(1);
    }

    pub fn add(&mut self, other: &Self) {
        for (count, more) in self.0.iter_mut().zip(&other.0) {
            *count = count.wrapping_add(*more);
        }
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self(core::array::from_fn(|index| self.0[index].wrapping_sub(earlier.0[index])))
    }

    /// The least duration of each bucket, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..).map(lower_bound_ns).zip(self.0.iter().map(|&count| count.into()))
    }

    /// The middle of the bucket that holds a percentile: within 6.25 % of it.
    /// `None` if the histogram is empty, or the percentile is beyond its range.
    pub fn percentile_ns(&self, percent: u64) -> Option<u64> {
        let total: u64 = self.0.iter().map(|&count| u64::from(count)).sum();
        let rank = (total * percent).div_ceil(100).max(1);
        if total == 0 {
            return None;
        }
        let mut seen = 0;
        let bucket = self.0[..BUCKETS - 1].iter().position(|&count| {
            seen += u64::from(count);
            seen >= rank
        })? as u64;
        Some(lower_bound_ns(bucket).midpoint(lower_bound_ns(bucket + 1)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn nothing_and_too_much_have_no_percentile() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.percentile_ns(50), None);
        histogram.record(u64::MAX);
        assert_eq!(histogram.percentile_ns(50), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn percentiles_are_close_to_the_sorted_values(
            shapes in prop::collection::vec((8_192..16_384u64, 0..22u32), 1..200),
            percent in 1..=100u64,
        ) {
            let mut values: Vec<u64> = shapes.iter().map(|(ns, shift)| ns << shift).collect();
            let mut histogram = Histogram::default();
            values.iter().for_each(|&ns| histogram.record(ns));
            values.sort();
            let exact = values[(values.len() * percent as usize).div_ceil(100) - 1];
            let found = histogram.percentile_ns(percent).unwrap();
            prop_assert!(found.abs_diff(exact) <= exact / 16, "{found} for {exact}");
        }
    }
}
