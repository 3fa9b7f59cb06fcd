//! What the other sources know that decides whether and how a client's fdinfo is read.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::drivers::{AMDGPU, Driver};
use crate::sample::{Coverage, DeviceReading, RingUsage, Submitter, Text};
use crate::source::process::{Candidate, Procfs};
use crate::source::sysfs::Sysfs;

/// The state of the other sources at one tick.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub procfs: &'a Procfs,
    pub sysfs: &'a Sysfs,
    pub now_ns: u64,
    /// The probes watch calls into DRM, so they would have seen any use of an idle device.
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

/// The engines whose time the probes measure, so that fdinfo is not needed for it.
///
/// This covers amdgpu alone, because only there does reading fdinfo hold up the client.
#[derive(Default)]
pub struct TimedEngines {
    is_amdgpu_watched: bool,
    /// The engines of each device whose rings the probes have ever seen at work.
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

    /// Whether the probes know the owner of each of a device's jobs in this interval. If they do
    /// not, only fdinfo can say whose time it was.
    pub(super) fn knows_all_owners(&self, device: &Text) -> bool {
        self.is_amdgpu_watched && !self.with_unknown_owners.contains(device)
    }

    pub(super) fn contains(&self, device: &Text, engine: &str) -> bool {
        self.engines.get(device).is_some_and(|engines| engines.contains(engine))
    }
}
