//! Decides whether a DRM device is a GPU, which means that it can be given work.
//!
//! Many DRM devices cannot: display controllers, a server's console, virtual cards, and the spare
//! nodes of an MI300. The files that are read here belong to the kernel's core, so reading them
//! enters no driver and wakes nothing.

use std::os::unix::ffi::OsStrExt;

use super::census::Found;
use super::nodes::{NodeKind, connectors, is_on_pci};
use crate::drivers::{self, Driver};
use crate::source::files::{entries, field, read_text};

/// The driver of every device on the faux bus, which is for devices that have no hardware.
const FAUX_DRIVER: &str = "faux_driver";

/// Which of the machine's render nodes the tree lists.
#[derive(Clone, Copy)]
pub enum RenderNodes {
    /// It is the kernel's own, and lists them all.
    All,
    /// It is a copy with at least one.
    AtLeastOne,
    /// It is a copy with only `cardN` folders, or of a machine that has no GPU.
    NotCopied,
}

pub fn takes_work(device: &Found, render_nodes: RenderNodes) -> bool {
    if device.driver().is_some_and(drivers::is_display_only) {
        return false;
    }
    if device.has_node(NodeKind::Accel) || Driver::named(device.driver()).works_outside_drm {
        return true;
    }
    if has_no_hardware(device) || lacks_render_node(device, render_nodes) {
        return false;
    }
    // Some devices offer a render node only so that programs can allocate buffers for a screen.
    !is_display_controller(device) && !is_virtio_without_3d(device)
}

/// Whether a device that has no DRM node is a GPU.
pub fn takes_work_outside_drm(device: &Found) -> bool {
    // On a host, NVIDIA's driver also binds the virtual functions, of which a card has dozens.
    // Only a guest can give them work.
    let is_for_a_guest = device.folder.join("physfn").is_symlink();
    Driver::named(device.driver()).works_outside_drm && !is_for_a_guest
}

/// Whether software made the device up, just to have a parent for its nodes. Such a device is on
/// the faux bus, or is a platform device to which no driver is bound.
fn has_no_hardware(device: &Found) -> bool {
    if let Some(driver) = device.driver() {
        return driver == FAUX_DRIVER;
    }
    // A copy may leave out the `DRIVER` line of any device, so the bus must be known too.
    let alias = field(&device.uevent, "MODALIAS", '=').unwrap_or_default();
    let folder = device.folder.canonicalize().unwrap_or_default();
    let is_on_such_a_bus =
        folder.parent().is_some_and(|bus| bus.ends_with("faux") || bus.ends_with("platform"));
    alias.starts_with("platform:") || is_on_such_a_bus
}

fn lacks_render_node(device: &Found, render_nodes: RenderNodes) -> bool {
    if device.has_node(NodeKind::Render) {
        return false;
    }
    // The device's own folder lists its nodes too, even if a copy of the class does not.
    let own_nodes: Vec<_> = entries(&device.first_node.device_folder().join("drm")).collect();
    if !own_nodes.is_empty() {
        return !own_nodes.iter().any(|node| node.file_name().as_bytes().starts_with(b"renderD"));
    }
    match render_nodes {
        RenderNodes::All => true,
        // The PCI drivers in the table are all for GPUs, so the copy must have left the node out.
        RenderNodes::AtLeastOne => !(is_on_pci(&device.uevent) && has_listed_driver(device)),
        RenderNodes::NotCopied => {
            // A copy that has kept the kernel's links is whole, and would have the node.
            let is_whole_copy = device.first_node.device_folder().is_symlink();
            is_whole_copy && device.driver().is_some() && !has_listed_driver(device)
        }
    }
}

/// In a system on a chip, the GPU and the display controller are separate devices, and only the
/// latter has connectors. The few drivers that join both in one card are in the table.
fn is_display_controller(device: &Found) -> bool {
    if device.driver().is_none() || is_on_pci(&device.uevent) || has_listed_driver(device) {
        return false;
    }
    let Some(card) = device.card_folder() else { return false };
    connectors(card).next().is_some()
}

/// A virtual machine's virtio card takes work only if the host offers 3D. Its `features` file has
/// a digit for each feature, and the first is for that one.
fn is_virtio_without_3d(device: &Found) -> bool {
    if !device.driver().is_some_and(|driver| driver.starts_with("virtio")) {
        return false;
    }
    // The card hangs on the virtio device, or on the PCI device above it.
    let mut folders = vec![device.folder.clone()];
    for entry in entries(&device.folder) {
        if entry.file_name().as_bytes().starts_with(b"virtio") {
            folders.push(entry.path());
        }
    }
    let features = folders.iter().find_map(|folder| read_text(&folder.join("features")).ok());
    features.is_some_and(|features| features.starts_with('0'))
}

fn has_listed_driver(device: &Found) -> bool {
    Driver::named(device.driver()).is_listed()
}
