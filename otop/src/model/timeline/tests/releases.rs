//! When a dependency releases a job. Both the model and the source work that out.
//!
//! In each test, a "consumer" job depends on a "producer" job or on a foreign fence.

use super::{job, resolve, sample};
use crate::model::timeline::{Blocker, ResolvedJob, ResolvedTimeline};
use crate::sample::{FenceId, Job, Outcome, Readiness, Signal};

/// The consumer is always on ring 0, and these say where the producer is.
const SAME_RING: u32 = 0;
const OTHER_RING: u32 = 1;

/// The producer's two fences. The context of a hand-over fence is one below that of the end.
const HAND_OVER_FENCE: FenceId = FenceId { context: 5, seqno: 1 };
const END_FENCE: FenceId = FenceId { context: 6, seqno: 1 };
const FOREIGN_FENCE: FenceId = FenceId { context: 90, seqno: 1 };

/// The producer is handed over at 20, and ends at 50.
fn producer(ring: u32) -> Job {
    Job { id: END_FENCE, ring, ..job(0, 20, 25, 50) }
}

/// The consumer is queued at 5, handed over at 80, and ends at 90.
fn consumer(dependencies: &[FenceId]) -> Job {
    Job { dependencies: dependencies.to_vec(), ..job(5, 80, 80, 90) }
}

fn signal(time_ns: Option<u64>) -> Signal {
    Signal { fence: FOREIGN_FENCE, time_ns }
}

/// What the source has seen before the consumer: first the signals, and then the producer.
#[derive(Default)]
struct Seen {
    signals: Vec<Signal>,
    producer: Option<Job>,
    /// Those of the consumer's dependencies that are inside a timeline point or an array.
    wrapped: Vec<FenceId>,
}

impl Seen {
    fn job(producer: Job) -> Self {
        Self { producer: Some(producer), ..Self::default() }
    }

    /// Adds the consumer, lets the source work out when the jobs were ready, and resolves them.
    fn followed_by(self, consumer: Job) -> Resolved {
        let mut readiness = Readiness::default();
        for signal in &self.signals {
            if let Some(time_ns) = signal.time_ns {
                readiness.signalled(signal.fence, time_ns);
            }
        }
        let mut sample = sample("amdgpu", &["gfx_0.0.0", "sdma0"]);
        sample.timeline.signals = self.signals;
        for mut job in self.producer.into_iter().chain([consumer]) {
            if job.done_ns.is_some() {
                let ring = job.ring.into();
                readiness.finish_wrapped(&mut job, ring, &self.wrapped);
            }
            sample.timeline.jobs.push(job);
        }
        let source_ready_ns = sample.timeline.jobs.last().unwrap().ready_ns;
        Resolved { timeline: resolve(sample), source_ready_ns }
    }
}

struct Resolved {
    timeline: ResolvedTimeline,
    /// When the consumer was ready, according to the source.
    source_ready_ns: Option<u64>,
}

impl Resolved {
    fn consumer(&self) -> ResolvedJob<'_> {
        self.timeline.jobs().last().unwrap()
    }

    #[track_caller]
    fn assert_release(&self, blocker: Blocker, time_ns: Option<u64>) {
        let release = self.consumer().release().expect("a dependency holds it");
        assert_eq!(release.blocker, blocker);
        assert_eq!(release.time_ns, time_ns);
    }

    #[track_caller]
    fn assert_model_and_source_agree_on(&self, blocker: Blocker, time_ns: u64) {
        self.assert_release(blocker, Some(time_ns));
        assert_eq!(self.source_ready_ns, Some(time_ns));
        assert_eq!(self.consumer().ready_ns(), Some(time_ns));
    }
}

#[test]
fn a_job_on_another_ring_releases_at_its_end() {
    let resolved = Seen::job(producer(OTHER_RING)).followed_by(consumer(&[END_FENCE]));
    resolved.assert_model_and_source_agree_on(Blocker::Job(0), 50);
}

#[test]
fn a_job_on_the_same_ring_releases_at_its_hand_over() {
    let resolved = Seen::job(producer(SAME_RING)).followed_by(consumer(&[END_FENCE]));
    resolved.assert_model_and_source_agree_on(Blocker::Job(0), 20);
}

#[test]
fn a_wrapped_fence_releases_at_the_end_also_on_the_same_ring() {
    let seen = Seen { wrapped: vec![END_FENCE], ..Seen::job(producer(SAME_RING)) };
    seen.followed_by(consumer(&[END_FENCE])).assert_model_and_source_agree_on(Blocker::Job(0), 50);
}

