//! What jobs depend on, and when that is signalled.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::{map, raw_tracepoint, tracepoint};
use aya_ebpf::maps::{Array, LruHashMap};
use aya_ebpf::programs::{RawTracePointContext as Context, TracePointContext};
use otop_common::events::{Event, FenceName};
use otop_common::layout::{FenceLayout, Layout};
use otop_common::maps::FenceId;

use crate::events::{event, send};
use crate::kernel::Object;
use crate::maps::{add, layout, zeros};

/// With the members of arrays. The rest are seen only if the scheduler reports that they block the job.
const MOST_DEPENDENCIES: u32 = 16;
/// A larger array counts as one fence.
const MOST_IN_AN_ARRAY: u32 = 8;
/// An xarray's entry with these low bits is a node, or a marker if it is small.
const INTERNAL_ENTRY: u64 = 2;

/// Fences that jobs depend on. The loader sets the sizes of these two.
#[map]
static AWAITED: LruHashMap<FenceId, u8> = LruHashMap::with_max_entries(1, 0);

/// By the low half of a context, which is all that the tracepoints have.
#[map]
static FENCE_NAMES: LruHashMap<u32, FenceName> = LruHashMap::with_max_entries(1, 0);

/// Most fences are of no interest, and these counts say so for less than a search of the maps.
#[repr(C)]
struct Hints {
    /// Entries of `AWAITED`, by a few bits of their fence's address.
    awaited: [u32; 256],
    /// Entries of `FENCE_NAMES` that are still empty.
    unnamed: u32,
}

#[map]
static HINTS: Array<Hints> = Array::with_max_entries(1, 0);

#[inline(always)]
fn hints() -> Option<&'static mut Hints> {
    // SAFETY: the pointer is to a live map value, which is only changed through `add`.
    HINTS.get_ptr_mut(0).map(|hints| unsafe { &mut *hints })
}

#[inline(always)]
fn awaited(fence: Object) -> Option<&'static mut u32> {
    Some(&mut hints()?.awaited[(fence.0 >> 6) as usize & 255])
}

#[inline(always)]
fn is_kind(layout: &FenceLayout, fence: Object, operations: u32) -> bool {
    operations != 0 && fence.read::<u64>(layout.operations) as u32 == operations
}

/// A point on a timeline stands for the work that was put there.
#[inline(always)]
pub fn without_chain(layout: &FenceLayout, fence: Object) -> Object {
    if is_kind(layout, fence, layout.chain_operations) {
        fence.follow(layout.chain_fence)
    } else {
        fence
    }
}

/// Returns its id, and has its name noted at the next chance.
#[inline(always)]
pub fn introduce(layout: &FenceLayout, fence: Object) -> FenceId {
    let id: FenceId = fence.read(layout.id);
    if FENCE_NAMES.get_ptr(id.context as u32).is_none()
        && let Some(unnamed) = zeros::<FenceName>()
        && let Some(hints) = hints()
        && FENCE_NAMES.insert(id.context as u32, unnamed, BPF_NOEXIST.into()).is_ok()
    {
        add(&mut hints.unnamed, 1);
    }
    id
}

#[inline(always)]
pub fn is_signalled(layout: &FenceLayout, fence: Object) -> bool {
    fence.read::<u64>(layout.flags) as u32 & layout.signalled_mask != 0
}

#[inline(never)]
fn report(layout: &FenceLayout, job: &[u64; 2], fence: Object) {
    if is_signalled(layout, fence) {
        return;
    }
    let id = introduce(layout, fence);
    if AWAITED.insert(id, 0, BPF_NOEXIST.into()).is_ok()
        && let Some(count) = awaited(fence)
    {
        add(count, 1);
    }
    // Again, or a signal in between would be missed and the job look stuck for ever.
    if !is_signalled(layout, fence) {
        send(|| Event { fence: id, details: *job, ..event(Event::DEPENDENCY) });
    }
}

/// Reports `first` and the fences at `more`, up to an empty slot. It is one loop,
/// since the verifier takes seconds over one for arrays inside one for slots.
#[inline(always)]
fn depend(layout: &FenceLayout, job: &[u64; 2], first: Object, mut more: Object) {
    let (mut next, mut members, mut left) = (first, Object(0), 0u32);
    for _ in 0..MOST_DEPENDENCIES {
        if left > 0 {
            left -= 1;
            report(layout, job, members.follow(8 * left));
            continue;
        }
        if next.0 == 0 || next.0 & 3 != 0 {
            return;
        }
        let fence = without_chain(layout, next);
        (next, more) = if more.0 == 0 { (more, more) } else { (more.follow(0), more.at(8)) };
        if is_kind(layout, fence, layout.array_operations) {
            (left, members) = (fence.read(layout.array_count), fence.follow(layout.array_fences));
        }
        if left == 0 || left > MOST_IN_AN_ARRAY {
            left = 0;
            report(layout, job, fence);
        }
    }
}

#[inline(always)]
fn id_of(layout: &Layout, job: Object) -> [u64; 2] {
    job.follow(layout.scheduler.job_fence).read(layout.scheduler.fence_id)
}

/// A job is being queued. Older kernels have no event for what it depends on,
/// so this reads the job's own list.
#[raw_tracepoint]
pub fn job_dependencies(context: Context) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let job = Object(context.arg(0));
    let root = job.follow(layout.scheduler.job_dependencies);
    if root.0 == 0 {
        return 0;
    }
    let (first, more) = if root.0 & 3 == INTERNAL_ENTRY {
        let slots = Object(root.0 - INTERNAL_ENTRY).at(layout.scheduler.node_slots);
        (slots.follow(0), slots.at(8))
    } else {
        (root, Object(0))
    };
    depend(&layout.fences, &id_of(layout, job), first, more);
    0
}

/// Arguments: a job, and a fence that holds it up. Drivers add some this late.
#[raw_tracepoint]
pub fn job_blocked(context: Context) -> u32 {
    if let Some(layout) = layout() {
        let job = id_of(layout, Object(context.arg(0)));
        depend(&layout.fences, &job, Object(context.arg(1)), Object(0));
    }
    0
}

#[raw_tracepoint]
pub fn fence_signalled(context: Context) -> u32 {
    let Some(count) = awaited(Object(context.arg(0))).filter(|count| **count != 0) else {
        return 0;
    };
    let Some(layout) = layout() else { return 0 };
    let fence: FenceId = Object(context.arg(0)).read(layout.fences.id);
    if AWAITED.remove(fence).is_ok() {
        add(count, u32::MAX);
        send(|| Event { fence, ..event(Event::SIGNALLED) });
    }
    0
}

/// A fence's names come from calls into its driver, which only the kernel's own
/// half of a classic tracepoint can make.
#[tracepoint]
pub fn fence_name(context: TracePointContext) -> u32 {
    let Some(hints) = hints().filter(|hints| hints.unnamed != 0) else { return 0 };
    let Some(layout) = layout() else { return 0 };
    let (layout, record) = (&layout.fences, Object(context.as_ptr() as u64));
    let Some(name) = FENCE_NAMES.get_ptr_mut(record.read::<u32>(layout.record_context)) else {
        return 0;
    };
    // SAFETY: the entry outlives the program's run, and whoever else writes it writes the same.
    let name = unsafe { &mut *name };
    if name.driver[0] == 0 {
        let string = |field| record.at(record.read::<u32>(field) & 0xffff);
        string(layout.record_timeline).copy_string(&mut name.timeline);
        string(layout.record_driver).copy_string(&mut name.driver);
        add(&mut hints.unnamed, if name.driver[0] == 0 { 0 } else { u32::MAX });
    }
    0
}
