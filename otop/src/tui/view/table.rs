//! The process table. Only the rows in sight cost anything.

use ratatui::buffer::Buffer;
use ratatui::layout::{Alignment, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::theme::{self, ACCENT, figure};
use super::{say, take, take_left};
use crate::model::{Process, Snapshot};
use crate::source::Tasks;
use crate::text::columns::Column;
use crate::text::printable;
use crate::tui::app::history::COLOURS;
use crate::tui::app::rows::Row;
use crate::tui::app::{Action, App};
use crate::tui::settings::Group;

/// On a narrow screen, columns leave in this order.
const EXPENDABLE: [&str; 20] = [
    "energy",
    "host_memory",
    "kind",
    "latency_p99",
    "copies",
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
    "gpu",
    "memory",
];
/// With its colour and a few levels of the tree.
const NAME_WIDTH: u16 = 20;

fn width(column: &Column) -> u16 {
    if *column == Column::Name { NAME_WIDTH } else { column.width() }
}

fn fitting_columns(app: &App, room: u16) -> Vec<Column> {
    let mut columns = app.rows.available.clone();
    for name in EXPENDABLE {
        if columns.iter().map(|column| width(column) + 1).sum::<u16>()
            > room + if room < 60 { 6 } else { 0 }
        {
            columns.retain(|column| column.name() != name || *column == app.settings.sort);
        }
    }
    columns
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    let columns = fitting_columns(app, area.width);
    let spare = area.width.saturating_sub(columns.iter().map(|column| width(column) + 1).sum());
    let cells = |mut row: Rect| {
        let mut cell = move |column: &Column| {
            let cell = take_left(
                &mut row,
                width(column) + if *column == Column::Name { spare + 1 } else { 0 },
            );
            take_left(&mut row, 1);
            cell
        };
        columns.iter().map(move |column| (column, cell(column)))
    };
    let side = |column: &Column| if column.is_text() { Alignment::Left } else { Alignment::Right };

    let header = take(&mut area, 1);
    for (column, cell) in cells(header) {
        let indent = if *column == Column::Name { "  " } else { "" };
        let (title, action) = match (*column == app.settings.sort, app.settings.descending) {
            (false, _) => {
                (format!("{indent}{}", column.title()).into(), Action::Sort(column.clone()))
            }
            (true, descending) => (
                format!("{indent}{}{}", column.title(), if descending { "▼" } else { "▲" })
                    .fg(ACCENT),
                Action::Invert,
            ),
        };
        Line::from(title).alignment(side(column)).render(cell, buffer);
        app.targets.push((cell, action));
    }
    buffer.set_style(header, Style::new().bold().underlined());
    if let Some((_, cell)) = cells(header).find(|(column, _)| **column == Column::Name) {
        let note = Line::from(narrowing(app).fg(ACCENT).not_bold()).right_aligned();
        let is_short = note.width() + 8 > cell.width.into();
        let place = if is_short && note.width() > 0 { take(&mut area, 1) } else { cell };
        note.render(place, buffer);
    }

    let (rows, page) = (&mut app.rows, usize::from(area.height));
    let in_sight = rows
        .selected
        .map_or(rows.offset, |row| rows.offset.clamp((row + 1).saturating_sub(page.max(1)), row));
    (rows.offset, app.page) = (in_sight.min(rows.list.len().saturating_sub(page)), page);
    if rows.list.is_empty() {
        say(
            buffer,
            area,
            if rows.is_narrowed() {
                "No process matches. Esc shows all."
            } else {
                "No process uses a GPU."
            },
        );
    }
    for ((index, row), line) in
        app.rows.list.iter().enumerate().skip(app.rows.offset).zip(area.rows())
    {
        let process = app.rows.process(row);
        for (column, cell) in cells(line) {
            let text = column.cell(process, snapshot);
            let content = match column {
                Column::Name => name(text, row, process, app),
                Column::Gpu => text.into(),
                _ => figure(text).into(),
            };
            content.alignment(side(column)).render(cell, buffer);
        }
        if app.rows.selected == Some(index) {
            buffer.set_style(line, Style::new().reversed().not_dim());
        } else if process.exited || process.device.is_empty() && app.tasks == Tasks::None {
            buffer.set_style(line, Style::new().dim());
        }
        app.targets.push((line, Action::Select(index)));
    }
    app.rows.columns = columns;
}

fn name(text: String, row: &Row, process: &Process, app: &App) -> Line<'static> {
    let slot = app.data.history.colour(process.name.as_deref().unwrap_or_default());
    let has_colour =
        (slot < COLOURS && !process.device.is_empty()) || process.busy_percent > Some(0.0);
    let swatch = if has_colour { theme::swatch(slot, app.settings.color) } else { " ".into() };
    let arguments = process.identity.command.as_deref().and_then(|command| command.split_once(' '));
    let arguments = arguments.map(|(_, arguments)| {
        format!(" {}", printable(&arguments[..arguments.floor_char_boundary(300)]))
    });
    let count = row.members.filter(|&count| count > 1).map(|count| format!(" x{count}"));
    let spans = [
        swatch,
        " ".into(),
        row.branch.clone().dim(),
        Span::from(text),
        count.or(arguments).unwrap_or_default().dim(),
    ];
    Line::from_iter(spans)
}

/// What makes the table differ from the usual.
fn narrowing(app: &App) -> String {
    let rows = &app.rows;
    let group = Some(app.settings.group).filter(|&group| group != Group::None).map(Group::name);
    let parts = [
        (!rows.filter.is_empty()).then(|| format!("filter: {}", printable(&rows.filter))),
        rows.user.as_deref().map(|user| format!("user: {}", printable(user))),
        group.map(|group| {
            rows.inside
                .as_ref()
                .map_or(format!("by {group}"), |(_, name)| format!("{group}: {}", printable(name)))
        }),
        (app.tasks != Tasks::None).then(|| {
            format!(
                "all {} {}",
                rows.list.len(),
                if app.tasks == Tasks::Threads { "threads" } else { "processes" }
            )
        }),
    ];
    parts.into_iter().flatten().map(|part| format!(" {part} ")).collect()
}
