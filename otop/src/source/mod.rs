//! Everything that reads the machine. Sources give [`Sample`](crate::sample::Sample)s
//! and know nothing of what becomes of them.

mod check;
mod clients;
mod discovery;
mod ebpf;
mod fdinfo;
mod files;
mod live;
mod machine;
mod pci_names;
mod procfs;
mod sleep;
mod sysfs;

pub use check::{Check, Status};
pub use fdinfo::parse as parse_fdinfo;
pub use live::watch;
pub use machine::{Machine, Options};

fn monotonic_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
