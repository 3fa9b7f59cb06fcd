//! The rule for when a job stops holding up another job that depends on it.
//!
//! The rule has two users. The sources apply it to each job that ends, in `ready.rs`, where they
//! can also recall jobs from earlier samples. `model::timeline` applies it to the jobs of one
//! sample, including those still in flight.

use super::Job;

/// How a job depends on another.
pub struct Dependency {
    /// A job has two fences: one for its hand-over to the ring, and one for its end. This is set if
    /// the dependency is on the hand-over fence.
    pub names_hand_over: bool,
    pub is_on_same_ring: bool,
    /// The fence is inside a container fence, such as a timeline point or a fence array. The
    /// scheduler sees only the container, so it cannot tell that both jobs are on one ring.
    pub is_wrapped: bool,
}

/// How far the job that is depended on has got.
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
    /// When the `other` job stopped holding up the job that depends on it. Returns `None` if it
    /// still does.
    pub fn released_ns(&self, other: Progress) -> Option<u64> {
        // A ring runs its jobs in order. So if both jobs are on one ring, the scheduler waits only
        // until the other job has been handed over.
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
