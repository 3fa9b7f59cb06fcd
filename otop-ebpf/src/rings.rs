//! Each ring's clock, and its place on hardware that it shares with other rings.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use bytemuck::Zeroable;
use otop_common::layout::Layout;
use otop_common::maps::{MAX_RINGS, Ring, digest};
use otop_common::ring::RingClock;
use otop_common::sharing::{MAX_RULES, MAX_SHARED_HARDWARE, RANKS, Rule, SharedHardware};

use crate::kernel::Object;
use crate::maps::{add, claim, count_loss, create, exchange, last_read_ns};

/// How many entries of `HARDWARE` are tried for a new piece of hardware.
const PROBES: u32 = 4;

/// By the address of the ring's scheduler.
#[map]
static RINGS: HashMap<u64, Ring> = HashMap::with_max_entries(MAX_RINGS, 0);

/// User space fills it from its table of drivers. The first rule that matches counts.
#[map]
static RULES: Array<[Rule; MAX_RULES]> = Array::with_max_entries(1, 0);

/// An array is several times cheaper to look into than a hash map.
#[map]
static HARDWARE: Array<SharedHardware> = Array::with_max_entries(MAX_SHARED_HARDWARE, 0);

#[inline(always)]
pub fn find(scheduler: Object) -> Option<&'static mut Ring> {
    crate::maps::find(&RINGS, &scheduler.0)
}

/// In-order rings spend one of the scheduler's credits on a job.
#[inline(always)]
pub fn jobs_on_ring(layout: &Layout, scheduler: Object) -> u64 {
    scheduler.read::<i32>(layout.scheduler.credits).max(0) as u64
}

/// Makes the entry of a ring that already holds `unseen` jobs.
#[inline(always)]
pub fn open(layout: &Layout, scheduler: Object, unseen: u64) -> Option<&'static mut Ring> {
    let clock = RingClock::new(last_read_ns()?, unseen);
    let ring = create(&RINGS, &scheduler.0, &Ring { clock, ..Ring::zeroed() })?;
    place(layout, scheduler, ring);
    Some(ring)
}

/// Looks up by its name which hardware a ring shares.
#[inline(never)]
pub fn place(layout: &Layout, scheduler: Object, ring: &mut Ring) {
    if ring.counts_as_busy != 0 {
        return;
    }
    let Some(rules) = RULES.get(0) else { return };
    let mut name = [0u64; 2];
    let name_bytes: &mut [u8; 16] = bytemuck::cast_mut(&mut name);
    scheduler.follow(layout.scheduler.name).copy_string(name_bytes);
    match rules.iter().find(|rule| rule.matches(name)) {
        Some(rule) if rule.hardware != 0 => {
            let device: u64 = scheduler.read(layout.scheduler.device);
            ring.rank = rule.rank;
            ring.hardware = hardware_number(digest([device, rule.hardware.into()]) | 1);
        }
        _ => ring.hardware = 0,
    }
}

/// Returns one more than the index of the entry with this key, or 0 if there is no room.
#[inline(always)]
fn hardware_number(key: u64) -> u32 {
    for step in 0..PROBES {
        let index = ((key >> 32) as u32).wrapping_add(step) % MAX_SHARED_HARDWARE;
        if let Some(entry) = hardware(index + 1)
            && (claim(&mut entry.key, key) || entry.key == key)
        {
            return index + 1;
        }
    }
    count_loss();
    0
}

#[inline(always)]
fn hardware(number: u32) -> Option<&'static mut SharedHardware> {
    // SAFETY: the pointer is to a live map value, which is only changed in atomic steps.
    HARDWARE.get_ptr_mut(number.checked_sub(1)?).map(|entry| unsafe { &mut *entry })
}

/// Follows every change of a ring's clock. Returns what the ring has yielded to others
/// since the previous call that had `job_ended` set, or since it became busy.
///
/// Probes on several CPUs do this at once, and they may not take a lock. Each span of
/// time is claimed by one exchange, so a race can only misplace an instant.
#[inline(never)]
pub fn account(ring: &mut Ring, now_ns: u64, job_ended: bool) -> u64 {
    let Some(hardware) = hardware(ring.hardware) else { return 0 };
    let now_ns = now_ns.max(hardware.settled_ns);
    let span_ns = now_ns.saturating_sub(exchange(&mut hardware.settled_ns, now_ns));
    if hardware.has_overlap() {
        let yields = hardware.yields(span_ns);
        for (total_ns, more_ns) in hardware.yielded_ns.iter_mut().zip(yields) {
            add(total_ns, more_ns);
        }
    }

    let rank = ring.rank as usize % RANKS;
    let total_ns = hardware.yielded_ns[rank];
    let was_busy = ring.counts_as_busy != 0;
    let mut yielded_ns = 0;
    if job_ended || !was_busy {
        let before_ns = exchange(&mut ring.yield_mark_ns, total_ns);
        if was_busy {
            yielded_ns = total_ns.saturating_sub(before_ns);
        }
    }
    // Another CPU may change the clock between the look and the exchange, so this looks twice.
    for _ in 0..2 {
        let is_busy = u64::from(ring.clock.is_busy());
        let change = is_busy.wrapping_sub(exchange(&mut ring.counts_as_busy, is_busy));
        add(&mut hardware.busy_rings[rank], change as u32);
    }
    yielded_ns
}
