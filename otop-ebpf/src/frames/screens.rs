//! Describes screens: their device, their connector and their mode.

use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use otop_common::frames::{FrameLayout, Mode, ScreenKey, ScreenSeen};
use otop_common::layout::Layout;
use otop_common::message::Message;

use crate::events::send;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;

/// The kernel's limit for one card.
const MOST_CONNECTORS: u32 = 32;

/// `dpms_show(device, attribute, text)`, which runs when a connector's file `dpms` in sysfs is
/// read. otop reads those files to make this run, because a screen at rest has no other event.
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
        describe_crtc(layout, drm, state, &screen, now_ns());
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

/// Sends the description of the screen whose CRTC has this state.
#[inline(never)]
pub fn describe_crtc(
    layout: &Layout,
    drm: Object,
    state: Object,
    screen: &ScreenKey,
    time_ns: u64,
) {
    let frames = &layout.frames;
    let connector = first_connector(frames, drm, state.read(frames.state_connectors));
    let mode = Mode {
        clock_khz: state.read(frames.mode_clock),
        total_width: state.read::<u16>(frames.mode_width).into(),
        total_height: state.read::<u16>(frames.mode_height).into(),
        flags: state.read(frames.mode_flags),
    };
    let mut seen = ScreenSeen { screen: *screen, mode, device: [0; _], connector: [0; _] };
    let device = drm.follow(layout.drm.drm_device);
    device.follow(layout.core.device_name).copy_string(&mut seen.device);
    connector.follow(frames.connector_name).copy_string(&mut seen.connector);
    send(|| Message::new(time_ns, seen));
}

/// Returns the first of a card's connectors whose bit is in the mask, or null.
#[inline(always)]
fn first_connector(layout: &FrameLayout, drm: Object, mask: u32) -> Object {
    let list = drm.field(layout.drm_connectors);
    let mut link = list;
    for _ in 0..MOST_CONNECTORS {
        link = link.follow(0);
        if link == list {
            break;
        }
        let connector = link.container(layout.connector_link);
        if mask.wrapping_shr(connector.read(layout.connector_index)) & 1 != 0 {
            return connector;
        }
    }
    Object::NULL
}
