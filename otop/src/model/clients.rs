//! A device's DRM clients. Each counts once, however many descriptors and
//! processes share it, and goes to the process that uses it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::counters::{Busy, Counters};
use super::{Interval, Records};
use crate::drivers::Driver;
use crate::sample::{ClientInfo, ClientReading, Freshness, ProcessId, Region, Text};

/// Programs that keep a copy of the descriptors which they open for others.
const BROKERS: [&str; 5] = ["systemd", "systemd-logind", "elogind", "elogind-daemon", "seatd"];
/// How the names of a card's own memory regions begin.
const OWN_REGIONS: [&str; 2] = ["vram", "local"];
/// How long a client that is gone is remembered, in case its last totals still come.
const LAST_TOTALS_WITHIN_NS: u64 = 60_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ClientKey {
    Id(u64),
    /// Without an id, sharing cannot be seen.
    Descriptor(ProcessId, u32),
}

#[derive(Default)]
struct Client {
    owner: Option<ProcessId>,
    counters: Counters,
    /// For how long it has not been listed.
    gone_ns: u64,
}

#[derive(Default)]
pub struct Clients {
    clients: BTreeMap<ClientKey, Client>,
}

/// What the clients of one device add up to.
#[derive(Default)]
pub struct ClientTotals {
    pub owners: BTreeMap<ProcessId, Owned>,
    pub holders: BTreeSet<ProcessId>,
    /// Every engine that fdinfo lists, and how many of it the device has.
    pub capacities: BTreeMap<Text, u64>,
}

#[derive(Default)]
pub struct Owned {
    pub memory_bytes: Option<u64>,
    /// `memory_bytes` has only half of some buffers, because other clients hold them too.
    pub shares_memory: bool,
    /// One of its clients was not read, and may have used engines that it did not list before.
    pub is_partly_unread: bool,
    /// One of its clients has never answered. That is so if it hung before otop began,
    /// and the probes then know nothing of its job either.
    pub has_never_answered: bool,
    pub regions: BTreeMap<Text, Region>,
    pub busy: Busy,
    /// All engines' time since the clients were created.
    pub lifetime_ns: Option<u64>,
}

impl Clients {
    pub fn update(
        &mut self,
        records: &Records,
        driver: &Driver,
        interval: &Interval,
    ) -> ClientTotals {
        let mut views: BTreeMap<ClientKey, Vec<&ClientReading>> = BTreeMap::new();
        for &client in &records.clients {
            let unshared = ClientKey::Descriptor(client.process, client.descriptor);
            views.entry(client.info.id.map_or(unshared, ClientKey::Id)).or_default().push(client);
        }
        let users = users_of_all_they_hold(records);
        let integrated = records.reading.is_some_and(|device| device.integrated);

        let mut totals = ClientTotals::default();
        let mut memories = Vec::new();
        let mut known = std::mem::take(&mut self.clients);
        for (key, mut views) in views {
            let mut client = known.remove(&key).unwrap_or_default();
            let last_totals = views.iter().copied().find(|view| view.closed);
            views.retain(|view| !view.closed);
            if let Some(view) = client.choose_view(&views, &users, interval) {
                // What it did while it was not listed belongs to no interval.
                if std::mem::take(&mut client.gone_ns) > 0 {
                    client.counters = Counters::default();
                }
                client.owner = Some(view.process);
                totals.holders.extend(views.iter().map(|view| view.process));
                totals.add(view, client.counters.advance(view, interval.length_ns));
                memories.push((view.process, Memory::of(&view.info, integrated)));
            }
            if let Some(last) = last_totals {
                totals.add_last(&mut client, last, interval);
            }
            self.clients.insert(key, client);
        }
        if driver.reports_closed_clients {
            self.remember(known, interval);
        }
        totals.add_memory(&memories);
        totals
    }

    fn remember(&mut self, gone: BTreeMap<ClientKey, Client>, interval: &Interval) {
        for (key, mut client) in gone {
            client.gone_ns = client.gone_ns.saturating_add(interval.length_ns.unwrap_or(1));
            if client.gone_ns < LAST_TOTALS_WITHIN_NS {
                self.clients.insert(key, client);
            }
        }
    }
}

impl Client {
    /// Picks the view of the process that the client is put down to.
    fn choose_view<'a>(
        &self,
        views: &[&'a ClientReading],
        users: &BTreeSet<ProcessId>,
        interval: &Interval,
    ) -> Option<&'a ClientReading> {
        let claim = |view: &&ClientReading| {
            let id = view.process;
            let name = interval.processes.get(&id).and_then(|process| process.name.as_deref());
            let is_broker = id.pid == 1 || name.is_some_and(|name| BROKERS.contains(&name));
            // Failing all else the oldest: the others inherited it.
            (is_broker, !users.contains(&id), self.owner != Some(id), id.start, id.pid)
        };
        views.iter().copied().min_by_key(claim)
    }
}

