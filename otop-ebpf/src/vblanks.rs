//! Sends an event for each vertical blank of a screen.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use otop_common::events::VblankSeen;
use otop_common::message::Message;

use crate::events::send;
use crate::kernel::now_ns;

/// `drm_vblank_event(crtc, count, ...)`
#[raw_tracepoint]
pub fn vblank(context: RawTracePointContext) -> u32 {
    let vblank = VblankSeen { crtc: context.arg(0), count: context.arg(1) };
    send(|| Message::new(now_ns(), vblank));
    0
}
