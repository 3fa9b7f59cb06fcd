//! Reports which fences a job depends on, and when those are signalled.
//!
//! A job keeps its dependencies in an xarray, here called its list. Each is a plain fence, an array
//! of fences, or a point on a timeline. A point stands for its own work and for all the points
//! before it.
//!
//! 1. When a job is queued, a [`Walk`] goes through its list and reports the plain fences.
//! 2. Each of those that is not yet signalled goes into [`AWAITED`].
//! 3. When a fence in `AWAITED` is signalled, [`on_signal`] reports that and removes the fence.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{LruHashMap, PerCpuArray};
use aya_ebpf::programs::RawTracePointContext;
use otop_common::events::{DependencyFound, FenceSignalled};
use otop_common::layout::{FenceLayout, Layout};
use otop_common::maps::FenceId;
use otop_common::message::Message;

use crate::atomic::{add, decrement_u32};
use crate::events::send;
use crate::kernel::{Object, POINTER_SIZE, now_ns};
use crate::maps::{can_be_preempted, layout};
use crate::relay::Role;
use crate::{fences, in_flight};

/// Each fence, timeline point and array in a job's list takes a step. The fences beyond this
/// many are seen only if the scheduler reports that they block the job.
const MOST_STEPS_FOR_A_LIST: u32 = 32;
/// The limit for a walk from one fence that blocks a job. It is lower, because each step makes the
/// program slower to verify.
const MOST_STEPS_FOR_A_FENCE: u32 = 8;
/// A larger array is reported as if it were one plain fence.
const MOST_IN_AN_ARRAY: u32 = 16;
/// These bits of an xarray's entry give its type. They are 0 in an ordinary pointer.
const XA_TYPE_MASK: u64 = 3;
/// An entry of this type points to a node with further entries, or is a marker if it is small.
const XA_INTERNAL: u64 = 2;

/// The set of unsignalled fences that jobs depend on. The values mean nothing. The loader sets the
/// map's size.
#[map]
static AWAITED: LruHashMap<FenceId, u8> = LruHashMap::with_max_entries(1, 0);

/// One walk for each CPU and program, since a CPU is never inside the same program twice. If a walk
/// were on the stack, the verifier would track its fields along every path through every step.
#[map]
static WALKS: PerCpuArray<Walk> = PerCpuArray::with_max_entries(Occasion::COUNT * Role::COUNT, 0);

/// The events at which a job's dependencies are walked. Each has programs of its own.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// The job is queued, and its whole list is walked.
    Queued = 0,
    /// The scheduler finds the job held up by a fence, and only that fence is walked.
    Blocked = 1,
    /// The job is handed over, and its list is walked if that was not done when it was queued.
    HandedOver = 2,
}

impl Occasion {
    const COUNT: u32 = 3;
}

/// Where a walk begins. One of the two is null.
struct Origin {
    /// A single dependency.
    fence: Object,
    /// The first of a row of slots with dependencies, which ends at an empty one.
    slots: Object,
}

/// How far the reporting of one job's dependencies has got.
#[repr(C)]
struct Walk {
    job: FenceId,
    /// A fence that was signalled before this time never held the job up.
    queued_ns: u64,
    /// The next fence to look at, or null to take one from `next_slot`.
    next_fence: Object,
    /// The next slot in the job's list, or null.
    next_slot: Object,
    /// The fences of the array that is being read. They are taken from the last to the first.
    members: Object,
    members_left: u64,
    /// Non-zero while the walk is inside a timeline point or an array.
    is_wrapped: u64,
}

/// `drm_sched_job_queue(job, entity)`. If the kernel skips this, [`on_signal`] makes up for it.
#[raw_tracepoint]
pub fn job_dependencies(context: RawTracePointContext) -> u32 {
    if let Some(layout) = layout() {
        walk_list(layout, Occasion::Queued, Role::First, Object::from_tracepoint(&context, 0));
    }
    0
}

/// `drm_sched_job_unschedulable(job, fence)`: a fence holds a job up. Drivers add some dependencies
/// after a job is queued, and only this event shows those.
///
/// A spare cannot tell whether the event has been handled, so user space drops any repeats.
#[inline(always)]
pub fn on_blocked(context: &RawTracePointContext, role: Role) -> bool {
    let job = Object::from_tracepoint(context, 0);
    let Some(layout) = layout() else { return false };
    let origin = Origin { fence: Object::from_tracepoint(context, 1), slots: Object::NULL };
    walk_from(layout, Occasion::Blocked, role, job, origin);
    true
}

/// `dma_fence_signaled(fence)`, which fires for every fence in the system.
#[inline(always)]
pub fn on_signal(context: &RawTracePointContext, role: Role) -> bool {
    let fence = Object::from_tracepoint(context, 0);
    // If the fence has a job's record, this signal is that job's hand-over. It is the last chance
    // to walk a list that was missed because the queue event was skipped. On the kernels that can
    // skip a probe, the list is still intact at this point.
    if can_be_preempted()
        && let Some(job) = in_flight::find(fence)
        && !job.bypasses_scheduler()
        && job.dependencies_sent == 0
    {
        let Some(layout) = layout() else { return false };
        walk_list(layout, Occasion::HandedOver, role, Object::at(job.address));
    }
    send_signal_if_awaited(fence)
}

/// Returns whether the fence was awaited.
#[inline(always)]
fn send_signal_if_awaited(fence: Object) -> bool {
    let Some(hint) = fences::awaited_hint(fence) else { return false };
    if *hint == 0 {
        return false;
    }
    let Some(layout) = layout() else { return false };
    let id: FenceId = fence.read(layout.fences.id);
    if AWAITED.remove(id).is_err() {
        return false;
    }
    decrement_u32(hint);
    send(|| Message::new(now_ns(), FenceSignalled { fence: id }));
    true
}

