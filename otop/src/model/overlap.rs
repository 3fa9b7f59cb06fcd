//! What each job of a recording or trace yields to other rings on its hardware.
//! The probes work out the same for the live totals, by the same rule.

use std::collections::BTreeMap;
use std::ops::Range;

use otop_common::sharing::{RANKS, SharedHardware};

use super::Filter;
use super::timeline::resolve_rings;
use crate::drivers::Hardware;
use crate::sample::{Sample, Text};

/// A job starts or ends. Ends sort first, so that a ring's next job does not overlap it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    time_ns: u64,
    is_start: bool,
    job: usize,
    rank: usize,
}

/// Returns each job's yield within `part` under its index, and leaves out those without one.
pub fn yields(block: &Sample, part: &Range<u64>) -> BTreeMap<usize, u64> {
    let timeline = &block.timeline;
    let mut by_hardware: BTreeMap<(&Text, Hardware), Vec<(usize, usize)>> = BTreeMap::new();
    let resolved_rings = resolve_rings(block, &Filter::default());
    for ring in &resolved_rings {
        if let Some(shared) = ring.sharing {
            let rings = by_hardware.entry((&ring.key.device, shared.hardware)).or_default();
            rings.push((ring.index, shared.rank as usize % RANKS));
        }
    }
    by_hardware.retain(|_, rings| rings.len() > 1);
    // For each ring that can overlap with another: its hardware's index, and its rank.
    let mut places = vec![None; timeline.rings.len()];
    for (hardware, rings) in by_hardware.values().enumerate() {
        for &(ring, rank) in rings {
            places[ring] = Some((hardware, rank));
        }
    }

    let mut edges = vec![Vec::new(); by_hardware.len()];
    for (index, job) in timeline.jobs.iter().enumerate() {
        let Some((hardware, rank)) = places[job.ring as usize] else { continue };
        let start_ns = job.started_ns.unwrap_or(u64::MAX).max(part.start);
        let end_ns = job.done_ns.unwrap_or(u64::MAX).min(part.end);
        if start_ns < end_ns {
            edges[hardware].push(Edge { time_ns: start_ns, is_start: true, job: index, rank });
            edges[hardware].push(Edge { time_ns: end_ns, is_start: false, job: index, rank });
        }
    }
    edges.into_iter().flat_map(play).collect()
}

/// Goes through the starts and ends on one piece of hardware.
fn play(mut edges: Vec<Edge>) -> Vec<(usize, u64)> {
    edges.sort_unstable();
    let mut hardware = SharedHardware::default();
    let mut marks_ns = BTreeMap::new();
    let mut yields = Vec::new();
    for Edge { time_ns, is_start, job, rank } in edges {
        hardware.settle(time_ns);
        if is_start {
            hardware.busy_rings[rank] += 1;
            marks_ns.insert(job, hardware.yielded_ns[rank]);
        } else if let Some(mark_ns) = marks_ns.remove(&job) {
            hardware.busy_rings[rank] -= 1;
            let yielded_ns = hardware.yielded_ns[rank].wrapping_sub(mark_ns);
            if yielded_ns > 0 {
                yields.push((job, yielded_ns));
            }
        }
    }
    yields
}