#[test]
fn a_hand_over_fence_releases_at_the_hand_over_on_any_ring() {
    for ring in [SAME_RING, OTHER_RING] {
        let resolved = Seen::job(producer(ring)).followed_by(consumer(&[HAND_OVER_FENCE]));
        resolved.assert_model_and_source_agree_on(Blocker::Job(0), 20);
    }
}

#[test]
fn a_cancelled_job_releases_at_its_end_by_either_fence() {
    for ring in [SAME_RING, OTHER_RING] {
        for fence in [HAND_OVER_FENCE, END_FENCE] {
            let cancelled = Job {
                outcome: Outcome::Cancelled,
                run_ns: None,
                started_ns: None,
                ..producer(ring)
            };
            let resolved = Seen::job(cancelled).followed_by(consumer(&[fence]));
            resolved.assert_model_and_source_agree_on(Blocker::Job(0), 50);
        }
    }
}

#[test]
fn a_foreign_fence_releases_at_its_signal() {
    let seen = Seen { signals: vec![signal(Some(60))], ..Seen::default() };
    let resolved = seen.followed_by(consumer(&[FOREIGN_FENCE]));
    resolved.assert_model_and_source_agree_on(Blocker::Fence(FOREIGN_FENCE), 60);
}

#[test]
fn the_last_dependency_to_release_is_the_blocker() {
    let with_signal_at = |time_ns| {
        let seen = Seen { signals: vec![signal(Some(time_ns))], ..Seen::job(producer(OTHER_RING)) };
        seen.followed_by(consumer(&[FOREIGN_FENCE, END_FENCE]))
    };
    with_signal_at(60).assert_model_and_source_agree_on(Blocker::Fence(FOREIGN_FENCE), 60);

    let resolved = with_signal_at(40);
    resolved.assert_model_and_source_agree_on(Blocker::Job(0), 50);
    let foreign: Vec<FenceId> = resolved.consumer().foreign_dependencies().collect();
    assert_eq!(foreign, [FOREIGN_FENCE]);
}

#[test]
fn a_dependency_that_still_holds_has_no_time() {
    let held = |dependencies: &[FenceId]| Job {
        outcome: Outcome::InFlight,
        run_ns: None,
        started_ns: None,
        done_ns: None,
        ..consumer(dependencies)
    };
    let executing = Job { outcome: Outcome::InFlight, done_ns: None, ..producer(OTHER_RING) };
    let resolved = Seen::job(executing).followed_by(held(&[END_FENCE]));
    resolved.assert_release(Blocker::Job(0), None);
    assert_eq!(resolved.consumer().ready_ns(), None);

    let seen = Seen { signals: vec![signal(None)], ..Seen::job(producer(OTHER_RING)) };
    let resolved = seen.followed_by(held(&[FOREIGN_FENCE, END_FENCE]));
    resolved.assert_release(Blocker::Fence(FOREIGN_FENCE), None);
}

#[test]
fn the_model_knows_of_a_hand_over_that_the_source_has_not_seen_yet() {
    // The source learns of a job only at its end.
    let executing = Job { outcome: Outcome::InFlight, done_ns: None, ..producer(OTHER_RING) };
    let resolved = Seen::job(executing).followed_by(consumer(&[HAND_OVER_FENCE]));
    assert_eq!(resolved.source_ready_ns, Some(5));
    resolved.assert_release(Blocker::Job(0), Some(20));
    assert_eq!(resolved.consumer().ready_ns(), Some(20));
}

#[test]
fn a_job_of_its_own_queue_is_no_blocker_but_comes_first() {
    let next_in_queue = Job { id: FenceId { seqno: 2, ..END_FENCE }, ..consumer(&[END_FENCE]) };
    let resolved = Seen::job(producer(SAME_RING)).followed_by(next_in_queue);
    assert!(resolved.consumer().release().is_none());
    assert_eq!(resolved.consumer().ready_ns(), Some(20));
}

#[test]
fn a_fence_that_was_signalled_before_the_sample_holds_nothing() {
    let resolved = Seen::default().followed_by(consumer(&[FOREIGN_FENCE]));
    assert!(resolved.consumer().release().is_none());
    assert_eq!(resolved.consumer().ready_ns(), Some(5));
}
