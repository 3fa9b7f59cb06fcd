//! Which job is charged for each moment of a ring's time.
//!
//! No event says when a job starts to execute. The scheduler's "run" only means that the job
//! was handed to the ring, where it may sit behind others. A ring executes its jobs in order, so
//! a job starts at its hand-over or at the previous job's end, whichever is later.
//!
//! A [`RingClock`] follows the jobs that are on one ring, which are called its line:
//!
//! 1. [`RingClock::hand_over`] puts a job at the end of the line, and gives it a [`Ticket`].
//! 2. [`RingClock::finish`] takes the ticket back at the job's end, and says when the job started.
//! 3. The hand-over itself can be slow. [`HandOver::start`] then guesses an earlier start.
//!
//! A job is "unseen" if it was handed over before the clock began to watch, and so has no ticket.

use bytemuck::{Pod, Zeroable};

/// A job that fails this soon after its hand-over was refused by the driver and never executed.
/// No timeout for a hung job is this short.
const LONGEST_REFUSAL_NS: u64 = 10_000_000;
/// A driver takes less than this to hand a job over, unless the scheduler's worker is held up.
const LONGEST_HAND_OVER_NS: u64 = 50_000;

/// The bounds of the moment at which a job began to execute. The driver gives the job to the
/// hardware somewhere between the run event and the signal of the "scheduled" fence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HandOver {
    /// The run event, or the end of the job ahead if that is later.
    pub earliest_ns: u64,
    /// The signal, or the end of the job ahead if that is later. It is never after the job's end.
    pub latest_ns: u64,
}

/// When a job is taken to have started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Start {
    pub started_ns: u64,
    /// How much of the job's time, from its start on, is a guess.
    pub guessed_ns: u64,
}

impl HandOver {
    /// Decides when the job started.
    ///
    /// Drivers notify the hardware as their last step, so a job normally starts at `latest_ns`. If
    /// the scheduler's worker was held up, nothing says whether that was before or after it
    /// notified the hardware. The job then gets its process's usual length, as far as the bounds
    /// allow. `usual_length_ns` returns `None` if the process has no usual length yet.
    #[inline(always)]
    pub fn start(self, done_ns: u64, usual_length_ns: impl FnOnce() -> Option<u64>) -> Start {
        let latest_ns = self.latest_ns;
        let earliest_ns = self.earliest_ns.min(latest_ns);
        let ended_during_hand_over = latest_ns >= done_ns;
        if !ended_during_hand_over && latest_ns - earliest_ns <= LONGEST_HAND_OVER_NS {
            return Start { started_ns: latest_ns, guessed_ns: 0 };
        }
        let started_ns = match usual_length_ns() {
            Some(length_ns) => done_ns.saturating_sub(length_ns).max(earliest_ns).min(latest_ns),
            None if ended_during_hand_over => earliest_ns,
            None => latest_ns,
        };
        Start { started_ns, guessed_ns: latest_ns - started_ns }
    }
}

/// A job's place on its ring.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Ticket {
    /// When it was handed over. No two jobs on a ring have the same time, so this also identifies
    /// the job.
    pub run_ns: u64,
    /// The `run_ns` of the job ahead, which may have ended already. It is 0 for a ring's first job.
    pub ahead_ns: u64,
}

/// How the scheduler says that a job ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The hardware signalled its fence.
    Signalled,
    /// It has no hardware fence, because a reset took that or the driver did the work itself.
    Unfenced,
    /// It has no hardware fence and an error, because it was cancelled or was reset for hanging.
    Failed,
}

/// Follows the line of jobs on one ring. Hand-overs and endings write different fields, so
/// the probes can share it between CPUs without a lock.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct RingClock {
    /// The `run_ns` of the last job in the line.
    handed_ns: u64,
    /// The `run_ns` of the last job that has left the head of the line.
    retired_ns: u64,
    /// When the ring was last free to start a job: the latest end, or when the watching began.
    free_ns: u64,
    /// How many jobs at the head of the line were handed over before the ring was watched.
    unseen: u64,
}

impl RingClock {
    /// Starts to watch a ring that already holds `unseen` jobs. They are charged from `since_ns`.
    pub const fn new(since_ns: u64, unseen: u64) -> Self {
        Self { handed_ns: 0, retired_ns: 0, free_ns: since_ns, unseen }
    }

