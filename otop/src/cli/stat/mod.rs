//! `otop stat`: GPU time, memory and energy of one command.

mod args;
mod patterns;
mod reporter;
mod session;
mod tap;

use std::io::{Write, stderr, stdout};

use anyhow::{Context, Result};
pub use args::Args;
use rustix::process::{getpid, set_child_subreaper};
use session::{Attempt, Session};

use super::args::SharedArgs;
use super::child::Ending;
use super::{SUCCESS, say};
use crate::{export, record, rights};

/// Returns the exit code of the command's last run.
pub async fn run(shared: &SharedArgs, args: &Args) -> Result<i32> {
    // The command's orphans become otop's children, so their work still counts as the command's.
    set_child_subreaper(Some(getpid()))?;
    let mut session = Session::start(shared, args).await?;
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

    let mut stopwatch = session.finish();
    if args.units.is_some() && !stopwatch.has_units() {
        stopwatch.note("the pattern of --units found no number in the output".into());
    }
    let words = args.command.iter().map(|word| word.to_string_lossy().into()).collect();
    let Some(report) = stopwatch.finish(words) else { return Ok(exit_code) };
    let mut text = Vec::new();
    export::stat::write(&mut text, &report, args.format.into())?;
    let written = out.write_all(&text).and_then(|()| out.flush());
    ending.pass_to_shell();
    // The command's own failure matters more than a report that could not be written.
    if exit_code == SUCCESS {
        written.context("cannot write the report")?;
    }
    Ok(exit_code)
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
