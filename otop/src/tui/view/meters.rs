//! Draws meters, and makes those of the sensors. A meter is one line with a label, a bar and a
//! figure.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::widgets::Widget;

use super::graphs::{draw_bar, one_colour};
use super::theme::{Palette, styled_figure};
use super::widgets::{draw_right_aligned, take_left};
use crate::model::{Device, Snapshot};
use crate::text::{self, marked, printable};
use crate::tui::app::history::{Stack, memory_used};

pub const LABEL_WIDTH: u16 = 9;
/// There is room for `~100.0%` and a space.
const LOAD_FIGURE_WIDTH: u16 = 8;
/// There is room for `12.5/24.0 GiB` and spaces.
const SENSOR_FIGURE_WIDTH: u16 = 15;
/// The temperature that fills a bar or a graph.
pub const FULL_SCALE_CELSIUS: f64 = 100.0;

pub struct Meter {
    label: String,
    /// What fills the bar. It is `None` if the figure is unknown, or has no limit to be compared
    /// with.
    bar: Option<Stack>,
    figure: String,
    /// The columns that are reserved for the figure. A longer figure makes the bar shorter.
    figure_width: u16,
    /// A sensor's bar has a neutral colour. A load's bar has the colours of its processes.
    is_sensor: bool,
}

impl Meter {
    pub fn load(label: &str, bar: Option<Stack>, figure: String) -> Self {
        let label = printable(label).into();
        Self { label, bar, figure, figure_width: LOAD_FIGURE_WIDTH, is_sensor: false }
    }

    /// `share` is how much of the bar is filled, from 0 to 1.
    fn sensor(label: &str, share: Option<f64>, figure: String) -> Self {
        let bar = share.map(|share| one_colour(0, 100.0 * share as f32));
        Self {
            label: label.into(),
            bar,
            figure,
            figure_width: SENSOR_FIGURE_WIDTH,
            is_sensor: true,
        }
    }

    /// The meter of a device's memory. Its figure reads `3.2/24.0 GiB`, or `512 MiB/24.0 GiB` if
    /// the units differ.
    pub fn memory(device: &Device, snapshot: &Snapshot) -> Option<Self> {
        let used = memory_used(device, snapshot)?;
        let is_estimate = device.sensors.memory_used_bytes.is_none();
        let used_text = marked(Some(used), is_estimate, text::bytes);
        let Some(total) = device.sensors.memory_total_bytes.filter(|&bytes| bytes > 0) else {
            return Some(Self::sensor("memory", None, used_text));
        };
        let total_text = text::bytes(total);
        let unit = total_text.find(' ').map_or("", |space| &total_text[space..]);
        let figure = format!("{}/{total_text}", used_text.trim_end_matches(unit));
        Some(Self::sensor("memory", Some(used as f64 / total as f64), figure))
    }

    /// The GPU's own power, or else that of the whole socket.
    pub fn power(device: &Device) -> Option<Self> {
        let sensors = &device.sensors;
        let watts = sensors.power_watts.or(sensors.socket_power_watts)?;
        let is_socket = sensors.power_watts.is_none();
        let label = if is_socket { "socket" } else { "power" };
        // An integrated GPU reports the limit of the whole socket, and a discrete card reports its
        // own. The limit is shown only with a reading of the same thing.
        let limit_applies = device.integrated == is_socket;
        let meter = match sensors.power_limit_watts {
            Some(limit) if limit_applies => {
                let figure = format!("{}/{}", text::rate(watts), text::watts(limit));
                Self::sensor(label, Some(watts / limit), figure)
            }
            _ => Self::sensor(label, None, text::watts(watts)),
        };
        Some(meter)
    }

    pub fn temperature(device: &Device) -> Option<Self> {
        let celsius = device.sensors.temperature_celsius?;
        Some(Self::sensor("temp", Some(celsius / FULL_SCALE_CELSIUS), text::celsius(celsius)))
    }

    pub fn with_figure_width(self, figure_width: u16) -> Self {
        Self { figure_width, ..self }
    }

    pub fn draw(&self, buffer: &mut Buffer, mut row: Rect, palette: Palette) {
        format!(" {}", self.label).dim().render(take_left(&mut row, LABEL_WIDTH), buffer);
        take_left(&mut row, 1);
        self.draw_without_label(buffer, row, palette);
    }

    pub fn draw_without_label(&self, buffer: &mut Buffer, mut row: Rect, palette: Palette) {
        let figure_width = self.figure_width.max(self.figure.len() as u16 + 1);
        let bar_width = row.width.saturating_sub(figure_width);
        let bar_area = take_left(&mut row, bar_width);
        if let Some(stack) = &self.bar {
            let palette = if self.is_sensor { palette.neutral() } else { palette };
            draw_bar(buffer, bar_area, stack, palette);
        }
        draw_right_aligned(buffer, row, styled_figure(self.figure.clone()));
    }
}
