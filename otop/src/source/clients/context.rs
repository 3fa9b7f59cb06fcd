//! Facts from the other sources that are needed to read clients. Above all, they decide whether a
//! client's fdinfo is read at a tick.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::drivers::{AMDGPU, Driver};
use crate::sample::{Coverage, DeviceReading, RingUsage, Submitter, Text};
use crate::source::process::{Candidate, Procfs};
use crate::source::sysfs::Sysfs;

/// The state of the other sources at one tick. It has nothing to do with a GPU's compute contexts.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub procfs: &'a Procfs,
    pub sysfs: &'a Sysfs,
    pub now_ns: u64,
    /// Whether the probes watch calls into DRM. If they do, no use of an idle device goes
    /// unnoticed.
    pub calls_are_watched: bool,
    pub timed_engines: &'a TimedEngines,
    /// The rate of each device's cycle counter, where the probes have seen it.
    pub cycles_a_second: &'a HashMap<Text, u64>,
}

impl Context<'_> {
    /// The GPU whose node a descriptor has open, if sysfs lists it.
    pub(super) fn device_of(&self, candidate: &Candidate) -> Option<&DeviceReading> {
        self.sysfs.device_of_node(candidate.node.as_deref()?)
    }

    pub(super) fn elapsed_ns(&self, since_ns: u64) -> u64 {
        self.now_ns.saturating_sub(since_ns)
    }
}

/// The engines whose busy time the probes measure. A client that uses only these engines does not
/// need its fdinfo read at every tick.
///
/// This covers only amdgpu, the one driver where reading fdinfo holds up the client.
#[derive(Default)]
pub struct TimedEngines {
    /// Whether the probes watched amdgpu's jobs in this interval.
    is_amdgpu_watched: bool,
    /// For each device, the engines on which the probes have ever seen a job.
    engines: HashMap<Text, BTreeSet<&'static str>>,
    /// The devices that ran jobs of unknown owners in this interval.
    with_unknown_owners: HashSet<Text>,
}

impl TimedEngines {
    /// Takes in what the probes saw in one interval.
    pub fn update(&mut self, coverage: Coverage, rings: &[RingUsage]) {
        let amdgpu = Driver::named(Some(AMDGPU));
        self.is_amdgpu_watched = amdgpu.is_watched(coverage);
        self.with_unknown_owners.clear();
        for usage in rings {
            let engines = self.engines.entry(usage.device.clone()).or_default();
            if let Some(engine) = amdgpu.engine_of(&usage.ring) {
                engines.insert(engine);
            }
            if matches!(usage.submitter, Submitter::Unknown) {
                self.with_unknown_owners.insert(usage.device.clone());
            }
        }
    }

    /// Whether the probes know the owner of every job that `device` ran in this interval. If they
    /// do not, only fdinfo can say which process used the time.
    pub(super) fn knows_all_owners(&self, device: &Text) -> bool {
        self.is_amdgpu_watched && !self.with_unknown_owners.contains(device)
    }

    pub(super) fn contains(&self, device: &Text, engine: &str) -> bool {
        self.engines.get(device).is_some_and(|engines| engines.contains(engine))
    }
}
