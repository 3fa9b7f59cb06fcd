//! Merges the records that a block has only once, and not for each job: processes, clients, calls
//! and loads.
//!
//! A counter such as a client's engine time was read at the end of the block. A count such as that
//! of calls covers the whole block. Neither says anything about a part of the block, so a slice
//! that cuts a block leaves these figures unknown.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::BlockPart;
use crate::model::mean::WeightedMean;
use crate::model::numbers::round_to_thousandths;
use crate::sample::{
    ApiReading, ApiUse, Calls, ClientReading, ContextReading, DeviceReading, Freshness, ProcessId,
    ProcessReading, Sample, Sensors, Text, Visit,
};

#[derive(Default)]
pub struct Readings {
    processes: BTreeMap<ProcessId, ProcessReading>,
    clients: BTreeMap<ClientReadingKey, ClientReading>,
    calls: BTreeMap<FileKey, Calls>,
    /// How long each process waited for i915's requests on each device.
    cpu_waits_ns: BTreeMap<(ProcessId, Text), u64>,
    api: BTreeMap<ProcessId, ApiUse>,
    /// The slice cuts a block, so it is not known how many calls into CUDA or HIP fell into it.
    api_is_incomplete: bool,
    contexts: BTreeMap<(ProcessId, Text), ContextLoad>,
    device_loads: BTreeMap<Text, DeviceLoad>,
    /// The devices of the latest block.
    devices: Vec<DeviceReading>,
    /// The devices that only earlier blocks have.
    gone_devices: BTreeMap<Text, DeviceReading>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClientReadingKey {
    process: ProcessId,
    descriptor: u32,
    client_id: Option<u64>,
}

/// Identifies a file that a process called into. A block has one record of calls for each such
/// file, but the record does not name the file. The records of different blocks are therefore
/// matched by their position among those of the same process and device.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FileKey {
    process: ProcessId,
    device: Text,
    position: usize,
}

/// A context's latest reading, and its mean load over the slice.
#[derive(Default)]
struct ContextLoad {
    latest: ContextReading,
    engines: EngineMeans,
}

/// The mean over the slice of the loads that a device reported.
#[derive(Default)]
struct DeviceLoad {
    whole: WeightedMean,
    engines: EngineMeans,
}

impl Readings {
    pub fn add(&mut self, block: &Sample, part: &BlockPart) {
        self.add_processes(block, part);
        self.add_clients(block, part);
        self.add_contexts(block, part);
        self.add_devices(block);
        self.add_device_loads(block, part);
        if part.is_whole_block() {
            self.add_calls(block);
        }
        if part.has_last_moment() {
            self.add_visits(block);
        }
        if !part.is_empty() {
            self.api_is_incomplete |= !part.is_whole_block();
            self.add_api(block);
        }
    }

    fn add_processes(&mut self, block: &Sample, part: &BlockPart) {
        for process in &block.processes {
            let mut process = process.clone();
            // The exit and the CPU time are as of the block's end, which lies after the slice.
            if !part.reaches_block_end() {
                process.exited = false;
                process.cpu_ns = None;
            }
            self.processes.insert(process.id, process);
        }
    }

    fn add_clients(&mut self, block: &Sample, part: &BlockPart) {
        // A client that this block no longer lists keeps its engine counters, but its memory is
        // gone. The next loop replaces the entries of the clients that are still listed.
        for client in self.clients.values_mut() {
            if !client.info.memory.is_empty() {
                Arc::make_mut(&mut client.info).memory.clear();
            }
        }
        for client in &block.clients {
            // The last totals of a closed client belong to the slice in which their block ends.
            if client.closed && !part.reaches_block_end() {
                continue;
            }
            let key = ClientReadingKey {
                process: client.process,
                descriptor: client.descriptor,
                client_id: client.info.id,
            };
            let freshness = freshness_in_slice(self.clients.get(&key), client, part);
            self.clients.insert(key, ClientReading { freshness, ..client.clone() });
        }
    }

    fn add_contexts(&mut self, block: &Sample, part: &BlockPart) {
        // A context that this block no longer lists keeps its load, but its memory is gone.
        for context in self.contexts.values_mut() {
            context.latest.memory_bytes = None;
            if let Some(rocm) = &mut context.latest.rocm {
                rocm.occupied_units = None;
            }
        }
        for reading in &block.contexts {
            let key = (reading.process, reading.device.clone());
            let context = self.contexts.entry(key).or_default();
            // Nothing times ROCm's queues, so having had any leaves the slice's load in doubt.
            let queues = context.latest.queues.max(reading.queues);
            context.latest = ContextReading { queues, ..reading.clone() };
            // KFD's counter was read at the block's end, which lies after the slice.
            if !part.reaches_block_end()
                && let Some(rocm) = &mut context.latest.rocm
            {
                rocm.copy_ns = None;
            }
            if let Some(percents) = &reading.sampled_percent {
                context.engines.add(percents, part);
            }
        }
    }

