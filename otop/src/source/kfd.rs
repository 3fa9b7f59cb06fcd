//! ROCm's processes, from the files of AMD's compute driver. Reading these
//! wakes no GPU, and unlike opening `/dev/kfd` does not make otop one of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Check;
use super::files::{field, numbered_entries, read_text, read_value};
use super::sysfs::Sysfs;
use crate::sample::{ContextReading, Text};

pub struct Kfd {
    root: PathBuf,
    /// KFD's own numbers for the devices, as of a generation of sysfs.
    devices: BTreeMap<u64, Text>,
    generation: u64,
}

impl Kfd {
    pub fn new(sysfs_root: &Path) -> Self {
        Self { root: sysfs_root.join("class/kfd/kfd"), devices: BTreeMap::new(), generation: 0 }
    }

    pub fn check(&self) -> Check {
        match self.root.join("proc").read_dir() {
            Ok(_) => Check::working(
                "kfd",
                "ROCm's processes and their memory; their load stays unattributed",
            ),
            Err(_) if self.devices.is_empty() => Check::off("kfd", "no GPU here runs ROCm"),
            Err(error) => Check::failed(
                "kfd",
                format!("ROCm's processes are missing ({error}): run otop with sudo"),
            ),
        }
    }

    /// Each context, with its process's pid on the host.
    pub fn read(&mut self, sysfs: &Sysfs) -> Vec<(u32, ContextReading)> {
        if std::mem::replace(&mut self.generation, sysfs.generation) != sysfs.generation {
            self.devices = self.find_devices(sysfs);
        }
        if self.devices.is_empty() {
            return Vec::new();
        }
        let pids = numbered_entries(&self.root.join("proc")).unwrap_or_default();
        pids.into_iter()
            .flat_map(|pid| self.contexts(pid).into_iter().map(move |context| (pid, context)))
            .collect()
    }

    fn find_devices(&self, sysfs: &Sysfs) -> BTreeMap<u64, Text> {
        let nodes = self.root.join("topology/nodes");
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
            let by_node = sysfs.device_of_node(&format!("renderD{}", number("drm_render_minor")?));
            Some((gpu_id, by_node.map(|device| device.id.clone()).or_else(by_address)?))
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
