//! A device's DRM clients, as fdinfo shows them.
//!
//! Each client counts once, however many descriptors and processes share it, and it goes to
//! the process that uses it.

mod counters;
mod totals;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use counters::Counters;
pub use totals::ClientTotals;
use totals::Memory;

use super::{Interval, Records};
use crate::drivers::Driver;
use crate::sample::{ClientReading, ProcessId};

/// Programs that keep a copy of the descriptors which they open for others.
const BROKERS: [&str; 5] = ["systemd", "systemd-logind", "elogind", "elogind-daemon", "seatd"];
/// Whatever its name, init is such a program too.
const INIT_PID: u32 = 1;
/// How long a client that is gone is remembered, in case its last totals still come.
const LAST_TOTALS_WITHIN_NS: u64 = 60_000_000_000;

#[derive(Default)]
pub struct DeviceClients {
    clients: BTreeMap<ClientIdentity, Client>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ClientIdentity {
    Id(u64),
    /// Without an id nothing shows that a client is shared, so each descriptor counts as one.
    Descriptor(ProcessId, u32),
}

#[derive(Default)]
struct Client {
    owner: Option<ProcessId>,
    counters: Counters,
    /// For how long it has been closed or unlisted. `None` while it is open.
    gone_ns: Option<u64>,
}

/// What a sample has of one client.
#[derive(Default)]
struct ClientReadings<'a> {
    /// One reading for each descriptor that refers to it.
    open: Vec<&'a ClientReading>,
    /// Its last totals, if it was closed.
    last: Option<&'a ClientReading>,
}

impl DeviceClients {
    /// Returns what the clients did in the interval.
    pub fn update(
        &mut self,
        records: &Records,
        driver: &Driver,
        interval: &Interval,
    ) -> ClientTotals {
        let users = users_of_all_they_hold(records);
        let mut totals = ClientTotals::default();
        let mut memories = Vec::new();
        let mut unlisted = std::mem::take(&mut self.clients);
        for (key, readings) in group_by_client(records) {
            let mut client = unlisted.remove(&key).unwrap_or_default();
            totals.holders.extend(readings.open.iter().map(|reading| reading.process));
            if let Some(reading) = client.owners_reading(&readings.open, &users, interval) {
                client.advance(reading, &mut totals, interval);
                memories.extend(Memory::of(reading, records.reading));
            }
            if let Some(last) = readings.last {
                client.close(last, &mut totals, interval);
            }
            self.clients.insert(key, client);
        }
        if driver.reports_closed_clients {
            self.await_last_totals(unlisted, interval);
        }
        totals.add_memory(&memories);
        totals
    }

    /// Keeps the clients that are no longer listed for a while.
    fn await_last_totals(
        &mut self,
        unlisted: BTreeMap<ClientIdentity, Client>,
        interval: &Interval,
    ) {
        for (key, mut client) in unlisted {
            let length_ns = interval.length_ns.unwrap_or(0);
            let gone_ns = client.gone_ns.unwrap_or(0).saturating_add(length_ns);
            if gone_ns < LAST_TOTALS_WITHIN_NS {
                client.gone_ns = Some(gone_ns);
                self.clients.insert(key, client);
            }
        }
    }
}

fn group_by_client<'a>(records: &Records<'a>) -> BTreeMap<ClientIdentity, ClientReadings<'a>> {
    let mut clients: BTreeMap<ClientIdentity, ClientReadings> = BTreeMap::new();
    for &reading in &records.clients {
        let key = match reading.info.id {
            Some(id) => ClientIdentity::Id(id),
            None => ClientIdentity::Descriptor(reading.process, reading.descriptor),
        };
        let readings = clients.entry(key).or_default();
        if reading.closed {
            readings.last.get_or_insert(reading);
        } else {
            readings.open.push(reading);
        }
    }
    clients
}

/// The processes that called into as many files as they hold, and so must have used them all.
/// One that has an inherited client beside its own is not among them.
fn users_of_all_they_hold(records: &Records) -> BTreeSet<ProcessId> {
    #[derive(Default)]
    struct Files {
        called: usize,
        held: usize,
    }

    let mut callers: HashMap<ProcessId, Files> = HashMap::new();
    for calls in &records.calls {
        callers.entry(calls.process).or_default().called += 1;
    }
    for client in records.clients.iter().filter(|client| !client.closed) {
        if let Some(files) = callers.get_mut(&client.process) {
            files.held += 1;
        }
    }
    callers.retain(|_, files| files.called >= files.held);
    callers.into_keys().collect()
}

/// What speaks against a process being a shared client's owner. The fields are compared from
/// the top, and the process with the least against it gets the client.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Objections {
    is_broker: bool,
    is_no_known_user: bool,
    is_not_owner_yet: bool,
    /// If nothing else decides, the oldest process wins, since the others inherited the client.
    start: u64,
    pid: u32,
}

impl Client {
    /// Picks the reading of the process that the client is put down to.
    fn owners_reading<'a>(
        &self,
        readings: &[&'a ClientReading],
        users: &BTreeSet<ProcessId>,
        interval: &Interval,
    ) -> Option<&'a ClientReading> {
        readings.iter().copied().min_by_key(|reading| {
            let id = reading.process;
            Objections {
                is_broker: is_broker(id, interval),
                is_no_known_user: !users.contains(&id),
                is_not_owner_yet: self.owner != Some(id),
                start: id.start,
                pid: id.pid,
            }
        })
    }

    /// Adds what the client did since its previous reading.
    fn advance(&mut self, reading: &ClientReading, totals: &mut ClientTotals, interval: &Interval) {
        // What it did while it was not listed belongs to no interval.
        if self.gone_ns.take().is_some() {
            self.counters = Counters::default();
        }
        self.owner = Some(reading.process);
        totals.add_open_client(reading, self.counters.advance(reading, interval.length_ns));
    }

    /// Adds what the client did between its previous reading and its end.
    fn close(&mut self, last: &ClientReading, totals: &mut ClientTotals, interval: &Interval) {
        // Its counters start afresh if the id is listed again.
        self.gone_ns.get_or_insert(0);
        let times = self.counters.advance(last, interval.length_ns);
        let was_idle = times.values().all(|&busy_ns| busy_ns == Some(0));
        if !was_idle {
            totals.add_times(self.owner.unwrap_or(last.process), &last.info, times);
        }
    }
}

fn is_broker(id: ProcessId, interval: &Interval) -> bool {
    let name = interval.processes.get(&id).and_then(|process| process.name.as_deref());
    id.pid == INIT_PID || name.is_some_and(|name| BROKERS.contains(&name))
}
