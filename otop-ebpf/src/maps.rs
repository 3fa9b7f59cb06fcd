//! The maps, and the few things that the probes do with them.

use core::intrinsics::AtomicOrdering::{Relaxed, SeqCst};
use core::intrinsics::{atomic_cxchg, atomic_xadd, atomic_xchg};

use aya_ebpf::Global;
use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use otop_common::layout::Layout;
use otop_common::maps::*;

/// Whether a task can be preempted inside a probe. It is a constant once loaded,
/// so other kernels do not even run the check.
#[unsafe(no_mangle)]
static PREEMPTIBLE: Global<u8> = Global::new(0);

#[map]
static LAYOUT: Array<Layout> = Array::with_max_entries(1, 0);

/// When user space last read the totals; 0 until all scheduler probes are attached.
#[map]
static LAST_READ: Array<u64> = Array::with_max_entries(1, 0);

/// A job that was queued after this time has a record, unless the kernel skipped its event.
#[map]
static COMPLETE_SINCE: Array<u64> = Array::with_max_entries(1, 0);

#[map]
static MISHAPS: Array<Mishaps> = Array::with_max_entries(1, 0);

/// How many entries `create` has made. While it stays the same, user space knows every key.
#[map]
static CREATED: Array<u64> = Array::with_max_entries(1, 0);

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
pub fn complete_since_ns() -> Option<&'static mut u64> {
    // SAFETY: the pointer is to a live map value, and any of several writers' times will do.
    COMPLETE_SINCE.get_ptr_mut(0).map(|time| unsafe { &mut *time })
}

#[inline(always)]
pub fn can_be_preempted() -> bool {
    PREEMPTIBLE.load() != 0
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
pub fn count_rescue(event: Relayed) {
    if let Some(mishaps) = mishaps() {
        add(&mut mishaps.rescued[event as usize], 1);
    }
}

#[inline(always)]
pub fn add<T: Copy>(counter: &mut T, amount: T) {
    // SAFETY: the counter is an aligned integer in a map value.
    unsafe { atomic_xadd::<T, T, { Relaxed }>(counter, amount) };
}

/// Stores a value, and returns the one that was there.
#[inline(always)]
pub fn exchange(place: &mut u64, value: u64) -> u64 {
    // SAFETY: the place is an aligned integer in a map value.
    unsafe { atomic_xchg::<u64, { SeqCst }>(place, value) }
}

/// Stores a value if the place holds 0, and returns whether it did.
#[inline(always)]
pub fn claim(place: &mut u64, value: u64) -> bool {
    // SAFETY: as in `exchange`.
    unsafe { atomic_cxchg::<u64, { SeqCst }, { SeqCst }>(place, 0, value).1 }
}
