//! Everything that reads the machine. Sources give [`Sample`](crate::sample::Sample)s
//! and know nothing of what becomes of them.

mod check;
mod clients;
mod clock;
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
use clock::clock_ns;
pub use clock::monotonic_ns;
pub use fdinfo::parse as parse_fdinfo;
pub use files::decode as decode_text;
pub(crate) use live::Watch;
pub use live::{Remote, watch, watch_steered};
pub use machine::{COLLECT_EVERY, EVENT_BUFFER_BYTES, Machine, Options};
pub use process::Tasks;
pub use process::send_signal;
