//! Removing the entries that are finished with from the kernel's maps, so that they do not fill up.

use std::collections::HashSet;

use otop_common::maps::{MAX_USAGES, ProcessKey, UsageKey};

use super::is_filled_in;
use super::maps::{MapContents, Maps};
use super::roster::Roster;
use super::usage_deltas::{UsageChange, UsageDeltas};

/// With more usages than this, those of living processes are removed too.
const CROWDED_ABOVE: usize = MAX_USAGES as usize / 2;

/// What one tick has found out, which decides what may go.
pub struct Cleanup<'a> {
    pub contents: &'a MapContents,
    pub roster: &'a Roster,
    pub changes: &'a [UsageChange],
    /// The processes that have closed a client whose last totals are still to come.
    pub awaited: &'a [ProcessKey],
}

impl Cleanup<'_> {
    pub fn run(&self, maps: &Maps, deltas: &mut UsageDeltas) {
        let kept_usages = self.remove_usages(maps, deltas);
        self.remove_processes(maps, &kept_usages);
        self.remove_rings(maps, &kept_usages);
    }

    /// The jobs of a process run on after it exits, so its usage stays until it has been quiet
    /// for a whole interval. Returns the usages that stay.
    fn remove_usages(&self, maps: &Maps, deltas: &mut UsageDeltas) -> Vec<UsageKey> {
        let active: HashSet<UsageKey> = self.changes.iter().map(|change| change.key).collect();
        let is_crowded = self.contents.usages.len() > CROWDED_ABOVE;
        let mut kept = Vec::new();
        for (key, usage) in &self.contents.usages {
            let has_no_owner =
                key.process == ProcessKey::UNKNOWN || self.roster.has_exited(&key.process);
            let is_quiet = !active.contains(key) && is_filled_in(&usage.device);
            if is_quiet && (has_no_owner || is_crowded) {
                maps.usages.remove(&key.digest());
                deltas.forget(key);
            } else {
                kept.push(*key);
            }
        }
        kept
    }

    /// A process that has exited stays for as long as anything else refers to it.
    fn remove_processes(&self, maps: &Maps, kept_usages: &[UsageKey]) {
        let mut needed: HashSet<ProcessKey> = kept_usages.iter().map(|key| key.process).collect();
        needed.extend(self.contents.files.iter().map(|(key, _)| key.process));
        needed.extend(self.awaited);
        for (key, _) in &self.contents.processes {
            if self.roster.has_exited(key) && !needed.contains(key) {
                maps.processes.remove(key);
            }
        }
    }

    fn remove_rings(&self, maps: &Maps, kept_usages: &[UsageKey]) {
        let needed: HashSet<u64> = kept_usages.iter().map(|key| key.ring).collect();
        for (address, ring) in &self.contents.rings {
            // A ring that shares hardware always stays. If it became busy just as it was removed,
            // that hardware would count it as busy for ever.
            let shares_hardware = ring.hardware != 0;
            if !needed.contains(address) && !shares_hardware {
                maps.rings.remove(address);
            }
        }
    }
}
