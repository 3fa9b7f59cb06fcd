//! Every process and thread, GPU or not. Only this walks /proc at each tick.

use std::sync::Arc;

use super::{Processes, Procfs, ticks_to_ns};
use crate::sample::{Lineage, ProcessId, ProcessReading, Vitals};
use crate::source::files::numbered_entries;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tasks {
    #[default]
    None,
    Processes,
    Threads,
}

/// `known` keeps what is read once from one call to the next.
pub fn list(procfs: &Procfs, known: &mut Processes, wanted: Tasks) -> Vec<ProcessReading> {
    for id in procfs.pids().into_iter().filter_map(|pid| procfs.identify(pid)) {
        known.observe(procfs, id);
    }
    let mut tasks = known.finish(procfs);
    let threaded =
        tasks.iter().filter(|process| wanted == Tasks::Threads && process.vitals.threads > Some(1));
    let threads: Vec<_> = threaded.flat_map(|process| threads(procfs, process)).collect();
    tasks.extend(threads);
    tasks
}

fn threads<'a>(
    procfs: &'a Procfs,
    process: &'a ProcessReading,
) -> impl Iterator<Item = ProcessReading> + 'a {
    let pid = process.id.pid;
    let lineage = Arc::new(Lineage { ancestors: vec![pid], parent_name: process.name.clone() });
    let tids = numbered_entries(&procfs.path(pid, "task")).unwrap_or_default();
    tids.into_iter().filter(move |&tid| tid != pid).filter_map(move |tid| {
        let stat = procfs.thread_stat(pid, tid)?;
        Some(ProcessReading {
            id: ProcessId { pid: tid, start: stat.start?, outside: false },
            name: stat.name,
            cpu_ns: stat.cpu_time.and_then(ticks_to_ns),
            lineage: lineage.clone(),
            vitals: Vitals { parent_pid: Some(pid), ..Vitals::default() },
            ..process.clone()
        })
    })
}
