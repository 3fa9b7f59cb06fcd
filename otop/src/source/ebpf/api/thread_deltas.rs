//! Turning each thread's running totals of calls into what it did in one interval.

use std::collections::HashMap;

use bytemuck::Zeroable;
use otop_common::api::effect::{
    COPY_ANY_WAY, COPY_ON_DEVICE, COPY_TO_DEVICE, COPY_TO_HOST, SYNC, can_block,
};
use otop_common::api::{Thread, ThreadState};

use super::uprobes::runtime_of;
use crate::sample::ApiUse;

pub struct ThreadDeltas {
    /// Whether calls are timed. If they are not, the times are left unknown.
    is_timed: bool,
    /// The totals that have been reported, by the thread's key in the kernel's map. Unlike the
    /// kernel's totals, they include the time in a call that had not returned.
    reported: HashMap<u64, Reported>,
}

#[derive(Clone, Copy, Zeroable)]
struct Reported {
    totals: Thread,
    unsized_copies: u64,
}

impl ThreadDeltas {
    pub fn new(is_timed: bool) -> Self {
        Self { is_timed, reported: HashMap::new() }
    }

    /// Returns what a thread did since the previous call for it.
    pub fn advance(&mut self, key: u64, state: &ThreadState, now_ns: u64) -> ApiUse {
        let thread = &state.totals;
        let reported = self.reported.get(&key).copied().unwrap_or(Reported::zeroed());
        let before = reported.totals;
        let is_in_call = thread.since_ns != 0;
        let in_call_ns = if is_in_call { now_ns.saturating_sub(thread.since_ns) } else { 0 };

        // The probes add a call's time only when it returns, so the call under way is added here.
        // Allocations and frees are timed too, but have no total.
        let mut after = *thread;
        if thread.last.effect == SYNC {
            after.sync_ns += in_call_ns;
        } else if can_block(thread.last.effect) {
            after.copy_ns += in_call_ns;
        }
        // If a call returns while its entry is being read, a total can seem to go back. The total
        // is then kept at its previous value, and a later interval makes up the difference.
        after.sync_ns = after.sync_ns.max(before.sync_ns);
        after.copy_ns = after.copy_ns.max(before.copy_ns);

        if thread.exited == 0 {
            self.reported
                .insert(key, Reported { totals: after, unsized_copies: state.unsized_copies });
        } else {
            self.reported.remove(&key);
        }

        let mut delta = counts_between(&before, &after);
        delta.unsized_copies = state.unsized_copies.saturating_sub(reported.unsized_copies);
        if self.is_timed {
            let sync_ns = after.sync_ns - before.sync_ns;
            let copy_ns = after.copy_ns - before.copy_ns;
            delta.sync_ns = Some(sync_ns);
            delta.copy_ns = Some(copy_ns);
            // A thread that never gives the GPU work may wait all the time without holding anything
            // up, so its waits do not count as blocked time.
            delta.blocked_ns = Some(if has_given_work(state) { sync_ns + copy_ns } else { 0 });
            delta.in_call_ns = Some(in_call_ns);
        }
        delta
    }
}

/// The counts of calls and bytes, without any times.
fn counts_between(before: &Thread, after: &Thread) -> ApiUse {
    let copied = |direction: u8| {
        let index = usize::from(direction);
        after.bytes[index].wrapping_sub(before.bytes[index])
    };
    ApiUse {
        runtime: runtime_of(after.last),
        launches: after.launches.saturating_sub(before.launches),
        graph_launches: after.graph_launches.saturating_sub(before.graph_launches),
        bytes_to_device: copied(COPY_TO_DEVICE),
        bytes_to_host: copied(COPY_TO_HOST),
        bytes_on_device: copied(COPY_ON_DEVICE),
        bytes_any_way: copied(COPY_ANY_WAY),
        allocations: after.allocations.saturating_sub(before.allocations),
        allocated_bytes: after.allocated_bytes.wrapping_sub(before.allocated_bytes),
        frees: after.frees.saturating_sub(before.frees),
        syncs: after.syncs.saturating_sub(before.syncs),
        ..ApiUse::default()
    }
}

/// Whether a thread has ever launched or copied anything.
fn has_given_work(state: &ThreadState) -> bool {
    let thread = &state.totals;
    let has_copied = state.unsized_copies > 0 || thread.bytes.iter().any(|&bytes| bytes > 0);
    thread.launches > 0 || thread.graph_launches > 0 || has_copied
}
