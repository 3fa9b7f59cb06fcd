//! What a process asked of CUDA or HIP in one interval. These are calls, and never time on the GPU.

use serde::{Deserialize, Serialize};

use super::ProcessId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiReading {
    pub process: ProcessId,
    pub usage: ApiUse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Runtime {
    #[default]
    Cuda,
    Hip,
}

/// The times are `None` where the kernel cannot probe a return safely.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ApiUse {
    pub runtime: Runtime,
    pub launches: u64,
    pub graph_launches: u64,
    pub bytes_to_device: u64,
    pub bytes_to_host: u64,
    pub bytes_on_device: u64,
    /// Copies whose call does not say which way they go.
    pub bytes_any_way: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub frees: u64,
    pub syncs: u64,
    /// These two are summed over threads.
    pub sync_ns: Option<u64>,
    pub copy_ns: Option<u64>,
    /// Both, for the most blocked of the threads that launch or copy.
    pub blocked_ns: Option<u64>,
    /// At the end: how long a thread has been in one sync or copy.
    pub in_call_ns: Option<u64>,
    pub in_call_tid: Option<u32>,
    /// At the end: for how long at least it has neither launched nor copied.
    pub idle_ns: u64,
}

fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    Some(a?.saturating_add(b?))
}

impl ApiUse {
    pub fn all_launches(&self) -> u64 {
        self.launches.saturating_add(self.graph_launches)
    }

    /// The bytes that may have crossed the bus.
    pub fn transferred_bytes(&self) -> u64 {
        self.bytes_to_device.saturating_add(self.bytes_to_host).saturating_add(self.bytes_any_way)
    }

    pub fn gave_work(&self) -> bool {
        self.all_launches() > 0 || self.transferred_bytes() > 0 || self.bytes_on_device > 0
    }

    pub fn made_calls(&self) -> bool {
        self.gave_work()
            || [self.allocations, self.frees, self.syncs, self.in_call_ns.unwrap_or(0)] != [0; 4]
    }

    fn add_counts(&mut self, more: &Self) {
        for (count, more) in [
            (&mut self.launches, more.launches),
            (&mut self.graph_launches, more.graph_launches),
            (&mut self.bytes_to_device, more.bytes_to_device),
            (&mut self.bytes_to_host, more.bytes_to_host),
            (&mut self.bytes_on_device, more.bytes_on_device),
            (&mut self.bytes_any_way, more.bytes_any_way),
            (&mut self.allocations, more.allocations),
            (&mut self.allocated_bytes, more.allocated_bytes),
            (&mut self.frees, more.frees),
            (&mut self.syncs, more.syncs),
        ] {
            *count = count.saturating_add(more);
        }
        (self.sync_ns, self.copy_ns) =
            (sum(self.sync_ns, more.sync_ns), sum(self.copy_ns, more.copy_ns));
    }

    /// Of the same interval.
    pub fn add_thread(&mut self, other: &Self) {
        self.add_counts(other);
        (self.blocked_ns, self.idle_ns) =
            (self.blocked_ns.max(other.blocked_ns), self.idle_ns.min(other.idle_ns));
        if other.in_call_ns > self.in_call_ns {
            (self.in_call_ns, self.in_call_tid) = (other.in_call_ns, other.in_call_tid);
        }
    }

    pub fn add_later(&mut self, later: &Self) {
        self.add_counts(later);
        self.blocked_ns = sum(self.blocked_ns, later.blocked_ns);
        (self.in_call_ns, self.in_call_tid, self.idle_ns) =
            (later.in_call_ns, later.in_call_tid, later.idle_ns);
    }
}
