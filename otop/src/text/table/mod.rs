//! A snapshot as text: a heading, and tables of devices, screens and processes.

mod columns;
mod commands;
mod devices;
mod processes;

use std::io::{self, Write};

use columns::{Columns, figure};

use super::columns::Column;
use super::paint::{Look, PLAIN, Painted, WARNING};
use super::{api, figures, frames};
use crate::model::{Device, Process, ScreenFrames, Snapshot};
use crate::text::{self, printable};

/// The least important comes first.
const SCREEN_COLUMNS_THAT_GIVE_WAY: [&str; 8] =
    ["LAT P99", "DEVICE", "FRAMES", "P99", "1% LOW", "LATENCY", "MEDIAN", "HZ"];

/// Writes one snapshot. Unless `is_first` is set, an empty line separates it from the previous one.
pub fn write(
    out: &mut impl Write,
    snapshot: &Snapshot,
    is_first: bool,
    look: Look,
) -> io::Result<()> {
    if snapshot.devices.is_empty() && snapshot.processes.is_empty() {
        return Ok(());
    }
    if !is_first {
        writeln!(out)?;
    }
    write_heading(out, snapshot, look)?;
    devices::write(out, &snapshot.devices_by_index(), look)?;
    writeln!(out)?;
    if !snapshot.screens.is_empty() {
        write_screens(out, &snapshot.screens, look)?;
        writeln!(out)?;
    }
    write_processes(out, snapshot, look)
}

fn write_heading(out: &mut impl Write, snapshot: &Snapshot, look: Look) -> io::Result<()> {
    let mut heading =
        format!("{}, over {}", text::snapshot_time(snapshot), text::duration(snapshot.interval_ns));
    if snapshot.lost_events > 0 {
        heading += &format!(", {} events lost", snapshot.lost_events);
    }
    write_sentence(out, &heading, PLAIN, look)?;
    for mark in &snapshot.marks {
        write_sentence(out, &format!("mark: {}", printable(&mark.text)), PLAIN, look)?;
    }
    for event in &snapshot.events {
        let gpu = text::devices::label(&event.device, snapshot.index_of(&event.device));
        write_sentence(out, &figures::event_on(event, &gpu), WARNING, look)?;
    }
    Ok(())
}

fn write_screens(out: &mut impl Write, screens: &[ScreenFrames], look: Look) -> io::Result<()> {
    let rows: Vec<Vec<String>> = screens.iter().map(frames::screen_cells).collect();
    let mut columns = Columns::default();
    for (place, heading) in frames::SCREEN_HEADINGS.into_iter().enumerate() {
        let style = if heading.title == "DROPPED" { WARNING } else { PLAIN };
        columns.add(heading, rows.iter().map(|row| figure(row[place].clone(), style)));
    }
    columns.give_way(&SCREEN_COLUMNS_THAT_GIVE_WAY, look.width.unwrap_or(usize::MAX));
    for line in columns.lines(look) {
        writeln!(out, "{line}")?;
    }
    Ok(())
}

/// The busiest process comes first, and the load that no process explains comes last.
fn write_processes(out: &mut impl Write, snapshot: &Snapshot, look: Look) -> io::Result<()> {
    let unattributed: Vec<Process> =
        snapshot.devices.iter().filter_map(Device::unattributed).collect();
    let order = Column::Busy.order(&snapshot.processes, Column::Busy.starts_descending());
    let mut processes: Vec<&Process> =
        order.into_iter().map(|index| &snapshot.processes[index]).collect();
    processes.extend(&unattributed);
    if processes.is_empty() {
        return write_sentence(out, "No process to show.", PLAIN, look);
    }

    for line in processes::lines(&processes, snapshot, look) {
        writeln!(out, "{line}")?;
    }
    for process in processes {
        if let Some(calls) = &process.api
            && let Some(verdict) = api::sentence(&text::label(process), calls, process.memory_bytes)
        {
            write_sentence(out, &verdict, PLAIN, look)?;
        }
    }
    Ok(())
}

/// A sentence is broken between words, so that none of it is lost.
fn write_sentence(
    out: &mut impl Write,
    sentence: &str,
    style: anstyle::Style,
    look: Look,
) -> io::Result<()> {
    let mut rest = sentence;
    loop {
        let mut line = super::paint::start_of(rest, look.width.unwrap_or(usize::MAX));
        if line.is_empty() {
            return Ok(());
        }
        if line.len() < rest.len()
            && let Some(space) = line.rfind(' ').filter(|&space| space > 0)
        {
            line = &line[..space];
        }
        writeln!(out, "{}", Painted::new(style, line).render(look))?;
        rest = rest[line.len()..].trim_start_matches(' ');
    }
}
