//! ROCm's processes, from the sysfs files of KFD, which is AMD's compute driver.
//!
//! Reading these files wakes no GPU. otop never opens `/dev/kfd`, because KFD would then list otop
//! as one of its processes.
//!
//! At each tick, [`Kfd::ask`] starts the reading on a worker thread, and [`Kfd::collect`] takes the
//! result.

mod process;
mod topology;

use std::path::{Path, PathBuf};

use self::topology::{KnownDevices, Processor};
use super::Check;
use super::files::{numbered_entries, read_text};
use super::sysfs::Sysfs;
use super::worker::{Answer, Worker};
use crate::sample::{ContextReading, Instance, Sample, plausible};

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
    /// The value of [`Sysfs::generation`] when the worker was started. The worker has a copy of what
    /// sysfs listed then, so it is replaced when that value changes.
    sysfs_generation: u64,
}

/// The worker's answer.
#[derive(Default)]
struct KfdReport {
    processors: Vec<Processor>,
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
            Err(_) if self.last_report.processors.is_empty() => {
                Check::off("kfd", "no GPU here runs ROCm")
            }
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
                Some(spawn_worker(self.root.clone(), KnownDevices::of(sysfs)))
            } else {
                None
            };
        }
        if let Some(worker) = &mut self.worker {
            worker.ask();
        }
    }

    /// Returns the latest contexts. While the driver is stuck, they are still listed, but without
    /// their figures, which would be out of date.
    pub fn collect(&mut self) -> Vec<RocmContext> {
        let Some(worker) = &mut self.worker else { return Vec::new() };
        match worker.answer() {
            Answer::Fresh(report) => self.last_report = report,
            Answer::Late => self.forget_work(),
            Answer::Stuck => {
                self.forget_work();
                for context in &mut self.last_report.contexts {
                    context.reading.memory_bytes = None;
                    context.reading.evicted_ns = None;
                }
            }
        }
        self.last_report.contexts.clone()
    }

    /// Drops the figures that say what a process is doing, which hold only for the tick at which
    /// they were read.
    fn forget_work(&mut self) {
        for context in &mut self.last_report.contexts {
            if let Some(rocm) = &mut context.reading.rocm {
                rocm.copy_ns = None;
                rocm.occupied_units = None;
            }
        }
    }

    /// Gives each GPU the names by which ROCm's programs choose it. ROCm counts the processors that
    /// it may use in the order of the topology.
    pub fn add_names(&self, sample: &mut Sample) {
        for (index, processor) in (0..).zip(&self.last_report.processors) {
            for device in sample.devices.iter_mut().filter(|device| device.id == processor.device) {
                if device.rocm_indexes.is_empty() {
                    device.rocm_uuid = processor.uuid.clone();
                }
                device.rocm_indexes.push(index);
            }
        }
    }

    /// Lists the partitions of each GPU that is split, and names the partition of each DRM client.
    pub fn add_partitions(&self, sample: &mut Sample) {
        for processor in &self.last_report.processors {
            if processor.partition.is_none() {
                continue;
            }
            for device in sample.devices.iter_mut().filter(|device| device.id == processor.device) {
                device.sensors.instances.push(Instance {
                    gpu_instance: processor.partition,
                    memory_total_bytes: processor.memory_bytes,
                    ..Instance::default()
                });
            }
            for client in &mut sample.clients {
                if client.node.as_deref() == Some(&processor.render_node) {
                    client.partition = processor.partition;
                }
            }
        }
    }
}

fn spawn_worker(root: PathBuf, known: KnownDevices) -> Worker<KfdReport> {
    Worker::spawn("otop-kfd", move |port| {
        let mut seen_version = None;
        let mut processors = Vec::new();
        port.serve(|| {
            // Splitting a GPU anew changes the topology, although no DRM node comes or goes.
            let version = Some(TopologyVersion::read(&root));
            if version != seen_version {
                seen_version = version;
                processors = topology::read(&root, &known);
            }
            KfdReport {
                contexts: read_contexts(&root, &processors),
                processors: processors.clone(),
            }
        });
    })
}

/// What changes whenever the topology does.
#[derive(PartialEq)]
struct TopologyVersion {
    generation: Option<String>,
    processor_numbers: Vec<u32>,
}

impl TopologyVersion {
    fn read(root: &Path) -> Self {
        Self {
            generation: read_text(&root.join("topology/generation_id")).ok(),
            processor_numbers: numbered_entries(&root.join("topology/nodes")).unwrap_or_default(),
        }
    }
}

fn read_contexts(root: &Path, processors: &[Processor]) -> Vec<RocmContext> {
    let mut contexts = Vec::new();
    if processors.is_empty() {
        return contexts;
    }
    for host_pid in numbered_entries(&root.join("proc")).unwrap_or_default() {
        if !plausible::is_pid(host_pid) {
            continue;
        }
        for reading in process::read(&root.join(format!("proc/{host_pid}")), processors) {
            contexts.push(RocmContext { host_pid, reading });
        }
    }
    contexts
}
