//! The few jobs that were held up longest, and by what.

use std::collections::BTreeMap;
use std::ops::Range;

use super::accounts::JobWait;
use super::parties::{Parties, PartyId};
use super::schedule::{Schedule, length};
use super::{Cause, Episode, Moment, Part, SingleWait};
use crate::sample::Text;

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
            let lane = schedule.lane(wait.job);
            self.0.push(Kept {
                account: wait.account,
                victim: entry.party,
                device: lane.device.clone(),
                engine: lane.engine.clone(),
                start: Moment::new(&schedule.block, span.start),
                span,
                stalled_ns: wait.stalled_ns,
                parts: parts(schedules, schedule, wait.job),
            });
            self.0.sort_by_key(|kept| std::cmp::Reverse(kept.stalled_ns));
            self.0.truncate(KEPT);
        }
    }

    pub fn finish(self, parties: &Parties) -> Vec<SingleWait> {
        let single = |kept: Kept| {
            let mut merged: BTreeMap<_, Vec<Range<u64>>> = BTreeMap::new();
            for ((cause, culprit), spans) in kept.parts {
                let culprit = parties.current(culprit);
                let cause =
                    if culprit == parties.current(kept.victim) { Cause::Own } else { cause };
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
            parts.iter().any(|part| part.cause.is_stall()).then_some(SingleWait {
                victim: parties.party(kept.victim)?,
                device: kept.device,
                engine: kept.engine,
                wait: Episode { start: kept.start, length_ns: length(&kept.span) },
                stalled_ns: kept.stalled_ns,
                parts,
            })
        };
        self.0.into_iter().filter_map(single).collect()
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
