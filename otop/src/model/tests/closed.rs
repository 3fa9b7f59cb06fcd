//! Closed clients on Intel's drivers. Their fdinfo is gone, so the probes read their last totals.

use super::*;

/// Adds the last totals of a client that the process has closed. `keys` are as for `Bench::client`.
fn close(bench: &mut Bench, pid: u32, keys: &str, freshness: Freshness) {
    let last = bench.client(pid, keys);
    last.closed = true;
    last.freshness = freshness;
}

#[test]
fn a_client_that_lived_between_two_ticks_has_all_its_time() {
    let mut bench = Bench::running("i915");
    close(&mut bench, 7, "client-id: 1, engine-render: 30000000 ns", Freshness::New);
    let snapshot = bench.tick();
    assert_eq!(load(&snapshot, 7, "render"), (Some(3.0), Some(Source::Fdinfo)));
    assert_eq!(row(&snapshot, 7).memory_bytes, None);
    assert_eq!(snapshot.devices[0].busy_percent, Some(3.0));
}

#[test]
fn the_rest_goes_to_the_clients_owner_whoever_closes_it_and_however_late() {
    let mut bench = Bench::new("i915");
    bench.client(7, "client-id: 1, engine-video: 900000000 ns, engine-capacity-video: 2");
    bench.tick();
    bench.tick();
    close(&mut bench, 1, "client-id: 1, engine-video: 1100000000 ns", Freshness::Current);
    let snapshot = bench.tick();
    assert_eq!(pids(&snapshot), [7]);
    assert_eq!(percent(&snapshot, 7, "video"), Some(10.0), "of two video engines");
}

#[test]
fn the_past_of_a_client_that_was_never_read_is_no_load() {
    let mut bench = Bench::running("i915");
    close(&mut bench, 7, "client-id: 1, engine-render: 30000000 ns", Freshness::Current);
    assert_eq!(row(&bench.tick(), 7).busy_percent, None);
}

#[test]
fn xes_first_and_last_cycles_are_set_against_their_rate() {
    let mut bench = Bench::running("xe");
    let first = "client-id: 1, cycles-rcs: 1920000, total-cycles-rcs: 7, maxfreq-rcs: 19200000";
    bench.client(7, first).freshness = Freshness::New;
    assert_eq!(row(&bench.tick(), 7).busy_percent, Some(10.0));
    let last = "client-id: 1, cycles-rcs: 5760000, maxfreq-rcs: 19200000";
    close(&mut bench, 7, last, Freshness::Current);
    assert_eq!(row(&bench.tick(), 7).busy_percent, Some(20.0));
    let later = "client-id: 1, cycles-rcs: 5952000, maxfreq-rcs: 19200000";
    close(&mut bench, 7, later, Freshness::Current);
    assert_eq!(row(&bench.tick(), 7).busy_percent, Some(1.0), "its last job ran on");
}
