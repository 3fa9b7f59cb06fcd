//! Made-up timelines, and what they must resolve to. All times are worked out by hand.

mod evidence;
mod lives;
mod owners;
mod releases;

use std::sync::Arc;

use super::ResolvedTimeline;
use crate::model::Filter;
use crate::model::tests::{CARD, id};
use crate::sample::{
    Coverage, DeviceReading, FenceId, Job, Outcome, Owner, Ring, Sample, Submitter,
};

/// A sample from 0 to 1000 ns, with one card and no jobs. Its only owner is process 10.
fn sample(driver: &str, rings: &[&str]) -> Sample {
    let card = DeviceReading { id: CARD.into(), driver: Some(driver.into()), ..Default::default() };
    let mut sample = Sample {
        monotonic_ns: 1000,
        devices: vec![card],
        coverage: Coverage { scheduler: true, marks: true, ..Coverage::default() },
        ..Sample::default()
    };
    for (id, &name) in (0..).zip(rings) {
        sample.timeline.rings.push(Ring { device: CARD.into(), name: name.into(), id });
    }
    sample.timeline.owners.push(owner(Submitter::Process { id: id(10), marked: true }));
    sample
}

fn owner(submitter: Submitter) -> Owner {
    Owner { submitter, tid: None, thread: None }
}

/// A job of the first owner on the first ring, with all its times known.
fn job(queued_ns: u64, handed_over_ns: u64, started_ns: u64, done_ns: u64) -> Job {
    Job {
        id: FenceId { context: 2, seqno: 1 },
        outcome: Outcome::Done,
        queued_ns: Some(queued_ns),
        run_ns: Some(handed_over_ns),
        started_ns: Some(started_ns),
        done_ns: Some(done_ns),
        ..Job::default()
    }
}

fn resolve(sample: Sample) -> ResolvedTimeline {
    ResolvedTimeline::new(Arc::new(sample), &Filter::default())
}
