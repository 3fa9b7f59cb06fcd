//! The PCIe link between a card and its host.

use std::path::{Path, PathBuf};

use super::HardwareSensors;
use crate::source::files::read_text;
use crate::source::sysfs::device::DeviceLocation;
use crate::source::sysfs::values;

const INTEL_PCI_VENDOR: &str = "8086";

pub fn add(sensors: &mut HardwareSensors, location: &DeviceLocation) {
    let Some(port) = port_to_host(location) else { return };
    let files = &mut sensors.changing;
    files.add(port.join("current_link_speed"), values::generation, |s| &mut s.pcie_generation);
    files.add(port.join("current_link_width"), values::number, |s| &mut s.pcie_width);
    let files = &mut sensors.fixed;
    files.add(port.join("max_link_speed"), values::generation, |s| &mut s.pcie_max_generation);
    files.add(port.join("max_link_width"), values::number, |s| &mut s.pcie_max_width);
}

/// The folder of the PCI device whose link connects the card to the host.
///
/// Recent AMD and Intel cards have a PCIe switch inside, and the GPU's own link leads only to that
/// switch. In sysfs, the switch's two ports are the GPU's parent and grandparent folders, and they
/// have the same vendor as the GPU.
fn port_to_host(location: &DeviceLocation) -> Option<PathBuf> {
    let gpu = location.folder;
    let downstream_port = gpu.join("..");
    let upstream_port = gpu.join("../..");
    let vendor = |folder: &Path| read_text(&folder.join("vendor")).ok();
    let has_switch = vendor(gpu).is_some()
        && vendor(&downstream_port) == vendor(gpu)
        && vendor(&upstream_port) == vendor(gpu);
    if has_switch {
        return Some(upstream_port);
    }
    // An Intel GPU always describes its own link as one slow lane, whatever the real link is.
    let is_intel = location.pci_id().is_some_and(|id| id.starts_with(INTEL_PCI_VENDOR));
    if is_intel { None } else { Some(gpu.to_owned()) }
}
