//! Engines with several rings, from single jobs to percentages.

use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Source::{Ebpf, Estimate};
use super::*;

/// One job: its pid, its ring, and the span in milliseconds for which it was first on that ring.
type Stint<'a> = (u32, &'a str, Range<u64>);

/// The snapshot of a recorded second that has these jobs.
fn second_of(driver: &str, stints: &[Stint]) -> Snapshot {
    let mut bench = Bench::running(driver);
    let mut rings = Indexer::default();
    let mut owners = Indexer::default();
    for (pid, name, span) in stints {
        let ring_id = name.bytes().fold(0, |id: u64, byte| id.wrapping_mul(31) + u64::from(byte));
        let submitter = Submitter::Process { id: id(*pid), marked: true };
        bench.sample.timeline.jobs.push(Job {
            ring: rings.place(Ring { device: CARD.into(), name: (*name).into(), id: ring_id }),
            owner: owners.place(Owner { submitter, tid: None, thread: None }),
            outcome: Outcome::Done,
            started_ns: Some(span.start * MS),
            done_ns: Some(span.end * MS),
            ..Job::default()
        });
    }
    bench.sample.timeline.rings = rings.list;
    bench.sample.timeline.owners = owners.list;
    let mut slice = Slice::new(0..1_000 * MS);
    slice.add(&bench.sample);
    bench.sample = slice.finish();
    bench.tick()
}

fn device_load(snapshot: &Snapshot, engine: &str) -> (Option<f64>, Option<Source>) {
    let load = snapshot.devices[0].engines[engine].load;
    (load.busy_percent, load.source)
}

#[test]
fn the_high_priority_ring_gets_all_of_an_overlap() {
    for (driver, engine, low, high) in [
        ("amdgpu", "gfx", "gfx_0.0.0", "gfx_0.1.0"),
        ("amdgpu", "gfx", "gfx_low", "gfx_high"),
        ("msm", "gpu", "ring2", "ring1"),
    ] {
        let snapshot = second_of(driver, &[(7, low, 0..900), (8, high, 800..950)]);
        assert_eq!(load(&snapshot, 7, engine), (Some(80.0), Some(Estimate)), "{low}");
        assert_eq!(load(&snapshot, 8, engine), (Some(15.0), Some(Estimate)));
        assert_eq!(device_load(&snapshot, engine), (Some(95.0), Some(Ebpf)));
    }
}

#[test]
fn rings_of_one_priority_get_equal_parts() {
    let stints = [(7, "comp_1.0.0", 0..600), (8, "comp_1.1.0", 0..300), (9, "comp_1.2.1", 0..300)];
    let snapshot = second_of("amdgpu", &stints);
    let percents = [7, 8, 9].map(|pid| percent(&snapshot, pid, "compute"));
    assert_eq!(percents, [40.0, 10.0, 10.0].map(Some));
}

#[test]
fn rings_that_are_busy_in_turn_stay_exact() {
    let snapshot = second_of("amdgpu", &[(7, "gfx_0.0.0", 0..500), (8, "gfx_0.1.0", 500..600)]);
    assert_eq!(load(&snapshot, 7, "gfx"), (Some(50.0), Some(Ebpf)));
}

#[test]
fn separate_units_add_up_over_their_number() {
    let stints =
        [(7, "vcn_enc_0.0", 0..400), (7, "vcn_enc_0.1", 0..400), (8, "vcn_enc_1.0", 0..1_000)];
    let snapshot = second_of("amdgpu", &stints);
    assert_eq!(device_load(&snapshot, "enc"), (Some(70.0), Some(Ebpf)));
    assert_eq!(snapshot.devices[0].engines["enc"].capacity, Some(2));
}

#[test]
fn sysfs_knows_of_units_that_have_had_no_job() {
    let mut bench = Bench::running("amdgpu");
    bench.sample.devices[0].engine_units.insert("dma".into(), 4);
    bench.ring(7, "sdma0", 800, 1);
    assert_eq!(load(&bench.tick(), 7, "dma"), (Some(20.0), Some(Ebpf)));
}

#[test]
fn fdinfo_that_counts_shared_time_twice_is_cut_to_fit() {
    let mut bench = Bench::new("amdgpu");
    let mut tick = |game_ms: u64, compositor_ms: u64| {
        bench.client(7, &format!("client-id: 1, engine-gfx: {} ns", game_ms * MS));
        bench.client(8, &format!("client-id: 2, engine-gfx: {} ns", compositor_ms * MS));
        bench.tick()
    };
    tick(0, 0);
    let snapshot = tick(1_000, 250);
    assert_eq!(load(&snapshot, 7, "gfx"), (Some(80.0), Some(Estimate)));
    assert_eq!(load(&snapshot, 8, "gfx"), (Some(20.0), Some(Estimate)));
    assert_eq!(snapshot.devices[0].engines["gfx"].load.busy_ns, Some(1_000 * MS));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Each ring has one job in each half of the second, so that its own jobs never overlap.
    #[test]
    fn the_rows_add_up_to_the_time_in_which_any_ring_was_busy(
        spans in prop::collection::vec((0..250u64, 1..250u64), 8),
    ) {
        let mut stints = Vec::new();
        for (index, (offset_ms, length_ms)) in spans.into_iter().enumerate() {
            let pid = index as u32 + 1;
            let ring = ["ring0", "ring1", "ring3", "ring4"][index / 2];
            let start_ms = offset_ms + 500 * (index as u64 % 2);
            stints.push((pid, ring, start_ms..start_ms + length_ms));
        }
        let busy_ms = (0..1_000).filter(|ms| stints.iter().any(|(_, _, span)| span.contains(ms)));
        let snapshot = second_of("msm", &stints);
        let sum_ns: u64 = snapshot.processes.iter().filter_map(Process::engine_time_ns).sum();
        prop_assert_eq!(sum_ns, busy_ms.count() as u64 * MS);
    }
}
