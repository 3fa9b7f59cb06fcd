//! The report of `otop stat`, in each format.

use std::io::{self, Write};
use std::slice;

use serde::Serialize;

use super::csv::{safe_cell, write_header, write_rows};
use super::{Format, write_json};
use crate::model::stat::Report;
use crate::text::stat::table;

/// One figure of one run. The fields are the columns of the CSV.
#[derive(Default, Serialize)]
struct FigureRow {
    /// The first run is 1.
    run: usize,
    phase: Option<String>,
    subject: String,
    figure: String,
    value: Option<String>,
    estimate: bool,
    remark: Option<&'static str>,
}

pub fn write(out: &mut impl Write, report: &Report, format: Format) -> io::Result<()> {
    match format {
        Format::Table => write_table(out, report),
        Format::Json => write_json(out, report),
        Format::Csv => write_csv(out, report),
    }
}

fn write_table(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for line in table(report) {
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn write_csv(out: &mut impl Write, report: &Report) -> io::Result<()> {
    // A report lists its runs only if there were several.
    let runs = if report.runs.is_empty() { slice::from_ref(&report.last) } else { &report.runs };
    let mut rows = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        for figure in run.figures() {
            rows.push(FigureRow {
                run: index + 1,
                phase: figure.label.phase.as_deref().map(safe_cell),
                subject: safe_cell(&figure.label.subject),
                figure: figure.label.figure,
                value: figure.value.map(|value| value.to_string()),
                estimate: figure.is_estimate,
                remark: figure.remark,
            });
        }
    }
    write_header::<FigureRow>(out)?;
    write_rows(out, rows)
}
