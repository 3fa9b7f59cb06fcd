//! The metrics that `otop serve` offers to Prometheus.
//!
//! [`Metrics::update`] runs the model on each sample. The five parts, which are devices, screens,
//! workloads, waits and health, each `add` the interval to their totals and then `write` their series
//! to a new [`Page`]. A counter is the sum over all intervals so far, so it never falls.

mod catalogue;
mod devices;
mod format;
mod health;
mod screens;
#[cfg(test)]
mod tests;
mod units;
mod waits;
mod workloads;

use std::sync::Arc;

use devices::Devices;
pub use format::{Dialect, Page};
use health::Health;
use screens::Screens;
use waits::WaitHistograms;
pub use workloads::Label;
use workloads::Workloads;

use crate::model::timeline::ResolvedTimeline;
use crate::model::{Filter, Model};
use crate::sample::Sample;

/// Turns a series of live samples into pages of metrics.
pub struct Metrics {
    filter: Filter,
    model: Model,
    devices: Devices,
    screens: Screens,
    workloads: Workloads,
    waits: WaitHistograms,
    health: Health,
}

impl Metrics {
    /// Processes form one workload if they have the same values for the labels in `by`.
    ///
    /// `most_series` limits the number of series for workloads. Beyond the limit, the figures of
    /// new series are added up under the label value `[other]`.
    pub fn new(filter: Filter, by: Vec<Label>, most_series: usize) -> Self {
        Self {
            filter,
            model: Model::default(),
            devices: Devices::default(),
            screens: Screens::default(),
            workloads: Workloads::new(by, most_series),
            waits: WaitHistograms::default(),
            health: Health::default(),
        }
    }

    /// Returns the page to serve until the next sample.
    pub fn update(&mut self, sample: Sample) -> Page {
        self.devices.add_energy(&sample);
        let footprint = sample.footprint;
        let timeline = if sample.coverage.jobs {
            Some(ResolvedTimeline::new(Arc::new(sample.clone()), &self.filter))
        } else {
            None
        };
        let mut snapshot = self.model.update(sample);
        self.filter.apply(&mut snapshot);

        self.devices.add(&snapshot);
        self.screens.add(&snapshot);
        self.workloads.add(&snapshot);
        self.health.add(&snapshot);
        if let Some(timeline) = &timeline {
            self.waits.add(timeline);
            self.workloads.add_stalls(timeline, &snapshot);
        }

        let mut page = Page::default();
        self.devices.write(&snapshot, &mut page);
        self.screens.write(&snapshot, &mut page);
        self.workloads.write(&mut page);
        self.waits.write(&mut page);
        self.health.write(&snapshot, footprint, &mut page);
        page
    }
}
