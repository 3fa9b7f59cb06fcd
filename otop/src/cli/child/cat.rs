//! Starting `cat`, for the two small jobs that need a process other than otop.
//!
//! A fork of otop would not do. It would hold on to otop's memory and probes, and `pkill` and
//! `pidof` would take it for otop.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::setsid;

use crate::rights;

const USUAL_PATH: &str = "/bin/cat";
const FIRST_AFTER_STDERR: u32 = 3;

/// Prepares a `cat` that runs as the same user as the command, and keeps nothing else in use.
pub(super) fn command() -> Command {
    let program = if Path::new(USUAL_PATH).exists() { USUAL_PATH } else { "cat" };
    let mut cat = Command::new(program);
    cat.current_dir("/").stderr(Stdio::null());
    cat.env_remove("LD_PRELOAD");
    rights::hand_over(&mut cat);
    // SAFETY: the closure only makes a system call.
    unsafe {
        cat.pre_exec(|| {
            // An inherited descriptor may hold a lock. Kernels before 5.11 refuse this call.
            let flags = libc::CLOSE_RANGE_CLOEXEC;
            libc::syscall(libc::SYS_close_range, FIRST_AFTER_STDERR, u32::MAX, flags);
            Ok(())
        });
    }
    cat
}

/// Leaves a process behind that copies from `source` to `sink` until the last writer is gone.
pub fn leave_relay(source: File, sink: File) -> io::Result<()> {
    let mut cat = command();
    cat.stdin(source).stdout(sink);
    // SAFETY: the closure only makes a system call.
    unsafe {
        cat.pre_exec(|| {
            // In a session of its own it survives a logout, as a daemon does.
            setsid()?;
            Ok(())
        });
    }
    cat.spawn()?;
    Ok(())
}
