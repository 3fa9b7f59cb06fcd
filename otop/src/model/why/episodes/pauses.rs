//! Listing pauses: gaps in a steady run of frames or jobs, in which no one asked for anything.

use std::cmp::Reverse;

use crate::model::frames::Frame;
use crate::model::why::parties::{Parties, PartyId};
use crate::model::why::schedule::Schedule;
use crate::model::why::{Moment, Pause};
use crate::sample::{Sample, Text};

/// The longest pauses are kept.
const MOST_PAUSES: usize = 100;
const SHORTEST_PAUSE_NS: u64 = 100_000_000;
/// Jobs are a steady run once this many have come without a pause, over at least this time.
const FEWEST_STEADY_JOBS: u64 = 8;
const SHORTEST_STEADY_NS: u64 = 200_000_000;

#[derive(Default)]
pub struct Pauses {
    found: Vec<Found>,
    run: Option<RunOfJobs>,
}

struct Found {
    start: Moment,
    length_ns: u64,
    party: PartyId,
    screen: Option<Text>,
}

/// The jobs since the last pause.
struct RunOfJobs {
    start_ns: u64,
    /// When the last of them ended.
    end_ns: u64,
    count: u64,
}

impl Pauses {
    pub fn add_frame(&mut self, frame: &Frame, committer: PartyId, sample: &Sample) {
        if frame.ends_pause
            && let Some(length_ns) = frame.frame_time_ns
        {
            let start = Moment::new(sample, frame.shown_ns.saturating_sub(length_ns));
            self.keep(Found {
                start,
                length_ns,
                party: committer,
                screen: Some(frame.screen.label()),
            });
        }
    }

    /// Without frames, a pause is a time in which none of the processes asked about had a job.
    pub fn add_jobs(&mut self, schedule: &Schedule, parties: &Parties, follows_gap: bool) {
        let timeline = &schedule.timeline;
        // Jobs that went unseen would look like a pause.
        let sample = timeline.sample();
        let is_unusable =
            sample.lost_events > 0 || !sample.coverage.scheduler || timeline.has_frames();
        if follows_gap || is_unusable {
            self.run = None;
        }
        if is_unusable {
            return;
        }

        let mut jobs = Vec::new();
        for (job, entry) in timeline.jobs().zip(&schedule.entries) {
            if let Some(queued_ns) = job.queued_ns()
                && schedule.span.end > queued_ns
                && job.ring.is_wanted
                && parties.is_wanted(entry.party)
            {
                jobs.push((queued_ns, job.done_ns().unwrap_or(schedule.span.end), entry.party));
            }
        }
        jobs.sort();
        for (queued_ns, end_ns, party) in jobs {
            let new_run = RunOfJobs { start_ns: queued_ns, end_ns, count: 0 };
            let Some(mut run) = self.run.take() else {
                self.run = Some(new_run);
                continue;
            };
            let length_ns = queued_ns.saturating_sub(run.end_ns);
            if length_ns >= SHORTEST_PAUSE_NS {
                if run.is_steady() && queued_ns >= schedule.span.start {
                    let start = schedule.moment(run.end_ns);
                    self.keep(Found { start, length_ns, party, screen: None });
                }
                run = new_run;
            }
            run.end_ns = run.end_ns.max(end_ns);
            run.count += 1;
            self.run = Some(run);
        }
    }

    /// The longest come first.
    pub fn finish(mut self, parties: &Parties) -> Vec<Pause> {
        self.found.retain(|found| parties.is_wanted(found.party));
        self.keep_longest();
        let mut pauses = Vec::new();
        for Found { start, length_ns, party, screen } in self.found {
            if let Some(process) = parties.describe(party) {
                pauses.push(Pause { start, length_ns, process, screen });
            }
        }
        pauses
    }

    fn keep(&mut self, found: Found) {
        self.found.push(found);
        if self.found.len() >= 2 * MOST_PAUSES {
            self.keep_longest();
        }
    }

    fn keep_longest(&mut self) {
        self.found.sort_by_key(|found| Reverse(found.length_ns));
        self.found.truncate(MOST_PAUSES);
    }
}

impl RunOfJobs {
    fn is_steady(&self) -> bool {
        self.count >= FEWEST_STEADY_JOBS
            && self.end_ns.saturating_sub(self.start_ns) >= SHORTEST_STEADY_NS
    }
}
