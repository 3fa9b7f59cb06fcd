//! How many events went unhandled.

use std::collections::BTreeMap;

use otop_common::maps::{Mishaps, Relayed};

/// The runs of one probe that the kernel has skipped so far.
#[derive(Clone, Copy, Default)]
pub struct Misses {
    /// The event's place among those whose programs can have spares.
    pub relayed: Option<Relayed>,
    pub first: u64,
    /// Of its last program, which is the first where there are no spares.
    pub last: u64,
}

#[derive(Default)]
pub struct Skipped {
    /// By program, for the probes whose every event counts.
    pub exact: BTreeMap<&'static str, Misses>,
    /// Of the programs on exec, rename and exit.
    pub processes: u64,
}

#[derive(Default)]
pub struct Losses {
    accounts: BTreeMap<&'static str, Account>,
    skipped_processes: u64,
    no_room: u64,
}

#[derive(Default)]
struct Account {
    /// As of the previous tick.
    read: Misses,
    /// How far the losses have been worked out.
    judged: Misses,
    /// Skipped runs that were reported as lost, and that have not been rescued since.
    written_off: u64,
}

pub struct Loss {
    pub events: u64,
    /// Most exits are not of GPU clients, and /proc can make up for the rest.
    pub maybe_exits: bool,
}

impl Losses {
    pub fn advance(&mut self, skipped: &Skipped, mishaps: Mishaps) -> Loss {
        let mut events = mishaps.no_room.saturating_sub(self.no_room);
        self.no_room = mishaps.no_room;
        for (program, &misses) in &skipped.exact {
            let rescued = misses.relayed.map_or(0, |event| mishaps.rescued[event as usize]);
            events += self.accounts.entry(program).or_default().advance(misses, rescued);
        }
        let maybe_exits = skipped.processes > self.skipped_processes;
        self.skipped_processes = skipped.processes;
        Loss { events, maybe_exits }
    }
}

impl Account {
    /// Returns how many more events are lost.
    fn advance(&mut self, now: Misses, rescued: u64) -> u64 {
        // A queue event is made up for when its job runs, so it gets one more tick for that.
        let due = if now.relayed == Some(Relayed::Queue) { self.read } else { now };
        self.read = now;
        self.written_off = self.written_off.min(now.first.saturating_sub(rescued));
        let outstanding = due.first.saturating_sub(rescued + self.written_off);
        // A rescue may be under way, but an event is lost only if the last program missed it too.
        let lost = outstanding.min(due.last.saturating_sub(self.judged.last));
        self.judged = due;
        self.written_off += lost;
        lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes the runs skipped by the first and the last program, the rescues, and the full maps.
    fn ticks(event: Relayed) -> impl FnMut(u64, u64, u64, u64) -> u64 {
        let mut losses = Losses::default();
        move |first, last, rescued, no_room| {
            let exact = [("probe", Misses { relayed: Some(event), first, last })].into();
            let mut mishaps = Mishaps { no_room, ..Mishaps::default() };
            mishaps.rescued[event as usize] = rescued;
            losses.advance(&Skipped { exact, processes: 9 }, mishaps).events
        }
    }

    #[test]
    fn a_skipped_run_is_lost_unless_a_spare_made_it() {
        let mut tick = ticks(Relayed::I915Request);
        assert_eq!(tick(10, 4, 10, 0), 0, "all were rescued");
        assert_eq!(tick(11, 4, 10, 0), 0, "one is about to be");
        assert_eq!(tick(20, 9, 18, 0), 2);
        assert_eq!(tick(20, 12, 18, 5), 5, "only the full map is new");
    }

    #[test]
    fn a_queue_event_is_lost_only_if_its_job_has_not_run_a_tick_later() {
        let mut tick = ticks(Relayed::Queue);
        assert_eq!(tick(5, 5, 3, 0), 0);
        assert_eq!(tick(5, 5, 4, 0), 1);
        assert_eq!(tick(5, 5, 4, 0), 0, "it is reported once");
    }

    #[test]
    fn rescues_that_were_read_after_their_skipped_runs_are_no_loss_later() {
        let mut tick = ticks(Relayed::I915Request);
        assert_eq!([tick(10, 3, 12, 0), tick(12, 5, 12, 0)], [0, 0]);
    }

    #[test]
    fn a_rescue_that_comes_too_late_hides_no_later_loss() {
        let mut tick = ticks(Relayed::I915Request);
        assert_eq!(tick(1, 1, 0, 0), 1);
        assert_eq!(tick(1, 1, 1, 0), 0);
        assert_eq!(tick(2, 2, 1, 0), 1);
    }
}
