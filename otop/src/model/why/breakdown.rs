//! One job's wait, split into parts by cause and culprit.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::hangs::Hangs;
use super::parties::{Parties, PartyId};
use super::schedule::Schedule;
use super::spans::{add_time, length};
use super::{Cause, Episode, Moment, Part, Question, SingleWait};
use crate::model::timeline::ResolvedTimeline;
use crate::sample::{FenceId, Sample, Text};

/// Explains one job's wait, given the samples in which the job was in flight, oldest first. Returns
/// `None` if the last sample lacks the job, or if the job's wait or owner is not known.
pub fn explain(samples: &[Arc<Sample>], job: FenceId) -> Option<SingleWait> {
    let question = Question::default();
    let no_hangs = Hangs::default();
    let mut parties = Parties::default();
    let mut schedules = Vec::new();
    for sample in samples {
        let timeline = ResolvedTimeline::new(sample.clone(), &question.filter);
        let span = question.part_of(&timeline.span());
        parties.meet(&timeline, &question);
        schedules.push(Schedule::new(timeline, span, &mut parties, &no_hangs));
    }

    let latest = schedules.last()?;
    let job = latest.job_of(job)?;
    let is_wait_known = latest.entries[job].queue.is_some();
    if is_wait_known { Breakdown::new(&schedules, latest, job).finish(&parties) } else { None }
}

/// A job's wait from its very start, cut off at the end of the schedule.
pub fn wait_so_far(schedule: &Schedule, job: usize) -> Range<u64> {
    let wait = &schedule.entries[job].wait;
    wait.start..wait.end.min(schedule.span.end)
}

/// An unfinished [`SingleWait`]. It has party ids, since families may not be known until the end.
pub struct Breakdown {
    victim: PartyId,
    device: Text,
    engine: Text,
    start: Moment,
    /// The whole wait so far, even if `parts` lacks the start of it.
    pub span: Range<u64>,
    parts: SpansByReason,
}

/// When the job waited for each cause and culprit.
type SpansByReason = BTreeMap<(Cause, PartyId), Vec<Range<u64>>>;

impl Breakdown {
    /// Collects the parts of a job's wait from all the schedules. `latest` must be the last of
    /// them, and `job` is the job's index in `latest`.
    pub fn new(schedules: &[Schedule], latest: &Schedule, job: usize) -> Self {
        let id = latest.job(job).id();
        let mut parts = SpansByReason::new();
        for schedule in schedules {
            if let Some(same_job) = schedule.job_of(id) {
                add_parts(&mut parts, schedule, same_job);
            }
        }

        let entry = &latest.entries[job];
        let ring = latest.ring(entry.ring);
        Self {
            victim: entry.party,
            device: ring.key.device.clone(),
            engine: ring.engine.clone(),
            start: latest.moment(entry.wait.start),
            span: wait_so_far(latest, job),
            parts,
        }
    }

    /// Returns `None` if the job's owner is not known.
    pub fn finish(self, parties: &Parties) -> Option<SingleWait> {
        let victim = parties.current(self.victim);
        let mut merged = SpansByReason::new();
        for ((cause, culprit), spans) in self.parts {
            let culprit = parties.current(culprit);
            // A wait for a member of the same family is a wait for one's own work.
            let cause = if culprit == victim { Cause::Own } else { cause };
            merged.entry((cause, culprit)).or_default().extend(spans);
        }

        let mut parts = Vec::new();
        let mut stalled_ns = 0;
        for ((cause, culprit), spans) in merged {
            let wait_ns = spans.iter().map(length).sum();
            if cause.is_stall() {
                add_time(&mut stalled_ns, wait_ns);
            }
            parts.push(Part { holder: parties.describe_holder(culprit), cause, wait_ns, spans });
        }
        parts.sort_by_key(|part| Reverse(part.wait_ns));

        Some(SingleWait {
            victim: parties.describe(victim)?,
            device: self.device,
            engine: self.engine,
            wait: Episode { start: self.start, length_ns: length(&self.span) },
            stalled_ns,
            parts,
        })
    }
}

/// Splits the portion of a job's wait that lies in one schedule by reason, and adds it to `parts`.
fn add_parts(parts: &mut SpansByReason, schedule: &Schedule, job: usize) {
    let mut rest = schedule.clip(&schedule.entries[job].wait);
    while !rest.is_empty() {
        let reason = schedule.reason_at(job, rest.start);
        let span = rest.start..reason.until_ns.min(rest.end);
        rest.start = span.end;
        parts.entry((reason.cause, reason.culprit)).or_default().push(span);
    }
}
