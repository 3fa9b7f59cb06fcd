//! The last totals of the clients of i915 and xe.
//!
//! fdinfo is the only source of their engine time, and it vanishes when its file is closed.
//! These probes read the same counters from then on, until the driver frees them. Here a
//! `client` is the driver's structure with those counters: an `i915_drm_client` or an `xe_file`.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{kprobe, map};
use aya_ebpf::maps::{HashMap, LruHashMap};
use aya_ebpf::programs::ProbeContext;
use bytemuck::Zeroable;
use otop_common::layout::{ClientLayout, Layout};
use otop_common::maps::{ClosedClient, MAX_CLOSED_CLIENTS, Name};

use crate::kernel::{Object, now_ns};
use crate::maps::{count_loss, insert, layout};
use crate::processes;

const MAX_CLOSING_CLIENTS: u32 = 512;
const MAX_XE_DEVICES: u32 = 32;

/// The clients whose file is closed, by their address. The driver frees each a little later in
/// a worker, when its last job has retired.
#[map]
static CLOSING: LruHashMap<u64, ClosedClient> =
    LruHashMap::with_max_entries(MAX_CLOSING_CLIENTS, 0);

/// The readings of their totals. User space takes them out.
#[map]
static CLOSED: HashMap<ReadingKey, ClosedClient> =
    HashMap::with_max_entries(MAX_CLOSED_CLIENTS, BPF_F_NO_PREALLOC);

/// The rate of each xe device's cycles, by the device's name. User space takes them out.
#[map]
static CYCLE_RATES: LruHashMap<Name, u32> = LruHashMap::with_max_entries(MAX_XE_DEVICES, 0);

#[repr(C)]
struct ReadingKey {
    time_ns: u64,
    client_id: u64,
}

/// Whether a client's totals can still change after a reading.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Interim,
    Last,
}

/// Starts to follow a client whose file the running process is closing.
#[inline(always)]
fn note_close(layout: &Layout, offsets: &ClientLayout, file: Object, client: Object, driver: u32) {
    let mut entry = ClosedClient::zeroed();
    entry.process = processes::current(layout);
    entry.driver = driver;
    entry.time_ns = now_ns();
    entry.id = match offsets.own_id {
        0 => file.read(offsets.file_id),
        own_id => client.read::<u32>(own_id).into(),
    };
    let drm = file.follow(layout.drm.file_minor).follow(layout.drm.minor_drm);
    copy_device_name(layout, drm, &mut entry.device);
    if driver == ClosedClient::XE {
        entry.cycles_a_second = xe_cycle_rate(layout, drm);
    }
    processes::introduce_current(layout, &entry.process);
    if CLOSING.insert(client.address, entry, 0).is_err() {
        count_loss();
    }
}

#[inline(always)]
fn copy_device_name(layout: &Layout, drm: Object, name: &mut Name) {
    drm.follow(layout.drm.drm_device).follow(layout.core.device_name).copy_string(name);
}

/// Reports a client's totals if it is closed and they have changed.
#[inline(always)]
fn report(offsets: &ClientLayout, client: Object, reading: Reading) {
    let Some(entry) = CLOSING.get_ptr_mut(client.address) else { return };
    // SAFETY: the entry outlives the program's run.
    let entry = unsafe { &mut *entry };
    let totals = client.read(offsets.totals);
    // The totals only grow, so their sum changes whenever one of them does.
    if sum(totals) != sum(entry.totals) {
        entry.totals = totals;
        let closed = ClosedClient { time_ns: now_ns(), ..*entry };
        insert(&CLOSED, &ReadingKey { time_ns: closed.time_ns, client_id: closed.id }, &closed);
    }
    // This comes after the insertion, so that user space finds the client in at least one map.
    if reading == Reading::Last {
        let _ = CLOSING.remove(client.address);
    }
}

#[inline(always)]
fn sum(totals: [u64; 6]) -> u64 {
    totals.into_iter().fold(0, u64::wrapping_add)
}

/// `i915_gem_context_close(file)`
#[kprobe]
pub fn i915_close(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let offsets = &layout.i915_clients;
    let file = Object::from_probe::<0>(&context, layout);
    let client = file.follow(offsets.file_private).follow(offsets.private_client);
    note_close(layout, offsets, file, client, ClosedClient::I915);
    0
}

/// `__i915_drm_client_free(references)`
#[kprobe]
pub fn i915_free(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let offsets = &layout.i915_clients;
    let client = Object::from_probe::<0>(&context, layout).container(offsets.references);
    report(offsets, client, Reading::Last);
    0
}

/// xe's device begins with DRM's, so the two have the same address.
#[inline(always)]
fn xe_cycle_rate(layout: &Layout, drm: Object) -> u32 {
    drm.follow(layout.xe_clients.device_gt).read(layout.xe_clients.gt_clock)
}

/// `xe_file_open(drm, file)`. User space needs the rate to turn a new client's first cycles
/// into time.
#[kprobe]
pub fn xe_open(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let drm = Object::from_probe::<0>(&context, layout);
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
    let file = Object::from_probe::<1>(&context, layout);
    let client = file.follow(offsets.file_private);
    note_close(layout, offsets, file, client, ClosedClient::XE);
    report_xe(offsets, client);
    0
}

/// `xe_file_put(client)`. A queue lets go of its client once its time is in the totals.
///
/// Compilers inline the function that frees the client, and can inline this one into
/// `xe_file_close`. So the last reference may go unseen, and each that is seen makes a report.
#[kprobe]
pub fn xe_put(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    report_xe(&layout.xe_clients, Object::from_probe::<0>(&context, layout));
    0
}

/// For a client that is about to lose a reference.
#[inline(always)]
fn report_xe(offsets: &ClientLayout, client: Object) {
    let references: u32 = client.read(offsets.references);
    let reading = if references == 1 { Reading::Last } else { Reading::Interim };
    report(offsets, client, reading);
}

/// `xe_file_get(client)`. This client is open, so an entry with its address is left over from
/// an earlier client whose last reference went unseen.
#[kprobe]
pub fn xe_get(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let client = Object::from_probe::<0>(&context, layout);
    let _ = CLOSING.remove(client.address);
    0
}
