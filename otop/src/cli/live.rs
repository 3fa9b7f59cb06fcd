//! The live machine as a series of snapshots, for the commands that show it.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::args::SharedArgs;
use crate::model::{Filter, Model, Snapshot};
use crate::sample::Sample;
use crate::source::{Options, Watch};
use crate::text;

pub const NO_GPU: &str = "no GPU found: load its driver (`lspci -k` shows whether one is in use), \
                          or in a container pass in /dev/dri and /sys; `otop replay --demo` needs none";

/// Over a shorter time, a load would say more about single frames than about the program.
const SHORTEST_MEASUREMENT: Duration = Duration::from_millis(100);

pub struct Snapshots {
    watch: Watch,
    model: Model,
    filter: Filter,
    has_baseline: bool,
}

impl Snapshots {
    pub fn start(shared: &SharedArgs, options: Options) -> Self {
        Self { filter: shared.filter(), ..Self::unfiltered(options, shared.interval()) }
    }

    pub fn unfiltered(options: Options, interval: Duration) -> Self {
        Self {
            watch: Watch::start(options, interval),
            model: Model::default(),
            filter: Filter::default(),
            has_baseline: false,
        }
    }

    /// Lets no GPU doze whose load would be unknown while it does.
    pub fn measure_every_load(&self) {
        self.watch.remote.measure_every_load();
    }

    /// Waits for the end of the next interval.
    pub async fn next(&mut self) -> Result<Snapshot> {
        // A load is the difference between two samples, so the first one gives no snapshot.
        if !self.has_baseline {
            self.update().await?;
            self.has_baseline = true;
        }
        let snapshot = self.update().await?;
        Ok(filter_live(snapshot, &self.filter))
    }

    /// Gives the first snapshot without waiting for a whole interval. That of the first sample has
    /// no loads from counters, so unless it `is_enough`, a short measurement follows.
    pub async fn soonest(&mut self, is_enough: impl Fn(&Snapshot) -> bool) -> Result<Snapshot> {
        let first = self.update().await?;
        self.has_baseline = true;
        if is_enough(&first) {
            return Ok(filter_live(first, &self.filter));
        }
        if let Ok(snapshot) = tokio::time::timeout(SHORTEST_MEASUREMENT, self.next()).await {
            return snapshot;
        }
        self.watch.remote.sample_now();
        self.next().await
    }

    async fn update(&mut self) -> Result<Snapshot> {
        let sample = self.watch.next().await?.context("sampling stopped")?;
        Ok(self.model.update(sample))
    }
}

/// Where sysfs is hidden, a GPU shows only through its clients. The model makes a device for
/// those, so a snapshot needs no such second check.
pub fn has_no_gpu(sample: &Sample) -> bool {
    sample.devices.is_empty() && sample.clients.is_empty()
}

/// Fails if there is no GPU, or if the filter names one that the unfiltered snapshot lacks.
pub fn ensure_a_device(snapshot: &Snapshot, filter: &Filter) -> Result<()> {
    if snapshot.devices.is_empty() {
        bail!("{NO_GPU}");
    }
    match text::devices::mismatch(filter, &snapshot.devices) {
        Some(cause) => bail!("{cause}"),
        None => Ok(()),
    }
}

/// Applies the filter to a snapshot of the live machine. If there is no GPU, a note says so.
pub fn filter_live(mut snapshot: Snapshot, filter: &Filter) -> Snapshot {
    if snapshot.devices.is_empty() {
        // Without a GPU, the other notes do not matter.
        snapshot.notes = vec![NO_GPU.into()];
    }
    apply_filter(snapshot, filter)
}

/// Applies the filter, with a note if it names a device that is not there.
pub fn apply_filter(mut snapshot: Snapshot, filter: &Filter) -> Snapshot {
    if !snapshot.devices.is_empty()
        && let Some(note) = text::devices::mismatch(filter, &snapshot.devices)
    {
        snapshot.notes.insert(0, note.into());
    }
    filter.apply(&mut snapshot);
    snapshot
}
