//! Tells user space that a screen may have come on. This is attached only while all are dark.

use aya_ebpf::macros::{kprobe, map};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::ProbeContext;

use crate::kernel::now_ns;

/// When the latest commit was made.
#[map]
static DOORBELL: Array<u64> = Array::with_max_entries(1, 0);

/// `drm_atomic_helper_swap_state(commit, stall)`
#[kprobe]
pub fn doorbell(_: ProbeContext) -> u32 {
    if let Some(rung_ns) = DOORBELL.get_ptr_mut(0) {
        // SAFETY: the pointer is to a live map value, and any of two racing times will do.
        unsafe { *rung_ns = now_ns() };
    }
    0
}
