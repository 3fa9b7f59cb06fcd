//! The user behind sudo. Files and child processes belong to this user, not to root.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::record::files::FileOwner;
use rustix::process::{Gid, Uid};
use uzers::os::unix::UserExt;

/// `None` unless otop is root by way of sudo.
pub fn sudo_user() -> Option<FileOwner> {
    let number = |name| std::env::var(name).ok()?.parse().ok();
    rustix::process::geteuid()
        .is_root()
        .then_some(FileOwner { uid: number("SUDO_UID")?, gid: number("SUDO_GID")? })
}

pub fn home() -> Option<PathBuf> {
    match sudo_user() {
        Some(sudo_user) => Some(uzers::get_user_by_uid(sudo_user.uid)?.home_dir().into()),
        None => std::env::home_dir(),
    }
}

/// Does some work on files as the sudo_user, on a thread that gives up root.
pub fn with_own_rights<T: Send>(
    work: impl FnOnce() -> std::io::Result<T> + Send,
) -> std::io::Result<T> {
    let Some(FileOwner { uid, gid }) = sudo_user() else { return work() };
    let as_sudo_user = || {
        let groups =
            uzers::get_user_by_uid(uid).map(|user| member_groups(&user, gid)).unwrap_or_default();
        rustix::thread::set_thread_groups(&Vec::from_iter(groups.into_iter().map(Gid::from_raw)))?;
        rustix::thread::set_thread_res_gid(None, Gid::from_raw(gid), None)?;
        rustix::thread::set_thread_res_uid(None, Uid::from_raw(uid), None)?;
        work()
    };
    std::thread::scope(|scope| scope.spawn(as_sudo_user).join())
        .unwrap_or_else(|_| Err(std::io::Error::other("its thread stopped")))
}

/// `words` are never none.
pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    run_as_sudo_user(command.args(&words[1..]));
    command
}

/// A message, and the exit code that a shell would give.
pub fn cannot_run(words: &[OsString], error: &std::io::Error) -> (String, i32) {
    let (status, fix) = match error.kind() {
        std::io::ErrorKind::NotFound => (127, "; under sudo, give its full path"),
        _ => (126, ""),
    };
    (format!("cannot run {}: {error}{fix}", words[0].display()), status)
}

/// A shell leaves its loop at Ctrl-C only if the program died of it.
pub fn share_an_interrupt(status: i32) {
    if status == 128 + libc::SIGINT && is_in_foreground() {
        // SAFETY: they have no preconditions.
        unsafe {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::raise(libc::SIGINT);
        }
    }
}

/// Then a key such as Ctrl-C signals otop and its command alike.
pub fn is_in_foreground() -> bool {
    let group = std::fs::File::open("/dev/tty")
        .ok()
        .and_then(|terminal| rustix::termios::tcgetpgrp(terminal).ok());
    group == Some(rustix::process::getpgrp())
}

/// Gives a command the sudo_user's user, groups and home.
fn run_as_sudo_user(command: &mut Command) {
    let Some(FileOwner { uid, gid }) = sudo_user() else { return };
    let mut groups = vec![gid];
    if let Some(user) = uzers::get_user_by_uid(uid) {
        groups.extend(member_groups(&user, gid));
        command.env("HOME", user.home_dir()).env("USER", user.name()).env("LOGNAME", user.name());
    }
    groups.sort_unstable();
    groups.dedup();
    // SAFETY: the closure only makes system calls, on memory that it owns.
    unsafe {
        command.pre_exec(move || {
            let failed = libc::setgroups(groups.len(), groups.as_ptr()) != 0
                || libc::setgid(gid) != 0
                || libc::setuid(uid) != 0;
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        })
    };
}

fn member_groups(user: &uzers::User, gid: u32) -> Vec<u32> {
    const MOST_GROUPS: usize = 65_536;
    let Ok(name) = std::ffi::CString::new(user.name().as_encoded_bytes()) else {
        return Vec::new();
    };
    let (mut groups, mut count) = (vec![gid; MOST_GROUPS], MOST_GROUPS as libc::c_int);
    // SAFETY: the list has room for `count` groups.
    unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &raw mut count) };
    groups.truncate(count as usize);
    groups
}
