//! The entries of sysfs that lead to a GPU. One GPU usually has several.

use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use crate::sample::Text;
use crate::source::files::{entries, field};

/// A class lists connectors and other things too. A node has one of these names and a number.
const NODE_PREFIXES: [&str; 3] = ["card", "renderD", "accel"];

#[derive(PartialEq)]
pub struct Node {
    /// Such as `card0`, `renderD128` or, on the bus, `0000:01:00.0`.
    pub name: String,
    kind: NodeKind,
    /// This changes when the device is bound to its driver again.
    inode: u64,
    path: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum NodeKind {
    /// An entry of the `drm` or `accel` class, which has a link to its device.
    Class,
    /// The PCI device itself. NVIDIA's GPUs may have no DRM node, and only this.
    Bus,
}

/// Lists every node. A device is set up from the first of its nodes, so the order puts `cardN`
/// before `renderDN`, and the entries on the bus last.
pub fn list(sysfs: &Path) -> Vec<Node> {
    let mut nodes = nodes_in(&sysfs.join("class/drm"), NodeKind::Class);
    nodes.extend(nodes_in(&sysfs.join("class/accel"), NodeKind::Class));
    sort_by_name(&mut nodes);
    let mut on_bus = nodes_in(&sysfs.join("bus/pci/drivers/nvidia"), NodeKind::Bus);
    sort_by_name(&mut on_bus);
    nodes.extend(on_bus);
    nodes
}

fn sort_by_name(nodes: &mut [Node]) {
    nodes.sort_by(|left, right| left.name.cmp(&right.name));
}

fn nodes_in(folder: &Path, kind: NodeKind) -> Vec<Node> {
    let mut nodes = Vec::new();
    for entry in entries(folder) {
        let Ok(name) = entry.file_name().into_string() else { continue };
        if is_node(&name, kind) {
            nodes.push(Node { name, kind, inode: entry.ino(), path: entry.path() });
        }
    }
    nodes
}

fn is_node(name: &str, kind: NodeKind) -> bool {
    match kind {
        NodeKind::Class => {
            let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
            NODE_PREFIXES.contains(&prefix)
        }
        // A driver's folder has PCI addresses beside files such as `bind`.
        NodeKind::Bus => name.contains(':'),
    }
}

impl Node {
    pub fn device_folder(&self) -> PathBuf {
        match self.kind {
            NodeKind::Class => self.path.join("device"),
            NodeKind::Bus => self.path.clone(),
        }
    }

    pub fn card_folder(&self) -> Option<&Path> {
        match self.kind {
            NodeKind::Class => Some(&self.path),
            NodeKind::Bus => None,
        }
    }

    /// The kernel's name for the device, which its fdinfo and the probes also give.
    /// Where that cannot be found, the node's own name stands in.
    pub fn device_id(&self, uevent: &str) -> Text {
        if let Some(address) = field(uevent, "PCI_SLOT_NAME", '=') {
            return address.to_ascii_lowercase().into();
        }
        if let Ok(target) = self.device_folder().read_link()
            && let Some(name) = target.file_name()
            && let Some(name) = name.to_str()
        {
            return name.into();
        }
        self.name.as_str().into()
    }
}
