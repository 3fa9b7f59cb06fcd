//! Turns one interval's records for a device into rows of a snapshot. A row is a `Device` or a
//! `Process`.
//!
//! The records are first summed up into an [`Activity`]. The rows of the processes are made from
//! the activity. The device's row comes last, because it needs the rows of the processes too.

mod activity;
mod device_row;
mod hardware_load;
mod process_row;
mod running_total;
mod streams;

use std::collections::{BTreeMap, BTreeSet};

use activity::{Activity, JobCounter};
use device_row::device_row;
use process_row::process_row;
use running_total::RunningTotal;

use super::clients::DeviceClients;
use super::drivers::DriverNames;
use super::engines::KnownEngines;
use super::load_sensor::LoadSensor;
use super::numbers::{round_to_thousandths, seconds};
use super::power::PowerMeter;
use super::rings::RingTotals;
use super::{Device, Interval, Process, Records, Source};
use crate::sample::{DeviceReading, ProcessId, Text};

/// What the model remembers of a device from one interval to the next.
#[derive(Clone, Default)]
pub struct DeviceModel {
    /// The driver's name as of the previous interval.
    driver_name: Option<Text>,
    clients: DeviceClients,
    engines: KnownEngines,
    /// The device's jobs are known to pass through the kernel's scheduler.
    uses_scheduler: bool,
    power: PowerMeter,
    load_sensor: LoadSensor,
    /// An entry for each process that was listed in the previous snapshot, and may be again.
    running_totals: BTreeMap<ProcessId, RunningTotal>,
}

impl DeviceModel {
    /// Returns the device's row and its processes' rows for an interval.
    pub fn update(
        &mut self,
        id: &Text,
        records: &Records,
        interval: &Interval,
    ) -> (Device, Vec<Process>) {
        // This stands in for the reading of a device that neither sysfs nor NVML lists.
        let unlisted = DeviceReading { id: id.clone(), ..DeviceReading::default() };
        let reading = records.reading.unwrap_or(&unlisted);
        let driver_names = self.learn_driver(records);
        let driver = driver_names.driver();
        let clients = self.clients.update(records, driver, interval);
        let rings = RingTotals::new(records, driver, interval.coverage);
        self.engines.learn(&rings, &clients);
        self.uses_scheduler |= !records.rings.is_empty() || driver.always_uses_scheduler();

        let activity = Activity {
            interval,
            reading,
            driver,
            clients: &clients,
            rings: &rings,
            engines: self.engines.views(driver, reading, &rings, &clients, interval),
            job_counter: JobCounter::choose(records, driver, interval, self.uses_scheduler),
            contexts: records.contexts.iter().map(|context| (context.process, *context)).collect(),
            cpu_waits_ns: activity::cpu_waits_ns(records),
        };

        let listed = self.processes_to_list(&activity);
        let mut previous_totals = std::mem::take(&mut self.running_totals);
        let mut rows = Vec::with_capacity(listed.len());
        for process in listed {
            let mut row = process_row(process, &activity);
            let mut total = previous_totals.remove(&process).unwrap_or_default();
            total.add(&row, &activity);
            total.show_in(&mut row);
            // A driver may report the last work of a process after its end.
            if !row.exited || activity.contexts.contains_key(&process) {
                self.running_totals.insert(process, total);
            }
            rows.push(row);
        }

        let mut device = device_row(&activity, &rows, &mut self.load_sensor);
        device.index = records.index;
        device.driver = driver_names.certain();
        device.driver_names = driver_names;
        let watts_by_counter = self.power.update(reading);
        device.sensors.power_watts = device.sensors.power_watts.or(watts_by_counter);
        self.share_power(&device, &mut rows, interval);
        (device, rows)
    }

    fn learn_driver(&mut self, records: &Records) -> DriverNames {
        let mut names = DriverNames::of(records);
        // A DRM driver's own name comes from its clients, so the name is remembered for the
        // intervals without clients.
        if names.own.is_none() {
            names.own = self.driver_name.take();
        }
        self.driver_name = names.certain();
        names
    }

    /// The processes that get a row.
    ///
    /// A process first gets a row when it owns a client or does work. It keeps the row for as long
    /// as it has a descriptor of a client, even if another process owns that client. When it ends,
    /// it is listed one more time.
    fn processes_to_list(&self, activity: &Activity) -> BTreeSet<ProcessId> {
        let mut listed = activity.users();
        for (id, total) in &self.running_totals {
            let reading = activity.interval.processes.get(id);
            let has_just_exited =
                !total.has_exited && reading.is_some_and(|process| process.exited);
            if has_just_exited || activity.clients.holders.contains(id) {
                listed.insert(*id);
            }
        }
        listed
    }

    /// Gives each process a part of the device's power, by its share of the engine time.
    fn share_power(&mut self, device: &Device, rows: &mut [Process], interval: &Interval) {
        let Some(device_watts) = device.sensors.power_watts else { return };
        let Some(device_ns) = device.engine_time_ns() else { return };
        let Some(length_ns) = interval.length_ns else { return };

        // The larger total counts, because in old recordings NVML's figures for the processes can
        // add up to more than its figure for the device.
        let rows_ns = rows.iter().filter_map(Process::engine_time_ns).fold(0, u64::saturating_add);
        let whole_ns = rows_ns.max(device_ns).saturating_add(device.unseen_ns(length_ns)).max(1);
        for row in rows {
            let Some(own_ns) = row.engine_time_ns() else { continue };
            let watts = device_watts * own_ns as f64 / whole_ns as f64;
            let joules = row.estimated_joules.unwrap_or(0.0) + watts * seconds(length_ns);
            row.estimated_watts = Some(round_to_thousandths(watts));
            row.estimated_joules = Some(round_to_thousandths(joules));
            if let Some(total) = self.running_totals.get_mut(&row.id) {
                total.joules = row.estimated_joules;
            }
        }
    }
}

/// Marks a load as an estimate because it leaves some work out. A lower bound of 0 says nothing, so
/// a load of 0 becomes unknown.
fn mark_as_lower_bound(busy_percent: &mut Option<f64>, source: &mut Option<Source>) {
    if busy_percent.is_some_and(|percent| percent > 0.0) {
        *source = Some(Source::Estimate);
    } else {
        *busy_percent = None;
        *source = None;
    }
}
