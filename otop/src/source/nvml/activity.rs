//! Measures how active a GPU's SMs and tensor cores are. This needs GPU performance monitoring
//! (GPM), which only newer GPUs have.
//!
//! In this file, a "sample" is NVML's copy of the GPU's performance counters at one moment.

use std::time::{Duration, Instant};

use nvml_wrapper::GpmSample;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::gpm::gpm_metrics_get;

/// NVML works the activity out from two samples, which must be more than 100 ms apart.
const SHORTEST_SPAN: Duration = Duration::from_millis(110);

/// Keeps the previous sample of one GPU or MIG instance, to compare the next one with.
#[derive(Default)]
pub struct Activity<'nvml> {
    previous: Option<TimedSample<'nvml>>,
    /// The result that `advance` returned last.
    latest: ActivePercents,
}

struct TimedSample<'nvml> {
    taken: Instant,
    sample: GpmSample<'nvml>,
}

#[derive(Clone, Copy, Default)]
pub struct ActivePercents {
    pub sm_percent: Option<f64>,
    pub tensor_percent: Option<f64>,
}

impl<'nvml> Activity<'nvml> {
    /// Returns the activity since the previous sample. If it is too soon for another sample, the
    /// previous result is repeated.
    pub fn advance(
        &mut self,
        take_sample: impl FnOnce() -> Option<GpmSample<'nvml>>,
    ) -> ActivePercents {
        if self.previous.as_ref().is_some_and(|previous| previous.taken.elapsed() < SHORTEST_SPAN) {
            return self.latest;
        }
        let current = take_sample();
        self.latest = match (&self.previous, &current) {
            (Some(previous), Some(current)) => activity_between(&previous.sample, current),
            _ => ActivePercents::default(),
        };
        self.previous = current.map(|sample| TimedSample { taken: Instant::now(), sample });
        self.latest
    }
}

fn activity_between<'nvml>(before: &GpmSample<'nvml>, after: &GpmSample<'nvml>) -> ActivePercents {
    let wanted = [GpmMetricId::SmUtil, GpmMetricId::AnyTensorUtil];
    let metrics = gpm_metrics_get(after.nvml(), before, after, &wanted).unwrap_or_default();
    // The metrics come in the order in which they were asked for.
    let mut percents = metrics.into_iter().map(|metric| Some(metric.ok()?.value));
    let sm_percent = percents.next().flatten();
    let tensor_percent = percents.next().flatten();
    ActivePercents { sm_percent, tensor_percent }
}
