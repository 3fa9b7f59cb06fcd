//! Atomic steps on integers in map values, which probes on several CPUs change at once.
//!
//! The BPF target's `AtomicU64` can only load and store, so these use the intrinsics.

use core::intrinsics::AtomicOrdering::{Relaxed, SeqCst};
use core::intrinsics::{atomic_cxchg, atomic_xadd, atomic_xchg};

/// Adds to a counter, which wraps around on overflow.
#[inline(always)]
pub fn add<T: Copy>(counter: &mut T, amount: T) {
    // SAFETY: the counter is an aligned integer in a map value.
    unsafe { atomic_xadd::<T, T, { Relaxed }>(counter, amount) };
}

#[inline(always)]
pub fn decrement_u32(counter: &mut u32) {
    add(counter, 1u32.wrapping_neg());
}

#[inline(always)]
pub fn decrement_u64(counter: &mut u64) {
    add(counter, 1u64.wrapping_neg());
}

/// Stores a value, and returns the one that was there.
#[inline(always)]
pub fn exchange(place: &mut u64, value: u64) -> u64 {
    // SAFETY: the place is an aligned integer in a map value.
    unsafe { atomic_xchg::<u64, { SeqCst }>(place, value) }
}

/// Stores `value` if the place holds `expected`, and returns whether it did.
#[inline(always)]
pub fn compare_exchange(place: &mut u64, expected: u64, value: u64) -> bool {
    // SAFETY: the place is an aligned integer in a map value.
    let (_, was_stored) =
        unsafe { atomic_cxchg::<u64, { SeqCst }, { SeqCst }>(place, expected, value) };
    was_stored
}

/// Stores a value if the place holds 0, and returns whether it did.
#[inline(always)]
pub fn claim(place: &mut u64, value: u64) -> bool {
    compare_exchange(place, 0, value)
}
