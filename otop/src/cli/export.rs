//! `otop export`: a recording for other tools.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::export::{JobWriter, PerfettoWriter};
use crate::model::Filter;
use crate::playback::Recording;
use crate::record::create;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::cli::args::Shared;
use crate::cli::sudo_user::sudo_user;
use crate::cli::{replay, say};

#[derive(clap::Args)]
pub struct Args {
    /// A recording or its folder, a trace-cmd file or ftrace text
    file: PathBuf,
    /// The file to write, or - for stdout
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    /// Default: by OUT's ending, else perfetto
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// For ui.perfetto.dev
    Perfetto,
    /// One object a job
    Json,
    /// One row a job
    Csv,
}

pub fn run(shared: &Shared, args: &Args) -> Result<()> {
    let recording = replay::open(&args.file)?;
    let format =
        args.format.unwrap_or(match args.output.extension().and_then(|ending| ending.to_str()) {
            Some("json" | "jsonl") => Format::Json,
            Some("csv") => Format::Csv,
            _ => Format::Perfetto,
        });
    let cannot_write = || format!("cannot write {}", args.output.display());
    let out: Box<dyn Write> = if args.output == Path::new("-") {
        Box::new(io::stdout())
    } else {
        ensure!(
            args.file.canonicalize().ok() != args.output.canonicalize().ok()
                || !args.output.exists(),
            "the output is the input: name another file"
        );
        Box::new(create(&args.output, sudo_user(), args.force).with_context(cannot_write)?)
    };
    recording.notes.iter().for_each(|note| say(note));
    write(&recording, format, &shared.filter(), &mut BufWriter::new(out)).with_context(cannot_write)
}

fn write(
    recording: &Recording,
    format: Format,
    filter: &Filter,
    out: &mut impl Write,
) -> io::Result<()> {
    let blocks = || {
        (0..recording.blocks()).map(|index| (recording.block(index), recording.breaks_after(index)))
    };
    let mut perfetto = PerfettoWriter::default();
    if let Format::Perfetto = format {
        blocks().for_each(|(block, breaks)| {
            block.iter().for_each(|block| perfetto.survey(block, breaks))
        });
    }
    let (mut gaps, mut lost_events, mut end_ns) = (0, 0u64, None);
    if let Format::Csv = format {
        JobWriter::header(out)?;
    }
    for (block, breaks) in blocks() {
        let Some(block) = block else {
            say("a damaged block is missing from the output");
            continue;
        };
        if let Some(end_ns) =
            end_ns.replace(block.monotonic_ns).filter(|&ns| ns != block.timeline.start_ns)
        {
            gaps += 1;
            perfetto.add_gap(end_ns);
        }
        lost_events = lost_events.saturating_add(block.lost_events);
        match format {
            Format::Perfetto => perfetto.write(out, &block, filter, breaks)?,
            Format::Json => JobWriter::Json.write(out, &block, filter, breaks)?,
            Format::Csv => JobWriter::Csv.write(out, &block, filter, breaks)?,
        }
    }
    if gaps > 0 || lost_events > 0 {
        say(&format!("the recording has {gaps} gaps, and lost {lost_events} events"));
    }
    out.flush()
}
