//! Tracks which jobs are on each ring, and divides the time of a unit that several rings share.
//!
//! A ring's [`RingClock`] says whether the ring has jobs, and since when the first has executed.
//!
//! Rings that share a unit have ranks, and rank 0 has the highest priority. While several are busy,
//! those of the best rank get the time in equal parts. A busy ring "yields" the time that it does
//! not get, and that is taken off its job. The unit's [`SharedHardware`] keeps a running total of
//! yielded time for each rank.
//!
//! 1. When the probes first come across a ring, [`open`] makes its entry in [`RINGS`].
//! 2. [`assign_hardware`] finds out from the ring's name whether it shares hardware.
//! 3. Each hand-over and each end changes the ring's clock, and then calls [`share_time`].
//!
//! A job is "unseen" if it was on the ring before the ring had an entry.
//!
//! The arithmetic is in `otop_common::ring` and `otop_common::sharing`.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use bytemuck::Zeroable;
use otop_common::layout::Layout;
use otop_common::maps::{MAX_RINGS, ProcessKey, Ring, digest};
use otop_common::ring::RingClock;
use otop_common::sharing::{
    MAX_RULES, MAX_SHARED_HARDWARE, PREFIX_BYTES, RANKS, Rule, SharedHardware,
};

use crate::atomic::{add, claim, exchange};
use crate::kernel::{Object, now_ns};
use crate::{maps, usages};

/// The value of `Ring::hardware` for a ring that has its hardware to itself.
const NOT_SHARED: u32 = 0;
/// How many entries of [`HARDWARE`] are tried for a new piece of hardware.
const HARDWARE_ATTEMPTS: u32 = 4;

/// By the address of the ring's scheduler.
#[map]
static RINGS: HashMap<u64, Ring> = HashMap::with_max_entries(MAX_RINGS, 0);

/// User space fills this from its table of drivers. The first rule that matches counts.
#[map]
static RULES: Array<[Rule; MAX_RULES]> = Array::with_max_entries(1, 0);

/// A hash table within an array, which is several times cheaper to look into than a hash map.
#[map]
static HARDWARE: Array<SharedHardware> = Array::with_max_entries(MAX_SHARED_HARDWARE, 0);

/// The step of a job at which the probes first come across a ring.
#[derive(Clone, Copy)]
pub enum Moment {
    Queueing,
    HandOver,
    /// The end of a job that has no record.
    UnseenEnd,
}

/// What has just happened to a ring's clock.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Other,
    /// The job that was executing has ended.
    ExecutionEnded,
}

#[inline(always)]
pub fn find(scheduler: Object) -> Option<&'static mut Ring> {
    maps::find(&RINGS, &scheduler.address)
}

#[inline(always)]
pub fn find_or_open(
    layout: &Layout,
    scheduler: Object,
    moment: Moment,
) -> Option<&'static mut Ring> {
    match find(scheduler) {
        Some(ring) => Some(ring),
        None => open(layout, scheduler, moment),
    }
}

/// Returns how many jobs the scheduler has on its ring. The scheduler really counts credits, but on
/// the rings that run their jobs in order, each job takes exactly one.
#[inline(always)]
pub fn jobs_on_ring(layout: &Layout, scheduler: Object) -> u64 {
    scheduler.read::<i32>(layout.scheduler.credits).max(0) as u64
}

/// Makes a ring's entry. The jobs that it already holds are charged to the unknown process.
#[inline(always)]
pub fn open(layout: &Layout, scheduler: Object, moment: Moment) -> Option<&'static mut Ring> {
    let counted = jobs_on_ring(layout, scheduler);
    let unseen = match moment {
        Moment::Queueing => counted,
        // The scheduler already counts the job that it is handing over, which is not unseen.
        Moment::HandOver => counted.saturating_sub(1),
        // The scheduler no longer counts the job that is ending, which has yet to be charged.
        Moment::UnseenEnd => counted + 1,
    };
    // User space has reported the time up to its last read, so unseen jobs are charged from then.
    let clock = RingClock::new(maps::last_read_ns()?, unseen);
    let ring = maps::create(&RINGS, &scheduler.address, &Ring { clock, ..Ring::zeroed() })?;
    assign_hardware(layout, scheduler, ring);
    if unseen > 0 {
        // With this entry, user space can show the unseen jobs' time before any of them has ended.
        usages::find_or_create(layout, &usages::key(layout, scheduler, ProcessKey::UNKNOWN));
        share_time(ring, now_ns(), Change::Other);
    }
    Some(ring)
}