    /// A device that has gone keeps its name and its loads, but has no readings as of the end.
    fn add_devices(&mut self, block: &Sample) {
        for earlier in std::mem::replace(&mut self.devices, block.devices.clone()) {
            let gone = DeviceReading { sensors: Sensors::default(), ..earlier };
            self.gone_devices.insert(gone.id.clone(), gone);
        }
        for device in &block.devices {
            self.gone_devices.remove(&device.id);
        }
    }

    fn add_device_loads(&mut self, block: &Sample, part: &BlockPart) {
        for device in &block.devices {
            let load = self.device_loads.entry(device.id.clone()).or_default();
            load.engines.add(&device.sampled_percent, part);
            if let Some(percent) = device.load_percent {
                add_percent(&mut load.whole, percent, part);
            }
        }
    }

    fn add_calls(&mut self, block: &Sample) {
        let mut files_seen: HashMap<(ProcessId, &Text), usize> = HashMap::new();
        for calls in &block.calls {
            let seen = files_seen.entry((calls.process, &calls.device)).or_default();
            let key =
                FileKey { process: calls.process, device: calls.device.clone(), position: *seen };
            *seen += 1;
            let total = self
                .calls
                .entry(key)
                .or_insert_with(|| Calls { counts: Vec::new(), ..calls.clone() });
            for &(ioctl, count) in &calls.counts {
                match total.counts.iter_mut().find(|(known, _)| *known == ioctl) {
                    Some((_, sum)) => *sum = sum.saturating_add(count),
                    None => total.counts.push((ioctl, count)),
                }
            }
        }
    }

    fn add_visits(&mut self, block: &Sample) {
        for visit in &block.visits {
            let key = (visit.process, visit.device.clone());
            let total_ns = self.cpu_waits_ns.entry(key).or_default();
            *total_ns = total_ns.saturating_add(visit.cpu_wait_ns);
        }
    }

    fn add_api(&mut self, block: &Sample) {
        for reading in &block.api {
            match self.api.entry(reading.process) {
                Entry::Occupied(mut sum) => sum.get_mut().add_later(&reading.usage),
                Entry::Vacant(place) => {
                    place.insert(reading.usage.clone());
                }
            }
        }
    }

    /// Puts the merged records into the slice's sample. `covered_ns` is how much of the slice the
    /// blocks cover.
    pub fn write_to(self, sample: &mut Sample, covered_ns: u64) {
        sample.devices = self.devices;
        sample.devices.extend(self.gone_devices.into_values());
        sample.processes = self.processes.into_values().collect();
        sample.clients = self.clients.into_values().collect();
        sample.calls = self.calls.into_values().collect();
        for ((process, device), cpu_wait_ns) in self.cpu_waits_ns {
            sample.visits.push(Visit { process, device, cpu_wait_ns });
        }
        if !self.api_is_incomplete {
            for (process, usage) in self.api {
                sample.api.push(ApiReading { process, usage });
            }
        }

        for context in self.contexts.into_values() {
            // A context was idle in the blocks that do not list it.
            let means = context.engines.over_at_least(covered_ns);
            let sampled_percent = if means.is_empty() { None } else { Some(means) };
            sample.contexts.push(ContextReading { sampled_percent, ..context.latest });
        }
        // A device's load is unknown in the blocks that lack it, and not 0. Its means are therefore
        // only over the blocks that have it.
        for device in &mut sample.devices {
            if let Some(load) = self.device_loads.get(&device.id) {
                device.sampled_percent = load.engines.over_at_least(0);
                device.load_percent = load.whole.mean().map(round_to_thousandths);
            }
        }
    }
}

/// How fresh a client's counters are for the slice. `earlier` is the client's entry from the
/// slice's earlier blocks, if it has one.
fn freshness_in_slice(
    earlier: Option<&ClientReading>,
    client: &ClientReading,
    part: &BlockPart,
) -> Freshness {
    let began_in_slice = earlier.unwrap_or(client).freshness == Freshness::New;
    if client.freshness == Freshness::Stale || !part.reaches_block_end() {
        Freshness::Stale
    } else if began_in_slice && part.is_whole_block() {
        Freshness::New
    } else {
        Freshness::Current
    }
}

/// The mean of the sampled load of each engine.
#[derive(Default)]
struct EngineMeans {
    by_name: BTreeMap<Text, WeightedMean>,
}

impl EngineMeans {
    fn add(&mut self, percents: &BTreeMap<Text, f64>, part: &BlockPart) {
        for (name, &percent) in percents {
            add_percent(self.by_name.entry(name.clone()).or_default(), percent, part);
        }
    }

    /// Each engine's mean in percent. If an engine's samples cover less than `least_ns`, it counts
    /// as idle for the rest of that time.
    fn over_at_least(&self, least_ns: u64) -> BTreeMap<Text, f64> {
        let mut percents = BTreeMap::new();
        for (name, mean) in &self.by_name {
            if let Some(percent) = mean.mean_over(least_ns) {
                percents.insert(name.clone(), round_to_thousandths(percent));
            }
        }
        percents
    }
}

fn add_percent(mean: &mut WeightedMean, percent: f64, part: &BlockPart) {
    // An empty part counts as 1 ns, so that a slice of no length still has a load.
    mean.add(percent.clamp(0.0, 100.0), part.length_ns().max(1));
}
