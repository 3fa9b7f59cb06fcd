//! Draws each GPU as a row under a line of headings.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Span;
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::card::{self, load_or_state, short_name};
use super::notices::Notices;
use super::occupants;
use super::row_parts::{Content, LABELLED_NUMBER_WIDTH, RowParts};
use crate::model::{Device, Snapshot};
use crate::text::{self, or_unknown};
use crate::tui::app::history::Series;
use crate::tui::app::{Action, App};
use crate::tui::view::graphs::{draw_bar, draw_stacks};
use crate::tui::view::meters::Meter;
use crate::tui::view::plot::{self, SPAN_LABEL_WIDTH, Scale};
use crate::tui::view::theme::{ACCENT, Palette, styled_figure};
use crate::tui::view::widgets::{draw_right_aligned, take_left, take_right, take_top};

const LEAST_ROW_WIDTH: u16 = 20;
/// With fewer lines than this, none is spent on headings.
const HEIGHT_FOR_HEADINGS: u16 = 3;
/// There is room for `~100.0%`.
const LOAD_FIGURE_WIDTH: u16 = 7;
/// A sparkline ends below the top of its line, so that it does not fuse with the one above.
const SPARKLINE_HEIGHT: f32 = 0.75;
/// If there is room, the troubles leave this many columns to the occupants.
const LEAST_OCCUPANTS_WIDTH: u16 = 10;

/// The lines that this many rows need, with their headings.
pub fn wanted_height(count: usize) -> u16 {
    if count == 0 { 0 } else { u16::try_from(count + 1).unwrap_or(u16::MAX) }
}

/// Returns how many lines it used. With too few lines, the rows are laid out in several columns.
/// With lines to spare, each working GPU gets a plot of its load below its row.
pub fn draw(
    buffer: &mut Buffer,
    mut area: Rect,
    devices: &[&Device],
    snapshot: &Snapshot,
    app: &mut App,
) -> u16 {
    if area.is_empty() || devices.is_empty() {
        return 0;
    }
    let count = u16::try_from(devices.len()).unwrap_or(u16::MAX);
    let headings_height = u16::from(area.height >= HEIGHT_FOR_HEADINGS || area.height > count);
    let most_lines = area.height - headings_height;
    let columns = count.div_ceil(most_lines).min(area.width / LEAST_ROW_WIDTH).max(1);
    let lines = count.div_ceil(columns).min(most_lines);

    let is_working = |device: &Device, app: &App| !app.data.history.is_idle(device);
    let working = devices.iter().filter(|device| is_working(device, app)).count() as u16;
    let spare_lines = if columns == 1 { most_lines - lines } else { 0 };
    let plot_height = spare_lines.checked_div(working).unwrap_or(0);

    let widest_name = devices.iter().map(|device| short_name(device).width()).max().unwrap_or(0);
    let content = Content {
        widest_name: u16::try_from(widest_name).unwrap_or(u16::MAX),
        has_sparklines: working > 0 && plot_height == 0,
    };
    let column_width = area.width / columns;
    let mut remaining = devices;
    for column in 0..columns {
        let mut place = take_left(&mut area, column_width);
        let headings = RowParts::new(take_top(&mut place, headings_height), content);
        let mut span_ns = 0;
        for line in 0..lines {
            let [device, rest @ ..] = remaining else { break };
            let row = take_top(&mut place, 1);
            // The last place says how many devices do not fit, unless it is the only place.
            let is_last_place = column + 1 == columns && line + 1 == lines;
            if is_last_place && !rest.is_empty() && remaining.len() < devices.len() {
                format!("  {} more GPUs", remaining.len()).dim().render(row, buffer);
                break;
            }
            let below = take_top(&mut place, if is_working(device, app) { plot_height } else { 0 });
            let parts = RowParts::new(row, content);
            span_ns = span_ns.max(draw_row(buffer, &parts, below, device, snapshot, app));
            app.click_targets.add(row.union(below), Action::OpenGpu(device.id.clone()));
            remaining = rest;
        }
        if headings_height > 0 {
            headings.draw_headings(buffer, span_ns);
        }
    }
    headings_height + lines + plot_height * working
}

