//! A device's scheduler totals, regrouped from rings and submitters into
//! engines and owners.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Records;
use crate::drivers::{Driver, Hardware, Scheduling};
use crate::sample::{Coverage, JobTotals, ProcessId, RingDoubt, RingUsage, Text};

/// A time is exact while less of it is guessed than a thousandth, or than this for each job.
const TOLERANCE_A_JOB_NS: u64 = 5_000;

#[derive(Default)]
pub struct RingTotals {
    /// Empty unless the rings are in order: only then is their time engine time.
    pub engines: BTreeMap<Text, EngineTotals>,
    pub jobs: BTreeMap<ProcessId, JobTotals>,
    /// By process and engine, the jobs of the rings that give no engine time.
    pub untimed: BTreeMap<(ProcessId, Text), JobTotals>,
    /// How long a process's longest job has been executing.
    pub executing_ns: BTreeMap<ProcessId, u64>,
    /// How long a process's jobs were on a ring while other rings had the hardware.
    pub yielded_ns: BTreeMap<ProcessId, u64>,
}

/// A piece of an engine's hardware, which works beside the other pieces.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Shared(Hardware),
    OfOneRing(Text),
}

#[derive(Default)]
pub struct EngineTotals {
    pub owners: BTreeMap<ProcessId, Share>,
    /// The work of jobs from before the watch began.
    pub unowned: Share,
    pub units: BTreeSet<Unit>,
    /// Several rings were busy at once on one unit, and that time was split among them.
    pub was_split: bool,
    /// The rings that were busy and that share their unit.
    shared_rings: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Share {
    /// Without what it yielded to other rings.
    pub busy_ns: u64,
    guessed_ns: u64,
    pub jobs: JobTotals,
}

impl Share {
    fn add(&mut self, busy_ns: u64, guessed_ns: u64, jobs: &JobTotals) {
        self.busy_ns = self.busy_ns.saturating_add(busy_ns);
        self.guessed_ns = self.guessed_ns.saturating_add(guessed_ns);
        self.jobs.add(jobs);
    }

    pub fn is_guesswork(&self) -> bool {
        let for_its_jobs_ns = self.jobs.finished.saturating_mul(TOLERANCE_A_JOB_NS);
        self.guessed_ns > for_its_jobs_ns.max(self.busy_ns / 1_000)
    }
}

impl EngineTotals {
    pub fn whole(&self) -> Share {
        let mut whole = Share::default();
        for share in self.owners.values().chain([&self.unowned]) {
            whole.busy_ns = whole.busy_ns.saturating_add(share.busy_ns);
            whole.guessed_ns = whole.guessed_ns.saturating_add(share.guessed_ns);
            whole.jobs.finished = whole.jobs.finished.saturating_add(share.jobs.finished);
        }
        whole
    }

    pub fn may_overlap(&self) -> bool {
        self.shared_rings.len() > 1
    }
}

impl RingTotals {
    pub fn new(records: &Records, driver: &Driver, coverage: Coverage) -> Self {
        let doubts = records.ring_doubts.iter();
        let mut doubts: HashMap<_, _> =
            doubts.map(|doubt| ((doubt.submitter, doubt.ring_id), *doubt)).collect();
        let mut totals = Self::default();
        for usage in &records.rings {
            let owner = usage.submitter.account(driver.goes_by_marks(coverage));
            if let Some(owner) = owner {
                totals.jobs.entry(owner).or_default().add(&usage.jobs);
            }
            if driver.scheduling_of(&usage.ring) != Scheduling::InOrder {
                if let Some(key) = owner.zip(driver.engine_of(&usage.ring).map(Text::from)) {
                    totals.untimed.entry(key).or_default().add(&usage.jobs);
                }
            } else if !coverage.untimed {
                let doubt = doubts.remove(&(usage.submitter, usage.ring_id));
                totals.charge(usage, doubt, owner, driver);
            }
        }
        totals
    }

    fn charge(
        &mut self,
        usage: &RingUsage,
        doubt: Option<&RingDoubt>,
        owner: Option<ProcessId>,
        driver: &Driver,
    ) {
        let name = driver.engine_or_ring(&usage.ring);
        let engine = self.engines.entry(name).or_default();
        // The probes go by a ring's name alone, so it is the driver that says whether it shares.
        let mut yielded_ns = 0;
        if let Some(shared) = driver.sharing(&usage.ring) {
            yielded_ns = doubt.map_or(0, |doubt| doubt.yielded_ns.min(usage.busy_ns));
            engine.was_split |= yielded_ns > 0;
            engine.units.insert(Unit::Shared(shared.hardware));
            if usage.busy_ns > 0 {
                engine.shared_rings.insert(usage.ring_id);
            }
        } else {
            engine.units.insert(Unit::OfOneRing(usage.ring.clone()));
        }
        let share = match owner {
            Some(owner) => {
                let longest_ns = self.executing_ns.entry(owner).or_default();
                *longest_ns = usage.ages.executing_ns.max(*longest_ns);
                let total_ns = self.yielded_ns.entry(owner).or_default();
                *total_ns = total_ns.saturating_add(yielded_ns);
                engine.owners.entry(owner).or_default()
            }
            None => &mut engine.unowned,
        };
        let guessed_ns = doubt.map_or(0, |doubt| doubt.guessed_ns);
        share.add(usage.busy_ns - yielded_ns, guessed_ns, &usage.jobs);
    }
}
