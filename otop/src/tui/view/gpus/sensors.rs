//! Which sensors of a GPU have plots, and how each is read from the history.

use crate::model::Device;
use crate::tui::app::history::{Stack, Tick};
use crate::tui::view::meters::{FULL_SCALE_CELSIUS, power_label, power_limit};
use crate::tui::view::plot::{Scale, Unit};

type Read = fn(&Tick) -> Option<f32>;

pub struct Sensor {
    pub title: &'static str,
    pub scale: Scale,
    /// Its layers from the bottom up. Each has the colour slot of its index.
    pub parts: Vec<Part>,
    /// Whether each part includes the one below it. Otherwise the parts add up.
    is_nested: bool,
    pub is_estimate: bool,
}

pub struct Part {
    /// It is empty if the sensor has only this part.
    pub label: &'static str,
    pub read: Read,
}

/// The most important sensor comes first. The device need not have them all.
pub fn all(device: &Device) -> Vec<Sensor> {
    let sensors = &device.sensors;
    let real = |limit: Option<u64>| limit.map(|limit| limit as f64);
    let memory = Scale::new(Unit::Bytes, real(sensors.memory_total_bytes));
    let power = Scale::new(Unit::Watts, power_limit(device));
    let temperature = Scale::new(Unit::Celsius, Some(FULL_SCALE_CELSIUS));
    let core_clock = Scale::new(Unit::Megahertz, real(sensors.core_clock_max_mhz));
    let memory_clock = Scale::new(Unit::Megahertz, real(sensors.memory_clock_max_mhz));
    vec![
        Sensor {
            is_estimate: sensors.memory_used_bytes.is_none(),
            ..Sensor::single("memory", memory, |tick| tick.memory_bytes)
        },
        Sensor::single(power_label(device), power, |tick| tick.watts),
        Sensor::single("temperature", temperature, |tick| tick.celsius),
        Sensor {
            title: "active",
            scale: Scale::new(Unit::Percent, Some(100.0)),
            parts: vec![
                Part { label: "tensor", read: |tick| tick.tensor_percent },
                Part { label: "SM", read: |tick| tick.sm_percent },
            ],
            is_nested: true,
            is_estimate: false,
        },
        Sensor::single("clock", core_clock, |tick| tick.core_mhz),
        Sensor::single("memory clock", memory_clock, |tick| tick.memory_mhz),
        Sensor::link("PCIe", |tick| tick.pcie_received, |tick| tick.pcie_sent),
        Sensor::link("NVLink", |tick| tick.nvlink_received, |tick| tick.nvlink_sent),
    ]
}

impl Sensor {
    fn single(title: &'static str, scale: Scale, read: Read) -> Self {
        let parts = vec![Part { label: "", read }];
        Self { title, scale, parts, is_nested: false, is_estimate: false }
    }

    fn link(title: &'static str, received: Read, sent: Read) -> Self {
        let scale = Scale::new(Unit::BytesPerSecond, None);
        let parts = vec![Part { label: "rx", read: received }, Part { label: "tx", read: sent }];
        Self { title, scale, parts, is_nested: false, is_estimate: false }
    }

    /// Whether its plot has the figure with this label.
    pub fn shows(&self, label: &str) -> bool {
        self.title == label || self.parts.iter().any(|part| part.label == label)
    }

    /// `None` if none of its parts is known in the tick.
    pub fn stack(&self, tick: &Tick) -> Option<Stack> {
        let mut stack = None;
        let mut below = 0.0;
        for (slot, part) in self.parts.iter().enumerate() {
            let Some(value) = (part.read)(tick) else { continue };
            let layer = if self.is_nested { value - below } else { value }.max(0.0);
            stack.get_or_insert_with(Stack::default)[slot] = layer;
            below += layer;
        }
        stack
    }
}
