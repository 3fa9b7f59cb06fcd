//! SM and tensor activity, on GPUs that have GPM.

use std::time::{Duration, Instant};

use nvml_wrapper::GpmSample;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::gpm::gpm_metrics_get;

/// NVML wants two samples more than 100 ms apart.
const SHORTEST_SPAN: Duration = Duration::from_millis(110);

#[derive(Default)]
pub struct Activity<'nvml> {
    previous: Option<(Instant, GpmSample<'nvml>)>,
    percents: (Option<f64>, Option<f64>),
}

impl<'nvml> Activity<'nvml> {
    /// The SMs' and the tensor cores' activity since the previous sample.
    pub fn advance(
        &mut self,
        sample: impl FnOnce() -> Option<GpmSample<'nvml>>,
    ) -> (Option<f64>, Option<f64>) {
        if self.previous.as_ref().is_some_and(|(taken, _)| taken.elapsed() < SHORTEST_SPAN) {
            return self.percents;
        }
        let now = sample();
        let metrics = self.previous.as_ref().zip(now.as_ref()).and_then(|((_, before), now)| {
            gpm_metrics_get(
                now.nvml(),
                before,
                now,
                &[GpmMetricId::SmUtil, GpmMetricId::AnyTensorUtil],
            )
            .ok()
        });
        let percent = |index: usize| {
            let value = metrics.as_ref()?.get(index)?.as_ref().ok()?.value;
            (0.0..=100.0).contains(&value).then_some(value)
        };
        self.percents = (percent(0), percent(1));
        self.previous = now.map(|sample| (Instant::now(), sample));
        self.percents
    }
}
