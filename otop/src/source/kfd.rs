//! ROCm's processes, from the sysfs files of KFD, which is AMD's compute driver.
//!
//! Reading these files wakes no GPU. otop never opens `/dev/kfd`, because KFD would then list otop
//! as one of its processes.
//!
//! At each tick, [`Kfd::ask`] starts the reading on a worker thread, and [`Kfd::collect`] takes the
//! result.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Check;
use super::clock::NS_PER_MILLISECOND;
use super::files::{field, numbered_entries, read_text, read_value};
use super::sysfs::Sysfs;
use super::worker::{Answer, Worker};
use crate::sample::{ContextReading, Text};

/// KFD's own number for a GPU.
type GpuId = u64;

/// KFD's topology, which is its list of processors, includes the CPUs. They all have this id.
const NOT_A_GPU: GpuId = 0;

/// One process's use of one GPU.
#[derive(Clone)]
pub struct RocmContext {
    /// KFD names a process by its pid on the host, even inside a container.
    pub host_pid: u32,
    /// The caller fills in `reading.process`, which it finds from `host_pid`.
    pub reading: ContextReading,
}

pub struct Kfd {
    root: PathBuf,
    /// Reading the files runs the driver's code, which can block, so a worker does it.
    /// A machine without KFD has no worker.
    worker: Option<Worker<KfdReport>>,
    last_report: KfdReport,
    /// The value of [`Sysfs::generation`] when the worker was started. The worker looks for GPUs
    /// only once, so it is replaced when that value changes.
    sysfs_generation: u64,
}

/// The worker's answer.
#[derive(Default)]
struct KfdReport {
    /// Whether KFD's topology has any GPU.
    has_devices: bool,
    contexts: Vec<RocmContext>,
}

impl Kfd {
    pub fn new(sysfs_root: &Path) -> Self {
        let root = sysfs_root.join("class/kfd/kfd");
        Self { root, worker: None, last_report: KfdReport::default(), sysfs_generation: 0 }
    }

    pub fn check(&self) -> Check {
        match self.root.join("proc").read_dir() {
            Ok(_) => {
                let detail = "ROCm's processes and their memory; their load stays unattributed";
                Check::working("kfd", detail)
            }
            Err(_) if !self.last_report.has_devices => Check::off("kfd", "no GPU here runs ROCm"),
            Err(error) => {
                let detail = format!("ROCm's processes are missing ({error}): run otop with sudo");
                Check::failed("kfd", detail)
            }
        }
    }

    /// Starts this tick's reading, with a new worker if a device has come or gone.
    pub fn ask(&mut self, sysfs: &Sysfs) {
        if self.sysfs_generation != sysfs.generation {
            self.sysfs_generation = sysfs.generation;
            self.last_report = KfdReport::default();
            self.worker = if self.root.exists() {
                Some(spawn_worker(self.root.clone(), sysfs.ids_by_node()))
            } else {
                None
            };
        }
        if let Some(worker) = &mut self.worker {
            worker.ask();
        }
    }

    /// Returns the latest contexts. While the driver is stuck, they are still listed, but without
    /// their memory and eviction time, which would be out of date.
    pub fn collect(&mut self) -> Vec<RocmContext> {
        let Some(worker) = &mut self.worker else { return Vec::new() };
        match worker.answer() {
            Answer::Fresh(report) => self.last_report = report,
            Answer::Late => {}
            Answer::Stuck => {
                for context in &mut self.last_report.contexts {
                    context.reading.memory_bytes = None;
                    context.reading.evicted_ns = None;
                }
            }
        }
        self.last_report.contexts.clone()
    }
}

fn spawn_worker(root: PathBuf, ids_by_node: BTreeMap<String, Text>) -> Worker<KfdReport> {
    Worker::spawn("otop-kfd", move |port| {
        let devices = find_devices(&root, &ids_by_node);
        port.serve(|| read_report(&root, &devices));
    })
}

/// Returns otop's id for each GPU in KFD's topology.
fn find_devices(root: &Path, ids_by_node: &BTreeMap<String, Text>) -> BTreeMap<GpuId, Text> {
    let topology = root.join("topology/nodes");
    let mut devices = BTreeMap::new();
    for number in numbered_entries(&topology).unwrap_or_default() {
        let folder = topology.join(number.to_string());
        if let Some(gpu_id) = read_value::<GpuId>(&folder.join("gpu_id"))
            && gpu_id != NOT_A_GPU
            && let Ok(properties) = read_text(&folder.join("properties"))
            && let Some(device) = device_id(&properties, ids_by_node)
        {
            devices.insert(gpu_id, device);
        }
    }
    devices
}

/// Identifies a GPU by its render node, or by its PCI address if sysfs does not list that node.
fn device_id(properties: &str, ids_by_node: &BTreeMap<String, Text>) -> Option<Text> {
    let property = |key| field(properties, key, ' ')?.parse::<u32>().ok();
    let render_node = format!("renderD{}", property("drm_render_minor")?);
    if let Some(id) = ids_by_node.get(&render_node) {
        return Some(id.clone());
    }
    let domain = property("domain").unwrap_or(0);
    Some(pci_address(domain, property("location_id")?).into())
}

/// Formats an address as sysfs does. From its high bits to its low bits, `location` has the bus,
/// five bits of slot and three bits of function.
fn pci_address(domain: u32, location: u32) -> String {
    let bus = location >> 8;
    let slot = (location >> 3) & 0b1_1111;
    let function = location & 0b111;
    format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}")
}

fn read_report(root: &Path, devices: &BTreeMap<GpuId, Text>) -> KfdReport {
    if devices.is_empty() {
        return KfdReport::default();
    }
    let mut contexts = Vec::new();
    for host_pid in numbered_entries(&root.join("proc")).unwrap_or_default() {
        for reading in read_process(&root.join(format!("proc/{host_pid}")), devices) {
            contexts.push(RocmContext { host_pid, reading });
        }
    }
    KfdReport { has_devices: true, contexts }
}

/// Reads one process's folder. The folder has files for every GPU, so a GPU counts as used only if
/// the process has queues or memory on it.
fn read_process(folder: &Path, devices: &BTreeMap<GpuId, Text>) -> Vec<ContextReading> {
    let queue_gpus = gpu_of_each_queue(folder);
    let mut readings = Vec::new();
    for (gpu_id, device) in devices {
        let memory_bytes: Option<u64> = read_value(&folder.join(format!("vram_{gpu_id}")));
        let queues = queue_gpus.iter().filter(|&id| id == gpu_id).count() as u32;
        if queues == 0 && memory_bytes.unwrap_or(0) == 0 {
            continue;
        }
        let evicted_ms: Option<u64> =
            read_value(&folder.join(format!("stats_{gpu_id}/evicted_ms")));
        readings.push(ContextReading {
            device: device.clone(),
            memory_bytes,
            queues: Some(queues),
            evicted_ns: evicted_ms.and_then(|ms| ms.checked_mul(NS_PER_MILLISECOND)),
            ..ContextReading::default()
        });
    }
    readings
}

fn gpu_of_each_queue(process_folder: &Path) -> Vec<GpuId> {
    let queues = process_folder.join("queues");
    numbered_entries(&queues)
        .unwrap_or_default()
        .into_iter()
        .filter_map(|queue| read_value(&queues.join(format!("{queue}/gpuid"))))
        .collect()
}
