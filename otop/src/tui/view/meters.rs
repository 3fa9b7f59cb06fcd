//! Draws meters, and makes those of the sensors. A meter is one line with a label, a bar and a
//! figure.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::widgets::Widget;

use super::graphs::{draw_bar, draw_gauge};
use super::theme::{Palette, styled_figure};
use super::widgets::{Figure, draw_right_aligned, take_left};
use crate::model::trouble::Trouble;
use crate::model::{Device, Snapshot};
use crate::text::{self, printable};
use crate::tui::app::history::{Stack, memory_used};

pub const LABEL_WIDTH: u16 = 9;
/// There is room for `~100.0%` and a space.
const LOAD_FIGURE_WIDTH: u16 = 8;
/// There is room for `12.5/24.0 GiB` and spaces.
const SENSOR_FIGURE_WIDTH: u16 = 15;
const GIB: u64 = 1 << 30;
/// A smaller size would round to 0.0 GiB.
const TWENTIETH_GIB: u64 = GIB.div_ceil(20);
/// The temperature that fills a bar or a graph.
pub const FULL_SCALE_CELSIUS: f64 = 100.0;

pub struct Meter {
    label: String,
    /// The columns for the label and the spaces around it.
    label_width: u16,
    /// It is `None` if the figure is unknown, or has no limit to be compared with.
    bar: Option<Bar>,
    figure: String,
    /// The columns that are reserved for the figure. A longer figure makes the bar shorter.
    figure_width: u16,
}

enum Bar {
    /// It has the colours of its processes.
    Load(Stack),
    /// `share` is how much of it is filled, from 0 to 1.
    Sensor { share: f64, is_trouble: bool },
}

impl Meter {
    pub fn load(label: &str, bar: Option<Stack>, figure: String) -> Self {
        Self {
            label: printable(label).into(),
            label_width: LABEL_WIDTH + 1,
            bar: bar.map(Bar::Load),
            figure,
            figure_width: LOAD_FIGURE_WIDTH,
        }
    }

    fn sensor(label: &str, share: Option<f64>, is_trouble: bool, figure: String) -> Self {
        Self {
            bar: share.map(|share| Bar::Sensor { share, is_trouble }),
            figure_width: SENSOR_FIGURE_WIDTH,
            ..Self::load(label, None, figure)
        }
    }

    /// The meter of a device's memory. Its figure reads `3.2/24.0 GiB`.
    pub fn memory(device: &Device, snapshot: &Snapshot) -> Option<Self> {
        let used = memory_used(device, snapshot)?;
        let tilde = if device.sensors.memory_used_bytes.is_none() { "~" } else { "" };
        let total = device.sensors.memory_total_bytes.filter(|&bytes| bytes > 0);
        let figure = total.map_or_else(|| text::bytes(used), |total| part_of(used, total));
        let share = total.map(|total| used as f64 / total as f64);
        let is_full = |trouble: &Trouble| matches!(trouble, Trouble::MemoryNearlyFull { .. });
        let is_trouble = device.troubles().iter().any(is_full);
        Some(Self::sensor("memory", share, is_trouble, format!("{tilde}{figure}")))
    }

    /// The GPU's own power, or else that of the whole socket.
    pub fn power(device: &Device) -> Option<Self> {
        let watts = device.sensors.power_watts.or(device.sensors.socket_power_watts)?;
        let (label, figure) = power_text(device)?;
        let is_trouble = false;
        Some(Self::sensor(
            label,
            power_limit(device).map(|limit| watts / limit),
            is_trouble,
            figure,
        ))
    }

    pub fn temperature(device: &Device) -> Option<Self> {
        let celsius = device.sensors.temperature_celsius?;
        let is_hot = device.troubles().iter().any(|trouble| matches!(trouble, Trouble::Hot { .. }));
        Some(Self::sensor(
            "temp",
            Some(celsius / FULL_SCALE_CELSIUS),
            is_hot,
            text::celsius(celsius),
        ))
    }

    pub fn with_label(self, label: &str, label_width: u16) -> Self {
        Self { label: label.into(), label_width, ..self }
    }

    pub fn draw(&self, buffer: &mut Buffer, mut row: Rect, palette: Palette) {
        format!(" {}", self.label).dim().render(take_left(&mut row, self.label_width - 1), buffer);
        take_left(&mut row, 1);
        self.draw_without_label(buffer, row, palette);
    }

    pub fn draw_without_label(&self, buffer: &mut Buffer, mut row: Rect, palette: Palette) {
        let figure_width = self.figure_width.max(self.figure.len() as u16 + 1);
        let bar_width = row.width.saturating_sub(figure_width);
        let bar_area = take_left(&mut row, bar_width);
        match &self.bar {
            Some(Bar::Load(stack)) => draw_bar(buffer, bar_area, stack, palette),
            Some(Bar::Sensor { share, is_trouble }) => {
                let palette = if *is_trouble { palette.troubled() } else { palette.neutral() };
                draw_gauge(buffer, bar_area, *share, palette);
            }
            None => {}
        }
        draw_right_aligned(buffer, row, styled_figure(self.figure.clone()));
    }
}

/// Gives `3.2/24.0 GiB`. Even a small part of some GiB is in that unit, so that the figures of all
/// GPUs line up.
fn part_of(used: u64, total: u64) -> String {
    let total_text = text::bytes(total);
    let unit = total_text.find(' ').map_or("", |space| &total_text[space..]);
    let used_text = match used {
        1..TWENTIETH_GIB if unit == " GiB" => "<0.1".to_owned(),
        ..GIB if unit == " GiB" => format!("{:.1}", used as f64 / GIB as f64),
        _ => text::bytes(used),
    };
    format!("{}/{total_text}", used_text.trim_end_matches(unit))
}

/// Says whose power a device reports.
pub fn power_label(device: &Device) -> &'static str {
    let sensors = &device.sensors;
    let is_socket = sensors.power_watts.is_none() && sensors.socket_power_watts.is_some();
    if is_socket { "socket" } else { "power" }
}

/// An integrated GPU reports the limit of the whole socket, and a discrete card reports its own.
/// The limit is shown only with a reading of the same thing.
pub fn power_limit(device: &Device) -> Option<f64> {
    let is_socket = power_label(device) == "socket";
    if device.integrated == is_socket { device.sensors.power_limit_watts } else { None }
}

/// The power with its limit, as in `182/339 W`.
pub fn power_text(device: &Device) -> Option<Figure> {
    let watts = device.sensors.power_watts.or(device.sensors.socket_power_watts)?;
    let figure = match power_limit(device) {
        Some(limit) => format!("{}/{}", text::rate(watts), text::watts(limit)),
        None => text::watts(watts),
    };
    Some((power_label(device), figure))
}
