//! Who is charged for a ring's time.
//!
//! "Run" means that a job was handed to the ring, where it may sit behind
//! others. It starts at its run or at the previous job's end, whichever is later.

use bytemuck::{Pod, Zeroable};

/// A driver refuses a job at once, and no job is reset for a timeout this soon.
const LONGEST_REFUSAL_NS: u64 = 10_000_000;
/// A driver takes less than this to hand a job over, unless its worker is held up.
const LONGEST_HAND_OVER_NS: u64 = 50_000;

/// What is known of the moment at which a job began to execute. The driver gives the job
/// to the hardware somewhere between the run event and the signal of the "scheduled" fence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HandOver {
    /// Each is put off to the end of the job ahead, and the latest is not after the job's own end.
    pub earliest_ns: u64,
    pub latest_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Start {
    pub started_ns: u64,
    /// How much of the job's time no event vouches for.
    pub guessed_ns: u64,
}

impl HandOver {
    /// Drivers ring the doorbell last, so a job normally starts at the latest moment. If
    /// the worker was held up, nothing says whether that was before the doorbell or after.
    /// The job then gets the length nearest to its process's usual one that the bounds allow.
    #[inline(always)]
    pub fn start(self, done_ns: u64, usual_length_ns: impl FnOnce() -> Option<u64>) -> Start {
        let Self { earliest_ns, latest_ns } = self;
        let earliest_ns = earliest_ns.min(latest_ns);
        let ended_first = latest_ns >= done_ns;
        if !ended_first && latest_ns - earliest_ns <= LONGEST_HAND_OVER_NS {
            return Start { started_ns: latest_ns, guessed_ns: 0 };
        }
        let started_ns = match usual_length_ns() {
            Some(length_ns) => done_ns.saturating_sub(length_ns).max(earliest_ns).min(latest_ns),
            None if ended_first => earliest_ns,
            None => latest_ns,
        };
        Start { started_ns, guessed_ns: latest_ns - started_ns }
    }
}

/// A job's place on its ring.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Ticket {
    /// When it was handed over. Unique on the ring, so it also names the job.
    pub run_ns: u64,
    /// The `run_ns` of the job ahead.
    pub ahead_ns: u64,
}

/// How the scheduler says that a job ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The hardware signalled its fence.
    Signalled,
    /// No hardware fence: a reset took it, or the driver did the work itself.
    Unfenced,
    /// No hardware fence and an error: cancelled, or reset for hanging.
    Failed,
}

/// One in-order ring. Hand-overs and endings write different fields, so the
/// probes can share it between CPUs without a lock.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct RingClock {
    handed_ns: u64,
    retired_ns: u64,
    free_ns: u64,
    unseen: u64,
}

impl RingClock {
    /// A ring that already holds `unseen` jobs, which are charged from `since_ns`.
    pub const fn new(since_ns: u64, unseen: u64) -> Self {
        Self { handed_ns: 0, retired_ns: 0, free_ns: since_ns, unseen }
    }

    #[inline(always)]
    pub fn hand_over(&mut self, now_ns: u64) -> Ticket {
        let ahead_ns = self.handed_ns;
        let run_ns = now_ns.max(ahead_ns.wrapping_add(1));
        self.handed_ns = run_ns;
        Ticket { run_ns, ahead_ns }
    }

    /// Ends a job. Returns when it started, or `None` if it never executed.
    #[inline(always)]
    pub fn finish(&mut self, ticket: Ticket, ending: Ending, now_ns: u64) -> Option<u64> {
        let first_in_line = self.unseen == 0 && self.retired_ns >= ticket.ahead_ns;
        if ending != Ending::Signalled && !first_in_line {
            // It leaves the line, and the job ahead goes on executing.
            if self.handed_ns == ticket.run_ns {
                self.handed_ns = ticket.ahead_ns;
            }
            return None;
        }
        let started_ns = self.start_of(ticket).min(now_ns);
        self.free_ns = self.free_ns.max(now_ns);
        self.retired_ns = self.retired_ns.max(ticket.run_ns);
        self.unseen = 0;
        let refused =
            ending == Ending::Failed && now_ns.saturating_sub(ticket.run_ns) < LONGEST_REFUSAL_NS;
        (!refused).then_some(started_ns)
    }

    /// Ends a job that has no ticket. Returns when it started, if that is known.
    #[inline(always)]
    pub fn finish_unseen(&mut self, now_ns: u64) -> Option<u64> {
        let started_ns = self.unseen_since().map(|since| since.min(now_ns));
        self.unseen = self.unseen.saturating_sub(1);
        self.free_ns = self.free_ns.max(now_ns);
        started_ns
    }

    /// Corrects the count of unseen jobs by what the scheduler says is left.
    #[inline(always)]
    pub fn limit_unseen(&mut self, at_most: u64) {
        self.unseen = self.unseen.min(at_most);
    }

    /// Since when a job without a ticket has been executing, if one is.
    #[inline(always)]
    pub fn unseen_since(&self) -> Option<u64> {
        (self.unseen > 0).then_some(self.free_ns)
    }

    /// Whether a job is still on the ring. The first such job is executing.
    pub fn holds(&self, ticket: Ticket) -> bool {
        ticket.run_ns > self.retired_ns
    }

    /// When the first job on the ring started.
    #[inline(always)]
    pub fn start_of(&self, ticket: Ticket) -> u64 {
        self.free_from(ticket.run_ns)
    }

    /// A time, or the end of the latest job if that came after it.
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Plays jobs on a simulated ring, and expects their lengths back.
        #[test]
        fn every_job_is_charged_its_length(
            jobs in prop::collection::vec((1..5_000u64, 1..5_000u64, any::<bool>()), 1..40),
        ) {
            let (mut now, mut busy_until, mut events) = (0, 0, Vec::new());
            for (index, &(gap, length, cancelled)) in jobs.iter().enumerate() {
                now += gap;
                let done = if cancelled { now } else { busy_until.max(now) + length };
                busy_until = busy_until.max(done);
                events.extend([(now, index, false), (done, index, true)]);
            }
            events.sort();

            let mut ring = RingClock::default();
            let mut tickets = Vec::new();
            for (at, index, done) in events {
                let (_, length, cancelled) = jobs[index];
                if !done {
                    tickets.push(ring.hand_over(at));
                    continue;
                }
                let ending = if cancelled { Ending::Failed } else { Ending::Signalled };
                let charged = ring.finish(tickets[index], ending, at).map(|start| at - start);
                prop_assert_eq!(charged, (!cancelled).then_some(length));
            }
        }
    }
}
