//! A commit is made. This runs in the compositor's thread, and never for a commit that is a test.

use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use otop_common::frames::{FrameLayout, ScreenCommitted, ScreenKey};
use otop_common::layout::Layout;
use otop_common::maps::ProcessKey;
use otop_common::message::Message;

use super::{MOST_CARDS, MOST_CRTCS, controllers_with_index, cpu, planes, screens};
use crate::events::send;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::processes;

/// A screen in use is described this often, in case user space has missed its description.
const DESCRIBE_EVERY_NS: u64 = 1_000_000_000;

/// What all the screens of one commit have in common.
struct Commit {
    time_ns: u64,
    process: ProcessKey,
    drm: Object,
    card: u32,
    /// Its array of changes to CRTCs.
    changes: Object,
}

/// `drm_atomic_helper_swap_state(commit, stall)`
#[kprobe]
pub fn frame_commit(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let frames = &layout.frames;
    let object = Object::from_probe::<0>(&context, layout);
    let drm = object.follow(frames.commit_drm);
    let commit = Commit {
        time_ns: now_ns(),
        process: processes::current(layout),
        drm,
        card: screens::card_number(frames, drm),
        changes: object.follow(frames.commit_crtcs),
    };
    processes::remember_current(layout, &commit.process);
    cpu::send_times(layout, &commit.process, commit.time_ns);

    let Some(walk) = planes::Walk::begin(frames, object, commit.card, commit.time_ns) else {
        return 0;
    };
    let crtc_count: u32 = drm.read(frames.drm_crtc_count);
    for crtc in 0..MOST_CRTCS {
        if crtc >= crtc_count {
            break;
        }
        report_screen(layout, &commit, crtc, walk);
    }
    walk.run(layout);
    0
}

/// Reports what the commit does to one CRTC, if anything, and adds its planes to the walk.
#[inline(never)]
fn report_screen(layout: &Layout, commit: &Commit, crtc: u32, walk: &mut planes::Walk) {
    let frames = &layout.frames;
    let change = commit.changes.field(crtc * frames.crtc_change.size);
    let state = change.follow(frames.crtc_change.new_state);
    if state.is_null() {
        return;
    }
    let screen = ScreenKey { card: commit.card, crtc };
    let Some(controllers) = controllers_with_index(crtc) else { return };
    let controller = &mut controllers[commit.card as usize % MOST_CARDS];
    controller.drm = commit.drm;

    let changes = u32::from(state.read::<u8>(frames.state_changes));
    if changes & frames.modeset_mask != 0
        || commit.time_ns >= controller.described_ns + DESCRIBE_EVERY_NS
    {
        controller.described_ns = commit.time_ns;
        let subject = screens::Subject { screen, drm: commit.drm, state, name: Object::NULL };
        screens::describe(layout, &subject, commit.time_ns);
    }
    let event = state.read(frames.state_event);
    if event != 0 {
        *controller.event_place(0) = event;
        controller.event_count += 1;
    }
    walk.add_planes(state.read(frames.state_planes));
    send(|| {
        let committed = ScreenCommitted {
            screen,
            process: commit.process,
            event,
            old_state: change.read(frames.crtc_change.old_state),
            new_state: state.address,
            is_on: screens::is_on(frames, state),
            is_modeset: (changes & frames.modeset_mask) as u16,
            is_tearing: is_tearing(frames, state),
            is_variable: state.read::<u8>(frames.state_variable).into(),
        };
        Message::new(commit.time_ns, committed)
    });
}

/// Returns non-zero if a frame is shown without waiting for a vblank. Either the compositor asks
/// for that, or the screen has no vblanks and the kernel's helpers report each flip at once.
#[inline(always)]
fn is_tearing(layout: &FrameLayout, state: Object) -> u16 {
    let lacks_vblanks = u32::from(state.read::<u8>(layout.state_no_vblank)) & layout.no_vblank_mask;
    // NVIDIA's driver hides its vblanks from the kernel, but does wait for them. It does without
    // the helpers, which is why its states have no `commit`.
    if lacks_vblanks != 0 && !state.follow(layout.state_commit).is_null() {
        return 1;
    }
    state.read::<u8>(layout.state_async).into()
}
