//! Chooses among the free GPUs, for `otop busy --pick`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::trouble::Trouble;
use super::vacancy::{Needs, Obstacle};
use super::{Device, Filter, Snapshot, Visible};
use crate::drivers::NVIDIA;
use crate::sample::{EventKind, Text};

/// After these Xids a GPU needs a reset: uncorrected or uncontained memory errors, a failed
/// remapping, a broken NVLink, a fall off the bus, and firmware that has stopped.
const FATAL_XIDS: [u64; 7] = [48, 64, 74, 79, 95, 119, 120];
/// Idle GPUs of one kind differ by a few MiB, which should not decide.
const MEMORY_STEP_BYTES: u64 = 1 << 30;

/// A GPU that a job could run on, if nothing is in the way.
pub struct Candidate<'a> {
    pub device: &'a Device,
    /// What `CUDA_VISIBLE_DEVICES` calls it.
    pub name: String,
    pub obstacle: Option<Obstacle>,
}

/// Follows the GPUs from one snapshot to the next.
pub struct Picker {
    needs: Needs,
    filter: Filter,
    /// The variables that the job will inherit.
    environment: Visible,
    /// A GPU must have been free for this long.
    least_free_ns: u64,
    free_ns: BTreeMap<Text, u64>,
    /// The GPUs that have had a fatal Xid.
    broken: BTreeSet<Text>,
}

impl Picker {
    pub fn new(needs: Needs, filter: Filter, environment: Visible, least_free_ns: u64) -> Self {
        Self {
            needs,
            filter,
            environment,
            least_free_ns,
            free_ns: BTreeMap::new(),
            broken: BTreeSet::new(),
        }
    }

    /// Takes the next snapshot, which must not have been filtered. The best GPU comes first.
    pub fn update<'a>(&mut self, snapshot: &'a Snapshot) -> Vec<Candidate<'a>> {
        for event in &snapshot.events {
            if let EventKind::Xid { code: Some(code), .. } = event.kind
                && FATAL_XIDS.contains(&code)
            {
                self.broken.insert(event.device.clone());
            }
        }
        let earlier_free_ns = std::mem::take(&mut self.free_ns);
        let mut candidates = Vec::new();
        for device in self.of_one_vendor(snapshot) {
            let Some(name) = self.name_of(device) else { continue };
            let mut obstacle = self.needs.obstacle(device, snapshot);
            if obstacle.is_none() && self.broken.contains(&device.id) {
                obstacle = Some(Obstacle::Failure(Trouble::NeedsReset));
            }
            if obstacle.is_none() {
                let free_ns = earlier_free_ns.get(&device.id).unwrap_or(&0) + snapshot.interval_ns;
                self.free_ns.insert(device.id.clone(), free_ns);
                if free_ns < self.least_free_ns {
                    obstacle = Some(Obstacle::NotForLongEnough);
                }
            }
            candidates.push(Candidate { device, name, obstacle });
        }
        candidates.sort_by_key(|candidate| rank(candidate.device, snapshot));
        candidates
    }

    /// One job runs on one vendor's GPUs. Those beside NVIDIA's or ROCm's are usually just for
    /// a screen.
    fn of_one_vendor<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Device> {
        let mut devices = snapshot.devices_by_index();
        devices.retain(|device| self.filter.shows(device));
        if devices.iter().any(|device| is_nvidias(device)) {
            devices.retain(|device| is_nvidias(device));
        } else if devices.iter().any(|device| runs_rocm(device)) {
            devices.retain(|device| runs_rocm(device));
        }
        // The GPU in a CPU has no users while all of them wait for a card.
        if devices.iter().any(|device| !device.integrated) {
            devices.retain(|device| !device.integrated);
        }
        devices
    }

    /// CUDA may count in another order than nvidia-smi, so only a UUID is safe. Returns `None` for a
    /// GPU that ROCm would hide from the job.
    fn name_of(&self, device: &Device) -> Option<String> {
        if runs_rocm(device) {
            return Some(self.environment.number_in_hip(device)?.to_string());
        }
        match &device.sensors.uuid {
            Some(uuid) => Some(uuid.to_string()),
            None => Some(device.index.to_string()),
        }
    }
}

/// Lower is better. Among equals, the order of the indexes stays.
fn rank(device: &Device, snapshot: &Snapshot) -> impl Ord + use<> {
    let has_trouble = !device.troubles().is_empty();
    let is_shared =
        snapshot.processes.iter().any(|process| process.device == device.id && process.computes());
    let free_steps =
        device.memory_free_bytes().map(|bytes| (bytes + MEMORY_STEP_BYTES / 2) / MEMORY_STEP_BYTES);
    let load = device.busy_percent.unwrap_or(0.0).round() as u64;
    (has_trouble, is_shared, Reverse(free_steps), load)
}

fn is_nvidias(device: &Device) -> bool {
    device.driver.as_deref() == Some(NVIDIA)
}

fn runs_rocm(device: &Device) -> bool {
    !device.rocm_indexes.is_empty()
}
