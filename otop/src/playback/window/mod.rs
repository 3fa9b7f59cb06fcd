//! The figures of a slice that can only be worked out block by block.
//!
//! The model sees a slice as one sample, with one reading of each sensor and counter. That is too
//! little for a slice of many blocks. A process's power, say, is its share of each block's power, and
//! not its share of the slice times any one reading. A window collects such figures from the
//! snapshots of the single blocks, and corrects the slice's sample and snapshot with them.

mod counters;
mod sensors;

use std::collections::HashMap;

use counters::EngineSums;
use sensors::SensorMeans;

use super::totals::RowKey;
use crate::model::Snapshot;
use crate::model::mean::WeightedMean;
use crate::model::numbers::{percent_in_tenths, round_to_thousandths};
use crate::sample::{Sample, Text};

#[derive(Default)]
pub struct Window {
    blocks: usize,
    has_whole_block: bool,
    /// How much of the slice the blocks cover.
    length_ns: u64,
    devices: HashMap<Text, SensorMeans>,
    rows: HashMap<RowKey, RowMeans>,
    engines: EngineSums,
}

#[derive(Default)]
struct RowMeans {
    watts: WeightedMean,
    /// For how long the process was listed without its power.
    without_watts_ns: u64,
    cpu_percent: WeightedMean,
    with_cpu_ns: u64,
}

impl Window {
    /// Adds the snapshot of a whole block, of which `length_ns` lie in the slice.
    pub fn add(&mut self, block: &Snapshot, length_ns: u64) {
        let is_whole_block = length_ns == block.interval_ns;
        self.blocks += 1;
        self.has_whole_block |= is_whole_block;
        self.length_ns += length_ns;
        self.engines.add(block, is_whole_block);
        for device in &block.devices {
            self.devices.entry(device.id.clone()).or_default().add(&device.sensors, length_ns);
        }
        for row in &block.processes {
            let means = self.rows.entry(RowKey::of(row)).or_default();
            match row.estimated_watts {
                Some(watts) => means.watts.add(watts, length_ns),
                None => means.without_watts_ns += length_ns,
            }
            if is_whole_block && let Some(percent) = row.cpu_percent {
                means.cpu_percent.add(percent, length_ns);
                means.with_cpu_ns += length_ns;
            }
        }
    }

    /// Corrects the slice's sample before the model gets it. If time is missing from the slice, that
    /// model must be a new one.
    pub fn correct_sample(&self, sample: &mut Sample, last_block: &Sample) {
        let lacks_time = sample.missing_ns > 0;
        if self.blocks > 1 || lacks_time {
            for device in &mut sample.devices {
                if let Some(means) = self.devices.get(&device.id) {
                    means.write_to(&mut device.sensors);
                }
            }
        }
        if lacks_time {
            self.engines.write_to(sample, last_block);
        }
    }

    pub fn correct_snapshot(&self, snapshot: &mut Snapshot) {
        let lacks_time = snapshot.missing_ns > 0;
        for row in &mut snapshot.processes {
            let Some(means) = self.rows.get(&RowKey::of(row)) else { continue };
            // In a slice that is shorter than the blocks, the share of the slice is the finer one.
            if self.has_whole_block {
                // A process drew nothing in the blocks that do not list it.
                let known_ns = self.length_ns.saturating_sub(means.without_watts_ns);
                row.estimated_watts = means.watts.mean_over(known_ns).map(round_to_thousandths);
            }
            if lacks_time {
                row.cpu_percent = self.cpu_percent(means);
            }
        }
        if lacks_time {
            self.engines.mark_estimates(snapshot);
        }
    }

    /// A process may use the CPU while no block lists it, so every block must know its load.
    fn cpu_percent(&self, means: &RowMeans) -> Option<f64> {
        if means.with_cpu_ns < self.length_ns {
            return None;
        }
        Some(percent_in_tenths(means.cpu_percent.mean()? / 100.0))
    }
}
