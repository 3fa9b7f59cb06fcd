//! Reports the waits of threads that do not block on a fence, but ask to be told of its signal.
//!
//! Compositors wait in this way, so that one late client does not stop them. They poll a sync file
//! or a buffer, or have a syncobj write to an eventfd. Each such request is sent with its plain
//! fences, and user space ends the wait when those are signalled.

use aya_ebpf::macros::{kprobe, map};
use aya_ebpf::maps::{LruHashMap, PerCpuArray};
use aya_ebpf::programs::ProbeContext;
use otop_common::layout::{FenceLayout, Layout};
use otop_common::maps::FenceId;
use otop_common::message::Message;
use otop_common::polls::{Asker, SignalAsked};

use crate::events::send;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::unwrapping::Unwrapping;
use crate::{fences, processes};

/// The most fences that are looked at for one request, and the most points on one timeline.
const MOST_STEPS: u32 = 12;
const MOST_ASKERS: u32 = 256;
const EPOLLIN: u32 = 1;
/// With this flag, the eventfd is written as soon as the work has been submitted.
const DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE: u32 = 1 << 2;

/// The threads that have entered the ioctl for an eventfd, by their ids.
#[map]
static IN_IOCTL: LruHashMap<u32, Asker> = LruHashMap::with_max_entries(MOST_ASKERS, 0);

/// Who asked for each eventfd whose work has not been submitted yet, by its entry's address.
#[map]
static EVENTFDS: LruHashMap<u64, Asker> = LruHashMap::with_max_entries(MOST_ASKERS, 0);

/// One for each CPU, since the kernel runs only one kprobe's program at a time on a CPU.
#[map]
static REQUESTS: PerCpuArray<Request> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
struct Request {
    asker: Asker,
    time_ns: u64,
    fences: Unwrapping,
}

/// `sync_file_poll(file, table)`
#[kprobe]
pub fn sync_file_polled(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let sync_file = Object::from_probe::<0>(&context, layout).follow(layout.drm.file_private);
    let fence = sync_file.follow(layout.polls.sync_file_fence);
    if !fences::is_signalled(&layout.fences, fence) {
        report(layout, &current_asker(layout), Unwrapping::of_fence(fence));
    }
    0
}

/// `dma_buf_poll(file, table)`. A thread that polls for reading waits for the buffer's writers.
#[kprobe]
pub fn buffer_polled(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let events: u32 = Object::from_probe::<1>(&context, layout).read(layout.polls.table_events);
    if events & EPOLLIN != 0 {
        let buffer = Object::from_probe::<0>(&context, layout).follow(layout.drm.file_private);
        let reservation = buffer.follow(layout.polls.buffer_reservation);
        report(layout, &current_asker(layout), Unwrapping::of_buffer(&layout.fences, reservation));
    }
    0
}

/// `drm_syncobj_eventfd_ioctl(device, arguments, file)`
#[kprobe]
pub fn eventfd_asked(_: ProbeContext) -> u32 {
    if let Some(layout) = layout() {
        let _ = IN_IOCTL.insert(processes::current_tid(), current_asker(layout), 0);
    }
    0
}

/// `syncobj_eventfd_entry_func(syncobj, entry)`. The ioctl calls this first. If the work has not
/// been submitted by then, it is called again in each thread that adds to the syncobj.
#[kprobe]
pub fn eventfd_checked(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let entry = Object::from_probe::<1>(&context, layout);
    let Some(asker) = take_asker(entry) else { return 0 };
    if entry.read::<u32>(layout.polls.entry_flags) & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE != 0 {
        return 0;
    }
    // The compiler may have replaced the first argument by one of its fields.
    let newest = entry.follow(layout.polls.entry_syncobj).follow(layout.polls.syncobj_fence);
    let point: u64 = entry.read(layout.polls.entry_point);
    if newest.is_null() || newest.read::<FenceId>(layout.fences.id).seqno < point {
        let _ = EVENTFDS.insert(entry.address, asker, 0);
    } else {
        report(layout, &asker, Unwrapping::of_fence(find_point(layout, newest, point)));
    }
    0
}

#[inline(always)]
fn current_asker(layout: &Layout) -> Asker {
    let process = processes::current(layout);
    Asker { process, tid: processes::current_tid().into(), start_ns: now_ns() }
}

/// Returns who asked for an eventfd, and forgets that.
#[inline(always)]
fn take_asker(entry: Object) -> Option<Asker> {
    let tid = processes::current_tid();
    // SAFETY: the entry outlives the program's run, and is copied at once.
    if let Some(&asker) = unsafe { IN_IOCTL.get(tid) } {
        let _ = IN_IOCTL.remove(tid);
        return Some(asker);
    }
    // SAFETY: as above.
    let asker = *unsafe { EVENTFDS.get(entry.address) }?;
    let _ = EVENTFDS.remove(entry.address);
    Some(asker)
}

/// Goes back along a timeline to the fence of a point, as `dma_fence_chain_find_seqno` does. The
/// point 0 stands for the newest. The result is null if the point is too far back.
#[inline(always)]
fn find_point(layout: &Layout, newest: Object, point: u64) -> Object {
    let mut fence = newest;
    for _ in 0..MOST_STEPS {
        if point == 0 || fence.read::<u64>(layout.polls.chain_previous_point) < point {
            return fence;
        }
        fence = fence.follow(layout.fences.chain_previous);
        // The kernel removes the points that are signalled.
        if !fences::is_chain(&layout.fences, fence) {
            break;
        }
    }
    Object::NULL
}

/// Sends each of a request's fences that has not been signalled.
#[inline(always)]
fn report(layout: &Layout, asker: &Asker, fences: Unwrapping) {
    let Some(request) = REQUESTS.get_ptr_mut(0) else { return };
    // SAFETY: the pointer is to a live map value, which only this run uses.
    let request = unsafe { &mut *request };
    *request = Request { asker: *asker, time_ns: now_ns(), fences };
    for _ in 0..MOST_STEPS {
        if !request.step(&layout.fences) {
            return;
        }
    }
}

impl Request {
    /// Looks at one fence. Returns `false` if none was left.
    #[inline(never)]
    fn step(&mut self, layout: &FenceLayout) -> bool {
        if self.fences.is_finished() {
            return false;
        }
        if let Some(fence) = self.fences.step(layout)
            && fence.signalled_ns == 0
        {
            send(|| Message::new(self.time_ns, SignalAsked { asker: self.asker, fence: fence.id }));
        }
        true
    }
}
