//! Saves the engine time of an i915 or xe client whose file is being closed.
//!
//! For these drivers, otop normally reads a client's totals of engine time from fdinfo. That
//! vanishes with the file, so the time since the previous tick would be lost. The driver's own
//! structure with the totals lives a little longer, and these probes read it there. In this file,
//! `client` is that structure: an `i915_drm_client` or an `xe_file`.
//!
//! 1. A process closes the file. [`note_close`] puts the client into [`CLOSING`].
//! 2. The driver finishes the client's last jobs, and drops its references to the client. otop sees
//!    i915 free the client ([`i915_free`]), and sees xe drop a reference ([`xe_put`]).
//! 3. At each of those moments, [`report`] copies the totals into [`CLOSED`]. The last report also
//!    takes the client out of `CLOSING`.
//! 4. At its next tick, user space empties `CLOSED` and keeps the newest report of each client.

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

/// The length of `ClosedClient::totals`. xe has this many classes of engine, and i915 one fewer.
const ENGINE_CLASSES: usize = 6;
const MAX_CLOSING_CLIENTS: u32 = 512;
const MAX_XE_DEVICES: u32 = 32;

/// The clients whose file is closed and that the driver has yet to free, by their address. An entry
/// has the time of the close and the totals that were last reported, which are zeros at first.
#[map]
static CLOSING: LruHashMap<u64, ClosedClient> =
    LruHashMap::with_max_entries(MAX_CLOSING_CLIENTS, 0);

/// The reports that user space has yet to take. One client can have several.
#[map]
static CLOSED: HashMap<ReportKey, ClosedClient> =
    HashMap::with_max_entries(MAX_CLOSED_CLIENTS, BPF_F_NO_PREALLOC);

/// xe counts engine time in cycles. This holds each device's cycles a second, by the device's name,
/// until user space takes them.
#[map]
static CYCLE_RATES: LruHashMap<Name, u32> = LruHashMap::with_max_entries(MAX_XE_DEVICES, 0);

/// The time is part of the key, so a new report never replaces one that user space is taking.
#[repr(C)]
struct ReportKey {
    time_ns: u64,
    client_id: u64,
}

/// What becomes of a client after a report.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// Something still holds a reference to it, so its totals may grow further.
    LivesOn,
    /// The driver is about to free it, so these are its final totals.
    Freed,
}

/// Puts a client into [`CLOSING`]. The running process is closing `file`, the client's `drm_file`.
/// `driver` is `ClosedClient::I915` or `ClosedClient::XE`.
#[inline(always)]
fn note_close(layout: &Layout, offsets: &ClientLayout, file: Object, client: Object, driver: u32) {
    let mut entry = ClosedClient::zeroed();
    entry.process = processes::current(layout);
    entry.driver = driver;
    entry.time_ns = now_ns();
    // This is the id that fdinfo showed. DRM keeps it in the file, but on old kernels i915 keeps an
    // id of its own in the client. `own_id` is the offset of that field, or 0 if there is none.
    entry.id = match offsets.own_id {
        0 => file.read(offsets.file_id),
        offset => client.read::<u32>(offset).into(),
    };
    let drm = file.follow(layout.drm.file_minor).follow(layout.drm.minor_drm);
    copy_device_name(layout, drm, &mut entry.device);
    if driver == ClosedClient::XE {
        entry.cycles_a_second = xe_cycle_rate(layout, drm);
    }
    // The process may be exiting, and user space will need its name for the report.
    processes::remember_current(layout, &entry.process);
    if CLOSING.insert(client.address, entry, 0).is_err() {
        count_loss();
    }
}

/// `drm` is a `drm_device`. The name is that of the hardware behind it, such as a PCI address.
#[inline(always)]
fn copy_device_name(layout: &Layout, drm: Object, name: &mut Name) {
    drm.follow(layout.drm.drm_device).follow(layout.core.device_name).copy_string(name);
}

