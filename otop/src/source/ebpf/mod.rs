//! The eBPF source. It loads the programs of `otop-ebpf`, attaches them where this kernel allows,
//! and reads their maps once a tick. [`Tracer`] is the way in.
//!
//! - Starting: `loader` loads the object, `offsets` finds where this kernel keeps the fields that
//!   the programs read, and `probes` attaches what `catalogue` lists.
//! - At each tick: `maps` copies the kernel's running totals, `usage_deltas` subtracts those of
//!   the previous tick, `roster` says whose they are, and `observations` is the result. `cleanup`
//!   then removes the entries that are finished with.
//! - On request: `events` makes a timeline of single jobs, and `api` counts CUDA's and HIP's calls.

mod api;
pub(crate) mod btf;
mod catalogue;
mod cleanup;
mod closed;
mod events;
mod executing;
mod kallsyms;
mod kernel_types;
mod loader;
mod losses;
mod maps;
mod observations;
mod offsets;
mod probes;
mod programs;
mod roster;
mod schedulers;
mod syscall;
mod tracefs;
mod tracer;
mod usage_deltas;

pub use observations::{FileActivity, Observations, Vendor};
pub use tracer::Tracer;

use otop_common::maps::Name;

use crate::sample::Text;

/// The error for an object that lacks a map, or has it with entries of another size.
const STALE_OBJECT: &str = "this build's eBPF object is out of date";

/// Converts a NUL-terminated name from the kernel.
fn text(bytes: &[u8]) -> Text {
    let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(name).into()
}

/// Whether a name in a map's entry has been written. The probes create an entry and then fill it
/// in, so one whose name is empty is still being made.
fn is_filled_in(name: &Name) -> bool {
    name[0] != 0
}
