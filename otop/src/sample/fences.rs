//! How fences refer to jobs, and which fences a timeline must describe separately.
//!
//! The scheduler gives a job two fences with the same sequence number:
//!
//! - The end fence is signalled when the job is done. It serves as the job's id.
//! - The hand-over fence is signalled when the job is handed to the ring. Its context is one less
//!   than that of the end fence.

use std::collections::{BTreeSet, HashSet};

use super::{FenceId, FenceName, Timeline};

/// The most dependencies that are kept for one job. Further ones are dropped.
const MOST_DEPENDENCIES: usize = 256;

/// The two ids that a fence's job can have, since a fence does not say which kind it is. The first
/// id is right for an end fence, and the second for a hand-over fence.
pub fn job_ids(fence: FenceId) -> [FenceId; 2] {
    [fence, FenceId { context: fence.context.wrapping_add(1), seqno: fence.seqno }]
}

/// Adds a fence to a job's dependencies, unless it is there already.
///
/// The scheduler reports a dependency again when the job is blocked on it. That report may name the
/// other job's hand-over fence in place of its end fence, and still counts as a repeat.
pub fn depend_on(dependencies: &mut Vec<FenceId>, fence: FenceId) {
    if dependencies.len() >= MOST_DEPENDENCIES {
        return;
    }
    let ids = job_ids(fence);
    if !dependencies.iter().any(|known| ids.contains(known)) {
        dependencies.push(fence);
    }
}

impl Timeline {
    /// The fences that this timeline's jobs depend on, except those that belong to one of its jobs.
    /// Each fence is listed once.
    pub fn outside_dependencies(&self) -> Vec<FenceId> {
        let mut fences: Vec<FenceId> =
            self.jobs.iter().flat_map(|job| &job.dependencies).copied().collect();
        if fences.is_empty() {
            return fences;
        }
        let mut known: HashSet<FenceId> = self.jobs.iter().map(|job| job.id).collect();
        fences.retain(|&fence| {
            let [_, id_if_hand_over] = job_ids(fence);
            // `insert` fails both for a job's end fence and for a fence that is already listed.
            !known.contains(&id_if_hand_over) && known.insert(fence)
        });
        fences
    }

    /// Fills `fence_names` for the fences in `signals` and in the waits. `name_of` gives the name
    /// of a fence context.
    ///
    /// Most waits are for this timeline's own jobs. Their fences need no name, and are left out.
    pub fn name_fences(&mut self, name_of: impl Fn(u64) -> Option<FenceName>) {
        let waits = self.waits.iter().chain(&self.open_waits);
        let mut contexts: BTreeSet<u64> = waits.map(|wait| wait.fence.context).collect();
        if !contexts.is_empty() {
            for job in &self.jobs {
                contexts.remove(&job.id.context);
            }
        }
        contexts.extend(self.signals.iter().map(|signal| signal.fence.context));
        self.fence_names = contexts.into_iter().filter_map(name_of).collect();
    }
}
