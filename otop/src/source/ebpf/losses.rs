//! How many events went unhandled.

use otop_common::maps::Mishaps;

/// Runs that the kernel has skipped so far.
#[derive(Clone, Copy, Default)]
pub struct Skipped {
    /// Of the first program on each event of a job.
    pub first: u64,
    /// Of the last program there, which is the first where there are no spares.
    pub last: u64,
    /// Of the programs on exec, rename and exit.
    pub processes: u64,
}

#[derive(Default)]
pub struct Losses {
    skipped: Skipped,
    no_room: u64,
    unrescued: u64,
}

pub struct Loss {
    pub events: u64,
    /// Most exits are not of GPU clients, and /proc can make up for the rest.
    pub maybe_exits: bool,
}

impl Losses {
    pub fn advance(&mut self, skipped: Skipped, mishaps: Mishaps) -> Loss {
        let before = std::mem::replace(&mut self.skipped, skipped);
        let no_room =
            mishaps.no_room.saturating_sub(std::mem::replace(&mut self.no_room, mishaps.no_room));
        // A rescue may be under way, but an event is lost only if the last program missed it too.
        let outstanding = skipped.first.saturating_sub(mishaps.rescued + self.unrescued);
        let unrescued = outstanding.min(skipped.last.saturating_sub(before.last));
        self.unrescued += unrescued;
        Loss { events: no_room + unrescued, maybe_exits: skipped.processes > before.processes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skipped_run_is_lost_unless_a_spare_made_it() {
        let mut losses = Losses::default();
        let mut tick = |first, last, rescued, no_room| {
            losses
                .advance(Skipped { first, last, processes: 9 }, Mishaps { no_room, rescued })
                .events
        };
        assert_eq!(tick(10, 4, 10, 0), 0, "all were rescued");
        assert_eq!(tick(11, 4, 10, 0), 0, "one is about to be");
        assert_eq!(tick(20, 9, 18, 0), 2);
        assert_eq!(tick(20, 12, 18, 5), 5, "only the full map is new");
    }
}
