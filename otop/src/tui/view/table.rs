//! Draws the process table. Only the rows that are on screen are formatted.

use ratatui::buffer::Buffer;
use ratatui::layout::{Alignment, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::table_cells;
use super::theme::ACCENT;
use super::widgets::{draw_placeholder, take_left, take_top};
use crate::model::{Device, Snapshot};
use crate::source::Tasks;
use crate::text::columns::Column;
use crate::text::printable;
use crate::tui::app::{Action, App, TableChange};
use crate::tui::settings::Group;

/// The table needs this many lines for its header and a few rows.
pub const LEAST_HEIGHT: u16 = 4;
/// The room for the table grows by this many rows at a time, so that the layout seldom jumps.
const ROWS_OF_GROWTH: usize = 4;
/// If the table is too wide, the columns with these names are dropped in this order until it fits.
/// The sort column is never dropped.
const EXPENDABLE: [&str; 22] = [
    "energy",
    "host_memory",
    "kind",
    "latency_p99",
    "copies",
    "gpu_per_frame",
    "power",
    "wait",
    "runs_in",
    "time",
    "engines",
    "engine",
    "cpu",
    "user",
    "launches",
    "jobs",
    "blocked",
    "bound",
    "wait_p99",
    "fps",
    "gpu",
    "memory",
];
const COLUMN_GAP: u16 = 1;
/// The least width of the name column. It includes room for the swatch and a few levels of the
/// tree.
const NAME_WIDTH: u16 = 20;
/// The width of the name column's title, with its indent and a sort arrow.
const NAME_TITLE_WIDTH: usize = 8;
/// On a screen narrower than this, the table may overhang the right edge. That cuts its last column
/// short, which is better than dropping a whole column.
const NARROW_SCREEN: u16 = 60;
const OVERHANG_ON_NARROW_SCREEN: u16 = 6;

/// A column, and where its title is.
struct PlacedColumn {
    column: Column,
    header: Rect,
}

/// The lines that it needs for its header and all of its rows.
pub fn wanted_height(app: &App) -> u16 {
    let rows = app.rows.most_rows.max(1).next_multiple_of(ROWS_OF_GROWTH);
    u16::try_from(rows + 1).unwrap_or(u16::MAX)
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    app.rows.columns.on_screen = fitting_columns(app, area.width);
    let header = take_top(&mut area, 1);
    let columns = place_columns(header, snapshot, app);
    draw_titles(buffer, &columns, app);
    buffer.set_style(header, Style::new().bold().underlined());
    draw_summary(buffer, &mut area, &columns, app);

    app.page_size = area.height.into();
    app.rows.scroll_to_selection(app.page_size);
    if app.rows.list.is_empty() {
        let is_open_and_silent = |device: &Device| {
            app.rows.device.as_ref() == Some(&device.id) && device.state.is_silent()
        };
        let reason = if app.rows.is_narrowed() {
            "No process matches. Esc shows all."
        } else if snapshot.devices.iter().any(is_open_and_silent) {
            "This GPU does not answer, so its processes are unknown."
        } else if app.rows.device.is_some() {
            "No process uses this GPU."
        } else {
            "No process uses a GPU."
        };
        draw_placeholder(buffer, area, reason);
    }
    for (index, line) in (app.rows.first_shown..app.rows.list.len()).zip(area.rows()) {
        draw_row(buffer, line, index, &columns, snapshot, app);
        app.click_targets.add(line, Action::Select(index));
    }
}

fn least_width(column: &Column) -> u16 {
    if *column == Column::Name { NAME_WIDTH } else { column.width() }
}

fn total_width(columns: &[Column]) -> u16 {
    columns.iter().map(|column| least_width(column) + COLUMN_GAP).sum()
}

fn fitting_columns(app: &App, screen_width: u16) -> Vec<Column> {
    let overhang = if screen_width < NARROW_SCREEN { OVERHANG_ON_NARROW_SCREEN } else { 0 };
    let mut columns = app.rows.columns.available.clone();
    for name in EXPENDABLE {
        if total_width(&columns) <= screen_width + overhang {
            break;
        }
        columns.retain(|column| column.name() != name || *column == app.settings.sort);
    }
    columns
}

/// A group's total over several GPUs can be too long for a column that is meant for one process.
fn needed_width(column: &Column, snapshot: &Snapshot, app: &App) -> u16 {
    let mut width = least_width(column);
    if app.settings.group != Group::None && !column.is_text() {
        for row in app.rows.list.iter().filter(|row| row.members.is_some()) {
            width = width.max(table_cells::cell(column, row, snapshot, app).width() as u16);
        }
    }
    width
}

/// Gives each column its part of the header line. The name gets whatever room is left over.
fn place_columns(mut header: Rect, snapshot: &Snapshot, app: &App) -> Vec<PlacedColumn> {
    let columns = &app.rows.columns.on_screen;
    let widths: Vec<u16> =
        columns.iter().map(|column| needed_width(column, snapshot, app)).collect();
    let total: u16 = widths.iter().map(|width| width + COLUMN_GAP).sum();
    // The last column needs no gap after it.
    let spare = header.width.saturating_sub(total) + COLUMN_GAP;
    let mut placed = Vec::new();
    for (column, width) in columns.iter().zip(widths) {
        let extra = if *column == Column::Name { spare } else { 0 };
        let area = take_left(&mut header, width + extra);
        take_left(&mut header, COLUMN_GAP);
        placed.push(PlacedColumn { column: column.clone(), header: area });
    }
    placed
}

fn alignment(column: &Column) -> Alignment {
    if column.is_text() { Alignment::Left } else { Alignment::Right }
}

fn draw_titles(buffer: &mut Buffer, columns: &[PlacedColumn], app: &mut App) {
    for PlacedColumn { column, header } in columns {
        // Names have a swatch before them.
        let indent = if *column == Column::Name { "  " } else { "" };
        let mut title = Span::from(format!("{indent}{}", column.title()));
        let mut on_click = TableChange::SortBy(column.clone());
        if *column == app.settings.sort {
            let arrow = if app.settings.descending { "▼" } else { "▲" };
            title = format!("{title}{arrow}").fg(ACCENT);
            on_click = TableChange::InvertOrder;
        }
        Line::from(title).alignment(alignment(column)).render(*header, buffer);
        app.click_targets.add(*header, Action::Table(on_click));
    }
}

/// Draws the [`summary`] beside the title of the name column. If it does not fit there, it takes a
/// line off the top of `body`.
fn draw_summary(buffer: &mut Buffer, body: &mut Rect, columns: &[PlacedColumn], app: &App) {
    let Some(name) = columns.iter().find(|placed| placed.column == Column::Name) else { return };
    let summary = summary(app);
    if summary.is_empty() {
        return;
    }
    let line = Line::from(summary.fg(ACCENT).not_bold()).right_aligned();
    let fits = NAME_TITLE_WIDTH + line.width() <= name.header.width.into();
    let area = if fits { name.header } else { take_top(body, 1) };
    line.render(area, buffer);
}

/// Says how the table is filtered, grouped or extended.
fn summary(app: &App) -> String {
    let rows = &app.rows;
    let mut parts = Vec::new();
    if !rows.filter.is_empty() {
        parts.push(format!(" filter: {} ", printable(&rows.filter)));
    }
    if let Some(user) = &rows.user {
        parts.push(format!(" user: {} ", printable(user)));
    }
    if app.settings.group != Group::None {
        let grouped_by = app.settings.group.name();
        match &rows.open_group {
            Some(open) => parts.push(format!(" {grouped_by}: {} ", printable(&open.name))),
            None => parts.push(format!(" by {grouped_by} ")),
        }
    }
    match app.tasks {
        Tasks::None => {}
        Tasks::Processes => parts.push(format!(" all {} processes ", rows.list.len())),
        Tasks::Threads => parts.push(format!(" all {} threads ", rows.list.len())),
    }
    parts.concat()
}

fn draw_row(
    buffer: &mut Buffer,
    line: Rect,
    index: usize,
    columns: &[PlacedColumn],
    snapshot: &Snapshot,
    app: &App,
) {
    let row = &app.rows.list[index];
    let process = app.rows.process(row);
    for PlacedColumn { column, header } in columns {
        let content = table_cells::cell(column, row, snapshot, app);
        let cell = Rect { x: header.x, width: header.width, ..line };
        content.alignment(alignment(column)).render(cell, buffer);
    }

    // Unless all processes are listed, a row without a device is the tree's stand-in for a parent.
    let is_only_a_parent =
        process.device.is_empty() && row.members.is_none() && app.tasks == Tasks::None;
    if app.rows.selected == Some(index) {
        buffer.set_style(line, Style::new().reversed().not_dim());
    } else if process.exited || is_only_a_parent {
        buffer.set_style(line, Style::new().dim());
    }
}
