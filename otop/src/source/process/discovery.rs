//! Chooses the processes in which to look for new clients, when the probes cannot report those.
//!
//! Looking at the descriptors of every process at every tick would cost too much, so each tick
//! looks at the new processes and at a small share of the others.

use std::collections::HashMap;

/// A new process is chosen at this many ticks in a row, because programs usually open the GPU soon
/// after they start.
const LOOKS_AT_A_NEW_PID: u32 = 4;
/// Each older process is chosen once in this many ticks.
const TICKS_PER_RESCAN: u32 = 16;

/// Chooses the few processes whose descriptors are worth a look at each tick.
#[derive(Default)]
pub struct Polling {
    /// How many ticks ago each pid appeared, counted up to [`LOOKS_AT_A_NEW_PID`].
    ages: HashMap<u32, u32>,
    /// At this tick, an older process is chosen if `pid % TICKS_PER_RESCAN` equals this.
    turn: u32,
}

/// A process that is due for a look.
pub struct PolledProcess {
    pub pid: u32,
    /// The process started since the previous tick.
    pub newborn: bool,
}

impl Polling {
    /// Takes every pid that exists at this tick, and returns those that are due. All of them are
    /// due at the first call, and whenever `choose_all` is set.
    pub fn choose(&mut self, pids: &[u32], choose_all: bool) -> Vec<PolledProcess> {
        let is_first_call = self.ages.is_empty();
        self.turn = (self.turn + 1) % TICKS_PER_RESCAN;

        let mut ages = HashMap::with_capacity(pids.len());
        let mut chosen = Vec::new();
        for &pid in pids {
            let age = match self.ages.get(&pid) {
                Some(age) => (age + 1).min(LOOKS_AT_A_NEW_PID),
                // The processes that were there before otop count as old.
                None if is_first_call => LOOKS_AT_A_NEW_PID,
                None => 0,
            };
            ages.insert(pid, age);

            let is_young = age < LOOKS_AT_A_NEW_PID;
            let has_its_turn = pid % TICKS_PER_RESCAN == self.turn;
            if is_first_call || choose_all || is_young || has_its_turn {
                chosen.push(PolledProcess { pid, newborn: age == 0 });
            }
        }
        self.ages = ages;
        chosen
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

        let mut rescanned = Vec::new();
        for _ in 0..16 {
            let chosen = polling.choose(&pids, false);
            assert_eq!(chosen.len(), 10);
            rescanned.extend(chosen.iter().map(|process| process.pid));
        }
        rescanned.sort();
        assert_eq!(rescanned, pids);

        pids.push(1_000);
        let first_look = polling.choose(&pids, false).pop().unwrap();
        assert_eq!(first_look.pid, 1_000);
        assert!(first_look.newborn);
        let second_look = polling.choose(&pids, false).pop().unwrap();
        assert_eq!(second_look.pid, 1_000);
        assert!(!second_look.newborn);
    }
}
