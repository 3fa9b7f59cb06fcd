//! `otop list`: snapshots for people and scripts.

use std::path::PathBuf;

use crate::export::Writer;
use crate::model::Snapshot;
use crate::playback::Reader;
use anyhow::{Context, Result};
use futures_util::StreamExt;

use crate::cli::args::{Format, Shared};
use crate::cli::{live, replay, say};

#[derive(clap::Args)]
pub struct Args {
    /// JSON is one object a line; CSV is one row a process and engine
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// How many snapshots to print; 0 goes on until stopped [default: 1, or all of a file]
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// Read a recording or a trace: in slices of --interval, or else as one
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

impl Args {
    pub const ONE_TABLE: Self = Self { format: Format::Table, count: None, from: None };
}

pub async fn run(shared: &Shared, args: &Args) -> Result<()> {
    let mut writer = Writer::new(std::io::stdout(), args.format.into());
    let mut said = Vec::new();
    let mut print = |snapshot: Snapshot| {
        snapshot.notes.iter().filter(|note| !said.contains(*note)).for_each(|note| say(note));
        writer.write(&snapshot).context("cannot write the output")?;
        said = snapshot.notes;
        Ok(())
    };
    let count = |default| {
        Some(args.count.unwrap_or(default)).filter(|&count| count > 0).unwrap_or(u64::MAX) as usize
    };

    if let Some(path) = &args.from {
        let (mut reader, filter) = (Reader::new(replay::open(path)?), shared.filter());
        let interval_ns = shared.interval.map(|interval| interval.as_nanos() as u64);
        let mut slices = std::iter::from_fn(|| reader.next(interval_ns)).take(count(0)).peekable();
        slices.peek().with_context(|| {
            format!("{} was cut short before its first interval", path.display())
        })?;
        return slices.try_for_each(|snapshot| print(live::filtered(snapshot, &filter)));
    }
    let mut snapshots = live::snapshots(shared).skip(1);
    for _ in 0..count(1) {
        print(snapshots.next().await.context("sampling stopped")?)?;
    }
    Ok(())
}
