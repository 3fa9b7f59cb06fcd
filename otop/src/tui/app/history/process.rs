//! The history of one process on one device: its load, its memory, and since when it is idle.

use std::collections::VecDeque;
use std::iter;

use crate::model::{Process, Snapshot};

const RUNS_KEPT: usize = 600;

/// A process's figures in one tick. The default is a blank tick.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ProcessTick {
    pub percent: Option<f32>,
    pub memory_bytes: Option<f32>,
}

/// Consecutive ticks in which a process had the same figures. Most processes are idle most of the
/// time, so storing runs saves memory.
#[derive(Clone)]
struct Run {
    tick: ProcessTick,
    length: u32,
}

#[derive(Clone, Default)]
pub struct ProcessHistory {
    /// The newest run comes first.
    runs: VecDeque<Run>,
    /// For how long it has been known to have no load. It may have been idle before that too.
    pub idle_ns: u64,
}

impl ProcessHistory {
    /// `blanks` is the number of blank ticks that come before the snapshot.
    pub fn record(&mut self, process: &Process, snapshot: &Snapshot, blanks: usize) {
        if blanks > 0 {
            self.runs.push_front(Run { tick: ProcessTick::default(), length: blanks as u32 });
            self.idle_ns = 0;
        }
        let tick = ProcessTick {
            percent: process.busy_percent.map(|percent| percent as f32),
            memory_bytes: process.memory_bytes.map(|bytes| bytes as f32),
        };
        match self.runs.front_mut() {
            Some(newest) if newest.tick == tick => newest.length += 1,
            _ => self.runs.push_front(Run { tick, length: 1 }),
        }
        self.runs.truncate(RUNS_KEPT);

        if is_known_to_be_idle(process, snapshot) {
            self.idle_ns = self.idle_ns.saturating_add(snapshot.interval_ns);
        } else {
            self.idle_ns = 0;
        }
    }

    /// The newest tick comes first.
    pub fn ticks(&self) -> impl Iterator<Item = ProcessTick> {
        self.runs.iter().flat_map(|run| iter::repeat_n(run.tick, run.length as usize))
    }
}

/// Where nothing measures all the work of a process, only an idle device proves that it has none.
fn is_known_to_be_idle(process: &Process, snapshot: &Snapshot) -> bool {
    if process.busy_percent.is_some() && !process.has_rocm_queues() {
        return process.busy_percent == Some(0.0);
    }
    let mut devices = snapshot.devices.iter();
    devices.any(|device| device.id == process.device && device.busy_percent == Some(0.0))
}
