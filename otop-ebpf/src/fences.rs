//! What jobs depend on, and when that is signalled.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::{map, raw_tracepoint, tracepoint};
use aya_ebpf::maps::{Array, LruHashMap, PerCpuArray};
use aya_ebpf::programs::{RawTracePointContext as Context, TracePointContext};
use otop_common::events::{Event, FenceName};
use otop_common::layout::{FenceLayout, Layout};
use otop_common::maps::FenceId;

use crate::events::{event, send};
use crate::in_flight;
use crate::kernel::{Object, now_ns};
use crate::maps::{add, can_be_preempted, layout, zeros};
use crate::relay::Turn;

/// Each fence, timeline point and array takes a step. The fences beyond these
/// are seen only if the scheduler reports that they block the job.
const MOST_STEPS: u32 = 32;
/// The scheduler reports one fence at a time, and every step costs the verifier time.
const MOST_STEPS_FOR_ONE: u32 = 8;
/// A larger array counts as one fence.
const MOST_IN_AN_ARRAY: u32 = 16;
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

/// A job whose dependencies are being reported, and how far that has got.
#[repr(C)]
struct Walk {
    job: [u64; 2],
    /// Fences that were signalled before this time never held the job up.
    queued_ns: u64,
    /// The next fence to look at, or 0 to take it from `slot`.
    next: Object,
    /// The address of the next slot in the job's list, or 0.
    slot: Object,
    /// The array that is being read, and how many of its fences are left.
    members: Object,
    left: u64,
    /// The kind of event for the current slot's fences.
    kind: u64,
}

#[inline(always)]
fn report(layout: &FenceLayout, walk: &Walk, fence: Object) {
    let send_dependency = |id| {
        send(|| Event { fence: id, details: walk.job, ..event(walk.kind as u32) });
    };
    if !is_signalled(layout, fence) {
        let id = introduce(layout, fence);
        if AWAITED.insert(id, 0, BPF_NOEXIST.into()).is_ok()
            && let Some(count) = awaited(fence)
        {
            add(count, 1);
        }
        // Again, or a signal in between would be missed and the job look stuck for ever.
        if !is_signalled(layout, fence) {
            return send_dependency(id);
        }
    }
    // This probe can run late, and the fence itself remembers when it was signalled.
    let time_ns: u64 = fence.read(layout.signal_time);
    if walk.queued_ns < time_ns && time_ns <= now_ns() {
        let id = fence.read(layout.id);
        send_dependency(id);
        send(|| Event { fence: id, time_ns, ..event(Event::SIGNALLED) });
    }
}

/// Looks at one fence, timeline point or array. Returns whether there may be more.
#[inline(never)]
fn step(layout: &FenceLayout, walk: &mut Walk) -> bool {
    let mut fence = walk.next;
    if walk.left > 0 {
        walk.left -= 1;
        fence = walk.members.follow(8 * walk.left as u32);
    } else {
        if fence.0 == 0 && walk.slot.0 != 0 {
            fence = walk.slot.follow(0);
            walk.slot = walk.slot.at(8);
            walk.kind = Event::DEPENDENCY.into();
        }
        if fence.0 == 0 || fence.0 & 3 != 0 {
            return false;
        }
        walk.next = Object(0);
        // A point on a timeline stands for its own work and for all the points before it.
        if is_kind(layout, fence, layout.chain_operations) {
            walk.next = fence.follow(layout.chain_previous);
            walk.kind = Event::WRAPPED_DEPENDENCY.into();
            fence = fence.follow(layout.chain_fence);
        }
        if is_kind(layout, fence, layout.array_operations) {
            let count: u32 = fence.read(layout.array_count);
            if count <= MOST_IN_AN_ARRAY {
                walk.members = fence.follow(layout.array_fences);
                walk.left = count.into();
                walk.kind = Event::WRAPPED_DEPENDENCY.into();
                return true;
            }
        }
    }
    report(layout, walk, fence);
    true
}

