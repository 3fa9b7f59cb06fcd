//! What all the sources say of one device in one interval, summed up by process.

use std::collections::{BTreeMap, BTreeSet};

use crate::drivers::{Driver, Scheduling};
use crate::model::clients::ClientTotals;
use crate::model::engines::EngineView;
use crate::model::rings::RingTotals;
use crate::model::{Interval, Records};
use crate::sample::{ContextReading, DeviceReading, ProcessId, State};

/// Everything from which the rows of a device and of its processes are made.
pub struct Activity<'a> {
    pub interval: &'a Interval<'a>,
    /// The device's own reading. It has only the id if neither sysfs nor NVML lists the device.
    pub reading: &'a DeviceReading,
    pub driver: &'static Driver,
    /// What fdinfo says.
    pub clients: &'a ClientTotals,
    /// What the probes say.
    pub rings: &'a RingTotals,
    /// Each engine, with the means to pick between `clients` and `rings` for its time.
    pub engines: Vec<EngineView<'a>>,
    pub job_counter: JobCounter,
    /// The processes that work outside DRM, through NVIDIA's driver or ROCm.
    pub contexts: BTreeMap<ProcessId, &'a ContextReading>,
    /// How long each process's threads waited for i915's requests.
    pub cpu_waits_ns: BTreeMap<ProcessId, u64>,
}

/// What counts a device's jobs.
pub enum JobCounter {
    /// The events of the kernel's scheduler.
    Scheduler,
    /// The driver's own events, as for i915's requests.
    Requests,
    /// How often each process called the driver's submit ioctls. This only estimates its jobs.
    SubmitCalls(BTreeMap<ProcessId, u64>),
    Nothing,
}

impl JobCounter {
    /// Picks the most exact way of counting that was available for the whole interval.
    pub fn choose(
        records: &Records,
        driver: &Driver,
        interval: &Interval,
        uses_scheduler: bool,
    ) -> Self {
        let coverage = interval.coverage;
        let has_scheduler = uses_scheduler && driver.scheduling != Scheduling::Bypassed;
        let has_calls = coverage.calls && interval.length_ns.is_some();
        if has_scheduler && driver.is_watched(coverage) {
            Self::Scheduler
        } else if driver.traces_requests && coverage.requests {
            Self::Requests
        } else if has_calls && !driver.submit_ioctls.is_empty() {
            Self::SubmitCalls(submit_calls(records, driver))
        } else {
            Self::Nothing
        }
    }
}

/// Counts each process's calls of the ioctls that submit work.
fn submit_calls(records: &Records, driver: &Driver) -> BTreeMap<ProcessId, u64> {
    let mut submits = BTreeMap::new();
    for calls in &records.calls {
        for &(ioctl, count) in &calls.counts {
            if driver.submit_ioctls.contains(&ioctl) {
                *submits.entry(calls.process).or_default() += u64::from(count);
            }
        }
    }
    submits
}

/// How long each process waited for i915's requests. Every process with a `Visit` gets an entry,
/// even if it did not wait, so that `Activity::users` finds it.
pub fn cpu_waits_ns(records: &Records) -> BTreeMap<ProcessId, u64> {
    let mut waits_ns: BTreeMap<ProcessId, u64> = BTreeMap::new();
    for visit in &records.visits {
        let total_ns = waits_ns.entry(visit.process).or_default();
        *total_ns = total_ns.saturating_add(visit.cpu_wait_ns);
    }
    waits_ns
}

impl Activity<'_> {
    /// The processes that own a client or a context, or that gave the device work.
    pub fn users(&self) -> BTreeSet<ProcessId> {
        let mut users = BTreeSet::new();
        users.extend(self.clients.owners.keys());
        users.extend(self.contexts.keys());
        users.extend(self.rings.jobs.keys());
        users.extend(self.cpu_waits_ns.keys());
        if let JobCounter::SubmitCalls(submits) = &self.job_counter {
            users.extend(submits.keys());
        }
        users
    }

    /// Whether the process may have a job that no source shows. That is so if the fdinfo of one of
    /// its clients has blocked at every reading, as it does behind a job that hung before otop
    /// began. A suspended device runs no job, so it hides none.
    pub fn may_hide_work(&self, process: ProcessId) -> bool {
        let owner = self.clients.owners.get(&process);
        self.reading.state != State::Suspended
            && owner.is_some_and(|owner| owner.has_never_answered)
    }

    /// Whether the driver's rings execute in order, so that the times of its jobs are engine time.
    ///
    /// If such a driver has untimed jobs all the same, they come from amdgpu's user queues. Those
    /// bypass the scheduler, and fdinfo cannot time them either.
    pub fn executes_in_order(&self) -> bool {
        self.driver.scheduling == Scheduling::InOrder
    }
}
