//! Tells a signal that was sent to otop alone from one that its command got too.
//!
//! A shell, `timeout` or systemd signals a whole process group or cgroup, and passing such a signal
//! on would deliver it twice. Nothing in a signal says whom it was addressed to. So an idle process
//! waits beside the command with every signal blocked. What is pending there was sent to all.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{ChildStdin, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid,
};

use super::cat;
use crate::cli::signals::{Received, with_all_blocked};
use crate::source::{Procfs, monotonic_ns};

/// systemd and Slurm signal one process after another, and get this long to reach the witness.
const GRACE_NS: u64 = 30_000_000;
/// A signal that only the witness got is forgotten after this long.
const MEMORY_NS: u64 = 1_000_000_000;
/// `/proc/PID/status` is shorter than this, unless the user has thousands of groups.
const STATUS_BYTES: usize = 16 << 10;

pub struct Witness {
    /// `None` if no process could be started. Every signal then seems to be for otop alone.
    process: Option<IdleProcess>,
    /// The signals that the witness has got, by their numbers.
    testimonies: HashMap<i32, Testimony>,
    looked_ns: u64,
}

struct Testimony {
    /// The signal came before this time.
    noticed_ns: u64,
    /// Whether otop has found that it got the same signal.
    is_matched: bool,
}

impl Witness {
    pub fn start() -> Self {
        Self { process: IdleProcess::start(), testimonies: HashMap::new(), looked_ns: 0 }
    }

    /// Whether the witness got a signal along with otop.
    pub(super) fn got(&mut self, received: Received) -> bool {
        sleep(Duration::from_nanos((received.time_ns + GRACE_NS).saturating_sub(monotonic_ns())));
        self.look();
        let Some(testimony) = self.testimonies.get_mut(&received.signal.as_raw()) else {
            return false;
        };
        // Equal signals merge while they are pending, so one testimony covers all that came before
        // it. It covers a later one only if otop was slow to get its copy.
        let slack_ns = if testimony.is_matched { 0 } else { MEMORY_NS };
        testimony.is_matched = true;
        received.time_ns <= testimony.noticed_ns + slack_ns
    }

    /// Looks now and then, so that a signal to the witness alone is not mistaken for a later one.
    pub(super) fn tend(&mut self) {
        if monotonic_ns() - self.looked_ns >= MEMORY_NS {
            self.look();
        }
    }

    /// Forgets the signals so far, which a command that starts now has missed.
    pub(super) fn forget(&mut self) {
        self.look();
        self.testimonies.clear();
    }

    fn look(&mut self) {
        self.looked_ns = monotonic_ns();
        let Some(old) = self.process.take_if(|process| process.pending() != 0) else { return };
        // Only a new process has nothing pending. The two overlap, so that no signal is missed.
        self.process = IdleProcess::start();
        let pending = old.pending();
        let noticed_ns = monotonic_ns();
        for bit in 0..u64::BITS {
            if pending & (1 << bit) != 0 {
                let testimony = Testimony { noticed_ns, is_matched: false };
                self.testimonies.insert(bit as i32 + 1, testimony);
            }
        }
    }
}

/// A `cat` that waits for input that never comes.
struct IdleProcess {
    pidfd: OwnedFd,
    status: File,
    /// If otop is killed, this is closed, and that ends the process.
    _input: Option<ChildStdin>,
}

impl IdleProcess {
    fn start() -> Option<Self> {
        let mut cat = cat::command();
        cat.stdin(Stdio::piped()).stdout(Stdio::null());
        let mut cat = with_all_blocked(|| cat.spawn()).ok()?;
        let pidfd = pidfd_open(Pid::from_child(&cat), PidfdFlags::empty()).ok()?;
        let procfs = Procfs::new(Path::new("/proc"));
        let status = File::open(procfs.path(procfs.shown_pid(cat.id())?, "status")).ok()?;
        Some(Self { pidfd, status, _input: cat.stdin.take() })
    }

    /// The signals that wait for the process. The lowest bit stands for signal 1.
    fn pending(&self) -> u64 {
        let mut bytes = vec![0; STATUS_BYTES];
        let count = self.status.read_at(&mut bytes, 0).unwrap_or(0);
        for line in String::from_utf8_lossy(&bytes[..count]).lines() {
            if let Some(digits) = line.strip_prefix("ShdPnd:") {
                return u64::from_str_radix(digits.trim(), 16).unwrap_or(0);
            }
        }
        0
    }
}

impl Drop for IdleProcess {
    fn drop(&mut self) {
        if pidfd_send_signal(&self.pidfd, Signal::KILL).is_ok() {
            let _ = waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED);
        }
    }
}
