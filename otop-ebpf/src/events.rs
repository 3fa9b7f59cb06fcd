//! The ring buffer through which the probes send single events, for timelines and blame.
//!
//! Sending does not wake user space, which collects the events in batches.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::macros::map;
use aya_ebpf::maps::RingBuf;
use otop_common::layout::Layout;
use otop_common::message::{Message, Payload};

use crate::maps::count_loss;

/// Non-zero if this run of otop may ask for single events. It is a constant once loaded, so where
/// it is 0 the verifier removes the code that depends on it.
#[unsafe(no_mangle)]
static CAN_TRACE: Global<u8> = Global::new(0);

/// The loader sets its size.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);

/// Whether user space wants single events now. Only a probe that also keeps totals has to ask. The
/// other probes are attached only while events are wanted.
#[inline(always)]
pub fn are_wanted(layout: &Layout) -> bool {
    CAN_TRACE.load() != 0 && layout.tracing != 0
}

/// Sends a message, or counts a loss if the buffer is full. The message is made once there is
/// room for it, so that its fields go straight into the buffer and not by way of the stack.
#[inline(always)]
pub fn send<T: Payload>(make_message: impl FnOnce() -> Message<T>) {
    let Some(mut entry) = EVENTS.reserve::<Message<T>>(0) else {
        count_loss();
        return;
    };
    entry.write(make_message());
    entry.submit(BPF_RB_NO_WAKEUP.into());
}

/// Like [`send`], for a payload that begins as zeros and is filled in where it lies.
#[inline(always)]
pub fn send_filled<T: Payload>(time_ns: u64, fill: impl FnOnce(&mut T)) {
    let Some(mut entry) = EVENTS.reserve::<Message<T>>(0) else {
        count_loss();
        return;
    };
    fill(entry.write(Message::new(time_ns, T::zeroed())).payload_mut());
    entry.submit(BPF_RB_NO_WAKEUP.into());
}
