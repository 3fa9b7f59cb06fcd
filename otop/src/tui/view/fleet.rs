//! A row for each device, where there are many or there is little room.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::cards::{self, Meter};
use super::graphs::{draw_stacks, mean_load};
use super::theme::{ACCENT, WARNING, figure};
use super::{LEAST_TABLE_HEIGHT, take, take_left};
use crate::model::{Device, Snapshot};
use crate::text::{self, or_unknown};
use crate::tui::App;

const LEAST_ROW_WIDTH: u16 = 20;

/// Takes what it needs off the top of the area.
pub fn draw(buffer: &mut Buffer, area: &mut Rect, snapshot: &Snapshot, app: &App) {
    let room = (area.height * 3 / 5).min(area.height.saturating_sub(LEAST_TABLE_HEIGHT)).max(1);
    let count = u16::try_from(snapshot.devices.len()).unwrap_or(u16::MAX);
    let columns = count.div_ceil(room).clamp(1, (area.width / LEAST_ROW_WIDTH).max(1));
    let mut own = take(area, count.div_ceil(columns).min(room));
    let (width, places) = (own.width / columns, usize::from(columns * own.height));
    let rows = (0..columns).flat_map(|_| take_left(&mut own, width).rows());
    for ((index, device), row) in snapshot.devices.iter().enumerate().zip(rows) {
        match snapshot.devices.len() - index {
            left @ 2.. if index + 1 == places && index > 0 => {
                format!("  {left} more GPUs").dim().render(row, buffer)
            }
            _ => draw_row(buffer, row, index, device, snapshot, app),
        }
    }
    take(area, (area.height > 3 * LEAST_TABLE_HEIGHT).into());
}

fn draw_row(
    buffer: &mut Buffer,
    mut row: Rect,
    index: usize,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) {
    let (width, sensors) = (row.width, &device.sensors);
    let history = |ticks| app.data.history.columns(&device.id, ticks).map(mean_load);
    let mut part = |least_width: u16, own: u16| {
        take_left(&mut row, if width >= least_width { own } else { 0 })
    };
    format!("{index:>3}").fg(ACCENT).bold().render(part(0, 4), buffer);
    let name = text::name(device.name.as_deref().or(Some(&device.id)));
    name.trim_start_matches("NVIDIA ").render(part(76, (width / 6).min(28)), buffer);
    Meter::of_load("", history(1).next().flatten(), String::new()).draw(
        buffer,
        part(0, (width / 5).clamp(8, 22)),
        0,
        0,
        app,
    );
    Line::from(cards::load(device))
        .right_aligned()
        .render(part(0, if width < 40 { 7 } else { 9 }), buffer);
    part(0, 2);
    let memory = part(38, if width >= 100 { 30 } else { 16 });
    cards::memory(device, snapshot)
        .into_iter()
        .for_each(|meter| meter.draw(buffer, memory, 0, 16, app));
    let is_throttled = sensors.throttle_reasons.as_ref().is_some_and(|reasons| !reasons.is_empty());
    for (least_width, own, text) in [
        (56, 7, or_unknown(sensors.power_watts.or(sensors.socket_power_watts), text::watts)),
        (62, 6, or_unknown(sensors.temperature_celsius, text::celsius)),
    ] {
        Line::from(figure(text)).right_aligned().render(part(least_width, own), buffer);
    }
    if is_throttled { "!" } else { "" }.fg(WARNING).bold().render(part(62, 2), buffer);
    if row.width >= 5 {
        draw_stacks(
            buffer,
            Rect { width: row.width - 1, ..row },
            history(app.ticks_a_column()),
            app.settings.color,
        );
    }
}
