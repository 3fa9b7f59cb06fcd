//! Finding the cause of each nanosecond that the jobs of one queue waited.
//!
//! A thousand jobs may wait in one queue at once, and asking for the reason of each would be slow.
//! But at any instant they form only two groups, each with one reason: the jobs that a dependency
//! holds, and the jobs that are ready. So the sweep walks through time once for the whole queue,
//! and asks for the reason of only the first job in each group.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Cause;
use super::causes::Reason;
use super::schedule::{Queue, Schedule};
use super::spans::length;

/// A span of time in which some jobs of a queue waited for the same reason.
pub struct SharedWait<'a> {
    pub span: Range<u64>,
    pub reason: Reason,
    jobs: &'a BTreeSet<QueuedJob>,
}

/// A waiting job. `seqno` comes first, so that jobs sort by their place in the queue.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueuedJob {
    seqno: u64,
    /// The job's index in the schedule.
    index: usize,
}

impl SharedWait<'_> {
    /// The time, summed over the jobs.
    pub fn total_ns(&self) -> u64 {
        length(&self.span).saturating_mul(self.jobs.len() as u64)
    }

    /// How many of the jobs have this sequence number or a higher one.
    pub fn count_from(&self, seqno: u64) -> u64 {
        self.jobs.range(QueuedJob { seqno, index: 0 }..).count() as u64
    }

    /// One more than the highest sequence number of the jobs.
    pub fn next_seqno(&self) -> u64 {
        self.jobs.last().map_or(0, |job| job.seqno.saturating_add(1))
    }
}

/// Two parts of the time that was spent waiting.
#[derive(Clone, Copy, Default)]
pub struct WaitParts {
    /// Others were in the way.
    pub stalled_ns: u64,
    /// Nothing was seen to be in the way.
    pub unknown_ns: u64,
}

/// Calls `charge` for each span in which a group of the queue's jobs waited for one reason.
///
/// `parts` has an entry for each of the schedule's jobs, to which the sweep adds that job's wait.
pub fn sweep(
    schedule: &Schedule,
    queue: &Queue,
    parts: &mut [WaitParts],
    mut charge: impl FnMut(&SharedWait),
) {
    let mut ready = WaitingGroup::default();
    let mut held = WaitingGroup::default();
    let mut previous_ns = 0;
    for change in changes(schedule, queue) {
        ready.pass_time(schedule, previous_ns..change.time_ns, &mut charge);
        held.pass_time(schedule, previous_ns..change.time_ns, &mut charge);
        previous_ns = change.time_ns;

        let group = match change.state {
            WaitState::Ready => &mut ready,
            WaitState::Held => &mut held,
        };
        let job = QueuedJob { seqno: schedule.job(change.job).id().seqno, index: change.job };
        // A job's share is the group's clock when the job leaves, minus the clock when it joined.
        // The subtraction comes first, so the value may wrap until the job leaves.
        let own = &mut parts[change.job];
        match change.step {
            Step::Join => {
                group.jobs.insert(job);
                own.stalled_ns = own.stalled_ns.wrapping_sub(group.clock.stalled_ns);
                own.unknown_ns = own.unknown_ns.wrapping_sub(group.clock.unknown_ns);
            }
            Step::Leave => {
                group.jobs.remove(&job);
                own.stalled_ns = own.stalled_ns.wrapping_add(group.clock.stalled_ns);
                own.unknown_ns = own.unknown_ns.wrapping_add(group.clock.unknown_ns);
            }
        }
    }
}

/// The jobs of a queue that are in the same [`WaitState`], and so wait for the same reason.
#[derive(Default)]
struct WaitingGroup {
    jobs: BTreeSet<QueuedJob>,
    /// The total time for which this group has waited. One clock for the group saves updating
    /// every job at every step.
    clock: WaitParts,
}

impl WaitingGroup {
    /// Charges a span in which no job joins or leaves. The span is split wherever the reason
    /// changes.
    fn pass_time(
        &mut self,
        schedule: &Schedule,
        mut rest: Range<u64>,
        charge: &mut impl FnMut(&SharedWait),
    ) {
        while !rest.is_empty() {
            let Some(first) = self.jobs.first() else { return };
            let reason = schedule.reason_at(first.index, rest.start);
            let span = rest.start..reason.until_ns.min(rest.end);
            rest.start = span.end;
            if reason.cause.is_stall() {
                self.clock.stalled_ns += length(&span);
            } else if reason.cause == Cause::Unknown {
                self.clock.unknown_ns += length(&span);
            }
            charge(&SharedWait { span, reason, jobs: &self.jobs });
        }
    }
}

/// A job joins or leaves the group of held jobs, or the group of ready jobs.
struct GroupChange {
    time_ns: u64,
    job: usize,
    state: WaitState,
    step: Step,
}

#[derive(Clone, Copy)]
enum WaitState {
    /// A dependency holds the job, or one before it in its queue.
    Held,
    /// Only the ring keeps the job waiting.
    Ready,
}

enum Step {
    Join,
    Leave,
}

/// All of a queue's changes in the time asked about, the earliest first.
fn changes(schedule: &Schedule, queue: &Queue) -> Vec<GroupChange> {
    let mut changes = Vec::with_capacity(2 * queue.jobs.len());
    let mut add = |job, state, span: Range<u64>| {
        if !span.is_empty() {
            changes.push(GroupChange { time_ns: span.start, job, state, step: Step::Join });
            changes.push(GroupChange { time_ns: span.end, job, state, step: Step::Leave });
        }
    };
    for &job in &queue.jobs {
        let entry = &schedule.entries[job];
        let wait = schedule.clip(&entry.wait);
        let ready_ns = entry.held_until_ns.clamp(wait.start, wait.end);
        add(job, WaitState::Held, wait.start..ready_ns);
        add(job, WaitState::Ready, ready_ns..wait.end);
    }
    // No time passes between the changes of one instant, so their order does not matter.
    changes.sort_unstable_by_key(|change| change.time_ns);
    changes
}
