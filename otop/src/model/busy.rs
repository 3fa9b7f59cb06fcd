//! How much of a device's load is somebody else's.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Device, Process, Snapshot, Source};
use crate::drivers::uses_shaders;
use crate::sample::{State, Text};

/// Whose work does not count. One match is enough.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Mine {
    /// With their descendants.
    pub pids: Vec<u32>,
    pub uids: Vec<u32>,
    /// Paths such as `/system.slice/backup.service`, with all below them.
    pub cgroups: Vec<String>,
    /// Count copy and video engines too.
    pub all_engines: bool,
}

/// Each figure is that of the engine on which it is highest.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Share {
    pub id: Text,
    pub mine_percent: Option<f64>,
    pub others_percent: Option<f64>,
    /// Load that no process explains. `None` if there may be some, and nothing measures it.
    pub unknown_percent: Option<f64>,
    /// Others' and unknown together. A lower bound while `unknown_percent` is `None`.
    pub busy_percent: Option<f64>,
}

impl Share {
    /// Never true while some of the load may be hidden.
    pub fn is_below(&self, percent: f64) -> bool {
        self.unknown_percent.is_some() && self.busy_percent.is_some_and(|busy| busy < percent)
    }
}

impl Mine {
    pub fn this_process() -> Self {
        Self { pids: vec![std::process::id()], ..Self::default() }
    }

    /// `None` if it ended before its cgroup could be read.
    pub fn includes(&self, process: &Process) -> Option<bool> {
        let mut family = std::iter::once(&process.pid).chain(&process.lineage.ancestors);
        if (!process.host_pid && family.any(|pid| self.pids.contains(pid)))
            || process.uid.is_some_and(|uid| self.uids.contains(&uid))
        {
            return Some(true);
        }
        if self.cgroups.is_empty() || process.pid == 0 {
            return Some(false);
        }
        let own = std::path::Path::new(process.identity.cgroup.as_ref()?);
        Some(self.cgroups.iter().any(|cgroup| own.starts_with(cgroup)))
    }

    pub fn shares(&self, snapshot: &Snapshot) -> Vec<Share> {
        snapshot.devices.iter().map(|device| self.share(device, snapshot)).collect()
    }

    fn share(&self, device: &Device, snapshot: &Snapshot) -> Share {
        let counts = |engine: &Text| self.all_engines || uses_shaders(engine);
        let rows = || snapshot.processes.iter().filter(|process| process.device == device.id);
        // Mine, others and unknown, by engine.
        let mut engines: BTreeMap<&Text, [f64; 3]> = BTreeMap::new();
        let mut is_exact = false;
        for (name, engine) in device.engines.iter().filter(|(name, _)| counts(name)) {
            let Some(percent) = engine.load.busy_percent else { continue };
            let unowned = engine.unattributed_ns.unwrap_or(0) as f64
                / engine.load.busy_ns.unwrap_or(0).max(1) as f64;
            engines.insert(name, [0.0, 0.0, percent * unowned]);
            is_exact |= engine.load.source == Some(Source::Ebpf);
        }
        let mut is_blind = !(is_exact || snapshot.coverage.all_processes);
        for process in rows() {
            let class = self.includes(process).map_or(2, |is_mine| usize::from(!is_mine));
            is_blind |= process.engines.is_empty() && !is_exact;
            for (name, engine) in process.engines.iter().filter(|(name, _)| counts(name)) {
                match engine.load.busy_percent {
                    Some(percent) => engines.entry(name).or_default()[class] += percent,
                    None => is_blind |= !is_exact || process.queues > Some(0),
                }
            }
        }

        let most = |figure: fn(&[f64; 3]) -> f64| engines.values().map(figure).fold(0.0, f64::max);
        let is_asleep = device.state == State::Suspended;
        let hidden = match device.load_percent {
            _ if is_asleep => Some(0.0),
            _ if matches!(device.state, State::Stale | State::Lost) => None,
            Some(load) if is_blind || device.source == Some(Source::Sysfs) => {
                Some((load - most(|all| all.iter().sum())).max(0.0))
            }
            None if is_blind
                || device.driver.as_deref() == Some("nvidia") && device.state == State::Active =>
            {
                None
            }
            _ => Some(0.0),
        };
        let rounded = |percent: f64| (percent.min(100.0) * 10.0).round() / 10.0;
        let known =
            |percent: f64| (hidden.is_some() || !engines.is_empty()).then(|| rounded(percent));
        Share {
            id: device.id.clone(),
            mine_percent: known(most(|[mine, ..]| *mine)),
            others_percent: known(most(|[_, others, _]| *others)),
            unknown_percent: hidden.map(|hidden| rounded(hidden + most(|[.., unknown]| *unknown))),
            busy_percent: known(
                hidden.unwrap_or(0.0) + most(|[_, others, unknown]| others + unknown),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::tests::{Bench, CARD, id};
    use crate::sample::{ContextReading, Lineage};

    fn figures(bench: &mut Bench) -> [Option<f64>; 4] {
        let share = Mine { pids: vec![1], ..Mine::default() }.shares(&bench.tick()).remove(0);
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
        bench.sample.coverage = Default::default();
        assert_eq!(figures(&mut bench), [None; 4], "processes are hidden");
        let rocm = ContextReading {
            process: id(5),
            device: CARD.into(),
            queues: Some(2),
            ..Default::default()
        };
        (bench.sample.contexts, bench.sample.devices[0].load_percent) = (vec![rocm], Some(85.0));
        assert_eq!(figures(&mut bench), [0.0, 0.0, 85.0, 85.0].map(Some));
    }
}
