//! The GPUs that sysfs lists, and their sensors.

mod device;
mod gpu_metrics;
mod pci_names;
mod sensors;
mod sleep;
mod units;
mod values;

use std::collections::BTreeMap;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

pub use device::Device;
pub use sleep::Access;

use super::files::{field, read_text};
use super::reader::Reader;
use crate::sample::{DeviceReading, Text};

pub struct Sysfs {
    pub root: PathBuf,
    procfs: PathBuf,
    nodes: Vec<Node>,
    devices: BTreeMap<Text, Device>,
    /// For the files that enter a driver and wake no device.
    reader: Reader,
    /// Goes up whenever a device comes or goes.
    pub generation: u64,
}

/// An entry that leads to a device. Binding the device anew changes its inode.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    /// NVIDIA's GPUs may have no DRM node, and only their entry on the bus.
    on_bus: bool,
    name: String,
    inode: u64,
    path: PathBuf,
}

impl Sysfs {
    pub fn new(root: &Path, procfs: &Path) -> Self {
        let is_live = rustix::fs::statfs(root).is_ok_and(|fs| fs.f_type == libc::SYSFS_MAGIC);
        Self {
            root: root.to_owned(),
            procfs: procfs.to_owned(),
            nodes: Vec::new(),
            devices: BTreeMap::new(),
            reader: Reader::new(is_live),
            generation: 0,
        }
    }

    /// Notices cards that came or went. The others keep their state.
    pub fn refresh(&mut self) {
        let nodes = list_nodes(&self.root);
        if nodes == self.nodes {
            return;
        }
        let mut before = std::mem::take(&mut self.devices);
        for node in &nodes {
            let folder = if node.on_bus { node.path.clone() } else { node.path.join("device") };
            let uevent = read_text(&folder.join("uevent")).unwrap_or_default();
            let id = device_id(&folder, &uevent).unwrap_or_else(|| node.name.as_str().into());
            let device = self.devices.entry(id.clone()).or_insert_with(|| {
                let card = (!node.on_bus).then_some(&*node.path);
                let place = device::Place {
                    folder: &folder,
                    card,
                    sysfs: &self.root,
                    procfs: &self.procfs,
                };
                let same = before.remove(&id).filter(|_| self.nodes.contains(node));
                same.unwrap_or_else(|| Device::new(id, &place, &uevent))
            });
            device.nodes.insert(node.name.clone());
        }
        self.nodes = nodes;
        self.generation += 1;
    }

    pub fn saw_activity(&mut self, id: &str, now_ns: u64) {
        if let Some(device) = self.devices.get_mut(id) {
            device.guard.saw_activity(now_ns);
        }
    }

    /// Decides which devices may be touched at this tick, and starts reading those.
    pub fn ask(&mut self, now_ns: u64) {
        for device in self.devices.values_mut().filter(|device| device.is_gpu()) {
            device.ask(&mut self.reader, now_ns);
        }
    }

    pub fn collect(&mut self, now_ns: u64) -> Vec<DeviceReading> {
        let gpus = self.devices.values_mut().filter(|device| device.is_gpu());
        gpus.map(|device| device.collect(&mut self.reader, now_ns)).collect()
    }

    /// The GPUs by the names of their nodes.
    pub fn nodes(&self) -> BTreeMap<String, Text> {
        let mut by_node = BTreeMap::new();
        for device in self.gpus() {
            let id = &device.identity.id;
            by_node.extend(device.nodes.iter().map(|node| (node.clone(), id.clone())));
        }
        by_node
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Device> {
        self.devices.values().filter(|device| device.is_gpu())
    }

    pub fn access(&self, id: &str) -> Access {
        self.devices.get(id).map(|device| device.access).unwrap_or_default()
    }

    pub fn device_of_node(&self, node: &str) -> Option<&DeviceReading> {
        self.gpus().find(|device| device.nodes.contains(node)).map(|device| &device.identity)
    }

    /// The device that a driver runs, if it runs just one.
    pub fn device_of_driver(&self, driver: &str) -> Option<&DeviceReading> {
        let mut matches = self.gpus().filter(|device| device.has_driver(driver));
        matches.next().filter(|_| matches.next().is_none()).map(|device| &device.identity)
    }
}

fn list_nodes(root: &Path) -> Vec<Node> {
    let node = |entry: std::fs::DirEntry, on_bus: bool| {
        let name = entry.file_name().into_string().ok()?;
        let kind = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_node =
            if on_bus { name.contains(':') } else { ["card", "renderD", "accel"].contains(&kind) };
        is_node.then(|| Node { on_bus, inode: entry.ino(), path: entry.path(), name })
    };
    let mut nodes = Vec::new();
    for (folder, on_bus) in
        [("class/drm", false), ("class/accel", false), ("bus/pci/drivers/nvidia", true)]
    {
        let entries = root.join(folder).read_dir().into_iter().flatten().flatten();
        nodes.extend(entries.filter_map(|entry| node(entry, on_bus)));
    }
    nodes.sort();
    nodes
}

/// The kernel's name for the device, which its fdinfo and the probes also give.
fn device_id(folder: &Path, uevent: &str) -> Option<Text> {
    match field(uevent, "PCI_SLOT_NAME", '=') {
        Some(address) => Some(address.to_ascii_lowercase().into()),
        None => Some(folder.read_link().ok()?.file_name()?.to_str()?.into()),
    }
}
