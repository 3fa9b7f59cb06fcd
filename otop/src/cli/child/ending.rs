//! How a command ended, and how otop ends in its place.

use std::ffi::CStr;
use std::io::{IsTerminal, stderr};

use rustix::process::{Signal, WaitStatus};

use super::is_in_foreground;
use crate::cli::signals::succumb_to;
use crate::cli::{FAILURE, say};

/// Shells add a signal's number to this, to get the exit code of a process that it killed.
const KILLED_BY_SIGNAL: i32 = 128;

#[derive(Clone, Copy)]
pub enum Ending {
    Exited(i32),
    /// The signal with this number killed it.
    Killed(i32),
}

impl Ending {
    pub(super) fn of(status: WaitStatus) -> Self {
        match status.terminating_signal() {
            Some(number) => Self::Killed(number),
            None => Self::Exited(status.exit_status().unwrap_or(FAILURE)),
        }
    }

    pub fn exit_code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Killed(number) => KILLED_BY_SIGNAL + number,
        }
    }

    /// Does what the shell would have done about a death by a signal. Call this last.
    pub fn pass_to_shell(self) {
        match self {
            // A shell leaves its loop at Ctrl-C only if the program died of the signal.
            Self::Killed(libc::SIGINT) => {
                if is_in_foreground() {
                    succumb_to(Signal::INT);
                }
            }
            Self::Exited(_) | Self::Killed(libc::SIGPIPE) => {}
            Self::Killed(number) => {
                // In a file, this line would spoil a report that is JSON or CSV.
                if stderr().is_terminal() {
                    say(&format!("the command died of signal {number} ({})", describe(number)));
                }
            }
        }
    }
}

fn describe(number: i32) -> String {
    // SAFETY: the function returns a string for any number, and that is copied at once.
    unsafe { CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy().into_owned()
}
