//! Processes and their descriptors, from /proc or a tree of plain files.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::{field, numbered_entries, read_bytes, read_text};
use crate::sample::{ProcessId, Text};

/// The kernel gives the first pid namespace this inode.
pub const HOST_PID_NAMESPACE: u32 = 0xEFFF_FFFC;
const PF_EXITING: u64 = 0x4;

pub struct Procfs {
    root: PathBuf,
    /// The kernel's own file system, and not a copy.
    pub is_live: bool,
}

/// A descriptor that may be a GPU's.
pub struct Candidate {
    pub descriptor: u32,
    /// The device node that it was opened from, such as `renderD128`.
    pub node: Option<Text>,
}

impl Procfs {
    pub fn new(root: &Path) -> Self {
        let is_live =
            rustix::fs::statfs(root).is_ok_and(|fs| fs.f_type == rustix::fs::PROC_SUPER_MAGIC);
        Self { root: root.to_owned(), is_live }
    }

    fn path(&self, pid: u32, file: impl std::fmt::Display) -> PathBuf {
        self.root.join(format!("{pid}/{file}"))
    }

    pub fn pids(&self) -> Vec<u32> {
        numbered_entries(&self.root).unwrap_or_default()
    }

    /// The namespace whose process ids this tree shows.
    pub fn pid_namespace(&self) -> u32 {
        let inode = |process| Some(self.root.join(process).metadata().ok()?.ino() as u32);
        inode("1/ns/pid").or_else(|| inode("self/ns/pid")).unwrap_or(HOST_PID_NAMESPACE)
    }

    /// The process that has this pid now, unless it is exiting.
    pub fn identify(&self, pid: u32) -> Option<ProcessId> {
        let stat = read_text(&self.path(pid, "stat")).ok();
        let start = match stat.as_deref().and_then(Stat::parse) {
            Some(stat) if stat.flags & PF_EXITING != 0 && stat.threads <= 1 => return None,
            Some(stat) => stat.start,
            None if !self.is_live && self.path(pid, "").exists() => 0,
            None => return None,
        };
        Some(ProcessId { pid, start, outside: false })
    }

    pub fn is_alive(&self, id: ProcessId) -> bool {
        self.identify(id.pid) == Some(id)
    }

    pub fn name(&self, pid: u32) -> Option<Text> {
        let path = self.path(pid, "comm");
        if !self.is_live {
            return read_text(&path).ok().map(Text::from);
        }
        let name = read_bytes(&path).ok()?;
        Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into())
    }

    pub fn uid(&self, pid: u32) -> Option<u32> {
        let status = read_text(&self.path(pid, "status")).ok()?;
        field(&status, "Uid", ':')?.split_whitespace().next()?.parse().ok()
    }

    /// Looks at links only, since a `stat` would hang on a dead network mount.
    /// In a copied tree every descriptor is a candidate.
    pub fn candidates(&self, pid: u32) -> io::Result<Vec<Candidate>> {
        let folder = if self.is_live { "fd" } else { "fdinfo" };
        let descriptors = numbered_entries(&self.path(pid, folder))?.into_iter();
        Ok(descriptors
            .map(|descriptor| Candidate { descriptor, node: self.node(pid, descriptor) })
            .filter(|candidate| candidate.node.is_some() || !self.is_live)
            .collect())
    }

    fn node(&self, pid: u32, descriptor: u32) -> Option<Text> {
        let target = self.path(pid, format_args!("fd/{descriptor}")).read_link().ok()?;
        let (folder, name) = target.to_str()?.rsplit_once('/')?;
        let name = name.trim_end_matches(" (deleted)");
        let is_gpu = folder.ends_with("/dev/dri") || folder.ends_with("/dev/accel");
        (is_gpu && name.ends_with(|c: char| c.is_ascii_digit())).then(|| name.into())
    }

    pub fn has_descriptor(&self, pid: u32, descriptor: u32) -> bool {
        !self.is_live || self.node(pid, descriptor).is_some()
    }

    pub fn fdinfo(&self, pid: u32, descriptor: u32) -> io::Result<String> {
        read_text(&self.path(pid, format_args!("fdinfo/{descriptor}")))
    }
}

/// The fields of `/proc/PID/stat` that otop uses.
struct Stat {
    flags: u64,
    threads: u64,
    start: u64,
}

impl Stat {
    fn parse(text: &str) -> Option<Self> {
        // The name may hold spaces and brackets; the fields after it cannot.
        let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse().ok();
        Some(Self { flags: field(9)?, threads: field(20)?, start: field(22)? })
    }
}
