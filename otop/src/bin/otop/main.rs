//! The `otop` command.

mod args;
mod doctor;
mod list;
mod live;
mod top;

use std::io::{ErrorKind, Write};

use anyhow::Result;
use args::{Cli, Command};
use clap::Parser;
use otop::export::text::printable;

fn main() {
    let cli = Cli::parse();
    env_logger::init_from_env(env_logger::Env::new().filter_or("OTOP_LOG", "off"));
    let status = match run(cli) {
        Ok(()) => 0,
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

fn run(cli: Cli) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = match cli.command {
        None => runtime.block_on(top::run(&cli.shared)),
        Some(Command::List(args)) => runtime.block_on(list::run(&cli.shared, &args)),
        Some(Command::Doctor(args)) => doctor::run(&cli.shared, &args),
    };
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
