//! Builds timelines from made-up messages.

use std::collections::HashSet;

use bytemuck::{Pod, Zeroable, bytes_of};
use otop_common::events::{
    DependencyFound, FenceSignalled, JobEnded, JobEnding, JobSummary, VblankSeen,
};
use otop_common::maps;
use otop_common::message::{AnyMessage, Payload};

use super::builder::Builder;
use super::carryover::Carryover;
use crate::sample::{FenceId, Outcome, Signal, Timeline, Vblank};
use crate::source::ebpf::maps::MapContents;
use crate::source::ebpf::roster::Roster;

const JOB: FenceId = FenceId { context: 2, seqno: 1 };
const FENCE: FenceId = FenceId { context: 90, seqno: 1 };

fn tagged(tag: u64, time_ns: u64, payload: impl Pod) -> AnyMessage {
    AnyMessage::parse(&[bytes_of(&tag), bytes_of(&time_ns), bytes_of(&payload)].concat()).unwrap()
}

fn message<T: Payload>(time_ns: u64, payload: T) -> AnyMessage {
    tagged(T::TAG, time_ns, payload)
}

fn build(carryover: &mut Carryover, contents: &MapContents, messages: &[AnyMessage]) -> Timeline {
    let roster = Roster::new(contents, true);
    let mut builder = Builder::new(contents, &roster, carryover);
    for message in messages {
        builder.add(message);
    }
    builder.add_jobs_in_flight(&HashSet::new());
    let (timeline, _timeouts) = builder.finish();
    timeline
}

#[test]
fn a_message_with_an_unknown_tag_or_the_wrong_length_is_skipped() {
    let vblank = VblankSeen { crtc: 1, count: 7 };
    let messages = [
        tagged(u64::MAX, 10, vblank),
        tagged(JobEnded::TAG, 20, vblank),
        tagged(VblankSeen::TAG, 30, FENCE),
        message(40, vblank),
    ];
    let timeline = build(&mut Carryover::default(), &MapContents::default(), &messages);
    let vblanks = vec![Vblank { time_ns: 40, crtc: 1, count: 7 }];
    assert_eq!(timeline, Timeline { vblanks, ..Timeline::default() });
}

#[test]
fn a_job_keeps_its_dependencies_from_one_timeline_to_the_next() {
    let mut carryover = Carryover::default();
    let record = maps::Job { id: JOB, queued_ns: 10, ..maps::Job::zeroed() };
    let contents = MapContents { now_ns: 100, jobs: vec![(1, record)], ..MapContents::default() };
    let found = DependencyFound { job: JOB, fence: FENCE, is_wrapped: 0 };
    let first = build(&mut carryover, &contents, &[message(10, found)]);
    assert_eq!(first.jobs[0].outcome, Outcome::InFlight);
    assert_eq!(first.signals, [Signal { fence: FENCE, time_ns: None }]);

    let ended = JobEnded {
        job: JobSummary { run_ns: 130, ..JobSummary::of(&record) },
        started_ns: 130,
        guessed_ns: 0,
        done_ns: 150,
        ending: JobEnding::SIGNALLED,
    };
    let messages = [message(120, FenceSignalled { fence: FENCE }), message(150, ended)];
    let second =
        build(&mut carryover, &MapContents { now_ns: 200, ..MapContents::default() }, &messages);
    let job = &second.jobs[0];
    assert!(job.carried);
    assert_eq!(job.outcome, Outcome::Done);
    assert_eq!(job.dependencies, [FENCE]);
    assert_eq!(job.times(), [10, 120, 130, 130, 150].map(Some));
    assert_eq!(second.signals, [Signal { fence: FENCE, time_ns: Some(120) }]);
}
