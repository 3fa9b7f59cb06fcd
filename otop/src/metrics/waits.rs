//! The histogram of how long jobs waited, for each device and engine.

use std::collections::BTreeMap;

use super::catalogue::JOB_WAITS;
use super::format::{Labels, Page};
use super::units::{float, seconds};
use crate::model::timeline::{ResolvedJob, ResolvedRing, ResolvedTimeline};
use crate::sample::{Text, UNKNOWN_DEVICE};

/// The upper bound of each bucket. One more bucket, without a bound, takes the longer waits.
const BOUNDS_SECONDS: [f64; 12] =
    [0.0001, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.1, 0.5, 2.0, 10.0];

#[derive(Default)]
pub struct WaitHistograms {
    histograms: BTreeMap<DeviceEngine, Histogram>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DeviceEngine {
    device: Text,
    engine: Text,
}

#[derive(Default)]
struct Histogram {
    /// The number of waits in each bucket alone. The page shows running totals of these.
    counts: [u64; BOUNDS_SECONDS.len() + 1],
    sum_seconds: f64,
}

impl WaitHistograms {
    pub fn add(&mut self, timeline: &ResolvedTimeline) {
        let mut waits_by_ring = vec![Vec::new(); timeline.rings().len()];
        // A job that is still in flight is counted by the sample in which it ends.
        let is_last = false;
        for job in timeline.final_jobs(is_last) {
            if let Some(wait_ns) = wait_before_start_ns(job) {
                waits_by_ring[job.ring.index].push(wait_ns);
            }
        }
        for ring in timeline.rings().iter().filter(|ring| has_histogram(ring)) {
            let key = DeviceEngine { device: ring.key.device.clone(), engine: ring.engine.clone() };
            let histogram = self.histograms.entry(key).or_default();
            for &wait_ns in &waits_by_ring[ring.index] {
                histogram.add(seconds(wait_ns));
            }
        }
    }

    pub fn write(&self, page: &mut Page) {
        for (key, histogram) in &self.histograms {
            histogram.write(&Labels::of_device(&key.device).with("engine", &key.engine), page);
        }
    }
}

/// Whether a ring's waits are counted. The ring must be in-order, since only there is a job's start
/// known. Other rings also stand for queues that come and go, and each would leave its series
/// behind.
fn has_histogram(ring: &ResolvedRing) -> bool {
    ring.is_wanted && ring.is_in_order() && &*ring.key.device != UNKNOWN_DEVICE
}

/// Returns `None` for a job that never started, such as a cancelled one.
fn wait_before_start_ns(job: ResolvedJob) -> Option<u64> {
    if job.execution().is_some() { job.wait()?.length_ns() } else { None }
}

impl Histogram {
    fn add(&mut self, wait_seconds: f64) {
        let bucket = BOUNDS_SECONDS.partition_point(|&bound| bound < wait_seconds);
        self.counts[bucket] += 1;
        self.sum_seconds += wait_seconds;
    }

    fn write(&self, labels: &Labels, page: &mut Page) {
        // On the page, a bucket includes all those below it.
        let mut total = 0;
        for (bucket, count) in self.counts.iter().enumerate() {
            total += count;
            let bound = match BOUNDS_SECONDS.get(bucket) {
                // `Debug` writes a whole number as `2.0`, which is what OpenMetrics asks for.
                Some(bound) => format!("{bound:?}"),
                None => "+Inf".to_owned(),
            };
            page.add_with_suffix(JOB_WAITS, "_bucket", &labels.with("le", &bound), float(total));
        }
        page.add_with_suffix(JOB_WAITS, "_count", labels, float(total));
        page.add_with_suffix(JOB_WAITS, "_sum", labels, self.sum_seconds);
    }
}
