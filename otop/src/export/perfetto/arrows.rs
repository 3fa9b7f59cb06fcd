//! The arrows from a job to the jobs that depend on it.
//!
//! Perfetto draws an arrow between two slices that carry the same flow id. So when a job's slice is
//! written, it must already list the arrows that start there. The jobs that those arrows point to
//! may be in a later block, so all dependencies are collected before anything is written.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::proto::TrackEvent;
use crate::model::timeline::ResolvedJob;
use crate::sample::FenceId;

#[derive(Default)]
pub struct Arrows {
    /// For each fence, the ids of the jobs that depend on it. The entry is removed when the slice
    /// of the fence's own job is written, since the arrows have then been started.
    pending_dependents: HashMap<FenceId, Vec<FenceId>>,
}

impl Arrows {
    pub fn collect_dependencies(&mut self, job: ResolvedJob) {
        for &fence in job.dependencies() {
            self.pending_dependents.entry(fence).or_default().push(job.id());
        }
    }

    /// Gives a job's slice the arrows that start and end there.
    pub fn attach(&mut self, job: ResolvedJob, slice: &mut TrackEvent) {
        // Other jobs may depend on either of a job's two fences. The job's id is its end fence.
        let end_fence = job.id();
        let hand_over_fence = FenceId { context: end_fence.context.wrapping_sub(1), ..end_fence };
        for fence in [end_fence, hand_over_fence] {
            for dependent in self.pending_dependents.remove(&fence).unwrap_or_default() {
                slice.flow_ids.push(arrow_id(fence, dependent));
            }
        }
        for &fence in job.dependencies() {
            // An arrow can end here only if the slice at its start has been written.
            let arrow_has_start = !self.pending_dependents.contains_key(&fence);
            if arrow_has_start {
                slice.terminating_flow_ids.push(arrow_id(fence, job.id()));
            }
        }
    }
}

/// The id of the arrow from a fence to a job that depends on it. Both ends of the arrow must
/// compute the same id, so the hasher has no random seed.
fn arrow_id(from: FenceId, to: FenceId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((from, to))
}
