//! Counting the events that no probe handled.
//!
//! An event is lost if it finds a map full, or if the kernel skips its program and nothing makes
//! up for that. Making up for a skipped run is called a rescue. The counts of skipped runs and of
//! rescues are running totals, and are not read at the same moment.

use std::collections::BTreeMap;

use otop_common::maps::{Mishaps, Relayed};

/// The runs of one probe's programs that the kernel has skipped so far.
#[derive(Clone, Copy, Default)]
pub struct Misses {
    /// The event under which its rescues are counted, if it can have any.
    pub relayed: Option<Relayed>,
    /// The runs of its own program.
    pub by_first: u64,
    /// The runs of its last spare. Without spares, this is `by_first` again.
    pub by_last: u64,
}

/// The runs that the kernel has skipped so far.
#[derive(Default)]
pub struct Skipped {
    /// For the probes whose every event counts.
    pub by_program: BTreeMap<&'static str, Misses>,
    /// The sum for the programs on exec, rename and exit.
    pub process_events: u64,
}

/// What was lost in one interval.
pub struct Loss {
    pub events: u64,
    /// A process's exit may have been missed. That is not counted in `events`, because most exits
    /// are not of GPU clients, and /proc can make up for the rest.
    pub may_include_exits: bool,
}

/// Remembers the totals of the previous tick.
#[derive(Default)]
pub struct Losses {
    /// By program.
    accounts: BTreeMap<&'static str, Account>,
    skipped_process_events: u64,
    no_room: u64,
}

/// One probe's skipped runs, set against its rescues.
#[derive(Default)]
struct Account {
    at_previous_tick: Misses,
    /// The totals up to which losses have been reported.
    settled: Misses,
    /// The skipped runs that were reported as lost, and that have not been rescued since.
    written_off: u64,
}

impl Losses {
    /// Returns what was lost since the previous call.
    pub fn advance(&mut self, skipped: &Skipped, mishaps: Mishaps) -> Loss {
        let mut events = mishaps.no_room.saturating_sub(self.no_room);
        self.no_room = mishaps.no_room;
        for (program, &misses) in &skipped.by_program {
            let rescued = match misses.relayed {
                Some(event) => mishaps.rescued[event as usize],
                None => 0,
            };
            events += self.accounts.entry(program).or_default().advance(misses, rescued);
        }
        let may_include_exits = skipped.process_events > self.skipped_process_events;
        self.skipped_process_events = skipped.process_events;
        Loss { events, may_include_exits }
    }
}

impl Account {
    /// Returns how many more events are lost.
    fn advance(&mut self, now: Misses, rescued: u64) -> u64 {
        // A queue event is rescued when its job runs, so it gets one more tick for that.
        let due = if now.relayed == Some(Relayed::Queue) { self.at_previous_tick } else { now };
        self.at_previous_tick = now;

        // A run that is rescued after it was written off must not hide a later loss.
        let never_rescued = now.by_first.saturating_sub(rescued);
        self.written_off = self.written_off.min(never_rescued);

        // A rescue may be under way. An event is lost only if the last spare missed it too.
        let unaccounted = due.by_first.saturating_sub(rescued + self.written_off);
        let missed_by_last = due.by_last.saturating_sub(self.settled.by_last);
        let lost = unaccounted.min(missed_by_last);

        self.settled = due;
        self.written_off += lost;
        lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The running totals at one tick.
    struct Totals {
        by_first: u64,
        by_last: u64,
        rescued: u64,
        no_room: u64,
    }

    /// Returns a function that takes a tick of one probe, and returns the events lost in it.
    fn ticks(event: Relayed) -> impl FnMut(Totals) -> u64 {
        let mut losses = Losses::default();
        move |Totals { by_first, by_last, rescued, no_room }| {
            let misses = Misses { relayed: Some(event), by_first, by_last };
            let skipped = Skipped { by_program: [("probe", misses)].into(), process_events: 9 };
            let mut mishaps = Mishaps { no_room, ..Mishaps::default() };
            mishaps.rescued[event as usize] = rescued;
            losses.advance(&skipped, mishaps).events
        }
    }

    #[test]
    fn a_skipped_run_is_lost_unless_a_spare_made_it() {
        let mut tick = ticks(Relayed::I915Request);
        let lost = tick(Totals { by_first: 10, by_last: 4, rescued: 10, no_room: 0 });
        assert_eq!(lost, 0, "all were rescued");
        let lost = tick(Totals { by_first: 11, by_last: 4, rescued: 10, no_room: 0 });
        assert_eq!(lost, 0, "one is about to be");
        assert_eq!(tick(Totals { by_first: 20, by_last: 9, rescued: 18, no_room: 0 }), 2);
        let lost = tick(Totals { by_first: 20, by_last: 12, rescued: 18, no_room: 5 });
        assert_eq!(lost, 5, "only the full map is new");
    }

    #[test]
    fn a_queue_event_is_lost_only_if_its_job_has_not_run_a_tick_later() {
        let mut tick = ticks(Relayed::Queue);
        assert_eq!(tick(Totals { by_first: 5, by_last: 5, rescued: 3, no_room: 0 }), 0);
        assert_eq!(tick(Totals { by_first: 5, by_last: 5, rescued: 4, no_room: 0 }), 1);
        let lost = tick(Totals { by_first: 5, by_last: 5, rescued: 4, no_room: 0 });
        assert_eq!(lost, 0, "it is reported once");
    }

    #[test]
    fn rescues_that_were_read_after_their_skipped_runs_are_no_loss_later() {
        let mut tick = ticks(Relayed::I915Request);
        assert_eq!(tick(Totals { by_first: 10, by_last: 3, rescued: 12, no_room: 0 }), 0);
        assert_eq!(tick(Totals { by_first: 12, by_last: 5, rescued: 12, no_room: 0 }), 0);
    }

    #[test]
    fn a_rescue_that_comes_too_late_hides_no_later_loss() {
        let mut tick = ticks(Relayed::I915Request);
        assert_eq!(tick(Totals { by_first: 1, by_last: 1, rescued: 0, no_room: 0 }), 1);
        assert_eq!(tick(Totals { by_first: 1, by_last: 1, rescued: 1, no_room: 0 }), 0);
        assert_eq!(tick(Totals { by_first: 2, by_last: 2, rescued: 1, no_room: 0 }), 1);
    }
}
