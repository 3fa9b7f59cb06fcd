//! Tells otop's own pid namespace from the one whose pids /proc shows.
//!
//! The two are usually the same. After `unshare --pid --fork`, or in a container that was given the
//! host's /proc, they are not. Then the pids that system calls take and give are not those of
//! /proc, and the same number names two different processes. Samples always have the pids of /proc.

use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Procfs;
use crate::source::files::{field, read_text};

/// The inode that the kernel gives to the first pid namespace, which is the host's.
pub const HOST_NAMESPACE: u32 = 0xEFFF_FFFC;
/// No namespace has this inode.
const UNKNOWN_NAMESPACE: u32 = 0;
/// The kernel's thread that starts its other threads. Only the host's namespace has those.
const KTHREADD_PID: u32 = 2;

impl Procfs {
    /// Returns the inode of the namespace whose pids the tree shows.
    pub(super) fn find_namespace(&self) -> u32 {
        // Reading init's link takes privileges.
        if let Some(inode) = namespace_inode(&self.root.join("1/ns/pid")) {
            return inode;
        }
        if self.shows_own_pids() {
            // A copy that lacks the links counts as the host's.
            return self.own_namespace().unwrap_or(HOST_NAMESPACE);
        }
        if self.stat(KTHREADD_PID).is_some_and(|stat| stat.is_kernel_thread) {
            return HOST_NAMESPACE;
        }
        UNKNOWN_NAMESPACE
    }

    fn own_namespace(&self) -> Option<u32> {
        namespace_inode(&self.root.join("self/ns/pid"))
    }

    /// Whether the tree has the pids that otop's system calls take. A copy is taken to have them.
    pub fn shows_own_pids(&self) -> bool {
        if !self.is_live {
            return true;
        }
        let Ok(status) = read_text(&self.root.join("self/status")) else { return false };
        // The line has a pid for each namespace from the tree's to otop's. A kernel that was built
        // without pid namespaces lacks it.
        field(&status, "NSpid", ':').is_none_or(|pids| pids.split_whitespace().count() == 1)
    }

    /// Returns otop's pid in the tree, or `None` if the tree's namespace does not contain otop.
    pub fn own_pid(&self) -> Option<u32> {
        if let Some(pid) = pid_of_self(&self.root) {
            return Some(pid);
        }
        if self.is_live {
            return None;
        }
        pid_of_self(Path::new("/proc"))
    }

    /// Takes a pid of otop's own namespace, and returns the pid that the tree has for that process.
    pub fn shown_pid(&self, pid: u32) -> Option<u32> {
        if self.shows_own_pids() {
            return Some(pid);
        }
        // A pidfd's fdinfo gives the pid in the namespace of the tree through which it is read.
        let pidfd = pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
        let info = read_text(&self.root.join(format!("self/fdinfo/{}", pidfd.as_raw_fd()))).ok()?;
        let shown: u32 = field(&info, "Pid", ':')?.parse().ok()?;
        if shown == 0 { None } else { Some(shown) }
    }

    /// Returns the tree's pid for a pid that a user gave, or `None` if it names nobody for certain.
    ///
    /// A shell's `$$` and `$!` are pids of otop's own namespace, so that meaning comes first. The
    /// user may also have taken the pid from the tree, as `pgrep` does. That is believed if the
    /// user chose the tree, or if the process is in otop's namespace and so is no stranger.
    pub fn pid_meant_by(&self, pid: u32) -> Option<u32> {
        if self.own_pid() == Some(pid) {
            return Some(pid);
        }
        if let Some(shown) = self.shown_pid(pid) {
            return Some(shown);
        }
        let its_namespace = namespace_inode(&self.path(pid, "ns/pid"));
        let is_neighbour = its_namespace.is_some() && its_namespace == self.own_namespace();
        if is_neighbour || self.root != Path::new("/proc") { Some(pid) } else { None }
    }
}

/// Returns otop's pid in the /proc that is mounted at `root`.
pub fn pid_of_self(root: &Path) -> Option<u32> {
    root.join("self").read_link().ok()?.to_str()?.parse().ok()
}

/// Returns the number from a link whose target reads like `pid:[4026531836]`.
fn namespace_inode(link: &Path) -> Option<u32> {
    let target = link.read_link().ok()?;
    target.to_str()?.strip_prefix("pid:[")?.strip_suffix(']')?.parse().ok()
}
