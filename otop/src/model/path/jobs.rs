//! Walking back through jobs: their execution, their wait for the ring, and their dependencies.

use std::ops::Range;

use super::{Activity, History, PastJob, Segment, Walk};

/// A path is followed for at most this many steps, since a damaged file can hold a loop.
pub const MOST_STEPS: usize = 4096;
/// The same for the path of a single job. Every job that waits gets one, so it must be short.
const MOST_STEPS_FOR_A_JOB: usize = 32;

/// What came last of the things that a job needed before it could take its turn.
pub enum Enabler<'a> {
    /// The end of another job.
    Job(&'a PastJob),
    /// The call that queued it.
    Submission,
}

impl History {
    /// What took the time within `span`, of all that a job needed and of the job itself.
    pub fn path_of_job<'a>(&'a self, job: &'a PastJob, span: &Range<u64>) -> Vec<Segment<'a>> {
        let mut walk = Walk::new(self);
        let mut current = job;
        for _ in 0..MOST_STEPS_FOR_A_JOB {
            match walk.through_job(current, span) {
                Enabler::Job(other) if other.end_ns > span.start => current = other,
                _ => break,
            }
        }
        walk.segments
    }

    /// The executions within a span on the rings that take a ring's hardware away from it. They are
    /// sorted by their starts.
    fn runs_that_preempt(&self, ring: usize, span: &Range<u64>) -> Vec<(Range<u64>, &PastJob)> {
        let mut runs = Vec::new();
        let ring = &self.rings[ring];
        if let Some(own) = ring.sharing
            && !span.is_empty()
        {
            for (index, other_ring) in self.rings.iter().enumerate() {
                let Some(other) = other_ring.sharing else { continue };
                let preempts = other.hardware == own.hardware && other.rank < own.rank;
                if preempts && other_ring.device == ring.device {
                    runs.extend(self.runs_within(index, span.clone()));
                }
            }
        }
        runs.sort_by_key(|(run, _)| run.start);
        runs
    }
}

impl<'a> Walk<'a> {
    /// Adds the part of a job's life that lies within `limits`, back to the time at which it had
    /// all that it needed.
    pub fn through_job(&mut self, job: &'a PastJob, limits: &Range<u64>) -> Enabler<'a> {
        let cut = |span: Range<u64>| span.start.max(limits.start)..span.end.min(limits.end);
        self.through_execution(job, cut(job.started_ns..job.end_ns));

        let blocker = self.last_blocker(job);
        let unblocked_ns = blocker.map_or(job.queued_ns, |other| other.end_ns.min(job.started_ns));
        let signals = job.dependencies.iter().filter_map(|&fence| self.history.signal_ns(fence));
        let ready_ns = signals.fold(unblocked_ns, u64::max).min(job.started_ns);
        self.through_ring_wait(job, cut(ready_ns..job.started_ns));
        self.add(cut(unblocked_ns..ready_ns), Activity::Hidden(job.process));
        blocker.map_or(Enabler::Submission, Enabler::Job)
    }

    /// Of the jobs that had to end before this one could start, the one that ended last.
    ///
    /// The scheduler lets a job go as soon as its dependency is on the same ring. It still has to
    /// wait for that job's end, so the end is what counts here.
    fn last_blocker(&self, job: &'a PastJob) -> Option<&'a PastJob> {
        let history = self.history;
        let dependencies = job.dependencies.iter().filter_map(|&fence| history.job(fence));
        let mut last: Option<&PastJob> = None;
        for other in dependencies.chain(history.predecessor(job)) {
            let was_awaited = other.end_ns > job.queued_ns && other.end_ns <= job.end_ns;
            // Jobs that are still in flight all end at the end of the history. The one that was
            // queued first is then taken, since the others are most likely behind it.
            let is_later = last.is_none_or(|last| {
                other.end_ns > last.end_ns
                    || (other.end_ns == last.end_ns && other.queued_ns < last.queued_ns)
            });
            if was_awaited && is_later && other.id != job.id {
                last = Some(other);
            }
        }
        last
    }

    /// Splits an execution into the job's own work, and the time that rings of a higher priority
    /// took from it.
    fn through_execution(&mut self, job: &'a PastJob, span: Range<u64>) {
        if !self.history.rings[job.ring].is_in_order {
            self.add(span, Activity::Hidden(job.process));
            return;
        }
        let intruders = self.history.runs_that_preempt(job.ring, &span);
        self.add_others(job, span, intruders, |walk, rest| walk.add(rest, Activity::Work(job)));
    }

    /// A job ahead on the ring makes no progress while it is preempted. That time is the fault of
    /// the job that preempts it.
    fn through_ring_wait(&mut self, job: &'a PastJob, span: Range<u64>) {
        let history = self.history;
        let intruders = history.runs_that_preempt(job.ring, &span);
        self.add_others(job, span, intruders, |walk, rest| {
            let runs = history.runs_within(job.ring, rest.clone());
            walk.add_others(job, rest, runs, |walk, free| {
                walk.add(free, Activity::Unscheduled(job));
            });
        });
    }

    /// Adds the runs of other jobs that were in the way of `job`, and calls `add_rest` for each part
    /// of the span that they leave. The runs must be sorted by their starts.
    fn add_others(
        &mut self,
        job: &'a PastJob,
        span: Range<u64>,
        runs: impl IntoIterator<Item = (Range<u64>, &'a PastJob)>,
        add_rest: impl Fn(&mut Self, Range<u64>),
    ) {
        let mut covered_ns = span.start;
        for (run, other) in runs {
            let activity = if other.process == job.process {
                Activity::Work(other)
            } else {
                Activity::Rival { rival: other, held_up: job }
            };
            if covered_ns < run.start {
                add_rest(self, covered_ns..run.start);
            }
            self.add(run.start.max(covered_ns)..run.end, activity);
            covered_ns = covered_ns.max(run.end);
        }
        if covered_ns < span.end {
            add_rest(self, covered_ns..span.end);
        }
    }
}
