//! The drivers' counters over a slice from which time is missing.
//!
//! The model subtracts a counter at the start of a slice from the counter at its end. That would
//! include the work in a gap, and means nothing across a reboot. So for such a slice each process's
//! times are summed over the blocks, and given to the model as those of one new client.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use crate::model::numbers::add_known;
use crate::model::{COPY_ENGINE, Snapshot, Source};
use crate::playback::totals::RowKey;
use crate::sample::{ClientInfo, ClientReading, EngineCounters, Freshness, Sample, Text};

/// No process has a descriptor with this number, so the new client is not taken for a real one.
const NO_DESCRIPTOR: u32 = u32::MAX;

#[derive(Default)]
pub struct EngineSums {
    rows: HashMap<RowKey, BTreeMap<Text, EngineSum>>,
}

#[derive(Default)]
struct EngineSum {
    busy_ns: Option<u64>,
    capacity: u64,
    /// The time in some block is unknown, so the sum is only a lower bound.
    has_unknown_part: bool,
    has_estimated_part: bool,
}

impl EngineSums {
    /// Adds a block's snapshot. The counters say nothing of a part of a block.
    pub fn add(&mut self, block: &Snapshot, is_whole_block: bool) {
        let devices: HashMap<_, _> =
            block.devices.iter().map(|device| (&device.id, device)).collect();
        for row in &block.processes {
            let Some(device) = devices.get(&row.device) else { continue };
            let sums = self.rows.entry(RowKey::of(row)).or_default();
            for (name, engine) in &row.engines {
                // fdinfo times neither ROCm's copies nor an engine without a capacity.
                if &**name == COPY_ENGINE {
                    continue;
                }
                let capacity = device.engines.get(name).and_then(|engine| engine.capacity);
                let Some(capacity) = capacity else { continue };
                let busy_ns = if is_whole_block { engine.load.busy_ns } else { None };
                let sum = sums.entry(name.clone()).or_default();
                add_known(&mut sum.busy_ns, busy_ns);
                sum.capacity = sum.capacity.max(capacity);
                sum.has_unknown_part |= busy_ns.is_none();
                sum.has_estimated_part |= engine.load.is_estimate();
            }
        }
    }

    /// Replaces the clients in a slice's sample. Those of the slice's last block stay for their
    /// memory. The others must go, because a later boot gives their ids to new clients.
    pub fn write_to(&self, sample: &mut Sample, last_block: &Sample) {
        let mut summed = BTreeMap::new();
        for client in mem::take(&mut sample.clients) {
            if let Some(sums) = self.sums_of(&client) {
                let key = (client.device.clone(), client.process);
                summed.entry(key).or_insert_with(|| client_with_sums(client, sums));
            }
        }
        sample.clients.extend(summed.into_values());

        for client in &last_block.clients {
            if !client.closed && self.sums_of(client).is_some() {
                sample.clients.push(without_counters(client.clone()));
            }
        }
    }

    fn sums_of(&self, client: &ClientReading) -> Option<&BTreeMap<Text, EngineSum>> {
        self.rows.get(&RowKey { device: client.device.clone(), process: client.process })
    }

    /// The model takes the sums for exact. This marks the loads that rest on inexact ones.
    pub fn mark_estimates(&self, snapshot: &mut Snapshot) {
        let mut devices: HashMap<_, _> =
            snapshot.devices.iter_mut().map(|device| (device.id.clone(), device)).collect();
        for row in &mut snapshot.processes {
            let Some(sums) = self.rows.get(&RowKey::of(row)) else { continue };
            for (name, sum) in sums {
                if sum.is_inexact()
                    && let Some(engine) = row.engines.get_mut(name)
                    && engine.load.source == Some(Source::Fdinfo)
                    && let Some(device) = devices.get_mut(&row.device)
                {
                    doubt(&mut engine.load.source);
                    doubt(&mut row.source);
                    doubt(&mut device.source);
                    if let Some(whole_engine) = device.engines.get_mut(name) {
                        doubt(&mut whole_engine.load.source);
                    }
                }
            }
        }
    }
}

impl EngineSum {
    fn is_inexact(&self) -> bool {
        self.has_unknown_part || self.has_estimated_part
    }

    fn as_counters(&self) -> EngineCounters {
        // A lower bound of 0 says nothing.
        let says_nothing = self.has_unknown_part && self.busy_ns.is_none_or(|ns| ns == 0);
        EngineCounters {
            busy_ns: if says_nothing { None } else { self.busy_ns },
            capacity: Some(self.capacity),
            ..EngineCounters::default()
        }
    }
}

fn doubt(source: &mut Option<Source>) {
    if *source == Some(Source::Fdinfo) {
        *source = Some(Source::Estimate);
    }
}

/// A new client of the same process and driver as `real`.
fn client_with_sums(real: ClientReading, sums: &BTreeMap<Text, EngineSum>) -> ClientReading {
    let engines = sums.iter().map(|(name, sum)| (name.clone(), sum.as_counters())).collect();
    let info = ClientInfo { driver: real.info.driver.clone(), engines, ..ClientInfo::default() };
    ClientReading {
        descriptor: NO_DESCRIPTOR,
        info: Arc::new(info),
        freshness: Freshness::New,
        resting: false,
        closed: false,
        ..real
    }
}

fn without_counters(mut client: ClientReading) -> ClientReading {
    Arc::make_mut(&mut client.info).engines.clear();
    // A client that has never been read may hide work, and so stays stale.
    if client.info.read_ns > 0 {
        client.freshness = Freshness::Current;
    }
    client
}
