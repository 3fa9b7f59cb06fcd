//! The engine time and the memory of a device's DRM clients, added up for each owner.

use std::collections::{BTreeMap, BTreeSet};

use super::counters::EngineTimes;
use crate::model::Load;
use crate::model::numbers::add_known;
use crate::sample::{ClientInfo, ClientReading, DeviceReading, Freshness, ProcessId, Region, Text};

/// How the names of a card's own memory regions begin.
const OWN_REGIONS: [&str; 2] = ["vram", "local"];

/// What the clients of one device add up to in one interval.
#[derive(Default)]
pub struct ClientTotals {
    pub owners: BTreeMap<ProcessId, OwnerTotals>,
    /// The processes that have a descriptor of any client, whether they own it or not.
    pub holders: BTreeSet<ProcessId>,
    /// Every engine that fdinfo lists, with the number of its units.
    pub capacities: BTreeMap<Text, u64>,
    /// The load that each of ROCm's processes put on the copy engines, where KFD counts it.
    pub copies: BTreeMap<ProcessId, Load>,
}

/// What the clients of one process add up to.
#[derive(Default)]
pub struct OwnerTotals {
    pub memory_bytes: Option<u64>,
    /// Other clients hold some of its buffers too, so `memory_bytes` counts those at half size.
    pub shares_memory: bool,
    /// One of its clients was not read. That client may have used any engine, including one that it
    /// has not listed before, so all the owner's times are unknown.
    pub is_partly_unread: bool,
    /// The fdinfo of one of its clients has never been read. That happens if the client's job hung
    /// before otop began, and then the probes know nothing of the job either.
    pub has_never_answered: bool,
    /// When the last of its open clients was read.
    pub read_ns: u64,
    pub regions: BTreeMap<Text, Region>,
    pub evicted_vram_bytes: Option<u64>,
    /// The partitions whose nodes its clients have open, on a GPU that is split.
    pub partitions: BTreeSet<u32>,
    pub engine_times: EngineTimes,
    /// The time on all engines since its open clients were created. `None` if the driver does not
    /// count in nanoseconds.
    pub lifetime_ns: Option<u64>,
}

impl ClientTotals {
    /// Adds an open client to its owner's totals. `client` must be the owner's reading.
    pub(super) fn add_open_client(&mut self, client: &ClientReading, times: EngineTimes) {
        self.add_times(client.process, &client.info, times);
        let owner = self.owners.entry(client.process).or_default();
        owner.read_ns = owner.read_ns.max(client.info.read_ns);
        if client.freshness == Freshness::Stale {
            owner.is_partly_unread = true;
            // A client that has never been read has the default `info`, whose time is 0.
            owner.has_never_answered |= client.info.read_ns == 0;
        }
        owner.partitions.extend(client.partition);
        // When a client's memory figures are out of date, its regions are removed.
        if !client.info.memory.is_empty() {
            add_known(&mut owner.evicted_vram_bytes, client.info.evicted_vram_bytes);
        }
        for (name, region) in &client.info.memory {
            let total = owner.regions.entry(name.clone()).or_default();
            add_known(&mut total.total_bytes, region.total_bytes);
            add_known(&mut total.resident_bytes, region.resident_bytes);
            add_known(&mut total.shared_bytes, region.shared_bytes);
            add_known(&mut total.active_bytes, region.active_bytes);
            add_known(&mut total.purgeable_bytes, region.purgeable_bytes);
        }
        for engine in client.info.engines.values() {
            add_known(&mut owner.lifetime_ns, engine.busy_ns);
        }
    }

    /// Adds a client's engine times. One unknown time makes the owner's sum unknown.
    pub(super) fn add_times(&mut self, process: ProcessId, info: &ClientInfo, times: EngineTimes) {
        for (name, engine) in &info.engines {
            let capacity = self.capacities.entry(name.clone()).or_insert(1);
            *capacity = engine.capacity.unwrap_or(1).max(*capacity);
        }
        let owner = self.owners.entry(process).or_default();
        for (name, busy_ns) in times {
            let total_ns = owner.engine_times.entry(name).or_insert(Some(0));
            *total_ns = match (*total_ns, busy_ns) {
                (Some(total_ns), Some(busy_ns)) => Some(total_ns.saturating_add(busy_ns)),
                _ => None,
            };
        }
    }

    /// Adds the memory of all the device's clients.
    ///
    /// fdinfo counts a shared buffer in full for each client that holds it, and does not say which
    /// clients those are. Most shared buffers have two holders, a program and its compositor, so
    /// each holder is charged half.
    pub(super) fn add_memory(&mut self, clients: &[Memory]) {
        let all_shared_bytes =
            clients.iter().map(|client| client.shared_bytes).fold(0, u64::saturating_add);
        for client in clients {
            // A client cannot have more in common with the others than they share in total. Any
            // shared bytes beyond that are charged in full.
            let others_shared_bytes = all_shared_bytes - client.shared_bytes;
            let in_common_bytes = client.shared_bytes.min(others_shared_bytes);
            let owner = self.owners.entry(client.owner).or_default();
            add_known(&mut owner.memory_bytes, Some(client.resident_bytes - in_common_bytes / 2));
            owner.shares_memory |= in_common_bytes > 0;
        }
    }
}

/// What a client has in the device's own memory.
pub(super) struct Memory {
    owner: ProcessId,
    resident_bytes: u64,
    /// The part of `resident_bytes` that other clients may hold too.
    shared_bytes: u64,
}

impl Memory {
    /// Returns `None` if the driver does not say what is resident.
    pub fn of(client: &ClientReading, device: Option<&DeviceReading>) -> Option<Self> {
        let regions = &client.info.memory;
        // On a device that works from the system's memory, every region counts.
        let uses_system_memory = device.is_some_and(|device| device.integrated)
            || !regions.keys().any(|name| is_own_region(name));
        let mut resident_bytes = None;
        let mut shared_bytes: u64 = 0;
        for (name, region) in regions {
            if uses_system_memory || is_own_region(name) {
                add_known(&mut resident_bytes, region.resident_bytes);
                shared_bytes = shared_bytes.saturating_add(resident_shared_bytes(region));
            }
        }
        Some(Self { owner: client.process, resident_bytes: resident_bytes?, shared_bytes })
    }
}

fn is_own_region(name: &str) -> bool {
    OWN_REGIONS.iter().any(|start| name.starts_with(start))
}

/// The shared bytes, limited to the resident ones. The driver's figure for shared bytes includes
/// buffers that are not resident.
fn resident_shared_bytes(region: &Region) -> u64 {
    region.shared_bytes.unwrap_or(0).min(region.resident_bytes.unwrap_or(0))
}
