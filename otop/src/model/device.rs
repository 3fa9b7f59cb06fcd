//! One device and its processes, from one interval's records.

use std::collections::{BTreeMap, BTreeSet};

use super::clients::{ClientTotals, Clients, add};
use super::drivers::DriverNames;
use super::engines::{self, EngineView, KnownEngines, busiest};
use super::load_sensor::LoadSensor;
use super::power::EnergyMeter;
use super::rings::RingTotals;
use super::{Device, Interval, Jobs, Load, Process, Records, Source, contexts, host};
use crate::drivers::{self, Driver, Scheduling};
use crate::sample::{Ages, DeviceReading, Kind, ProcessId, State, Text};

#[derive(Default)]
pub struct DeviceModel {
    driver: Option<Text>,
    clients: Clients,
    engines: KnownEngines,
    uses_scheduler: bool,
    energy: EnergyMeter,
    load_sensor: LoadSensor,
    /// The living processes of the previous snapshot.
    listed: BTreeMap<ProcessId, Total>,
}

/// A process's GPU time so far.
#[derive(Clone, Copy, Default)]
struct Total {
    busy_ns: Option<u64>,
    is_estimate: bool,
    /// What it has yielded to other rings, which its clients' own counters include.
    yielded_ns: u64,
    joules: Option<f64>,
    kind: Option<Kind>,
}

impl Total {
    fn advance(mut self, row: &Process, lifetime_ns: Option<u64>, yielded_ns: u64) -> Self {
        self.yielded_ns = self.yielded_ns.saturating_add(yielded_ns);
        let lifetime_ns = lifetime_ns.map(|ns| ns.saturating_sub(self.yielded_ns));
        let loads = row.engines.values().map(|engine| engine.load);
        // Seeing no work says nothing of its past.
        for Load { busy_ns, source, sampled, .. } in loads.filter(|load| load.busy_ns > Some(0)) {
            add(&mut self.busy_ns, busy_ns);
            self.is_estimate |= sampled || source == Some(Source::Estimate);
        }
        let used = row.engines.iter().filter(|(_, engine)| engine.load.busy_ns > Some(0));
        for kind in used.filter_map(|(name, _)| drivers::kind_of(name)) {
            self.kind =
                Some(if self.kind.is_none_or(|known| known == kind) { kind } else { Kind::Both });
        }
        Self { busy_ns: self.busy_ns.max(lifetime_ns), ..self }
    }
}

