//! `otop export`: turns a recording or a trace into a file for other tools.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::cli::args::SharedArgs;
use crate::cli::sudo_user::sudo_user;
use crate::cli::{replay, say};
use crate::export::{JobWriter, PerfettoWriter};
use crate::model::Filter;
use crate::model::timeline::ResolvedTimeline;
use crate::playback::Recording;
use crate::record::create;

#[derive(clap::Args)]
pub struct Args {
    /// The recording or trace to read: a file or folder from otop record, a trace-cmd file or ftrace text
    file: PathBuf,
    /// The file to write, or - for stdout
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    /// The format to write [default: json or csv if OUT ends in .json, .jsonl or .csv, otherwise perfetto]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<FileFormat>,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum FileFormat {
    /// A trace to open at ui.perfetto.dev
    Perfetto,
    /// A line of JSON for each job
    Json,
    /// A row for each job
    Csv,
}

/// The writer of one format, ready for the first block.
enum Exporter {
    Perfetto(Box<PerfettoWriter>),
    Jobs(JobWriter),
}

impl FileFormat {
    fn of_file(path: &Path) -> Self {
        match path.extension().and_then(OsStr::to_str) {
            Some("json" | "jsonl") => Self::Json,
            Some("csv") => Self::Csv,
            _ => Self::Perfetto,
        }
    }
}

pub fn run(shared: &SharedArgs, args: &Args) -> Result<()> {
    let recording = replay::open(&args.file)?;
    let format = args.format.unwrap_or_else(|| FileFormat::of_file(&args.output));
    let mut out = BufWriter::new(open_output(args)?);
    for note in &recording.notes {
        say(note);
    }
    export(&recording, format, &shared.filter(), &mut out)
        .with_context(|| cannot_write(&args.output))
}

fn open_output(args: &Args) -> Result<Box<dyn Write>> {
    if args.output == Path::new("-") {
        return Ok(Box::new(io::stdout()));
    }
    let is_input =
        args.output.exists() && args.output.canonicalize().ok() == args.file.canonicalize().ok();
    ensure!(!is_input, "the output is the input: name another file");
    let file = create(&args.output, sudo_user(), args.force)
        .with_context(|| cannot_write(&args.output))?;
    Ok(Box::new(file))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn export(
    recording: &Recording,
    format: FileFormat,
    filter: &Filter,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut exporter = Exporter::begin(recording, format, out)?;
    let evidence = recording.evidence();
    let gaps = evidence.holes();
    let mut gaps_ahead = gaps.iter().peekable();
    for index in 0..recording.blocks() {
        let Some(block) = recording.block(index) else {
            say("a damaged block is missing from the output");
            continue;
        };
        // A gap is written with the block that follows it.
        if let Some(gap) = gaps_ahead.next_if(|gap| gap.end <= block.span().start) {
            exporter.add_gap(gap.start);
        }
        let timeline = ResolvedTimeline::new(block, filter);
        exporter.write_block(out, &timeline, recording.breaks_after(index))?;
    }
    let lost_events = evidence.lost_events();
    if !gaps.is_empty() || lost_events > 0 {
        say(&format!("the recording has {} gaps, and lost {lost_events} events", gaps.len()));
    }
    out.flush()
}

impl Exporter {
    /// Does what a format needs before its first block.
    fn begin(recording: &Recording, format: FileFormat, out: &mut impl Write) -> io::Result<Self> {
        match format {
            FileFormat::Json => Ok(Self::Jobs(JobWriter::Json)),
            FileFormat::Csv => {
                JobWriter::header(out)?;
                Ok(Self::Jobs(JobWriter::Csv))
            }
            FileFormat::Perfetto => {
                let mut writer = PerfettoWriter::default();
                for index in 0..recording.blocks() {
                    if let Some(block) = recording.block(index) {
                        let timeline = ResolvedTimeline::new(block, &Filter::default());
                        writer.collect_dependencies(&timeline, recording.breaks_after(index));
                    }
                }
                Ok(Self::Perfetto(Box::new(writer)))
            }
        }
    }

    fn add_gap(&mut self, time_ns: u64) {
        match self {
            Self::Perfetto(writer) => writer.add_gap(time_ns),
            // A list of jobs has no place for it.
            Self::Jobs(_) => {}
        }
    }

    fn write_block(
        &mut self,
        out: &mut impl Write,
        timeline: &ResolvedTimeline,
        is_last: bool,
    ) -> io::Result<()> {
        match self {
            Self::Perfetto(writer) => writer.write_block(out, timeline, is_last),
            Self::Jobs(writer) => writer.write_block(out, timeline, is_last),
        }
    }
}
