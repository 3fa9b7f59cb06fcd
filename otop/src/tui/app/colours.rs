//! Gives each of the busiest processes a colour, which is the same in every view.
//!
//! A colour belongs to a name and not to a pid, so short-lived processes of one name share a
//! colour. Here a colour is only a number, called a slot. `view::theme` says what each slot looks
//! like.

use std::collections::HashMap;

use crate::model::{Process, Snapshot};
use crate::sample::Text;

/// This many names can have a colour of their own.
const OWN_SLOTS: usize = 7;
/// The last slot is shared by all other processes.
pub const SHARED_SLOT: usize = OWN_SLOTS;
pub const SLOTS: usize = OWN_SLOTS + 1;
/// A name keeps its colour for at least this many ticks after it was last among the busiest.
const KEPT_TICKS: u64 = 60;

#[derive(Clone, Default)]
pub struct ProcessColours {
    /// The name that has each slot, or `None` if the slot has never been used.
    holders: [Option<SlotHolder>; OWN_SLOTS],
}

#[derive(Clone)]
struct SlotHolder {
    name: Text,
    /// The latest tick in which the name was among the busiest.
    last_busy_tick: u64,
}

impl ProcessColours {
    /// Gives a slot to each of the busiest names that has none, as far as slots are free. Returns
    /// the slots that have a new holder.
    pub fn hand_out(&mut self, snapshot: &Snapshot, tick: u64) -> Vec<usize> {
        let mut reassigned = Vec::new();
        for name in names_by_load(snapshot).into_iter().take(OWN_SLOTS) {
            let mut slot = self.slot_of_name(name);
            if slot == SHARED_SLOT {
                let Some(free) = self.free_slot(tick) else { continue };
                slot = free;
                reassigned.push(slot);
            }
            self.holders[slot] = Some(SlotHolder { name: name.clone(), last_busy_tick: tick });
        }
        reassigned
    }

    /// Finds a slot that was never used, or else the one whose holder has been idle longest.
    /// Returns `None` if even that holder was busy within the last `KEPT_TICKS`.
    fn free_slot(&self, tick: u64) -> Option<usize> {
        if let Some(unused) = self.holders.iter().position(Option::is_none) {
            return Some(unused);
        }
        let (slot, idlest) = self.held().min_by_key(|(_, holder)| holder.last_busy_tick)?;
        (idlest.last_busy_tick + KEPT_TICKS < tick).then_some(slot)
    }

    fn held(&self) -> impl Iterator<Item = (usize, &SlotHolder)> {
        let slots = self.holders.iter().enumerate();
        slots.filter_map(|(slot, holder)| Some((slot, holder.as_ref()?)))
    }

    /// Each slot that has a holder, with the holder's name.
    pub fn legend(&self) -> impl Iterator<Item = (usize, &Text)> {
        self.held().map(|(slot, holder)| (slot, &holder.name))
    }

    /// The slot of a name, or the shared slot if the name has none of its own.
    pub fn slot_of_name(&self, name: &str) -> usize {
        match self.held().find(|(_, holder)| *holder.name == *name) {
            Some((slot, _)) => slot,
            None => SHARED_SLOT,
        }
    }

    pub fn slot_of_process(&self, process: &Process) -> usize {
        self.slot_of_name(process.name.as_deref().unwrap_or_default())
    }
}

/// The names of the processes that have any load, the busiest first.
fn names_by_load(snapshot: &Snapshot) -> Vec<&Text> {
    let mut loads: HashMap<&Text, f64> = HashMap::new();
    for process in &snapshot.processes {
        // The kernel and the unattributed load have pid 0, and no colour of their own.
        if process.pid != 0
            && let Some(percent) = process.busy_percent
            && percent > 0.0
            && let Some(name) = &process.name
        {
            *loads.entry(name).or_default() += percent;
        }
    }
    let mut loads: Vec<(&Text, f64)> = loads.into_iter().collect();
    loads.sort_by(|(name, load), (other_name, other_load)| {
        other_load.total_cmp(load).then(name.cmp(other_name))
    });
    loads.into_iter().map(|(name, _)| name).collect()
}
