//! What the cells of the process table show, beyond the text that the plain table has too.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::gpus::idle_text;
use super::theme::{Palette, WARNING, styled_figure};
use crate::model::{Process, Snapshot};
use crate::text::columns::Column;
use crate::text::printable;
use crate::tui::App;
use crate::tui::app::colours::SHARED_SLOT;
use crate::tui::app::groups::Members;
use crate::tui::app::history::has_load;
use crate::tui::app::rows::Row;

/// A process's arguments are cut to this length before they are drawn.
const MOST_ARGUMENT_BYTES: usize = 300;
/// A longer list of a group's GPUs is shown only after its name.
const LONGEST_GPU_LIST: usize = 7;

pub fn cell(column: &Column, row: &Row, snapshot: &Snapshot, app: &App) -> Line<'static> {
    let process = app.rows.process(row);
    let text = column.cell(process, snapshot);
    let across_gpus = row.members.as_ref().filter(|members| members.gpus.len() > 1);
    match column {
        Column::Name => name_cell(text, row, idle_holding_ns(process, snapshot, app), app),
        Column::Gpu => match across_gpus.map(Members::gpu_list) {
            Some(list) if list.len() <= LONGEST_GPU_LIST => list.into(),
            Some(_) => "many".into(),
            // `styled_figure` would make the number of GPU 0 faint, as it does with any zero.
            None => text.into(),
        },
        Column::Memory if idle_holding_ns(process, snapshot, app).is_some() => {
            text.fg(WARNING).bold().into()
        }
        _ => styled_figure(text).into(),
    }
}

fn idle_holding_ns(process: &Process, snapshot: &Snapshot, app: &App) -> Option<u64> {
    let device = snapshot.devices.iter().find(|device| device.id == process.device)?;
    app.data.history.idle_holding_ns(process, device)
}

/// A swatch, the tree's lines, the name, and then a group's size or a process's arguments.
fn name_cell(name: String, row: &Row, idle_ns: Option<u64>, app: &App) -> Line<'static> {
    let process = app.rows.process(row);
    let colours = &app.data.history.colours;
    let slot = match &row.members {
        Some(Members { program: Some(program), .. }) => colours.slot_of_program(program),
        None if !process.device.is_empty() => colours.slot_of_process(process),
        _ => SHARED_SLOT,
    };
    let swatch = if slot != SHARED_SLOT || has_load(process.busy_percent) {
        Palette::new(&app.settings).swatch(slot)
    } else {
        " ".into()
    };

    let mut line = Line::from(vec![swatch, " ".into(), row.branch.clone().dim(), name.into()]);
    line.extend(idle_ns.map(|idle_ns| format!(" ({})", idle_text(idle_ns)).fg(WARNING).bold()));
    let suffix = match &row.members {
        Some(members) => size_of_group(members),
        None => arguments(process).unwrap_or_default(),
    };
    line.push_span(suffix.dim());
    line
}

fn size_of_group(members: &Members) -> String {
    let mut size = if members.count > 1 { format!(" x{}", members.count) } else { String::new() };
    if members.gpus.len() > 1 {
        size += &format!(" on GPUs {}", members.gpu_list());
    }
    size
}

/// The command line without the program, with a space before it.
fn arguments(process: &Process) -> Option<String> {
    let (_program, arguments) = process.identity.command.as_deref()?.split_once(' ')?;
    let end = arguments.floor_char_boundary(MOST_ARGUMENT_BYTES);
    Some(format!(" {}", printable(&arguments[..end])))
}
