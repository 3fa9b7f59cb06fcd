//! Draws each device as a single row. The overview uses this in place of cards if there are many
//! devices or there is little room.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::widgets::Widget;

use super::cards::load_or_state;
use super::graphs::{draw_stacks, mean_load};
use super::meters::Meter;
use super::table;
use super::theme::{ACCENT, Palette, WARNING, styled_figure};
use super::widgets::{draw_right_aligned, take_left, take_top};
use crate::model::{Device, Snapshot};
use crate::text::{self, or_unknown};
use crate::tui::App;

const LEAST_ROW_WIDTH: u16 = 20;

// Each optional part is drawn only in a row that is at least this wide.
const WIDTH_FOR_MEMORY: u16 = 38;
const WIDTH_FOR_PADDED_LOAD: u16 = 40;
const WIDTH_FOR_POWER: u16 = 56;
const WIDTH_FOR_TEMPERATURE: u16 = 62;
const WIDTH_FOR_NAME: u16 = 76;
const WIDTH_FOR_MEMORY_BAR: u16 = 100;

// The widths of the parts themselves.
const INDEX_WIDTH: u16 = 4;
const MOST_NAME_WIDTH: u16 = 28;
const LEAST_LOAD_BAR_WIDTH: u16 = 8;
const MOST_LOAD_BAR_WIDTH: u16 = 22;
const LOAD_WIDTH: u16 = 7;
const PADDING: u16 = 2;
const MEMORY_BAR_WIDTH: u16 = 14;
const MEMORY_WIDTH: u16 = 16;
const POWER_WIDTH: u16 = 7;
const TEMPERATURE_WIDTH: u16 = 6;
const THROTTLE_WIDTH: u16 = 2;
const LEAST_GRAPH_WIDTH: u16 = 4;

/// Draws the rows, and takes their lines off the top of the area. They get at most three fifths of
/// its lines. If that is too few, the rows are laid out in several columns.
pub fn draw(buffer: &mut Buffer, area: &mut Rect, snapshot: &Snapshot, app: &App) {
    let lines_not_needed_by_table = area.height.saturating_sub(table::LEAST_HEIGHT);
    let most_lines = (area.height * 3 / 5).min(lines_not_needed_by_table).max(1);
    let most_columns = (area.width / LEAST_ROW_WIDTH).max(1);
    let count = u16::try_from(snapshot.devices.len()).unwrap_or(u16::MAX);
    let columns = count.div_ceil(most_lines).clamp(1, most_columns);

    let mut used = take_top(area, count.div_ceil(columns).min(most_lines));
    let row_width = used.width / columns;
    let places = usize::from(columns * used.height);
    let rows = (0..columns).flat_map(|_| take_left(&mut used, row_width).rows());
    for (index, (device, row)) in snapshot.devices.iter().zip(rows).enumerate() {
        let remaining = snapshot.devices.len() - index;
        let is_last_place = index + 1 == places;
        // The last place says how many devices do not fit, unless it is the only place.
        if is_last_place && remaining > 1 && index > 0 {
            format!("  {remaining} more GPUs").dim().render(row, buffer);
        } else {
            draw_row(buffer, row, index, device, snapshot, app);
        }
    }

    let can_spare_a_blank_line = area.height > 3 * table::LEAST_HEIGHT;
    if can_spare_a_blank_line {
        take_top(area, 1);
    }
}

fn draw_row(
    buffer: &mut Buffer,
    mut row: Rect,
    index: usize,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) {
    let width = row.width;
    let palette = Palette::new(&app.settings);
    let history = &app.data.history;

    format!("{index:>3}").fg(ACCENT).bold().render(take_left(&mut row, INDEX_WIDTH), buffer);
    if width >= WIDTH_FOR_NAME {
        let name = text::name(Some(device.name.as_deref().unwrap_or(&device.id)));
        let area = take_left(&mut row, (width / 6).min(MOST_NAME_WIDTH));
        name.trim_start_matches("NVIDIA ").render(area, buffer);
    }

    let newest_load = history.columns(&device.id, 1).next().and_then(mean_load);
    let bar = Meter::load("", newest_load, String::new()).with_figure_width(0);
    let bar_width = (width / 5).clamp(LEAST_LOAD_BAR_WIDTH, MOST_LOAD_BAR_WIDTH);
    bar.draw_without_label(buffer, take_left(&mut row, bar_width), palette);
    let load_width = if width >= WIDTH_FOR_PADDED_LOAD { PADDING + LOAD_WIDTH } else { LOAD_WIDTH };
    draw_right_aligned(buffer, take_left(&mut row, load_width), load_or_state(device));
    take_left(&mut row, PADDING);

    if width >= WIDTH_FOR_MEMORY {
        let bar_width = if width >= WIDTH_FOR_MEMORY_BAR { MEMORY_BAR_WIDTH } else { 0 };
        let area = take_left(&mut row, bar_width + MEMORY_WIDTH);
        if let Some(meter) = Meter::memory(device, snapshot) {
            meter.with_figure_width(MEMORY_WIDTH).draw_without_label(buffer, area, palette);
        }
    }
    let sensors = &device.sensors;
    if width >= WIDTH_FOR_POWER {
        let power = or_unknown(sensors.power_watts.or(sensors.socket_power_watts), text::watts);
        draw_right_aligned(buffer, take_left(&mut row, POWER_WIDTH), styled_figure(power));
    }
    if width >= WIDTH_FOR_TEMPERATURE {
        let celsius = or_unknown(sensors.temperature_celsius, text::celsius);
        draw_right_aligned(buffer, take_left(&mut row, TEMPERATURE_WIDTH), styled_figure(celsius));
        let throttle_area = take_left(&mut row, THROTTLE_WIDTH);
        if sensors.throttle_reasons.as_ref().is_some_and(|reasons| !reasons.is_empty()) {
            "!".fg(WARNING).bold().render(throttle_area, buffer);
        }
    }

    let graph = Rect { width: row.width.saturating_sub(1), ..row };
    if graph.width >= LEAST_GRAPH_WIDTH {
        let columns = history.columns(&device.id, app.ticks_per_column());
        draw_stacks(buffer, graph, columns.map(mean_load), palette);
    }
}
