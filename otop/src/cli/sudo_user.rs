//! The user behind sudo. Files and child processes belong to this user, not to root.

use std::ffi::CString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io, thread};

use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use uzers::os::unix::UserExt;
use uzers::{User, get_user_by_uid};

use crate::record::files::FileOwner;

/// The kernel allows a process no more groups than this.
const NGROUPS_MAX: usize = 65_536;

/// Returns `None` unless otop is root by way of sudo.
pub fn sudo_user() -> Option<FileOwner> {
    if !geteuid().is_root() {
        return None;
    }
    let uid = env::var("SUDO_UID").ok()?.parse().ok()?;
    let gid = env::var("SUDO_GID").ok()?.parse().ok()?;
    Some(FileOwner { uid, gid })
}

/// The home folder of the user behind sudo, or otop's own without sudo.
pub fn home() -> Option<PathBuf> {
    match sudo_user() {
        Some(user) => Some(get_user_by_uid(user.uid)?.home_dir().into()),
        None => env::home_dir(),
    }
}

/// Does some work on files with the rights of the user behind sudo, on a thread that gives up root.
pub fn with_users_rights<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let Some(FileOwner { uid, gid }) = sudo_user() else { return work() };
    let work_as_user = || {
        let mut groups = Vec::new();
        if let Some(user) = get_user_by_uid(uid) {
            groups.extend(groups_of(&user, gid).into_iter().map(Gid::from_raw));
        }
        set_thread_groups(&groups)?;
        set_thread_res_gid(None, Gid::from_raw(gid), None)?;
        set_thread_res_uid(None, Uid::from_raw(uid), None)?;
        work()
    };
    match thread::scope(|scope| scope.spawn(work_as_user).join()) {
        Ok(result) => result,
        Err(_) => Err(io::Error::other("its thread stopped")),
    }
}

/// Makes a command run as the user behind sudo, with the user's groups and home.
pub fn hand_over(command: &mut Command) {
    let Some(FileOwner { uid, gid }) = sudo_user() else { return };
    let mut groups = vec![gid];
    if let Some(user) = get_user_by_uid(uid) {
        groups.extend(groups_of(&user, gid));
        command.env("HOME", user.home_dir());
        command.env("USER", user.name());
        command.env("LOGNAME", user.name());
    }
    groups.sort_unstable();
    groups.dedup();
    // SAFETY: the closure only makes system calls, on memory that it owns.
    unsafe {
        command.pre_exec(move || {
            let failed = libc::setgroups(groups.len(), groups.as_ptr()) != 0
                || libc::setgid(gid) != 0
                || libc::setuid(uid) != 0;
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        });
    }
}

/// Returns `main_group` and every group that lists the user as a member.
fn groups_of(user: &User, main_group: u32) -> Vec<u32> {
    let Ok(name) = CString::new(user.name().as_encoded_bytes()) else {
        return Vec::new();
    };
    let mut groups = vec![main_group; NGROUPS_MAX];
    let mut count = NGROUPS_MAX as libc::c_int;
    // SAFETY: the list has room for `count` groups.
    unsafe { libc::getgrouplist(name.as_ptr(), main_group, groups.as_mut_ptr(), &raw mut count) };
    groups.truncate(count as usize);
    groups
}
