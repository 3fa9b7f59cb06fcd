//! The mean of a figure over time.

/// A mean in which each value counts for as long as it held.
#[derive(Clone, Copy, Debug, Default)]
pub struct WeightedMean {
    /// The sum of each value times its duration.
    weighted_sum: f64,
    /// The sum of the durations.
    known_ns: f64,
}

impl WeightedMean {
    pub fn add(&mut self, value: f64, duration_ns: u64) {
        self.weighted_sum += value * duration_ns as f64;
        self.known_ns += duration_ns as f64;
    }

    /// The mean over the time for which a value is known, or `None` if there is no such time.
    pub fn mean(&self) -> Option<f64> {
        self.mean_over(0)
    }

    /// Like `mean`, but if the values cover less than `least_ns`, the rest of that time counts as
    /// having the value 0.
    pub fn mean_over(&self, least_ns: u64) -> Option<f64> {
        if self.known_ns == 0.0 {
            return None;
        }
        Some(self.weighted_sum / self.known_ns.max(least_ns as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_counts_for_as_long_as_it_held() {
        let mut load = WeightedMean::default();
        load.add(70.0, 0);
        assert_eq!(load.mean(), None);
        load.add(100.0, 1);
        load.add(20.0, 3);
        assert_eq!(load.mean(), Some(40.0));
        assert_eq!(load.mean_over(2), Some(40.0));
        assert_eq!(load.mean_over(8), Some(20.0));
    }
}
