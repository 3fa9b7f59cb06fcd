//! Facts from the other sources that are needed to read clients. Above all, they decide whether a
//! client's fdinfo is read at a tick.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::drivers::{AMDGPU, Driver};
use crate::sample::{Coverage, DeviceReading, RingUsage, Submitter, Text};
use crate::source::process::{Candidate, Procfs};
use crate::source::sysfs::Sysfs;

/// The state of the other sources at one tick.
#[derive(Clone, Copy)]
pub struct OtherSources<'a> {
    pub procfs: &'a Procfs,
    pub sysfs: &'a Sysfs,
    pub now_ns: u64,
    /// Whether the probes watch calls into DRM. If they do, they notice when a client of a dozing
    /// device starts to work, so its last reading stays valid while its fdinfo is not read.
    pub calls_are_watched: bool,
    pub timed_engines: &'a TimedEngines,
    /// How fast each device's cycle counter runs, where the probes have seen it.
    pub cycles_a_second: &'a HashMap<Text, u64>,
}

impl OtherSources<'_> {
    /// The GPU that a descriptor's device file, such as `renderD128`, leads to.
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
/// Only amdgpu's clients are spared in this way, because only there does reading fdinfo hold up the
/// client (see [`Driver::fdinfo_holds_up_submissions`]). So every ring is read as one of amdgpu's.
/// The entries that this makes for other drivers' devices have no effect.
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
