//! When a job became ready, which no event says.

use std::collections::HashMap;

use super::{FenceId, Job, job_ids};

/// A dependency that ended this many jobs ago holds nothing up.
const MEMORY: usize = 1 << 16;

#[derive(Clone, Copy)]
enum Signal {
    Job { ring: u64, run_ns: Option<u64>, done_ns: Option<u64> },
    Other(u64),
}

#[derive(Default)]
struct Generation {
    signals: HashMap<FenceId, Signal>,
    /// By fence context, which is a queue of jobs that run in order.
    last_runs: HashMap<u64, u64>,
}

/// Takes signals and ended jobs in the order of their times.
#[derive(Default)]
pub struct Readiness {
    recent: Generation,
    older: Generation,
}

impl Readiness {
    pub fn signalled(&mut self, fence: FenceId, time_ns: u64) {
        self.make_room();
        self.recent.signals.entry(fence).or_insert(Signal::Other(time_ns));
    }

    /// Sets its `ready_ns`: the latest of its queueing, the run of the job
    /// before it in its queue, and its dependencies' signals.
    pub fn finish(&mut self, job: &mut Job, ring: u64) {
        self.finish_wrapped(job, ring, &[]);
    }

    /// As [`finish`](Self::finish). The `wrapped` dependencies are inside a timeline point
    /// or an array, so they hold the job until their end even on its own ring.
    pub(crate) fn finish_wrapped(&mut self, job: &mut Job, ring: u64, wrapped: &[FenceId]) {
        self.make_room();
        let Job { id, run_ns, done_ns, .. } = *job;
        if let Some(run_ns) = run_ns {
            let before = self.recent.last_runs.insert(id.context, run_ns);
            let before = before.or_else(|| self.older.last_runs.get(&id.context).copied());
            let signals = job.dependencies.iter().filter_map(|fence| {
                let in_order_with = if wrapped.contains(fence) { None } else { Some(ring) };
                self.released_ns(*fence, in_order_with)
            });
            let latest = signals.chain(before).filter(|&ns| ns <= run_ns).max();
            job.ready_ns = job.queued_ns.map(|queued_ns| queued_ns.max(latest.unwrap_or(0)));
        }
        self.recent.signals.insert(id, Signal::Job { ring, run_ns, done_ns });
    }

    fn released_ns(&self, fence: FenceId, in_order_with: Option<u64>) -> Option<u64> {
        let find =
            |fence| self.recent.signals.get(&fence).or_else(|| self.older.signals.get(&fence));
        match find(fence) {
            // A ring keeps its jobs in order, so there it is enough that the other has run.
            Some(&Signal::Job { ring, run_ns, done_ns }) => {
                if Some(ring) == in_order_with {
                    run_ns
                } else {
                    done_ns
                }
            }
            Some(&Signal::Other(time_ns)) => Some(time_ns),
            None => match find(job_ids(fence)[1])? {
                Signal::Job { run_ns, .. } => *run_ns,
                Signal::Other(_) => None,
            },
        }
    }

    fn make_room(&mut self) {
        if self.recent.signals.len() >= MEMORY {
            self.older = std::mem::take(&mut self.recent);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_is_the_last_thing_that_held_it_up() {
        let mut readiness = Readiness::default();
        let fence = |context, seqno| FenceId { context, seqno };
        readiness.signalled(fence(90, 1), 70);
        let mut ready = |id, ring, dependency: Option<FenceId>, run: u64| {
            let (queued_ns, run_ns, done_ns) = (Some(5), Some(run), Some(run + 10));
            let mut job = Job {
                id,
                queued_ns,
                run_ns,
                done_ns,
                dependencies: Vec::from_iter(dependency),
                ..Job::default()
            };
            readiness.finish(&mut job, ring);
            job.ready_ns.unwrap()
        };
        assert_eq!(ready(fence(2, 1), 0, None, 20), 5);
        assert_eq!(ready(fence(2, 2), 0, None, 40), 20, "behind its own queue");
        assert_eq!(ready(fence(4, 1), 1, Some(fence(2, 2)), 60), 50, "another ring's end");
        assert_eq!(ready(fence(6, 1), 0, Some(fence(2, 2)), 60), 40, "its own ring's run");
        assert_eq!(ready(fence(8, 1), 0, Some(fence(1, 2)), 60), 40, "the same by the other fence");
        assert_eq!(ready(fence(10, 1), 0, Some(fence(90, 1)), 80), 70, "a fence of no job");
    }
}