    /// Puts a job at the end of the line.
    #[inline(always)]
    pub fn hand_over(&mut self, now_ns: u64) -> Ticket {
        let ahead_ns = self.handed_ns;
        // The time identifies the job, so it must be later than that of the job ahead.
        let run_ns = now_ns.max(ahead_ns.wrapping_add(1));
        self.handed_ns = run_ns;
        Ticket { run_ns, ahead_ns }
    }

    /// Ends a job. Returns when it started, or `None` if it never executed.
    #[inline(always)]
    pub fn finish(&mut self, ticket: Ticket, ending: Ending, now_ns: u64) -> Option<u64> {
        let first_in_line = self.unseen == 0 && self.retired_ns >= ticket.ahead_ns;
        if ending != Ending::Signalled && !first_in_line {
            // It was cancelled. It leaves the line, and the job ahead goes on executing.
            if self.handed_ns == ticket.run_ns {
                self.handed_ns = ticket.ahead_ns;
            }
            return None;
        }
        let started_ns = self.start_of(ticket).min(now_ns);
        self.free_ns = self.free_ns.max(now_ns);
        self.retired_ns = self.retired_ns.max(ticket.run_ns);
        // Jobs execute in order, so any unseen jobs ahead of this one have ended too.
        self.unseen = 0;
        let refused =
            ending == Ending::Failed && now_ns.saturating_sub(ticket.run_ns) < LONGEST_REFUSAL_NS;
        if refused { None } else { Some(started_ns) }
    }

    /// Ends a job whose hand-over was not seen. Returns when it started, if that is known.
    #[inline(always)]
    pub fn finish_unseen(&mut self, now_ns: u64) -> Option<u64> {
        let started_ns = self.unseen_since().map(|since| since.min(now_ns));
        self.unseen = self.unseen.saturating_sub(1);
        self.free_ns = self.free_ns.max(now_ns);
        started_ns
    }

    /// Lowers the count of unseen jobs to what the scheduler says is left.
    #[inline(always)]
    pub fn limit_unseen(&mut self, at_most: u64) {
        self.unseen = self.unseen.min(at_most);
    }

    /// If an unseen job is executing, returns when it started.
    #[inline(always)]
    pub fn unseen_since(&self) -> Option<u64> {
        if self.unseen > 0 { Some(self.free_ns) } else { None }
    }

    /// Whether a job is still on the ring. The first such job is executing.
    pub fn holds(&self, ticket: Ticket) -> bool {
        ticket.run_ns > self.retired_ns
    }

    /// Returns when the job at the head of the ring started, given its ticket.
    #[inline(always)]
    pub fn start_of(&self, ticket: Ticket) -> u64 {
        self.free_from(ticket.run_ns)
    }

    /// Returns the earliest moment, from `ns` on, at which the ring was free to start its next job.
    #[inline(always)]
    pub fn free_from(&self, ns: u64) -> u64 {
        ns.max(self.free_ns)
    }

    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.unseen > 0 || self.handed_ns > self.retired_ns
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn a_job_behind_another_starts_when_that_ends() {
        let mut ring = RingClock::default();
        let long = ring.hand_over(MS);
        let short = ring.hand_over(2 * MS);
        assert_eq!(ring.finish(long, Ending::Signalled, 10 * MS), Some(MS));
        assert_eq!(ring.finish(short, Ending::Signalled, 11 * MS), Some(10 * MS));
    }

    #[test]
    fn cancelled_jobs_leave_the_executing_one_alone() {
        let mut ring = RingClock::default();
        let long = ring.hand_over(MS);
        for at in [20 * MS, 40 * MS] {
            let cancelled = ring.hand_over(at);
            assert_eq!(ring.finish(cancelled, Ending::Failed, at + 15 * MS), None);
        }
        assert!(ring.holds(long));
        assert_eq!(ring.finish(long, Ending::Signalled, 90 * MS), Some(MS));
    }

    #[test]
    fn a_job_cancelled_on_an_idle_ring_is_free() {
        let mut ring = RingClock::default();
        let cancelled = ring.hand_over(MS);
        assert_eq!(ring.finish(cancelled, Ending::Failed, MS + 3_000), None);
    }

    #[test]
    fn a_hung_job_is_charged_until_the_reset() {
        let mut ring = RingClock::default();
        let first = ring.hand_over(MS);
        let cancelled = ring.hand_over(2 * MS);
        ring.finish(cancelled, Ending::Failed, 2 * MS);
        let hung = ring.hand_over(3 * MS);
        ring.finish(first, Ending::Signalled, 5 * MS);
        assert_eq!(ring.finish(hung, Ending::Failed, 2_005 * MS), Some(5 * MS));
    }

