//! The command line: a file for each command, and a few that they share.

mod args;
mod busy;
mod config;
mod doctor;
mod export;
mod list;
mod live;
mod mark;
mod record;
mod replay;
mod serve;
mod stat;
mod sudo_user;
mod top;
mod why;

use std::io::{ErrorKind, Write};

use crate::text::printable;
use anyhow::Result;
use args::{Cli, Command};
use clap::{CommandFactory, Parser};

/// The exit code of `why --fail-over` and `busy --timeout`.
const CONDITION_NOT_MET: i32 = 3;

/// Runs the command that the arguments name, and ends the process.
pub fn main() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions. A thread's own arena would cost a huge page.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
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
    let done = |result: Result<()>| result.map(|()| 0);
    let misused = |fix| Cli::command().error(clap::error::ErrorKind::ArgumentConflict, fix).exit();
    let shared = &shared;
    let result = runtime.block_on(async {
        match command {
            Some(Command::Record(_)) if shared.is_filtered() => misused(
                "a recording holds everything: use --device, --pid and --user when reading it",
            ),
            Some(Command::Stat(_)) if shared.picks_processes() => {
                misused("stat measures its command: leave out --pid and --user")
            }
            Some(Command::Busy(_)) if shared.picks_processes() => {
                misused("say whose work is yours with --exclude-pid or --exclude-user")
            }
            Some(Command::Busy(args)) if args.cannot_pass() => {
                misused("--timeout must be longer than --for")
            }
            None => done(top::run(shared).await),
            Some(Command::List(args)) => done(list::run(shared, &args).await),
            Some(Command::Why(args)) => why::run(shared, &args).await,
            Some(Command::Record(args)) => record::run(shared, &args).await,
            Some(Command::Replay(args)) => done(replay::run(shared, args).await),
            Some(Command::Mark(args)) => done(mark::run(&args)),
            Some(Command::Export(args)) => done(export::run(shared, &args)),
            Some(Command::Stat(args)) => stat::run(shared, &args).await,
            Some(Command::Busy(args)) => busy::run(shared, &args).await,
            Some(Command::Serve(args)) => done(serve::run(shared, &args).await),
            Some(Command::Completions { shell }) => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "otop", &mut script);
                done(Ok(std::io::stdout().write_all(&script)?))
            }
            Some(Command::ManPages { folder }) => {
                done(Ok(clap_mangen::generate_to(Cli::command(), folder)?))
            }
            Some(Command::Doctor(args)) => done(doctor::run(shared, &args)),
        }
    });
    // A read that hangs in a driver must not hold up quitting.
    runtime.shutdown_background();
    result
}

/// The reader has what it wanted, as with `otop list --count 0 | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe)
}

/// A line on stderr. `eprintln` would panic if that were closed.
fn say(message: &str) {
    let _ = writeln!(std::io::stderr(), "otop: {}", printable(message));
}
