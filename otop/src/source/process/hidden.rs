//! The processes whose descriptors the kernel refuses to show.
//!
//! A refusal need not last. A zombie and a brief `sudo` are hidden even from their own user, and
//! must not make otop doubt its figures for the rest of its run.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::ops::Bound::{Excluded, Unbounded};

use super::Procfs;

/// How many hidden processes are tried again at each tick, so that a tick stays cheap.
const RETRIES_PER_TICK: usize = 4;

#[derive(Default)]
pub struct HiddenProcesses {
    pids: BTreeSet<u32>,
    /// The retries take turns, and go on after this pid.
    retried_pid: u32,
}

impl HiddenProcesses {
    pub fn is_empty(&self) -> bool {
        self.pids.is_empty()
    }

    pub fn note_refusal(&mut self, procfs: &Procfs, pid: u32) {
        // A process that is exiting has no descriptors to hide.
        if procfs.stat(pid).is_some() {
            self.pids.insert(pid);
        }
    }

    /// Forgets processes that have ended or become readable, and returns them. If none is hidden
    /// any more, one call forgets them all.
    pub fn retry(&mut self, procfs: &Procfs) -> Vec<u32> {
        self.retry_with(|pid| {
            let listing = procfs.path(pid, if procfs.is_live { "fd" } else { "fdinfo" }).read_dir();
            listing.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
                && procfs.stat(pid).is_some()
        })
    }

    fn retry_with(&mut self, is_hidden: impl Fn(u32) -> bool) -> Vec<u32> {
        let mut forgotten = Vec::new();
        let mut still_hidden = 0;
        while still_hidden < RETRIES_PER_TICK.min(self.pids.len()) {
            let mut later = self.pids.range((Excluded(self.retried_pid), Unbounded));
            let Some(&pid) = later.next().or(self.pids.first()) else { break };
            self.retried_pid = pid;
            if is_hidden(pid) {
                still_hidden += 1;
            } else {
                self.pids.remove(&pid);
                forgotten.push(pid);
            }
        }
        forgotten
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_doubt_lasts_as_long_as_some_process_is_hidden() {
        let mut hidden = HiddenProcesses { pids: (1..=100).collect(), retried_pid: 0 };
        for _ in 0..3 {
            hidden.retry_with(|pid| pid <= 10);
        }
        assert_eq!(hidden.pids, (1..=10).collect());
        hidden.retry_with(|pid| pid == 7);
        assert!(!hidden.is_empty());
        assert_eq!(hidden.retry_with(|_| false), [7]);
        assert!(hidden.is_empty());
    }
}
