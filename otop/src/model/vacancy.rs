//! The one rule for whether a GPU is free for a new job.

use std::time::Duration;

use super::busy::Mine;
use super::{Device, Process, Snapshot};
use crate::model::trouble::Trouble;
use crate::sample::{ComputeMode, Kind, State};

/// A GPU that only shows a desktop has less load than this.
const IDLE_PERCENT: f64 = 10.0;
/// Unless an amount is asked for, this share of the memory must be free. The rest leaves room for a
/// desktop, and for what the driver keeps.
const LEAST_FREE_PERCENT: u64 = 90;

/// What a job asks of a GPU.
#[derive(Clone, Default)]
pub struct Needs {
    /// These processes are in nobody's way, except through their memory.
    pub mine: Mine,
    /// With this much memory free, the job will share a GPU with idle processes. Without it, the
    /// job wants a GPU to itself.
    pub free_bytes: Option<u64>,
    /// The others' load must be below this, or below a default.
    pub below_percent: Option<f64>,
    /// Whether to go by the load that can be seen, even if more may be hidden.
    pub trusts_visible_load: bool,
}

/// Why a GPU is not free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    Failure(Trouble),
    /// An administrator has forbidden computing on it.
    Prohibited,
    /// It is split into instances or partitions, and no job gets the whole.
    Split,
    Busy {
        percent: f64,
    },
    TooLittleMemory {
        free_bytes: u64,
    },
    /// It would not have enough memory even if it were empty.
    TooSmall {
        total_bytes: u64,
    },
    /// This process computes on it, even if not at the moment.
    InUse {
        pid: u32,
    },
    UnknownLoad,
    UnknownMemory,
    UnknownProcesses,
    /// It is free, but has not been for as long as was asked.
    NotForLongEnough,
    /// This user has picked it for a job that may still be starting.
    Claimed {
        uid: u32,
        remaining: Duration,
    },
}

impl Needs {
    /// Returns `None` if the device is free. The snapshot must have all of the device's processes.
    pub fn obstacle(&self, device: &Device, snapshot: &Snapshot) -> Option<Obstacle> {
        if let Some(total_bytes) = device.memory_for_jobs_bytes()
            && self.free_bytes.is_some_and(|needed_bytes| needed_bytes > total_bytes)
        {
            return Some(Obstacle::TooSmall { total_bytes });
        }
        if let Some(defect) = device.defect() {
            return Some(defect);
        }
        let share = self.mine.share(device, snapshot);
        if let Some(percent) = share.busy_percent
            && percent >= self.below_percent.unwrap_or(IDLE_PERCENT)
        {
            return Some(Obstacle::Busy { percent });
        }
        if let Some(shortage) = self.memory_shortage(device) {
            return Some(shortage);
        }
        if let Some(process) = self.process_in_the_way(device, snapshot) {
            return Some(Obstacle::InUse { pid: process.pid });
        }
        if share.unknown_percent.is_none() && !self.trusts_visible_load {
            return Some(Obstacle::UnknownLoad);
        }
        if device.details.as_ref().is_some_and(|details| details.health.lacks_processes) {
            return Some(Obstacle::UnknownProcesses);
        }
        None
    }

    fn memory_shortage(&self, device: &Device) -> Option<Obstacle> {
        let needed_bytes = match self.free_bytes {
            Some(bytes) => bytes,
            // Such a GPU's own memory is a small reserve, which is meant to be full.
            None if device.integrated => return None,
            None => device.sensors.memory_total_bytes? / 100 * LEAST_FREE_PERCENT,
        };
        match device.memory_free_bytes() {
            Some(free_bytes) if free_bytes >= needed_bytes => None,
            Some(free_bytes) => Some(Obstacle::TooLittleMemory { free_bytes }),
            None => Some(Obstacle::UnknownMemory),
        }
    }

    /// A job that has just started holds little memory and causes no load while it reads its data.
    fn process_in_the_way<'a>(
        &self,
        device: &Device,
        snapshot: &'a Snapshot,
    ) -> Option<&'a Process> {
        let mut processes = snapshot.processes.iter().filter(|process| process.device == device.id);
        if device.compute_mode() == Some(ComputeMode::Exclusive) {
            return processes.find(|process| process.computes());
        }
        if self.free_bytes.is_some() {
            return None;
        }
        // A compositor or a browser may compute too, but it also draws.
        processes.find(|process| {
            process.computes()
                && process.kind != Some(Kind::Both)
                && self.mine.includes(process) != Some(true)
        })
    }
}

impl Device {
    /// The bytes of its own memory that a new job could get.
    pub(crate) fn memory_free_bytes(&self) -> Option<u64> {
        self.memory_for_jobs_bytes()?.checked_sub(self.sensors.memory_used_bytes?)
    }

    /// All of its own memory, without what the driver keeps.
    fn memory_for_jobs_bytes(&self) -> Option<u64> {
        let reserved = self.details.as_ref().and_then(|details| details.reserved_bytes);
        self.sensors.memory_total_bytes?.checked_sub(reserved.unwrap_or(0))
    }

    /// Why it can take no job, whoever else uses it.
    pub(crate) fn defect(&self) -> Option<Obstacle> {
        if let Some(failure) = self.troubles().into_iter().find(|trouble| trouble.is_failure()) {
            return Some(Obstacle::Failure(failure));
        }
        if self.compute_mode() == Some(ComputeMode::Prohibited) {
            return Some(Obstacle::Prohibited);
        }
        if !self.sensors.instances.is_empty() {
            return Some(Obstacle::Split);
        }
        None
    }

    /// Whether it is asleep, or is being left alone to fall asleep.
    pub(crate) fn is_resting(&self) -> bool {
        matches!(self.state, State::Dozing | State::Suspended)
    }

    fn compute_mode(&self) -> Option<ComputeMode> {
        self.details.as_ref()?.health.compute_mode
    }
}

impl Process {
    /// Whether it is alive, and has a context for computing.
    pub(crate) fn computes(&self) -> bool {
        !self.exited && matches!(self.kind, Some(Kind::Compute | Kind::Both | Kind::Mps))
    }
}
