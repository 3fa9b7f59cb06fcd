//! The GPUs that sysfs lists, and their sensors.

mod sensors;

use std::collections::BTreeMap;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use super::files::{field, read_text};
use super::pci_names;
use super::sleep::{Access, SleepGuard};
use crate::drivers;
use crate::sample::{DeviceReading, Text};
use sensors::SensorFiles;

pub struct Sysfs {
    root: PathBuf,
    nodes: Vec<Node>,
    devices: BTreeMap<Text, Device>,
}

/// An entry of `class/drm` or `class/accel`. Binding it anew changes its inode.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    name: String,
    inode: u64,
    path: PathBuf,
}

struct Device {
    reading: DeviceReading,
    nodes: Vec<String>,
    /// Its first node: the card, where it has one.
    card: PathBuf,
    sensors: SensorFiles,
    guard: SleepGuard,
    access: Access,
}

impl Sysfs {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), nodes: Vec::new(), devices: BTreeMap::new() }
    }

    /// Notices cards that came or went.
    pub fn refresh(&mut self) {
        let nodes = list_nodes(&self.root);
        if nodes == self.nodes {
            return;
        }
        self.devices.clear();
        for node in &nodes {
            let folder = node.path.join("device");
            let uevent = read_text(&folder.join("uevent")).unwrap_or_default();
            let id = device_id(&folder, &uevent).unwrap_or_else(|| node.name.as_str().into());
            let device = self.devices.entry(id.clone());
            let device = device.or_insert_with(|| Device::new(id, &node.path, &uevent));
            device.nodes.push(node.name.clone());
        }
        self.nodes = nodes;
    }

    pub fn saw_activity(&mut self, id: &str, now_ns: u64) {
        if let Some(device) = self.devices.get_mut(id) {
            device.guard.saw_activity(now_ns);
        }
    }

    pub fn read(&mut self, now_ns: u64) -> Vec<DeviceReading> {
        let gpus = self.devices.values_mut().filter(|device| device.is_gpu());
        gpus.map(|device| device.read(now_ns)).collect()
    }

    /// Whether a device may be touched, as of the last [`read`](Self::read).
    pub fn access(&self, id: &str) -> Access {
        self.devices.get(id).map(|device| device.access).unwrap_or_default()
    }

    pub fn device_of_node(&self, node: &str) -> Option<&DeviceReading> {
        let mut devices = self.devices.values();
        devices.find(|device| device.nodes.iter().any(|name| name == node)).map(|d| &d.reading)
    }

    /// The device that a driver runs, if it runs just one.
    pub fn device_of_driver(&self, driver: &str) -> Option<&DeviceReading> {
        let readings = self.devices.values().map(|device| &device.reading);
        let mut matches = readings.filter(|reading| reading.driver.as_deref() == Some(driver));
        matches.next().filter(|_| matches.next().is_none())
    }
}

impl Device {
    fn new(id: Text, card: &Path, uevent: &str) -> Self {
        let sensors = SensorFiles::find(&card.join("device"));
        let reading = DeviceReading {
            id,
            driver: field(uevent, "DRIVER", '=').map(Text::from),
            name: pci_name(uevent).map(Text::from),
            integrated: sensors.is_integrated(),
            ..DeviceReading::default()
        };
        Self {
            reading,
            nodes: Vec::new(),
            card: card.to_owned(),
            sensors,
            guard: SleepGuard::default(),
            access: Access::default(),
        }
    }

    fn is_gpu(&self) -> bool {
        !self.reading.driver.as_deref().is_some_and(drivers::is_display_only)
    }

    fn read(&mut self, now_ns: u64) -> DeviceReading {
        self.access = self.guard.access(&self.card, now_ns);
        let mut reading = self.reading.clone();
        reading.suspended = self.access == Access::Suspended;
        self.sensors.read(&mut reading, self.access);
        if reading.load_percent.is_some_and(|load| load > 0.0) {
            self.guard.saw_activity(now_ns);
        }
        reading
    }
}

fn list_nodes(root: &Path) -> Vec<Node> {
    let is_node = |name: &str| {
        let kind = name.trim_end_matches(|c: char| c.is_ascii_digit());
        ["card", "renderD", "accel"].contains(&kind)
    };
    let node = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok().filter(|name| is_node(name))?;
        Some(Node { name, inode: entry.ino(), path: entry.path() })
    };
    let classes = ["class/drm", "class/accel"].map(|class| root.join(class).read_dir());
    let mut nodes: Vec<Node> =
        classes.into_iter().flatten().flatten().flatten().filter_map(node).collect();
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

fn pci_name(uevent: &str) -> Option<String> {
    let (vendor, device) = field(uevent, "PCI_ID", '=')?.split_once(':')?;
    pci_names::name(u16::from_str_radix(vendor, 16).ok()?, u16::from_str_radix(device, 16).ok()?)
}
