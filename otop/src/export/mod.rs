//! Snapshots and recordings, for people and for programs.

pub mod api;
pub mod columns;
mod csv;
pub mod figures;
mod jobs;
pub mod metrics;
mod perfetto;
pub mod stat;
mod table;
pub mod text;
pub mod why;

use std::io::{self, Write};

pub use jobs::JobWriter;
pub use perfetto::PerfettoWriter;
pub use table::grid;

use crate::model::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Format {
    Table,
    /// One object a line.
    Json,
    Csv,
}

/// Writes a series of snapshots, each as soon as it is given.
pub struct Writer<W> {
    out: W,
    format: Format,
    started: bool,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, format: Format) -> Self {
        Self { out, format, started: false }
    }

    pub fn write(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        let first = !std::mem::replace(&mut self.started, true);
        let mut buffer = Vec::new();
        match self.format {
            Format::Table => table::write(&mut buffer, snapshot, first)?,
            Format::Json => write_json(&mut buffer, snapshot)?,
            Format::Csv => csv::write(&mut buffer, snapshot, first)?,
        }
        self.out.write_all(&buffer)?;
        self.out.flush()
    }
}

/// One line of JSON. Beyond what JSON demands, it escapes whatever a terminal
/// would obey.
pub fn write_json(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    if json.is_ascii() && !json.contains('\x7f') {
        return writeln!(out, "{json}");
    }
    for character in json.chars() {
        if text::is_unprintable(character) {
            write!(out, "\\u{:04x}", u32::from(character))?;
        } else {
            write!(out, "{character}")?;
        }
    }
    writeln!(out)
}