/// Reads the job's own list, because older kernels have no event for its dependencies.
#[inline(always)]
fn walk_list(layout: &Layout, occasion: Occasion, role: Role, job: Object) {
    let head = job.follow(layout.scheduler.job_dependencies);
    if head.is_null() {
        return;
    }
    // An xarray keeps a single entry in its head, and more than that in a node.
    let origin = if head.address & XA_TYPE_MASK == XA_INTERNAL {
        let node = Object::at(head.address - XA_INTERNAL);
        Origin { fence: Object::NULL, slots: node.field(layout.scheduler.node_slots) }
    } else {
        Origin { fence: head, slots: Object::NULL }
    };
    walk_from(layout, occasion, role, job, origin);
}

/// Sets up this program's walk for a job, and runs it to its end or to the limit of steps.
#[inline(always)]
fn walk_from(layout: &Layout, occasion: Occasion, role: Role, job: Object, origin: Origin) {
    let Some(walk) = WALKS.get_ptr_mut(occasion as u32 * Role::COUNT + role as u32) else { return };
    // SAFETY: the pointer is to a live map value, which only this run uses.
    let walk = unsafe { &mut *walk };
    let is_whole_list = occasion != Occasion::Blocked;
    let job_fence = job.follow(layout.scheduler.job_fence);
    // If the job's time of queueing is unknown, `u64::MAX` makes `report` pass over every fence
    // that is already signalled.
    let mut queued_ns = u64::MAX;
    if let Some(record) = in_flight::find(job_fence)
        && record.queued_ns != 0
    {
        queued_ns = record.queued_ns;
        if is_whole_list {
            record.dependencies_sent = 1;
        }
    }
    *walk = Walk {
        job: job_fence.read(layout.scheduler.fence_id),
        queued_ns,
        next_fence: origin.fence,
        next_slot: origin.slots,
        members: Object::NULL,
        members_left: 0,
        is_wrapped: 0,
    };
    let most_steps = if is_whole_list { MOST_STEPS_FOR_A_LIST } else { MOST_STEPS_FOR_A_FENCE };
    for _ in 0..most_steps {
        if !walk.step(&layout.fences) {
            return;
        }
    }
}

impl Walk {
    /// Looks at one fence, timeline point or array. Returns whether there may be more.
    #[inline(never)]
    fn step(&mut self, layout: &FenceLayout) -> bool {
        let mut fence;
        if self.members_left > 0 {
            self.members_left -= 1;
            fence = self.members.follow(POINTER_SIZE * self.members_left as u32);
        } else {
            let Some(next) = self.take_next() else { return false };
            fence = next;
            if fences::is_chain(layout, fence) {
                self.next_fence = fence.follow(layout.chain_previous);
                self.is_wrapped = 1;
                fence = fence.follow(layout.chain_fence);
            }
            if self.enter_array(layout, fence) {
                return true;
            }
        }
        self.report(layout, fence);
        true
    }

    /// Takes the previous point of the current timeline, or else the next entry of the list.
    /// Returns `None` at an empty slot, or at an entry that is the xarray's own and not a fence.
    #[inline(always)]
    fn take_next(&mut self) -> Option<Object> {
        let mut fence = self.next_fence;
        if fence.is_null() && !self.next_slot.is_null() {
            fence = self.next_slot.follow(0);
            self.next_slot = self.next_slot.field(POINTER_SIZE);
            self.is_wrapped = 0;
        }
        if fence.is_null() || fence.address & XA_TYPE_MASK != 0 {
            return None;
        }
        self.next_fence = Object::NULL;
        Some(fence)
    }

    /// Returns whether the fence is an array, whose members the next steps will report.
    #[inline(always)]
    fn enter_array(&mut self, layout: &FenceLayout, fence: Object) -> bool {
        if !fences::is_array(layout, fence) {
            return false;
        }
        let count: u32 = fence.read(layout.array_count);
        if count > MOST_IN_AN_ARRAY {
            return false;
        }
        self.members = fence.follow(layout.array_fences);
        self.members_left = count.into();
        self.is_wrapped = 1;
        true
    }

    /// Reports a fence if it holds the job up, or has done so.
    #[inline(always)]
    fn report(&self, layout: &FenceLayout, fence: Object) {
        if !fences::is_signalled(layout, fence) {
            let id = fences::identify(layout, fence);
            await_signal(fence, id);
            // The fence may have been signalled just before `await_signal`. Without this second
            // check, that signal would never be reported, and the job would seem to be stuck for
            // ever.
            if !fences::is_signalled(layout, fence) {
                self.send_dependency(id);
                return;
            }
        }
        // The fence is signalled. If that happened after the job was queued, it did hold the job
        // up.
        let signalled_ns: u64 = fence.read(layout.signal_time);
        if self.queued_ns < signalled_ns && signalled_ns <= now_ns() {
            let id = fence.read(layout.id);
            self.send_dependency(id);
            send(|| Message::new(signalled_ns, FenceSignalled { fence: id }));
        }
    }

    #[inline(always)]
    fn send_dependency(&self, fence: FenceId) {
        send(|| {
            let time_ns = now_ns();
            let found = DependencyFound { job: self.job, fence, is_wrapped: self.is_wrapped };
            Message::new(time_ns, found)
        });
    }
}

/// Makes [`on_signal`] report this fence.
#[inline(always)]
pub fn await_signal(fence: Object, id: FenceId) {
    if AWAITED.insert(id, 0, BPF_NOEXIST.into()).is_ok()
        && let Some(hint) = fences::awaited_hint(fence)
    {
        add(hint, 1);
    }
}
