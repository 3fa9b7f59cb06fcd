//! The path of a frame: from its commit through the compositor to the client that it waited for.

use std::ops::Range;

use super::history::{ProcessLog, Submission};
use super::jobs::{Enabler, MOST_STEPS};
use super::{Activity, History, PastJob, Segment, Walk};
use crate::drivers::can_draw;
use crate::sample::{Flip, ProcessId};

/// A process needs up to about this long to answer an event, or to submit the next job of the same
/// frame. A client that sleeps for longer has chosen when to begin its frame.
pub const BRIEF_NS: u64 = 2_000_000;

/// The time between a frame and the one before it on its screen.
pub struct Gap<'a> {
    pub committer: ProcessId,
    /// When the committer began to put the frame before together.
    pub previous_start_ns: u64,
    /// When the last job of the frame before ended, or else when that frame was committed.
    pub previous_drawn_ns: u64,
    pub previous_shown_ns: u64,
    pub period_ns: u64,
    /// The clients whose jobs this screen's frames have been following. A compositor that finds a
    /// client's buffer finished neither depends on it nor waits for it, so no fence links the two.
    pub followed: &'a [ProcessId],
    /// Those of them that set the screen's pace, because it shows one frame for each of theirs.
    pub pacers: &'a [ProcessId],
    /// Whether another screen showed a frame meanwhile. A client that the compositor waited for may
    /// then be on that screen.
    pub is_shared: bool,
}

/// The path of a frame.
pub struct Trail<'a> {
    pub segments: Vec<Segment<'a>>,
    /// When the frame's client woke up to begin it. It is `None` if no client was seen to sleep.
    pub wake_ns: Option<u64>,
    /// Whether it leads to a client of which nothing earlier is known, as at the start of a watch.
    pub is_cut_short: bool,
}

/// Where a walk is.
enum Place<'a> {
    /// At the end of a job.
    Job(&'a PastJob),
    /// In a process, at the time at which it submitted or committed something.
    Thread(ProcessId, u64),
}

impl History {
    /// Walks back from a frame until it reaches the frame before, or a client's sleep.
    pub fn path_of_frame(&self, flip: &Flip, gap: &Gap) -> Trail<'_> {
        let mut walk = FrameWalk { walk: Walk::new(self), gap, wake_ns: None, is_cut_short: false };
        let mut next = Some(walk.through_commit(flip));
        for _ in 0..MOST_STEPS {
            next = match next {
                Some(Place::Job(job)) => walk.through_job(job),
                Some(Place::Thread(process, time_ns)) if process == gap.committer => {
                    walk.through_compositor(time_ns)
                }
                Some(Place::Thread(process, time_ns)) => walk.through_client(process, time_ns),
                None => break,
            };
        }
        Trail {
            segments: walk.walk.segments,
            wake_ns: walk.wake_ns,
            is_cut_short: walk.is_cut_short,
        }
    }

    /// Of the jobs that a frame's fences belong to, the one that ended last.
    pub fn drawing_job(&self, flip: &Flip) -> Option<&PastJob> {
        let jobs = flip.fences.iter().filter_map(|&fence| self.job(fence));
        jobs.max_by_key(|job| job.end_ns)
    }

    /// The job that a commit needed last. A commit without fences has waited for its buffer
    /// already, so a job of the committer that ended since `since_ns` stands in.
    pub fn last_job_of(
        &self,
        flip: &Flip,
        committer: ProcessId,
        since_ns: u64,
    ) -> Option<&PastJob> {
        if !flip.fences.is_empty() {
            return self.drawing_job(flip);
        }
        let log = self.processes.get(&committer)?;
        self.last_job_ended_within(log, since_ns..flip.committed_ns)
    }

    /// The processes whose pictures a frame can have been made for. The compositor drew it within
    /// `drawing`. Each finished a job in the last refresh before then, and none too early.
    pub fn clients_in_step(&self, gap: &Gap, drawing: &Range<u64>) -> Vec<ProcessId> {
        let in_time = gap.last_refresh(drawing.start).start..drawing.end;
        let mut clients = Vec::new();
        for (&process, log) in &self.processes {
            if process != gap.committer
                && self.last_job_ended_within(log, in_time.clone()).is_some()
                && self.last_job_ended_within(log, gap.too_early(drawing.start)).is_none()
            {
                clients.push(process);
            }
        }
        clients.sort();
        clients
    }

    /// The processes that waited for just one of their own jobs on a graphics engine within a span.
    pub fn waited_for_one_drawing(&self, span: &Range<u64>) -> Vec<ProcessId> {
        let mut processes = Vec::new();
        for (&process, log) in &self.processes {
            let first = log.waits.partition_point(|wait| wait.span.end <= span.start);
            let waits = log.waits[first..].iter().take_while(|wait| wait.span.end <= span.end);
            let jobs = waits.filter_map(|wait| self.job(wait.fence));
            let mut own =
                jobs.filter(|job| job.process == Some(process) && can_draw(self.engine(job)));
            if own.next().is_some_and(|job| own.all(|other| other.id == job.id)) {
                processes.push(process);
            }
        }
        processes
    }

    fn last_job_ended_within(&self, log: &ProcessLog, span: Range<u64>) -> Option<&PastJob> {
        // A process's jobs end in nearly the order of their submission, so few are looked at.
        for submission in log.submissions_before(span.end).iter().rev().take(MOST_STEPS) {
            let job = self.job(submission.job)?;
            if job.end_ns <= span.end {
                return (job.end_ns > span.start).then_some(job);
            }
        }
        None
    }
}

