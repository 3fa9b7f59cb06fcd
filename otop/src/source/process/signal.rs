//! Sends a signal to a process, and never to another one that has taken over its pid.

use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Signal, pidfd_send_signal};

use super::Procfs;
use crate::sample::ProcessId;

const OUTSIDE: &str = "it is not in otop's pid namespace";

/// Sends `signal` to the process `id`, which was read from the tree at `procfs`.
///
/// An error is a phrase for the user that says why nothing was sent.
pub fn send_signal(procfs: &Path, id: ProcessId, signal: Signal) -> Result<(), String> {
    let procfs = Procfs::new(procfs);
    if id.outside || !procfs.is_live {
        return Err(OUTSIDE.to_owned());
    }
    // The pid itself is never given to the kernel, because in otop's own namespace it may name
    // another process. The process's folder serves as a pidfd, which refers for good to the process
    // that had the pid when it was opened. So the identity is checked after opening.
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let pidfd = rustix::fs::open(procfs.path(id.pid, ""), flags, Mode::empty()).map_err(explain)?;
    if !procfs.is_alive(id) {
        return Err(explain(Errno::SRCH));
    }
    if procfs.leader_of_thread(id.pid).is_some() {
        return Err("it is a thread: choose its process".to_owned());
    }
    pidfd_send_signal(pidfd, signal).map_err(explain)
}

fn explain(error: Errno) -> String {
    match error {
        Errno::SRCH | Errno::NOENT => "it has ended".to_owned(),
        Errno::PERM | Errno::ACCESS => "it is another user's: run otop with sudo".to_owned(),
        Errno::INVAL => OUTSIDE.to_owned(),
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

    /// This test runs itself again, as pid 1 of a new namespace that keeps this /proc.
    #[test]
    fn a_pid_of_an_outer_proc_never_names_a_process_of_otops_namespace() {
        let root = Path::new("/proc");
        let procfs = Procfs::new(root);
        let Ok(stranger) = std::env::var("STRANGER") else {
            return run_again_in_a_namespace();
        };
        assert!(!procfs.shows_own_pids());
        let stranger = procfs.identify(stranger.parse().unwrap()).unwrap();
        assert_eq!(procfs.pid_meant_by(stranger.pid), None);

        // The child gets the number that the stranger has outside.
        std::fs::write("/proc/sys/kernel/ns_last_pid", (stranger.pid - 1).to_string()).unwrap();
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        assert_eq!(child.id(), stranger.pid);
        assert_eq!(send_signal(root, stranger, Signal::KILL), Err(OUTSIDE.into()));

        let shown = procfs.pid_meant_by(child.id()).unwrap();
        assert_eq!(procfs.children(procfs.own_pid().unwrap()), [shown]);
        assert_eq!(procfs.pid_meant_by(shown), Some(shown));
        assert_eq!(send_signal(root, procfs.identify(shown).unwrap(), Signal::TERM), Ok(()));
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }

    fn run_again_in_a_namespace() {
        let in_namespace = || {
            let mut unshare = Command::new("unshare");
            unshare.arg("-Urpf");
            unshare
        };
        let trial = ["sh", "-c", "echo 9 >/proc/sys/kernel/ns_last_pid"];
        if !in_namespace().args(trial).status().is_ok_and(|status| status.success()) {
            println!("SKIPPED: it needs user namespaces, and to choose a pid in one");
            return;
        }
        let mut stranger = Command::new("sleep").arg("60").spawn().unwrap();
        let mut again = in_namespace();
        again.arg(std::env::current_exe().unwrap()).arg("a_pid_of_an_outer_proc");
        let output = again.env("STRANGER", stranger.id().to_string()).output().unwrap();
        stranger.kill().unwrap();
        stranger.wait().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
    }
}
