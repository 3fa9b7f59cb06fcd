//! `otop list`: snapshots for people and scripts.

use std::io::{Stdout, stdout};

use anyhow::{Context, Result, ensure};

use super::args::{FormatArg, SharedArgs};
use super::input::{Input, InputArgs};
use super::live::{self, Snapshots};
use super::look::ColorArg;
use super::messages::NotePrinter;
use crate::export::Writer;
use crate::model::Snapshot;
use crate::playback::Reader;

const ENDLESS: u64 = u64::MAX;

#[derive(clap::Args)]
pub struct Args {
    /// JSON has one object on each line. CSV has one row for each process and engine
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: FormatArg,
    /// How many snapshots to print; 0 goes on until stopped [default: 1, or all of a file]
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    color: ColorArg,
}

impl Args {
    pub const ONE_TABLE: Self = Self {
        format: FormatArg::Table,
        count: None,
        input: InputArgs::LIVE,
        color: ColorArg::AUTO,
    };

    fn count_or(&self, default: u64) -> u64 {
        match self.count {
            None => default,
            Some(0) => ENDLESS,
            Some(count) => count,
        }
    }
}

pub async fn run(shared: &SharedArgs, args: &Args) -> Result<()> {
    let writer = Writer::new(stdout(), args.format.into());
    let mut printer = Printer { writer, notes: NotePrinter::default(), shared, color: &args.color };
    if let Some(input) = args.input.chosen() {
        return list_file(input, shared, args.count_or(ENDLESS), &mut printer);
    }
    let mut options = shared.options();
    options.frames = true;
    let mut snapshots = Snapshots::start(shared, options);
    for _ in 0..args.count_or(1) {
        printer.print(&snapshots.next().await?)?;
    }
    Ok(())
}

fn list_file(input: Input, shared: &SharedArgs, count: u64, printer: &mut Printer) -> Result<()> {
    let recording = input.open()?;
    let filter = shared.filter_for(&recording);
    let mut reader = Reader::new(recording);
    let interval_ns = shared.interval.map(|interval| interval.as_nanos() as u64);
    let mut printed = 0;
    while printed < count
        && let Some(snapshot) = reader.next(interval_ns)
    {
        printer.print(&live::apply_filter(snapshot, &filter))?;
        printed += 1;
    }
    ensure!(printed > 0, "{} was cut short before its first interval", input.name());
    Ok(())
}

struct Printer<'a> {
    writer: Writer<Stdout>,
    notes: NotePrinter,
    shared: &'a SharedArgs,
    color: &'a ColorArg,
}

impl Printer<'_> {
    fn print(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.notes.say_new(&snapshot.notes);
        self.writer
            .write_with(snapshot, self.color.look(self.shared))
            .context("cannot write the output")
    }
}
