//! Lists the nodes, which are the entries of sysfs that lead to a GPU. One GPU usually has several,
//! such as `card0` and `renderD128`.

use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use crate::sample::Text;
use crate::source::files::{entries, field};

/// A node's name is one of these prefixes and a number. The class folders also have other entries,
/// such as the connector `card0-DP-1`.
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
    /// The PCI device itself, in the folder of NVIDIA's driver. A GPU with that driver may have no
    /// DRM node, so that this is the only way to find it.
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

    /// Returns the kernel's name for the device, which is the same name that fdinfo and the probes
    /// give. If that name cannot be found, the node's own name is used. `uevent` is the text of the
    /// device's `uevent` file.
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
