//! What can be said of a device even without its jobs: who used it, what throttled it,
//! and whose memory is left on it.

mod blind_spots;
mod leftovers;

use std::collections::BTreeMap;

use blind_spots::Visibility;
use leftovers::LeftoverMemory;

use super::parties::{Parties, PartyId};
use super::spans::length;
use super::{DeviceUse, Leftover, Question, Throttled, User};
use crate::model::timeline::ResolvedTimeline;
use crate::model::{Device, Snapshot};
use crate::sample::{Text, Throttle};

/// The load by which a user is sorted if its real load is not known. Real loads are rounded to
/// tenths, so this puts the user after the busy ones and before the idle ones.
const UNKNOWN_LOAD_RANK: f64 = 0.01;

#[derive(Default)]
pub struct Devices {
    /// It has only the devices that were asked about.
    totals: BTreeMap<Text, DeviceTotals>,
    /// Every device as it was first seen.
    pub all: Vec<Device>,
    /// The leftovers in the latest sample only, since earlier ones may have been freed.
    leftovers: Vec<LeftoverMemory>,
}

#[derive(Default)]
struct DeviceTotals {
    index: u32,
    driver: Option<Text>,
    name: Option<Text>,
    visibility: Visibility,
    watched_ns: f64,
    /// The sum of its load in percent times each interval's nanoseconds, for a weighted mean.
    load_sum: f64,
    /// For how long its load was known.
    load_known_ns: f64,
    users: BTreeMap<PartyId, UserTotals>,
    throttled_ns: BTreeMap<Throttle, f64>,
}

/// One process's use of one device. Here a "user" is a process, not a user account.
#[derive(Default)]
struct UserTotals {
    /// A sum like that in `DeviceTotals`. It is `None` if the load was never known.
    load_sum: Option<f64>,
    /// Whether its load was unknown at some time while it lived.
    has_unknown_load: bool,
    peak_memory_bytes: Option<u64>,
}

impl Devices {
    pub fn add(
        &mut self,
        timeline: &ResolvedTimeline,
        snapshot: &Snapshot,
        parties: &mut Parties,
        question: &Question,
    ) {
        for device in &snapshot.devices {
            if self.all.iter().all(|known| known.id != device.id) {
                self.all.push(device.clone());
            }
        }
        let part = question.part_of(&timeline.span());
        if part.is_empty() {
            return;
        }
        let length_ns = length(&part) as f64;

        let wanted: Vec<&Device> =
            snapshot.devices.iter().filter(|device| question.filter.shows(device)).collect();
        for device in &wanted {
            let totals = self.totals.entry(device.id.clone()).or_default();
            totals.add(device, length_ns);
            totals.visibility.add(device, timeline, question);
        }

        self.leftovers.clear();
        for process in &snapshot.processes {
            let Some(totals) = self.totals.get_mut(&process.device) else { continue };
            let party = parties.of_process(Some(process.id));
            let user = totals.users.entry(party).or_default();
            user.add(&UserTotals {
                load_sum: process.busy_percent.map(|percent| percent * length_ns),
                has_unknown_load: process.busy_percent.is_none() && !process.exited,
                peak_memory_bytes: process.memory_bytes,
            });
            // A fork that uses the GPU may need the memory, so only an idle one counts.
            if !user.has_worked() {
                self.leftovers.extend(LeftoverMemory::of_idle_process(process, party));
            }
        }
        for context in &timeline.sample().contexts {
            if wanted.iter().any(|device| device.id == context.device) {
                self.leftovers.extend(LeftoverMemory::of_context(context, parties));
            }
        }
    }

    pub fn leftovers(&self, parties: &Parties) -> Vec<Leftover> {
        self.leftovers.iter().map(|memory| memory.describe(parties)).collect()
    }

    pub fn finish(self, parties: &Parties) -> Vec<DeviceUse> {
        self.totals.into_iter().map(|(id, totals)| totals.finish(id, parties)).collect()
    }
}

impl DeviceTotals {
    fn add(&mut self, device: &Device, length_ns: f64) {
        self.index = device.index;
        self.driver = device.driver.clone();
        self.name = device.name.clone();
        self.watched_ns += length_ns;
        if let Some(percent) = device.busy_percent {
            self.load_sum += percent * length_ns;
            self.load_known_ns += length_ns;
        }
        for &reason in device.sensors.throttle_reasons.iter().flatten() {
            *self.throttled_ns.entry(reason).or_default() += length_ns;
        }
    }

    fn finish(self, id: Text, parties: &Parties) -> DeviceUse {
        let busy_percent = if self.load_known_ns > 0.0 {
            Some(round_percent(self.load_sum / self.load_known_ns))
        } else {
            None
        };
        let mut throttled = Vec::new();
        for (&reason, &throttled_ns) in &self.throttled_ns {
            let percent = round_percent(100.0 * throttled_ns / self.watched_ns);
            throttled.push(Throttled { reason, percent });
        }
        DeviceUse {
            index: self.index,
            id,
            busy_percent,
            blind_spot: self.visibility.blind_spot(),
            users: self.users_by_load(parties),
            throttled,
            driver: self.driver,
            name: self.name,
        }
    }

    /// All users, with the members of a family as one. The busiest comes first.
    fn users_by_load(&self, parties: &Parties) -> Vec<User> {
        let mut merged: BTreeMap<PartyId, UserTotals> = BTreeMap::new();
        for (&party, totals) in &self.users {
            merged.entry(parties.current(party)).or_default().add(totals);
        }

        let mut users = Vec::new();
        for (id, totals) in merged {
            let Some(party) = parties.describe(id) else { continue };
            users.push(User {
                party,
                busy_percent: totals.load_sum.map(|sum| round_percent(sum / self.watched_ns)),
                memory_bytes: totals.peak_memory_bytes,
                wanted: parties.is_wanted(id),
                was_idle: totals.load_sum == Some(0.0) && !totals.has_unknown_load,
            });
        }
        let rank = |user: &User| user.busy_percent.unwrap_or(UNKNOWN_LOAD_RANK);
        users.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        users
    }
}

impl UserTotals {
    fn add(&mut self, more: &Self) {
        if let Some(load_sum) = more.load_sum {
            *self.load_sum.get_or_insert(0.0) += load_sum;
        }
        self.has_unknown_load |= more.has_unknown_load;
        if let Some(bytes) = more.peak_memory_bytes {
            self.peak_memory_bytes = Some(bytes.max(self.peak_memory_bytes.unwrap_or(0)));
        }
    }

    fn has_worked(&self) -> bool {
        self.load_sum.is_some_and(|sum| sum > 0.0)
    }
}

/// Rounds to tenths, and to no more than 100.
fn round_percent(percent: f64) -> f64 {
    (percent.min(100.0) * 10.0).round() / 10.0
}
