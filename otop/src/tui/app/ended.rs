//! Keeps a process in the table for a few seconds after it ends, so that brief ones can be seen.

use std::collections::{BTreeMap, VecDeque};

use super::history::GraphHistory;
use crate::model::{Process, Snapshot};

const LINGER_NS: u64 = 5_000_000_000;
const MOST_LINGERING: usize = 200;

#[derive(Clone, Default)]
pub struct EndedProcesses {
    /// The newest comes first.
    processes: VecDeque<EndedProcess>,
    /// This many of the first are in the latest snapshot anyway.
    just_ended: usize,
}

#[derive(Clone)]
struct EndedProcess {
    ended_ns: u64,
    process: Process,
}

impl EndedProcesses {
    /// The history must have recorded this snapshot already.
    pub fn record(&mut self, snapshot: &Snapshot, history: &GraphHistory) {
        let now_ns = snapshot.monotonic_ns;
        // A process's jobs can outlive it. The snapshot then lists it again.
        self.processes.retain(|ended| {
            now_ns < ended.ended_ns + LINGER_NS && !history.is_in_latest_snapshot(&ended.process)
        });

        self.just_ended = 0;
        let exited = snapshot.processes.iter().filter(|process| process.exited);
        for process in exited.take(MOST_LINGERING) {
            self.processes.push_front(EndedProcess { ended_ns: now_ns, process: at_rest(process) });
            self.just_ended += 1;
        }
        self.processes.truncate(MOST_LINGERING);
    }

    /// The processes that ended recently, and are missing from the latest snapshot.
    pub fn lingering(&self) -> impl Iterator<Item = Process> {
        self.processes.iter().skip(self.just_ended).map(|ended| ended.process.clone())
    }
}

/// How a process is shown once it has gone: with its totals, and without load or memory.
pub fn at_rest(process: &Process) -> Process {
    Process {
        exited: true,
        busy_percent: None,
        memory_bytes: None,
        memory_regions: BTreeMap::new(),
        engines: BTreeMap::new(),
        jobs: Default::default(),
        estimated_watts: None,
        cpu_percent: None,
        cpu_wait_ns: None,
        api: None,
        vitals: Default::default(),
        ..process.clone()
    }
}
