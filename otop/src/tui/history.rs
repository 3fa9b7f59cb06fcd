//! The recent loads that the graphs show.

use std::collections::{HashMap, VecDeque};

use crate::export::figures;
use crate::model::{Device, Load, Snapshot};
use crate::sample::Text;

/// More ticks than any terminal has columns.
const TICKS_KEPT: usize = 1024;
/// These are drawn first.
const MAIN_ENGINES: [&str; 5] = ["gfx", "render", "rcs", "gpu", "sm"];

/// Percentages, newest first. A gap is a tick at which the load was unknown.
pub type Series = VecDeque<Option<f64>>;

#[derive(Clone, Default)]
pub struct History {
    series: HashMap<(Text, Text), Series>,
    /// It stays on screen, since it lasts only a tick in the snapshots.
    pub last_event: Option<String>,
}

/// A device's graphs: its engines, or its one figure where it has none.
pub fn graphs(device: &Device) -> Vec<(Text, Load)> {
    let mut graphs: Vec<_> =
        device.engines.iter().map(|(name, engine)| (name.clone(), engine.load)).collect();
    graphs.sort_by_key(|(name, _)| !MAIN_ENGINES.contains(&&**name));
    if graphs.is_empty() {
        let load =
            Load { busy_percent: device.busy_percent, source: device.source, ..Load::default() };
        graphs.push(("load".into(), load));
    }
    graphs
}

impl History {
    pub fn record(&mut self, snapshot: &Snapshot) {
        if let Some(event) = snapshot.events.last() {
            self.last_event = Some(format!("{} at {}", figures::event(event), snapshot.moment()));
        }
        let mut before = std::mem::take(&mut self.series);
        for device in &snapshot.devices {
            for (name, load) in graphs(device) {
                let key = (device.id.clone(), name);
                let mut series = before.remove(&key).unwrap_or_default();
                series.push_front(load.busy_percent);
                series.truncate(TICKS_KEPT);
                self.series.insert(key, series);
            }
        }
    }

    pub fn series(&self, device: &Text, graph: &Text) -> Option<&Series> {
        self.series.get(&(device.clone(), graph.clone()))
    }
}
