//! Running the user's command for `record` and `stat`, the way a shell would.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::process::Command;

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpgrp, kill_process, wait};
use rustix::termios::tcgetpgrp;

use super::{FAILURE, sudo_user};

// These are the exit codes that shells give.
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;
const KILLED_BY_SIGNAL: i32 = 128;
pub const INTERRUPTED: i32 = KILLED_BY_SIGNAL + Signal::INT.as_raw();

/// A command that was started. Call [`reap`](Self::reap) at each SIGCHLD to learn of its end.
pub struct Child {
    pid: Pid,
    exit_code: Option<i32>,
}

/// Why a command did not start.
pub struct CannotRun {
    pub message: String,
    pub exit_code: i32,
}

/// Prepares a command that runs as the user behind sudo. `words` must not be empty.
pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    sudo_user::hand_over(&mut command);
    command
}

impl Child {
    /// This uses the command up, which closes otop's copies of the command's streams.
    pub fn spawn(mut command: Command) -> Result<Self, CannotRun> {
        let error = match command.spawn() {
            Ok(child) => return Ok(Self { pid: Pid::from_child(&child), exit_code: None }),
            Err(error) => error,
        };
        let mut message = format!("cannot run {}: {error}", command.get_program().display());
        let mut exit_code = CANNOT_EXECUTE;
        if error.kind() == ErrorKind::NotFound {
            message += "; under sudo, give its full path";
            exit_code = NOT_FOUND;
        }
        Err(CannotRun { message, exit_code })
    }

    /// Returns the command's exit code once it has ended. This also reaps the
    /// command's orphans, which `stat` adopts.
    pub fn reap(&mut self) -> Option<i32> {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == self.pid && self.exit_code.is_none() {
                self.exit_code = Some(exit_code_of(status));
            }
        }
        self.exit_code
    }

    /// Returns whether the command was there to get the signal.
    pub fn send(&self, signal: Signal) -> bool {
        // Once the command has been reaped, its pid may be another process's.
        self.exit_code.is_none() && kill_process(self.pid, signal).is_ok()
    }
}

fn exit_code_of(status: WaitStatus) -> i32 {
    match status.terminating_signal() {
        Some(signal) => KILLED_BY_SIGNAL + signal,
        None => status.exit_status().unwrap_or(FAILURE),
    }
}

/// If Ctrl-C killed the command, this lets it kill otop too. A shell leaves its
/// loop at Ctrl-C only if the program died of the signal.
pub fn share_an_interrupt(exit_code: i32) {
    if exit_code == INTERRUPTED && is_in_foreground() {
        // SAFETY: these functions have no preconditions.
        unsafe {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::raise(libc::SIGINT);
        }
    }
}

/// In the terminal's foreground, a key such as Ctrl-C signals otop and its command alike.
pub fn is_in_foreground() -> bool {
    let Ok(terminal) = File::open("/dev/tty") else { return false };
    tcgetpgrp(terminal) == Ok(getpgrp())
}
