//! The one rule that picks a source for each engine. Sources are never added up.
//!
//! An engine whose rings the probes have seen is eBPF's, and any other is
//! fdinfo's. While a ring executes jobs of unknown owners, fdinfo stands in for
//! the processes that it can speak for.
//!
//! An engine's percentages are of all its units together, and never add up to more than 100.

use std::collections::{BTreeMap, BTreeSet};

use super::clients::ClientTotals;
use super::rings::{EngineTotals, RingTotals, Unit};
use super::{DeviceEngine, Engine, Interval, Jobs, Load, Source};
use crate::drivers::Driver;
use crate::sample::{DeviceReading, JobTotals, ProcessId, Text};

/// Counters are read a moment apart, so their sum can exceed the interval by this part of it.
const READING_SKEW: f64 = 0.02;

/// The engines that a device is known to have. An idle one is in no record.
#[derive(Default)]
pub struct KnownEngines {
    /// With the units whose rings the probes have seen.
    traced: BTreeMap<Text, BTreeSet<Unit>>,
    /// fdinfo's engines, with the number of units that it states.
    capacities: BTreeMap<Text, u64>,
}

/// One engine in one interval.
pub struct EngineView<'a> {
    pub name: &'a Text,
    capacity: u64,
    traced: bool,
    /// The times of several processes may be of rings that share a unit.
    may_overlap: bool,
    /// What the processes' times add up to, over what the engine can do in the interval.
    /// It is at least 1.
    excess: f64,
    rings: Option<&'a EngineTotals>,
    clients: &'a ClientTotals,
    interval: &'a Interval<'a>,
}

impl KnownEngines {
    pub fn learn(&mut self, rings: &RingTotals, clients: &ClientTotals) {
        for (name, engine) in &rings.engines {
            self.traced.entry(name.clone()).or_default().extend(engine.units.iter().cloned());
        }
        for (name, &stated) in &clients.capacities {
            let capacity = self.capacities.entry(name.clone()).or_default();
            *capacity = stated.max(*capacity);
        }
    }

    /// No source is sure to know of every unit, so the highest count is the best.
    fn capacity(&self, name: &Text, device: Option<&DeviceReading>) -> u64 {
        let seen = self.traced.get(name).map_or(1, |units| units.len() as u64);
        let by_sysfs = device.and_then(|device| device.engine_units.get(name));
        self.capacities.get(name).into_iter().chain(by_sysfs).copied().fold(seen, u64::max)
    }

    pub fn views<'a>(
        &'a self,
        driver: &Driver,
        device: Option<&DeviceReading>,
        rings: &'a RingTotals,
        clients: &'a ClientTotals,
        interval: &'a Interval,
    ) -> Vec<EngineView<'a>> {
        let traced = || self.traced.keys().filter(|_| interval.coverage.scheduler);
        // Rings under names of their own replace fdinfo's engines, or the same
        // work would show twice.
        let names_agree = driver.names_engines(traced().map(|name| &**name))
            || traced().all(|name| self.capacities.contains_key(name));
        let names: BTreeSet<_> =
            traced().chain(self.capacities.keys().filter(|_| names_agree)).collect();
        let view = |name: &'a Text| {
            let mut view = EngineView {
                name,
                capacity: self.capacity(name, device),
                traced: interval.coverage.scheduler && self.traced.contains_key(name),
                may_overlap: false,
                excess: 1.0,
                rings: rings.engines.get(name),
                clients,
                interval,
            };
            let claims = view.claims_ns();
            let claimed_ns = claims.iter().copied().fold(0, u64::saturating_add);
            view.excess = view.share_of_engine(claimed_ns).max(1.0);
            view.may_overlap = if view.traced {
                view.rings.is_some_and(EngineTotals::may_overlap)
            } else {
                driver.has_shared_rings(name) && claims.len() > 1
            };
            view
        };
        names.into_iter().map(view).collect()
    }
}

