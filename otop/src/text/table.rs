//! The plain table: devices, then processes.

use std::io::{self, Write};

use super::columns::Column;
use super::grid::grid;
use super::{api, figures};
use crate::model::{Device, DeviceEngine, Snapshot};
use crate::sample::Text;
use crate::text::{self, or_unknown};

const FIGURES_A_LINE: usize = 5;
/// Each title, and whether the column is text, which is set flush left.
const DEVICE_COLUMNS: [(&str, bool); 6] = [
    ("GPU", false),
    ("ID", true),
    ("DRIVER", true),
    ("NAME", true),
    ("BUSY%", false),
    ("ENGINES", true),
];

pub fn write(out: &mut impl Write, snapshot: &Snapshot, first: bool) -> io::Result<()> {
    if snapshot.devices.is_empty() && snapshot.processes.is_empty() {
        return Ok(());
    }
    if !first {
        writeln!(out)?;
    }
    write!(out, "{}, over {}", snapshot.moment(), text::duration(snapshot.interval_ns))?;
    match snapshot.lost_events {
        0 => writeln!(out)?,
        lost => writeln!(out, ", {lost} events lost")?,
    }
    for mark in &snapshot.marks {
        writeln!(out, "mark: {}", text::printable(&mark.text))?;
    }
    for event in &snapshot.events {
        writeln!(out, "{}", figures::event(event))?;
    }
    let mut lines =
        grid(&DEVICE_COLUMNS, snapshot.devices.iter().enumerate().map(device_cells)).into_iter();
    writeln!(out, "{}", lines.next().unwrap_or_default())?;
    for (line, device) in lines.zip(&snapshot.devices) {
        writeln!(out, "{line}")?;
        let instances = device.sensors.instances.iter().map(figures::instance);
        for figures in [figures::main(device), figures::others(device)].into_iter().chain(instances)
        {
            write_figures(out, &figures)?;
        }
    }
    writeln!(out)?;

    let unattributed: Vec<_> = snapshot.devices.iter().filter_map(Device::unattributed).collect();
    let order = Column::Busy.order(&snapshot.processes, true);
    let rows: Vec<_> =
        order.into_iter().map(|row| &snapshot.processes[row]).chain(&unattributed).collect();
    if rows.is_empty() {
        return writeln!(out, "No process to show.");
    }
    let shown: Vec<Column> =
        Column::PLAIN.into_iter().filter(|column| column.has_content(snapshot)).collect();
    let cells = |row| shown.iter().map(|column| column.cell(row, snapshot)).collect();
    let titles: Vec<String> = shown.iter().map(Column::title).collect();
    let titles: Vec<_> = titles
        .iter()
        .zip(&shown)
        .map(|(title, column)| (title.as_str(), column.is_text()))
        .collect();
    let verdicts = rows
        .iter()
        .filter_map(|row| api::sentence(&text::label(row), row.api.as_ref()?, row.memory_bytes));
    grid(&titles, rows.iter().copied().map(cells))
        .into_iter()
        .chain(verdicts)
        .try_for_each(|line| writeln!(out, "{line}"))
}

fn write_figures(out: &mut impl Write, figures: &[(&str, String)]) -> io::Result<()> {
    for line in figures.chunks(FIGURES_A_LINE) {
        let line: Vec<String> =
            line.iter().map(|(label, value)| format!("{label} {value}")).collect();
        writeln!(out, "     {}", line.join(", "))?;
    }
    Ok(())
}

fn device_cells((index, device): (usize, &Device)) -> Vec<String> {
    let engine = |(name, engine): (&Text, &DeviceEngine)| {
        let load = text::sourced(engine.load.busy_percent, engine.load.source, text::percent);
        format!("{} {load}", text::printable(name))
    };
    let engines: Vec<String> = device.engines.iter().map(engine).collect();
    let engines = figures::state(device).map_or_else(|| engines.join(", "), String::from);
    vec![
        index.to_string(),
        text::name(Some(&device.id)),
        text::name(device.driver.as_deref()),
        text::name(device.name.as_deref()),
        text::sourced(device.busy_percent, device.source, text::percent),
        or_unknown(Some(engines).filter(|engines| !engines.is_empty()), String::from),
    ]
}
