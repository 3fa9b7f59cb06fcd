//! Gives each of the busiest programs a colour, which is the same in every view.
//!
//! A colour belongs to a [`Program`] and not to a pid. Here a colour is only a number, called a
//! slot. `view::theme` says what each slot looks like.

use std::collections::{BTreeMap, VecDeque};

use super::history::has_load;
use super::program::Program;
use crate::model::{Process, Snapshot};

/// This many programs can have a colour of their own.
const OWN_SLOTS: usize = 7;
/// The last slot is shared by all other processes.
pub const SHARED_SLOT: usize = OWN_SLOTS;
pub const SLOTS: usize = OWN_SLOTS + 1;
/// A program keeps its colour for at least this many ticks after it was last among the busiest.
const KEPT_TICKS: u64 = 60;
const PIDS_KEPT: usize = 64;

#[derive(Clone, Default)]
pub struct ProcessColours {
    /// The holder of each slot, or `None` if the slot has never been used.
    holders: [Option<SlotHolder>; OWN_SLOTS],
}

#[derive(Clone)]
pub struct SlotHolder {
    pub program: Program,
    pub user: Option<String>,
    /// The pids of its latest busy processes, newest first. Single jobs know no more of their
    /// owner than a pid and a name.
    pids: VecDeque<u32>,
    /// The latest tick in which the program was among the busiest.
    last_busy_tick: u64,
}

/// The processes of one program that have a load in a snapshot.
struct BusyProgram<'a> {
    program: Program,
    processes: Vec<&'a Process>,
    percent: f64,
}

impl ProcessColours {
    /// Gives a slot to each of the busiest programs that has none, as far as slots are free.
    /// Returns the slots that have a new holder.
    pub fn hand_out(&mut self, snapshot: &Snapshot, tick: u64) -> Vec<usize> {
        let mut reassigned = Vec::new();
        for busy in busiest_first(snapshot).into_iter().take(OWN_SLOTS) {
            let mut slot = self.slot_of_program(&busy.program);
            if slot == SHARED_SLOT {
                let Some(free) = self.free_slot(tick) else { continue };
                slot = free;
                self.holders[slot] = None;
                reassigned.push(slot);
            }
            let holder = self.holders[slot].get_or_insert_with(|| SlotHolder {
                program: busy.program,
                user: busy.processes[0].user_or_uid(),
                pids: VecDeque::new(),
                last_busy_tick: tick,
            });
            holder.last_busy_tick = tick;
            for process in busy.processes {
                if !holder.pids.contains(&process.pid) {
                    holder.pids.push_front(process.pid);
                    holder.pids.truncate(PIDS_KEPT);
                }
            }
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

    /// Each slot that has a holder, with that holder.
    pub fn held(&self) -> impl Iterator<Item = (usize, &SlotHolder)> {
        let slots = self.holders.iter().enumerate();
        slots.filter_map(|(slot, holder)| Some((slot, holder.as_ref()?)))
    }

    /// The slot of a program, or the shared slot if it has none of its own.
    pub fn slot_of_program(&self, program: &Program) -> usize {
        let held = self.held().find(|(_, holder)| holder.program == *program);
        held.map_or(SHARED_SLOT, |(slot, _)| slot)
    }

    pub fn slot_of_process(&self, process: &Process) -> usize {
        Program::of(process).map_or(SHARED_SLOT, |program| self.slot_of_program(&program))
    }

    /// The slot of a job's owner. The pid decides if several programs have its name.
    pub fn slot_of_owner(&self, pid: Option<u32>, name: &str) -> usize {
        let mut namesakes: Vec<_> =
            self.held().filter(|(_, holder)| *holder.program.name == *name).collect();
        if namesakes.len() > 1 {
            namesakes.retain(|(_, holder)| pid.is_some_and(|pid| holder.pids.contains(&pid)));
        }
        namesakes.first().map_or(SHARED_SLOT, |&(slot, _)| slot)
    }
}

fn busiest_first(snapshot: &Snapshot) -> Vec<BusyProgram<'_>> {
    let mut by_program: BTreeMap<Program, Vec<&Process>> = BTreeMap::new();
    for process in &snapshot.processes {
        if has_load(process.busy_percent)
            && let Some(program) = Program::of(process)
        {
            by_program.entry(program).or_default().push(process);
        }
    }
    let mut programs = Vec::new();
    for (program, processes) in by_program {
        let percent = processes.iter().filter_map(|process| process.busy_percent).sum();
        programs.push(BusyProgram { program, processes, percent });
    }
    programs.sort_by(|one, other| other.percent.total_cmp(&one.percent));
    programs
}