    #[test]
    fn unseen_jobs_keep_their_time() {
        let mut ring = RingClock::new(MS, 2);
        assert_eq!(ring.finish_unseen(4 * MS), Some(MS));
        let seen = ring.hand_over(5 * MS);
        assert_eq!(ring.finish_unseen(9 * MS), Some(4 * MS));
        assert_eq!(ring.unseen_since(), None);
        assert_eq!(ring.finish(seen, Ending::Signalled, 10 * MS), Some(9 * MS));
    }

    #[test]
    fn a_lost_job_is_not_charged_for_the_idle_time_before_it() {
        assert_eq!(RingClock::new(MS, 0).finish_unseen(50 * MS), None);
    }

    #[test]
    fn a_job_that_a_reset_throws_out_behind_a_hung_one_was_not_refused() {
        let mut ring = RingClock::default();
        let hung = ring.hand_over(MS);
        let innocent = ring.hand_over(2 * MS);
        ring.finish(hung, Ending::Failed, 2_000 * MS);
        assert_eq!(ring.finish(innocent, Ending::Failed, 2_000 * MS), Some(2_000 * MS));
        assert!(!ring.is_busy());
    }

    #[test]
    fn an_ordinary_hand_over_is_no_guess() {
        let hand_over = HandOver { earliest_ns: MS, latest_ns: MS + 20_000 };
        let start = hand_over.start(5 * MS, || Some(9 * MS));
        assert_eq!(start, Start { started_ns: MS + 20_000, guessed_ns: 0 });
    }

    #[test]
    fn a_job_whose_worker_was_held_up_gets_its_usual_length_within_the_bounds() {
        let hand_over = HandOver { earliest_ns: MS, latest_ns: 4 * MS };
        let length_ns = |usual_ns| 6 * MS - hand_over.start(6 * MS, || usual_ns).started_ns;
        assert_eq!(length_ns(Some(3 * MS)), 3 * MS);
        assert_eq!(length_ns(Some(MS)), 2 * MS, "it ran for at least this long");
        assert_eq!(length_ns(Some(9 * MS)), 5 * MS, "it cannot have begun before its run");
        assert_eq!(length_ns(None), 2 * MS);
        assert_eq!(hand_over.start(6 * MS, || Some(3 * MS)).guessed_ns, MS);
    }

    #[test]
    fn a_job_that_ended_before_its_worker_went_on_still_has_a_length() {
        let hand_over = HandOver { earliest_ns: MS, latest_ns: MS + 30_000 };
        assert_eq!(hand_over.start(MS + 30_000, || None).started_ns, MS);
    }

    #[derive(Clone, Copy, Debug)]
    struct PlannedJob {
        /// The time from the previous job's hand-over to its own.
        gap_ns: u64,
        length_ns: u64,
        is_cancelled: bool,
    }

    /// A hand-over or an end. These sort by their fields, in this order.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Step {
        time_ns: u64,
        job: usize,
        is_end: bool,
    }

    fn planned_job() -> impl Strategy<Value = PlannedJob> {
        (1..5_000u64, 1..5_000u64, any::<bool>()).prop_map(|(gap_ns, length_ns, is_cancelled)| {
            PlannedJob { gap_ns, length_ns, is_cancelled }
        })
    }

    /// Returns what the scheduler would report of these jobs.
    fn simulate(jobs: &[PlannedJob]) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut now_ns = 0;
        let mut busy_until_ns = 0;
        for (index, job) in jobs.iter().enumerate() {
            now_ns += job.gap_ns;
            let mut done_ns = now_ns;
            if !job.is_cancelled {
                done_ns = now_ns.max(busy_until_ns) + job.length_ns;
                busy_until_ns = done_ns;
            }
            steps.push(Step { time_ns: now_ns, job: index, is_end: false });
            steps.push(Step { time_ns: done_ns, job: index, is_end: true });
        }
        steps.sort();
        steps
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_job_is_charged_its_length(jobs in prop::collection::vec(planned_job(), 1..40)) {
            let mut ring = RingClock::default();
            let mut tickets = Vec::new();
            for Step { time_ns, job, is_end } in simulate(&jobs) {
                if !is_end {
                    tickets.push(ring.hand_over(time_ns));
                } else if jobs[job].is_cancelled {
                    prop_assert_eq!(ring.finish(tickets[job], Ending::Failed, time_ns), None);
                } else {
                    let started_ns = ring.finish(tickets[job], Ending::Signalled, time_ns);
                    prop_assert_eq!(started_ns, Some(time_ns - jobs[job].length_ns));
                }
            }
        }
    }
}
