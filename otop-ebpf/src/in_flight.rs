//! The jobs in flight, by the address of their fence: in a slot if theirs is free, or else in a map.

use core::intrinsics::AtomicOrdering::SeqCst;
use core::intrinsics::atomic_cxchg;

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use otop_common::maps::{JOB_SLOTS, Job, JobSlot, JobSlots, MAX_JOBS};

use crate::maps;

#[map]
static SLOTS: Array<JobSlots> = Array::with_max_entries(1, 0);

#[map]
static JOBS: HashMap<u64, Job> = HashMap::with_max_entries(MAX_JOBS, 0);

/// With the count of the jobs in the map.
#[inline(always)]
fn slot(fence: u64) -> Option<(&'static mut JobSlot, &'static mut u64)> {
    let index = fence.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - JOB_SLOTS.ilog2());
    // SAFETY: the pointer is to a live map value, and only who has claimed a slot writes to it.
    let all = unsafe { &mut *SLOTS.get_ptr_mut(0)? };
    Some((&mut all.slots[index as usize], &mut all.in_the_map))
}

#[inline(always)]
pub fn find(fence: u64) -> Option<&'static mut Job> {
    let (slot, _) = slot(fence)?;
    if slot.filled_for == fence {
        Some(&mut slot.job)
    } else if slot.displaced != 0 {
        maps::find(&JOBS, &fence)
    } else {
        None
    }
}

/// For a job that `find` did not find. `None` if there is no room.
#[inline(always)]
pub fn insert(fence: u64, job: &Job) -> Option<()> {
    let (slot, in_the_map) = slot(fence)?;
    if maps::claim(&mut slot.claimed_for, fence) {
        slot.job = *job;
        maps::exchange(&mut slot.filled_for, fence);
    } else {
        JOBS.insert(fence, job, BPF_NOEXIST.into()).ok()?;
        maps::add(&mut slot.displaced, 1);
        maps::add(in_the_map, 1);
    }
    Some(())
}

#[inline(always)]
pub fn remove(fence: u64) -> Option<()> {
    let (slot, in_the_map) = slot(fence)?;
    // SAFETY: it is an aligned integer in a live map value.
    let (_, was_in_slot) =
        unsafe { atomic_cxchg::<u64, { SeqCst }, { SeqCst }>(&raw mut slot.filled_for, fence, 0) };
    if was_in_slot {
        maps::exchange(&mut slot.claimed_for, 0);
    } else {
        JOBS.remove(fence).ok()?;
        maps::add(&mut slot.displaced, 1u64.wrapping_neg());
        maps::add(in_the_map, 1u64.wrapping_neg());
    }
    Some(())
}

/// In place of any job that vanished with this address.
#[inline(always)]
pub fn put(fence: u64, job: &Job) -> Option<&'static mut Job> {
    if find(fence).is_none() && insert(fence, job).is_none() {
        maps::count_loss();
    }
    let entry = find(fence)?;
    *entry = *job;
    Some(entry)
}
