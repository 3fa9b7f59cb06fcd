//! The right side of a device's card: a graph of its load, and below that a strip for each sensor.
//! A strip is a graph that is one or two lines tall.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};

use super::graphs::{draw_series, draw_stacks, mean, mean_load};
use super::meters::FULL_SCALE_CELSIUS;
use super::theme::Palette;
use super::widgets::{draw_right_aligned, set_cell, take_left, take_top};
use crate::model::{Device, Snapshot};
use crate::text::duration;
use crate::tui::App;
use crate::tui::app::history::Tick;

const AXIS_WIDTH: u16 = 8;
/// The graph of the load keeps at least this many lines. Strips that would take them are left out.
const LEAST_LOAD_HEIGHT: u16 = 5;
const LEAST_HEIGHT_FOR_MIDDLE_LINE: u16 = 6;
const LEAST_HEIGHT_FOR_TALL_STRIPS: u16 = 18;
/// The dashes of a grid line are this far apart, so that they do not look like the dotted line of
/// idle time.
const GRID_MARK_SPACING: usize = 4;
/// If a sensor has no known limit, the top of its strip is its peak value times this.
const HEADROOM: f32 = 1.3;

/// A sensor that can have a strip.
struct Sensor {
    label: &'static str,
    read: fn(&Tick) -> Option<f32>,
    /// The value at the top of the strip, unless a reading exceeds it.
    limit: Option<f64>,
}

/// Draws the graphs into `area`. The time that they span is written on the line above it, which is
/// the card's border.
pub fn draw(buffer: &mut Buffer, mut area: Rect, device: &Device, snapshot: &Snapshot, app: &App) {
    let mut sensors = sensors_with_values(device, app);
    sensors.truncate(area.height.saturating_sub(LEAST_LOAD_HEIGHT).into());
    let strip_height = if area.height >= LEAST_HEIGHT_FOR_TALL_STRIPS { 2 } else { 1 };
    let load_height = area.height - strip_height * sensors.len() as u16;

    draw_load(buffer, take_top(&mut area, load_height), device, snapshot, app);
    for sensor in &sensors {
        draw_strip(buffer, take_top(&mut area, strip_height), sensor, device, app);
    }
}

/// The sensors that have a value in one of the two newest columns. The newest column alone is too
/// little, because it may be incomplete.
fn sensors_with_values(device: &Device, app: &App) -> Vec<Sensor> {
    let memory_limit = device.sensors.memory_total_bytes.map(|bytes| bytes as f64);
    let mut sensors = vec![
        Sensor { label: "mem", read: |tick| tick.memory_bytes, limit: memory_limit },
        Sensor { label: "power", read: |tick| tick.watts, limit: device.sensors.power_limit_watts },
        Sensor { label: "temp", read: |tick| tick.celsius, limit: Some(FULL_SCALE_CELSIUS) },
    ];
    sensors.retain(|sensor| {
        let columns = app.data.history.columns(&device.id, app.ticks_per_column());
        columns.take(2).flatten().any(|tick| (sensor.read)(tick).is_some())
    });
    sensors
}

fn draw_load(buffer: &mut Buffer, mut area: Rect, device: &Device, snapshot: &Snapshot, app: &App) {
    let axis = take_left(&mut area, AXIS_WIDTH);
    draw_grid(buffer, axis, area);
    let columns = app.data.history.columns(&device.id, app.ticks_per_column());
    draw_stacks(buffer, area, columns.map(mean_load), Palette::new(&app.settings));

    let ticks_shown = u64::from(area.width) * app.ticks_per_column() as u64;
    let shown_ns = snapshot.interval_ns.saturating_mul(ticks_shown);
    if shown_ns > 0 {
        let top_border = Rect { y: area.y - 1, height: 1, ..area };
        draw_right_aligned(buffer, top_border, format!(" last {} ", duration(shown_ns)).dim());
    }
}

fn draw_grid(buffer: &mut Buffer, axis: Rect, graph: Rect) {
    let Some(bottom_row) = axis.rows().next_back() else { return };
    draw_right_aligned(buffer, bottom_row, "0 ".dim());

    let mut draw_line = |y: u16, label: &str| {
        draw_right_aligned(buffer, Rect { y, height: 1, ..axis }, label.dim());
        for x in (graph.left()..graph.right()).step_by(GRID_MARK_SPACING) {
            set_cell(buffer, x, y, "'", Style::new().dim());
        }
    };
    if axis.height >= LEAST_HEIGHT_FOR_MIDDLE_LINE {
        draw_line(axis.y + axis.height / 2, "50% ");
    }
    draw_line(axis.y, "100% ");
}

fn draw_strip(buffer: &mut Buffer, mut area: Rect, sensor: &Sensor, device: &Device, app: &App) {
    let axis = take_left(&mut area, AXIS_WIDTH);
    if let Some(bottom_row) = axis.rows().next_back() {
        draw_right_aligned(buffer, bottom_row, format!("{} ", sensor.label).dim());
    }
    let columns = app.data.history.columns(&device.id, app.ticks_per_column());
    let values: Vec<Option<f32>> =
        columns.take(area.width.into()).map(|ticks| mean(ticks.map(sensor.read))).collect();
    let peak = values.iter().flatten().copied().fold(0.0, f32::max);
    let top = match sensor.limit {
        Some(limit) => peak.max(limit as f32),
        None => peak * HEADROOM,
    };
    draw_series(buffer, area, &values, top, Palette::new(&app.settings));
}
