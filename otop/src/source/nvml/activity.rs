//! Measures how active a GPU's SMs, tensor cores and NVLinks are. This needs GPU performance
//! monitoring (GPM), which only newer GPUs have.
//!
//! In this file, a "sample" is NVML's copy of the GPU's performance counters at one moment.

use std::time::{Duration, Instant};

use nvml_wrapper::GpmSample;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::gpm::gpm_metrics_get;

/// NVML works the activity out from two samples, which must be more than 100 ms apart.
const SHORTEST_SPAN: Duration = Duration::from_millis(110);
const BYTES_PER_MIB: f64 = 1_048_576.0;

/// Keeps the previous sample of one GPU or MIG instance, to compare the next one with.
#[derive(Default)]
pub struct Activity<'nvml> {
    previous: Option<TimedSample<'nvml>>,
    /// The result that `advance` returned last.
    latest: ActivityFigures,
}

struct TimedSample<'nvml> {
    taken: Instant,
    sample: GpmSample<'nvml>,
}

#[derive(Clone, Copy, Default)]
pub struct ActivityFigures {
    pub sm_percent: Option<f64>,
    pub tensor_percent: Option<f64>,
    pub nvlink_tx_bytes_per_second: Option<u64>,
    pub nvlink_rx_bytes_per_second: Option<u64>,
}

impl<'nvml> Activity<'nvml> {
    /// Returns the activity since the previous sample. If it is too soon for another sample, the
    /// previous result is repeated.
    pub fn advance(
        &mut self,
        take_sample: impl FnOnce() -> Option<GpmSample<'nvml>>,
    ) -> ActivityFigures {
        if self.previous.as_ref().is_some_and(|previous| previous.taken.elapsed() < SHORTEST_SPAN) {
            return self.latest;
        }
        let current = take_sample();
        self.latest = match (&self.previous, &current) {
            (Some(previous), Some(current)) => activity_between(&previous.sample, current),
            _ => ActivityFigures::default(),
        };
        self.previous = current.map(|sample| TimedSample { taken: Instant::now(), sample });
        self.latest
    }
}

fn activity_between<'nvml>(before: &GpmSample<'nvml>, after: &GpmSample<'nvml>) -> ActivityFigures {
    let measure = |wanted| measure(before, after, wanted);
    let [sm_percent, tensor_percent] = measure([GpmMetricId::SmUtil, GpmMetricId::AnyTensorUtil]);
    // A GPU or an instance without links may turn this request down, so it is a separate one.
    let [sent, received] =
        measure([GpmMetricId::NvlinkTotalTxPerSec, GpmMetricId::NvlinkTotalRxPerSec]);
    ActivityFigures {
        sm_percent,
        tensor_percent,
        nvlink_tx_bytes_per_second: sent.and_then(mib_to_bytes),
        nvlink_rx_bytes_per_second: received.and_then(mib_to_bytes),
    }
}

fn measure<'nvml>(
    before: &GpmSample<'nvml>,
    after: &GpmSample<'nvml>,
    wanted: [GpmMetricId; 2],
) -> [Option<f64>; 2] {
    let metrics = gpm_metrics_get(after.nvml(), before, after, &wanted).unwrap_or_default();
    // The metrics come in the order in which they were asked for.
    let mut values = metrics.into_iter().map(|metric| Some(metric.ok()?.value));
    [values.next().flatten(), values.next().flatten()]
}

/// A cast alone would make 0 of a value that is negative or not a number.
fn mib_to_bytes(mib: f64) -> Option<u64> {
    (mib >= 0.0).then_some((mib * BYTES_PER_MIB) as u64)
}
