//! The few jobs that were held up longest, and by what.

use std::collections::BTreeMap;
use std::ops::Range;

use super::accounts::JobWait;
use super::parties::{Parties, PartyId};
use super::schedule::{Schedule, length};
use super::{Cause, Episode, Moment, Part, SingleWait};
use crate::sample::{FenceId, Text};

const KEPT: usize = 5;

#[derive(Default)]
pub struct Worst(Vec<Kept>);

struct Kept {
    account: usize,
    victim: PartyId,
    device: Text,
    engine: Text,
    start: Moment,
    span: Range<u64>,
    stalled_ns: u64,
    parts: BTreeMap<(Cause, PartyId), Vec<Range<u64>>>,
}

impl Worst {
    /// `waits` are of the last of the schedules.
    pub fn add(&mut self, schedules: &[Schedule], waits: &[JobWait]) {
        let Some(schedule) = schedules.last() else { return };
        let least_ns = self.0.get(KEPT - 1).map_or(0, |kept| kept.stalled_ns);
        let mut waits: Vec<_> = waits.iter().filter(|wait| wait.stalled_ns > least_ns).collect();
        waits.sort_by_key(|wait| std::cmp::Reverse(wait.stalled_ns));
        for wait in waits {
            let entry = &schedule.entries[wait.job];
            let span = entry.wait.start..entry.wait.end.min(schedule.span.end);
            // Jobs of one victim that wait side by side are one story.
            let is_same = |kept: &Kept| {
                kept.account == wait.account
                    && kept.span.start < span.end
                    && span.start < kept.span.end
            };
            let is_beaten = |(rank, kept): (usize, &Kept)| {
                kept.stalled_ns >= wait.stalled_ns && (rank == KEPT - 1 || is_same(kept))
            };
            if self.0.iter().enumerate().any(is_beaten) {
                continue;
            }
            self.0.retain(|kept| !is_same(kept));
            self.0.push(Kept::new(schedules, schedule, wait));
            self.0.sort_by_key(|kept| std::cmp::Reverse(kept.stalled_ns));
            self.0.truncate(KEPT);
        }
    }

    pub fn finish(self, parties: &Parties) -> Vec<SingleWait> {
        let singles = self.0.into_iter().filter_map(|kept| kept.finish(parties));
        singles
            .filter(|single| {
                single.stalled_ns > 0 && single.parts.iter().any(|part| part.cause.is_stall())
            })
            .collect()
    }
}

/// The wait of any one job of the last of the schedules.
pub fn explain(schedules: &[Schedule], job: FenceId, parties: &Parties) -> Option<SingleWait> {
    let latest = schedules.last()?;
    let job = latest.job_of(job).filter(|&job| latest.entries[job].queue.is_some())?;
    let mut single = Kept::new(schedules, latest, &JobWait { job, account: 0, stalled_ns: 0 })
        .finish(parties)?;
    single.stalled_ns =
        single.parts.iter().filter(|part| part.cause.is_stall()).map(|part| part.wait_ns).sum();
    Some(single)
}

impl Kept {
    fn new(schedules: &[Schedule], latest: &Schedule, wait: &JobWait) -> Self {
        let (entry, lane) = (&latest.entries[wait.job], latest.lane(wait.job));
        Self {
            account: wait.account,
            victim: entry.party,
            device: lane.device.clone(),
            engine: lane.engine.clone(),
            start: Moment::new(&latest.block, entry.wait.start),
            span: entry.wait.start..entry.wait.end.min(latest.span.end),
            stalled_ns: wait.stalled_ns,
            parts: parts(schedules, latest, wait.job),
        }
    }

    fn finish(self, parties: &Parties) -> Option<SingleWait> {
        let mut merged: BTreeMap<_, Vec<Range<u64>>> = BTreeMap::new();
        for ((cause, culprit), spans) in self.parts {
            let culprit = parties.current(culprit);
            let cause = if culprit == parties.current(self.victim) { Cause::Own } else { cause };
            merged.entry((cause, culprit)).or_default().extend(spans);
        }
        let part = |((cause, culprit), spans): (_, Vec<_>)| Part {
            holder: parties.holder(culprit),
            cause,
            wait_ns: spans.iter().map(length).sum(),
            spans,
        };
        let mut parts: Vec<Part> = merged.into_iter().map(part).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.wait_ns));
        Some(SingleWait {
            victim: parties.party(self.victim)?,
            device: self.device,
            engine: self.engine,
            wait: Episode { start: self.start, length_ns: length(&self.span) },
            stalled_ns: self.stalled_ns,
            parts,
        })
    }
}

fn parts(
    schedules: &[Schedule],
    latest: &Schedule,
    job: usize,
) -> BTreeMap<(Cause, PartyId), Vec<Range<u64>>> {
    let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for schedule in schedules {
        let Some(job) = schedule.job_of(latest.job(job).id) else { continue };
        let mut rest = schedule.clip(&schedule.entries[job].wait);
        while !rest.is_empty() {
            let (reason, until_ns) = schedule.reason_at(job, rest.start);
            let span = rest.start..until_ns.min(rest.end);
            rest.start = span.end;
            parts.entry((reason.cause, reason.culprit)).or_default().push(span);
        }
    }
    parts
}
