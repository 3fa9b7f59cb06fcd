//! What is usual on one screen. A frame is judged against the frames just before it.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;

use super::pacers::Pacers;
use crate::model::path::History;
use crate::sample::ProcessId;

/// The usual rhythm and work are taken from this many frames.
const FRAMES_KEPT: usize = 16;
/// A rhythm is steady once this many frames have kept it.
const FEWEST_STEADY_FRAMES: usize = 8;
/// No steady rhythm is slower than a frame in this time.
const SLOWEST_RHYTHM_NS: u64 = 100_000_000;
/// A vote needs this many frames before it says anything, and goes by at most this many.
const FEWEST_VOTES: u32 = 3;
const MOST_VOTES: u32 = 8;
/// A process can keep step with a screen by chance, but hardly for this many frames.
const FEWEST_UNBROKEN_VOTES: u32 = 12;
/// At most this many clients are followed, so that a crowd of processes costs little.
const MOST_CLIENTS: usize = 64;

#[derive(Clone, Default)]
pub struct Habits {
    /// For each recent frame, the refreshes since the frame before, without those that it dropped.
    intended_gaps: VecDeque<u64>,
    /// For each recent frame, the longest work of one process on its path.
    work_ns: VecDeque<u64>,
    /// For each process, whether each recent frame followed one of its jobs.
    steps: HashMap<ProcessId, Votes>,
    pub pacers: Pacers,
    /// For each recent frame that took too long, whether its client began it as soon as it could.
    pub eagerness: Votes,
}

/// The latest answers to one question.
#[derive(Clone, Copy, Default)]
pub struct Votes {
    /// The lowest bit is the latest answer.
    answers: u32,
    count: u32,
}

impl Habits {
    pub fn add_frame(&mut self, intended_gap: u64, work_ns: u64) {
        if self.intended_gaps.len() == FRAMES_KEPT {
            self.intended_gaps.pop_front();
            self.work_ns.pop_front();
        }
        self.intended_gaps.push_back(intended_gap);
        self.work_ns.push_back(work_ns);
    }

    /// Notes which processes the latest frame followed.
    pub fn add_steps(&mut self, in_step: &[ProcessId]) {
        for &process in in_step {
            if self.steps.len() < MOST_CLIENTS {
                self.steps.entry(process).or_default();
            }
        }
        for (process, votes) in &mut self.steps {
            votes.add(in_step.contains(process));
        }
        self.steps.retain(|_, votes| votes.answers != 0);
    }

    /// The processes whose jobs the recent frames followed. Nearly all frames must have followed one
    /// that is known to draw for a compositor, and all of them any other.
    pub fn followed(&self, history: &History) -> Vec<ProcessId> {
        let mut followed = self.pacers.certain();
        for (&process, votes) in &self.steps {
            let is_likely = votes.outcome() == Some(true) && history.is_consumed(process);
            if is_likely || votes.is_unbroken() {
                followed.push(process);
            }
        }
        followed.sort();
        followed.dedup();
        followed
    }

    /// Notes who waited for one job within `span`, which runs from the start of the frame before to
    /// that of the latest. Such a process sets the pace only if the frames follow no other.
    pub fn look_for_pacer(
        &mut self,
        refreshes: u64,
        committer: ProcessId,
        span: &Range<u64>,
        history: &History,
    ) {
        self.pacers.add(refreshes, || {
            let mut waiters = history.waited_for_one_drawing(span);
            waiters.retain(|&waiter| waiter != committer);
            for (process, votes) in &self.steps {
                if votes.outcome() != Some(false) {
                    waiters.retain(|waiter| waiter == process);
                }
            }
            waiters
        });
    }

    /// Whether the latest frames have all followed some process, and are too few to be sure of it.
    pub fn may_follow_another(&self) -> bool {
        self.pacers.has_candidate() || self.steps.values().any(|votes| votes.outcome().is_none())
    }

    /// The most refreshes that the screen usually leaves between frames. It is 3 for a film of 24
    /// frames a second at 60 Hz. One or two longer gaps do not change it.
    pub fn usual_gap(&self) -> u64 {
        high_value(&self.intended_gaps).unwrap_or(1)
    }

    /// Whether the screen has been showing frames one after another.
    pub fn is_steady(&self, period_ns: u64) -> bool {
        self.intended_gaps.len() >= FEWEST_STEADY_FRAMES
            && self.usual_gap().saturating_mul(period_ns) <= SLOWEST_RHYTHM_NS
    }

    /// The median of the recent frames' work.
    pub fn usual_work_ns(&self) -> u64 {
        let mut sorted: Vec<u64> = self.work_ns.iter().copied().collect();
        sorted.sort_unstable();
        sorted.get(sorted.len() / 2).copied().unwrap_or(0)
    }
}

/// The highest value that is left without the highest eighth.
fn high_value(values: &VecDeque<u64>) -> Option<u64> {
    let mut sorted: Vec<u64> = values.iter().copied().collect();
    sorted.sort_unstable();
    sorted.iter().rev().nth(sorted.len() / 8).copied()
}

impl Votes {
    pub fn add(&mut self, answer: bool) {
        self.answers = (self.answers << 1) | u32::from(answer);
        self.count = (self.count + 1).min(u32::BITS);
    }

    /// Whether three quarters of the last few answers were yes. It is `None` while there are too few
    /// to say.
    pub fn outcome(self) -> Option<bool> {
        let count = self.count.min(MOST_VOTES);
        let last_few = self.answers & ((1 << count) - 1);
        let is_yes = last_few.count_ones() * 4 >= count * 3;
        if is_yes && count < FEWEST_VOTES { None } else { Some(is_yes) }
    }

    /// Whether there are many answers, and all that are remembered were yes.
    fn is_unbroken(self) -> bool {
        self.count >= FEWEST_UNBROKEN_VOTES && self.answers.count_ones() == self.count
    }
}
