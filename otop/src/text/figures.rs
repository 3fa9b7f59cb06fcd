//! A device's figures as labelled text, most wanted first.

use crate::model::Device;
use crate::sample::{Event, EventKind, Instance, Sensors, State, Text, Throttle};
use crate::text::{self, printable};

/// Says why a device has no figures.
pub fn state(device: &Device) -> Option<&'static str> {
    match device.state {
        State::Active => None,
        State::Dozing => Some("idle"),
        State::Suspended => Some("suspended"),
        State::Stale => Some("STALE"),
        State::Lost => Some("LOST"),
    }
}

/// Sorts a device's main engine first.
pub fn engine_rank(name: &Text) -> (bool, Text) {
    (!["gfx", "render", "rcs", "gpu", "sm"].contains(&&**name), name.clone())
}

pub fn event(event: &Event) -> String {
    let what = match &event.kind {
        EventKind::Xid { code, meaning } => {
            let meaning = meaning
                .as_ref()
                .map(|meaning| format!(" ({})", printable(meaning)))
                .unwrap_or_default();
            format!("Xid {}{meaning}", text::or_unknown(*code, |code| code.to_string()))
        }
        EventKind::Timeout { ring, .. } => format!("a timeout of {}", printable(ring)),
        EventKind::Log { text, .. } => return format!("kernel: {}", printable(text)),
    };
    format!("{what} on {}", printable(&event.device))
}

fn load(percent: Option<f64>) -> Option<String> {
    percent.map(|percent| format!("{percent:.0}%"))
}

fn used(used: Option<u64>, total: Option<u64>) -> Option<String> {
    used.or(total).map(|_| text::memory(used, total))
}

fn clock(now: Option<u64>, most: Option<u64>) -> Option<String> {
    let most = most.map(|most| format!("/{most}")).unwrap_or_default();
    Some(format!("{}{most} MHz", now?))
}

pub fn throttle(reason: &Throttle) -> &'static str {
    match reason {
        Throttle::Power => "power",
        Throttle::Current => "current",
        Throttle::Thermal => "heat",
        Throttle::Hardware => "hardware",
        Throttle::Setting => "a setting",
    }
}

/// Memory, power and temperature, and whatever is wrong. What the device does
/// not report is left out.
pub fn main(device: &Device) -> Vec<(&'static str, String)> {
    let sensors = &device.sensors;
    let reasons = sensors.throttle_reasons.iter().flatten().map(throttle).collect::<Vec<_>>();
    let limit = sensors
        .power_limit_watts
        .map(|limit| format!(" / {}", text::watts(limit)))
        .unwrap_or_default();
    let (power_limit, socket_limit) = if device.integrated { ("", &*limit) } else { (&*limit, "") };
    present([
        ("throttled by", (!reasons.is_empty()).then(|| reasons.join(", "))),
        (
            "uncorrected ECC errors",
            sensors
                .ecc_uncorrected_errors
                .filter(|&count| count > 0)
                .map(|count| count.to_string()),
        ),
        ("memory", used(sensors.memory_used_bytes, sensors.memory_total_bytes)),
        (
            "GTT",
            used(sensors.gtt_used_bytes, sensors.gtt_total_bytes).filter(|_| device.integrated),
        ),
        ("power", sensors.power_watts.map(|watts| text::watts(watts) + power_limit)),
        ("socket", sensors.socket_power_watts.map(|watts| text::watts(watts) + socket_limit)),
        ("temp", sensors.temperature_celsius.map(text::celsius)),
    ])
}

pub fn others(device: &Device) -> Vec<(&'static str, String)> {
    let sensors = &device.sensors;
    let other_temperatures =
        sensors.temperatures_celsius.iter().filter(|_| sensors.temperatures_celsius.len() > 1);
    let hottest = other_temperatures.max_by(|a, b| a.1.total_cmp(b.1));
    present([
        ("clock", clock(sensors.core_clock_mhz, sensors.core_clock_max_mhz)),
        ("memory clock", clock(sensors.memory_clock_mhz, sensors.memory_clock_max_mhz)),
        ("fan", sensors.fan_rpm.map(|rpm| format!("{rpm} rpm")).or(load(sensors.fan_percent))),
        ("SM", load(sensors.sm_active_percent)),
        ("tensor", load(sensors.tensor_active_percent)),
        ("memory load", load(sensors.memory_busy_percent)),
        ("video", load(sensors.video_percent)),
        (
            "hottest",
            hottest.map(|(label, &celsius)| {
                format!("{} {}", printable(label), text::celsius(celsius))
            }),
        ),
        (
            "GTT",
            used(sensors.gtt_used_bytes, sensors.gtt_total_bytes).filter(|_| !device.integrated),
        ),
        ("PCIe", link(sensors)),
        ("state", sensors.performance_state.as_deref().map(|state| printable(state).into())),
        (
            "corrected ECC errors",
            sensors.ecc_corrected_errors.filter(|&count| count > 0).map(|count| count.to_string()),
        ),
        ("CUDA", sensors.cuda_version.as_deref().map(|version| printable(version).into())),
    ])
}

pub fn instance(instance: &Instance) -> Vec<(&'static str, String)> {
    let id = |id: Option<u32>| text::or_unknown(id, |id| id.to_string());
    present([
        ("MIG", Some(format!("{}.{}", id(instance.gpu_instance), id(instance.compute_instance)))),
        ("memory", used(instance.memory_used_bytes, instance.memory_total_bytes)),
        ("SM", load(instance.sm_active_percent)),
        ("tensor", load(instance.tensor_active_percent)),
        ("name", instance.name.as_deref().map(|name| printable(name).into())),
    ])
}

fn link(sensors: &Sensors) -> Option<String> {
    let traffic = sensors.pcie_tx_bytes_per_second.zip(sensors.pcie_rx_bytes_per_second);
    let traffic =
        traffic.map(|(tx, rx)| format!(" tx {}/s rx {}/s", text::bytes(tx), text::bytes(rx)));
    Some(format!(
        "gen {} x{}{}",
        sensors.pcie_generation?,
        sensors.pcie_width?,
        traffic.unwrap_or_default()
    ))
}

fn present<const N: usize>(
    figures: [(&'static str, Option<String>); N],
) -> Vec<(&'static str, String)> {
    figures.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}
