//! The processes that other sources mention: who they are and how they are doing.

mod cgroup;
mod discovery;
mod family;
mod identity;
mod procfs;
mod signal;
pub mod tasks;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use discovery::Polling;
use procfs::Stat;
pub use procfs::{Candidate, Procfs};
use rustix::time::ClockId;
pub use signal::send_signal;

use super::clock_ns;
use super::files::read_text;
use super::host::memory_bytes;
use super::reader::{Contents, Reader};
use crate::sample::{ContextReading, ProcessId, ProcessReading, Text, Vitals};

/// Launchers move a process to its cgroup just after it starts.
const IDENTITY_READS: u8 = 2;

pub struct Processes {
    known: BTreeMap<ProcessId, Known>,
    users: HashMap<u32, Option<Text>>,
    reader: Reader,
    memory_total_bytes: Option<u64>,
    /// The dead pids that a driver still lists. A search is made at their second tick.
    dead: HashMap<u32, Option<Vec<ProcessId>>>,
}

#[derive(Default)]
struct Known {
    reading: ProcessReading,
    identity_reads: u8,
    wants_command: bool,
    /// The probes know it, and will tell of its exit.
    traced: bool,
    /// Whether this tick has mentioned it, and has looked at it.
    mentioned: bool,
    observed: bool,
}

impl Processes {
    pub fn new(procfs: &Procfs) -> Self {
        let meminfo = read_text(&procfs.root.join("meminfo")).unwrap_or_default();
        let memory_total_bytes = memory_bytes(&meminfo, "MemTotal").filter(|&bytes| bytes > 0);
        Self {
            known: BTreeMap::new(),
            users: HashMap::new(),
            reader: Reader::new(procfs.is_live),
            memory_total_bytes,
            dead: HashMap::new(),
        }
    }

    /// Takes the kernel's word on a process, which may be gone from /proc.
    pub fn update_traced(&mut self, traced: &ProcessReading) {
        let known = mention(&mut self.known, traced.id);
        known.traced = true;
        known.reading.exited |= traced.exited;
        known.reading.uid = known.reading.uid.or(traced.uid);
        known.rename(traced.name.clone());
        if !traced.lineage.ancestors.is_empty() {
            known.reading.lineage = traced.lineage.clone();
        }
    }

    /// Reads a process, unless this tick has done so.
    pub fn observe(&mut self, procfs: &Procfs, id: ProcessId) -> &ProcessReading {
        let known = mention(&mut self.known, id);
        known.observe(procfs, self.memory_total_bytes);
        &known.reading
    }

    /// The process behind a pid that a driver gave, if `is_local`. A host's pid
    /// never borrows the identity of whatever has that number here.
    pub fn resolve(
        &mut self,
        procfs: &Procfs,
        pid: u32,
        is_local: impl FnOnce() -> bool,
    ) -> ProcessId {
        let with_pid = ProcessId { pid, ..ProcessId::default() }..ProcessId {
            pid,
            start: u64::MAX,
            outside: true,
        };
        let known = self.known.range(with_pid).map(|(&id, _)| id).rfind(|id| !id.outside);
        let alive = known.filter(|&id| !self.observe(procfs, id).exited);
        // A driver may go on listing a process for a moment after its end.
        let local = is_local().then(|| alive.or_else(|| procfs.identify(pid)).or(known)).flatten();
        let id = local.unwrap_or(ProcessId { pid, start: 0, outside: true });
        self.observe(procfs, id).id
    }

    /// A driver keeps a dead process's memory for as long as a fork of it has the device open.
    pub fn find_heirs(&mut self, procfs: &Procfs, contexts: &mut [ContextReading]) {
        let mut before = std::mem::take(&mut self.dead);
        for context in contexts {
            let id = context.process;
            let is_gone = (id.outside || self.observe(procfs, id).exited)
                && procfs.shows_host_pids()
                && !procfs.hides_processes()
                && procfs.stat(id.pid).is_none();
            if is_gone {
                let search = |found: Option<_>| found.unwrap_or_else(|| family::heirs(procfs));
                let mut heirs = self
                    .dead
                    .entry(id.pid)
                    .or_insert_with(|| before.remove(&id.pid).map(search))
                    .clone();
                heirs
                    .iter_mut()
                    .for_each(|heirs| heirs.retain(|&heir| !self.observe(procfs, heir).exited));
                context.heirs = heirs;
            }
        }
    }

