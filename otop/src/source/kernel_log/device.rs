//! Which device a line of the log is about.

use super::line::Line;
use crate::sample::{DeviceReading, Text, UNKNOWN_DEVICE};

/// How a PCI address reads without its function. Each `0` stands for a hexadecimal digit.
const SLOT_SHAPE: &str = "0000:00:00";

/// Returns the id of the device, or [`UNKNOWN_DEVICE`] if the line fits more than one.
///
/// `drivers` are the names of the driver whose wording the line has. There are none for a line
/// that DRM writes for any driver.
pub fn of(line: &Line, drivers: &[&str], gpus: &[DeviceReading]) -> Text {
    let Some(name) = line.device else {
        let named = address_in(line.message, gpus);
        return named.or_else(|| only_gpu_of(drivers, gpus)).unwrap_or(UNKNOWN_DEVICE.into());
    };
    if has_slot_shape(name) || gpus.iter().any(|gpu| *gpu.id == *name) {
        return name.into();
    }
    // A GPU on a chip can consist of several devices. msm logs a hang of the Adreno under the
    // display controller or the power controller. A late flip keeps its display controller.
    only_gpu_of(drivers, gpus).unwrap_or_else(|| name.into())
}

fn only_gpu_of(drivers: &[&str], gpus: &[DeviceReading]) -> Option<Text> {
    let has_driver =
        |gpu: &&DeviceReading| gpu.driver.as_deref().is_some_and(|name| drivers.contains(&name));
    let mut candidates = gpus.iter().filter(has_driver);
    let first = candidates.next()?;
    if candidates.next().is_some() { None } else { Some(first.id.clone()) }
}

/// The device whose PCI address is in a message, as in the lines of NVIDIA's driver.
fn address_in(message: &str, gpus: &[DeviceReading]) -> Option<Text> {
    if let Some(slot) = slot_of_nvidia_id(message) {
        return Some(first_in_slot(&slot, gpus));
    }
    let mut tails = message.char_indices().map(|(start, _)| &message[start..]);
    let (slot, rest) = tails.find(|tail| has_slot_shape(tail))?.split_at(SLOT_SHAPE.len());
    match rest.as_bytes() {
        [b'.', function @ b'0'..=b'7', ..] => {
            Some(format!("{slot}.{}", char::from(*function)).into())
        }
        _ => Some(first_in_slot(slot, gpus)),
    }
}

/// Reads `[GPU ID 0x00000100]`, whose digits are the PCI domain, the bus and the device.
fn slot_of_nvidia_id(message: &str) -> Option<String> {
    let (digits, _) = message.strip_prefix("[GPU ID 0x")?.split_once(']')?;
    let [domain_high, domain_low, bus, device] =
        u32::from_str_radix(digits, 16).ok()?.to_be_bytes();
    Some(format!("{domain_high:02x}{domain_low:02x}:{bus:02x}:{device:02x}"))
}

/// NVIDIA's driver leaves the function out of an address. It means the physical GPU, which comes
/// before its virtual functions.
fn first_in_slot(slot: &str, gpus: &[DeviceReading]) -> Text {
    let ids = gpus.iter().map(|gpu| &gpu.id);
    match ids.filter(|id| id.starts_with(slot)).min() {
        Some(id) => id.clone(),
        None => format!("{slot}.0").into(),
    }
}

/// Whether the text begins with a PCI address.
fn has_slot_shape(text: &str) -> bool {
    let fits = |(found, shape): (u8, u8)| {
        if shape == b':' { found == b':' } else { found.is_ascii_hexdigit() }
    };
    text.len() >= SLOT_SHAPE.len() && text.bytes().zip(SLOT_SHAPE.bytes()).all(fits)
}
