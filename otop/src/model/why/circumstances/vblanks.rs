//! Counting the vblanks that jobs missed because they were stalled.
//!
//! A job missed a vblank if it ended after that vblank, but would have ended before it without its
//! stall.

use std::collections::HashMap;

use crate::model::why::accounts::{AccountId, Accounts, JobWait};
use crate::model::why::schedule::Schedule;

#[derive(Default)]
pub struct MissedVblanks {
    /// The times of the previous sample's vblanks. A stall may reach back to them.
    previous_ns: Vec<u64>,
    /// For each account, the time up to which missed vblanks have been counted. This makes a vblank
    /// count once, even if several of the account's jobs missed it.
    counted_to_ns: HashMap<AccountId, u64>,
}

impl MissedVblanks {
    pub fn add(&mut self, schedule: &Schedule, waits: &[JobWait], accounts: &mut Accounts) {
        let vblanks_ns = self.recent_vblanks_ns(schedule);
        if vblanks_ns.is_empty() {
            return;
        }
        let count_before = |time_ns: u64| vblanks_ns.partition_point(|&ns| ns < time_ns);
        for wait in waits {
            let Some(done_ns) = schedule.job(wait.job).done_ns() else { continue };
            if wait.stalled_ns == 0 || !schedule.span.contains(&done_ns) {
                continue;
            }
            let done_without_stall_ns = done_ns.saturating_sub(wait.stalled_ns);
            let counted_to_ns = self.counted_to_ns.entry(wait.account).or_default();
            let from_ns = done_without_stall_ns.max(*counted_to_ns);
            let missed = count_before(done_ns).saturating_sub(count_before(from_ns));
            if missed > 0 {
                *counted_to_ns = done_ns;
                accounts.add_missed_vblanks(wait.account, missed as u64);
            }
        }
    }

    /// Returns the sorted times of the vblanks in this sample and the previous one. It also stores
    /// this sample's times for the next call.
    fn recent_vblanks_ns(&mut self, schedule: &Schedule) -> Vec<u64> {
        let vblanks = schedule.timeline.vblanks();
        let current_ns: Vec<u64> = vblanks.iter().map(|vblank| vblank.time_ns).collect();
        let mut recent_ns = std::mem::take(&mut self.previous_ns);
        recent_ns.extend(&current_ns);
        recent_ns.sort_unstable();
        self.previous_ns = current_ns;
        recent_ns
    }
}