impl EngineView<'_> {
    pub fn of_process(&self, id: ProcessId) -> Engine {
        let load = match self.measured(id) {
            Some((busy_ns, source)) => self.fitted_load(busy_ns, source),
            None => Load::default(),
        };
        if !self.traced {
            return Engine { load, ..Engine::default() };
        }
        let share = self.rings.and_then(|rings| rings.owners.get(&id));
        Engine { load, jobs: jobs(share.map(|share| &share.jobs), self.interval) }
    }

    /// `explained_ns`: the sum over the processes.
    pub fn of_device(&self, explained_ns: u64) -> DeviceEngine {
        let mut engine = DeviceEngine { capacity: Some(self.capacity), ..DeviceEngine::default() };
        if self.traced {
            // Whichever way an overlap was split, the parts add up to the true whole.
            let whole = self.rings.map(EngineTotals::whole).unwrap_or_default();
            let is_estimate = whole.is_guesswork() || self.counts_time_twice();
            let busy_ns = self.without_overlap(whole.busy_ns);
            engine.load =
                self.load(busy_ns, if is_estimate { Source::Estimate } else { Source::Ebpf });
            engine.unattributed_ns = match engine.load.busy_ns {
                Some(busy_ns) if self.unowned_ns() > 0 => {
                    Some(busy_ns.saturating_sub(explained_ns))
                }
                known => known.map(|_| 0),
            };
            return engine;
        }
        let times = Vec::from_iter(self.clients.owners.keys().map(|&id| self.counted_ns(id)));
        let unknown = times.iter().filter(|time| time.is_none()).count();
        if unknown > 0 && unknown == times.len() {
            return engine;
        }
        // The sum of what can be seen is a lower bound, and one over shared rings an upper bound.
        let sees_all = unknown == 0 && self.interval.coverage.all_processes;
        let source = if sees_all && !self.may_overlap { Source::Fdinfo } else { Source::Estimate };
        engine.load = self.load(explained_ns, source);
        engine
    }

    /// A process's time as its best source has it.
    fn measured(&self, id: ProcessId) -> Option<(u64, Source)> {
        let counted_ns = self.counted_ns(id);
        if !self.traced {
            return Some((counted_ns?, Source::Fdinfo));
        }
        let share = self.rings.and_then(|rings| rings.owners.get(&id));
        let traced_ns = share.map_or(0, |share| share.busy_ns);
        let was_split = self.rings.is_some_and(|rings| rings.was_split);
        if let Some(counted_ns) = counted_ns
            && self.unowned_ns() > 0
            && counted_ns > traced_ns
        {
            return Some((counted_ns, if was_split { Source::Estimate } else { Source::Fdinfo }));
        }
        let is_estimate =
            share.is_some_and(|share| share.is_guesswork() || (was_split && share.busy_ns > 0));
        Some((traced_ns, if is_estimate { Source::Estimate } else { Source::Ebpf }))
    }

    /// The times of the processes that have any.
    fn claims_ns(&self) -> Vec<u64> {
        let traced = self.rings.into_iter().flat_map(|rings| rings.owners.keys());
        let owners: BTreeSet<_> = traced.chain(self.clients.owners.keys()).collect();
        let times = owners.into_iter().filter_map(|&id| self.measured(id));
        times.map(|(busy_ns, _)| busy_ns).filter(|&busy_ns| busy_ns > 0).collect()
    }

    /// By fdinfo. Some drivers leave out an engine that the client has not used.
    fn counted_ns(&self, id: ProcessId) -> Option<u64> {
        let owned = self.clients.owners.get(&id)?;
        if owned.is_partly_unread {
            return None;
        }
        owned.busy.get(self.name).copied().unwrap_or(Some(0))
    }

    fn unowned_ns(&self) -> u64 {
        self.rings.map_or(0, |rings| rings.unowned.busy_ns)
    }

    /// fdinfo counts a job's time on its ring, also while another ring has the hardware.
    fn counts_time_twice(&self) -> bool {
        self.may_overlap && self.excess > 1.0 + READING_SKEW && !self.interval.keeps_overlap
    }

    /// Where nothing says how an overlap is to be split, all give up the same part.
    fn without_overlap(&self, busy_ns: u64) -> u64 {
        if self.counts_time_twice() { (busy_ns as f64 / self.excess) as u64 } else { busy_ns }
    }

    /// A time that is only reported late stays whole, so that sums over intervals are right.
    fn fitted_load(&self, busy_ns: u64, source: Source) -> Load {
        let is_cut = self.counts_time_twice() && busy_ns > 0;
        let source = if is_cut { Source::Estimate } else { source };
        let mut load = self.load(self.without_overlap(busy_ns), source);
        if load.busy_percent.is_some() {
            load.busy_percent = Some(percent(self.share_of_engine(busy_ns) / self.excess));
        }
        load
    }

    fn share_of_engine(&self, busy_ns: u64) -> f64 {
        let length_ns = self.interval.length_ns.unwrap_or(u64::MAX);
        busy_ns as f64 / length_ns as f64 / self.capacity as f64
    }

    fn load(&self, busy_ns: u64, source: Source) -> Load {
        if self.interval.length_ns.is_none() {
            return Load::default();
        }
        Load {
            busy_ns: Some(busy_ns),
            busy_percent: Some(percent(self.share_of_engine(busy_ns))),
            source: Some(source),
            sampled: false,
        }
    }
}

/// To three decimals.
fn percent(share: f64) -> f64 {
    (share.min(1.0) * 1e5).round() / 1e3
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
