//! Finding a device's "blind spot": the reason why otop cannot see the waits on it, if there is
//! one.

use crate::drivers::Scheduling;
use crate::model::Device;
use crate::model::timeline::ResolvedTimeline;
use crate::model::why::Question;
use crate::sample::{Outcome, Sample};

/// If a device is busier than this and otop has seen none of its rings, otop is missing its work.
const UNEXPLAINED_LOAD_PERCENT: f64 = 50.0;

const UNWATCHED: &str = "otop could not watch the kernel's GPU scheduler";

/// How well one device's jobs could be seen, over all samples so far.
#[derive(Default)]
pub struct Visibility {
    /// Why waits are missing, according to the latest sample that could tell.
    reason: Option<&'static str>,
    /// Why some of the work bypassed what otop watched. No later sample can make up for that.
    lasting_reason: Option<&'static str>,
    /// Whether any sample had one of its rings.
    has_rings: bool,
    /// Whether a job that was queued in the time asked about vanished without an end.
    has_vanished_job: bool,
    /// Whether any job that was queued in the time asked about is in flight, or was seen to end.
    has_tracked_job: bool,
}

impl Visibility {
    pub fn add(&mut self, device: &Device, timeline: &ResolvedTimeline, question: &Question) {
        self.has_rings |= timeline.rings_of(&device.id).next().is_some();
        self.lasting_reason = self.lasting_reason.or(bypass_in(device, timeline));
        // A sample without a reason clears the earlier one only if otop has seen a ring of the
        // device. Otherwise the device may merely have gone idle.
        let reason = self.reason_in(device, timeline);
        if reason.is_some() || self.has_rings {
            self.reason = reason;
        }

        for job in timeline.jobs() {
            // One tracked job proves that otop can follow this device's jobs, so stop looking.
            if self.has_tracked_job {
                break;
            }
            let is_asked_about = job.queued_ns().is_some_and(|ns| question.span.contains(&ns));
            if !is_asked_about || job.ring.key.device != device.id {
                continue;
            }
            if job.outcome() == Outcome::Vanished {
                self.has_vanished_job = true;
            } else {
                self.has_tracked_job = true;
            }
        }
    }

    /// Returns the reason as a clause to follow the word "since", or `None` if no waits are
    /// missing.
    pub fn blind_spot(&self) -> Option<&'static str> {
        if let Some(reason) = self.lasting_reason.or(self.reason) {
            Some(reason)
        } else if self.has_vanished_job && !self.has_tracked_job {
            Some("the ends of its jobs were not seen")
        } else {
            None
        }
    }

    fn reason_in(&self, device: &Device, timeline: &ResolvedTimeline) -> Option<&'static str> {
        let driver = device.driver_names.driver();
        let is_busy = device.busy_percent.is_some_and(|load| load > UNEXPLAINED_LOAD_PERCENT);

        if !timeline.has_job_ends() {
            Some("the trace has no events for the ends of jobs")
        } else if !driver.is_watched(timeline.sample().coverage) {
            Some(UNWATCHED)
        } else if driver.scheduling == Scheduling::Firmware {
            Some("firmware decides which job runs")
        } else if is_busy && !self.has_rings {
            Some("otop saw no job for its load")
        } else {
            None
        }
    }
}

/// Why a device's work in one sample did not pass the scheduler that otop watched, if it did not.
fn bypass_in(device: &Device, timeline: &ResolvedTimeline) -> Option<&'static str> {
    let driver = device.driver_names.driver();
    let coverage = timeline.sample().coverage;
    let has_user_queues =
        timeline.rings_of(&device.id).any(|ring| ring.scheduling == Scheduling::Bypassed);

    if driver.scheduling == Scheduling::Bypassed {
        Some("its driver does not use the kernel's GPU scheduler")
    } else if has_rocm_queues(device, timeline.sample()) {
        Some("ROCm's queues bypass the kernel's GPU scheduler")
    } else if has_user_queues {
        Some("user queues bypass the kernel's GPU scheduler")
    } else if coverage.scheduler && !driver.is_watched(coverage) {
        Some(UNWATCHED)
    } else {
        None
    }
}

fn has_rocm_queues(device: &Device, sample: &Sample) -> bool {
    let mut contexts = sample.contexts.iter();
    contexts.any(|context| context.device == device.id && context.queues.unwrap_or(0) > 0)
}