/// Looks up, by a ring's name, which hardware it shares.
#[inline(never)]
pub fn assign_hardware(layout: &Layout, scheduler: Object, ring: &mut Ring) {
    // If a busy ring were moved, its former hardware would count it as busy for ever.
    if ring.counts_as_busy != 0 {
        return;
    }
    let Some(rules) = RULES.get(0) else { return };
    // The rules compare the start of the name as two words.
    let mut name = [0u64; 2];
    let name_bytes: &mut [u8; PREFIX_BYTES] = bytemuck::cast_mut(&mut name);
    scheduler.follow(layout.scheduler.name).copy_string(name_bytes);
    // An unused rule matches every name, and its `hardware` is 0.
    match rules.iter().find(|rule| rule.matches(name)) {
        Some(rule) if rule.hardware != 0 => {
            let device: u64 = scheduler.read(layout.scheduler.device);
            ring.rank = rule.rank;
            // A rule tells apart only the units of one device, so the key includes the device.
            // The lowest bit is set because a key of 0 marks an unused entry.
            let key = digest([device, rule.hardware.into()]) | 1;
            ring.hardware = claim_hardware_number(key);
        }
        _ => ring.hardware = NOT_SHARED,
    }
}

/// Finds or claims the entry of [`HARDWARE`] with this key. Returns its number, which is its index
/// plus one. If there is no room, this counts a loss and returns [`NOT_SHARED`].
#[inline(always)]
fn claim_hardware_number(key: u64) -> u32 {
    let hash = (key >> u32::BITS) as u32;
    for attempt in 0..HARDWARE_ATTEMPTS {
        let number = hash.wrapping_add(attempt) % MAX_SHARED_HARDWARE + 1;
        if let Some(entry) = find_hardware(number)
            && (claim(&mut entry.key, key) || entry.key == key)
        {
            return number;
        }
    }
    maps::count_loss();
    NOT_SHARED
}

#[inline(always)]
fn find_hardware(number: u32) -> Option<&'static mut SharedHardware> {
    let index = number.checked_sub(1)?;
    // SAFETY: the pointer is to a live map value, which is only changed in atomic steps.
    HARDWARE.get_ptr_mut(index).map(|entry| unsafe { &mut *entry })
}

/// Brings the ring's shared hardware up to date. It must follow every change of a ring's clock.
///
/// After [`Change::ExecutionEnded`], it returns how much of that job's time went to other rings.
#[inline(always)]
pub fn share_time(ring: &mut Ring, now_ns: u64, change: Change) -> u64 {
    // Most rings share nothing, and are spared the call.
    if ring.hardware == NOT_SHARED { 0 } else { update_hardware(ring, now_ns, change) }
}

/// The work of [`share_time`]. Probes on several CPUs do this at once, and may not take a lock.
#[inline(never)]
fn update_hardware(ring: &mut Ring, now_ns: u64, change: Change) -> u64 {
    let Some(hardware) = find_hardware(ring.hardware) else { return 0 };
    settle(hardware, now_ns);

    // The remainder shows the verifier that the index is in bounds.
    let rank = ring.rank as usize % RANKS;
    let total_ns = hardware.yielded_ns[rank];
    let was_busy = ring.counts_as_busy != 0;
    let mut yielded_ns = 0;
    // `total_ns` is all the time that this rank has yielded so far. It is noted when a job starts,
    // and its increase by the job's end is what that job has yielded. A job starts when the one
    // ahead of it ends, or when it reaches an idle ring.
    if change == Change::ExecutionEnded || !was_busy {
        let mark_ns = exchange(&mut ring.yield_mark_ns, total_ns);
        if was_busy {
            yielded_ns = total_ns.saturating_sub(mark_ns);
        }
    }
    // This brings the hardware's count of busy rings in line with the ring's clock. Another CPU may
    // change the clock between `is_busy` and the exchange, and the second pass corrects that.
    for _ in 0..2 {
        let new_count = if ring.clock.is_busy() { 1 } else { 0 };
        let old_count = exchange(&mut ring.counts_as_busy, new_count);
        // The difference is 1, 0, or -1 in wrapped form.
        add(&mut hardware.busy_rings[rank], new_count.wrapping_sub(old_count) as u32);
    }
    yielded_ns
}

/// Adds what each rank has yielded since the previous call to its running total. This is
/// [`SharedHardware::settle`] in atomic steps. The exchange lets only one CPU add each span of
/// time, so a race can put a short span down to the wrong rank, but never counts it twice.
#[inline(always)]
fn settle(hardware: &mut SharedHardware, now_ns: u64) {
    let now_ns = now_ns.max(hardware.settled_ns);
    let span_ns = now_ns.saturating_sub(exchange(&mut hardware.settled_ns, now_ns));
    if hardware.has_overlap() {
        let yields = hardware.yields(span_ns);
        for (total_ns, more_ns) in hardware.yielded_ns.iter_mut().zip(yields) {
            add(total_ns, more_ns);
        }
    }
}
