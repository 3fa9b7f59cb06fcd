//! Makes the two files that are built into otop: a list of GPUs' names, and the library of
//! `--kernels`.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use pci_ids::{FromId, Vendor};

const AMD: u16 = 0x1002;
const NVIDIA: u16 = 0x10de;
const INTEL: u16 = 0x8086;
const VIRTIO: u16 = 0x1af4;

const INJECTION_SOURCES: [&str; 4] =
    ["injection/cupti.c", "injection/main.c", "injection/outbox.c", "injection/records.c"];

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::var("OUT_DIR")?;
    write_pci_list(&Path::new(&folder).join("pci.ids"))?;
    compile_injection(&Path::new(&folder).join("libotop-kernels.so"))?;
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=injection");
    Ok(())
}

/// The library stays loaded for good, because it has a thread and CUPTI calls into it.
fn compile_injection(path: &Path) -> Result<(), Box<dyn Error>> {
    let compiler = cc::Build::new().opt_level(2).debug(false).pic(true).try_get_compiler()?;
    let mut command = compiler.to_command();
    command.args(["-shared", "-s", "-fvisibility=hidden", "-Wl,-z,nodelete", "-o"]).arg(path);
    command.args(INJECTION_SOURCES).args(["-pthread", "-ldl"]);
    if !command.status()?.success() {
        return Err("the C compiler could not build otop/injection".into());
    }
    Ok(())
}

/// Writes the GPU vendors' part of the PCI list as plain text, in the format of `pci.ids`.
///
/// Linking in the `pci-ids` crate's own tables instead would cost 3 MiB of memory at every start.
fn write_pci_list(path: &Path) -> Result<(), Box<dyn Error>> {
    let mut list = String::new();
    for id in [AMD, NVIDIA, INTEL, VIRTIO] {
        let Some(vendor) = Vendor::from_id(id) else { continue };
        writeln!(list, "{:04x}  {}", vendor.id(), vendor.name())?;
        for device in vendor.devices() {
            writeln!(list, "\t{:04x}  {}", device.id(), device.name())?;
        }
    }
    Ok(fs::write(path, list)?)
}
