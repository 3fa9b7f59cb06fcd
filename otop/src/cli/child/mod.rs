//! Running the user's command for `record` and `stat`, so that it behaves as it does without them.
//!
//! The command stays in otop's process group. Whoever started otop takes otop for the command, so
//! otop passes signals on, stops when the command stops, and ends as the command ends.

mod cat;
mod ending;
mod inherited;
mod witness;

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

pub use cat::leave_relay;
pub use ending::Ending;
pub use inherited::inherited;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use rustix::termios::tcgetpgrp;
pub use witness::Witness;

use super::signals::{Received, Sender, succumb_to, with_all_blocked};
use crate::rights;

// These are the exit codes that shells give.
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// The signals that a terminal sends, always to a whole process group.
const FROM_TERMINALS: [Signal; 5] =
    [Signal::INT, Signal::QUIT, Signal::TSTP, Signal::TTIN, Signal::WINCH];
/// These report a fault of the process that gets them, or cannot be caught. SIGTTOU is here because
/// it must stop otop when otop itself writes to the terminal from the background.
const NEVER_CAUGHT: [Signal; 9] = [
    Signal::KILL,
    Signal::STOP,
    Signal::TTOU,
    Signal::ILL,
    Signal::TRAP,
    Signal::BUS,
    Signal::FPE,
    Signal::SEGV,
    Signal::SYS,
];

/// A command that was started. Give it every signal that otop gets, through [`obey`](Self::obey).
pub struct Child {
    pid: Pid,
    witness: Witness,
    ending: Option<Ending>,
    /// The signal that has stopped the command, while it is stopped.
    stopped_by: Option<Signal>,
    /// The signal that has asked otop to stop, until otop is continued.
    asked_to_stop_by: Option<Signal>,
    /// otop has passed a request to stop on, and so must pass the next SIGCONT on too.
    owes_continue: bool,
}

/// Why a command did not start.
pub struct CannotRun {
    pub message: String,
    pub exit_code: i32,
}

/// The signals that otop must listen for while it has a command.
pub fn signals() -> Vec<Signal> {
    let mut signals: Vec<Signal> =
        (1..libc::SIGRTMIN()).filter_map(Signal::from_named_raw).collect();
    signals.retain(|signal| !NEVER_CAUGHT.contains(signal));
    for number in libc::SIGRTMIN()..=libc::SIGRTMAX() {
        // SAFETY: the C library leaves the signals of this range to the program.
        signals.push(unsafe { Signal::from_raw_unchecked(number) });
    }
    signals
}

/// Prepares a command that runs as the user behind sudo. `words` must not be empty.
pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    rights::hand_over(&mut command);
    let inherited = inherited();
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            inherited.restore();
            Ok(())
        });
    }
    command
}

/// While there is no command to stop first, Ctrl-Z stops otop at once.
pub fn stop_if_asked(signal: Signal) {
    if asks_to_stop(signal) && !inherited().disregards(signal) {
        succumb_to(signal);
    }
}

fn asks_to_stop(signal: Signal) -> bool {
    matches!(signal, Signal::TSTP | Signal::TTIN)
}

impl Child {
    /// This uses the command up, which closes otop's copies of the command's streams.
    pub fn spawn(mut command: Command, mut witness: Witness) -> Result<Self, CannotRun> {
        witness.forget();
        // Until the fork has dropped otop's handlers, they must not take a signal from it.
        match with_all_blocked(|| command.spawn()) {
            Ok(child) => Ok(Self {
                pid: Pid::from_child(&child),
                witness,
                ending: None,
                stopped_by: None,
                asked_to_stop_by: None,
                owes_continue: false,
            }),
            Err(error) => {
                let program = command.get_program().display();
                let mut message = format!("cannot run {program}: {error}");
                if error.kind() != ErrorKind::NotFound {
                    return Err(CannotRun { message, exit_code: CANNOT_EXECUTE });
                }
                if rights::sudo_user().is_some() {
                    message += "; under sudo, give its full path";
                }
                Err(CannotRun { message, exit_code: NOT_FOUND })
            }
        }
    }