impl Gap<'_> {
    /// The last refresh before the compositor began the frame at `start_ns`.
    fn last_refresh(&self, start_ns: u64) -> Range<u64> {
        let refresh_ns = start_ns.saturating_sub(self.period_ns.saturating_add(BRIEF_NS));
        refresh_ns.max(self.previous_start_ns)..start_ns
    }

    /// The time in which a client's finished job would have led to an earlier frame than the one
    /// that was begun at `start_ns`. A job that ended before this time is in the frame before.
    fn too_early(&self, start_ns: u64) -> Range<u64> {
        self.previous_drawn_ns..self.last_refresh(start_ns).start
    }
}

struct FrameWalk<'a, 'b> {
    walk: Walk<'a>,
    gap: &'b Gap<'b>,
    wake_ns: Option<u64>,
    is_cut_short: bool,
}

impl<'a> FrameWalk<'a, '_> {
    fn through_commit(&mut self, flip: &Flip) -> Place<'a> {
        let committer = self.gap.committer;
        let committed_ns = flip.committed_ns;
        let job = self.walk.history.last_job_of(flip, committer, self.gap.previous_shown_ns);
        // A commit can show an old buffer again, as when only the cursor has moved.
        if let Some(job) = job
            && job.end_ns > self.horizon_ns()
        {
            self.through_wait_to_commit(job.end_ns..committed_ns.max(job.end_ns));
            return Place::Job(job);
        }
        let ready_ns = flip.ready_ns.unwrap_or(committed_ns);
        self.walk.add(committed_ns..ready_ns, Activity::Hidden(Some(committer)));
        Place::Thread(committer, committed_ns)
    }

    /// Adds the time from the end of a frame's last job to its commit. KWin sleeps then, and with
    /// triple buffering it sleeps for more than a refresh.
    fn through_wait_to_commit(&mut self, span: Range<u64>) {
        let slept_ns = self.walk.through_cpu(self.gap.committer, span, 0);
        let is_planned = slept_ns < self.gap.period_ns.saturating_mul(2);
        if is_planned
            && let Some(sleep) = self.walk.segments.last_mut()
            && matches!(sleep.activity, Activity::Idle(_))
        {
            sleep.activity = Activity::HeldBack;
        }
    }

    /// A frame's work can begin before the frame before it is shown, but not much earlier.
    fn horizon_ns(&self) -> u64 {
        self.gap.previous_shown_ns.saturating_sub(self.gap.period_ns)
    }

    fn through_job(&mut self, job: &'a PastJob) -> Option<Place<'a>> {
        if job.end_ns <= self.horizon_ns() {
            return None;
        }
        if let Enabler::Job(other) = self.walk.through_job(job, &(0..u64::MAX)) {
            let compositor = Some(self.gap.committer);
            let is_of_another_frame = job.process == compositor
                && other.process == compositor
                && job.queued_ns.saturating_sub(other.queued_ns) > BRIEF_NS;
            if !is_of_another_frame {
                return Some(Place::Job(other));
            }
            self.through_other_frame(job, other);
        }
        Some(Place::Thread(job.process?, job.queued_ns))
    }

    /// A compositor's job was behind its job for another frame, which may be another screen's. The
    /// work that that frame needed was in this frame's way.
    fn through_other_frame(&mut self, job: &'a PastJob, other: &'a PastJob) {
        let waited = job.queued_ns..other.end_ns;
        for mut segment in self.walk.history.path_of_job(other, &waited) {
            if let Activity::Work(rival) = segment.activity
                && rival.process != job.process
            {
                segment.activity = Activity::Rival { rival, held_up: job };
            }
            self.walk.segments.push(segment);
        }
    }

    /// Adds what the compositor did before it began the frame at `time_ns`.
    fn through_compositor(&mut self, time_ns: u64) -> Option<Place<'a>> {
        if time_ns <= self.gap.previous_shown_ns {
            return None;
        }
        let client_job = self.job_that_prompted_frame(time_ns);
        let start_ns = client_job.map_or(self.gap.previous_start_ns.min(time_ns), |job| job.end_ns);
        self.walk.through_cpu(self.gap.committer, start_ns..time_ns, 0);
        client_job.map(Place::Job)
    }

    /// The client's job after which the compositor began the frame at `start_ns`.
    fn job_that_prompted_frame(&self, start_ns: u64) -> Option<&'a PastJob> {
        let history = self.walk.history;
        if !self.gap.is_shared
            && let Some(log) = history.processes.get(&self.gap.committer)
            && let Some((job, _)) = self.awaited_job(log, self.gap.last_refresh(start_ns))
        {
            return Some(job);
        }
        let jobs =
            self.gap.followed.iter().filter_map(|&client| self.job_in_step(client, start_ns));
        let is_linked = |job: &&PastJob| job.process.is_some_and(|id| history.is_consumed(id));
        // A busy process can keep step by chance. Where a light one keeps step too, that one is
        // the client, because it would fill the gaps if it wanted to.
        let linked = jobs.clone().filter(is_linked).max_by_key(|job| job.end_ns);
        linked.or_else(|| jobs.min_by_key(|job| job.run_ns()))
    }

    /// The job of a followed client that can have prompted the frame that began at `start_ns`.
    fn job_in_step(&self, client: ProcessId, start_ns: u64) -> Option<&'a PastJob> {
        let history = self.walk.history;
        let log = history.processes.get(&client)?;
        let job = history.last_job_ended_within(log, self.gap.last_refresh(start_ns))?;
        let has_none_within = |span| history.last_job_ended_within(log, span).is_none();
        if self.gap.is_shared && !has_none_within(self.gap.too_early(start_ns)) {
            return None;
        }
        // Any busy process keeps step with a screen that shows a frame at each refresh. If nothing
        // else links the two, it explains a gap only if it had such a gap itself.
        let own_gap = job.end_ns.saturating_sub(self.gap.period_ns / 2 * 3)..job.end_ns - 1;
        let is_linked = history.is_consumed(client) || self.gap.pacers.contains(&client);
        (is_linked || has_none_within(own_gap)).then_some(job)
    }

    /// Adds what a client did up to `time_ns`, since its previous submission or since the end of
    /// the last job that it was waiting for.
    fn through_client(&mut self, client: ProcessId, time_ns: u64) -> Option<Place<'a>> {
        let log = self.walk.history.processes.get(&client)?;
        let Some(submission) = log.submissions_before(time_ns).last() else {
            self.is_cut_short = true;
            return None;
        };
        let submitted_ns = submission.time_ns;
        let (start_ns, blocked_ns, next) = match self.awaited_job(log, submitted_ns..time_ns) {
            Some((job, blocked_ns)) => (job.end_ns, blocked_ns, Place::Job(job)),
            None => (submitted_ns, 0, Place::Thread(client, submitted_ns)),
        };
        let slept_ns = self.walk.through_cpu(client, start_ns..time_ns, blocked_ns);
        if slept_ns > BRIEF_NS {
            self.wake_ns = Some(start_ns + slept_ns);
            return None;
        }
        (start_ns > self.horizon_ns()).then_some(next)
    }

    /// The last job that a process waited for and that ended within a span, with the wait's length.
    fn awaited_job(&self, log: &ProcessLog, span: Range<u64>) -> Option<(&'a PastJob, u64)> {
        let count = log.waits.partition_point(|wait| wait.span.end <= span.end);
        for wait in log.waits[..count].iter().rev().take(MOST_STEPS) {
            if wait.span.end <= span.start {
                break;
            }
            let Some(job) = self.walk.history.job(wait.fence) else { continue };
            // A wait for the compositor's job belongs to the frame before.
            let is_compositors = job.process == Some(self.gap.committer);
            if job.end_ns > span.start && job.end_ns <= span.end && !is_compositors {
                return Some((job, wait.span.end.saturating_sub(wait.span.start)));
            }
        }
        None
    }
}

impl ProcessLog {
    fn submissions_before(&self, time_ns: u64) -> &[Submission] {
        let count = self.submissions.partition_point(|submission| submission.time_ns < time_ns);
        &self.submissions[..count]
    }
}
