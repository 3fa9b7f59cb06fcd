//! Describes screens: their device, their connector and their mode.

use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use otop_common::frames::{FrameLayout, ScreenKey, ScreenSeen};
use otop_common::layout::Layout;

use crate::events::send_filled;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;

/// What a screen's description is made from.
pub struct Subject {
    pub screen: ScreenKey,
    pub drm: Object,
    /// Its CRTC's state.
    pub state: Object,
    /// Its connector's name, or null if that is not at hand.
    pub name: Object,
}

/// `dpms_show(device, attribute, text)`, which runs when a connector's file `dpms` in sysfs is
/// read. otop reads those files at each tick to make this run. A screen at rest has no other
/// event, and a commit does not lead straight to its connector.
#[kprobe]
pub fn screen_at_rest(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let frames = &layout.frames;
    let connector = Object::from_probe::<0>(&context, layout).follow(frames.device_data);
    let crtc = connector.follow(frames.connector_state).follow(frames.connector_crtc);
    let state = crtc.follow(frames.crtc_state);
    if is_on(frames, state) != 0 {
        let drm = connector.follow(frames.connector_drm);
        let screen =
            ScreenKey { card: card_number(frames, drm), crtc: crtc.read(frames.crtc_index) };
        let name = connector.follow(frames.connector_name);
        describe(layout, &Subject { screen, drm, state, name }, now_ns());
    }
    0
}

#[inline(always)]
pub fn card_number(layout: &FrameLayout, drm: Object) -> u32 {
    drm.follow(layout.drm_primary).read(layout.minor_index)
}

/// Returns non-zero if a CRTC's screen is on. A panel that refreshes itself is on, although the
/// kernel may switch its CRTC off meanwhile.
#[inline(always)]
pub fn is_on(layout: &FrameLayout, state: Object) -> u16 {
    (state.read::<u8>(layout.state_active) | state.read::<u8>(layout.state_self_refresh)).into()
}

/// Sends a screen's description.
#[inline(always)]
pub fn describe(layout: &Layout, about: &Subject, time_ns: u64) {
    let frames = &layout.frames;
    // The names are too large for the stack, so they are copied straight into the message.
    send_filled(time_ns, |seen: &mut ScreenSeen| {
        seen.screen = about.screen;
        seen.mode.clock_khz = about.state.read(frames.mode_clock);
        seen.mode.total_width = about.state.read::<u16>(frames.mode_width).into();
        seen.mode.total_height = about.state.read::<u16>(frames.mode_height).into();
        seen.mode.flags = about.state.read(frames.mode_flags);
        let device = about.drm.follow(layout.drm.drm_device);
        device.follow(layout.core.device_name).copy_string(&mut seen.device);
        about.name.copy_string(&mut seen.connector);
    });
}
