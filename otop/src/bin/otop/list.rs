//! `otop list`: snapshots for people and scripts.

use anyhow::{Context, Result};
use clap::ValueEnum;
use futures_util::StreamExt;
use otop::export::{self, Writer};

use crate::args::Shared;
use crate::{live, say};

#[derive(clap::Args)]
pub struct Args {
    /// JSON is one object a line; CSV is one row a process and engine
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// How many snapshots to print; 0 goes on until stopped
    #[arg(long, short = 'n', default_value_t = 1, value_name = "N")]
    count: u64,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

impl Args {
    pub const ONE_TABLE: Self = Self { format: Format::Table, count: 1 };
}

pub async fn run(shared: &Shared, args: &Args) -> Result<()> {
    let format = match args.format {
        Format::Table => export::Format::Table,
        Format::Json => export::Format::Json,
        Format::Csv => export::Format::Csv,
    };
    let mut writer = Writer::new(std::io::stdout(), format);
    let mut snapshots = live::snapshots(shared).skip(1);
    let mut said = Vec::new();
    for _ in 0..if args.count == 0 { u64::MAX } else { args.count } {
        let snapshot = snapshots.next().await.context("sampling stopped")?;
        snapshot.notes.iter().filter(|note| !said.contains(*note)).for_each(|note| say(note));
        writer.write(&snapshot).context("cannot write the output")?;
        said = snapshot.notes;
    }
    Ok(())
}
