//! What each job of a recording or trace yields to other rings on its hardware.
//! The probes work out the same for the live totals, by the same rule.

use std::collections::BTreeMap;
use std::ops::Range;

use otop_common::sharing::{RANKS, SharedHardware};

use crate::drivers::Hardware;
use crate::model::Filter;
use crate::model::timeline::resolve_rings;
use crate::sample::{Sample, Text};

/// Where a ring stands among the rings that it can overlap with.
#[derive(Clone, Copy)]
struct RingPlace {
    /// Numbers the pieces of hardware, over all devices.
    hardware: usize,
    rank: usize,
}

/// A job starts or ends. Edges sort by time, and at the same time ends come first, so that
/// a ring's next job does not overlap the one before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    time_ns: u64,
    is_start: bool,
    job: usize,
    rank: usize,
}

/// Returns what each job yielded within `span`, under the job's index. The jobs that yielded
/// nothing are left out.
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

/// Plays the starts and ends on one piece of hardware in the order of time. A job has yielded
/// the rise of its rank's counter between its start and its end.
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
