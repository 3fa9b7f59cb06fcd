//! Keeps a process in the table for a few seconds after it ends, so that the user can see
//! short-lived processes too.

use std::collections::{BTreeMap, VecDeque};

use super::history::GraphHistory;
use crate::model::{Process, Snapshot};

const LINGER_NS: u64 = 5_000_000_000;
const MOST_LINGERING: usize = 200;

#[derive(Clone, Default)]
pub struct EndedProcesses {
    /// The processes that ended recently, newest first.
    processes: VecDeque<EndedProcess>,
    /// How many entries at the front of `processes` come from the latest snapshot. That snapshot
    /// lists them itself, so they must not be added to the table again.
    just_ended: usize,
}

#[derive(Clone)]
struct EndedProcess {
    ended_ns: u64,
    process: Process,
}

impl EndedProcesses {
    /// Notes the processes that have ended. `history` must have recorded this snapshot already.
    pub fn record(&mut self, snapshot: &Snapshot, history: &GraphHistory) {
        let now_ns = snapshot.monotonic_ns;
        // A process's jobs can outlive it, and the snapshot then lists the process again. Its old
        // entry is dropped, so that it does not appear twice.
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

/// Copies a process as it is shown after it has ended: with its totals, but without load or memory.
pub fn at_rest(process: &Process) -> Process {
    Process {
        exited: true,
        busy_percent: None,
        memory_bytes: None,
        memory_regions: BTreeMap::new(),
        evicted_vram_bytes: None,
        occupied_compute_units: None,
        occupancy_percent: None,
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
