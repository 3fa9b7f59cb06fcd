//! ROCm's processes, from the files of AMD's compute driver. Reading these
//! wakes no GPU, and unlike opening `/dev/kfd` does not make otop one of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Check;
use super::files::{field, numbered_entries, read_text, read_value};
use super::sysfs::Sysfs;
use super::worker::{Answer, Worker};
use crate::sample::{ContextReading, Text};

/// Each context, with its process's pid on the host.
type Contexts = Vec<(u32, ContextReading)>;

pub struct Kfd {
    root: PathBuf,
    /// The files enter the driver, so a thread reads them. There is none without KFD.
    worker: Option<Worker<Report>>,
    last: Report,
    /// The generation of sysfs whose devices the worker knows.
    generation: u64,
}

#[derive(Default)]
struct Report {
    has_devices: bool,
    contexts: Contexts,
}

/// The worker's side.
struct Files {
    root: PathBuf,
    /// The devices by KFD's own numbers for them.
    devices: BTreeMap<u64, Text>,
}

impl Kfd {
    pub fn new(sysfs_root: &Path) -> Self {
        let root = sysfs_root.join("class/kfd/kfd");
        Self { root, worker: None, last: Report::default(), generation: 0 }
    }

    pub fn check(&self) -> Check {
        match self.root.join("proc").read_dir() {
            Ok(_) => Check::working(
                "kfd",
                "ROCm's processes and their memory; their load stays unattributed",
            ),
            Err(_) if !self.last.has_devices => Check::off("kfd", "no GPU here runs ROCm"),
            Err(error) => Check::failed(
                "kfd",
                format!("ROCm's processes are missing ({error}): run otop with sudo"),
            ),
        }
    }

    /// Starts this tick's reading.
    pub fn ask(&mut self, sysfs: &Sysfs) {
        if self.generation != sysfs.generation {
            self.generation = sysfs.generation;
            self.last = Report::default();
            self.worker = self.root.exists().then(|| spawn(self.root.clone(), sysfs.nodes()));
        }
        if let Some(worker) = &mut self.worker {
            worker.ask();
        }
    }

    pub fn collect(&mut self) -> Contexts {
        match self.worker.as_mut().map(Worker::answer) {
            Some(Answer::Fresh(report)) => self.last = report,
            Some(Answer::Stuck) => {
                for (_, context) in &mut self.last.contexts {
                    context.memory_bytes = None;
                    context.evicted_ns = None;
                }
            }
            Some(Answer::Late) | None => {}
        }
        self.last.contexts.clone()
    }
}

/// `by_node` has the devices by the names of their DRM nodes.
fn spawn(root: PathBuf, by_node: BTreeMap<String, Text>) -> Worker<Report> {
    Worker::spawn("otop-kfd", move |port| {
        let files = Files { devices: Files::find_devices(&root, &by_node), root };
        port.serve(|| files.read());
    })
}

impl Files {
    fn read(&self) -> Report {
        let mut report = Report { has_devices: !self.devices.is_empty(), contexts: Vec::new() };
        if report.has_devices {
            for pid in numbered_entries(&self.root.join("proc")).unwrap_or_default() {
                report.contexts.extend(self.contexts(pid).into_iter().map(|found| (pid, found)));
            }
        }
        report
    }

    fn find_devices(root: &Path, by_node: &BTreeMap<String, Text>) -> BTreeMap<u64, Text> {
        let nodes = root.join("topology/nodes");
        let device = |node: u32| {
            let gpu_id = read_value(&nodes.join(format!("{node}/gpu_id"))).filter(|&id| id != 0)?;
            let properties = read_text(&nodes.join(format!("{node}/properties"))).ok()?;
            let number = |key| field(&properties, key, ' ')?.parse::<u32>().ok();
            let by_address = || {
                let (domain, place) = (number("domain").unwrap_or(0), number("location_id")?);
                Some(
                    format!(
                        "{domain:04x}:{:02x}:{:02x}.{}",
                        place >> 8,
                        place >> 3 & 31,
                        place & 7
                    )
                    .into(),
                )
            };
            let device = by_node.get(&format!("renderD{}", number("drm_render_minor")?));
            Some((gpu_id, device.cloned().or_else(by_address)?))
        };
        numbered_entries(&nodes).unwrap_or_default().into_iter().filter_map(device).collect()
    }

    /// A process has files for every GPU, and uses those where it has queues or memory.
    fn contexts(&self, pid: u32) -> Vec<ContextReading> {
        let folder = self.root.join(format!("proc/{pid}"));
        let queues = numbered_entries(&folder.join("queues")).unwrap_or_default().into_iter();
        let queues: Vec<u64> = queues
            .filter_map(|queue| read_value(&folder.join(format!("queues/{queue}/gpuid"))))
            .collect();
        let context = |(gpu_id, device): (&u64, &Text)| {
            let memory_bytes = read_value(&folder.join(format!("vram_{gpu_id}")));
            let queues = queues.iter().filter(|&id| id == gpu_id).count() as u32;
            (queues > 0 || memory_bytes > Some(0)).then(|| ContextReading {
                device: device.clone(),
                memory_bytes,
                queues: Some(queues),
                evicted_ns: read_value(&folder.join(format!("stats_{gpu_id}/evicted_ms")))
                    .and_then(|ms: u64| ms.checked_mul(1_000_000)),
                ..ContextReading::default()
            })
        };
        self.devices.iter().filter_map(context).collect()
    }
}
