//! Finding the client that sets a screen's pace although no fence links the two.
//!
//! Such a client waits for each of its frames to be finished, and only then hands it over. If it is
//! a little too slow, the screen shows just one frame for each of its own, and leaves out a single
//! vblank now and then. Rests, films and most caps leave out vblanks in other patterns.

use foldhash::HashMap;

use crate::sample::ProcessId;

/// A screen can rest just where a busy process falls behind by a refresh, but hardly this many
/// times in a row.
const FEWEST_SLIPS: u32 = 3;
/// A frame that takes this many refreshes, after one that took one, is a "slip".
const SLIP_REFRESHES: u64 = 2;

#[derive(Clone, Default)]
pub struct Pacers {
    /// The processes that waited for one job of their own for each recent frame, with the number of
    /// slips among those frames.
    slips: HashMap<ProcessId, u32>,
    latest_refreshes: u64,
}

impl Pacers {
    /// Adds a frame that took this many refreshes. `waiters` finds the processes that waited for
    /// just one of their jobs since the frame before. Most frames do not need it.
    pub fn add(&mut self, refreshes: u64, waiters: impl FnOnce() -> Vec<ProcessId>) {
        let is_slip = refreshes == SLIP_REFRESHES && self.latest_refreshes == 1;
        self.latest_refreshes = refreshes;
        if refreshes > SLIP_REFRESHES {
            self.slips.clear();
        }
        if !is_slip && self.slips.is_empty() {
            return;
        }
        let waiters = waiters();
        self.slips.retain(|process, _| waiters.contains(process));
        if is_slip {
            for process in waiters {
                let slips = self.slips.entry(process).or_default();
                *slips = slips.saturating_add(1);
            }
        }
    }

    pub fn certain(&self) -> Vec<ProcessId> {
        let certain = self.slips.iter().filter(|&(_, &slips)| slips >= FEWEST_SLIPS);
        certain.map(|(&process, _)| process).collect()
    }

    /// Whether a process has set the pace so far, for too few frames to be sure of it.
    pub fn has_candidate(&self) -> bool {
        self.slips.values().any(|&slips| slips < FEWEST_SLIPS)
    }
}
