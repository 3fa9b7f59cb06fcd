//! The eBPF source. It loads the programs of `otop-ebpf`, attaches them where this kernel allows,
//! and reads their maps once a tick. [`Tracer`] is the way in.
//!
//! - Starting: `loader` loads the object, `offsets` finds where this kernel keeps the fields that
//!   the programs read, and `probes` attaches what `catalogue` lists.
//! - At each tick: `maps` copies the kernel's running totals, and `usage_deltas` subtracts those of
//!   the previous tick. `roster` identifies the processes, and `observations` is the result.
//!   `cleanup` removes the entries that are no longer needed.
//! - On request: `events` makes a timeline of single jobs, and `api` counts CUDA's and HIP's calls.
//!
//! Three words have a narrow meaning in this folder:
//!
//! - A *usage* is the map entry with the running totals of one process on one ring.
//! - The *layout* is the map entry that gives the programs their offsets and a few settings.
//! - *Tracing* means reporting single events as well as keeping totals.

mod api;
pub(crate) mod btf;
mod catalogue;
mod cleanup;
mod closed;
mod doorbell;
mod events;
mod executing;
mod kallsyms;
mod kernel_types;
mod loader;
mod losses;
mod maps;
mod observations;
mod offsets;
mod precedence;
mod probes;
mod programs;
mod roster;
mod schedulers;
mod syscall;
mod tracefs;
mod tracer;
mod usage_deltas;

pub use api::probed_offsets;
pub use observations::{FileActivity, Observations, Vendor};
pub use tracer::Tracer;

use otop_common::maps::Name;

use crate::sample::Text;

/// The error if the eBPF object lacks a map, or if a map's entries have an unexpected size.
const STALE_OBJECT: &str = "this build's eBPF object is out of date";

/// Converts a NUL-terminated name from the kernel.
fn text(bytes: &[u8]) -> Text {
    let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(name).into()
}

/// Whether a name in a map's entry has been written. The probes first create an entry and then fill
/// it in, so an empty name means that the entry is not ready.
fn is_filled_in(name: &Name) -> bool {
    name[0] != 0
}
