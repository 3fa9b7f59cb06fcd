//! Who makes whom wait: samples with jobs in, [`Findings`] out.
//!
//! `schedule` lays out one sample's jobs, `causes` splits their waits, and
//! `accounts` adds the parts up. The other modules each look for one more thing.

mod accounts;
mod calls;
mod causes;
mod circumstances;
mod devices;
mod findings;
mod hangs;
mod parties;
mod schedule;
#[cfg(test)]
pub(crate) mod tests;
mod threads;
mod worst;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use accounts::Accounts;
use calls::Calls;
use circumstances::Circumstances;
use devices::Devices;
pub use findings::*;
use hangs::Hangs;
use parties::Parties;
use schedule::Schedule;
use threads::Threads;
use worst::Worst;

pub use super::timeline::{Evidence, Quality, Stretch};
use super::{Filter, Model, SCHEMA, Slice};
use crate::sample::{FenceId, Sample, Text};

/// Linux's drivers give up on a job after 2 to 10 s.
pub const HANG_AFTER_NS: u64 = 2_000_000_000;
/// A long wait is explained from this many samples.
const SCHEDULES_KEPT: usize = 6;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// Which victims to report. Anyone can be a culprit.
    pub filter: Filter,
    pub names: Vec<String>,
    /// On the monotonic clock.
    pub span: Range<u64>,
    /// A job that executes for this long counts as hung.
    pub hang_after_ns: u64,
}

impl Default for Question {
    fn default() -> Self {
        let (filter, names) = Default::default();
        Self { filter, names, span: 0..u64::MAX, hang_after_ns: HANG_AFTER_NS }
    }
}

impl Question {
    /// Samples up to this long after the span still tell something of it.
    pub fn look_ahead_ns(&self) -> u64 {
        self.hang_after_ns.max(parties::BRIEF_NS)
    }

    /// The part of a sample that is asked about.
    fn part(&self, block: &Sample) -> Range<u64> {
        self.part_of(&block.span())
    }

    /// The part of a span that is asked about, which may be empty.
    fn part_of(&self, span: &Range<u64>) -> Range<u64> {
        let start_ns = span.start.max(self.span.start);
        let end_ns = span.end.min(self.span.end);
        start_ns..end_ns.max(start_ns)
    }
}

/// One job's wait, from the samples in which it was in flight.
pub fn explain(blocks: &[Arc<Sample>], job: FenceId) -> Option<SingleWait> {
    let (question, mut parties, hangs) =
        (Question::default(), Parties::default(), Hangs::default());
    let schedule = |block: &Arc<Sample>| {
        parties.meet(block, &question);
        Schedule::new(block.clone(), &question, &mut parties, &hangs)
    };
    let schedules: Vec<Schedule> = blocks.iter().map(schedule).collect();
    worst::explain(&schedules, job, &parties)
}

#[derive(Default)]
pub struct Analysis {
    question: Question,
    model: Model,
    /// Held back until it is clear which of their jobs hang and which processes are brief.
    pending: VecDeque<Arc<Sample>>,
    /// Oldest first.
    schedules: VecDeque<Schedule>,
    parties: Parties,
    hangs: Hangs,
    devices: Devices,
    calls: Calls,
    accounts: Accounts,
    circumstances: Circumstances,
    threads: Threads,
    worst: Worst,
    findings: Findings,
    previous_ns: Option<u64>,
}

impl Analysis {
    pub fn new(question: Question) -> Self {
        Self { question, ..Self::default() }
    }

    /// Samples come in order.
    pub fn add(&mut self, block: Arc<Sample>) {
        let span = block.timeline.start_ns..block.monotonic_ns.max(block.timeline.start_ns);
        if self.previous_ns.replace(span.end) != Some(span.start) {
            self.model = Model::default();
            self.model.update(Sample { monotonic_ns: span.start, ..Sample::default() });
        }
        let mut slice = Slice::new(span.clone());
        slice.add(&block);
        let snapshot = self.model.update(slice.finish());
        self.parties.meet(&block, &self.question);
        self.hangs.look(&block, &snapshot, &mut self.parties, &self.question);
        self.devices.add(&block, &snapshot, &mut self.parties, &self.question);

        self.calls.add(&snapshot, &mut self.parties, &self.question);
        let part = self.question.part(&block);
        if !part.is_empty() {
            self.findings.evidence.add_sample(&block, part);
        }
        self.pending.push_back(block);
        let settled_ns = span.end.saturating_sub(self.question.look_ahead_ns());
        while let Some(block) = self.pending.pop_front_if(|block| block.monotonic_ns <= settled_ns)
        {
            self.blame(block);
        }
    }

    /// Takes the place of [`add`](Self::add) for a block of a recording that cannot be read.
    pub(crate) fn add_damaged(&mut self, span: &Range<u64>) {
        let part = self.question.part_of(span);
        if !part.is_empty() {
            self.findings.evidence.add(part, Quality::Damaged);
        }
    }

    fn blame(&mut self, block: Arc<Sample>) {
        let span = self.question.part(&block);
        if span.is_empty() {
            return;
        }
        self.cover(&block, &span);
        let schedule = Schedule::new(block, &self.question, &mut self.parties, &self.hangs);
        if self.schedules.len() == SCHEDULES_KEPT {
            self.schedules.pop_front();
        }
        self.schedules.push_back(schedule);
        let schedules = self.schedules.make_contiguous();
        let Some(schedule) = schedules.last() else { return };

        let waits = self.accounts.add(schedule, &self.parties, &mut self.hangs);
        self.worst.add(schedules, &waits);
        self.circumstances.add(schedules, &waits, &mut self.accounts, &mut self.parties);
        self.threads.add(schedules, &mut self.parties);
    }

    fn cover(&mut self, block: &Sample, span: &Range<u64>) {
        let findings = &mut self.findings;
        if findings.duration_ns == 0 {
            findings.start = Moment::new(block, span.start);
        }
        findings.duration_ns += span.end - span.start;
        findings.has_vblanks |= !block.timeline.vblanks.is_empty();
        block.notes.iter().for_each(|note| self.note(note.clone()));
    }

    /// Adds a line to what the reader should know of the evidence.
    pub fn note(&mut self, note: Text) {
        const MOST_NOTES: usize = 16;
        if self.findings.notes.len() < MOST_NOTES && !self.findings.notes.contains(&note) {
            self.findings.notes.push(note);
        }
    }

    pub fn finish(mut self) -> Findings {
        while let Some(block) = self.pending.pop_front() {
            self.blame(block);
        }
        let Self { parties, mut accounts, findings, question, .. } = self;
        self.circumstances.finish(&mut accounts);
        let (stalls, processes) = accounts.finish(&parties, findings.has_vblanks);
        let (devices, leftovers, events) = self.devices.finish(&parties);
        Findings {
            schema: SCHEMA,
            lost_events: findings.evidence.lost_events(),
            stalls,
            processes,
            worst: self.worst.finish(&parties),
            hangs: self.hangs.finish(&parties, &question),
            callers: self.calls.finish(&parties, &question),
            blocked: self.threads.finish(self.schedules.back(), parties),
            devices,
            leftovers,
            events,
            ..findings
        }
    }
}
