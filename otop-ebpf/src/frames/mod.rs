//! A frame's way to a screen. All of this is in DRM's core, so it is the same for every driver.
//!
//! 1. A compositor commits the frame ([`commit`]), with a buffer and its fences for each plane
//!    ([`planes`]). The commit has an event, whose address goes into the screen's [`Controller`].
//! 2. The kernel sends that event when the screen shows the frame ([`flip`]).
//!
//! [`screens`] says which screens there are, and [`cpu`] how long the threads that draw have run.
//! [`doorbell`] waits for the first screen.

mod commit;
mod cpu;
mod doorbell;
mod flip;
mod planes;
mod screens;

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

use crate::kernel::Object;

/// No card has more display controllers.
const MOST_CRTCS: u32 = 8;
/// Cards whose numbers differ by a multiple of this share their entries, and so may lose flips.
const MOST_CARDS: usize = 8;
/// The kernel lets one commit wait behind another, but no more.
const MOST_UNSHOWN: usize = 2;

/// What the probes remember of one display controller.
#[repr(C)]
struct Controller {
    /// Its card's `drm_device`.
    drm: Object,
    /// When it was last described to user space.
    described_ns: u64,
    /// The events of its commits that have not been shown. A free place has 0.
    events: [u64; MOST_UNSHOWN],
    /// How many events it has had. This says which place in `events` is the next to be used.
    event_count: u64,
}

/// The controllers, first by their index and then by their card. That is the order because the
/// kernel's report of a flip has only the index.
#[map]
static CONTROLLERS: Array<[Controller; MOST_CARDS]> = Array::with_max_entries(MOST_CRTCS, 0);

#[inline(always)]
fn controllers_with_index(crtc: u32) -> Option<&'static mut [Controller; MOST_CARDS]> {
    // SAFETY: the pointer is to a live map value. The kernel runs one commit at a time on a
    // controller, and a flip only clears an event, in an atomic step.
    CONTROLLERS.get_ptr_mut(crtc).map(|controllers| unsafe { &mut *controllers })
}

impl Controller {
    /// The place of an event, counted from the oldest.
    #[inline(always)]
    fn event_place(&mut self, age_rank: u64) -> &mut u64 {
        let place = self.event_count.wrapping_add(age_rank) as usize % MOST_UNSHOWN;
        &mut self.events[place]
    }
}