/// The processes that called into as many files as they hold. One that has an
/// inherited client beside its own is not among them.
fn users_of_all_they_hold(records: &Records) -> BTreeSet<ProcessId> {
    let mut unused: HashMap<ProcessId, i64> = HashMap::new();
    for calls in &records.calls {
        *unused.entry(calls.process).or_default() -= 1;
    }
    for client in records.clients.iter().filter(|client| !client.closed) {
        unused.entry(client.process).and_modify(|files| *files += 1);
    }
    unused.into_iter().filter(|&(_, files)| files <= 0).map(|(process, _)| process).collect()
}

impl ClientTotals {
    fn add(&mut self, client: &ClientReading, busy: Busy) {
        let owned = self.add_time(client.process, &client.info, busy);
        if client.freshness == Freshness::Stale {
            owned.is_partly_unread = true;
            owned.has_never_answered |= client.info.read_ns == 0;
        }
        for (name, region) in &client.info.memory {
            let total = owned.regions.entry(name.clone()).or_default();
            add(&mut total.total_bytes, region.total_bytes);
            add(&mut total.resident_bytes, region.resident_bytes);
            add(&mut total.shared_bytes, region.shared_bytes);
            add(&mut total.active_bytes, region.active_bytes);
            add(&mut total.purgeable_bytes, region.purgeable_bytes);
        }
        client.info.engines.values().for_each(|engine| add(&mut owned.lifetime_ns, engine.busy_ns));
    }

    /// Adds what a client did between its last fdinfo and its end.
    fn add_last(&mut self, client: &mut Client, last: &ClientReading, interval: &Interval) {
        // This marks it as gone, so its counters start afresh if the id is listed again.
        client.gone_ns = client.gone_ns.max(1);
        let busy = client.counters.advance(last, interval.length_ns);
        if busy.values().any(|&busy_ns| busy_ns != Some(0)) {
            self.add_time(client.owner.unwrap_or(last.process), &last.info, busy);
        }
    }

    fn add_time(&mut self, process: ProcessId, info: &ClientInfo, busy: Busy) -> &mut Owned {
        for (name, engine) in &info.engines {
            let capacity = self.capacities.entry(name.clone()).or_insert(1);
            *capacity = engine.capacity.unwrap_or(1).max(*capacity);
        }
        let owned = self.owners.entry(process).or_default();
        for (name, busy_ns) in busy {
            let total = owned.busy.entry(name).or_insert(Some(0));
            *total = total.zip(busy_ns).map(|(total, more)| total.saturating_add(more));
        }
        owned
    }

    /// fdinfo counts a shared buffer in full for each holder, and does not say who those are.
    /// Most have two, a program and its compositor, so each gets half. A client cannot share
    /// more with the others than they share at all, and it keeps the rest in full.
    fn add_memory(&mut self, clients: &[(ProcessId, Option<Memory>)]) {
        let known = || clients.iter().filter_map(|&(process, memory)| Some((process, memory?)));
        let all_shared_bytes =
            known().fold(0, |sum: u64, (_, memory)| sum.saturating_add(memory.shared_bytes));
        for (process, memory) in known() {
            let with_others_bytes = memory.shared_bytes.min(all_shared_bytes - memory.shared_bytes);
            let owned = self.owners.entry(process).or_default();
            add(&mut owned.memory_bytes, Some(memory.resident_bytes - with_others_bytes / 2));
            owned.shares_memory |= with_others_bytes > 0;
        }
    }
}

/// The sum of what is known.
pub fn add(total: &mut Option<u64>, more: Option<u64>) {
    *total = [*total, more].into_iter().flatten().reduce(u64::saturating_add);
}

/// What a client has in the device's own memory.
#[derive(Clone, Copy)]
struct Memory {
    resident_bytes: u64,
    /// The part of that which other clients may hold too.
    shared_bytes: u64,
}

impl Memory {
    fn of(info: &ClientInfo, integrated: bool) -> Option<Self> {
        let is_own = |name: &str| OWN_REGIONS.iter().any(|start| name.starts_with(start));
        let all_count = integrated || !info.memory.keys().any(|name| is_own(name));
        let mut resident_bytes = None;
        let mut shared_bytes: u64 = 0;
        for (_, region) in info.memory.iter().filter(|(name, _)| all_count || is_own(name)) {
            add(&mut resident_bytes, region.resident_bytes);
            // The shared size includes buffers that are not resident.
            let shared = region.shared_bytes.min(region.resident_bytes);
            shared_bytes = shared_bytes.saturating_add(shared.unwrap_or(0));
        }
        Some(Self { resident_bytes: resident_bytes?, shared_bytes })
    }
}
