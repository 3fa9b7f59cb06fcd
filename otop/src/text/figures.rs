//! A device's state, events and figures as text.
//!
//! A "figure" is a label and a value, such as `power` and `182 W`. A list of figures has the most
//! important first, since a small screen shows only the start. It leaves out the figures that the
//! device does not report.

use crate::model::Device;
use crate::sample::{Event, EventKind, Instance, Sensors, State, Text, Throttle};
use crate::text::{bytes, celsius, count, memory, or_unknown, printable, watts};

/// What the drivers call the engine that does most of the work.
const MAIN_ENGINES: [&str; 5] = ["gfx", "render", "rcs", "gpu", "sm"];

// The labels of the figures that tell of trouble.
pub(super) const THROTTLED: &str = "throttled by";
pub(super) const UNCORRECTED_ERRORS: &str = "uncorrected ECC errors";

#[derive(Default)]
struct FigureList {
    figures: Vec<(&'static str, String)>,
}

impl FigureList {
    fn add(&mut self, label: &'static str, value: Option<String>) {
        if let Some(value) = value {
            self.figures.push((label, value));
        }
    }
}

/// Says why a device has no figures. Returns `None` if it is active.
pub fn state(device: &Device) -> Option<&'static str> {
    match device.state {
        State::Active => None,
        State::Dozing => Some("idle"),
        State::Suspended => Some("suspended"),
        State::Stale => Some("STALE"),
        State::Lost => Some("LOST"),
    }
}

/// A key that sorts a device's main engine first, and the others by name.
pub fn engine_rank(name: &Text) -> (bool, Text) {
    let is_secondary = !MAIN_ENGINES.contains(&name.as_ref());
    (is_secondary, name.clone())
}

pub fn event(event: &Event) -> String {
    event_on(event, &printable(&event.device))
}

/// Describes an event, and calls its device as given.
pub(crate) fn event_on(event: &Event, device: &str) -> String {
    match &event.kind {
        EventKind::Xid { code, meaning } => {
            let code = or_unknown(*code, count);
            match meaning {
                Some(meaning) => format!("Xid {code} ({}) on {device}", printable(meaning)),
                None => format!("Xid {code} on {device}"),
            }
        }
        EventKind::Timeout { ring, .. } => format!("a timeout of {} on {device}", printable(ring)),
        EventKind::Log { text, .. } => format!("kernel: {}", printable(text)),
    }
}

/// The words that follow "throttled by".
pub fn throttle(reason: &Throttle) -> &'static str {
    match reason {
        Throttle::Power => "power",
        Throttle::Current => "current",
        Throttle::Thermal => "heat",
        Throttle::Hardware => "hardware",
        Throttle::Setting => "a setting",
    }
}

/// Whatever is wrong with a device, and then its memory, power and temperature.
pub fn main(device: &Device) -> Vec<(&'static str, String)> {
    let sensors = &device.sensors;
    let mut list = FigureList::default();
    list.add(THROTTLED, throttle_reasons(sensors));
    list.add(UNCORRECTED_ERRORS, errors(sensors.ecc_uncorrected_errors));
    list.add("memory", memory_use(sensors.memory_used_bytes, sensors.memory_total_bytes));
    if device.integrated {
        // An integrated GPU works mostly from GTT, which is system memory mapped for the GPU. Its
        // power limit applies to the whole socket, including the CPU.
        list.add("GTT", memory_use(sensors.gtt_used_bytes, sensors.gtt_total_bytes));
        list.add("power", sensors.power_watts.map(watts));
        list.add("socket", power(sensors.socket_power_watts, sensors.power_limit_watts));
    } else {
        list.add("power", power(sensors.power_watts, sensors.power_limit_watts));
        list.add("socket", sensors.socket_power_watts.map(watts));
    }
    list.add("temp", sensors.temperature_celsius.map(celsius));
    list.figures
}

