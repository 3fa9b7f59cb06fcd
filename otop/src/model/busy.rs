//! Splits a device's load into the caller's own and everybody else's, for `otop busy`.
//!
//! Two kinds of load have no known owner. "Unknown" load shows on an engine. "Hidden" load shows on
//! no engine, so only the device's load sensor can reveal it. A `Share` reports their sum as
//! `unknown_percent`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::{Device, Process, Snapshot, Source};
use crate::drivers::{Driver, uses_shaders};
use crate::sample::{State, Text};

/// The processes whose work is the caller's own. A process is one of them if any field names it.
///
/// The default names nobody, so that all load is somebody else's.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Mine {
    /// The ids of processes. Their descendants count too.
    pub pids: Vec<u32>,
    /// The ids of users. All their processes count.
    pub uids: Vec<u32>,
    /// Paths of cgroups, such as `/system.slice/backup.service`. The cgroups below them count too.
    pub cgroups: Vec<String>,
    /// Whether the load of copy and video engines counts too. By default only the engines that use
    /// the shaders count.
    pub all_engines: bool,
}

/// One device's load in an interval, split by who caused it.
///
/// Each figure is a percentage from 0 to 100, and is taken from the engine on which that figure is
/// highest. The figures may therefore come from different engines, and need not add up.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// The device's [`index`](Device::index).
    pub index: u32,
    /// The device's PCI address, or a platform device's name.
    pub id: Text,
    /// The load of the processes that [`Mine`] names. `None` if nothing measures the device's load.
    pub mine_percent: Option<f64>,
    /// The load of the other processes. `None` if nothing measures the device's load.
    pub others_percent: Option<f64>,
    /// The load whose owner is not known. `None` if there may be some, and nothing measures it.
    pub unknown_percent: Option<f64>,
    /// The others' load and the unknown load together. It is a lower bound while
    /// `unknown_percent` is `None`, and is itself `None` if nothing measures the device's load.
    pub busy_percent: Option<f64>,
}

impl Share {
    /// Whether `busy_percent` is certainly below `percent`. This is false if there may be load that
    /// nothing measures.
    pub fn is_below(&self, percent: f64) -> bool {
        self.unknown_percent.is_some() && self.busy_percent.is_some_and(|busy| busy < percent)
    }
}

impl Mine {
    /// Whether a process is one of the caller's own. `None` if the answer depends on the process's
    /// cgroup and that is not known, as when the process ended before otop could read it.
    pub fn includes(&self, process: &Process) -> Option<bool> {
        if self.names_family_of(process) || process.uid.is_some_and(|uid| self.uids.contains(&uid))
        {
            return Some(true);
        }
        if self.cgroups.is_empty() || process.is_kernel() {
            return Some(false);
        }
        let its_cgroup = Path::new(process.identity.cgroup.as_ref()?);
        Some(self.cgroups.iter().any(|cgroup| its_cgroup.starts_with(cgroup)))
    }

    /// Splits the load of each of a snapshot's devices, in the order of the devices.
    pub fn shares(&self, snapshot: &Snapshot) -> Vec<Share> {
        snapshot.devices.iter().map(|device| self.share(device, snapshot)).collect()
    }

    /// Whether `pids` has the process or one of its ancestors.
    fn names_family_of(&self, process: &Process) -> bool {
        // `pids` are numbers in otop's pid namespace, so a pid from the host must not match them.
        if process.host_pid {
            return false;
        }
        self.pids.contains(&process.pid)
            || process.lineage.ancestors.iter().any(|pid| self.pids.contains(pid))
    }

    fn counts_engine(&self, name: &str) -> bool {
        self.all_engines || uses_shaders(name)
    }

    pub(crate) fn share(&self, device: &Device, snapshot: &Snapshot) -> Share {
        let measured = self.measure(device, snapshot);
        let hidden = hidden_percent(device, &measured);
        if hidden.is_none() && measured.engines.is_empty() {
            return Share {
                index: device.index,
                id: device.id.clone(),
                mine_percent: None,
                others_percent: None,
                unknown_percent: None,
                busy_percent: None,
            };
        }
        let unknown = measured.highest(|engine| engine.unknown);
        let not_mine = measured.highest(|engine| engine.others + engine.unknown);
        Share {
            index: device.index,
            id: device.id.clone(),
            mine_percent: Some(rounded(measured.highest(|engine| engine.mine))),
            others_percent: Some(rounded(measured.highest(|engine| engine.others))),
            unknown_percent: hidden.map(|hidden| rounded(hidden + unknown)),
            busy_percent: Some(rounded(hidden.unwrap_or(0.0) + not_mine)),
        }
    }

