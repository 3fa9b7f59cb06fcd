//! A device's DRM clients. Each counts once, however many descriptors and
//! processes share it, and goes to the process that uses it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::counters::{Busy, Counters};
use super::{Interval, Records};
use crate::sample::{ClientInfo, ClientReading, ProcessId, Region, Text};

/// Programs that keep a copy of the descriptors which they open for others.
const BROKERS: [&str; 5] = ["systemd", "systemd-logind", "elogind", "elogind-daemon", "seatd"];
/// How the names of a card's own memory regions begin.
const OWN_REGIONS: [&str; 2] = ["vram", "local"];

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
    pub regions: BTreeMap<Text, Region>,
    pub busy: Busy,
    /// All engines' time since the clients were created.
    pub lifetime_ns: Option<u64>,
}

impl Clients {
    pub fn update(&mut self, records: &Records, interval: &Interval) -> ClientTotals {
        let mut views: BTreeMap<ClientKey, Vec<&ClientReading>> = BTreeMap::new();
        for &client in &records.clients {
            let unshared = ClientKey::Descriptor(client.process, client.descriptor);
            views.entry(client.info.id.map_or(unshared, ClientKey::Id)).or_default().push(client);
        }
        let users = users_of_all_they_hold(records);
        let integrated = records.reading.is_some_and(|device| device.integrated);

        let mut totals = ClientTotals::default();
        let mut known = std::mem::take(&mut self.clients);
        for (key, views) in views {
            let mut client = known.remove(&key).unwrap_or_default();
            let claim = |view: &&&ClientReading| {
                let id = view.process;
                let name = interval.processes.get(&id).and_then(|process| process.name.as_deref());
                let is_broker = id.pid == 1 || name.is_some_and(|name| BROKERS.contains(&name));
                // Failing all else the oldest: the others inherited it.
                (is_broker, !users.contains(&id), client.owner != Some(id), id.start, id.pid)
            };
            let Some(view) = views.iter().min_by_key(claim) else { continue };
            client.owner = Some(view.process);
            totals.holders.extend(views.iter().map(|view| view.process));
            totals.add(view, client.counters.advance(view, interval.length_ns), integrated);
            self.clients.insert(key, client);
        }
        totals
    }
}

/// The processes that called into as many files as they hold. One that has an
/// inherited client beside its own is not among them.
fn users_of_all_they_hold(records: &Records) -> BTreeSet<ProcessId> {
    let mut unused: HashMap<ProcessId, i64> = HashMap::new();
    for calls in &records.calls {
        *unused.entry(calls.process).or_default() -= 1;
    }
    for client in &records.clients {
        unused.entry(client.process).and_modify(|files| *files += 1);
    }
    unused.into_iter().filter(|&(_, files)| files <= 0).map(|(process, _)| process).collect()
}

impl ClientTotals {
    fn add(&mut self, client: &ClientReading, busy: Busy, integrated: bool) {
        for (name, engine) in &client.info.engines {
            let capacity = self.capacities.entry(name.clone()).or_insert(1);
            *capacity = engine.capacity.unwrap_or(1).max(*capacity);
        }
        let owned = self.owners.entry(client.process).or_default();
        add(&mut owned.memory_bytes, resident_bytes(&client.info, integrated));
        for (name, region) in &client.info.memory {
            let total = owned.regions.entry(name.clone()).or_default();
            add(&mut total.total_bytes, region.total_bytes);
            add(&mut total.resident_bytes, region.resident_bytes);
            add(&mut total.shared_bytes, region.shared_bytes);
            add(&mut total.active_bytes, region.active_bytes);
            add(&mut total.purgeable_bytes, region.purgeable_bytes);
        }
        client.info.engines.values().for_each(|engine| add(&mut owned.lifetime_ns, engine.busy_ns));
        for (name, busy_ns) in busy {
            let total = owned.busy.entry(name).or_insert(Some(0));
            *total = total.zip(busy_ns).map(|(total, more)| total.saturating_add(more));
        }
    }
}

/// The sum of what is known.
pub fn add(total: &mut Option<u64>, more: Option<u64>) {
    *total = [*total, more].into_iter().flatten().reduce(u64::saturating_add);
}

fn resident_bytes(info: &ClientInfo, integrated: bool) -> Option<u64> {
    let is_own = |name: &str| OWN_REGIONS.iter().any(|start| name.starts_with(start));
    let all_count = integrated || !info.memory.keys().any(|name| is_own(name));
    let regions = info.memory.iter().filter(|(name, _)| all_count || is_own(name));
    regions.filter_map(|(_, region)| region.resident_bytes).reduce(u64::saturating_add)
}
