//! How fences refer to jobs, and which fences a timeline must say more about.
//!
//! The scheduler gives a job two fences with the same sequence number. One is signalled
//! when the job is done, and it is the job's id. The other is signalled when the job is
//! handed to the ring, and its context is lower by one.

use std::collections::{BTreeSet, HashSet};

use super::{FenceId, FenceName, Timeline};

const MOST_DEPENDENCIES: usize = 256;

/// The ids that the job behind a fence can have: the first if this is the fence of its end,
/// and the second if it is the fence of its hand-over.
pub fn job_ids(fence: FenceId) -> [FenceId; 2] {
    [fence, FenceId { context: fence.context.wrapping_add(1), seqno: fence.seqno }]
}

/// Adds a fence to a job's dependencies, unless it is there already. A job that is blocked
/// on another reports that dependency again, maybe by the fence of the other's hand-over.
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
    /// The fences that its jobs depend on and that belong to none of its jobs, each once.
    pub fn outside_dependencies(&self) -> Vec<FenceId> {
        let mut fences: Vec<FenceId> =
            self.jobs.iter().flat_map(|job| &job.dependencies).copied().collect();
        if fences.is_empty() {
            return fences;
        }
        let mut known: HashSet<FenceId> = self.jobs.iter().map(|job| job.id).collect();
        fences.retain(|&fence| {
            let [_, id_if_hand_over] = job_ids(fence);
            !known.contains(&id_if_hand_over) && known.insert(fence)
        });
        fences
    }

    /// Fills `fence_names` for the fences in its signals and waits. `name_of` looks a
    /// context up. Threads mostly wait for the timeline's own jobs, which need no name.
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
