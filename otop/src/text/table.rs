//! A snapshot as plain text: a heading, and tables of devices, screens and processes.

use std::io::{self, Write};

use super::columns::Column;
use super::grid::{Heading, align};
use super::{api, figures, frames};
use crate::model::{Device, Process, Snapshot};
use crate::text::{self, UNKNOWN, printable};

const FIGURES_PER_LINE: usize = 5;
const DEVICE_HEADINGS: [Heading; 6] = [
    Heading::right("GPU"),
    Heading::left("ID"),
    Heading::left("DRIVER"),
    Heading::left("NAME"),
    Heading::right("BUSY%"),
    Heading::left("ENGINES"),
];

/// Writes one snapshot. Unless `is_first` is set, an empty line separates it from the previous one.
pub fn write(out: &mut impl Write, snapshot: &Snapshot, is_first: bool) -> io::Result<()> {
    if snapshot.devices.is_empty() && snapshot.processes.is_empty() {
        return Ok(());
    }
    if !is_first {
        writeln!(out)?;
    }
    write_heading(out, snapshot)?;
    write_devices(out, &snapshot.devices_by_index())?;
    writeln!(out)?;
    if !snapshot.screens.is_empty() {
        frames::write_screens(out, &snapshot.screens)?;
        writeln!(out)?;
    }
    write_processes(out, snapshot)
}

fn write_heading(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    write!(out, "{}, over {}", snapshot.moment(), text::duration(snapshot.interval_ns))?;
    if snapshot.lost_events > 0 {
        write!(out, ", {} events lost", snapshot.lost_events)?;
    }
    writeln!(out)?;
    for mark in &snapshot.marks {
        writeln!(out, "mark: {}", printable(&mark.text))?;
    }
    for event in &snapshot.events {
        writeln!(out, "{}", figures::event(event))?;
    }
    Ok(())
}

/// Each device has a row, with its figures on the lines below.
fn write_devices(out: &mut impl Write, devices: &[&Device]) -> io::Result<()> {
    let rows = devices.iter().map(|device| device_cells(device));
    let mut lines = align(&DEVICE_HEADINGS, rows).into_iter();
    if let Some(titles) = lines.next() {
        writeln!(out, "{titles}")?;
    }
    for (line, device) in lines.zip(devices) {
        writeln!(out, "{line}")?;
        write_figures(out, &figures::main(device))?;
        write_figures(out, &figures::others(device))?;
        for instance in &device.sensors.instances {
            write_figures(out, &figures::instance(instance))?;
        }
    }
    Ok(())
}

fn device_cells(device: &Device) -> Vec<String> {
    vec![
        device.index.to_string(),
        printable(&device.id).into_owned(),
        text::name(device.driver.as_deref()),
        text::name(device.name.as_deref()),
        text::sourced(device.busy_percent, device.source, text::percent),
        engines_cell(device),
    ]
}

/// Gives the load of each engine, or the reason why there is none.
fn engines_cell(device: &Device) -> String {
    if let Some(state) = figures::state(device) {
        return state.to_owned();
    }
    let mut loads = Vec::new();
    for (name, engine) in &device.engines {
        let load = text::sourced(engine.load.busy_percent, engine.load.source, text::percent);
        loads.push(format!("{} {load}", printable(name)));
    }
    if loads.is_empty() { UNKNOWN.to_owned() } else { loads.join(", ") }
}

fn write_figures(out: &mut impl Write, all: &[(&str, String)]) -> io::Result<()> {
    for line in all.chunks(FIGURES_PER_LINE) {
        writeln!(out, "     {}", figures::join(line))?;
    }
    Ok(())
}

/// The busiest process comes first, and the load that no process explains comes last.
fn write_processes(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    let unattributed: Vec<Process> =
        snapshot.devices.iter().filter_map(Device::unattributed).collect();
    let order = Column::Busy.order(&snapshot.processes, Column::Busy.starts_descending());
    let mut processes: Vec<&Process> =
        order.into_iter().map(|index| &snapshot.processes[index]).collect();
    processes.extend(&unattributed);
    if processes.is_empty() {
        return writeln!(out, "No process to show.");
    }

    for line in process_lines(&processes, snapshot) {
        writeln!(out, "{line}")?;
    }
    for process in processes {
        if let Some(calls) = &process.api
            && let Some(verdict) = api::sentence(&text::label(process), calls, process.memory_bytes)
        {
            writeln!(out, "{verdict}")?;
        }
    }
    Ok(())
}

fn process_lines(processes: &[&Process], snapshot: &Snapshot) -> Vec<String> {
    let columns: Vec<Column> =
        Column::PLAIN.into_iter().filter(|column| column.has_content(snapshot)).collect();
    let titles: Vec<String> = columns.iter().map(Column::title).collect();
    let mut headings = Vec::new();
    for (column, title) in columns.iter().zip(&titles) {
        headings.push(if column.is_text() { Heading::left(title) } else { Heading::right(title) });
    }
    let mut rows = Vec::new();
    for process in processes {
        rows.push(columns.iter().map(|column| column.cell(process, snapshot)).collect());
    }
    align(&headings, rows)
}
