//! Works out how much time each recorded job yielded to other rings.
//!
//! When several rings that share one piece of hardware are busy at once, the time is split among
//! them. A job "yields" the part of its time that goes to the other rings. The rule for the split
//! is in `otop_common::sharing`, and the probes use the same rule for the live totals.

use std::collections::BTreeMap;
use std::ops::Range;

use otop_common::sharing::{RANKS, SharedHardware};

use crate::drivers::Hardware;
use crate::model::Filter;
use crate::model::timeline::resolve_rings;
use crate::sample::{Sample, Text};

/// Which piece of hardware a ring shares with other rings, and its priority there.
#[derive(Clone, Copy)]
struct RingPlace {
    /// The index of the piece of hardware. The pieces of all devices are numbered together.
    hardware: usize,
    /// The ring's priority, where 0 is the highest.
    rank: usize,
}

/// The start or the end of a job. The order of the fields makes edges sort by time, with ends
/// before starts at the same time. A ring's next job then does not overlap the previous one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    time_ns: u64,
    is_start: bool,
    /// The job's index in the block.
    job: usize,
    rank: usize,
}

/// Returns pairs of a job's index in the block and the nanoseconds that the job yielded within
/// `span`. The jobs that yielded nothing are left out.
pub fn yields(block: &Sample, span: &Range<u64>) -> Vec<(usize, u64)> {
    let places = places_of_rings(block);
    let hardware_count = places.iter().flatten().map(|place| place.hardware + 1).max();
    let mut edges_by_hardware = vec![Vec::new(); hardware_count.unwrap_or(0)];
    for (index, job) in block.timeline.jobs.iter().enumerate() {
        let Some(RingPlace { hardware, rank }) = places[job.ring as usize] else { continue };
        let Some(started_ns) = job.started_ns else { continue };
        let start_ns = started_ns.max(span.start);
        let end_ns = job.done_ns.unwrap_or(span.end).min(span.end);
        if start_ns < end_ns {
            let edges = &mut edges_by_hardware[hardware];
            edges.push(Edge { time_ns: start_ns, is_start: true, job: index, rank });
            edges.push(Edge { time_ns: end_ns, is_start: false, job: index, rank });
        }
    }
    edges_by_hardware.into_iter().flat_map(yields_on_one_hardware).collect()
}

/// Returns an entry for each of the block's rings. It is `None` for a ring that has its
/// hardware to itself in this block.
fn places_of_rings(block: &Sample) -> Vec<Option<RingPlace>> {
    let rings = resolve_rings(block, &Filter::default());
    // The index and the rank of each ring, by device and hardware.
    let mut groups: BTreeMap<(&Text, Hardware), Vec<(usize, usize)>> = BTreeMap::new();
    for ring in &rings {
        if let Some(shared) = ring.sharing {
            let group = groups.entry((&ring.key.device, shared.hardware)).or_default();
            group.push((ring.index, shared.rank as usize % RANKS));
        }
    }
    groups.retain(|_, group| group.len() > 1);

    let mut places = vec![None; rings.len()];
    for (hardware, group) in groups.values().enumerate() {
        for &(index, rank) in group {
            places[index] = Some(RingPlace { hardware, rank });
        }
    }
    places
}

/// Replays the starts and ends on one piece of hardware in the order of time.
///
/// `SharedHardware` keeps a running total of yielded time for each rank. What a job yielded is the
/// rise of the total for its rank between the job's start and its end.
fn yields_on_one_hardware(mut edges: Vec<Edge>) -> Vec<(usize, u64)> {
    edges.sort_unstable();
    let mut hardware = SharedHardware::default();
    let mut counters_at_start_ns = BTreeMap::new();
    let mut yields = Vec::new();
    for Edge { time_ns, is_start, job, rank } in edges {
        hardware.settle(time_ns);
        if is_start {
            hardware.busy_rings[rank] += 1;
            counters_at_start_ns.insert(job, hardware.yielded_ns[rank]);
        } else if let Some(at_start_ns) = counters_at_start_ns.remove(&job) {
            hardware.busy_rings[rank] -= 1;
            let yielded_ns = hardware.yielded_ns[rank].wrapping_sub(at_start_ns);
            if yielded_ns > 0 {
                yields.push((job, yielded_ns));
            }
        }
    }
    yields
}