    /// How the command ended, once [`obey`](Self::obey) has found that it has.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// Call this now and then while the command runs.
    pub fn tend(&mut self) {
        self.witness.tend();
    }

    /// Acts on a signal that otop got.
    pub fn obey(&mut self, received: Received) {
        let signal = received.signal;
        if is_for_the_command(received) && self.ending.is_none() {
            self.pass_on(received);
        }
        self.reap();
        if signal == Signal::CONT {
            self.asked_to_stop_by = None;
        } else if asks_to_stop(signal) {
            self.asked_to_stop_by = Some(signal);
        }
        self.stop_with_the_command();
    }

    /// Sends a signal, unless the command has ended.
    pub fn send(&self, signal: Signal) {
        // Once the command has been reaped, its pid may be another process's.
        if self.ending.is_none() {
            let _ = kill_process(self.pid, signal);
        }
    }

    /// Sends the command a signal, unless it has had its own copy.
    fn pass_on(&mut self, received: Received) {
        let signal = received.signal;
        let is_from_terminal =
            received.sender == Sender::Kernel && FROM_TERMINALS.contains(&signal);
        let was_sent_to_all = self.witness.got(received) || is_from_terminal;
        let is_owed = signal == Signal::CONT && self.owes_continue;
        if was_sent_to_all && !is_owed && !self.has_escaped_the_group() {
            return;
        }
        self.send(signal);
        if signal == Signal::CONT {
            self.owes_continue = false;
        } else if asks_to_stop(signal) {
            self.owes_continue = true;
        }
    }

    /// A command such as `timeout` makes a process group of its own. If otop leads the present
    /// group, then without otop the command would lead it, and would still be in it.
    fn has_escaped_the_group(&self) -> bool {
        let own_group = getpid();
        group_of(None) == Some(own_group) && group_of(Some(self.pid)) != Some(own_group)
    }

    /// Learns what has become of the command. This also reaps its orphans, which `stat` adopts.
    fn reap(&mut self) {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        while let Ok(Some((pid, status))) = wait(options) {
            if pid != self.pid || self.ending.is_some() {
                continue;
            }
            self.stopped_by = status.stopping_signal().and_then(Signal::from_named_raw);
            if status.exited() || status.signaled() {
                self.ending = Some(Ending::of(status));
            }
        }
    }

    /// A shell gives its prompt back only when otop has stopped. otop waits for the command to stop
    /// first, because the command may ignore Ctrl-Z or tidy the screen.
    fn stop_with_the_command(&mut self) {
        let Some(stopped_by) = self.stopped_by else { return };
        let signal = match self.asked_to_stop_by {
            Some(signal) => signal,
            // An editor reads Ctrl-Z as a key, and stops itself.
            None if stopped_by == Signal::TSTP && is_in_foreground() => stopped_by,
            // Whoever stopped only the command will continue only the command.
            None => return,
        };
        self.stopped_by = None;
        self.asked_to_stop_by = None;
        succumb_to(signal);
    }
}

/// Some signals are about otop itself: its children, its failed writes and its own CPU time.
fn is_for_the_command(received: Received) -> bool {
    match received.sender {
        Sender::AnotherProcess => true,
        Sender::Kernel => !matches!(received.signal, Signal::CHILD | Signal::XCPU),
        Sender::Otop => false,
    }
}

/// Returns the leader of a process's group, or `None` if that is outside otop's pid namespace.
fn group_of(process: Option<Pid>) -> Option<Pid> {
    // SAFETY: this function has no preconditions.
    let leader = unsafe { libc::getpgid(Pid::as_raw(process)) };
    if leader > 0 { Pid::from_raw(leader) } else { None }
}

/// In the terminal's foreground, a key such as Ctrl-C signals otop and its command alike.
fn is_in_foreground() -> bool {
    let Ok(terminal) = File::open("/dev/tty") else { return false };
    tcgetpgrp(terminal).is_ok_and(|foreground| Some(foreground) == group_of(None))
}
