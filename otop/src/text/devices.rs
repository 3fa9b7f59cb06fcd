//! How messages name devices.

use super::printable;
use crate::model::{Device, Filter};

/// This much of a UUID tells a machine's GPUs apart: `GPU-` and its first group of digits.
const UUID_START: usize = 12;

/// Says what is wrong if the filter names a device that is not there, or leaves none. `devices` are
/// those from before the filter.
pub fn mismatch(filter: &Filter, devices: &[Device]) -> Option<String> {
    if let Some(wanted) = filter.missing_among(devices) {
        return Some(format!("no device matches --device {wanted}: {}", choices(devices)));
    }
    if filter.visible.is_some() && !devices.iter().any(|device| filter.shows(device)) {
        let variables = "CUDA_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES";
        return Some(format!("--visible leaves no GPU, see {variables}: {}", choices(devices)));
    }
    None
}

/// Lists the devices, with what `--device` takes for each.
fn choices(devices: &[Device]) -> String {
    let mut in_order: Vec<&Device> = devices.iter().collect();
    in_order.sort_by_key(|device| device.index);
    let described: Vec<String> = in_order.into_iter().map(with_names).collect();
    match described.as_slice() {
        [] => "there is none".to_owned(),
        [only] => format!("there is GPU {only}"),
        all => format!("there are GPUs {}", all.join(", ")),
    }
}

fn with_names(device: &Device) -> String {
    let mut names = device.id.to_string();
    if let Some(uuid) = &device.sensors.uuid {
        names += ", ";
        names.extend(uuid.chars().take(UUID_START));
    } else if let Some(driver) = &device.driver {
        names += ", ";
        names += driver;
    }
    format!("{} ({})", device.index, printable(&names))
}
