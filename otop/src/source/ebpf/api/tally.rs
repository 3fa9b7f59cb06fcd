//! From the threads' running totals to what each process did in one interval.

use std::collections::HashMap;

use bytemuck::Zeroable;
use otop_common::api::Thread;
use otop_common::api::effect::SYNC;

use crate::sample::{ApiUse, Runtime};

#[derive(Default)]
pub struct Tally {
    /// As of the previous tick, with the call that each was in.
    seen: HashMap<u64, Thread>,
}

impl Tally {
    /// What a thread adds to its process's figures. `is_timed`: returns are probed.
    pub fn advance(&mut self, id: u64, thread: &Thread, now_ns: u64, is_timed: bool) -> ApiUse {
        let (mut now, before) = (*thread, self.seen.get(&id).copied().unwrap_or(Thread::zeroed()));
        let in_call_ns =
            if thread.since_ns == 0 { 0 } else { now_ns.saturating_sub(thread.since_ns) };
        *if thread.last.effect == SYNC { &mut now.sync_ns } else { &mut now.copy_ns } += in_call_ns;
        // A call that returned while the entry was read is made up for later.
        (now.sync_ns, now.copy_ns) =
            (now.sync_ns.max(before.sync_ns), now.copy_ns.max(before.copy_ns));
        if thread.exited == 0 {
            self.seen.insert(id, now)
        } else {
            self.seen.remove(&id)
        };

        let [bytes_to_device, bytes_to_host, bytes_on_device, bytes_any_way] =
            std::array::from_fn(|way| now.bytes[way].wrapping_sub(before.bytes[way]));
        let timed = |ns: u64| is_timed.then_some(ns);
        let (sync_ns, copy_ns) = (now.sync_ns - before.sync_ns, now.copy_ns - before.copy_ns);
        // A helper that only watches for an event is no sign of how the work goes.
        let does_work = now.launches > 0 || now.graph_launches > 0 || now.bytes != [0; 4];
        ApiUse {
            runtime: if thread.last.library & 1 == 0 { Runtime::Cuda } else { Runtime::Hip },
            launches: now.launches.saturating_sub(before.launches),
            graph_launches: now.graph_launches.saturating_sub(before.graph_launches),
            bytes_to_device,
            bytes_to_host,
            bytes_on_device,
            bytes_any_way,
            allocations: now.allocations.saturating_sub(before.allocations),
            allocated_bytes: now.allocated_bytes.wrapping_sub(before.allocated_bytes),
            frees: now.frees.saturating_sub(before.frees),
            syncs: now.syncs.saturating_sub(before.syncs),
            sync_ns: timed(sync_ns),
            copy_ns: timed(copy_ns),
            blocked_ns: timed(if does_work { sync_ns + copy_ns } else { 0 }),
            in_call_ns: timed(in_call_ns),
            in_call_tid: (in_call_ns > 0).then_some(id as u32),
            idle_ns: 0,
        }
    }
}
