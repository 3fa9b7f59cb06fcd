//! Lays out the overview: notes, screens, devices and the process table.
//! The processes view is the same without the screens and the devices.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::cards::{self, CardGrid};
use super::theme::{ACCENT, WARNING};
use super::widgets::take_top;
use super::{fleet, screens, table};
use crate::model::Snapshot;
use crate::text::printable;
use crate::tui::app::{App, View};

/// The room for the table grows by this many rows at a time, so that the layout seldom jumps.
const TABLE_GROWTH: usize = 4;
const LEAST_WANTED_TABLE_HEIGHT: usize = 9;
const MOST_WANTED_TABLE_HEIGHT: usize = 100;

pub fn draw(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    draw_notes(buffer, &mut area, snapshot);
    if app.view == View::Overview {
        screens::draw(buffer, &mut area, snapshot, app);
        draw_devices(buffer, &mut area, snapshot, app);
    }
    if !snapshot.devices.is_empty() || !app.rows.list.is_empty() {
        table::draw(buffer, area, snapshot, app);
    }
}

/// Draws the marks and notes, and takes their lines off the top of the area.
fn draw_notes(buffer: &mut Buffer, area: &mut Rect, snapshot: &Snapshot) {
    let mut notes: Vec<Line> = Vec::new();
    for mark in &snapshot.marks {
        notes.push(format!("mark: {}", printable(&mark.text)).fg(ACCENT).bold().into());
    }
    for note in &snapshot.notes {
        notes.push(printable(note).fg(WARNING).into());
    }
    let width = usize::from(area.width.max(1));
    let wrapped_lines: usize = notes.iter().map(|note| note.width().div_ceil(width)).sum();
    // If there are no devices, the notes explain why, and get all the room that they need.
    // Otherwise they get at most a fifth of the area.
    let height = if snapshot.devices.is_empty() {
        wrapped_lines + 1
    } else {
        wrapped_lines.min(usize::from(area.height / 5))
    };
    Paragraph::new(notes).wrap(Wrap { trim: true }).render(take_top(area, height as u16), buffer);
}

/// Draws the devices, and takes their lines off the top of the area. The table keeps the lines that
/// it needs, up to half of the area, and cards may use the rest.
fn draw_devices(buffer: &mut Buffer, area: &mut Rect, snapshot: &Snapshot, app: &App) {
    let rows_and_header = app.rows.list.len().next_multiple_of(TABLE_GROWTH) + 1;
    let wanted = rows_and_header.clamp(LEAST_WANTED_TABLE_HEIGHT, MOST_WANTED_TABLE_HEIGHT) as u16;
    let table_height = wanted.min(area.height / 2).max(table::LEAST_HEIGHT);
    let room = area.height.saturating_sub(table_height);
    match CardGrid::fit(snapshot.devices.len(), area.width, room) {
        Some(grid) => cards::draw(buffer, take_top(area, grid.height()), grid, snapshot, app),
        None => fleet::draw(buffer, area, snapshot, app),
    }
}
