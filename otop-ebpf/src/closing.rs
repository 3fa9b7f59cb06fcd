//! The last totals of Intel's clients. fdinfo is the only source of their engine time,
//! and it vanishes with its client. These probes read the same counters from the time
//! that the client is closed until the driver frees them.

use aya_ebpf::macros::{kprobe, map};
use aya_ebpf::maps::{HashMap, LruHashMap};
use aya_ebpf::programs::ProbeContext;
use bytemuck::Zeroable;
use otop_common::layout::{ClientLayout, Layout};
use otop_common::maps::{ClosedClient, MAX_CLOSED_CLIENTS, Name};

use crate::files::argument;
use crate::kernel::{Object, now_ns};
use crate::maps::{count_loss, insert, layout};
use crate::processes;

/// Clients whose file is closed, by the address of the structure with their totals. The driver
/// frees each a little later in a worker, when its last job has retired.
#[map]
static CLOSING: LruHashMap<u64, ClosedClient> = LruHashMap::with_max_entries(512, 0);

/// Their totals, by the time of reading and their id. User space takes them out.
#[map]
static CLOSED: HashMap<[u64; 2], ClosedClient> =
    HashMap::with_max_entries(MAX_CLOSED_CLIENTS, aya_ebpf::bindings::BPF_F_NO_PREALLOC);

/// The rate of each xe device's cycles, by the device's name. User space takes them out.
#[map]
static CYCLE_RATES: LruHashMap<Name, u32> = LruHashMap::with_max_entries(32, 0);

#[inline(always)]
fn copy_device_name(layout: &Layout, drm: Object, name: &mut Name) {
    drm.follow(layout.drm.drm_device).follow(layout.core.device_name).copy_string(name);
}

/// `owner` is the driver's structure that holds the totals.
#[inline(always)]
fn note_close(layout: &Layout, offsets: &ClientLayout, file: Object, owner: Object, driver: u32) {
    let mut client = ClosedClient::zeroed();
    client.process = processes::current(layout);
    client.driver = driver;
    client.time_ns = now_ns();
    client.id = match offsets.own_id {
        0 => file.read(offsets.file_id),
        own_id => owner.read::<u32>(own_id).into(),
    };
    let drm = file.follow(layout.drm.file_minor).follow(layout.drm.minor_drm);
    copy_device_name(layout, drm, &mut client.device);
    if driver == ClosedClient::XE {
        client.cycles_a_second = xe_cycle_rate(layout, drm);
    }
    processes::introduce_current(layout, &client.process);
    if CLOSING.insert(owner.0, client, 0).is_err() {
        count_loss();
    }
}

/// Reports a closed client's totals if they have changed.
#[inline(always)]
fn report(offsets: &ClientLayout, owner: Object, is_last: bool) -> Option<()> {
    // SAFETY: the entry outlives the program's run.
    let closing = unsafe { &mut *CLOSING.get_ptr_mut(owner.0)? };
    let totals: [u64; 6] = owner.read(offsets.totals);
    // The totals only grow, so their sum tells whether they have.
    let sum = |totals: [u64; 6]| totals.into_iter().fold(0, u64::wrapping_add);
    if sum(totals) != sum(closing.totals) {
        closing.totals = totals;
        let client = ClosedClient { time_ns: now_ns(), ..*closing };
        insert(&CLOSED, &[client.time_ns, client.id], &client);
    }
    // In this order, user space finds the client in at least one of the two maps.
    if is_last {
        CLOSING.remove(owner.0).ok()?;
    }
    Some(())
}

/// `i915_gem_context_close(file)`
#[kprobe]
pub fn i915_close(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let offsets = &layout.i915_clients;
    let file = Object(argument::<0>(&context, layout));
    let client = file.follow(offsets.file_private).follow(offsets.private_client);
    note_close(layout, offsets, file, client, ClosedClient::I915);
    0
}

/// `__i915_drm_client_free(references)`
#[kprobe]
pub fn i915_free(context: ProbeContext) -> u32 {
    if let Some(layout) = layout() {
        let offsets = &layout.i915_clients;
        let client = argument::<0>(&context, layout).wrapping_sub(offsets.references.into());
        report(offsets, Object(client), true);
    }
    0
}

/// xe's device begins with DRM's.
#[inline(always)]
fn xe_cycle_rate(layout: &Layout, drm: Object) -> u32 {
    drm.follow(layout.xe_clients.device_gt).read(layout.xe_clients.gt_clock)
}

/// `xe_file_open(drm, file)`. Without the rate, a new client's first cycles are no time.
#[kprobe]
pub fn xe_open(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let drm = Object(argument::<0>(&context, layout));
    let mut device = Name::zeroed();
    copy_device_name(layout, drm, &mut device);
    let _ = CYCLE_RATES.insert(device, xe_cycle_rate(layout, drm), 0);
    0
}

/// `xe_file_close(drm, file)`
#[kprobe]
pub fn xe_close(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let offsets = &layout.xe_clients;
    let file = Object(argument::<1>(&context, layout));
    let client = file.follow(offsets.file_private);
    note_close(layout, offsets, file, client, ClosedClient::XE);
    report_xe(offsets, client);
    0
}

#[inline(always)]
fn report_xe(offsets: &ClientLayout, client: Object) {
    report(offsets, client, client.read::<u32>(offsets.references) == 1);
}

/// `xe_file_put(client)`. A queue lets go of its client once its time is in the totals.
/// Compilers inline the function that frees the client, and can inline this one into
/// `xe_file_close`. So the last reference may go unseen, and each one that is seen reports.
#[kprobe]
pub fn xe_put(context: ProbeContext) -> u32 {
    if let Some(layout) = layout() {
        report_xe(&layout.xe_clients, Object(argument::<0>(&context, layout)));
    }
    0
}

/// `xe_file_get(client)`. This client is open, so an entry with its address is an older one's.
#[kprobe]
pub fn xe_get(context: ProbeContext) -> u32 {
    if let Some(layout) = layout() {
        let _ = CLOSING.remove(argument::<0>(&context, layout));
    }
    0
}
