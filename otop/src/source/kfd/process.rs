//! Reads one process's folder in KFD's part of sysfs.

use std::collections::BTreeMap;
use std::path::Path;

use super::topology::{GpuId, Processor};
use crate::sample::{ContextReading, RocmReading, Text};
use crate::source::clock::{NS_PER_MICROSECOND, NS_PER_MILLISECOND};
use crate::source::files::{numbered_entries, read_value};

/// What a process has on one processor.
struct Use<'a> {
    processor: &'a Processor,
    memory_bytes: Option<u64>,
    queues: u32,
    evicted_ns: Option<u64>,
    copy_ns: Option<u64>,
    occupied_units: Option<u64>,
}

/// Returns one reading for each GPU that the process uses, on however many partitions.
pub fn read(folder: &Path, processors: &[Processor]) -> Vec<ContextReading> {
    let queue_gpus = gpu_of_each_queue(folder);
    let mut by_device: BTreeMap<&Text, Vec<Use>> = BTreeMap::new();
    for processor in processors {
        if let Some(usage) = read_use(folder, processor, &queue_gpus) {
            by_device.entry(&processor.device).or_default().push(usage);
        }
    }
    by_device.into_iter().map(|(device, uses)| add_up(device, &uses, processors)).collect()
}

/// The folder has files for every processor, so one counts as used only if the process has queues
/// or memory on it.
fn read_use<'a>(folder: &Path, processor: &'a Processor, queue_gpus: &[GpuId]) -> Option<Use<'a>> {
    let gpu_id = processor.gpu_id;
    let number = |name: String| read_value::<u64>(&folder.join(name));
    let memory_bytes = number(format!("vram_{gpu_id}"));
    let queues = queue_gpus.iter().filter(|&&id| id == gpu_id).count() as u32;
    if queues == 0 && memory_bytes.unwrap_or(0) == 0 {
        return None;
    }
    let evicted_ms = number(format!("stats_{gpu_id}/evicted_ms"));
    let copy_us = number(format!("sdma_{gpu_id}"));
    // KFD reads the GPU's registers for this only if the process has queues, and those keep the GPU
    // awake anyway.
    let mut occupied_units = number(format!("stats_{gpu_id}/cu_occupancy"));
    if let Some(all_units) = processor.compute_units {
        occupied_units = occupied_units.filter(|&units| units <= u64::from(all_units));
    }
    Some(Use {
        processor,
        memory_bytes,
        queues,
        evicted_ns: evicted_ms.and_then(|ms| ms.checked_mul(NS_PER_MILLISECOND)),
        copy_ns: copy_us.and_then(|us| us.checked_mul(NS_PER_MICROSECOND)),
        occupied_units,
    })
}

fn add_up(device: &Text, uses: &[Use], processors: &[Processor]) -> ContextReading {
    let of_device = || processors.iter().filter(|processor| processor.device == *device);
    let rocm = RocmReading {
        partitions: uses.iter().filter_map(|usage| usage.processor.partition).collect(),
        copy_ns: sum(uses.iter().map(|usage| usage.copy_ns)),
        occupied_units: sum(uses.iter().map(|usage| usage.occupied_units)),
        device_units: sum(of_device().map(|processor| processor.compute_units.map(u64::from))),
        copy_engines: sum(of_device().map(|processor| processor.copy_engines.map(u64::from))),
    };
    ContextReading {
        device: device.clone(),
        memory_bytes: sum(uses.iter().map(|usage| usage.memory_bytes)),
        queues: Some(uses.iter().map(|usage| usage.queues).sum()),
        gpu_instance: if let [only] = rocm.partitions[..] { Some(only) } else { None },
        // KFD stops a process's queues on all processors at once, so the times do not add up.
        evicted_ns: uses.iter().filter_map(|usage| usage.evicted_ns).max(),
        rocm: Some(rocm),
        ..ContextReading::default()
    }
}

/// The sum is unknown if any part of it is.
fn sum(parts: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    let mut total: u64 = 0;
    for part in parts {
        total = total.checked_add(part?)?;
    }
    Some(total)
}

fn gpu_of_each_queue(process_folder: &Path) -> Vec<GpuId> {
    let queues = process_folder.join("queues");
    numbered_entries(&queues)
        .unwrap_or_default()
        .into_iter()
        .filter_map(|queue| read_value(&queues.join(format!("{queue}/gpuid"))))
        .collect()
}
