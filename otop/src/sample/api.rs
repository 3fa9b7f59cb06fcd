//! What a process asked of CUDA or HIP in one interval.
//!
//! These figures describe calls on the CPU. None of them is time on the GPU.

use serde::{Deserialize, Serialize};

use super::ProcessId;

/// One process's calls in one interval.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiReading {
    pub process: ProcessId,
    pub usage: ApiUse,
}

/// The library through which a process uses a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Runtime {
    /// NVIDIA's CUDA.
    #[default]
    Cuda,
    /// AMD's HIP.
    Hip,
}

/// The calls that a process, or one of its threads, made into CUDA or HIP.
///
/// The times are spent on the CPU, and not on the GPU. The times in calls are `None` on kernels
/// that cannot probe a function's return safely.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ApiUse {
    /// The library that it called.
    pub runtime: Runtime,
    /// How many kernels it launched.
    pub launches: u64,
    /// How many graphs it launched.
    pub graph_launches: u64,
    /// The bytes that it copied from the host to a GPU.
    pub bytes_to_device: u64,
    /// The bytes that it copied from a GPU to the host.
    pub bytes_to_host: u64,
    /// The bytes that it copied from GPU memory to GPU memory.
    pub bytes_on_device: u64,
    /// The bytes of the copies whose call does not say which way they go.
    pub bytes_any_way: u64,
    /// How many copy calls had a size that could not be told. The four sums of bytes leave those
    /// out, so they are lower bounds unless this is 0.
    pub unsized_copies: u64,
    /// How many times it allocated memory. Failed calls count only where calls are not timed.
    pub allocations: u64,
    /// The bytes of those allocations.
    pub allocated_bytes: u64,
    /// How many times it freed memory.
    pub frees: u64,
    /// How many calls it made to wait for the GPU.
    pub syncs: u64,
    /// The nanoseconds spent waiting for the GPU, summed over threads.
    pub sync_ns: Option<u64>,
    /// The nanoseconds spent in copies, summed over threads.
    pub copy_ns: Option<u64>,
    /// The most nanoseconds that any one thread spent in syncs and copies. Only the threads that
    /// launch or copy are considered.
    pub blocked_ns: Option<u64>,
    /// If a thread was inside a call when the interval ended, this is how many nanoseconds that
    /// call had lasted. Of several such calls, it is the longest. A launch is noticed only once it
    /// has lasted 0.1 s.
    pub in_call_ns: Option<u64>,
    /// The id of the thread that `in_call_ns` is about. `None` if no thread was in such a call.
    pub in_call_tid: Option<u32>,
    /// A lower bound on the nanoseconds from the last launch or copy to the end of the interval.
    pub idle_ns: u64,
}

impl ApiUse {
    /// The launches of kernels and of graphs.
    pub fn all_launches(&self) -> u64 {
        self.launches.saturating_add(self.graph_launches)
    }

    /// The bytes that may have crossed the bus between the host and a GPU.
    pub fn transferred_bytes(&self) -> u64 {
        self.bytes_to_device.saturating_add(self.bytes_to_host).saturating_add(self.bytes_any_way)
    }

    /// Whether it launched or copied anything.
    pub fn gave_work(&self) -> bool {
        self.all_launches() > 0
            || self.transferred_bytes() > 0
            || self.bytes_on_device > 0
            || self.unsized_copies > 0
    }

    /// Whether it made any call at all, or is still in one.
    pub fn made_calls(&self) -> bool {
        self.gave_work()
            || self.allocations > 0
            || self.frees > 0
            || self.syncs > 0
            || self.in_call_ns.is_some_and(|ns| ns > 0)
    }

    /// Adds what another thread did in the same interval.
    #[doc(hidden)]
    pub fn add_thread(&mut self, other: &Self) {
        self.add_totals(other);
        self.blocked_ns = self.blocked_ns.max(other.blocked_ns);
        self.idle_ns = self.idle_ns.min(other.idle_ns);
        if let Some(other_ns) = other.in_call_ns
            && self.in_call_ns.is_none_or(|own_ns| other_ns > own_ns)
        {
            self.in_call_ns = other.in_call_ns;
            self.in_call_tid = other.in_call_tid;
        }
    }

    /// Adds what the same process did in a later interval.
    #[doc(hidden)]
    pub fn add_later(&mut self, later: &Self) {
        self.add_totals(later);
        self.blocked_ns = sum_if_known(self.blocked_ns, later.blocked_ns);
        self.in_call_ns = later.in_call_ns;
        self.in_call_tid = later.in_call_tid;
        self.idle_ns = later.idle_ns;
    }

    /// Adds the figures that are summed over both threads and intervals.
    fn add_totals(&mut self, other: &Self) {
        self.launches = self.launches.saturating_add(other.launches);
        self.graph_launches = self.graph_launches.saturating_add(other.graph_launches);
        self.bytes_to_device = self.bytes_to_device.saturating_add(other.bytes_to_device);
        self.bytes_to_host = self.bytes_to_host.saturating_add(other.bytes_to_host);
        self.bytes_on_device = self.bytes_on_device.saturating_add(other.bytes_on_device);
        self.bytes_any_way = self.bytes_any_way.saturating_add(other.bytes_any_way);
        self.unsized_copies = self.unsized_copies.saturating_add(other.unsized_copies);
        self.allocations = self.allocations.saturating_add(other.allocations);
        self.allocated_bytes = self.allocated_bytes.saturating_add(other.allocated_bytes);
        self.frees = self.frees.saturating_add(other.frees);
        self.syncs = self.syncs.saturating_add(other.syncs);
        self.sync_ns = sum_if_known(self.sync_ns, other.sync_ns);
        self.copy_ns = sum_if_known(self.copy_ns, other.copy_ns);
    }
}

fn sum_if_known(first: Option<u64>, second: Option<u64>) -> Option<u64> {
    Some(first?.saturating_add(second?))
}
