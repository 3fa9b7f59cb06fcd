//! The user who ran otop under sudo, whose its files and commands are.

use std::os::unix::process::CommandExt;
use std::process::Command;

use otop::record::Owner;
use uzers::os::unix::UserExt;

/// `None` unless otop is root by way of sudo.
pub fn invoker() -> Option<Owner> {
    let number = |name| std::env::var(name).ok()?.parse().ok();
    rustix::process::geteuid()
        .is_root()
        .then_some(Owner { uid: number("SUDO_UID")?, gid: number("SUDO_GID")? })
}

/// Gives a command the invoker's user, groups and home.
pub fn run_as_invoker(command: &mut Command) {
    let Some(Owner { uid, gid }) = invoker() else { return };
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
