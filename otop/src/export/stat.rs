//! The report of `otop stat`, in each format.

use std::io::{self, Write};

use serde::Serialize;

use super::csv::{inert, write_header};
use super::{Format, write_json};
use crate::model::stat::Report;
use crate::text::stat::table;

pub fn write(out: &mut impl Write, report: &Report, format: Format) -> io::Result<()> {
    match format {
        Format::Table => table(report).iter().try_for_each(|line| writeln!(out, "{line}")),
        Format::Json => write_json(out, report),
        Format::Csv => write_csv(out, report),
    }
}

#[derive(Default, Serialize)]
struct Row {
    run: usize,
    phase: Option<String>,
    subject: String,
    figure: String,
    value: Option<String>,
    estimate: bool,
    remark: Option<&'static str>,
}

fn write_csv(out: &mut impl Write, report: &Report) -> io::Result<()> {
    write_header::<Row>(out)?;
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    let runs =
        if report.runs.is_empty() { std::slice::from_ref(&report.last) } else { &report.runs };
    for (run, figure) in (1..)
        .zip(runs)
        .flat_map(|(number, run)| run.figures().into_iter().map(move |figure| (number, figure)))
    {
        writer.serialize(Row {
            run,
            phase: figure.label.phase.as_deref().map(inert),
            subject: inert(&figure.label.subject),
            figure: figure.label.figure,
            value: figure.value.map(|value| value.to_string()),
            estimate: figure.is_estimate,
            remark: figure.remark,
        })?;
    }
    writer.flush()
}