    /// Splits the load of each engine that counts among the owners.
    fn measure<'a>(&self, device: &'a Device, snapshot: &'a Snapshot) -> MeasuredLoad<'a> {
        let mut engines = BTreeMap::new();
        // Whether the probes time an engine of this device. They see every job, even those of
        // processes that are hidden from otop in /proc.
        let mut is_traced = false;
        for (name, engine) in &device.engines {
            if self.counts_engine(name) && engine.load.busy_percent.is_some() {
                let unknown = engine.unattributed_percent().unwrap_or(0.0);
                engines.insert(name, EngineSplit { unknown, ..EngineSplit::default() });
                is_traced |= engine.load.source == Some(Source::Ebpf);
            }
        }

        let mut may_miss_work = !is_traced && !snapshot.coverage.all_processes;
        for process in snapshot.processes.iter().filter(|process| process.device == device.id) {
            let is_mine = self.includes(process);
            may_miss_work |= !is_traced && process.engines.is_empty();
            for (name, engine) in &process.engines {
                if !self.counts_engine(name) {
                    continue;
                }
                let Some(percent) = engine.load.busy_percent else {
                    // Not even the probes see the work of ROCm's queues.
                    may_miss_work |= !is_traced || process.has_rocm_queues();
                    continue;
                };
                let split = engines.entry(name).or_default();
                match is_mine {
                    Some(true) => split.mine += percent,
                    Some(false) => split.others += percent,
                    None => split.unknown += percent,
                }
            }
        }
        MeasuredLoad { engines, may_miss_work }
    }
}

/// The load that shows on a device's engines.
struct MeasuredLoad<'a> {
    engines: BTreeMap<&'a Text, EngineSplit>,
    /// Some process's work may be in none of the figures.
    may_miss_work: bool,
}

/// One engine's load in percent, split by who caused it.
#[derive(Default)]
struct EngineSplit {
    mine: f64,
    others: f64,
    unknown: f64,
}

impl MeasuredLoad<'_> {
    /// A figure on the engine where it is highest, or 0 without engines.
    fn highest(&self, figure: impl Fn(&EngineSplit) -> f64) -> f64 {
        self.engines.values().map(figure).fold(0.0, f64::max)
    }
}

/// The load that shows on none of the engines. `None` if there may be some, and nothing
/// measures it.
fn hidden_percent(device: &Device, measured: &MeasuredLoad) -> Option<f64> {
    match device.state {
        State::Suspended => return Some(0.0),
        State::Stale | State::Lost => return None,
        State::Active | State::Dozing => {}
    }
    let Some(sensor_percent) = device.load_percent else {
        // Of work that bypasses DRM, the sensor is the only measure. Without its reading, a GPU that
        // is awake may have any load, even if it was idle when it began to doze.
        let needs_sensor = Driver::named(device.driver.as_deref()).works_outside_drm;
        return if measured.may_miss_work || needs_sensor { None } else { Some(0.0) };
    };
    let sensor_shows_more = device.source == Some(Source::Sysfs);
    if !measured.may_miss_work && !sensor_shows_more {
        return Some(0.0);
    }
    let explained = measured.highest(|engine| engine.mine + engine.others + engine.unknown);
    Some((sensor_percent - explained).max(0.0))
}

/// Limits a percentage to 100 and to one decimal.
fn rounded(percent: f64) -> f64 {
    (percent.min(100.0) * 10.0).round() / 10.0
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::tests::{Bench, CARD, id};
    use crate::sample::{ContextReading, Coverage, Lineage};

    /// The load of pid 1's family, of the others, of unknown owners, and of the last two together.
    fn figures(bench: &mut Bench) -> [Option<f64>; 4] {
        let mine = Mine { pids: vec![1], ..Mine::default() };
        let share = mine.shares(&bench.tick()).remove(0);
        [share.mine_percent, share.others_percent, share.unknown_percent, share.busy_percent]
    }

    #[test]
    fn descendants_are_mine_and_copies_do_not_count() {
        let mut bench = Bench::running("amdgpu");
        bench.process(7, "worker").lineage =
            Arc::new(Lineage { ancestors: vec![3, 1], parent_name: None });
        bench.ring(7, "gfx_0.0.0", 500, 1);
        bench.ring(8, "gfx_0.0.0", 300, 1);
        bench.ring(9, "sdma0", 900, 1);
        assert_eq!(figures(&mut bench), [50.0, 30.0, 0.0, 30.0].map(Some));
    }

    #[test]
    fn unknown_never_passes_as_idle() {
        let mut bench = Bench::running("amdgpu");
        assert_eq!(figures(&mut bench), [Some(0.0); 4], "nobody has it open");

        bench.sample.coverage = Coverage::default();
        assert_eq!(figures(&mut bench), [None; 4], "processes are hidden");

        bench.sample.contexts.push(ContextReading {
            process: id(5),
            device: CARD.into(),
            queues: Some(2),
            ..ContextReading::default()
        });
        bench.sample.devices[0].load_percent = Some(85.0);
        assert_eq!(figures(&mut bench), [0.0, 0.0, 85.0, 85.0].map(Some));
    }
}
