//! Fetches the samples of a whole GPU's load.
//!
//! Their timestamps come from the GPU's clock, which drifts from the machine's. So they are compared
//! only with each other, except at the first fetch, when NVML has just related the two clocks.

use std::time::{Duration, Instant, UNIX_EPOCH};

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::struct_wrappers::device::Sample;

use crate::sample::plausible;
use crate::source::monotonic_ns;
use crate::source::nvml::supported_calls::SupportedCalls;

const NS_PER_US: u64 = 1_000;
/// NVML's manual promises a sample at least this often.
const LONGEST_PERIOD_US: u64 = 1_000_000;
/// After this long without a new sample, the newest one no longer says what the GPU does.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct DeviceSamples {
    /// The newest sample that has been passed on.
    newest: Option<Seen>,
}

#[derive(Clone, Copy)]
struct Seen {
    timestamp_us: u64,
    at: Instant,
}

/// The samples that came after the previous fetch.
pub struct NewSamples {
    /// The load of the SMs in each. The oldest comes first.
    pub sm_percents: Vec<f64>,
    /// The timestamp of the last sample before them.
    pub after_us: u64,
    /// For how long each of them counts.
    pub each_ns: u64,
    pub period_ns: u64,
    /// At the first fetch, when the next sample is due on the monotonic clock.
    pub next_due_ns: Option<u64>,
}

impl DeviceSamples {
    /// Returns `None` if NVML gives no samples, or has stopped taking them.
    pub fn fetch(&mut self, device: &Device, calls: &mut SupportedCalls) -> Option<NewSamples> {
        // The whole buffer costs no more than a part, and shows whether the clock has jumped back.
        let mut samples = calls.attempt(|| device.samples(Sampling::GpuUtilization, None))?;
        samples.retain(|sample| percent_of(sample).is_some());
        samples.sort_by_key(|sample| sample.timestamp);
        let [oldest, .., newest] = &samples[..] else { return None };
        let period_us = (newest.timestamp - oldest.timestamp) / (samples.len() as u64 - 1);
        let period_us = period_us.min(LONGEST_PERIOD_US);

        let period_ns = period_us * NS_PER_US;

        let now = Seen { timestamp_us: newest.timestamp, at: Instant::now() };
        let Some(previous) = self.newest.filter(|seen| seen.timestamp_us <= newest.timestamp)
        else {
            self.newest = Some(now);
            return Some(NewSamples::first(&samples, newest.timestamp, period_ns));
        };
        let after_us = previous.timestamp_us;
        let sm_percents = percents_after(&samples, after_us);
        if !sm_percents.is_empty() {
            self.newest = Some(now);
        } else if previous.at.elapsed() > LONGEST_SILENCE {
            return None;
        }
        // If otop asks so seldom that the buffer has wrapped, those that are left stand for all.
        let covered_ns = (newest.timestamp - after_us).saturating_mul(NS_PER_US);
        let each_ns = covered_ns / (sm_percents.len() as u64).max(1);
        Some(NewSamples { sm_percents, after_us, each_ns, period_ns, next_due_ns: None })
    }
}

impl NewSamples {
    /// The mean of the last second, as a glance. It stands in until the next sample is due.
    fn first(samples: &[Sample], newest_us: u64, period_ns: u64) -> Self {
        let after_us = newest_us.saturating_sub(LONGEST_PERIOD_US);
        let now_us = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let age_ns = now_us.saturating_sub(newest_us).saturating_mul(NS_PER_US);
        Self {
            sm_percents: mean(&percents_after(samples, after_us)).into_iter().collect(),
            after_us,
            each_ns: 0,
            period_ns,
            next_due_ns: Some(monotonic_ns() + period_ns.saturating_sub(age_ns)),
        }
    }

    /// The mean load of another engine in the same samples.
    pub fn mean_of(&self, device: &Device, sampling: Sampling) -> Option<f64> {
        let samples = device.samples(sampling, None).ok()?;
        mean(&percents_after(&samples, self.after_us))
    }
}

fn percents_after(samples: &[Sample], timestamp_us: u64) -> Vec<f64> {
    samples.iter().filter(|sample| sample.timestamp > timestamp_us).filter_map(percent_of).collect()
}

fn mean(percents: &[f64]) -> Option<f64> {
    if percents.is_empty() {
        return None;
    }
    Some(percents.iter().sum::<f64>() / percents.len() as f64)
}

fn percent_of(sample: &Sample) -> Option<f64> {
    match sample.value {
        SampleValue::U32(percent) => plausible::percent(percent.into()),
        _ => None,
    }
}
