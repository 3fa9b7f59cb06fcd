//! Lists every process and thread, whether it uses a GPU or not.
//!
//! This is the only source that reads every process in /proc at each tick, so it runs on request.

use std::sync::Arc;

use super::{Processes, Procfs};
use crate::sample::{Lineage, ProcessId, ProcessReading, Vitals};
use crate::source::clock::clock_ticks_to_ns;
use crate::source::files::numbered_entries;

/// What a sample lists beside the processes that use a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tasks {
    /// Nothing more.
    #[default]
    None,
    /// Every process.
    Processes,
    /// Every process and each of its threads.
    Threads,
}

pub struct TaskLister {
    lists_threads: bool,
    /// This remembers each process between ticks, so that its identity is not read again every
    /// time. It is separate from the machine's own `Processes`, which has only the users of GPUs.
    processes: Processes,
}

impl TaskLister {
    /// Returns `None` if there is nothing to list.
    pub fn new(procfs: &Procfs, wanted: Tasks) -> Option<Self> {
        if wanted == Tasks::None {
            return None;
        }
        Some(Self { lists_threads: wanted == Tasks::Threads, processes: Processes::new(procfs) })
    }

    /// Returns the processes, followed by their threads if those are wanted.
    pub fn list(&mut self, procfs: &Procfs) -> Vec<ProcessReading> {
        for pid in procfs.pids() {
            if let Some(id) = procfs.identify(pid) {
                self.processes.observe(procfs, id);
            }
        }
        let mut tasks = self.processes.finish(procfs);
        if self.lists_threads {
            let threads: Vec<ProcessReading> =
                tasks.iter().flat_map(|process| other_threads(procfs, process)).collect();
            tasks.extend(threads);
        }
        tasks
    }
}

/// Describes the threads of a process, except the main thread. Each is described as if it were a
/// child process, with its thread id as its pid.
fn other_threads(procfs: &Procfs, process: &ProcessReading) -> Vec<ProcessReading> {
    if process.vitals.threads.is_none_or(|count| count <= 1) {
        return Vec::new();
    }
    let pid = process.id.pid;
    let lineage = Arc::new(Lineage { ancestors: vec![pid], parent_name: process.name.clone() });
    let mut threads = Vec::new();
    for tid in numbered_entries(&procfs.path(pid, "task")).unwrap_or_default() {
        if tid == pid {
            continue;
        }
        let Some(stat) = procfs.thread_stat(pid, tid) else { continue };
        let Some(start) = stat.start_ticks else { continue };
        threads.push(ProcessReading {
            id: ProcessId { pid: tid, start, outside: false },
            name: stat.name,
            cpu_ns: stat.cpu_ticks.and_then(clock_ticks_to_ns),
            lineage: lineage.clone(),
            vitals: Vitals { parent_pid: Some(pid), ..Vitals::default() },
            ..process.clone()
        });
    }
    threads
}
