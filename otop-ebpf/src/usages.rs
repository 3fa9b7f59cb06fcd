//! The running totals of each process on each ring. One such set of totals is a [`Usage`].

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use otop_common::histogram::{self, Histogram};
use otop_common::layout::Layout;
use otop_common::maps::{MAX_USAGES, Name, ProcessKey, Usage, UsageKey};

use crate::atomic::add;
use crate::kernel::Object;
use crate::maps;

/// By the digest of a `UsageKey`. The values are large and seldom inserted, so they are
/// allocated on demand.
#[map]
static USAGES: HashMap<u64, Usage> = HashMap::with_max_entries(MAX_USAGES, BPF_F_NO_PREALLOC);

/// The key of a process's jobs on a scheduler's ring. The caller sets `marked` where it applies.
#[inline(always)]
pub fn key(layout: &Layout, scheduler: Object, process: ProcessKey) -> UsageKey {
    let device = scheduler.read(layout.scheduler.device);
    UsageKey { process, ring: scheduler.address, device, marked: 0 }
}

#[inline(always)]
pub fn find(key: &UsageKey) -> Option<&'static mut Usage> {
    maps::find(&USAGES, &key.digest())
}

/// As with [`create`], the ring must have a scheduler.
#[inline(always)]
pub fn find_or_create(layout: &Layout, key: &UsageKey) -> Option<&'static mut Usage> {
    match find(key) {
        Some(usage) => Some(usage),
        None => create(layout, key),
    }
}

/// Makes an entry, and takes the ring's name from its scheduler, which `key.ring` must point to.
#[inline(always)]
pub fn create(layout: &Layout, key: &UsageKey) -> Option<&'static mut Usage> {
    create_named(layout, key, |name| {
        Object::at(key.ring).follow(layout.scheduler.name).copy_string(name);
    })
}

/// Makes an entry, and lets the caller write the ring's name. The ring needs no scheduler.
#[inline(always)]
pub fn create_named(
    layout: &Layout,
    key: &UsageKey,
    write_ring_name: impl FnOnce(&mut Name),
) -> Option<&'static mut Usage> {
    let usage = maps::create(&USAGES, &key.digest(), maps::zeros()?)?;
    usage.key = *key;
    write_ring_name(&mut usage.ring);
    // The device's name comes last, because user space takes it as the sign of a complete entry.
    Object::at(key.device).follow(layout.core.device_name).copy_string(&mut usage.device);
    Some(usage)
}

/// As [`Histogram::record`], but atomic.
#[inline(always)]
pub fn record_duration(histogram: &mut Histogram, ns: u64) {
    // `black_box` keeps the bounds check, which the verifier needs to see.
    let bucket = core::hint::black_box(histogram::bucket(ns));
    if let Some(count) = histogram.0.get_mut(bucket) {
        add(count, 1);
    }
}
