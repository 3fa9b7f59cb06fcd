//! The rings that stand for CUDA's streams. Only `--kernels` makes them.
//!
//! Their names tell them apart from all other rings. Each executes in order, and all of one kind on
//! a device overlap, so that time in which several are busy counts once.

use super::{Hardware, SharedRings};
use crate::sample::Text;

/// The engine of kernels, under the name that otop gives to NVML's figure for it.
pub const KERNEL_ENGINE: &str = "sm";
pub const COPY_ENGINE: &str = "copy";

pub struct StreamKind {
    pub engine: &'static str,
    pub sharing: SharedRings,
}

static KERNELS: StreamKind = StreamKind {
    engine: KERNEL_ENGINE,
    sharing: SharedRings { prefix: "stream-", hardware: Hardware::Compute, rank: 0 },
};
static COPIES: StreamKind = StreamKind {
    engine: COPY_ENGINE,
    sharing: SharedRings { prefix: "copies-", hardware: Hardware::Copy, rank: 0 },
};

pub fn ring_name(stream: u32, is_copy: bool) -> Text {
    let kind = if is_copy { &COPIES } else { &KERNELS };
    format!("{}{stream}", kind.sharing.prefix).into()
}

/// Returns `None` for a ring that is no stream's.
pub fn of_ring(ring: &str) -> Option<&'static StreamKind> {
    [&KERNELS, &COPIES].into_iter().find(|kind| ring.starts_with(kind.sharing.prefix))
}

/// Whether a kernel is one of NCCL's, through which GPUs exchange data.
pub fn is_nccl(kernel: &str) -> bool {
    kernel.starts_with("nccl")
}
