//! Writes the GPU vendors' part of the PCI list as plain text, in the format of `pci.ids`.
//!
//! Linking in the `pci-ids` crate's own tables instead would cost 3 MiB of memory at every start.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use pci_ids::{FromId, Vendor};

const AMD: u16 = 0x1002;
const NVIDIA: u16 = 0x10de;
const INTEL: u16 = 0x8086;
const VIRTIO: u16 = 0x1af4;

fn main() -> Result<(), Box<dyn Error>> {
    let mut list = String::new();
    for id in [AMD, NVIDIA, INTEL, VIRTIO] {
        let Some(vendor) = Vendor::from_id(id) else { continue };
        writeln!(list, "{:04x}  {}", vendor.id(), vendor.name())?;
        for device in vendor.devices() {
            writeln!(list, "\t{:04x}  {}", device.id(), device.name())?;
        }
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("pci.ids"), list)?;
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