    /// Ends the tick. A process that nothing mentions any more is reported one
    /// last time, so that its end is seen.
    pub fn finish(&mut self, procfs: &Procfs) -> Vec<ProcessReading> {
        for known in self.known.values_mut() {
            known.observe(procfs, self.memory_total_bytes);
        }
        self.read_commands(procfs);
        let mut readings = Vec::new();
        self.known.retain(|_, known| {
            if let Some(uid) = known.reading.uid {
                known.reading.user =
                    self.users.entry(uid).or_insert_with(|| user_name(uid)).clone();
            }
            readings.push(known.reading.clone());
            known.observed = false;
            std::mem::take(&mut known.mentioned)
        });
        readings
    }

    /// A command line needs the lock on its process's memory, which the process
    /// may hold while it waits for a GPU that hangs.
    fn read_commands(&mut self, procfs: &Procfs) {
        let wanting = Vec::from_iter(self.known.values_mut().filter(|known| known.wants_command));
        let paths = wanting.iter().map(|known| procfs.path(known.reading.id.pid, "cmdline"));
        let read = self.reader.read_all(&Vec::from_iter(paths));
        for (known, contents) in wanting.into_iter().zip(read) {
            known.wants_command = matches!(contents, Contents::Blocked);
            if let Contents::Read { bytes, .. } = contents
                && procfs.is_alive(known.reading.id)
            {
                Arc::make_mut(&mut known.reading.identity).command = identity::command(bytes);
            }
        }
    }
}

fn mention(all: &mut BTreeMap<ProcessId, Known>, id: ProcessId) -> &mut Known {
    let known = all.entry(id).or_default();
    known.reading.id = id;
    known.mentioned = true;
    known
}

fn user_name(uid: u32) -> Option<Text> {
    Some(uzers::get_user_by_uid(uid)?.name().to_string_lossy().into())
}

impl Known {
    /// A new name mostly means a new program.
    fn rename(&mut self, name: Option<Text>) {
        if name.is_some() && name != self.reading.name {
            self.reading.name = name;
            self.identity_reads = self.identity_reads.min(IDENTITY_READS - 1);
        }
    }

    fn observe(&mut self, procfs: &Procfs, memory_total_bytes: Option<u64>) {
        let id = self.reading.id;
        if std::mem::replace(&mut self.observed, true) || id.outside {
            return;
        }
        let is_same = |stat: &Stat| stat.start.unwrap_or(0) == id.start;
        let Some(stat) =
            (!self.reading.exited).then(|| procfs.stat(id.pid)).flatten().filter(is_same)
        else {
            // /proc may only be hiding it.
            self.reading.exited |= self.identity_reads > 0 || !self.traced;
            (self.reading.vitals, self.reading.cpu_ns) = (Vitals::default(), None);
            return;
        };
        self.rename(stat.name.clone().or_else(|| procfs.name(id.pid)));
        if self.identity_reads < IDENTITY_READS {
            self.identity_reads += 1;
            let (uid, mut identity) = identity::read(procfs, id.pid);
            if procfs.is_alive(id) {
                self.reading.uid = uid.or(self.reading.uid);
                identity.command = self.reading.identity.command.clone();
                self.reading.identity = Arc::new(identity);
                self.wants_command = true;
            }
        }
        self.reading.cpu_ns = stat.cpu_time.and_then(ticks_to_ns);
        if self.reading.lineage.ancestors.is_empty() && stat.parent > Some(0) {
            self.reading.lineage = Arc::new(family::lineage(procfs, &stat));
        }
        let before = self.reading.vitals;
        let orphaned = before
            .orphaned
            .filter(|_| before.parent_pid == stat.parent && stat.only_forked == Some(true));
        let orphaned = orphaned.or_else(|| family::is_orphaned(procfs, id.pid, &stat));
        self.reading.vitals = Vitals { orphaned, ..vitals(&stat, procfs, memory_total_bytes) };
    }
}

fn ticks_to_ns(ticks: u64) -> Option<u64> {
    ticks.checked_mul(1_000_000_000 / rustix::param::clock_ticks_per_second())
}

fn vitals(stat: &Stat, procfs: &Procfs, memory_total_bytes: Option<u64>) -> Vitals {
    let bytes =
        stat.resident_pages.and_then(|pages| pages.checked_mul(rustix::param::page_size() as u64));
    let share = bytes.zip(memory_total_bytes).map(|(bytes, total)| bytes as f64 / total as f64);
    let start_ns = stat.start.filter(|_| procfs.is_live).and_then(ticks_to_ns);
    Vitals {
        parent_pid: stat.parent,
        orphaned: None,
        threads: stat.threads,
        age_ns: start_ns.and_then(|start_ns| clock_ns(ClockId::Boottime).checked_sub(start_ns)),
        host_memory_bytes: bytes,
        host_memory_percent: share
            .filter(|&share| share <= 1.0)
            .map(|share| (share * 1e5).round() / 1e3),
    }
}
