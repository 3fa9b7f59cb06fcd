//! The process table.

use ratatui::Frame;
use ratatui::layout::{Alignment, Constraint, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Cell};

use crate::export::columns::{Column, Row, rows};
use crate::export::text::printable;
use crate::model::Snapshot;
use crate::tui::app::Table;

/// On a narrow screen, columns leave in this order.
const EXPENDABLE: [Column; 11] = [
    Column::HostMemory,
    Column::Time,
    Column::Latency,
    Column::Cpu,
    Column::Workload,
    Column::Engine,
    Column::User,
    Column::Gpu,
    Column::Jobs,
    Column::Wait,
    Column::Memory,
];

fn width(column: Column) -> u16 {
    match column {
        Column::Gpu => 4,
        Column::Busy | Column::Cpu => 6,
        Column::Pid | Column::Jobs | Column::Wait => 7,
        Column::User | Column::Engine | Column::Memory | Column::Latency | Column::Time => 8,
        Column::HostMemory => 9,
        Column::Workload | Column::Name => 15,
    }
}

/// A column that has once had something to show stays, so that the table keeps still.
fn fitting_columns(room: u16, snapshot: &Snapshot, table: &mut Table) -> Vec<Column> {
    let sort = table.sort;
    table.empty_columns.retain(|&column| column != sort && !column.has_content(snapshot));
    let mut columns = Vec::from(Column::ALL);
    columns.retain(|column| !table.empty_columns.contains(column));
    for expendable in EXPENDABLE.into_iter().filter(|&column| column != sort) {
        if columns.iter().map(|&column| width(column) + 1).sum::<u16>() - 1 > room {
            columns.retain(|&column| column != expendable);
        }
    }
    columns
}

pub fn draw(frame: &mut Frame, area: Rect, snapshot: &Snapshot, table: &mut Table) {
    table.columns = fitting_columns(area.width, snapshot, table);
    table.page = area.height.saturating_sub(1).max(1);
    let Table { columns, sort, descending, state, .. } = table;

    let cell = |column: Column, text: String| {
        let side = if column.is_text() { Alignment::Left } else { Alignment::Right };
        Cell::from(Line::from(text).alignment(side))
    };
    let title = |&column: &Column| match (column == *sort, *descending) {
        (false, _) => cell(column, column.title().to_owned()),
        (true, true) => cell(column, format!("{}▼", column.title())).cyan(),
        (true, false) => cell(column, format!("{}▲", column.title())).cyan(),
    };
    let line = |row: Row| {
        let cells = columns.iter().map(|&column| match (column, row) {
            (Column::Name, Row::Process(process)) => {
                let arguments =
                    process.identity.command.as_deref().and_then(|command| command.split_once(' '));
                let arguments =
                    arguments.map(|(_, arguments)| format!(" {}", printable(arguments)).dim());
                Line::from_iter([column.cell(row, snapshot).into()].into_iter().chain(arguments))
                    .into()
            }
            _ => cell(column, column.cell(row, snapshot)),
        });
        let line = widgets::Row::new(cells);
        match row {
            Row::Process(process) if !process.exited => line,
            _ => line.dim(),
        }
    };
    let constraint = |&column: &Column| match column {
        Column::Name => Constraint::Fill(1),
        _ => Constraint::Length(width(column)),
    };
    let lines = rows(snapshot, *sort, *descending).into_iter().map(line);
    let widget = widgets::Table::new(lines, columns.iter().map(constraint))
        .header(widgets::Row::new(columns.iter().map(title)).bold().underlined())
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(widget, area, state);
}