/// The state of each walk that is under way, for each CPU and program. It is not on the
/// stack, because the verifier would then follow every path through every step.
#[map]
static WALKS: PerCpuArray<Walk> = PerCpuArray::with_max_entries(WALKERS * TURNS, 0);

const TURNS: u32 = 3;
const WALKERS: u32 = 3;

/// The programs that walk. The kernel never has a CPU in one program twice.
#[derive(Clone, Copy)]
enum Walker {
    Queue,
    Blocked,
    HandOver,
}

/// Reports `first`, and then the fences from `slot` on up to an empty one.
#[inline(always)]
fn depend(layout: &Layout, walker: Walker, turn: Turn, job: Object, first: Object, slot: Object) {
    let Some(walk) = WALKS.get_ptr_mut(walker as u32 * TURNS + turn as u32) else { return };
    // SAFETY: the pointer is to a live map value, which only this run uses.
    let walk = unsafe { &mut *walk };
    let fence = job.follow(layout.scheduler.job_fence);
    let mut queued_ns = u64::MAX;
    if let Some(record) = in_flight::find(fence.0).filter(|record| record.queued_ns != 0) {
        queued_ns = record.queued_ns;
        if !matches!(walker, Walker::Blocked) {
            record.dependencies_sent = 1;
        }
    }
    *walk = Walk {
        job: fence.read(layout.scheduler.fence_id),
        queued_ns,
        next: first,
        slot,
        members: Object(0),
        left: 0,
        kind: Event::DEPENDENCY.into(),
    };
    let steps = if matches!(walker, Walker::Blocked) { MOST_STEPS_FOR_ONE } else { MOST_STEPS };
    for _ in 0..steps {
        if !step(&layout.fences, walk) {
            return;
        }
    }
}

/// Older kernels have no event for what a job depends on, so this reads the job's own list.
#[inline(always)]
fn depend_on_list(layout: &Layout, walker: Walker, turn: Turn, job: Object) {
    let mut first = job.follow(layout.scheduler.job_dependencies);
    let mut slot = Object(0);
    if first.0 == 0 {
        return;
    }
    if first.0 & 3 == INTERNAL_ENTRY {
        slot = Object(first.0 - INTERNAL_ENTRY).at(layout.scheduler.node_slots);
        first = Object(0);
    }
    depend(layout, walker, turn, job, first, slot);
}

/// A job is being queued. If the kernel skips this, `signalled` makes up for it.
#[raw_tracepoint]
pub fn job_dependencies(context: Context) -> u32 {
    if let Some(layout) = layout() {
        depend_on_list(layout, Walker::Queue, Turn::First, Object(context.arg(0)));
    }
    0
}

/// Arguments: a job, and a fence that holds it up. Drivers add some this late. A spare
/// cannot tell that this was done before, and user space drops what comes twice.
#[inline(always)]
pub fn blocked(context: &Context, turn: Turn) -> Option<()> {
    let job = Object(context.arg(0));
    depend(layout()?, Walker::Blocked, turn, job, Object(context.arg(1)), Object(0));
    Some(())
}

#[inline(always)]
pub fn signalled(context: &Context, turn: Turn) -> Option<()> {
    let fence = Object(context.arg(0));
    // This is a job's hand-over. The kernels that can skip a probe keep its list until then.
    if can_be_preempted()
        && let Some(job) = in_flight::find(fence.0)
        && job.address != 0
        && job.dependencies_sent == 0
    {
        depend_on_list(layout()?, Walker::HandOver, turn, Object(job.address));
    }
    let count = awaited(fence).filter(|count| **count != 0)?;
    let id: FenceId = fence.read(layout()?.fences.id);
    AWAITED.remove(id).ok()?;
    add(count, 1u32.wrapping_neg());
    send(|| Event { fence: id, ..event(Event::SIGNALLED) });
    Some(())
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
