//! One device and its processes, from one interval's records.

use std::collections::{BTreeMap, BTreeSet};

use super::clients::{ClientTotals, Clients};
use super::engines::{self, EngineView, KnownEngines, busiest};
use super::rings::RingTotals;
use super::{Device, Interval, Jobs, Process, Records, Source};
use crate::drivers::{Driver, Scheduling};
use crate::sample::{DeviceReading, ProcessId, Text};

/// The hardware's load is a glance and the engines' a mean, so they often
/// differ this much with nothing hidden.
const SENSOR_NOISE_PERCENT: f64 = 10.0;

#[derive(Default)]
pub struct DeviceModel {
    driver: Option<Text>,
    clients: Clients,
    engines: KnownEngines,
    uses_scheduler: bool,
    /// The living processes of the previous snapshot.
    listed: BTreeSet<ProcessId>,
}

impl DeviceModel {
    pub fn update(
        &mut self,
        id: &Text,
        records: &Records,
        interval: &Interval,
    ) -> (Device, Vec<Process>) {
        self.name_driver(records);
        let driver = Driver::named(self.driver.as_deref());
        let clients = self.clients.update(records, interval);
        let rings = RingTotals::new(&records.rings, driver, interval.coverage.marks);
        self.engines.learn(&rings, &clients);
        self.uses_scheduler |= !records.rings.is_empty() || driver.always_uses_scheduler();

        let scheduled = self.uses_scheduler
            && interval.coverage.scheduler
            && driver.scheduling != Scheduling::Bypassed;
        let submits = (!scheduled).then(|| submit_calls(records, driver, interval)).flatten();
        let active = rings.jobs.keys().chain(submits.iter().flat_map(BTreeMap::keys));
        let listed = self.choose_rows(active, &clients, interval);

        let engines = self.engines.views(driver, &rings, &clients, interval);
        let row = |process: ProcessId| {
            let mut row = process_row(process, id, &engines, interval);
            row.memory_bytes = clients.owners.get(&process).and_then(|owned| owned.memory_bytes);
            if scheduled {
                row.jobs = engines::jobs(rings.jobs.get(&process), interval);
                row.jobs_source = row.jobs.jobs.map(|_| Source::Ebpf);
            } else if let Some(submits) = &submits {
                let jobs = Some(submits.get(&process).copied().unwrap_or(0));
                row.jobs = Jobs { jobs, ..Jobs::default() };
                row.jobs_source = Some(Source::Estimate);
            }
            row
        };
        let rows: Vec<Process> = listed.into_iter().map(row).collect();

        let unlisted = DeviceReading { id: id.clone(), ..DeviceReading::default() };
        let mut device = device_row(records.reading.unwrap_or(&unlisted), &engines, &rows);
        device.driver = self.driver.clone();
        (device, rows)
    }

    /// DRM's name for the driver is better than the bus's, which is all sysfs has.
    fn name_driver(&mut self, records: &Records) {
        let by_client = records.clients.iter().find_map(|client| client.info.driver.clone());
        let by_call = || records.calls.first().map(|calls| calls.driver.clone());
        let by_bus = || records.reading?.driver.clone();
        self.driver = by_client.or_else(by_call).or(self.driver.take()).or_else(by_bus);
    }

    /// A process has a row if it owns a client or did work, and keeps it for as
    /// long as it holds a client, and once more when it ends.
    fn choose_rows<'a>(
        &mut self,
        active: impl Iterator<Item = &'a ProcessId>,
        clients: &'a ClientTotals,
        interval: &Interval,
    ) -> BTreeSet<ProcessId> {
        let exited =
            |id: &ProcessId| interval.processes.get(id).is_some_and(|process| process.exited);
        let kept = self.listed.iter().filter(|id| clients.holders.contains(id) || exited(id));
        let mut rows: BTreeSet<_> = active.chain(clients.owners.keys()).copied().collect();
        rows.extend(kept);
        self.listed = rows.iter().filter(|id| !exited(id)).copied().collect();
        rows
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
    let mut row = Process {
        id,
        pid: id.pid,
        host_pid: id.outside,
        name: (id == ProcessId::KERNEL).then(|| "[kernel]".into()),
        device: device.clone(),
        busy_percent: load.busy_percent,
        source: load.source,
        engines,
        ..Process::default()
    };
    if let Some(process) = interval.processes.get(&id) {
        row.name = process.name.clone();
        row.uid = process.uid;
        row.user = process.user.clone();
        row.exited = process.exited;
    }
    row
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
    let mut device = Device {
        id: reading.id.clone(),
        name: reading.name.clone(),
        suspended: reading.suspended,
        busy_percent: load.busy_percent,
        source: load.source,
        unattributed_percent: unowned.reduce(f64::max),
        sensors: reading.sensors.clone(),
        engines,
        ..Device::default()
    };
    // Some work, such as ROCm's, shows in no engine.
    if let Some(sensor) = reading.load_percent
        && load.busy_percent.is_none_or(|engines| sensor > engines + SENSOR_NOISE_PERCENT)
    {
        let explained =
            load.busy_percent.map(|all| all - device.unattributed_percent.unwrap_or(0.0));
        device.unattributed_percent = explained.map(|explained| sensor - explained);
        device.busy_percent = Some(sensor);
        device.source = Some(Source::Sysfs);
    }
    device
}