/// The figures that are not among the [`main`] ones.
pub fn others(device: &Device) -> Vec<(&'static str, String)> {
    let sensors = &device.sensors;
    let mut list = FigureList::default();
    list.add("clock", clock(sensors.core_clock_mhz, sensors.core_clock_max_mhz));
    list.add("memory clock", clock(sensors.memory_clock_mhz, sensors.memory_clock_max_mhz));
    list.add("fan", fan(sensors));
    list.add("SM", sensors.sm_active_percent.map(whole_percent));
    list.add("tensor", sensors.tensor_active_percent.map(whole_percent));
    list.add("memory load", sensors.memory_busy_percent.map(whole_percent));
    list.add("video", sensors.video_percent.map(whole_percent));
    list.add("hottest", hottest_sensor(sensors));
    if !device.integrated {
        list.add("GTT", memory_use(sensors.gtt_used_bytes, sensors.gtt_total_bytes));
    }
    list.add("PCIe", pcie_link(sensors));
    list.add("state", sensors.performance_state.as_deref().map(escaped));
    list.add("corrected ECC errors", errors(sensors.ecc_corrected_errors));
    list.add("CUDA", sensors.cuda_version.as_deref().map(escaped));
    list.figures
}

/// The figures of one of NVIDIA's MIG instances, or of a partition of an AMD GPU.
pub fn instance(instance: &Instance) -> Vec<(&'static str, String)> {
    let gpu_instance = or_unknown(instance.gpu_instance, |id| id.to_string());
    let compute_instance = or_unknown(instance.compute_instance, |id| id.to_string());
    let mut list = FigureList::default();
    let is_partition = instance.compute_instance.is_none() && instance.uuid.is_none();
    if is_partition {
        list.add("partition", Some(gpu_instance));
    } else {
        list.add("MIG", Some(format!("{gpu_instance}.{compute_instance}")));
    }
    list.add("memory", memory_use(instance.memory_used_bytes, instance.memory_total_bytes));
    list.add("SM", instance.sm_active_percent.map(whole_percent));
    list.add("tensor", instance.tensor_active_percent.map(whole_percent));
    list.add("name", instance.name.as_deref().map(escaped));
    list.figures
}

/// Puts figures on one line, as in `power 182 W, temp 61 C`.
pub fn join(figures: &[(&str, String)]) -> String {
    let parts: Vec<String> =
        figures.iter().map(|(label, value)| format!("{label} {value}")).collect();
    parts.join(", ")
}

fn escaped(text: &str) -> String {
    printable(text).into_owned()
}

fn whole_percent(percent: f64) -> String {
    format!("{percent:.0}%")
}

fn throttle_reasons(sensors: &Sensors) -> Option<String> {
    let reasons: Vec<&str> = sensors.throttle_reasons.as_ref()?.iter().map(throttle).collect();
    if reasons.is_empty() { None } else { Some(reasons.join(", ")) }
}

/// Errors are mentioned only if there have been any.
fn errors(total: Option<u64>) -> Option<String> {
    total.filter(|&total| total > 0).map(count)
}

fn memory_use(used: Option<u64>, total: Option<u64>) -> Option<String> {
    if used.is_none() && total.is_none() { None } else { Some(memory(used, total)) }
}

fn power(draw_watts: Option<f64>, limit_watts: Option<f64>) -> Option<String> {
    let draw = watts(draw_watts?);
    match limit_watts {
        Some(limit_watts) => Some(format!("{draw} / {}", watts(limit_watts))),
        None => Some(draw),
    }
}

fn clock(mhz: Option<u64>, max_mhz: Option<u64>) -> Option<String> {
    let mhz = mhz?;
    match max_mhz {
        Some(max_mhz) => Some(format!("{mhz}/{max_mhz} MHz")),
        None => Some(format!("{mhz} MHz")),
    }
}

fn fan(sensors: &Sensors) -> Option<String> {
    match sensors.fan_rpm {
        Some(rpm) => Some(format!("{rpm} rpm")),
        None => sensors.fan_percent.map(whole_percent),
    }
}

fn hottest_sensor(sensors: &Sensors) -> Option<String> {
    let temperatures = &sensors.temperatures_celsius;
    // A single sensor is among the main figures already.
    if temperatures.len() < 2 {
        return None;
    }
    let (label, &degrees) = temperatures.iter().max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(format!("{} {}", printable(label), celsius(degrees)))
}

fn pcie_link(sensors: &Sensors) -> Option<String> {
    let mut link = format!("gen {} x{}", sensors.pcie_generation?, sensors.pcie_width?);
    if let Some(sent) = sensors.pcie_tx_bytes_per_second
        && let Some(received) = sensors.pcie_rx_bytes_per_second
    {
        link += &format!(" tx {}/s rx {}/s", bytes(sent), bytes(received));
    }
    Some(link)
}
