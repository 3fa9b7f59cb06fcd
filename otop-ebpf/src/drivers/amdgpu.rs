//! amdgpu's user queues and evictions, and the calls into KFD, its driver for ROCm.

use aya_ebpf::macros::{kprobe, raw_tracepoint};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use otop_common::events::{BufferEvicted, BufferOwnerFound, is_eviction};
use otop_common::layout::MoveLayout;
use otop_common::maps::FileUse;
use otop_common::message::Message;

use super::{ShortName, short_name, write_short_name};
use crate::events::send;
use crate::kernel::{Object, now_ns};
use crate::maps::layout;
use crate::relay::Role;
use crate::requests::{self, Request};
use crate::{files, processes};

/// A buffer that more clients share gets no owner.
const MOST_MAPPINGS: u32 = 4;

/// Indexed by a queue's `queue_type`. The last name is for all the other types.
const USER_QUEUES: [ShortName; 4] =
    [short_name("uq-gfx"), short_name("uq-comp"), short_name("uq-dma"), short_name("uq-misc")];

/// `amdgpu_userq_emit_fence(device, queue, fence)`: a user queue has a new job. A process feeds
/// such a queue directly, so its jobs bypass the scheduler.
#[inline(always)]
pub fn on_user_queue_fence(context: &RawTracePointContext, _: Role) -> bool {
    let Some(layout) = layout() else { return false };
    let device = Object::from_tracepoint(context, 0);
    let queue = Object::from_tracepoint(context, 1);
    let queue_type: u32 = queue.read(layout.requests.user_queue_type);
    let kind = queue_type.min(USER_QUEUES.len() as u32 - 1) as usize;
    // All of a device's queues of one kind count as one ring. There is no scheduler whose address
    // could identify that ring, so an address inside the device stands in.
    let ring = device.address + kind as u64;
    let request = Request { fence: Object::from_tracepoint(context, 2), ring, device };
    requests::submit(layout, request, move |name| {
        // The remainder changes nothing, but shows the verifier that the index is in bounds.
        write_short_name(name, &USER_QUEUES[kind % USER_QUEUES.len()]);
    })
}

/// `amdgpu_bo_move(buffer, new_placement, old_placement)`. For an eviction, the running process is
/// the one that needs the room.
#[raw_tracepoint]
pub fn buffer_move(context: RawTracePointContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    if !is_eviction(context.arg(2), context.arg(1)) {
        return 0;
    }
    let buffer = Object::from_tracepoint(&context, 0);
    let process = processes::current(layout);
    processes::remember_current(layout, &process);
    let mut device = 0;
    let mut bytes = 0;
    // The offset is 0 if the kernel has no BTF for amdgpu's buffers. Both figures then stay 0.
    if layout.moves.drm != 0 {
        device = buffer.follow(layout.moves.drm).read(layout.drm.drm_device);
        bytes = buffer.read(layout.moves.size);
    }
    let time_ns = now_ns();
    send(|| Message::new(time_ns, BufferEvicted { process, device, bytes }));
    if let Some(pid) = owner_of(&layout.moves, buffer) {
        send(|| Message::new(time_ns, BufferOwnerFound { pid: pid.into() }));
    }
    0
}

/// Returns the pid of the client that mapped a buffer first, which is the one that made it. A
/// compositor maps a client's buffer later.
#[inline(always)]
fn owner_of(layout: &MoveLayout, buffer: Object) -> Option<u32> {
    if layout.mappings == 0 {
        return None;
    }
    let mut mapping = buffer.follow(layout.mappings);
    for _ in 0..MOST_MAPPINGS {
        let older = mapping.follow(layout.mapping_next);
        if older.is_null() {
            let mut task = mapping.follow(layout.mapping_space).field(layout.space_task);
            if layout.is_task_apart != 0 {
                task = task.follow(0);
            }
            // The pid is 0 if the buffer has no mapping, or its client has never submitted a job.
            let pid = task.read(layout.task_pid);
            return if pid == 0 { None } else { Some(pid) };
        }
        mapping = older;
    }
    None
}

/// `kfd_open(inode, file)`
#[kprobe]
pub fn kfd_open(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let file = Object::from_probe::<1>(&context, layout);
    files::count_compute_call(layout, FileUse::KFD, file, FileUse::OPENS);
    0
}

/// `kfd_ioctl(file, command, argument)`
#[kprobe]
pub fn kfd_ioctl(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let file = Object::from_probe::<0>(&context, layout);
    files::count_compute_call(layout, FileUse::KFD, file, FileUse::CHANGES);
    0
}
