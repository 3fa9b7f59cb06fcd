//! The arrows from a job to the jobs that depend on it.
//!
//! Perfetto draws an arrow between two slices that carry the same id. So a job's slice
//! must name the arrows that start there, although the jobs at their ends may be in a
//! later block. That is why all dependencies are collected before anything is written.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::proto::TrackEvent;
use crate::model::timeline::ResolvedJob;
use crate::sample::FenceId;

#[derive(Default)]
pub struct Arrows {
    /// The jobs that depend on each fence. A fence is removed when its job's slice is written.
    unstarted: HashMap<FenceId, Vec<FenceId>>,
}

impl Arrows {
    pub fn collect_dependencies(&mut self, job: ResolvedJob) {
        for &fence in job.dependencies() {
            self.unstarted.entry(fence).or_default().push(job.id());
        }
    }

    /// Gives a job's slice the arrows that start and end there.
    pub fn attach(&mut self, job: ResolvedJob, slice: &mut TrackEvent) {
        // A job has two fences, and others may depend on either. Its id is that of its end.
        let end_fence = job.id();
        let hand_over_fence = FenceId { context: end_fence.context.wrapping_sub(1), ..end_fence };
        for fence in [end_fence, hand_over_fence] {
            for dependent in self.unstarted.remove(&fence).unwrap_or_default() {
                slice.flow_ids.push(arrow_id(fence, dependent));
            }
        }
        for &fence in job.dependencies() {
            let has_started = !self.unstarted.contains_key(&fence);
            if has_started {
                slice.terminating_flow_ids.push(arrow_id(fence, job.id()));
            }
        }
    }
}

/// Both ends of an arrow must arrive at the same id, so the hasher has no random seed.
fn arrow_id(from: FenceId, to: FenceId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((from, to))
}
