//! Deciding when a flight recorder saves.
//!
//! A flight recorder holds the recent past in memory, and writes it to its file when a sample shows
//! something of interest.

use std::ops::Range;
use std::time::Duration;

use crate::model::timeline::{Period, ResolvedJob, ResolvedTimeline};
use crate::text::{self, figures};

/// The limits beyond which a job makes the flight recorder save. Trouble on a device and a user's
/// mark always make it save.
#[derive(Clone, Copy, Debug, Default)]
pub struct Triggers {
    /// How long a job may wait. The limit has no effect on a ring whose waits cannot be known.
    pub wait: Option<Duration>,
    /// How long a job may be the first on its ring.
    pub run: Option<Duration>,
}

impl Triggers {
    /// Says why a timeline's sample is worth saving, if it is.
    pub(crate) fn reason_in(&self, timeline: &ResolvedTimeline) -> Option<String> {
        let sample = timeline.sample();
        if let Some(event) = sample.events.first() {
            return Some(figures::event(event));
        }
        if !sample.timeline.marks.is_empty() {
            return Some("a mark".into());
        }
        let interval = timeline.span();
        timeline.jobs().find_map(|job| self.reason_of_job(job, &interval))
    }

    fn reason_of_job(&self, job: ResolvedJob, interval: &Range<u64>) -> Option<String> {
        if let Some(limit) = self.wait
            && job.wait().is_some_and(|wait| passes_limit(wait, limit, interval))
        {
            return Some(describe(job, "waited", limit));
        }
        if let Some(limit) = self.run
            && job.turn().is_some_and(|turn| passes_limit(turn, limit, interval))
        {
            return Some(describe(job, "ran", limit));
        }
        None
    }
}

/// Whether the moment at which a period exceeds the limit falls within the interval. That is true
/// for only one interval, so a job that hangs does not keep the recorder writing for ever.
fn passes_limit(period: Period, limit: Duration, interval: &Range<u64>) -> bool {
    let period = period.until(interval.end);
    let limit_reached_ns = period.start.saturating_add(limit.as_nanos() as u64);
    (interval.start..period.end).contains(&limit_reached_ns)
}

fn describe(job: ResolvedJob, verb: &str, limit: Duration) -> String {
    let limit = text::duration(limit.as_nanos() as u64);
    let ring = text::printable(&job.ring.key.name);
    format!("a job {verb} for over {limit} on {ring}")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Filter;
    use crate::sample::{DeviceReading, Job, Mark, Owner, Ring, Sample, Submitter, Timeline};

    const MS: u64 = 1_000_000;
    const ON_WAIT: Triggers = Triggers { wait: Some(Duration::from_millis(50)), run: None };
    const ON_RUN: Triggers = Triggers { wait: None, run: Some(Duration::from_millis(50)) };

    fn reason(triggers: Triggers, sample: &Sample) -> Option<String> {
        triggers.reason_in(&ResolvedTimeline::new(Arc::new(sample.clone()), &Filter::default()))
    }

    /// The interval from 1 s to 2 s, with one job.
    fn sample(driver: &str, ring: &str, job: Job) -> Sample {
        let device =
            DeviceReading { id: "card".into(), driver: Some(driver.into()), ..Default::default() };
        let timeline = Timeline {
            start_ns: 1_000 * MS,
            rings: vec![Ring { device: "card".into(), name: ring.into(), id: 1 }],
            owners: vec![Owner { submitter: Submitter::Kernel, tid: None, thread: None }],
            jobs: vec![job],
            ..Timeline::default()
        };
        Sample { monotonic_ns: 2_000 * MS, devices: vec![device], timeline, ..Sample::default() }
    }

    /// A job that is handed to its ring as soon as it is queued.
    fn job(queued_ms: u64, started_ms: u64, done_ms: u64) -> Job {
        Job {
            queued_ns: Some(queued_ms * MS),
            run_ns: Some(queued_ms * MS),
            started_ns: Some(started_ms * MS),
            done_ns: Some(done_ms * MS),
            ..Job::default()
        }
    }

    #[test]
    fn each_limit_goes_by_its_own_part_of_a_job() {
        let waiting = sample("amdgpu", "gfx", job(1_100, 1_200, 1_210));
        assert_eq!(reason(ON_WAIT, &waiting).unwrap(), "a job waited for over 50.0 ms on gfx");
        assert_eq!(reason(ON_RUN, &waiting), None);

        let running = sample("amdgpu", "gfx", job(1_100, 1_110, 1_210));
        assert_eq!(reason(ON_WAIT, &running), None);
        assert_eq!(reason(ON_RUN, &running).unwrap(), "a job ran for over 50.0 ms on gfx");
    }

    #[test]
    fn the_execution_of_an_i915_job_is_no_wait() {
        // i915 has no event for a job's start.
        let ended = Job { started_ns: None, ..job(1_100, 0, 1_900) };
        let in_flight = Job { done_ns: None, ..ended.clone() };
        for job in [ended, in_flight] {
            assert_eq!(reason(ON_WAIT, &sample("i915", "rcs0", job.clone())), None);
            assert!(reason(ON_WAIT, &sample("amdgpu", "gfx", job)).is_some());
        }
    }

    #[test]
    fn where_firmware_schedules_a_wait_ends_at_the_hand_over() {
        let handed_over_at_once = job(1_100, 1_200, 1_210);
        let held_back = Job { run_ns: Some(1_200 * MS), ..handed_over_at_once.clone() };
        assert_eq!(reason(ON_WAIT, &sample("xe", "rcs0", handed_over_at_once)), None);
        assert!(reason(ON_WAIT, &sample("xe", "rcs0", held_back)).is_some());
    }

    #[test]
    fn a_hung_job_counts_only_in_the_interval_in_which_it_passes_the_limit() {
        let fires = |started_ms| {
            let hung = Job { done_ns: None, ..job(0, started_ms, 0) };
            reason(ON_RUN, &sample("amdgpu", "gfx", hung)).is_some()
        };
        assert!(!fires(900));
        assert!(fires(960));
        assert!(!fires(1_960));
    }

    #[test]
    fn a_mark_needs_no_limit() {
        let mut sample = sample("amdgpu", "gfx", job(1_100, 1_200, 1_210));
        assert_eq!(reason(Triggers::default(), &sample), None);
        sample.timeline.marks.push(Mark { monotonic_ns: 1_500 * MS, text: "here".into() });
        assert_eq!(reason(Triggers::default(), &sample).unwrap(), "a mark");
    }
}
