//! `otop why`: who makes whom wait.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::export::json::{write_findings, write_json};
use crate::model::why::{Analysis, Findings, Question};
use crate::playback::When;
use crate::source::Machine;
use crate::text::why::{Comparison, write_report};
use crate::text::{duration as show, name};
use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use crate::cli::args::{Shared, TableOrJson, duration};
use crate::cli::live::NO_GPU;
use crate::cli::{CONDITION_NOT_MET, replay, say};

const WATCH_FOR: Duration = Duration::from_secs(5);
const AROUND: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// How long to watch, or how much of a file to read [default: 5s live, 2s with --at]
    #[arg(long, value_parser = positive)]
    duration: Option<Duration>,
    /// Read a recording or a trace
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Compare --from, before a fix, with this file, after it
    #[arg(long, value_name = "FILE", requires = "from")]
    against: Option<PathBuf>,
    /// Look around this time: 12:04:31.2 (UTC), 1m30s from the start, or `mark` for the last one
    #[arg(long, value_name = "TIME", requires = "from", value_parser = when)]
    at: Option<When>,
    /// Only the waits of processes with these names
    #[arg(long, value_delimiter = ',')]
    name: Vec<String>,
    /// Exit with 3 if others held up any one job for longer than this, or a job hung
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    fail_over: Option<Duration>,
    /// A job that executes for this long counts as hung
    #[arg(long, value_name = "DURATION", value_parser = positive, default_value = "2s")]
    hang_after: Duration,
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: TableOrJson,
}

fn positive(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "expected more than 0".into())
}

fn when(text: &str) -> Result<When, &'static str> {
    When::parse(text).ok_or("expected a time such as 12:04:31, 2026-12-25T12:04:31Z, 1m30s or mark")
}

/// Returns the exit code.
pub async fn run(shared: &Shared, args: &Args) -> Result<i32> {
    let question = Question {
        filter: shared.filter(),
        names: args.name.iter().map(|name| name.trim().to_owned()).collect(),
        hang_after_ns: args.hang_after.as_nanos() as u64,
        ..Question::default()
    };
    let first = match &args.from {
        Some(path) => read(path, question.clone(), args)?,
        None => watch(shared, question.clone(), args.duration.unwrap_or(WATCH_FOR)).await?,
    };
    let second =
        args.against.as_ref().map(|path| read(path, question.clone(), args)).transpose()?;
    let latest = second.as_ref().unwrap_or(&first);
    if latest.devices.is_empty() && !question.filter.devices.is_empty() {
        bail!(
            "no device matches --device {}: `otop list` shows them",
            question.filter.devices.join(",")
        );
    }

    let mut out = Vec::new();
    match (second.as_ref().map(|second| Comparison::new(&first, second)), args.format) {
        (None, TableOrJson::Table) => write_report(&mut out, &first)?,
        (None, TableOrJson::Json) => write_findings(&mut out, &first)?,
        (Some(both), TableOrJson::Table) => both.write(&mut out)?,
        (Some(both), TableOrJson::Json) => write_json(&mut out, &both)?,
    }
    let written = stdout().write_all(&out);
    hint_at_others(latest);
    // A reader that has left must not turn a failed check into a success.
    let status = args.fail_over.map_or(Ok(0), |limit| {
        judge(latest, limit, shared.picks_processes() || !args.name.is_empty())
    })?;
    if status == 0 {
        written.context("cannot write the output")?;
    }
    Ok(status)
}

fn read(path: &Path, mut question: Question, args: &Args) -> Result<Findings> {
    let recording = replay::open(path)?;
    if let Some(when) = &args.at {
        let at_ns =
            recording.locate(when).map_err(|cause| anyhow!("{}: {cause}", path.display()))?;
        let length_ns = args.duration.unwrap_or(AROUND).as_nanos() as u64;
        // People set a mark after what they noticed.
        let start_ns =
            at_ns.saturating_sub(if *when == When::LastMark { length_ns } else { length_ns / 2 });
        question.span = start_ns..start_ns.saturating_add(length_ns);
    } else if let Some(length) = args.duration {
        question.span.end = recording.span().start.saturating_add(length.as_nanos() as u64);
    }
    let findings = recording.why(question);
    ensure!(findings.duration_ns > 0, "{} has nothing from that time", path.display());
    Ok(findings)
}

async fn watch(shared: &Shared, question: Question, length: Duration) -> Result<Findings> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut options = shared.options();
    (options.event_buffer_bytes, options.past_events) =
        (Some(crate::source::EVENT_BUFFER_BYTES), true);
    let (mut machine, mut analysis) = (Machine::open(&options), Analysis::new(question));
    let first = machine.sample();
    ensure!(!(first.devices.is_empty() && first.clients.is_empty()), NO_GPU);
    let (end, period) = (Instant::now() + length, shared.interval().min(Duration::from_secs(1)));
    analysis.add(Arc::new(first));
    if stderr().is_terminal() {
        say(&format!("watching for {}; Ctrl-C answers sooner", show(length.as_nanos() as u64)));
    }
    let (mut due, mut is_over) = (Instant::now() + period, false);
    while !is_over {
        is_over = tokio::select! {
            () = sleep_until((Instant::now() + crate::source::COLLECT_EVERY).min(due).min(end)) => Instant::now() >= end,
            _ = interrupt.recv() => true,
        };
        if machine.collect_events() || is_over || Instant::now() >= due {
            analysis.add(Arc::new(machine.sample()));
            due = Instant::now() + period;
        }
    }
    Ok(analysis.finish())
}

fn hint_at_others(findings: &Findings) {
    let users = || findings.devices.iter().flat_map(|device| &device.users);
    if users().next().is_some() && !users().any(|user| user.wanted) {
        let mut names: Vec<String> =
            users().map(|user| name(user.party.name.as_deref())).take(20).collect();
        names.sort();
        names.dedup();
        say(&format!("no process matches; these used the GPU: {}", names.join(", ")));
    }
}

fn judge(findings: &Findings, limit: Duration, picks_processes: bool) -> Result<i32> {
    let (worst_ns, limit_ns) = (findings.worst_stall_ns(), limit.as_nanos() as u64);
    if worst_ns > limit_ns {
        say(&format!("a job was held up for {}, which is over {}", show(worst_ns), show(limit_ns)));
        return Ok(CONDITION_NOT_MET);
    }
    if findings.hangs.iter().any(|hang| hang.run.length_ns > limit_ns) {
        say("a job hung");
        return Ok(CONDITION_NOT_MET);
    }
    if let Some(reason) = findings.devices.iter().find_map(|device| device.doubt()) {
        bail!("--fail-over cannot be judged: {reason}");
    }
    let is_about_anyone =
        findings.devices.iter().flat_map(|device| &device.users).any(|user| user.wanted);
    ensure!(
        !findings.devices.is_empty() && (is_about_anyone || !picks_processes),
        "--fail-over cannot be judged: there was no such process"
    );
    ensure!(findings.lost_events == 0, "--fail-over cannot be judged: events were lost");
    Ok(0)
}
