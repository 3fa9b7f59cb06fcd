//! One process, and what otop keeps of it from tick to tick.

use std::sync::Arc;

use rustix::time::ClockId;

use super::stat::Stat;
use super::{Procfs, family, identity};
use crate::sample::{ProcessReading, Text, Vitals};
use crate::source::clock::{clock_ns, clock_ticks_to_ns};
use crate::source::host::pages_to_bytes;
use crate::source::reader::Contents;

/// An identity is read at this many ticks, because launchers move a process to its cgroup just
/// after it starts.
const IDENTITY_READS: u8 = 2;

#[derive(Default)]
pub struct KnownProcess {
    pub reading: ProcessReading,
    /// Some source has named the process in this tick.
    pub is_mentioned: bool,
    /// The process has been looked up in /proc in this tick.
    pub is_observed: bool,
    /// Its command line is to be read at the end of the tick.
    pub wants_command: bool,
    /// The probes know the process, and will report its exit.
    is_traced: bool,
    identity_reads: u8,
}

impl KnownProcess {
    pub fn update_traced(&mut self, traced: &ProcessReading) {
        self.is_traced = true;
        self.reading.exited |= traced.exited;
        self.reading.uid = self.reading.uid.or(traced.uid);
        self.update_name(traced.name.clone());
        if !traced.lineage.ancestors.is_empty() {
            self.reading.lineage = traced.lineage.clone();
        }
    }

    /// Reads the process from /proc, unless this tick has done so.
    pub fn observe(&mut self, procfs: &Procfs, memory_total_bytes: Option<u64>) {
        let id = self.reading.id;
        if self.is_observed || id.outside {
            return;
        }
        self.is_observed = true;
        let Some(stat) = self.read_stat(procfs) else {
            self.note_missing();
            return;
        };

        self.update_name(stat.name.clone().or_else(|| procfs.name(id.pid)));
        if self.identity_reads < IDENTITY_READS {
            self.read_identity(procfs);
        }
        self.reading.cpu_ns = stat.cpu_ticks.and_then(clock_ticks_to_ns);
        let has_parent = stat.parent.is_some_and(|parent| parent != family::NO_PARENT);
        if has_parent && self.reading.lineage.ancestors.is_empty() {
            self.reading.lineage = Arc::new(family::lineage(procfs, &stat));
        }
        let host_memory_bytes = stat.resident_pages.and_then(pages_to_bytes);
        self.reading.vitals = Vitals {
            parent_pid: stat.parent,
            orphaned: self.is_orphaned(procfs, &stat),
            threads: stat.threads,
            age_ns: age_ns(procfs, &stat),
            host_memory_bytes,
            host_memory_percent: percent_of(host_memory_bytes, memory_total_bytes),
        };
    }

    /// Returns `None` if the process has exited or is hidden, or its pid is another's by now.
    fn read_stat(&self, procfs: &Procfs) -> Option<Stat> {
        if self.reading.exited {
            return None;
        }
        let id = self.reading.id;
        procfs.stat(id.pid).filter(|stat| stat.start_ticks.unwrap_or(0) == id.start)
    }

    fn note_missing(&mut self) {
        // If /proc has never shown a process that the probes know, it may only be hiding it.
        let may_be_hidden = self.is_traced && self.identity_reads == 0;
        if !may_be_hidden {
            self.reading.exited = true;
        }
        self.reading.vitals = Vitals::default();
        self.reading.cpu_ns = None;
    }

    fn update_name(&mut self, name: Option<Text>) {
        if name.is_some() && name != self.reading.name {
            self.reading.name = name;
            // A new name mostly means a new program, so the identity is read at least once more.
            self.identity_reads = self.identity_reads.min(IDENTITY_READS - 1);
        }
    }

    fn read_identity(&mut self, procfs: &Procfs) {
        let id = self.reading.id;
        self.identity_reads += 1;
        let (uid, mut identity) = identity::read(procfs, id.pid);
        // If the pid was reused meanwhile, what was read may be another process's.
        if !procfs.is_alive(id) {
            return;
        }
        identity.command = self.reading.identity.command.clone();
        self.reading.identity = Arc::new(identity);
        self.reading.uid = uid.or(self.reading.uid);
        self.wants_command = true;
    }

    /// Takes in an attempt to read `cmdline`. One that blocked is repeated at the next tick.
    pub fn update_command(&mut self, procfs: &Procfs, cmdline: Contents) {
        self.wants_command = matches!(cmdline, Contents::Blocked);
        if let Contents::Read { bytes, .. } = cmdline
            && procfs.is_alive(self.reading.id)
        {
            Arc::make_mut(&mut self.reading.identity).command = identity::command(bytes);
        }
    }

    /// The previous answer holds for as long as a fork keeps its parent and its program.
    fn is_orphaned(&self, procfs: &Procfs, stat: &Stat) -> Option<bool> {
        let previous = &self.reading.vitals;
        let is_unchanged = previous.parent_pid == stat.parent && stat.only_forked == Some(true);
        if is_unchanged && previous.orphaned.is_some() {
            return previous.orphaned;
        }
        family::is_orphaned(procfs, self.reading.id.pid, stat)
    }
}

fn age_ns(procfs: &Procfs, stat: &Stat) -> Option<u64> {
    // The start times in a copied tree cannot be compared with this machine's clock.
    if !procfs.is_live {
        return None;
    }
    let start_ns = clock_ticks_to_ns(stat.start_ticks?)?;
    clock_ns(ClockId::Boottime).checked_sub(start_ns)
}

/// Rounds to three decimals. A part that is larger than the whole gives `None`.
fn percent_of(part: Option<u64>, whole: Option<u64>) -> Option<f64> {
    let share = part? as f64 / whole? as f64;
    if share > 1.0 {
        return None;
    }
    let thousandths_of_a_percent = (share * 100_000.0).round();
    Some(thousandths_of_a_percent / 1_000.0)
}
