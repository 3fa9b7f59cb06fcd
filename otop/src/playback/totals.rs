//! Each process's running totals since the start of a recording.
//!
//! The model has running totals too, but forgets them whenever a process is not listed, and at a
//! gap. These last for the whole recording.

use std::collections::HashMap;

use crate::model::numbers::{add_known, round_to_thousandths, seconds};
use crate::model::{Process, Snapshot};
use crate::sample::{Kind, ProcessId, Text};

/// Identifies a process's row on one device.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RowKey {
    pub device: Text,
    pub process: ProcessId,
}

impl RowKey {
    pub fn of(row: &Process) -> Self {
        Self { device: row.device.clone(), process: row.id }
    }
}

#[derive(Clone, Default)]
pub struct Totals {
    rows: HashMap<RowKey, Total>,
}

#[derive(Clone, Copy, Default)]
struct Total {
    busy_ns: Option<u64>,
    is_estimate: bool,
    joules: Option<f64>,
    kind: Option<Kind>,
}

impl Totals {
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// Adds the snapshot of one whole block.
    pub fn add_block(&mut self, block: &Snapshot) {
        for row in &block.processes {
            let total = self.rows.entry(RowKey::of(row)).or_default();
            total.add_time(row);
            total.add_energy(row, block.interval_ns);
            // fdinfo's counters also cover the time before the recording, and its gaps.
            total.busy_ns = total.busy_ns.max(row.total_busy_ns);
        }
    }

    /// The totals of only these rows.
    pub fn only(&self, rows: &[Process]) -> Self {
        let mut some = Self::default();
        for key in rows.iter().map(RowKey::of) {
            if let Some(&total) = self.rows.get(&key) {
                some.rows.insert(key, total);
            }
        }
        some
    }

    /// Adds the first part of a block, given the snapshots of that part and of the whole block.
    /// Power was read once for the whole block, so the block's energy is spread evenly over it.
    pub fn add_part(&mut self, part: &Snapshot, block: &Snapshot) {
        for row in &part.processes {
            self.rows.entry(RowKey::of(row)).or_default().add_time(row);
        }
        for row in &block.processes {
            self.rows.entry(RowKey::of(row)).or_default().add_energy(row, part.interval_ns);
        }
    }

    /// Replaces the totals in the rows. Those that are not known here become unknown.
    pub fn show_in(&self, rows: &mut [Process]) {
        for row in rows {
            let total = self.rows.get(&RowKey::of(row)).copied().unwrap_or_default();
            // The time of ROCm's queues is not known, so any total would be too low.
            row.total_busy_ns = if row.has_rocm_queues() { None } else { total.busy_ns };
            row.total_is_estimate = total.is_estimate;
            row.estimated_joules = total.joules.map(round_to_thousandths);
            row.kind = total.kind.or(row.kind);
        }
    }
}

impl Total {
    fn add_time(&mut self, row: &Process) {
        for engine in row.engines.values() {
            if engine.load.busy_ns.is_some_and(|ns| ns > 0) {
                add_known(&mut self.busy_ns, engine.load.busy_ns);
                self.is_estimate |= engine.load.is_estimate();
            }
        }
        self.kind = match (self.kind, row.kind) {
            (Some(Kind::Both), _)
            | (Some(Kind::Compute), Some(Kind::Graphics))
            | (Some(Kind::Graphics), Some(Kind::Compute)) => Some(Kind::Both),
            (earlier, now) => now.or(earlier),
        };
    }

    fn add_energy(&mut self, row: &Process, length_ns: u64) {
        if let Some(watts) = row.estimated_watts {
            let joules = watts * seconds(length_ns);
            self.joules = Some(self.joules.unwrap_or(0.0) + joules);
        }
    }
}
