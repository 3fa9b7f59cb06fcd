//! Whose rights a path is opened with.
//!
//! sudo and capabilities lend otop privileges so that it can watch the machine. They must not let
//! the user read or write any other file. So a path that the user names is opened by a thread that
//! has set those privileges aside, and the kernel then checks every folder and link on the way.
//!
//! Linux keeps ids and capabilities for each thread, and a new thread starts with its parent's.

use std::ffi::CString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, io, panic, thread};

use rustix::process::{Gid, Uid, geteuid, getgid, getuid};
use rustix::thread::{
    CapabilitySet, capabilities, set_capabilities, set_thread_groups, set_thread_res_gid,
    set_thread_res_uid,
};
use uzers::os::unix::UserExt;
use uzers::{get_user_by_name, get_user_by_uid};

/// The kernel allows a process no more groups than this.
const NGROUPS_MAX: usize = 65_536;

static PRIVILEGES: LazyLock<Privileges> = LazyLock::new(Privileges::find);

/// What otop may do beyond what its user may.
enum Privileges {
    /// otop has its user's rights and no more. That user may be root.
    OwnRights,
    /// otop is root, by way of sudo or the like.
    Root(User),
    /// otop runs as its user, with capabilities added.
    Capabilities,
}

/// The user behind sudo.
pub struct User {
    pub uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    /// The entry in the user database, which a uid need not have.
    account: Option<uzers::User>,
}

impl Privileges {
    fn find() -> Self {
        if geteuid().is_root() {
            return match User::find() {
                Some(user) if !user.uid.is_root() => Self::Root(user),
                _ => Self::OwnRights,
            };
        }
        match capabilities(None) {
            Ok(sets) if sets.effective.is_empty() => Self::OwnRights,
            _ => Self::Capabilities,
        }
    }
}

impl User {
    fn find() -> Option<Self> {
        // If otop's file is set-user-id, the environment is the user's own and proves nothing.
        if !getuid().is_root() {
            return Some(Self::new(getuid().as_raw(), getgid().as_raw()));
        }
        if let Some(uid) = id_in("SUDO_UID") {
            return Some(Self::new(uid, id_in("SUDO_GID").unwrap_or_else(|| main_group_of(uid))));
        }
        if let Some(uid) = id_in("PKEXEC_UID") {
            return Some(Self::new(uid, main_group_of(uid)));
        }
        let account = get_user_by_name(&env::var_os("DOAS_USER")?)?;
        Some(Self::new(account.uid(), account.primary_group_id()))
    }

    fn new(uid: u32, gid: u32) -> Self {
        let account = get_user_by_uid(uid);
        let mut groups = vec![gid];
        if let Some(account) = &account {
            groups.extend(groups_of(account, gid));
        }
        groups.sort_unstable();
        groups.dedup();
        Self {
            uid: Uid::from_raw(uid),
            gid: Gid::from_raw(gid),
            groups: groups.into_iter().map(Gid::from_raw).collect(),
            account,
        }
    }
}

/// Whether otop may do more than its user may.
pub fn are_borrowed() -> bool {
    !matches!(*PRIVILEGES, Privileges::OwnRights)
}

/// Returns `None` unless otop is root by way of sudo, doas or pkexec.
pub fn sudo_user() -> Option<&'static User> {
    match &*PRIVILEGES {
        Privileges::Root(user) => Some(user),
        Privileges::OwnRights | Privileges::Capabilities => None,
    }
}

/// The home folder of the user behind sudo, or otop's own without sudo.
pub fn home() -> Option<PathBuf> {
    match sudo_user() {
        Some(user) => Some(user.account.as_ref()?.home_dir().into()),
        None => env::home_dir(),
    }
}

/// Leaves this thread, and the threads that it starts from now on, with only the user's rights.
///
/// The real and saved ids stay root's. Otherwise the user could take control of this thread, and
/// through it of the memory that it shares with privileged ones.
pub fn lower() -> io::Result<()> {
    if !are_borrowed() {
        return Ok(());
    }
    if let Some(user) = sudo_user()
        && geteuid().is_root()
    {
        set_thread_groups(&user.groups)?;
        set_thread_res_gid(None, user.gid, None)?;
        set_thread_res_uid(None, user.uid, None)?;
    }
    let mut sets = capabilities(None)?;
    sets.effective = CapabilitySet::empty();
    Ok(set_capabilities(None, sets)?)
}

/// Does some work with only the user's rights. The calling thread keeps its own.
pub fn as_user<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    on_own_thread(|| {
        lower()?;
        work().map_err(explain_refusal)
    })
}

/// Someone who ran otop with sudo does not expect to be refused, so this adds the reason.
pub fn explain_refusal(error: io::Error) -> io::Error {
    if !are_borrowed() || error.kind() != io::ErrorKind::PermissionDenied {
        return error;
    }
    let advice = "a path is opened with your own rights, so name one that you can use";
    io::Error::new(error.kind(), format!("{error}; {advice}"))
}

/// Does some work that may call [`lower`]. The calling thread keeps its rights.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if !are_borrowed() {
        return work();
    }
    match thread::scope(|scope| scope.spawn(work).join()) {
        Ok(result) => result,
        Err(payload) => panic::resume_unwind(payload),
    }
}

/// Makes a command run as the user, with the user's groups and home.
pub fn hand_over(command: &mut Command) {
    if !are_borrowed() {
        return;
    }
    if let Some(User { account: Some(account), .. }) = sudo_user() {
        command.env("HOME", account.home_dir());
        command.env("USER", account.name());
        command.env("LOGNAME", account.name());
    }
    let become_user = || {
        lower()?;
        if let Some(user) = sudo_user() {
            set_thread_res_gid(user.gid, user.gid, user.gid)?;
            set_thread_res_uid(user.uid, user.uid, user.uid)?;
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls, and reads a static that is filled by now.
    unsafe { command.pre_exec(become_user) };
}

/// Reads a uid or a gid from the environment. To the kernel, `u32::MAX` means "leave it as it is".
fn id_in(variable: &str) -> Option<u32> {
    let id = env::var(variable).ok()?.parse().ok()?;
    if id == u32::MAX { None } else { Some(id) }
}

/// A user without an account gets the group with the same number.
fn main_group_of(uid: u32) -> u32 {
    get_user_by_uid(uid).map_or(uid, |account| account.primary_group_id())
}

/// Returns `main_group` and every group that lists the account as a member.
fn groups_of(account: &uzers::User, main_group: u32) -> Vec<u32> {
    let Ok(name) = CString::new(account.name().as_encoded_bytes()) else {
        return Vec::new();
    };
    let mut groups = vec![main_group; NGROUPS_MAX];
    let mut count = NGROUPS_MAX as libc::c_int;
    // SAFETY: the list has room for `count` groups.
    unsafe { libc::getgrouplist(name.as_ptr(), main_group, groups.as_mut_ptr(), &raw mut count) };
    groups.truncate(count as usize);
    groups
}
