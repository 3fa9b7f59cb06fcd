//! Finding new clients when the kernel cannot report them.

use std::collections::HashMap;

/// Programs open the GPU soon after they start, so look at them this many times.
const LOOKS_AT_A_NEW_PID: u32 = 4;
/// Every other process has its turn once in this many ticks.
const TICKS_PER_RESCAN: u32 = 16;

/// Chooses the few processes whose descriptors are worth a look at each tick.
#[derive(Default)]
pub struct Polling {
    ticks_seen: HashMap<u32, u32>,
    tick: u32,
}

pub struct Visit {
    pub pid: u32,
    /// It started since the previous tick.
    pub newborn: bool,
}

impl Polling {
    /// The first call chooses every process, as does `all`.
    pub fn choose(&mut self, pids: &[u32], all: bool) -> Vec<Visit> {
        let first = self.ticks_seen.is_empty();
        self.tick = (self.tick + 1) % TICKS_PER_RESCAN;
        let age = |pid| match self.ticks_seen.get(pid) {
            Some(ticks) => (ticks + 1).min(LOOKS_AT_A_NEW_PID),
            None if first => LOOKS_AT_A_NEW_PID,
            None => 0,
        };
        self.ticks_seen = pids.iter().map(|pid| (*pid, age(pid))).collect();
        let visit = |&pid: &u32| {
            let age = self.ticks_seen[&pid];
            let its_turn = pid % TICKS_PER_RESCAN == self.tick;
            let due = first || all || its_turn || age < LOOKS_AT_A_NEW_PID;
            due.then_some(Visit { pid, newborn: age == 0 })
        };
        pids.iter().filter_map(visit).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_processes_share_one_slow_rescan_and_new_ones_come_first() {
        let mut polling = Polling::default();
        let mut pids: Vec<u32> = (1..=160).collect();
        assert_eq!(polling.choose(&pids, false).len(), 160);

        let mut visited = Vec::new();
        for _ in 0..16 {
            let visits = polling.choose(&pids, false);
            assert_eq!(visits.len(), 10);
            visited.extend(visits.iter().map(|visit| visit.pid));
        }
        visited.sort();
        assert_eq!(visited, pids);

        pids.push(1_000);
        let mut look =
            || polling.choose(&pids, false).pop().map(|visit| (visit.pid, visit.newborn));
        assert_eq!([look(), look()], [Some((1_000, true)), Some((1_000, false))]);
    }
}
