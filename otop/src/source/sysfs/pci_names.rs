//! A PCI device's name for people.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use crate::source::files::{field, read_text};

const SYSTEM_LISTS: [&str; 2] = ["/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids"];
static BUILT_IN_LIST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pci.ids"));
const AMD_PRODUCTS: &str = "/usr/share/libdrm/amdgpu.ids";
const AMD: u16 = 0x1002;

pub fn name(folder: &Path, uevent: &str) -> Option<String> {
    let hex = |text: &str| u16::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (vendor, device) = field(uevent, "PCI_ID", '=')?.split_once(':')?;
    let (vendor, device) = (hex(vendor)?, hex(device)?);
    let revision = read_text(&folder.join("revision")).ok().filter(|_| vendor == AMD);
    revision
        .and_then(|revision| amd_product(device, hex(&revision)?))
        .or_else(|| chip(vendor, device))
}

/// AMD sells one chip as several products, which its revision tells apart.
fn amd_product(device: u16, revision: u16) -> Option<String> {
    let start = format!("{device:04X},\t{revision:02X},\t");
    let list = read_text(Path::new(AMD_PRODUCTS)).ok()?;
    list.lines()
        .find_map(|line| Some(line.strip_prefix(&start)?.trim_start_matches("AMD ").to_owned()))
}

/// The system's list comes first: it is usually newer than the built-in one.
fn chip(vendor: u16, device: u16) -> Option<String> {
    let system = SYSTEM_LISTS.iter().find_map(|path| File::open(path).ok());
    let full = system
        .and_then(|list| search(BufReader::new(list), vendor, device))
        .or_else(|| search(BUILT_IN_LIST, vendor, device))?;
    Some(product(&full).to_owned())
}

fn search(mut list: impl BufRead, vendor: u16, device: u16) -> Option<String> {
    let (vendor, device) = (format!("{vendor:04x} "), format!("\t{device:04x} "));
    let mut line = Vec::new();
    while !line.starts_with(vendor.as_bytes()) {
        line.clear();
        list.read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
    }
    list.lines()
        .map_while(Result::ok)
        .take_while(|line| line.starts_with(['\t', '#']))
        .find_map(|line| Some(line.strip_prefix(&device)?.trim().to_owned()))
}

/// Lists name the chip, and in brackets the product.
fn product(full: &str) -> &str {
    full.split_once('[').and_then(|(_, rest)| rest.strip_suffix(']')).unwrap_or(full)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_found_under_its_own_vendor_only() {
        let list =
            "0001  One\n\t00aa  Chip [Card]\n\t\t00bb 0001  Board\n0002  Two\n\t00bb  Other\n";
        assert_eq!(search(list.as_bytes(), 1, 0xaa).as_deref().map(product), Some("Card"));
        assert_eq!(search(list.as_bytes(), 1, 0xbb), None);
    }
}
