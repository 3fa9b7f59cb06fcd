//! The maps, and the few things that the probes do with them.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use otop_common::layout::Layout;
use otop_common::maps::*;
use otop_common::ring::RingClock;

#[map]
static LAYOUT: Array<Layout> = Array::with_max_entries(1, 0);

/// When user space last read the totals; 0 until all scheduler probes are attached.
#[map]
static LAST_READ: Array<u64> = Array::with_max_entries(1, 0);

#[map]
static MISHAPS: Array<Mishaps> = Array::with_max_entries(1, 0);

/// How many entries `create` has made. While it stays the same, user space knows every key.
#[map]
static CREATED: Array<u64> = Array::with_max_entries(1, 0);

#[map]
pub static RINGS: HashMap<u64, RingClock> = HashMap::with_max_entries(MAX_RINGS, 0);

// These have large values and few insertions, so they grow on demand.
#[map]
pub static PROCESSES: HashMap<ProcessKey, Process> =
    HashMap::with_max_entries(MAX_PROCESSES, BPF_F_NO_PREALLOC);

#[map]
static USAGES: HashMap<u64, Usage> = HashMap::with_max_entries(MAX_USAGES, BPF_F_NO_PREALLOC);

#[map]
pub static FILES: HashMap<u64, FileUse> = HashMap::with_max_entries(MAX_FILES, BPF_F_NO_PREALLOC);

/// Zeros for new entries, which would not fit on BPF's 512-byte stack.
#[map]
static ZEROS: Array<Usage> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn layout() -> Option<&'static Layout> {
    LAYOUT.get(0)
}

#[inline(always)]
pub fn last_read_ns() -> Option<u64> {
    LAST_READ.get(0).copied().filter(|&ns| ns != 0)
}

#[inline(always)]
pub fn zeros<V: bytemuck::Pod>() -> Option<&'static V> {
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

/// Inserts an entry unless another CPU was faster, and returns what is there.
#[inline(always)]
pub fn insert<K, V>(map: &HashMap<K, V>, key: &K, value: &V) -> Option<&'static mut V> {
    let _ = map.insert(key, value, BPF_NOEXIST.into());
    let entry = find(map, key);
    if entry.is_none() {
        count_loss();
    }
    entry
}

/// As `insert`, for an entry that outlasts the tick.
#[inline(always)]
pub fn create<K, V>(map: &HashMap<K, V>, key: &K, value: &V) -> Option<&'static mut V> {
    let entry = insert(map, key, value)?;
    // SAFETY: the pointer is to a live map value, which is only changed through `add`.
    add(unsafe { &mut *CREATED.get_ptr_mut(0)? }, 1);
    Some(entry)
}

#[inline(always)]
pub fn find_usage(key: &UsageKey) -> Option<&'static mut Usage> {
    find(&USAGES, &key.digest())
}

#[inline(always)]
pub fn create_usage(key: &UsageKey) -> Option<&'static mut Usage> {
    let usage = create(&USAGES, &key.digest(), zeros()?)?;
    usage.key = *key;
    Some(usage)
}

#[inline(always)]
fn mishaps() -> Option<&'static mut Mishaps> {
    // SAFETY: the pointer is to a live map value, which is only changed through `add`.
    MISHAPS.get_ptr_mut(0).map(|mishaps| unsafe { &mut *mishaps })
}

#[inline(always)]
pub fn count_loss() {
    if let Some(mishaps) = mishaps() {
        add(&mut mishaps.no_room, 1);
    }
}

#[inline(always)]
pub fn count_rescue() {
    if let Some(mishaps) = mishaps() {
        add(&mut mishaps.rescued, 1);
    }
}

#[inline(always)]
pub fn add<T: Copy>(counter: &mut T, amount: T) {
    // SAFETY: the counter is an aligned integer in a map value.
    unsafe { atomic_xadd::<T, T, { AtomicOrdering::Relaxed }>(counter, amount) };
}
