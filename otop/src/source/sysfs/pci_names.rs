//! Looks up the name under which a PCI device is sold.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::device::DeviceLocation;
use crate::source::files::read_text;

const SYSTEM_LISTS: [&str; 2] = ["/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids"];
/// The GPU vendors' part of `pci.ids`, which `build.rs` writes.
static BUILT_IN_LIST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pci.ids"));
const AMD_PRODUCT_LIST: &str = "/usr/share/libdrm/amdgpu.ids";
const AMD_VENDOR: u16 = 0x1002;

pub fn name(location: &DeviceLocation) -> Option<String> {
    let (vendor, device) = location.pci_id()?.split_once(':')?;
    let vendor = parse_hex(vendor)?;
    let device = parse_hex(device)?;
    let revision = read_text(&location.folder.join("revision")).ok();
    if vendor == AMD_VENDOR
        && let Some(revision) = revision.as_deref().and_then(parse_hex)
        && let Some(name) = amd_product(device, revision)
    {
        return Some(name);
    }
    let entry = find_in_any_list(vendor, device)?;
    Some(product(&entry).to_owned())
}

fn parse_hex(text: &str) -> Option<u16> {
    u16::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// AMD sells one chip as several products, and libdrm's list tells them apart by their revision.
fn amd_product(device: u16, revision: u16) -> Option<String> {
    let line_start = format!("{device:04X},\t{revision:02X},\t");
    let list = read_text(Path::new(AMD_PRODUCT_LIST)).ok()?;
    let name = list.lines().find_map(|line| line.strip_prefix(&line_start))?;
    Some(name.trim_start_matches("AMD ").to_owned())
}

/// The system's list comes first, because it is usually newer than the built-in one.
fn find_in_any_list(vendor: u16, device: u16) -> Option<String> {
    if let Some(list) = SYSTEM_LISTS.iter().find_map(|path| File::open(path).ok())
        && let Some(entry) = search(BufReader::new(list), vendor, device)
    {
        return Some(entry);
    }
    search(BUILT_IN_LIST, vendor, device)
}

/// Searches a list in the format of `pci.ids`, where each vendor's line is followed by an indented
/// line for each of its devices.
fn search(mut list: impl BufRead, vendor: u16, device: u16) -> Option<String> {
    let vendor_start = format!("{vendor:04x} ");
    let device_start = format!("\t{device:04x} ");

    // Tens of thousands of lines may come before the vendor's, so they share one buffer.
    let mut skipped = Vec::new();
    while !skipped.starts_with(vendor_start.as_bytes()) {
        skipped.clear();
        if list.read_until(b'\n', &mut skipped).ok()? == 0 {
            return None;
        }
    }

    for line in list.lines() {
        let line = line.ok()?;
        if let Some(entry) = line.strip_prefix(&device_start) {
            return Some(entry.trim().to_owned());
        }
        let is_next_vendor = !line.starts_with(['\t', '#']);
        if is_next_vendor {
            break;
        }
    }
    None
}

/// An entry names the chip and then, often, the product: `GA102 [GeForce RTX 3090]`.
fn product(entry: &str) -> &str {
    if let Some((_chip, rest)) = entry.split_once('[')
        && let Some(product) = rest.strip_suffix(']')
    {
        return product;
    }
    entry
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
