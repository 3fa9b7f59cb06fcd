//! The GPUs that sysfs lists, and their sensors.
//!
//! At each tick, [`Sysfs::refresh`] notices new devices, [`Sysfs::ask`] starts reading the sensors
//! on worker threads, and [`Sysfs::collect`] gathers the results.
//!
//! To "touch" a device is to read anything that wakes it or keeps it awake. `sleep` decides when
//! that is allowed.

mod device;
pub(crate) mod gpu_metrics;
mod nodes;
mod pci_names;
mod sensor_files;
mod sensors;
mod sleep;
mod units;
mod values;

use std::collections::BTreeMap;
use std::mem;
use std::path::{Path, PathBuf};

use rustix::fs::statfs;

pub use self::device::Device;
use self::device::DeviceLocation;
use self::nodes::Node;
pub use self::sleep::Access;
use super::Check;
use super::files::read_text;
use super::reader::Reader;
use crate::sample::{DeviceReading, Text};

pub struct Sysfs {
    pub root: PathBuf,
    /// A counter that goes up whenever a device comes or goes. Other sources compare it with the
    /// value that they last saw, to learn when to start afresh.
    pub generation: u64,
    procfs: PathBuf,
    nodes: Vec<Node>,
    /// Every device by its id, including those that only drive a display.
    devices: BTreeMap<Text, Device>,
    /// The sampling thread uses this for files that wake no device, but can block in a driver.
    reader: Reader,
}

impl Sysfs {
    pub fn new(root: &Path, procfs: &Path) -> Self {
        let is_live = statfs(root).is_ok_and(|fs| fs.f_type == libc::SYSFS_MAGIC);
        Self {
            root: root.to_owned(),
            generation: 0,
            procfs: procfs.to_owned(),
            nodes: Vec::new(),
            devices: BTreeMap::new(),
            reader: Reader::new(is_live),
        }
    }

    /// Notices devices that came or went. The others keep their state.
    pub fn refresh(&mut self) {
        let nodes = nodes::list(&self.root);
        if nodes == self.nodes {
            return;
        }
        let mut old_devices = mem::take(&mut self.devices);
        for node in &nodes {
            let folder = node.device_folder();
            let uevent = read_text(&folder.join("uevent")).unwrap_or_default();
            let id = node.device_id(&uevent);
            let location = DeviceLocation {
                folder: &folder,
                card: node.card_folder(),
                uevent: &uevent,
                sysfs: &self.root,
                procfs: &self.procfs,
            };
            let device = self.devices.entry(id.clone()).or_insert_with(|| {
                // A device is set up from its first node. It keeps its old state only if that node
                // is unchanged. A device that was bound to its driver again has a new node, and so
                // starts afresh.
                match old_devices.remove(&id) {
                    Some(device) if self.nodes.contains(node) => device,
                    _ => Device::new(id, &location),
                }
            });
            device.nodes.insert(node.name.clone());
        }
        self.nodes = nodes;
        self.generation += 1;
    }

    /// Notes that a device is at work. It would not sleep anyway, so otop may go on reading it.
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

    /// Returns a reading of every GPU.
    pub fn collect(&mut self, now_ns: u64) -> Vec<DeviceReading> {
        let gpus = self.devices.values_mut().filter(|device| device.is_gpu());
        gpus.map(|device| device.collect(&mut self.reader, now_ns)).collect()
    }

    pub fn check(&self) -> Check {
        match self.gpus().count() {
            0 => Check::off("sysfs", "it lists no GPU: load a driver, or give the container /sys"),
            count => Check::working("sysfs", format!("sensors; GPUs: {count}")),
        }
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Device> {
        self.devices.values().filter(|device| device.is_gpu())
    }

    /// Whether a device may be touched at this tick. A device that sysfs does not list may always
    /// be touched.
    pub fn access(&self, id: &str) -> Access {
        match self.devices.get(id) {
            Some(device) => device.access,
            None => Access::Allowed,
        }
    }

    /// The GPUs' ids by the names of their nodes, such as `renderD128`.
    pub fn ids_by_node(&self) -> BTreeMap<String, Text> {
        let mut ids = BTreeMap::new();
        for device in self.gpus() {
            for node in &device.nodes {
                ids.insert(node.clone(), device.identity.id.clone());
            }
        }
        ids
    }

    pub fn device_of_node(&self, node: &str) -> Option<&DeviceReading> {
        let device = self.gpus().find(|device| device.nodes.contains(node))?;
        Some(&device.identity)
    }

    /// The GPU that a driver runs, if it runs exactly one.
    pub fn only_device_of_driver(&self, driver: &str) -> Option<&DeviceReading> {
        let mut devices = self.gpus().filter(|device| device.has_driver(driver));
        let first = devices.next()?;
        if devices.next().is_some() {
            return None;
        }
        Some(&first.identity)
    }
}
