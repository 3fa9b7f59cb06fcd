//! The plain table: devices, then processes.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::columns::{self, Column};
use super::text::{self, or_unknown};
use crate::model::{Device, DeviceEngine, Snapshot};
use crate::sample::Text;

/// Each title, and whether the column is text, which is set flush left.
const DEVICE_COLUMNS: [(&str, bool); 9] = [
    ("GPU", false),
    ("ID", true),
    ("DRIVER", true),
    ("NAME", true),
    ("BUSY%", false),
    ("MEMORY", false),
    ("POWER", false),
    ("TEMP", false),
    ("ENGINES", true),
];

pub fn write(out: &mut impl Write, snapshot: &Snapshot, first: bool) -> io::Result<()> {
    if snapshot.devices.is_empty() {
        return Ok(());
    }
    if !first {
        writeln!(out)?;
    }
    write!(out, "{}, over {}", snapshot.rfc3339_time(), text::duration(snapshot.interval_ns))?;
    match snapshot.lost_events {
        0 => writeln!(out)?,
        lost => writeln!(out, ", {lost} events lost")?,
    }
    write_grid(out, &DEVICE_COLUMNS, snapshot.devices.iter().enumerate().map(device_cells))?;
    writeln!(out)?;

    let rows = columns::rows(snapshot, Column::Busy, true);
    if rows.is_empty() {
        return writeln!(out, "No process to show.");
    }
    let cells = |row| Column::ALL.iter().map(|column| column.cell(row, snapshot)).collect();
    let titles = Column::ALL.map(|column| (column.title(), column.is_text()));
    write_grid(out, &titles, rows.into_iter().map(cells))
}

fn device_cells((index, device): (usize, &Device)) -> Vec<String> {
    let engine = |(name, engine): (&Text, &DeviceEngine)| {
        let load = text::sourced(engine.load.busy_percent, engine.load.source, text::percent);
        format!("{} {load}", text::printable(name))
    };
    let engines: Vec<String> = device.engines.iter().map(engine).collect();
    let engines = if device.suspended { "suspended".to_owned() } else { engines.join(", ") };
    vec![
        index.to_string(),
        text::name(Some(&device.id)),
        text::name(device.driver.as_deref()),
        text::name(device.name.as_deref()),
        text::sourced(device.busy_percent, device.source, text::percent),
        text::memory(device.sensors.memory_used_bytes, device.sensors.memory_total_bytes),
        or_unknown(device.sensors.power_watts, text::watts),
        or_unknown(device.sensors.temperature_celsius, text::celsius),
        or_unknown(Some(engines).filter(|engines| !engines.is_empty()), String::from),
    ]
}

fn write_grid(
    out: &mut impl Write,
    columns: &[(&str, bool)],
    rows: impl Iterator<Item = Vec<String>>,
) -> io::Result<()> {
    let titles = columns.iter().map(|(title, _)| (*title).to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(titles).chain(rows).collect();
    let widest = |index: usize| rows.iter().map(|row| row[index].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns.len()).map(widest).collect();
    for row in &rows {
        let mut line = String::new();
        for ((cell, width), &(_, is_text)) in row.iter().zip(&widths).zip(columns) {
            let padding = " ".repeat(width - cell.width());
            line.extend(if is_text { [cell, &padding, "  "] } else { [&padding, cell, "  "] });
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
