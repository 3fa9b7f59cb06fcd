//! The rule for when one job stops holding up another that depends on it.
//!
//! The sources apply it as jobs end, since they remember earlier samples. The model of
//! single jobs applies it to the jobs that one sample has, those in flight included.

use super::Job;

/// How a job depends on another.
pub struct Dependency {
    /// A job has two fences: one for its hand-over to the ring, and one for its end.
    /// This says that the dependency is on the first.
    pub names_hand_over: bool,
    pub is_on_same_ring: bool,
    /// The fence is inside a timeline point or an array, where the scheduler cannot see it.
    pub is_wrapped: bool,
}

/// How far the other job has got.
#[derive(Clone, Copy)]
pub struct Progress {
    handed_over_ns: Option<u64>,
    done_ns: Option<u64>,
}

impl Progress {
    pub fn of(job: &Job) -> Self {
        Self { handed_over_ns: job.run_ns, done_ns: job.done_ns }
    }
}

impl Dependency {
    /// Returns `None` if the dependency still holds.
    pub fn released_ns(&self, other: Progress) -> Option<u64> {
        // A ring keeps its jobs in order, so the scheduler does not wait for an end there.
        let hand_over_is_enough =
            self.names_hand_over || (self.is_on_same_ring && !self.is_wrapped);
        if hand_over_is_enough {
            // A job that is cancelled ends without a hand-over.
            other.handed_over_ns.or(other.done_ns)
        } else {
            other.done_ns
        }
    }
}
