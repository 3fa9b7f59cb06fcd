//! Tests of the series that come from single jobs. The tests that run otop on a made-up /proc and
//! /sys cannot produce such jobs.

use super::{Dialect, Metrics};
use crate::model::Filter;
use crate::sample::{
    Coverage, DeviceReading, Event, EventKind, Job, Outcome, Owner, Ring, Sample, Submitter,
    Timeline,
};

const MS: u64 = 1_000_000;

/// One job that waits for 3 ms, one that is cancelled, and one that is still executing.
fn sample(driver: &str, ring: &str) -> Sample {
    let executing = Job {
        queued_ns: Some(MS),
        run_ns: Some(2 * MS),
        started_ns: Some(4 * MS),
        ..Job::default()
    };
    let done = Job { outcome: Outcome::Done, done_ns: Some(9 * MS), ..executing.clone() };
    let cancelled = Job { outcome: Outcome::Cancelled, started_ns: None, ..done.clone() };
    let device =
        DeviceReading { id: "card".into(), driver: Some(driver.into()), ..Default::default() };
    Sample {
        monotonic_ns: 10 * MS,
        devices: vec![device],
        coverage: Coverage { scheduler: true, jobs: true, ..Coverage::default() },
        timeline: Timeline {
            rings: vec![Ring { device: "card".into(), name: ring.into(), id: 1 }],
            owners: vec![Owner { submitter: Submitter::Kernel, tid: None, thread: None }],
            jobs: vec![done, cancelled, executing],
            ..Timeline::default()
        },
        ..Sample::default()
    }
}

fn page(sample: Sample, filter: Filter) -> String {
    Metrics::new(filter, Vec::new(), 100).update(sample).text(Dialect::Prometheus)
}

#[test]
fn the_histogram_counts_the_jobs_that_started_and_ended() {
    let page = page(sample("amdgpu", "comp_1.0.0"), Filter::default());
    for series in [
        r#"bucket{device="card",engine="compute",le="0.002"} 0"#,
        r#"bucket{device="card",engine="compute",le="0.004"} 1"#,
        r#"bucket{device="card",engine="compute",le="2.0"} 1"#,
        r#"bucket{device="card",engine="compute",le="+Inf"} 1"#,
        r#"count{device="card",engine="compute"} 1"#,
        r#"sum{device="card",engine="compute"} 0.003"#,
    ] {
        assert!(page.contains(&format!("otop_job_wait_seconds_{series}\n")), "{series}: {page}");
    }
}

#[test]
fn a_ring_without_known_starts_has_no_histogram() {
    for (driver, ring) in [("i915", "rcs0"), ("xe", "rcs0"), ("amdgpu", "uq-gfx")] {
        let page = page(sample(driver, ring), Filter::default());
        assert!(!page.contains("otop_job_wait_seconds"), "{driver}: {page}");
    }
}

#[test]
fn an_unwanted_device_has_no_histogram() {
    let filter = Filter { devices: vec!["xe".into()], ..Filter::default() };
    let page = page(sample("amdgpu", "gfx_0.0.0"), filter);
    assert!(!page.contains("otop_job_wait_seconds"), "{page}");
}

#[test]
fn an_xid_without_a_code_leaves_the_last_known_code() {
    let mut sample = sample("nvidia", "gfx");
    for code in [Some(79), None] {
        sample.events.push(Event { device: "card".into(), kind: EventKind::xid(code) });
    }
    let page = page(sample, Filter::default());
    let last_xid = page.lines().find(|line| line.starts_with("otop_") && line.contains("last_xid"));
    assert!(last_xid.is_some_and(|line| line.ends_with(" 79")), "{page}");
}
