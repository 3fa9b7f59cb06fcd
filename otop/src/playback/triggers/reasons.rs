//! The words for why a flight recorder saves: what happened, when, to whom and behind whom.

use std::ops::Range;
use std::sync::Arc;

use crate::model::frames::{Actor, Stutter};
use crate::model::index_in;
use crate::model::timeline::{Period, ResolvedJob, ResolvedTimeline};
use crate::model::why::{Cause, Moment, explain};
use crate::sample::{Event, EventKind, Mark, Sample};
use crate::text::frames::{actor_label, delay};
use crate::text::why::holder;
use crate::text::{devices, duration, figures, printable, time_of_day};

pub fn stutter(stutter: &Stutter, sample: &Sample) -> String {
    let screen = printable(&stutter.screen.label()).into_owned();
    let noun = if stutter.dropped == 1 { "frame" } else { "frames" };
    let when = clock(sample, stutter.worst.start);
    let who = stutter.victim.as_ref().map_or("it".into(), actor_label);
    let length = duration(stutter.worst_ns());
    format!(
        "{screen} dropped {} {noun}: at {when}, {who} showed nothing new for {length}, {}",
        stutter.dropped,
        delay(&stutter.delay)
    )
}

pub fn mark(mark: &Mark, sample: &Sample) -> String {
    format!("a mark at {}: {}", clock(sample, mark.monotonic_ns), printable(&mark.text))
}

/// An event that has no time of its own is put at the end of its sample.
pub fn event(event: &Event, timeline: &ResolvedTimeline) -> String {
    let time_ns = event.monotonic_ns().unwrap_or(timeline.span().end);
    let sample = timeline.sample();
    let device = devices::label(&event.device, index_in(sample, &event.device));
    let mut words = format!("{} at {}", figures::event_on(event, &device), clock(sample, time_ns));
    let EventKind::Timeout { ring, .. } = &event.kind else { return words };
    for job in timeline.jobs() {
        if job.ring.key.device == event.device
            && job.ring.key.name == *ring
            && let Some(turn) = job.turn()
            && turn.until(u64::MAX).contains(&time_ns)
        {
            let behind = who_is_behind(job, turn.until(time_ns), timeline);
            words += &format!(", in a job of {}{behind}", owner_of(job));
            break;
        }
    }
    words
}

pub fn wait(
    job: ResolvedJob,
    wait: Period,
    limit_ns: u64,
    timeline: &ResolvedTimeline,
    earlier: &[Arc<Sample>],
) -> String {
    let mut words = passed_limit(job, "waited", wait, limit_ns, timeline);
    let mut samples = earlier.to_vec();
    samples.push(timeline.sample().clone());
    // The parts are in the order of their lengths.
    let parts = explain(&samples, job.id()).map(|wait| wait.parts).unwrap_or_default();
    if let Some(part) = parts.iter().find(|part| part.cause != Cause::Unknown) {
        let whom =
            if part.cause == Cause::Own { "its own work".into() } else { holder(&part.holder) };
        words += &format!(", {} of it behind {whom}", duration(part.wait_ns));
    }
    words
}

pub fn run(job: ResolvedJob, turn: Period, limit_ns: u64, timeline: &ResolvedTimeline) -> String {
    let behind = who_is_behind(job, turn.until(timeline.span().end), timeline);
    passed_limit(job, "ran", turn, limit_ns, timeline) + &behind
}

fn passed_limit(
    job: ResolvedJob,
    verb: &str,
    period: Period,
    limit_ns: u64,
    timeline: &ResolvedTimeline,
) -> String {
    let ring = printable(&job.ring.key.name);
    let when = clock(timeline.sample(), period.start_ns);
    let length = duration(period.until(timeline.span().end).end.saturating_sub(period.start_ns));
    let so_far = if period.end_ns.is_none() { " so far" } else { "" };
    format!(
        "a job {verb} for over {} on {ring}: at {when}, {} {verb} {length}{so_far}",
        duration(limit_ns),
        owner_of(job)
    )
}

/// Names the process that waited longest for a ring while a job of another had it, if there is one.
fn who_is_behind(job: ResolvedJob, turn: Range<u64>, timeline: &ResolvedTimeline) -> String {
    let mut longest_ns = 0;
    let mut words = String::new();
    for other in timeline.jobs() {
        if other.ring.index != job.ring.index || other.owner().process == job.owner().process {
            continue;
        }
        let Some(wait) = other.wait().map(|wait| wait.until(turn.end)) else { continue };
        let waited_ns = wait.end.min(turn.end).saturating_sub(wait.start.max(turn.start));
        if waited_ns > longest_ns {
            longest_ns = waited_ns;
            words = format!(", with {} behind it", owner_of(other));
        }
    }
    words
}

fn owner_of(job: ResolvedJob) -> String {
    Actor::of(job.owner()).map_or("an unknown process".into(), |actor| actor_label(&actor))
}

fn clock(sample: &Sample, time_ns: u64) -> String {
    time_of_day(Moment::new(sample, time_ns))
}
