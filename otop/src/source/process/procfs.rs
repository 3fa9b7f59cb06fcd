//! Processes and their descriptors, from /proc or a tree of plain files.

use std::io;
use std::path::{Path, PathBuf};

use crate::sample::{ProcessId, Text};
use crate::source::files::{numbered_entries, read_bytes, read_text};

/// The kernel gives the first pid namespace this inode.
const HOST_PID_NAMESPACE: u32 = 0xEFFF_FFFC;
const PF_EXITING: u64 = 0x4;
const PF_FORKNOEXEC: u64 = 0x40;

pub struct Procfs {
    pub root: PathBuf,
    /// The kernel's own file system, and not a copy.
    pub is_live: bool,
    /// The inode of the namespace whose process ids this tree shows.
    pub pid_namespace: u32,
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
        let namespace = |link: &str| {
            let target = root.join(link).read_link().ok()?;
            target.to_str()?.strip_prefix("pid:[")?.strip_suffix(']')?.parse().ok()
        };
        let pid_namespace = namespace("1/ns/pid").or_else(|| namespace("self/ns/pid"));
        let pid_namespace = pid_namespace.unwrap_or(HOST_PID_NAMESPACE);
        Self { root: root.to_owned(), is_live, pid_namespace }
    }

    /// Whether its pids are the ones that the kernel and drivers speak of.
    pub fn shows_host_pids(&self) -> bool {
        self.pid_namespace == HOST_PID_NAMESPACE
    }

    /// Mounted with `hidepid`, it leaves out other users' processes.
    pub fn hides_processes(&self) -> bool {
        self.is_live && !self.root.join("1/stat").exists()
    }

    pub fn path(&self, pid: u32, file: impl std::fmt::Display) -> PathBuf {
        self.root.join(format!("{pid}/{file}"))
    }

    pub fn pids(&self) -> Vec<u32> {
        numbered_entries(&self.root).unwrap_or_default()
    }

    /// `None` if there is no such process, or it is exiting.
    pub fn stat(&self, pid: u32) -> Option<Stat> {
        let text = read_text(&self.path(pid, "stat")).ok();
        match text.as_deref().and_then(Stat::parse) {
            None if !self.is_live && self.path(pid, "").exists() => Some(Stat::default()),
            stat => stat.filter(|stat| !stat.exiting),
        }
    }

    pub fn thread_stat(&self, pid: u32, tid: u32) -> Option<Stat> {
        Stat::parse(&read_text(&self.path(pid, format_args!("task/{tid}/stat"))).ok()?)
    }

    /// The process that has this pid now.
    pub fn identify(&self, pid: u32) -> Option<ProcessId> {
        Some(ProcessId { pid, start: self.stat(pid)?.start.unwrap_or(0), outside: false })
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

    pub fn has_open(&self, pid: u32, is_wanted: impl Fn(&str) -> bool) -> bool {
        let links = self.path(pid, "fd").read_dir().into_iter().flatten().flatten();
        let mut targets = links.filter_map(|link| link.path().read_link().ok());
        targets.any(|target| target.to_str().is_some_and(&is_wanted))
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

    pub fn fdinfo_path(&self, pid: u32, descriptor: u32) -> PathBuf {
        self.path(pid, format_args!("fdinfo/{descriptor}"))
    }
}

/// The fields of `/proc/PID/stat` that otop uses. Times are in clock ticks.
#[derive(Default)]
pub struct Stat {
    exiting: bool,
    /// It has not started another program since its fork.
    pub only_forked: Option<bool>,
    pub name: Option<Text>,
    pub start: Option<u64>,
    pub parent: Option<u32>,
    pub threads: Option<u32>,
    pub cpu_time: Option<u64>,
    pub resident_pages: Option<u64>,
}

impl Stat {
    fn parse(text: &str) -> Option<Self> {
        // The name may hold spaces and brackets; the fields after it cannot.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_ascii_whitespace().take(22).collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let threads = u32::try_from(field(20)?).ok();
        Some(Self {
            // A process goes on when only its main thread has ended.
            exiting: field(9)? & PF_EXITING != 0 && threads <= Some(1),
            only_forked: Some(field(9)? & PF_FORKNOEXEC != 0),
            name: Some(name.into()),
            start: Some(field(22)?),
            parent: field(4).and_then(|parent| parent.try_into().ok()),
            threads,
            cpu_time: field(14)?.checked_add(field(15)?),
            resident_pages: field(24),
        })
    }
}
