//! The table of processes in `otop list`.

use super::columns::{Columns, figure};
use super::commands::Command;
use crate::model::{Process, Snapshot};
use crate::text::columns::{Column, remarks};
use crate::text::grid::Heading;
use crate::text::paint::{FAINT, LOAD, Look, MEMORY, PLAIN, Painted, USER};
use crate::text::{UNKNOWN, command, printable};

/// The least important comes first.
const COLUMNS_THAT_GIVE_WAY: [Column; 13] = [
    Column::HostMemory,
    Column::Latency,
    Column::Time,
    Column::Engine,
    Column::Cpu,
    Column::Workload,
    Column::Launches,
    Column::Jobs,
    Column::Blocked,
    Column::Wait,
    Column::Fps,
    Column::User,
    Column::Memory,
];
/// The figures give way until a command has what it needs, but at most one part in this many of
/// the width.
const COMMAND_SHARE: usize = 2;
const COMMAND: &str = "COMMAND";
const GAP_WIDTH: usize = 2;

/// Where the width is limited, the command stands in for the name. Elsewhere it follows the name,
/// and is whole.
pub fn lines(processes: &[&Process], snapshot: &Snapshot, look: Look) -> Vec<String> {
    let mut columns = Columns::default();
    for column in Column::PLAIN.iter().filter(|column| column.has_content(snapshot)) {
        if *column == Column::Name && look.width.is_some() {
            continue;
        }
        let title = column.title();
        let heading = if column.is_text() { Heading::left(&title) } else { Heading::right(&title) };
        let cell = |process: &&Process| painted(column, column.cell(process, snapshot));
        columns.add(heading, processes.iter().map(cell));
    }
    if let Some(width) = look.width {
        add_short_commands(&mut columns, processes, width, look);
    } else if processes.iter().any(|process| process.identity.command.is_some()) {
        let whole = |process: &&Process| {
            figure(
                printable(process.identity.command.as_deref().unwrap_or(UNKNOWN)).into_owned(),
                PLAIN,
            )
        };
        columns.add(Heading::left(COMMAND), processes.iter().map(whole));
    }
    columns.lines(look)
}

fn painted(column: &Column, text: String) -> Painted {
    match column {
        // GPU 0 is no less than the others.
        Column::Gpu => Painted::new(PLAIN, text),
        Column::User => figure(text, USER),
        Column::Busy => figure(text, LOAD.bold()),
        Column::Memory => figure(text, MEMORY),
        _ => figure(text, PLAIN),
    }
}

fn add_short_commands(columns: &mut Columns, processes: &[&Process], width: usize, look: Look) {
    let words: Vec<Vec<String>> = processes.iter().map(|process| command::words(process)).collect();
    let commands = Command::among(&words, look.ellipsis());
    let rows = || processes.iter().map(|process| remarks(process)).zip(&commands);

    let needs = rows().map(|(remarks, command)| command.least_width() + remarks.len());
    let reserved = needs.fold(COMMAND.len(), usize::max).min(width / COMMAND_SHARE);
    let titles = COLUMNS_THAT_GIVE_WAY.map(|column| column.title());
    columns.give_way(&titles, width.saturating_sub(reserved + GAP_WIDTH));

    let room = width.saturating_sub(columns.width_with_gap());
    let cells = rows().map(|(remarks, command)| {
        let room = room.saturating_sub(remarks.len());
        Painted::new(PLAIN, command.within(room)).cut(room, look).and(FAINT, remarks)
    });
    columns.add(Heading::left(COMMAND), cells);
}
