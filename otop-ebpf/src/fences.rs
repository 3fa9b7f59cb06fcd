//! Reads a `dma_fence`, and finds out the names of the fences that jobs and threads wait for.
//!
//! A fence has two names, its driver's and its timeline's, which all fences of one context share.
//! The kernel gets them by calling into the driver, and a probe cannot make such a call. But the
//! kernel writes both names into the record of a classic (not raw) tracepoint. So:
//!
//! 1. [`identify`] leaves an empty entry for the fence's context in [`FENCE_NAMES`].
//! 2. [`fence_name`] fills that entry when a fence of that context next passes such a tracepoint.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::{map, tracepoint};
use aya_ebpf::maps::{Array, LruHashMap};
use aya_ebpf::programs::TracePointContext;
use otop_common::events::FenceName;
use otop_common::layout::FenceLayout;
use otop_common::maps::FenceId;

use crate::atomic::{add, decrement_u32};
use crate::kernel::Object;
use crate::maps::{layout, zeros};

const AWAITED_HINTS: usize = 256;
/// Fences are at least this far apart, so the lower bits of their addresses say nothing.
const FENCE_SPACING: u64 = 64;
/// A string field of a tracepoint's record has the string's offset in these bits.
const DATA_LOC_OFFSET_MASK: u32 = 0xffff;

/// The names, by the low 32 bits of a fence's context, which is all that the tracepoints record.
/// The loader sets the map's size.
#[map]
static FENCE_NAMES: LruHashMap<u32, FenceName> = LruHashMap::with_max_entries(1, 0);

/// Counts that let a probe pass over most fences without searching a map.
#[repr(C)]
struct Hints {
    /// How many fences are awaited by jobs, grouped by a few bits of each fence's address.
    awaited: [u32; AWAITED_HINTS],
    /// How many entries of [`FENCE_NAMES`] are still empty.
    unnamed: u32,
}

#[map]
static HINTS: Array<Hints> = Array::with_max_entries(1, 0);

#[inline(always)]
fn hints() -> Option<&'static mut Hints> {
    // SAFETY: the pointer is to a live map value, which is only changed in atomic steps.
    HINTS.get_ptr_mut(0).map(|hints| unsafe { &mut *hints })
}

/// Returns the count of awaited fences in this fence's group. If it is 0, no job awaits the fence.
#[inline(always)]
pub fn awaited_hint(fence: Object) -> Option<&'static mut u32> {
    let index = (fence.address / FENCE_SPACING) as usize % AWAITED_HINTS;
    Some(&mut hints()?.awaited[index])
}

#[inline(always)]
pub fn is_signalled(layout: &FenceLayout, fence: Object) -> bool {
    let flags = fence.read::<u64>(layout.flags) as u32;
    flags & layout.signalled_mask != 0
}

/// Whether a fence is a point on a timeline, which the kernel calls a `dma_fence_chain`.
#[inline(always)]
pub fn is_chain(layout: &FenceLayout, fence: Object) -> bool {
    has_operations(layout, fence, layout.chain_operations)
}

#[inline(always)]
pub fn is_array(layout: &FenceLayout, fence: Object) -> bool {
    has_operations(layout, fence, layout.array_operations)
}

/// A fence's table of operations tells its type. `operations` is the low half of that table's
/// address, or 0 if the address is not known.
#[inline(always)]
fn has_operations(layout: &FenceLayout, fence: Object, operations: u32) -> bool {
    operations != 0 && fence.read::<u64>(layout.operations) as u32 == operations
}

/// A point on a timeline wraps the fence of the actual work. This returns that inner fence for a
/// point, and any other fence as it is.
#[inline(always)]
pub fn without_chain(layout: &FenceLayout, fence: Object) -> Object {
    if is_chain(layout, fence) { fence.follow(layout.chain_fence) } else { fence }
}

/// Returns a fence's id, and asks for its names to be noted at the next chance.
#[inline(always)]
pub fn identify(layout: &FenceLayout, fence: Object) -> FenceId {
    let id: FenceId = fence.read(layout.id);
    let context = id.context as u32;
    if FENCE_NAMES.get_ptr(context).is_none()
        && let Some(empty) = zeros::<FenceName>()
        && let Some(hints) = hints()
        && FENCE_NAMES.insert(context, empty, BPF_NOEXIST.into()).is_ok()
    {
        add(&mut hints.unnamed, 1);
    }
    id
}

/// On `dma_fence_enable_signal` and `dma_fence_signaled`, whose records have the same fields.
#[tracepoint]
pub fn fence_name(context: TracePointContext) -> u32 {
    let Some(hints) = hints() else { return 0 };
    if hints.unnamed == 0 {
        return 0;
    }
    let Some(layout) = layout() else { return 0 };
    let layout = &layout.fences;
    let record = Object::at(context.as_ptr() as u64);
    let fence_context: u32 = record.read(layout.record_context);
    let Some(name) = FENCE_NAMES.get_ptr_mut(fence_context) else { return 0 };
    // SAFETY: the entry outlives the program's run, and whoever else writes it writes the same.
    let name = unsafe { &mut *name };
    if name.driver[0] == 0 {
        // The driver comes last, because user space takes it as the sign of a complete entry.
        string_field(record, layout.record_timeline).copy_string(&mut name.timeline);
        string_field(record, layout.record_driver).copy_string(&mut name.driver);
        if name.driver[0] != 0 {
            decrement_u32(&mut hints.unnamed);
        }
    }
    0
}

/// Returns where a string is in a tracepoint's record, given the offset of the string's field.
#[inline(always)]
fn string_field(record: Object, offset: u32) -> Object {
    record.field(record.read::<u32>(offset) & DATA_LOC_OFFSET_MASK)
}
