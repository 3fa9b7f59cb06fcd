//! A job's wait, execution and time in flight, on each kind of ring.

use std::ops::Range;

use super::{job, resolve, sample};
use crate::drivers::Scheduling;
use crate::model::timeline::Period;
use crate::sample::{Job, Outcome, Sample};

#[derive(Debug, PartialEq)]
struct Life {
    wait: Option<Period>,
    execution: Option<Period>,
    in_flight: Option<Period>,
}

const NOTHING_KNOWN: Life = Life { wait: None, execution: None, in_flight: None };

fn life_of(job: Job, mut sample: Sample) -> Life {
    sample.timeline.jobs.push(job);
    let timeline = resolve(sample);
    let job = timeline.job(0);
    Life { wait: job.wait(), execution: job.execution(), in_flight: job.in_flight() }
}

fn in_order() -> Sample {
    sample("amdgpu", &["gfx_0.0.0"])
}

fn firmware() -> Sample {
    sample("xe", &["rcs0"])
}

fn bypassed() -> Sample {
    sample("i915", &["rcs0"])
}

fn period(span: Range<u64>) -> Option<Period> {
    Some(Period { start_ns: span.start, end_ns: Some(span.end) })
}

/// A period that has not ended.
fn since(start_ns: u64) -> Option<Period> {
    Some(Period { start_ns, end_ns: None })
}

fn still_queued(queued_ns: u64) -> Job {
    Job { queued_ns: Some(queued_ns), ..Job::default() }
}

#[test]
fn a_ring_has_its_drivers_engine_and_scheduling() {
    let describe = |driver, ring| {
        let timeline = resolve(sample(driver, &[ring]));
        let ring = &timeline.rings()[0];
        (ring.engine.to_string(), ring.scheduling)
    };
    assert_eq!(describe("amdgpu", "sdma0"), ("dma".into(), Scheduling::InOrder));
    assert_eq!(describe("amdgpu", "uq-comp"), ("compute".into(), Scheduling::Bypassed));
    assert_eq!(describe("xe", "rcs0"), ("rcs".into(), Scheduling::Firmware));
    assert_eq!(describe("i915", "rcs0"), ("render".into(), Scheduling::Bypassed));
    assert_eq!(describe("unlisted", "pipe3"), ("pipe3".into(), Scheduling::InOrder));
}

#[test]
fn in_order_a_job_waits_until_it_starts_and_then_executes() {
    let done = Life { wait: period(10..30), execution: period(30..70), in_flight: None };
    assert_eq!(life_of(job(10, 20, 30, 70), in_order()), done);

    let executing = Job { done_ns: None, outcome: Outcome::InFlight, ..job(10, 20, 30, 0) };
    let expected = Life { wait: period(10..30), execution: since(30), in_flight: None };
    assert_eq!(life_of(executing, in_order()), expected);

    let behind_another = Job { run_ns: Some(20), ..still_queued(10) };
    assert_eq!(life_of(behind_another, in_order()), Life { wait: since(10), ..NOTHING_KNOWN });
}

#[test]
fn with_firmware_only_the_wait_before_the_hand_over_is_known() {
    let done = Life { wait: period(10..20), execution: None, in_flight: period(20..70) };
    assert_eq!(life_of(job(10, 20, 30, 70), firmware()), done);

    let handed_over = Job { run_ns: Some(20), ..still_queued(10) };
    let expected = Life { wait: period(10..20), execution: None, in_flight: since(20) };
    assert_eq!(life_of(handed_over, firmware()), expected);

    assert_eq!(life_of(still_queued(10), firmware()), Life { wait: since(10), ..NOTHING_KNOWN });
}

#[test]
fn a_job_that_bypasses_the_scheduler_neither_waits_nor_executes() {
    let request = Job { done_ns: Some(70), outcome: Outcome::Done, ..still_queued(10) };
    let expected = Life { in_flight: period(10..70), ..NOTHING_KNOWN };
    assert_eq!(life_of(request.clone(), bypassed()), expected);
    assert_eq!(life_of(request, sample("amdgpu", &["uq-gfx"])), expected);

    let expected = Life { in_flight: since(10), ..NOTHING_KNOWN };
    assert_eq!(life_of(still_queued(10), bypassed()), expected);
}

#[test]
fn a_cancelled_job_waits_until_its_end() {
    let cancelled = Job { done_ns: Some(40), outcome: Outcome::Cancelled, ..still_queued(10) };
    let expected = Life { wait: period(10..40), ..NOTHING_KNOWN };
    assert_eq!(life_of(cancelled.clone(), in_order()), expected);
    assert_eq!(life_of(cancelled, firmware()), expected);
}

#[test]
fn a_wait_is_never_negative() {
    let life = life_of(job(12, 10, 10, 70), in_order());
    assert_eq!(life.wait, period(12..12));
}

#[test]
fn a_job_from_before_the_watch_has_no_wait() {
    let unseen_queueing = Job { queued_ns: None, ..job(0, 20, 30, 70) };
    let expected = Life { execution: period(30..70), ..NOTHING_KNOWN };
    assert_eq!(life_of(unseen_queueing.clone(), in_order()), expected);
    assert_eq!(life_of(unseen_queueing, bypassed()), NOTHING_KNOWN);
}

#[test]
fn nothing_is_known_of_a_job_that_vanished_from_its_queue() {
    let vanished = Job { done_ns: Some(500), outcome: Outcome::Vanished, ..still_queued(10) };
    assert_eq!(life_of(vanished.clone(), in_order()), NOTHING_KNOWN);
    assert_eq!(life_of(vanished, firmware()), NOTHING_KNOWN);
}

#[test]
fn nothing_is_known_where_a_trace_lacks_the_ends_of_jobs() {
    for mut sample in [in_order(), firmware(), bypassed()] {
        sample.coverage.untimed = true;
        let handed_over = Job { run_ns: Some(20), ..still_queued(10) };
        assert_eq!(life_of(handed_over, sample), NOTHING_KNOWN);
    }
}

#[test]
fn a_period_that_still_lasts_has_no_length() {
    let ended = Period { start_ns: 10, end_ns: Some(30) };
    assert_eq!(ended.length_ns(), Some(20));
    assert_eq!(ended.until(100), 10..30);

    let lasting = Period { start_ns: 10, end_ns: None };
    assert_eq!(lasting.length_ns(), None);
    assert_eq!(lasting.until(100), 10..100);
}
