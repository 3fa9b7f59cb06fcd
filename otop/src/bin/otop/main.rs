//! The `otop` command.

mod args;
mod doctor;
mod export;
mod invoker;
mod list;
mod live;
mod mark;
mod record;
mod replay;
mod top;
mod why;

use std::io::{ErrorKind, Write};

use anyhow::Result;
use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use otop::export::text::printable;

/// The exit code of `why --fail-over` and `busy --timeout`.
const CONDITION_NOT_MET: i32 = 3;

fn main() {
    let cli = Cli::parse();
    env_logger::init_from_env(env_logger::Env::new().filter_or("OTOP_LOG", "off"));
    let status = match run(cli) {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            say(&format!("{error:#}"));
            1
        }
    };
    let _ = std::io::stdout().flush();
    // SAFETY: it has no preconditions. It skips the libraries' exit handlers,
    // which could wait for a call that hangs in NVIDIA's driver.
    unsafe { libc::_exit(status) }
}

/// Returns the exit code.
fn run(Cli { command, shared }: Cli) -> Result<i32> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut status = 0;
    let result = match command {
        None => runtime.block_on(top::run(&shared)),
        Some(Command::List(args)) => runtime.block_on(list::run(&shared, &args)),
        Some(Command::Record(_)) if shared.is_filtered() => {
            let fix =
                "a recording holds everything: use --device, --pid and --user when reading it";
            Cli::command().error(clap::error::ErrorKind::ArgumentConflict, fix).exit()
        }
        Some(Command::Record(args)) => {
            runtime.block_on(record::run(&shared, &args)).map(|code| status = code)
        }
        Some(Command::Why(args)) => {
            runtime.block_on(why::run(&shared, &args)).map(|code| status = code)
        }
        Some(Command::Replay(args)) => runtime.block_on(replay::run(&shared, args)),
        Some(Command::Mark(args)) => mark::run(&args),
        Some(Command::Export(args)) => export::run(&shared, &args),
        Some(Command::Doctor(args)) => doctor::run(&shared, &args),
    };
    // A read that hangs in a driver must not hold up quitting.
    runtime.shutdown_background();
    result.map(|()| status)
}

/// The reader has what it wanted, as with `otop list --count 0 | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe)
}

/// A line on stderr. `eprintln` would panic if that were closed.
fn say(message: &str) {
    let _ = writeln!(std::io::stderr(), "otop: {}", printable(message));
}