impl DeviceModel {
    pub fn update(
        &mut self,
        id: &Text,
        records: &Records,
        interval: &Interval,
    ) -> (Device, Vec<Process>) {
        let mut driver_names = DriverNames::of(records);
        // The driver gives its own name only while it has clients.
        driver_names.own = driver_names.own.or(self.driver.take());
        self.driver = driver_names.certain();
        let driver = driver_names.driver();
        let clients = self.clients.update(records, driver, interval);
        let rings = RingTotals::new(records, driver, interval.coverage);
        self.engines.learn(&rings, &clients);
        self.uses_scheduler |= !records.rings.is_empty() || driver.always_uses_scheduler();

        let scheduled = self.uses_scheduler
            && driver.is_watched(interval.coverage)
            && driver.scheduling != Scheduling::Bypassed;
        let has_requests = driver.traces_requests && interval.coverage.requests;
        let submits = (!scheduled && !has_requests)
            .then(|| submit_calls(records, driver, interval))
            .flatten();
        let active = rings.jobs.keys().chain(submits.iter().flat_map(BTreeMap::keys));
        let contexts: BTreeMap<_, _> =
            records.contexts.iter().map(|context| (context.process, *context)).collect();
        let mut cpu_waits: BTreeMap<ProcessId, Option<u64>> = BTreeMap::new();
        records.visits.iter().for_each(|visit| {
            add(cpu_waits.entry(visit.process).or_default(), Some(visit.cpu_wait_ns))
        });
        let listed = self.choose_rows(
            active.chain(contexts.keys()).chain(cpu_waits.keys()),
            &clients,
            interval,
        );
        let totals = std::mem::take(&mut self.listed);

        let engines = self.engines.views(driver, records.reading, &rings, &clients, interval);
        let is_awake = records.reading.is_none_or(|reading| reading.state != State::Suspended);
        let row = |process: ProcessId| {
            let mut row = process_row(process, id, &engines, interval);
            let owned = clients.owners.get(&process);
            if let Some(owned) = owned {
                row.memory_bytes = owned.memory_bytes;
                row.memory_is_estimate = owned.shares_memory;
                row.memory_regions = owned.regions.clone();
                if owned.has_never_answered && is_awake {
                    as_lower_bound(&mut row.busy_percent, &mut row.source);
                }
            }
            if let Some(context) = contexts.get(&process) {
                contexts::add_to_process(&mut row, context, interval.length_ns);
            }
            add_untimed_jobs(&mut row, &rings, driver, interval);
            row.cpu_wait_ns =
                has_requests.then(|| cpu_waits.get(&process).copied().flatten().unwrap_or(0));
            let total = totals.get(&process).copied().unwrap_or_default();
            let yielded_ns = rings.yielded_ns.get(&process).copied().unwrap_or(0);
            let total = total.advance(&row, owned.and_then(|owned| owned.lifetime_ns), yielded_ns);
            // ROCm's share of it is not known.
            row.total_busy_ns = total.busy_ns.filter(|_| row.queues <= Some(0));
            (row.total_is_estimate, row.estimated_joules) = (total.is_estimate, total.joules);
            row.kind = row.kind.or(total.kind);
            row.executing_ns = rings.executing_ns.get(&process).copied().unwrap_or(0);
            self.listed.extend((!row.exited).then_some((process, total)));
            if scheduled || has_requests {
                row.jobs = engines::jobs(rings.jobs.get(&process), interval);
                row.jobs_source = row.jobs.jobs.map(|_| Source::Ebpf);
            } else if let Some(submits) = &submits {
                let jobs = Some(submits.get(&process).copied().unwrap_or(0));
                row.jobs = Jobs { jobs, ..Jobs::default() };
                row.jobs_source = Some(Source::Estimate);
            }
            row
        };
        let mut rows: Vec<Process> = listed.into_iter().map(row).collect();

        let unlisted = DeviceReading { id: id.clone(), ..DeviceReading::default() };
        let reading = records.reading.unwrap_or(&unlisted);
        let mut device = device_row(reading, &engines, &rows);
        if is_awake && clients.owners.values().any(|owned| owned.has_never_answered) {
            as_lower_bound(&mut device.busy_percent, &mut device.source);
        }
        contexts::add_to_device(
            &mut device,
            reading,
            &mut self.load_sensor,
            &rows,
            interval.length_ns,
        );
        device.driver = self.driver.clone();
        device.driver_names = driver_names;
        let mean_watts = self.energy.watts(reading);
        device.sensors.power_watts = device.sensors.power_watts.or(mean_watts);
        if scheduled {
            let oldest = |age: fn(&Ages) -> u64| {
                records.rings.iter().map(|ring| age(&ring.ages)).max().or(Some(0))
            };
            device.oldest_job_ns = oldest(|ages| ages.oldest_ns);
            device.executing_ns = oldest(|ages| ages.executing_ns)
                .filter(|_| driver.scheduling == Scheduling::InOrder);
        }
        for (_, name) in rings.untimed.keys().filter(|_| driver.scheduling == Scheduling::InOrder) {
            device.engines.insert(name.clone(), Default::default());
            if device.source != Some(Source::Sysfs) {
                device.busy_percent =
                    device.busy_percent.filter(|&percent| percent > 0.0).or(reading.load_percent);
                device.source = device.busy_percent.map(|_| Source::Estimate);
            }
        }
        self.share_energy(&device, &mut rows, interval);
        (device, rows)
    }

    fn share_energy(
        &mut self,
        device: &Device,
        rows: &mut [Process],
        interval: &Interval,
    ) -> Option<()> {
        let (watts, seconds) = (device.sensors.power_watts?, interval.length_ns? as f64 / 1e9);
        // NVML's samples of the processes can add up to more than the device's.
        let whole_ns = rows
            .iter()
            .filter_map(Process::engine_time_ns)
            .fold(0, u64::saturating_add)
            .max(device.engine_time_ns()?)
            .saturating_add(device.unseen_ns(interval.length_ns?))
            .max(1);
        let thousandths = |value: f64| (value * 1e3).round() / 1e3;
        for row in rows {
            let Some(own_ns) = row.engine_time_ns() else { continue };
            let own_watts = watts * own_ns as f64 / whole_ns as f64;
            row.estimated_watts = Some(thousandths(own_watts));
            row.estimated_joules =
                Some(thousandths(row.estimated_joules.unwrap_or(0.0) + own_watts * seconds));
            self.listed.entry(row.id).and_modify(|total| total.joules = row.estimated_joules);
        }
        Some(())
    }