/// Returns how far back its sparkline reaches.
fn draw_row(
    buffer: &mut Buffer,
    parts: &RowParts,
    below: Rect,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) -> u64 {
    let palette = Palette::new(&app.settings);
    let notices = Notices::of(device, snapshot, app);
    draw_number(buffer, parts.number, device, &notices, app);
    short_name(device).render(parts.name, buffer);
    draw_load(buffer, parts.load, device, app);
    if let Some(meter) = Meter::memory(device, snapshot) {
        meter.draw_without_label(buffer, parts.memory, palette);
    }
    let sensors = &device.sensors;
    let power = or_unknown(sensors.power_watts.or(sensors.socket_power_watts), text::watts);
    draw_right_aligned(buffer, parts.power, styled_figure(power));
    let celsius = or_unknown(sensors.temperature_celsius, text::celsius);
    draw_right_aligned(buffer, parts.temperature, styled_figure(celsius));

    let mut load = app.data.history.load_series(device, app.viewport(parts.graph.width));
    draw_sparkline(buffer, parts.graph, &load, palette);
    let span_ns = load.span_ns;
    if !below.is_empty() {
        load = draw_plot(buffer, below, device, app);
    }

    let mut rest = parts.rest;
    let troubles = notices.line(rest.width.saturating_sub(LEAST_OCCUPANTS_WIDTH));
    let troubles_area = take_right(&mut rest, troubles.width() as u16);
    troubles.render(troubles_area, buffer);
    if rest.width >= LEAST_OCCUPANTS_WIDTH {
        // A blank keeps the occupants apart from the troubles.
        take_right(&mut rest, troubles_area.width.min(1));
        let occupants = occupants::of(device, &load, snapshot, app);
        occupants::shared_line(&occupants, rest.width, palette).render(rest, buffer);
    }
    span_ns
}

fn draw_number(buffer: &mut Buffer, area: Rect, device: &Device, notices: &Notices, app: &App) {
    let plain = Style::new().fg(ACCENT).bold();
    let (cursor, style) = if card::is_selected(device, app) {
        ("▶", plain.reversed())
    } else {
        (" ", notices.badge_style().unwrap_or(plain))
    };
    let number = if area.width >= LABELLED_NUMBER_WIDTH {
        format!("{cursor}GPU {:<2} ", device.index)
    } else {
        format!("{cursor}{:>2} ", device.index)
    };
    Span::styled(number, style).render(area, buffer);
}

fn draw_load(buffer: &mut Buffer, mut area: Rect, device: &Device, app: &App) {
    draw_right_aligned(buffer, area, load_or_state(device));
    take_right(&mut area, LOAD_FIGURE_WIDTH);
    if text::figures::state(device).is_none()
        && let Some(load) = app.data.history.ticks(device).next().and_then(|tick| tick.load)
    {
        draw_bar(buffer, area, &load, Palette::new(&app.settings));
    }
}

fn draw_sparkline(buffer: &mut Buffer, area: Rect, load: &Series, palette: Palette) {
    let lowered =
        load.columns.iter().map(|stack| Some((*stack)?.map(|part| part * SPARKLINE_HEIGHT)));
    draw_stacks(buffer, area, lowered, palette);
}

fn draw_plot(buffer: &mut Buffer, mut area: Rect, device: &Device, app: &App) -> Series {
    let palette = Palette::new(&app.settings);
    let label_area = take_right(&mut area, SPAN_LABEL_WIDTH);
    let load = card::load_series(device, area, app);
    if area.height > 1 {
        plot::draw(buffer, area, &load, Scale::LOAD, palette);
    } else {
        draw_sparkline(buffer, area, &load, palette);
    }
    plot::draw_span(buffer, Rect { height: 1, ..label_area }, load.span_ns);
    load
}
