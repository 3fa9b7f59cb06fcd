//! Sends a signal to a process, and never to another one that has taken over its pid.

use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::Procfs;
use crate::sample::ProcessId;

/// Sends `signal` to the process `id`, which was read from the tree at `procfs`.
///
/// An error is a phrase for the user that says why nothing was sent.
pub fn send_signal(procfs: &Path, id: ProcessId, signal: Signal) -> Result<(), String> {
    let shown = Procfs::new(procfs);
    let own = Procfs::new(Path::new("/proc"));
    let Some(pid) = pid_in_own_namespace(id, &shown, &own) else {
        return Err("it is not in otop's pid namespace".to_owned());
    };
    // A pidfd refers for good to the process that had the pid when the pidfd was opened. So the
    // identity is checked after opening. If the wanted process still has the pid then, the pidfd
    // refers to it.
    let pidfd = pidfd_open(pid, PidfdFlags::empty()).map_err(explain)?;
    if !own.is_alive(id) {
        return Err(explain(Errno::SRCH));
    }
    pidfd_send_signal(pidfd, signal).map_err(explain)
}

/// Returns the pid, if it is valid in otop's own namespace. `shown` is the tree that `id` came
/// from, and `own` is otop's `/proc`. A pid from a copied tree or from another namespace would name
/// an unrelated process.
fn pid_in_own_namespace(id: ProcessId, shown: &Procfs, own: &Procfs) -> Option<Pid> {
    if id.outside || !shown.is_live || shown.pid_namespace != own.pid_namespace {
        return None;
    }
    Pid::from_raw(id.pid.try_into().ok()?)
}

fn explain(error: Errno) -> String {
    match error {
        Errno::SRCH => "it has ended".to_owned(),
        Errno::PERM => "it is another user's: run otop with sudo".to_owned(),
        Errno::INVAL | Errno::NOENT => "it is a thread: choose its process".to_owned(),
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_with_the_pid_and_another_start_is_spared() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let procfs = Path::new("/proc");
        let id = Procfs::new(procfs).identify(child.id()).unwrap();

        let earlier = ProcessId { start: id.start - 1, ..id };
        assert_eq!(send_signal(procfs, earlier, Signal::KILL), Err("it has ended".into()));
        assert!(send_signal(Path::new("/"), id, Signal::KILL).is_err());
        assert_eq!(send_signal(procfs, id, Signal::TERM), Ok(()));
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
