//! Signalling a process, and never another that has its pid by now.

use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::Procfs;
use crate::sample::ProcessId;

/// `procfs` is the tree that `id` came from. An error says why nothing was sent.
pub fn send_signal(procfs: &Path, id: ProcessId, signal: Signal) -> Result<(), String> {
    let (shown, own) = (Procfs::new(procfs), Procfs::new(Path::new("/proc")));
    let pid = Pid::from_raw(id.pid.try_into().unwrap_or(0))
        .filter(|_| shown.is_live && shown.pid_namespace == own.pid_namespace && !id.outside);
    let explain = |error: Errno| match error {
        Errno::SRCH => "it has ended".to_owned(),
        Errno::PERM => "it is another user's: run otop with sudo".to_owned(),
        Errno::INVAL | Errno::NOENT => "it is a thread: choose its process".to_owned(),
        _ => error.to_string(),
    };
    let handle = pidfd_open(pid.ok_or("it is not in otop's pid namespace")?, PidfdFlags::empty())
        .map_err(explain)?;
    // The handle stays with whoever had the pid, so a look after taking it settles who that is.
    if !own.is_alive(id) {
        return Err(explain(Errno::SRCH));
    }
    pidfd_send_signal(handle, signal).map_err(explain)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_process_with_the_pid_and_another_start_is_spared() {
        let (mut child, root) =
            (std::process::Command::new("sleep").arg("60").spawn().unwrap(), Path::new("/proc"));
        let id = Procfs::new(root).identify(child.id()).unwrap();
        assert_eq!(
            send_signal(root, ProcessId { start: id.start - 1, ..id }, Signal::KILL),
            Err("it has ended".into())
        );
        assert!(send_signal(Path::new("/"), id, Signal::KILL).is_err());
        assert_eq!(send_signal(root, id, Signal::TERM), Ok(()));
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
