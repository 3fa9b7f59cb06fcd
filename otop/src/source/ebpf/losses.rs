//! Counts the events that no probe handled.
//!
//! An event is lost if it finds a map full. It is also lost if the kernel skips its program, which
//! happens when the same CPU is already running that program. A *rescue* makes up for a skipped
//! run: a spare program handles the event, or a later probe reconstructs it.
//!
//! The kernel counts the skipped runs, and the probes count the rescues. The difference is the
//! loss. But the two running totals are not read at the same moment, and [`Account`] allows for
//! that.

use std::collections::BTreeMap;

use otop_common::maps::{Mishaps, Relayed};

/// How often the kernel has skipped one probe's programs so far.
#[derive(Clone, Copy, Default)]
pub struct ProbeSkips {
    /// The kind of event under which the probe's rescues are counted. `None` if it has no spares.
    pub relayed: Option<Relayed>,
    /// The skipped runs of the probe's first program.
    pub of_first: u64,
    /// The skipped runs of its last spare. Without spares, this equals `of_first`.
    pub of_last: u64,
}

/// How often the kernel has skipped programs so far, for all probes where that matters.
#[derive(Default)]
pub struct AllSkips {
    /// The probes whose skipped runs count as lost events, by the name of their program.
    pub by_program: BTreeMap<&'static str, ProbeSkips>,
    /// The skipped runs of the programs on exec, rename and exit, added together.
    pub process_events: u64,
}

/// What was lost in one interval.
pub struct Loss {
    pub events: u64,
    /// Whether a process's exit may have been missed. That is not counted in `events`, because most
    /// processes use no GPU, and /proc shows whether the others have exited.
    pub may_include_exits: bool,
}

/// Turns the running totals into each interval's loss. It remembers those of the previous tick.
#[derive(Default)]
pub struct LossCounter {
    /// One for each probe that has been skipped, by the name of its program.
    accounts: BTreeMap<&'static str, Account>,
    skipped_process_events: u64,
    no_room: u64,
}

/// One probe's skipped runs, set against its rescues.
#[derive(Default)]
struct Account {
    at_previous_tick: ProbeSkips,
    /// The skipped runs that earlier ticks have already judged to be lost or not.
    settled: ProbeSkips,
    /// The skipped runs that were reported as lost, and that have not been rescued since.
    written_off: u64,
}

impl LossCounter {
    /// Returns what was lost since the previous call.
    pub fn advance(&mut self, skipped: &AllSkips, mishaps: Mishaps) -> Loss {
        let mut events = mishaps.no_room.saturating_sub(self.no_room);
        self.no_room = mishaps.no_room;
        for (program, &skips) in &skipped.by_program {
            let rescued = match skips.relayed {
                Some(event) => mishaps.rescued[event as usize],
                None => 0,
            };
            events += self.accounts.entry(program).or_default().advance(skips, rescued);
        }
        let may_include_exits = skipped.process_events > self.skipped_process_events;
        self.skipped_process_events = skipped.process_events;
        Loss { events, may_include_exits }
    }
}

impl Account {
    /// Takes the probe's running totals, and returns how many of its events are newly lost.
    fn advance(&mut self, now: ProbeSkips, rescued: u64) -> u64 {
        // `due` has the skipped runs that should have been rescued by now. A queue event is rescued
        // only when its job runs, so it gets one more tick.
        let due = if now.relayed == Some(Relayed::Queue) { self.at_previous_tick } else { now };
        self.at_previous_tick = now;

        // A late rescue takes its run out of `written_off`. Otherwise that run would be subtracted
        // twice below, and would hide a later loss.
        let never_rescued = now.of_first.saturating_sub(rescued);
        self.written_off = self.written_off.min(never_rescued);

        // A rescue may be under way. An event is lost only if the last spare missed it too.
        let unaccounted = due.of_first.saturating_sub(rescued + self.written_off);
        let missed_by_last = due.of_last.saturating_sub(self.settled.of_last);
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
        of_first: u64,
        of_last: u64,
        rescued: u64,
        no_room: u64,
    }

    /// Returns a function that takes a tick of one probe, and returns the events lost in it.
    fn ticks(event: Relayed) -> impl FnMut(Totals) -> u64 {
        let mut losses = LossCounter::default();
        move |Totals { of_first, of_last, rescued, no_room }| {
            let skips = ProbeSkips { relayed: Some(event), of_first, of_last };
            let skipped = AllSkips { by_program: [("probe", skips)].into(), process_events: 9 };
            let mut mishaps = Mishaps { no_room, ..Mishaps::default() };
            mishaps.rescued[event as usize] = rescued;
            losses.advance(&skipped, mishaps).events
        }
    }

    #[test]
    fn a_skipped_run_is_lost_unless_a_spare_made_it() {
        let mut tick = ticks(Relayed::I915Request);
        let lost = tick(Totals { of_first: 10, of_last: 4, rescued: 10, no_room: 0 });
        assert_eq!(lost, 0, "all were rescued");
        let lost = tick(Totals { of_first: 11, of_last: 4, rescued: 10, no_room: 0 });
        assert_eq!(lost, 0, "one is about to be");
        assert_eq!(tick(Totals { of_first: 20, of_last: 9, rescued: 18, no_room: 0 }), 2);
        let lost = tick(Totals { of_first: 20, of_last: 12, rescued: 18, no_room: 5 });
        assert_eq!(lost, 5, "only the full map is new");
    }

    #[test]
    fn a_queue_event_is_lost_only_if_its_job_has_not_run_a_tick_later() {
        let mut tick = ticks(Relayed::Queue);
        assert_eq!(tick(Totals { of_first: 5, of_last: 5, rescued: 3, no_room: 0 }), 0);
        assert_eq!(tick(Totals { of_first: 5, of_last: 5, rescued: 4, no_room: 0 }), 1);
        let lost = tick(Totals { of_first: 5, of_last: 5, rescued: 4, no_room: 0 });
        assert_eq!(lost, 0, "it is reported once");
    }

    #[test]
    fn rescues_that_were_read_after_their_skipped_runs_are_no_loss_later() {
        let mut tick = ticks(Relayed::I915Request);
        assert_eq!(tick(Totals { of_first: 10, of_last: 3, rescued: 12, no_room: 0 }), 0);
        assert_eq!(tick(Totals { of_first: 12, of_last: 5, rescued: 12, no_room: 0 }), 0);
    }

    #[test]
    fn a_rescue_that_comes_too_late_hides_no_later_loss() {
        let mut tick = ticks(Relayed::I915Request);
        assert_eq!(tick(Totals { of_first: 1, of_last: 1, rescued: 0, no_room: 0 }), 1);
        assert_eq!(tick(Totals { of_first: 1, of_last: 1, rescued: 1, no_room: 0 }), 0);
        assert_eq!(tick(Totals { of_first: 2, of_last: 2, rescued: 1, no_room: 0 }), 1);
    }
}
