//! The one rule that picks a source for each engine. Sources are never added up.
//!
//! An engine whose rings the probes have seen is eBPF's, and any other is
//! fdinfo's. While a ring executes jobs of unknown owners, fdinfo stands in for
//! the processes that it can speak for.

use std::collections::{BTreeMap, BTreeSet};

use super::clients::ClientTotals;
use super::rings::{EngineTotals, RingTotals};
use super::{DeviceEngine, Engine, Interval, Jobs, Load, Source};
use crate::drivers::Driver;
use crate::sample::{JobTotals, ProcessId, Text};

/// The engines that a device is known to have. An idle one is in no record.
#[derive(Default)]
pub struct KnownEngines {
    traced: BTreeSet<Text>,
    capacities: BTreeMap<Text, u64>,
}

/// One engine in one interval.
pub struct EngineView<'a> {
    pub name: &'a Text,
    capacity: u64,
    traced: bool,
    rings: Option<&'a EngineTotals>,
    clients: &'a ClientTotals,
    interval: &'a Interval<'a>,
}

impl KnownEngines {
    pub fn learn(&mut self, rings: &RingTotals, clients: &ClientTotals) {
        self.traced.extend(rings.engines.keys().cloned());
        self.capacities.extend(clients.capacities.iter().map(|(name, &n)| (name.clone(), n)));
    }

    pub fn views<'a>(
        &'a self,
        driver: &Driver,
        rings: &'a RingTotals,
        clients: &'a ClientTotals,
        interval: &'a Interval,
    ) -> Vec<EngineView<'a>> {
        let traced = || self.traced.iter().filter(|_| interval.coverage.scheduler);
        // Rings under names of their own replace fdinfo's engines, or the same
        // work would show twice.
        let names_agree = driver.names_engines(traced().map(|name| &**name))
            || traced().all(|name| self.capacities.contains_key(name));
        let names: BTreeSet<_> =
            traced().chain(self.capacities.keys().filter(|_| names_agree)).collect();
        let view = |name| EngineView {
            name,
            capacity: self.capacities.get(name).copied().unwrap_or(1),
            traced: interval.coverage.scheduler && self.traced.contains(name),
            rings: rings.engines.get(name),
            clients,
            interval,
        };
        names.into_iter().map(view).collect()
    }
}

impl EngineView<'_> {
    pub fn of_process(&self, id: ProcessId) -> Engine {
        if !self.traced {
            return Engine {
                load: self.load(self.counted_ns(id), Source::Fdinfo),
                ..Engine::default()
            };
        }
        let share = self.rings.and_then(|rings| rings.owners.get(&id));
        let traced_ns = share.map_or(0, |share| share.busy_ns);
        let stand_in = self.counted_ns(id).filter(|_| self.unowned_ns() > 0);
        let load = match stand_in {
            Some(counted_ns) if counted_ns > traced_ns => self.load(stand_in, Source::Fdinfo),
            _ => self.load(Some(traced_ns), self.traced_source()),
        };
        Engine { load, jobs: jobs(share.map(|share| &share.jobs), self.interval) }
    }

    /// `explained_ns`: the sum over the processes.
    pub fn of_device(&self, explained_ns: u64) -> DeviceEngine {
        if self.traced {
            let busy_ns = self.rings.map_or(0, EngineTotals::busy_ns);
            let load = self.load(Some(busy_ns), self.traced_source());
            let unattributed_ns = load.busy_ns.map(|ns| ns.saturating_sub(explained_ns));
            return DeviceEngine { load, unattributed_ns };
        }
        let owners = self.clients.owners.keys();
        let unknown = owners.clone().filter(|&&id| self.counted_ns(id).is_none()).count();
        let load = match unknown {
            0 if self.interval.coverage.all_processes => {
                self.load(Some(explained_ns), Source::Fdinfo)
            }
            _ if unknown > 0 && unknown == owners.len() => Load::default(),
            // The sum of what can be seen is a lower bound.
            _ => self.load(Some(explained_ns), Source::Estimate),
        };
        DeviceEngine { load, unattributed_ns: None }
    }

    /// By fdinfo. Some drivers leave out an engine that the client has not used.
    fn counted_ns(&self, id: ProcessId) -> Option<u64> {
        self.clients.owners.get(&id)?.busy.get(self.name).copied().unwrap_or(Some(0))
    }

    fn unowned_ns(&self) -> u64 {
        self.rings.map_or(0, |rings| rings.unowned_ns)
    }

    fn traced_source(&self) -> Source {
        if self.rings.is_some_and(EngineTotals::may_overlap) {
            Source::Estimate
        } else {
            Source::Ebpf
        }
    }

    fn load(&self, busy_ns: Option<u64>, source: Source) -> Load {
        let Some((busy_ns, length_ns)) = busy_ns.zip(self.interval.length_ns) else {
            return Load::default();
        };
        let share = busy_ns as f64 / length_ns as f64 / self.capacity as f64;
        let percent = (share.min(1.0) * 1e5).round() / 1e3;
        Load {
            busy_ns: Some(busy_ns),
            busy_percent: Some(percent),
            source: Some(source),
            sampled: false,
        }
    }
}

/// For jobs that the probes watch, so that no totals means no jobs.
pub fn jobs(totals: Option<&JobTotals>, interval: &Interval) -> Jobs {
    if interval.length_ns.is_none() {
        return Jobs::default();
    }
    Jobs {
        jobs: Some(totals.map_or(0, |totals| totals.submitted)),
        finished_jobs: Some(totals.map_or(0, |totals| totals.finished)),
        // A job that bypasses the scheduler has no start.
        wait_ns: totals.map_or(Some(0), |totals| {
            (totals.finished == 0 || totals.waits != Default::default()).then_some(totals.wait_ns)
        }),
        wait_p99_ns: totals.and_then(|totals| totals.waits.percentile_ns(99)),
        latency_p50_ns: totals.and_then(|totals| totals.latency.percentile_ns(50)),
        latency_p99_ns: totals.and_then(|totals| totals.latency.percentile_ns(99)),
    }
}

/// A process's or device's one figure: engines run side by side, so never a sum.
pub fn busiest(loads: impl Iterator<Item = Load>) -> Load {
    let known = loads.filter(|load| load.busy_percent.is_some());
    let order = |a: &Load, b: &Load| {
        let percent = |load: &Load| load.busy_percent.unwrap_or(0.0);
        percent(a).total_cmp(&percent(b)).then(b.source.cmp(&a.source))
    };
    known.max_by(order).unwrap_or_default()
}
