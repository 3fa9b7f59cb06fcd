//! Finding jobs that hung before otop started.
//!
//! Such a job has no events, but its owner's busy time in fdinfo keeps growing. So a process is a
//! "suspect" while it keeps an engine fully busy, finishes no job and makes no call to the driver.
//! A process that stays a suspect for `Question::hang_after_ns` is reported as hanging.

use std::collections::BTreeSet;

use super::{Case, HangId, Hangs};
use crate::drivers::Scheduling;
use crate::model::why::parties::{Parties, PartyId};
use crate::model::why::{HangState, Moment, Question};
use crate::model::{Device, Process, Snapshot, Source};
use crate::sample::{ProcessId, Sample, Text};

/// An engine counts as fully busy from this load on.
const STUCK_PERCENT: f64 = 95.0;

#[derive(PartialEq, Eq, Hash)]
pub struct SuspectKey {
    process: ProcessId,
    device: Text,
    engine: Text,
}

pub struct Suspect {
    /// The process has looked stuck in every sample from this moment on.
    since: Moment,
    /// The case that was opened once it had looked stuck for long enough.
    hang: Option<HangId>,
}

impl Hangs {
    pub(super) fn find_through_fdinfo(
        &mut self,
        sample: &Sample,
        snapshot: &Snapshot,
        parties: &mut Parties,
        question: &Question,
    ) {
        let mut previous_suspects = std::mem::take(&mut self.suspects);
        for (key, device) in stuck_engines(sample, snapshot) {
            let owner = parties.of_process(Some(key.process));
            let mut suspect = previous_suspects.remove(&key).unwrap_or_else(|| Suspect {
                since: Moment::new(sample, sample.span().start),
                hang: None,
            });
            let stuck_ns = sample.monotonic_ns.saturating_sub(suspect.since.monotonic_ns);

            if let Some(known) = self.running_case_of(owner, &key) {
                // Another case covers this hang already, usually one from a ring. That case is
                // kept, and gets the owner in case it had none.
                known.owner = owner;
                if let Some(duplicate) = suspect.hang.take() {
                    self.case_mut(duplicate).is_superseded = true;
                }
            } else if stuck_ns >= question.hang_after_ns {
                let hang = *suspect.hang.get_or_insert_with(|| {
                    let is_wanted = question.filter.shows(device);
                    self.open(suspected_case(&key, owner, suspect.since, is_wanted))
                });
                let case = self.case_mut(hang);
                case.end_ns = sample.monotonic_ns;
                case.state = HangState::Running;
            }
            self.suspects.insert(key, suspect);
        }
    }

    /// Finds a hang that the current sample has shown already, and that explains why a suspect is
    /// busy. It is either the suspect's own, or has no known owner and is on the same engine.
    fn running_case_of(&mut self, owner: PartyId, suspect: &SuspectKey) -> Option<&mut Case> {
        self.cases.iter_mut().find(|case| {
            let may_be_its_job = case.owner == PartyId::UNKNOWN && case.engine == suspect.engine;
            case.state == HangState::Running
                && case.device == suspect.device
                && (case.owner == owner || may_be_its_job)
        })
    }
}

fn suspected_case(
    suspect: &SuspectKey,
    owner: PartyId,
    since: Moment,
    is_on_wanted_device: bool,
) -> Case {
    Case {
        owner,
        device: suspect.device.clone(),
        engine: suspect.engine.clone(),
        start: since,
        end_ns: since.monotonic_ns,
        began_earlier: true,
        is_estimate: true,
        is_firmwares: false,
        has_complaint: false,
        state: HangState::Running,
        waiters: BTreeSet::new(),
        is_on_wanted_device,
        is_superseded: false,
    }
}

/// Returns this sample's suspects, each with its device.
fn stuck_engines<'a>(sample: &Sample, snapshot: &'a Snapshot) -> Vec<(SuspectKey, &'a Device)> {
    let mut stuck = Vec::new();
    for process in &snapshot.processes {
        if !is_full(process.busy_percent) || !is_silent(process, sample) {
            continue;
        }
        let mut devices = snapshot.devices.iter();
        let Some(device) = devices.find(|device| device.id == process.device) else { continue };
        // If the driver bypasses the kernel's scheduler, a healthy process looks silent too.
        if device.driver_names.driver().scheduling == Scheduling::Bypassed {
            continue;
        }
        for (name, engine) in &process.engines {
            if engine.load.source == Some(Source::Fdinfo) && is_full(engine.load.busy_percent) {
                let key = SuspectKey {
                    process: process.id,
                    device: device.id.clone(),
                    engine: name.clone(),
                };
                stuck.push((key, device));
            }
        }
    }
    stuck
}

fn is_full(busy_percent: Option<f64>) -> bool {
    busy_percent.is_some_and(|percent| percent >= STUCK_PERCENT)
}

/// Whether a process made no call to the driver and was not seen to finish a job. It is false if
/// calls were not watched.
fn is_silent(process: &Process, sample: &Sample) -> bool {
    let has_called = sample.calls.iter().any(|calls| calls.process == process.id);
    let finished_jobs = process.jobs.finished_jobs.unwrap_or(0);
    sample.coverage.calls && !has_called && finished_jobs == 0
}
