//! What otop inherited from its caller, and must hand on to a command unchanged.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and opens /dev/null in place of a closed standard
//! stream. So the state is noted even earlier, by a function that the C library calls.

use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::{mem, ptr};

use libc::{c_int, sigset_t};
use rustix::process::Signal;

use crate::cli::signals::{change_mask, set_of};

pub struct Inherited {
    ignored: sigset_t,
    blocked: sigset_t,
    /// Whether stdin, stdout and stderr were closed, in that order.
    closed: [bool; 3],
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_before_main;

extern "C" fn note_before_main() {
    inherited();
}

pub fn inherited() -> &'static Inherited {
    static INHERITED: OnceLock<Inherited> = OnceLock::new();
    INHERITED.get_or_init(Inherited::now)
}

impl Inherited {
    fn now() -> Self {
        let mut ignored = set_of(&[]);
        for number in 1..=libc::SIGRTMAX() {
            // SAFETY: this only asks for the action, and both objects are valid.
            unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(number, ptr::null(), &raw mut action);
                if action.sa_sigaction == libc::SIG_IGN {
                    libc::sigaddset(&raw mut ignored, number);
                }
            }
        }
        // SAFETY: asking for a descriptor's flags changes nothing.
        let closed = [0, 1, 2].map(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1);
        Self { ignored, blocked: change_mask(libc::SIG_BLOCK, &set_of(&[])), closed }
    }

    /// Whether the caller wanted the signal to have no effect, as `nohup` does with SIGHUP.
    pub fn disregards(&self, signal: Signal) -> bool {
        contains(&self.ignored, signal.as_raw()) || contains(&self.blocked, signal.as_raw())
    }

    pub fn was_closed(&self, stream: RawFd) -> bool {
        self.closed[stream as usize]
    }

    /// Puts the calling process back into this state. It makes only system calls, so a fork may
    /// call it.
    pub(super) fn restore(&self) {
        for number in 1..=libc::SIGRTMAX() {
            let is_ignored = contains(&self.ignored, number);
            let action = if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL };
            // SAFETY: it has no preconditions, and refuses the signals that cannot be changed.
            unsafe { libc::signal(number, action) };
        }
        for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            if self.was_closed(stream) {
                // SAFETY: the fork does not use its standard streams.
                unsafe { libc::close(stream) };
            }
        }
        change_mask(libc::SIG_SETMASK, &self.blocked);
    }
}

fn contains(set: &sigset_t, number: c_int) -> bool {
    // SAFETY: the set is valid.
    unsafe { libc::sigismember(set, number) == 1 }
}
