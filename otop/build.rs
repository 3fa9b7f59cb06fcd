//! Writes the GPU vendors' part of the PCI list as plain text. Linked in as the
//! crate's own tables, the list would take 3 MiB of memory at every start.

use std::fmt::Write;

use pci_ids::{FromId, Vendor};

/// AMD, NVIDIA, Intel and virtio.
const VENDORS: [u16; 4] = [0x1002, 0x10de, 0x8086, 0x1af4];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut list = String::new();
    for vendor in VENDORS.into_iter().filter_map(Vendor::from_id) {
        writeln!(list, "{:04x}  {}", vendor.id(), vendor.name())?;
        vendor
            .devices()
            .try_for_each(|device| writeln!(list, "\t{:04x}  {}", device.id(), device.name()))?;
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(std::fs::write(format!("{}/pci.ids", std::env::var("OUT_DIR")?), list)?)
}
