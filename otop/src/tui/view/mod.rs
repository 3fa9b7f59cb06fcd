//! Drawing. Text keeps the terminal's own colours, so light and dark themes both work.

mod bars;
mod cards;
mod detail;
mod fleet;
mod graphs;
mod popups;
mod stalls;
mod table;
mod theme;
mod timeline;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::app::{App, View};
use crate::model::Snapshot;
use crate::text::printable;

/// The header of the process table, and a few of its rows.
const LEAST_TABLE_HEIGHT: u16 = 4;

pub fn draw(frame: &mut Frame, app: &mut App) {
    let (area, buffer) = (frame.area(), frame.buffer_mut());
    app.targets.clear();
    let heights = [
        Constraint::Length(1),
        Constraint::Length((area.height >= 14).into()),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [tabs, status, mut body, keys] = Layout::vertical(heights).areas(area);
    bars::draw_tabs(buffer, tabs, app, status.is_empty());
    bars::draw_status(buffer, status, app);
    bars::draw_keys(buffer, keys, app);
    bars::draw_banners(buffer, &mut body, app);

    match app.data.snapshot.clone() {
        None => say(buffer, body, "Starting..."),
        Some(snapshot) if app.detail.is_some() => detail::draw(buffer, body, &snapshot, app),
        Some(snapshot) => match app.view {
            View::Overview | View::Processes => draw_overview(buffer, body, &snapshot, app),
            View::Stalls => stalls::draw(buffer, body, app),
            View::Timeline => timeline::draw(buffer, body, &snapshot, app),
        },
    }
    popups::draw(buffer, body, app);
    theme::adapt(buffer, &app.settings);
}

fn draw_overview(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    let marks = snapshot
        .marks
        .iter()
        .map(|mark| format!("mark: {}", printable(&mark.text)).fg(theme::ACCENT).bold());
    let notes = snapshot.notes.iter().map(|note| printable(note).fg(theme::WARNING));
    let notes: Vec<Line> = marks.chain(notes).map(Line::from).collect();
    let lines = notes
        .iter()
        .map(|note| note.width().div_ceil(usize::from(area.width.max(1))))
        .sum::<usize>();
    let height = if snapshot.devices.is_empty() {
        lines + 1
    } else {
        lines.min(usize::from(area.height / 5))
    };
    Paragraph::new(notes).wrap(Wrap { trim: true }).render(take(&mut area, height as u16), buffer);

    if app.view == View::Overview {
        // The graphs have what a short table leaves, and at least half.
        let wanted = (app.rows.list.len().next_multiple_of(4) + 1).clamp(9, 100) as u16;
        let room = area.height.saturating_sub(wanted.min(area.height / 2).max(LEAST_TABLE_HEIGHT));
        match cards::Grid::new(snapshot.devices.len(), area.width, room) {
            Some(grid) => cards::draw(buffer, take(&mut area, grid.height()), &grid, snapshot, app),
            None => fleet::draw(buffer, &mut area, snapshot, app),
        }
    }
    if !snapshot.devices.is_empty() || !app.rows.list.is_empty() {
        table::draw(buffer, area, snapshot, app);
    }
}

/// Cuts lines off the top of an area.
fn take(area: &mut Rect, height: u16) -> Rect {
    let top = Rect { height: height.min(area.height), ..*area };
    (area.y, area.height) = (top.bottom(), area.height - top.height);
    top
}

/// Cuts columns off its left.
fn take_left(area: &mut Rect, width: u16) -> Rect {
    let left = Rect { width: width.min(area.width), ..*area };
    (area.x, area.width) = (left.right(), area.width - left.width);
    left
}

fn say(buffer: &mut Buffer, mut area: Rect, text: &str) {
    take(&mut area, 1);
    Paragraph::new(text).dim().centered().wrap(Wrap { trim: true }).render(area, buffer);
}

/// Lines from `scroll` on, which is brought back if it is past the end.
fn draw_scrolled(buffer: &mut Buffer, area: Rect, lines: Vec<Line>, scroll: &mut usize) {
    let hidden = lines.len().saturating_sub(area.height.into());
    *scroll = hidden.min(*scroll);
    lines
        .into_iter()
        .skip(*scroll)
        .zip(area.rows())
        .for_each(|(line, row)| line.render(row, buffer));
    if let Some(last) = area.rows().next_back().filter(|_| *scroll < hidden) {
        Line::from(" ▼ ".fg(theme::ACCENT).not_dim()).right_aligned().render(last, buffer);
    }
}
