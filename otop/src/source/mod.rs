//! Everything that reads the machine. Sources give [`Sample`](crate::sample::Sample)s
//! and know nothing of what becomes of them.

mod check;
mod clients;
mod descriptor;
mod ebpf;
mod fdinfo;
mod files;
mod host;
mod kernel_log;
mod kfd;
mod live;
mod machine;
mod nvml;
mod process;
mod rapl;
mod reader;
mod sysfs;
mod visits;
mod worker;

pub use check::{Check, Status};
pub use fdinfo::parse as parse_fdinfo;
pub use files::decode as decode_text;
pub(crate) use live::Watch;
pub use live::{Remote, watch, watch_steered};
pub use machine::{COLLECT_EVERY, EVENT_BUFFER_BYTES, Machine, Options};
pub use process::send_signal;
pub use process::tasks::Tasks;
use rustix::time::ClockId;

/// The clock of every `_ns` time.
pub fn monotonic_ns() -> u64 {
    clock_ns(ClockId::Monotonic)
}

fn clock_ns(clock: ClockId) -> u64 {
    let now = rustix::time::clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
