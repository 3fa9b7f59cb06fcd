//! Finds the plain fences inside a timeline point, an array of fences or a buffer.

use otop_common::layout::FenceLayout;
use otop_common::maps::FenceId;

use crate::dependencies::await_signal;
use crate::fences;
use crate::kernel::{Object, POINTER_SIZE, now_ns};

/// Only this many fences of one array or buffer are looked at.
const MOST_MEMBERS: u32 = 12;
/// In a buffer's list, these bits of a pointer say what the fence's work does to the buffer. They
/// are 0 in an array's list.
const USAGE_MASK: u64 = 3;
/// Work with a usage up to this one changes the buffer. Other work only reads it.
const DMA_RESV_USAGE_WRITE: u64 = 1;

/// How far the search has got. It belongs in a map: on the stack, the verifier would track its
/// fields along every path through every step.
#[repr(C)]
pub struct Unwrapping {
    /// The next fence to unwrap, or null.
    next_fence: Object,
    /// The list of the array or buffer that is being read, from its last entry to its first.
    members: Object,
    members_left: u64,
}

/// A plain fence that has been found.
pub struct PlainFence {
    pub id: FenceId,
    /// When it was signalled, or 0 if it has not been. Its signal is then sent as an event.
    pub signalled_ns: u64,
}

impl Unwrapping {
    pub const FINISHED: Self = Self::of_fence(Object::NULL);

    #[inline(always)]
    pub const fn of_fence(fence: Object) -> Self {
        Self { next_fence: fence, members: Object::NULL, members_left: 0 }
    }

    /// Finds the fences of the work that writes to a buffer. `reservation` is its `dma_resv`.
    #[inline(always)]
    pub fn of_buffer(layout: &FenceLayout, reservation: Object) -> Self {
        let list = reservation.follow(layout.reservation_list);
        let count: u32 = list.read(layout.list_count);
        Self {
            next_fence: Object::NULL,
            members: list.field(layout.list_fences),
            members_left: count.min(MOST_MEMBERS).into(),
        }
    }

    #[inline(always)]
    pub fn is_finished(&self) -> bool {
        self.members_left == 0 && self.next_fence.is_null()
    }

    /// Looks at one fence. Returns `None` if that was not a plain one, or not a writer's.
    #[inline(always)]
    pub fn step(&mut self, layout: &FenceLayout) -> Option<PlainFence> {
        let fence =
            if self.members_left > 0 { self.take_member()? } else { self.take_next(layout)? };
        Some(PlainFence::watch(layout, fence))
    }

    #[inline(always)]
    fn take_member(&mut self) -> Option<Object> {
        self.members_left -= 1;
        let entry: u64 = self.members.read(POINTER_SIZE * self.members_left as u32);
        if entry == 0 || entry & USAGE_MASK > DMA_RESV_USAGE_WRITE {
            return None;
        }
        Some(Object::at(entry & !USAGE_MASK))
    }

    #[inline(always)]
    fn take_next(&mut self, layout: &FenceLayout) -> Option<Object> {
        let mut fence = self.next_fence;
        self.next_fence = Object::NULL;
        if fences::is_chain(layout, fence) {
            self.next_fence = fence.follow(layout.chain_previous);
            fence = fence.follow(layout.chain_fence);
        }
        if fences::is_array(layout, fence) {
            self.members = fence.follow(layout.array_fences);
            self.members_left = fence.read::<u32>(layout.array_count).min(MOST_MEMBERS).into();
            return None;
        }
        Some(fence)
    }
}

impl PlainFence {
    #[inline(always)]
    fn watch(layout: &FenceLayout, fence: Object) -> Self {
        let id = fence.read(layout.id);
        if !fences::is_signalled(layout, fence) {
            await_signal(fence, id);
            // The fence may have been signalled just before `await_signal`.
            if !fences::is_signalled(layout, fence) {
                return Self { id, signalled_ns: 0 };
            }
        }
        // The kernel writes the time just after it sets the flag. Until then the field holds an
        // address, which is far larger than any time.
        let signalled_ns: u64 = fence.read(layout.signal_time);
        Self { id, signalled_ns: signalled_ns.min(now_ns()).max(1) }
    }
}
