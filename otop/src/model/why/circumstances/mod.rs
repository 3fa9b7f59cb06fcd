//! Circumstantial causes: shared shaders, evictions and throttling.
//!
//! These coincide with a job's wait or run, but nothing proves that they delayed it.

mod evictions;
mod sharing;

use evictions::{StoppedQueues, charge_evictions};
use sharing::Sharing;

use super::Cause;
use super::accounts::{Accounts, JobWait};
use super::parties::{Parties, PartyId};
use super::schedule::Schedule;
use super::spans::{add_time, length};
use crate::sample::{Sample, Text, Throttle};

#[derive(Default)]
pub struct Circumstances {
    sharing: Sharing,
    stopped_queues: StoppedQueues,
}

impl Circumstances {
    pub fn add(
        &mut self,
        schedule: &Schedule,
        waits: &[JobWait],
        accounts: &mut Accounts,
        parties: &mut Parties,
    ) {
        self.sharing.add(schedule, waits);
        self.stopped_queues.add(schedule, accounts, parties);
        charge_evictions(schedule, waits, accounts, parties);
        charge_throttling(schedule, waits, accounts);
    }

    /// Adds the debts for sharing, which can be judged only from all samples together.
    pub fn finish(self, accounts: &mut Accounts) {
        self.sharing.finish(accounts);
    }
}

/// Charges every wait on a device that reported throttling in this sample.
fn charge_throttling(schedule: &Schedule, waits: &[JobWait], accounts: &mut Accounts) {
    let timeline = &schedule.timeline;
    let rings = timeline.rings().iter();
    let is_ring_throttled: Vec<bool> =
        rings.map(|ring| is_throttled(timeline.sample(), &ring.key.device)).collect();
    for wait in waits {
        if is_ring_throttled[schedule.entries[wait.job].ring] {
            charge_whole_wait(schedule, wait, Cause::Throttle, PartyId::UNKNOWN, accounts);
        }
    }
}

/// Clocks that were set low on purpose do not count as throttling. Nor does the power limit, at
/// which every loaded card sits.
fn is_throttled(sample: &Sample, device: &Text) -> bool {
    let readings = sample.devices.iter().filter(|reading| reading.id == *device);
    let mut reasons =
        readings.flat_map(|reading| reading.sensors.throttle_reasons.iter().flatten());
    reasons.any(|&reason| !matches!(reason, Throttle::Setting | Throttle::Power))
}

/// Charges all of a job's wait that lies in this schedule, because nothing says which part of the
/// wait a circumstance caused.
fn charge_whole_wait(
    schedule: &Schedule,
    job_wait: &JobWait,
    cause: Cause,
    culprit: PartyId,
    accounts: &mut Accounts,
) {
    let wait = &schedule.entries[job_wait.job].wait;
    let wait_ns = length(&schedule.clip(wait));
    if wait_ns == 0 {
        return;
    }
    let debt = accounts.debt(job_wait.account, cause, culprit);
    add_time(&mut debt.wait_ns, wait_ns);
    // The job is counted only once, by the sample in which its wait ends.
    if wait.end <= schedule.span.end {
        debt.jobs += 1;
    }
}
