//! Reports the planes of a commit, and the fences of their buffers.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use otop_common::frames::{FrameLayout, PlaneCommitted, PlaneFence, ScreenKey};
use otop_common::layout::Layout;
use otop_common::maps::FenceId;
use otop_common::message::Message;

use crate::events::send;
use crate::kernel::Object;
use crate::maps::count_loss;
use crate::unwrapping::Unwrapping;

/// Each plane and each fence takes a step. A commit with more counts as a lost event.
const MOST_STEPS: u32 = 32;
const DRM_PLANE_TYPE_CURSOR: u32 = 2;
/// The context of the fence that the kernel hands out in place of one that is already signalled.
const STUB_CONTEXT: u64 = 0;

/// One for each CPU, since a CPU is never inside the same program twice.
#[map]
static PLANE_WALKS: PerCpuArray<Walk> = PerCpuArray::with_max_entries(1, 0);

/// How far the reporting of one commit's planes has got. It is one flat series of steps, because
/// the verifier would take too long over a loop of fences inside a loop of planes.
#[repr(C)]
pub struct Walk {
    time_ns: u64,
    /// The commit's array of changes to planes.
    changes: Object,
    /// A bit for each plane that is still to be looked at.
    planes_left: u64,
    /// The screen of the current plane.
    screen: ScreenKey,
    /// The fences of the current plane.
    fences: Unwrapping,
}

impl Walk {
    #[inline(always)]
    pub fn begin(
        layout: &FrameLayout,
        commit: Object,
        card: u32,
        time_ns: u64,
    ) -> Option<&'static mut Self> {
        // SAFETY: the pointer is to a live map value, which only this run uses.
        let walk = unsafe { &mut *PLANE_WALKS.get_ptr_mut(0)? };
        *walk = Self {
            time_ns,
            changes: commit.follow(layout.commit_planes),
            planes_left: 0,
            screen: ScreenKey { card, crtc: 0 },
            fences: Unwrapping::FINISHED,
        };
        Some(walk)
    }

    #[inline(always)]
    pub fn add_planes(&mut self, mask: u32) {
        self.planes_left |= u64::from(mask);
    }

    #[inline(always)]
    pub fn run(&mut self, layout: &Layout) {
        for _ in 0..MOST_STEPS {
            if !self.step(layout) {
                return;
            }
        }
        count_loss();
    }

    /// Looks at one fence or one plane. Returns `false` if none was left.
    #[inline(never)]
    fn step(&mut self, layout: &Layout) -> bool {
        if !self.fences.is_finished() {
            self.report_fence(layout);
            return true;
        }
        if self.planes_left == 0 {
            return false;
        }
        let lowest_bit = self.planes_left & self.planes_left.wrapping_neg();
        self.planes_left ^= lowest_bit;
        self.report_plane(layout, (lowest_bit - 1).count_ones());
        true
    }

    #[inline(always)]
    fn report_fence(&mut self, layout: &Layout) {
        let Some(fence) = self.fences.step(&layout.fences) else { return };
        send(|| {
            let found = PlaneFence {
                screen: self.screen,
                fence: fence.id,
                signalled_ns: fence.signalled_ns,
            };
            Message::new(self.time_ns, found)
        });
    }

    /// Reports a plane if it is in the commit, and sets up the search for its fences.
    #[inline(always)]
    fn report_plane(&mut self, layout: &Layout, index: u32) {
        let frames = &layout.frames;
        let change = self.changes.field(index * frames.plane_change.size);
        let state = change.follow(frames.plane_change.new_state);
        if state.is_null() {
            return;
        }
        self.screen.crtc = state.follow(frames.plane_crtc).read(frames.crtc_index);
        let kind: u32 = change.follow(frames.plane_change.object).read(frames.plane_type);
        let framebuffer = state.follow(frames.plane_framebuffer);
        let old_state = change.follow(frames.plane_change.old_state);
        let has_new_buffer = framebuffer != old_state.follow(frames.plane_framebuffer);
        send(|| {
            let plane = PlaneCommitted {
                screen: self.screen,
                is_cursor: (kind == DRM_PLANE_TYPE_CURSOR).into(),
                has_new_buffer: has_new_buffer.into(),
            };
            Message::new(self.time_ns, plane)
        });

        // A read through a null pointer gives zeros, so a missing fence counts as the stub.
        let fence = state.follow(frames.plane_fence);
        if fence.read::<FenceId>(layout.fences.id).context != STUB_CONTEXT {
            self.fences = Unwrapping::of_fence(fence);
        } else if has_new_buffer {
            // A buffer that is finished gives its plane no fence, but still says who drew it.
            let buffer = framebuffer.follow(frames.framebuffer_buffer);
            let reservation = buffer.follow(frames.buffer_reservation);
            self.fences = Unwrapping::of_buffer(&layout.fences, reservation);
        }
    }
}
