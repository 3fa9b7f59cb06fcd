//! `otop stat`: GPU time, memory and energy of one command, or of a job that is already running.

mod args;
mod attached;
mod log;
mod patterns;
mod reporter;
mod session;
mod tap;

use std::io::{IsTerminal, Write, stderr, stdout};

use anyhow::{Context, Result};
pub use args::Args;
use attached::Attached;
use log::Log;
use rustix::process::{getpid, set_child_subreaper};
use session::{Attempt, Session};

use super::args::SharedArgs;
use super::child::Ending;
use super::{SUCCESS, say};
use crate::model::stat::Stopwatch;
use crate::{export, record, rights};

/// Returns the exit code.
pub async fn run(shared: &SharedArgs, args: &Args) -> Result<i32> {
    if args.command.is_empty() {
        measure_job(shared, args).await?;
        return Ok(SUCCESS);
    }
    measure_command(shared, args).await
}

async fn measure_job(shared: &SharedArgs, args: &Args) -> Result<()> {
    let attached = Attached::find(&shared.options().procfs, shared.pids())?;
    let mut log = None;
    if let Some(path) = &args.log {
        log = Some(Log::open(path).with_context(|| format!("cannot read {}", path.display()))?);
    }
    let mut session = Session::start(shared, args, Some(&attached)).await?;
    let mut out = open_output(args)?;
    if stderr().is_terminal() {
        let until = match args.duration {
            Some(length) => format!("for {}", humantime::format_duration(length)),
            None => "until the job ends".to_owned(),
        };
        say(&format!("measuring {until}; Ctrl-C answers sooner, and leaves the job running"));
    }
    session.follow(&attached, log, args).await?;
    write_report(&mut out, session.finish(), args)
}

/// Returns the exit code of the command's last run.
async fn measure_command(shared: &SharedArgs, args: &Args) -> Result<i32> {
    // The command's orphans become otop's children, so their work still counts as the command's.
    set_child_subreaper(Some(getpid()))?;
    let mut session = Session::start(shared, args, None).await?;
    let mut out = open_output(args)?;

    session.measure_baseline(args.baseline).await?;
    let mut last_ending = None;
    for _ in 0..args.repeat {
        match session.run_command(args).await? {
            Attempt::Ran(ending) => {
                last_ending = Some(ending);
                if ending.exit_code() != SUCCESS {
                    break;
                }
            }
            Attempt::Failed(cannot_run) => {
                say(&cannot_run.message);
                return Ok(cannot_run.exit_code);
            }
            Attempt::Interrupted => break,
        }
    }
    session.measure_baseline(args.baseline).await?;
    let Some(ending) = last_ending else {
        let signal = session.interrupted_by.context("the command did not run")?;
        let ending = Ending::Killed(signal.as_raw());
        ending.pass_to_shell();
        return Ok(ending.exit_code());
    };
    let exit_code = ending.exit_code();

    let written = write_report(&mut out, session.finish(), args);
    ending.pass_to_shell();
    // The command's own failure matters more than a report that could not be written.
    if exit_code == SUCCESS {
        written?;
    }
    Ok(exit_code)
}

fn write_report(out: &mut impl Write, mut stopwatch: Stopwatch, args: &Args) -> Result<()> {
    if args.units.is_some() && !stopwatch.has_units() {
        stopwatch.note("the pattern of --units found no number or line in the output".into());
    }
    let words = args.command.iter().map(|word| word.to_string_lossy().into()).collect();
    let report = stopwatch.finish(words).context("interrupted before anything was measured")?;
    let mut text = Vec::new();
    export::stat::write(&mut text, &report, args.format.into())?;
    out.write_all(&text).and_then(|()| out.flush()).context("cannot write the report")
}

fn open_output(args: &Args) -> Result<Box<dyn Write>> {
    let Some(path) = &args.output else { return Ok(Box::new(stderr())) };
    if path.as_os_str() == "-" {
        return Ok(Box::new(stdout()));
    }
    let file = rights::as_user(|| record::create(path, None, args.force))
        .with_context(|| format!("cannot create {}", path.display()))?;
    Ok(Box::new(file))
}
