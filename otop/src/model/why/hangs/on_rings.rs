//! Finding hangs among the jobs that otop saw on the rings.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Case, HangId, Hangs};
use crate::model::timeline::{ResolvedJob, ResolvedRing, ResolvedTimeline};
use crate::model::why::parties::Parties;
use crate::model::why::spans::length;
use crate::model::why::{HangState, Moment, Question};
use crate::sample::{Sample, Topic};

impl Hangs {
    pub(super) fn find_on_rings(
        &mut self,
        timeline: &ResolvedTimeline,
        parties: &mut Parties,
        question: &Question,
    ) {
        let sample = timeline.sample();
        for job in timeline.jobs() {
            // CUPTI reports only the kernels that have ended, and those may rightly take minutes.
            if job.ring.is_stream {
                continue;
            }
            let Some(turn) = job.turn() else { continue };
            let run = turn.until(timeline.span().end);
            let timed_out = job.has_timed_out();
            // If a hang covers the start of this run, an earlier sample opened it for this job.
            let hang = match self.at(&job.ring.key, run.start) {
                Some(known) => known,
                None if timed_out || length(&run) >= question.hang_after_ns => {
                    self.open_on_ring(job, Moment::new(sample, run.start), parties)
                }
                None => continue,
            };

            let case = self.case_mut(hang);
            case.end_ns = run.end;
            case.has_complaint |= has_complained(sample, job.ring, &run);
            case.state = if timed_out || case.state == HangState::TimedOut {
                HangState::TimedOut
            } else if job.done_ns().is_some() {
                HangState::Ended
            } else {
                HangState::Running
            };
        }
    }

    fn open_on_ring(&mut self, job: ResolvedJob, start: Moment, parties: &mut Parties) -> HangId {
        let ring = job.ring;
        let hang = self.open(Case {
            owner: parties.of_process(job.owner().process),
            device: ring.key.device.clone(),
            engine: ring.engine.clone(),
            start,
            end_ns: start.monotonic_ns,
            // If otop did not see the hand-over, the job was on the ring before otop started.
            began_earlier: job.handed_over_ns().is_none(),
            is_estimate: !ring.is_in_order(),
            is_firmwares: !ring.is_in_order(),
            has_complaint: false,
            state: HangState::Running,
            waiters: BTreeSet::new(),
            is_on_wanted_device: ring.is_wanted,
            is_superseded: false,
        });
        self.by_ring.entry(ring.key.clone()).or_default().push(hang);
        hang
    }
}

/// Whether a ring's device reported a timeout or a reset in this sample, after a run began. The
/// times of the log are too rough to say whether that was before the run's end.
fn has_complained(sample: &Sample, ring: &ResolvedRing, run: &Range<u64>) -> bool {
    sample.events.iter().any(|event| {
        event.device == ring.key.device
            && matches!(event.topic(), Topic::Timeout | Topic::Reset | Topic::Wedged)
            && event.monotonic_ns().is_some_and(|ns| ns >= run.start)
    })
}
