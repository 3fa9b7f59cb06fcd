//! Decides whether a device's load sensor shows real work that the engines' times miss.
//!
//! The engines' figure is a mean over the interval. The sensor's reading is only a glance at the
//! end of the interval, and some sensors only ever say 0 or 100. A glance is therefore often higher
//! than the mean by chance. Always taking the higher figure would add load that is not there, so a
//! high reading is first tested against the recent ones.

use std::collections::VecDeque;

/// The sensor and the engines often differ by this many percentage points even if no work is
/// hidden.
pub const NOISE_PERCENT: f64 = 10.0;
/// How many of the latest intervals the tests look at.
const REMEMBERED_GLANCES: usize = 30;
/// A run of high readings shows hidden work if chance would produce it with less than this
/// probability.
const SIGNIFICANCE_LEVEL: f64 = 0.01;
/// The sensor's mean excess over the engines shows hidden work if it is more than this many
/// standard errors.
const STANDARD_ERRORS: f64 = 3.0;
/// The standard error is unreliable with fewer readings than this.
const FEWEST_FOR_A_MEAN: usize = 10;
/// A sensor reports whole percentages, so it may rightly say 0 for less load than this.
const SMALLEST_READING_PERCENT: f64 = 1.0;

/// The sensor's figure and the engines' figure for one interval, both in percent.
#[derive(Clone, Copy)]
struct Glance {
    sensor: f64,
    /// `None` if no engine's time was known, as before the first interval.
    engines: Option<f64>,
}

impl Glance {
    /// Whether the sensor missed work that the engines show.
    fn is_too_low(&self) -> bool {
        let Some(engines) = self.engines else { return false };
        let missed_all = self.sensor == 0.0 && engines >= SMALLEST_READING_PERCENT;
        missed_all || self.sensor < engines - NOISE_PERCENT
    }
}

/// The recent history of one device's load sensor.
#[derive(Clone, Default)]
pub struct LoadSensor {
    /// The oldest comes first.
    glances: VecDeque<Glance>,
}

impl LoadSensor {
    /// Takes the sensor's reading and the busiest engine's load, both in percent, and returns the
    /// load to believe. `None` if there is no reading.
    ///
    /// The result is the reading itself, unless that may be high by chance. In that case it is the
    /// engines' load, plus the sensor's mean excess if that excess is significant.
    pub fn judge(&mut self, sensor: Option<f64>, engines: Option<f64>) -> Option<f64> {
        let Some(sensor) = sensor else {
            self.glances.clear();
            return None;
        };
        if self.glances.len() == REMEMBERED_GLANCES {
            self.glances.pop_front();
        }
        self.glances.push_back(Glance { sensor, engines });
        let Some(engines) = engines else { return Some(sensor) };

        // A reading of 100 may come from a sensor that only says 0 or 100. And a sensor that has
        // lately read too low by chance can also read too high.
        let may_be_chance = sensor >= 100.0 || self.glances.iter().any(Glance::is_too_low);
        if !may_be_chance || self.chance_of_latest_run(engines) < SIGNIFICANCE_LEVEL {
            return Some(sensor);
        }
        Some((engines + significant_mean(&self.excesses())).min(100.0))
    }

    /// By how much the sensor exceeded the engines in each remembered interval.
    fn excesses(&self) -> Vec<f64> {
        self.glances.iter().filter_map(|glance| Some(glance.sensor - glance.engines?)).collect()
    }

    /// The highest probability with which chance alone gives the latest unbroken run of readings
    /// above the engines' load.
    ///
    /// If no work is hidden, the readings average out at the engines' load. So a reading at least
    /// this high has a probability of at most `engines / sensor` (Markov's inequality). On a device
    /// that is 30 % busy, at most 30 readings in a hundred say 100.
    fn chance_of_latest_run(&self, latest_engines: f64) -> f64 {
        let mut chance = 1.0;
        for glance in self.glances.iter().rev() {
            let engines = glance.engines.unwrap_or(latest_engines);
            if glance.sensor <= engines {
                break;
            }
            chance *= engines / glance.sensor;
        }
        chance
    }
}

/// The mean, or 0 if it does not stand out from the scatter.
fn significant_mean(excesses: &[f64]) -> f64 {
    if excesses.len() < FEWEST_FOR_A_MEAN {
        return 0.0;
    }
    let count = excesses.len() as f64;
    let mean = excesses.iter().sum::<f64>() / count;
    let variance =
        excesses.iter().map(|excess| (excess - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let standard_error = (variance / count).sqrt();
    if mean > STANDARD_ERRORS * standard_error { mean } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    /// The mean load that otop shows for a device that is `true_percent` busy. The engines
    /// show `engines` percent, and the sensor looks at a number of random instants.
    fn mean_figure(true_percent: u32, engines: f64, instants: u32) -> f64 {
        const TICKS: u32 = 3_000;
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
        let mut sensor = LoadSensor::default();
        let mut sum = 0.0;
        for _ in 0..TICKS {
            let draws = (0..instants).map(|_| random.next_u32() % 100);
            let busy = draws.filter(|&draw| draw < true_percent).count();
            let judged =
                sensor.judge(Some(busy as f64 * 100.0 / f64::from(instants)), Some(engines));
            sum += judged.filter(|&load| load > engines + NOISE_PERCENT).unwrap_or(engines);
        }
        sum / f64::from(TICKS)
    }

    #[test]
    fn glances_add_no_load_that_is_not_there() {
        for percent in [2, 10, 30, 60, 85] {
            for instants in [1, 4, 20] {
                let figure = mean_figure(percent, percent.into(), instants);
                assert!(figure - f64::from(percent) < 2.0, "{figure} for {percent}, {instants}");
            }
        }
    }

    #[test]
    fn glances_still_show_hidden_work() {
        assert!(mean_figure(100, 30.0, 1) > 99.0);
        assert!((mean_figure(40, 0.0, 1) - 40.0).abs() < 5.0);
        assert!((mean_figure(80, 30.0, 1) - 80.0).abs() < 8.0);
    }

    #[test]
    fn two_full_readings_beside_an_idle_desktop_are_enough() {
        let mut sensor = LoadSensor::default();
        sensor.judge(Some(100.0), None);
        assert_eq!(sensor.judge(Some(100.0), Some(3.0)), Some(100.0));
    }
}