/// Copies a client's totals into [`CLOSED`], unless they are the same as in its previous report. It
/// does nothing for a client whose file is still open.
#[inline(always)]
fn report(offsets: &ClientLayout, client: Object, fate: Fate) {
    let Some(entry) = CLOSING.get_ptr_mut(client.address) else { return };
    // SAFETY: the entry outlives the program's run.
    let entry = unsafe { &mut *entry };
    let totals = client.read(offsets.totals);
    // Comparing the sums takes one branch, which is less work for the verifier than comparing the
    // arrays. It gives the same answer, because the totals only grow.
    if sum(totals) != sum(entry.totals) {
        entry.totals = totals;
        let closed = ClosedClient { time_ns: now_ns(), ..*entry };
        insert(&CLOSED, &ReportKey { time_ns: closed.time_ns, client_id: closed.id }, &closed);
    }
    // The removal comes after the report, so that user space finds the client in at least one map.
    if fate == Fate::Freed {
        let _ = CLOSING.remove(client.address);
    }
}

#[inline(always)]
fn sum(totals: [u64; ENGINE_CLASSES]) -> u64 {
    totals.into_iter().fold(0, u64::wrapping_add)
}

/// `i915_gem_context_close(file)`, which i915 calls when a file is closed.
#[kprobe]
pub fn i915_close(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let offsets = &layout.i915_clients;
    let file = Object::from_probe::<0>(&context, layout);
    let client = file.follow(offsets.file_private).follow(offsets.private_client);
    note_close(layout, offsets, file, client, ClosedClient::I915);
    0
}

/// `__i915_drm_client_free(kref)`. Its argument points to the reference count inside the client.
#[kprobe]
pub fn i915_free(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let offsets = &layout.i915_clients;
    let client = Object::from_probe::<0>(&context, layout).container(offsets.references);
    report(offsets, client, Fate::Freed);
    0
}

/// Returns a device's cycles a second. An `xe_device` begins with its `drm_device`, so `drm` is the
/// address of both.
#[inline(always)]
fn xe_cycle_rate(layout: &Layout, drm: Object) -> u32 {
    drm.follow(layout.xe_clients.device_gt).read(layout.xe_clients.gt_clock)
}

/// `xe_file_open(drm, file)`. It notes the device's rate of cycles, which user space needs to turn
/// a new client's first cycles into time.
#[kprobe]
pub fn xe_open(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let drm = Object::from_probe::<0>(&context, layout);
    let mut device = Name::zeroed();
    copy_device_name(layout, drm, &mut device);
    let _ = CYCLE_RATES.insert(device, xe_cycle_rate(layout, drm), 0);
    0
}

/// `xe_file_close(drm, file)`, which ends by dropping the file's own reference to the client.
#[kprobe]
pub fn xe_close(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let offsets = &layout.xe_clients;
    let file = Object::from_probe::<1>(&context, layout);
    let client = file.follow(offsets.file_private);
    note_close(layout, offsets, file, client, ClosedClient::XE);
    // If the compiler has inlined `xe_file_put` here, `xe_put` will not see that reference go.
    report_xe(offsets, client);
    0
}

/// `xe_file_put(client)`, which drops a reference to the client. Each of xe's exec queues holds
/// one, and drops it after adding the queue's engine time to the client's totals.
///
/// The function that frees a client is inlined and cannot be probed. The last put can be inlined
/// too, so otop reports at every put that it sees.
#[kprobe]
pub fn xe_put(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    report_xe(&layout.xe_clients, Object::from_probe::<0>(&context, layout));
    0
}

/// Reports a client that is about to lose a reference. If only that one is left, xe will free it.
#[inline(always)]
fn report_xe(offsets: &ClientLayout, client: Object) {
    let reference_count: u32 = client.read(offsets.references);
    let fate = if reference_count == 1 { Fate::Freed } else { Fate::LivesOn };
    report(offsets, client, fate);
}

/// `xe_file_get(client)`, which takes a reference to a client whose file is open.
///
/// If [`CLOSING`] has this address, the entry is that of an earlier client whose last put was not
/// seen. It must go, or this client's totals would be reported as the earlier one's.
#[kprobe]
pub fn xe_get(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let client = Object::from_probe::<0>(&context, layout);
    let _ = CLOSING.remove(client.address);
    0
}
