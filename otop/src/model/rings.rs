//! A device's scheduler totals, regrouped from rings and submitters into
//! engines and owners.

use std::collections::{BTreeMap, BTreeSet};

use crate::drivers::{Driver, Scheduling};
use crate::sample::{Coverage, JobTotals, ProcessId, RingUsage, Text};

#[derive(Default)]
pub struct RingTotals {
    /// Empty unless the rings are in order: only then is their time engine time.
    pub engines: BTreeMap<Text, EngineTotals>,
    pub jobs: BTreeMap<ProcessId, JobTotals>,
    /// By process and engine, the jobs of the rings that give no engine time.
    pub untimed: BTreeMap<(ProcessId, Text), JobTotals>,
    /// How long a process's longest job has been executing.
    pub executing_ns: BTreeMap<ProcessId, u64>,
}

#[derive(Default)]
pub struct EngineTotals {
    pub owners: BTreeMap<ProcessId, Share>,
    pub unowned_ns: u64,
    /// The busy rings that take turns on one piece of hardware.
    shared_rings: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Share {
    pub busy_ns: u64,
    pub jobs: JobTotals,
}

impl EngineTotals {
    pub fn busy_ns(&self) -> u64 {
        self.owners.values().map(|share| share.busy_ns).fold(self.unowned_ns, u64::saturating_add)
    }

    /// A job's time may then include time that it stood preempted.
    pub fn may_overlap(&self) -> bool {
        self.shared_rings.len() > 1
    }
}

impl RingTotals {
    pub fn new(rings: &[&RingUsage], driver: &Driver, coverage: Coverage) -> Self {
        let mut totals = Self::default();
        for usage in rings {
            let owner = usage.submitter.account(driver.marks_jobs && coverage.marks);
            if let Some(owner) = owner {
                totals.jobs.entry(owner).or_default().add(&usage.jobs);
            }
            if driver.scheduling_of(&usage.ring) != Scheduling::InOrder {
                let key = owner.zip(driver.engine_of(&usage.ring).map(Text::from));
                key.into_iter()
                    .for_each(|key| totals.untimed.entry(key).or_default().add(&usage.jobs));
            } else if !coverage.untimed {
                totals.charge(usage, owner, driver);
            }
        }
        totals
    }

    fn charge(&mut self, usage: &RingUsage, owner: Option<ProcessId>, driver: &Driver) {
        let name = driver.engine_of(&usage.ring).map_or_else(|| usage.ring.clone(), Text::from);
        let engine = self.engines.entry(name).or_default();
        if usage.busy_ns > 0 && driver.shares_hardware(&usage.ring) {
            engine.shared_rings.insert(usage.ring_id);
        }
        let busy_ns = match owner {
            Some(owner) => {
                let longest_ns = self.executing_ns.entry(owner).or_default();
                *longest_ns = usage.ages.executing_ns.max(*longest_ns);
                let share = engine.owners.entry(owner).or_default();
                share.jobs.add(&usage.jobs);
                &mut share.busy_ns
            }
            None => &mut engine.unowned_ns,
        };
        *busy_ns = busy_ns.saturating_add(usage.busy_ns);
    }
}