    /// A process has a row if it owns a client or did work, and keeps it for as
    /// long as it holds a client, and once more when it ends.
    fn choose_rows<'a>(
        &self,
        active: impl Iterator<Item = &'a ProcessId>,
        clients: &'a ClientTotals,
        interval: &Interval,
    ) -> BTreeSet<ProcessId> {
        let exited =
            |id: &ProcessId| interval.processes.get(id).is_some_and(|process| process.exited);
        let kept = self.listed.keys().filter(|id| clients.holders.contains(id) || exited(id));
        active.chain(clients.owners.keys()).copied().chain(kept.copied()).collect()
    }
}

/// For a load that leaves some work out. It is an estimate, and a 0 says nothing at all.
fn as_lower_bound(busy_percent: &mut Option<f64>, source: &mut Option<Source>) {
    *busy_percent = busy_percent.filter(|&percent| percent > 0.0);
    *source = busy_percent.map(|_| Source::Estimate);
}

fn add_untimed_jobs(row: &mut Process, rings: &RingTotals, driver: &Driver, interval: &Interval) {
    let id = row.id;
    for ((_, name), totals) in
        rings.untimed.range((id, Text::default())..).take_while(|((owner, _), _)| *owner == id)
    {
        let engine = row.engines.entry(name.clone()).or_default();
        engine.jobs = engines::jobs(Some(totals), interval);
        if driver.scheduling == Scheduling::InOrder {
            // Neither the scheduler nor fdinfo sees a user queue's time.
            engine.load = Load::default();
            as_lower_bound(&mut row.busy_percent, &mut row.source);
        }
    }
}

/// Calls of the driver's submit ioctls by process, where they can be counted.
fn submit_calls(
    records: &Records,
    driver: &Driver,
    interval: &Interval,
) -> Option<BTreeMap<ProcessId, u64>> {
    interval.length_ns.filter(|_| interval.coverage.calls && !driver.submit_ioctls.is_empty())?;
    let mut submits = BTreeMap::new();
    for calls in &records.calls {
        for &(_, count) in calls.counts.iter().filter(|(nr, _)| driver.submit_ioctls.contains(nr)) {
            *submits.entry(calls.process).or_default() += u64::from(count);
        }
    }
    Some(submits)
}

fn process_row(
    id: ProcessId,
    device: &Text,
    engines: &[EngineView],
    interval: &Interval,
) -> Process {
    let engines: BTreeMap<_, _> =
        engines.iter().map(|engine| (engine.name.clone(), engine.of_process(id))).collect();
    let load = busiest(engines.values().map(|engine| engine.load));
    let row = Process {
        id,
        pid: id.pid,
        host_pid: id.outside,
        name: (id == ProcessId::KERNEL).then(|| ProcessId::KERNEL_NAME.into()),
        device: device.clone(),
        busy_percent: load.busy_percent,
        source: load.source,
        engines,
        ..Process::default()
    };
    match interval.processes.get(&id) {
        Some(process) => host::identify(row, process, interval),
        None => row,
    }
}

fn device_row(reading: &DeviceReading, engines: &[EngineView], rows: &[Process]) -> Device {
    let total = |engine: &EngineView| {
        let shares = rows.iter().filter_map(|row| row.engines.get(engine.name)?.load.busy_ns);
        (engine.name.clone(), engine.of_device(shares.fold(0, u64::saturating_add)))
    };
    let engines: BTreeMap<_, _> = engines.iter().map(total).collect();
    let load = busiest(engines.values().map(|engine| engine.load));
    let unowned = engines.values().filter_map(|engine| {
        let share = engine.unattributed_ns? as f64 / engine.load.busy_ns?.max(1) as f64;
        Some(share * engine.load.busy_percent?)
    });
    Device {
        id: reading.id.clone(),
        name: reading.name.clone(),
        state: reading.state,
        integrated: reading.integrated,
        load_percent: reading.load_percent,
        busy_percent: load.busy_percent,
        source: load.source,
        unattributed_percent: unowned.reduce(f64::max),
        sensors: reading.sensors.clone(),
        engines,
        ..Device::default()
    }
}
