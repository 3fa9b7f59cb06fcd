//! A screen shows a commit, and the kernel sends the commit's event.
//!
//! That happens in an interrupt, where the kernel may skip a kprobe. So this uses a raw tracepoint.
//! The tracepoint names neither the event nor its card, and also fires for programs that only wait
//! for a vblank. The probe therefore looks at each event that it expects, to see if it is the one.

use aya_ebpf::macros::{kprobe, raw_tracepoint};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use bytemuck::{Pod, Zeroable};
use otop_common::frames::{FlipSeen, FrameLayout, ScreenKey};
use otop_common::message::Message;

use super::{Controller, MOST_CARDS, MOST_CRTCS, MOST_UNSHOWN, controllers_with_index, screens};
use crate::atomic::compare_exchange;
use crate::events::send;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;

const DRM_EVENT_FLIP_COMPLETE: u32 = 2;

/// The tracepoint's arguments.
struct Delivery {
    /// The `drm_file` that gets the event. It is null if the compositor did not ask for one.
    file: Object,
    crtc: u32,
    vblank: u32,
}

/// `struct drm_event_vblank`, which is what the compositor reads. It is part of the kernel's
/// interface, so its layout is fixed.
#[repr(C)]
#[derive(Clone, Copy)]
struct Report {
    kind: u32,
    length: u32,
    user_data: u64,
    seconds: u32,
    microseconds: u32,
    vblank: u32,
    crtc_id: u32,
}

// SAFETY: it has only integers, and no padding.
unsafe impl Zeroable for Report {}
// SAFETY: as above.
unsafe impl Pod for Report {}

/// `drm_vblank_event_delivered(file, crtc, vblank)`
#[raw_tracepoint]
pub fn frame_flip(context: RawTracePointContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let file = Object::from_tracepoint(&context, 0);
    let delivery = Delivery { file, crtc: context.arg(1), vblank: context.arg(2) };
    let Some(controllers) = controllers_with_index(delivery.crtc) else { return 0 };
    for controller in controllers {
        if controller.drm.is_null() {
            continue;
        }
        for age_rank in 0..MOST_UNSHOWN as u64 {
            // Events without a file may look alike, and then the oldest is the one.
            if report_if_sent(&layout.frames, &delivery, controller, age_rank) && file.is_null() {
                return 0;
            }
        }
    }
    0
}

/// Reports and forgets one of a controller's events, if it is being sent. Returns whether it is.
#[inline(never)]
fn report_if_sent(
    layout: &FrameLayout,
    delivery: &Delivery,
    controller: &mut Controller,
    age_rank: u64,
) -> bool {
    let drm = controller.drm;
    let place = controller.event_place(age_rank);
    let event = Object::at(*place);
    if event.is_null() || event.follow(layout.event_file) != delivery.file {
        return false;
    }
    let vblanks = vblanks_of(layout, drm, delivery.crtc);
    let is_this_vblank = vblanks.read::<u64>(layout.vblank_count) as u32 == delivery.vblank;
    let report: Report = event.read(layout.event_report);
    let is_sent = if report.kind == DRM_EVENT_FLIP_COMPLETE {
        // The kernel fills these in just before the tracepoint.
        report.vblank == delivery.vblank && report.seconds | report.microseconds != 0
    } else {
        // The kernel made this event for itself, and leaves it blank.
        is_this_vblank
    };
    if !is_sent || !compare_exchange(place, event.address, 0) {
        return false;
    }
    let vblank_ns: u64 = if is_this_vblank { vblanks.read(layout.vblank_time) } else { 0 };
    send(|| {
        let screen = ScreenKey { card: screens::card_number(layout, drm), crtc: delivery.crtc };
        let reported_ns = now_ns();
        let vblank = delivery.vblank.into();
        let flip = FlipSeen { screen, event: event.address, reported_ns, vblank_ns, vblank };
        // A vblank's time is that of the first line after it, which can be a little ahead.
        Message::new(reported_ns.max(vblank_ns), flip)
    });
    true
}

/// `drm_send_event_locked(drm, event)`. A driver calls this itself, and so avoids the tracepoint,
/// for a commit that needs no vblank. amdgpu does so when a plane gets its first buffer.
#[kprobe]
pub fn frame_at_once(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let drm = Object::from_probe::<0>(&context, layout);
    let event = Object::from_probe::<1>(&context, layout).address;
    let card = screens::card_number(&layout.frames, drm);
    for crtc in 0..MOST_CRTCS {
        let Some(controllers) = controllers_with_index(crtc) else { return 0 };
        let [first, second] = &mut controllers[card as usize % MOST_CARDS].events;
        if compare_exchange(first, event, 0) || compare_exchange(second, event, 0) {
            let vblank = vblanks_of(&layout.frames, drm, crtc).read(layout.frames.vblank_count);
            send(|| {
                let screen = ScreenKey { card, crtc };
                let reported_ns = now_ns();
                let flip = FlipSeen { screen, event, reported_ns, vblank_ns: 0, vblank };
                Message::new(reported_ns, flip)
            });
        }
    }
    0
}

/// Returns a CRTC's `drm_vblank_crtc`. A driver without vblanks has none, and reads then give 0.
#[inline(always)]
fn vblanks_of(layout: &FrameLayout, drm: Object, crtc: u32) -> Object {
    drm.follow(layout.drm_vblanks).field(crtc * layout.vblank_size)
}
