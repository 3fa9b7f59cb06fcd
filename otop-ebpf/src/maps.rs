//! The settings and counters that all probes share, and helpers for working with maps.
//!
//! Every other map is in the module that uses it. An array of one entry serves as a variable
//! that user space can read or write.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use bytemuck::Pod;
use otop_common::layout::Layout;
use otop_common::maps::{Mishaps, Relayed, Usage};

use crate::atomic::add;

/// Non-zero if this kernel can preempt a task inside a probe. It is a constant once loaded, so
/// where it is 0 the verifier removes the code that depends on it.
#[unsafe(no_mangle)]
static PREEMPTIBLE: Global<u8> = Global::new(0);

#[map]
static LAYOUT: Array<Layout> = Array::with_max_entries(1, 0);

/// When user space last read the totals. It is 0 until all the scheduler's probes are attached.
#[map]
static LAST_READ: Array<u64> = Array::with_max_entries(1, 0);

#[map]
static MISHAPS: Array<Mishaps> = Array::with_max_entries(1, 0);

/// How many entries [`create`] has made. While this stays the same, user space knows every key
/// and need not search the maps.
#[map]
static CREATED: Array<u64> = Array::with_max_entries(1, 0);

/// Zeros to copy into a new entry of a map, because a large value would not fit on BPF's stack. Its
/// type is `Usage` only because that is the largest such value.
#[map]
static ZEROS: Array<Usage> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn layout() -> Option<&'static Layout> {
    LAYOUT.get(0)
}

/// Returns when user space last read the totals, or `None` until all the scheduler's probes are
/// attached.
#[inline(always)]
pub fn last_read_ns() -> Option<u64> {
    LAST_READ.get(0).copied().filter(|&ns| ns != 0)
}

#[inline(always)]
pub fn can_be_preempted() -> bool {
    PREEMPTIBLE.load() != 0
}

#[inline(always)]
pub fn zeros<V: Pod>() -> Option<&'static V> {
    const { assert!(size_of::<V>() <= size_of::<Usage>()) };
    // SAFETY: the entry is large enough, never written, and zeros are a valid `Pod`.
    ZEROS.get_ptr(0).map(|zeros| unsafe { &*zeros.cast() })
}

#[inline(always)]
pub fn find<K, V>(map: &HashMap<K, V>, key: &K) -> Option<&'static mut V> {
    // SAFETY: an entry's memory outlives the program's run. Fields that
    // several CPUs count in are only changed through `add`.
    map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
}

/// Inserts an entry unless another CPU was faster, and returns the entry that is there.
/// If the map is full, it counts a loss and returns `None`.
#[inline(always)]
pub fn insert<K, V>(map: &HashMap<K, V>, key: &K, value: &V) -> Option<&'static mut V> {
    let _ = map.insert(key, value, BPF_NOEXIST.into());
    let entry = find(map, key);
    if entry.is_none() {
        count_loss();
    }
    entry
}

/// As [`insert`], but also counts the entry in [`CREATED`], so that user space looks for the new
/// key.
#[inline(always)]
pub fn create<K, V>(map: &HashMap<K, V>, key: &K, value: &V) -> Option<&'static mut V> {
    let entry = insert(map, key, value)?;
    // SAFETY: the pointer is to a live map value, which is only changed through `add`.
    let created = unsafe { &mut *CREATED.get_ptr_mut(0)? };
    add(created, 1);
    Some(entry)
}

#[inline(always)]
fn mishaps() -> Option<&'static mut Mishaps> {
    // SAFETY: the pointer is to a live map value, which is only changed through `add`.
    MISHAPS.get_ptr_mut(0).map(|mishaps| unsafe { &mut *mishaps })
}

/// Tells user space that an event could not be accounted for.
#[inline(always)]
pub fn count_loss() {
    if let Some(mishaps) = mishaps() {
        add(&mut mishaps.no_room, 1);
    }
}

/// Tells user space that an event was accounted for although the kernel skipped its probe.
#[inline(always)]
pub fn count_rescue(event: Relayed) {
    if let Some(mishaps) = mishaps() {
        add(&mut mishaps.rescued[event as usize], 1);
    }
}
