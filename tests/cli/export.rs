//! `otop export`. Its Perfetto files are read with Perfetto's own schema and trace processor.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use otop::record::{Encoded, file_header};
use otop::sample::{
    Coverage, DeviceReading, FenceId, Job, Outcome, Owner, ProcessId, ProcessReading, Ring, Sample,
    Submitter, Timeline,
};
use serde_json::{Value, json};

use crate::record::{FIXTURE, assert_close, otop};
use crate::trace_processor::query;
use crate::tree::{Tree, assert_has};

const READ_PERFETTO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cli/read_perfetto.py");
const MS: u64 = 1_000_000;

fn path_of(tree: &Tree, name: &str) -> String {
    tree.path(name).to_str().unwrap().to_owned()
}

/// Exports a file, and returns the summary from `read_perfetto.py`.
/// Returns `None` if there is no Python with Perfetto's schema.
pub fn perfetto(tree: &Tree, input: &str) -> Option<Value> {
    let Some(python) = std::env::var_os("OTOP_PYTHON") else {
        let _ = writeln!(
            io::stderr(),
            "SKIPPED the Perfetto check: `cargo xtask test` sets up its reader"
        );
        return None;
    };
    let out = path_of(tree, "out.pftrace");
    assert_eq!(exit_code(&["export", input, "-o", &out, "--force"]), 0);
    let output = Command::new(python).arg(READ_PERFETTO).arg(out).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(serde_json::from_slice(&output.stdout).unwrap())
}

fn exit_code(arguments: &[&str]) -> i32 {
    let (code, _, _) = otop(arguments);
    code
}

fn json_jobs(input: &str) -> Vec<Value> {
    let (code, jobs, said) = otop(&["export", input, "-o", "-", "--format", "json"]);
    assert_eq!(code, 0, "{said}");
    jobs
}

fn csv_rows(path: impl AsRef<Path>) -> Vec<HashMap<String, String>> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

/// The count and the total time of a track's slices whose name has a certain start.
fn slices<'a>(trace: &'a Value, track: &str, name_start: &str) -> &'a Value {
    let by_name = trace["slices"][track].as_object().unwrap();
    let (_, total) = by_name.iter().find(|(name, _)| name.starts_with(name_start)).unwrap();
    total
}

#[test]
fn perfetto_has_a_slice_a_job_with_waits_marks_and_clocks() {
    let Some(trace) = perfetto(&Tree::empty(), FIXTURE) else { return };
    let game = slices(&trace, "GPU 0000:00:03.0/gfx", "game (");
    assert_eq!(game["count"], 120);
    assert_close(game["ns"].as_u64().unwrap(), 1_080_084_193);
    assert_eq!(slices(&trace, "GPU 0000:00:03.0/gfx waits", "compositor (")["count"], 100);
    assert_eq!(trace["instants"], json!({"Marks": ["it stutters"]}));
    assert_eq!(trace["clocks"], json!(["BOOTTIME", "MONOTONIC", "REALTIME"]));
}

#[test]
fn the_trace_processor_finds_the_same_slices() {
    let tree = Tree::empty();
    assert_eq!(exit_code(&["export", FIXTURE, "-o", &path_of(&tree, "trace")]), 0);
    let sql = "select count(*), sum(dur) from slice join track on track.id = track_id
        where track.name = 'gfx' and slice.name like 'game (%'";
    let Some(rows) = query(&tree.path("trace"), sql) else { return };
    assert_eq!(rows[0][0], 120);
    assert_close(rows[0][1].as_u64().unwrap(), 1_080_084_193);
}

#[test]
fn the_trace_processor_loads_the_demo_with_its_arrows() {
    let tree = Tree::empty();
    assert_eq!(exit_code(&["export", "--demo", "-o", &path_of(&tree, "trace")]), 0);
    let sql = "select (select count(*) from slice where dur < 0), (select count(*) > 0 from flow)";
    let Some(rows) = query(&tree.path("trace"), sql) else { return };
    assert_eq!(json!(rows), json!([[0, 1]]), "slices without an end, and whether there are arrows");
}

#[test]
fn perfetto_has_an_arrow_and_a_wait_for_a_dependency() {
    let tree = Tree::empty();
    tree.write(
        "trace",
        "decoder-5 [0] 1.1: drm_sched_job_queue: dev=a, fence=2:1, ring=dec\n\
         k-9 [0] 1.2: drm_sched_job_run: dev=a, fence=2:1, ring=dec\n\
         p-6 [0] 1.2: drm_sched_job_queue: dev=a, fence=4:1, ring=gfx\n\
         p-6 [0] 1.21: drm_sched_job_add_dep: fence=4:1 depends on fence=2:1\n\
         i-0 [0] 1.4: drm_sched_job_done: fence=2:1 signaled\n\
         k-9 [0] 1.5: drm_sched_job_run: dev=a, fence=4:1, ring=gfx\n\
         i-0 [0] 1.6: drm_sched_job_done: fence=4:1 signaled\n",
    );
    let Some(trace) = perfetto(&tree, &path_of(&tree, "trace")) else { return };
    assert_eq!(trace["arrows"], json!([["decoder (5)", "p (6)"]]));
    assert_eq!(slices(&trace, "GPU a/gfx waits", "p (6) waits for a dependency")["ns"], 200 * MS);
    assert_eq!(slices(&trace, "GPU a/gfx waits", "p (6) waits for the ring")["ns"], 100 * MS);
}

#[test]
fn perfetto_has_counters() {
    let tree = Tree::desktop();
    let recording = path_of(&tree, "recording");
    tree.run(&format!("record --duration 50ms -o {recording}"));
    let Some(trace) = perfetto(&tree, &recording) else { return };
    assert_eq!(
        trace["counters"],
        json!({"GPU 0000:03:00.0/power": 182.0, "GPU 0000:03:00.0/memory used": 2_147_483_648.0})
    );
}

#[test]
fn perfetto_has_only_an_instant_for_a_job_in_a_trace_without_ends() {
    let tree = Tree::empty();
    tree.write(
        "trace",
        "game-5 [0] 1.1: drm_sched_job_queue: dev=a, fence=2:1, ring=gfx\n\
         k-9 [0] 1.2: drm_sched_job_run: dev=a, fence=2:1, ring=gfx\n\
         game-5 [0] 1.3: drm_sched_job_queue: dev=a, fence=2:2, ring=gfx\n",
    );
    let Some(trace) = perfetto(&tree, &path_of(&tree, "trace")) else { return };
    assert_has(&trace, json!({"slices": {}, "instants": {"GPU a/gfx": ["game (5)", "game (5)"]}}));
}

/// Writes a recording with a block for each sample, and returns its path.
fn write_recording(tree: &Tree, samples: &[Sample]) -> String {
    let mut bytes = file_header();
    for (index, sample) in samples.iter().enumerate() {
        let is_last = index + 1 == samples.len();
        bytes.extend(Encoded::new(sample, 0).unwrap().to_bytes(is_last));
    }
    tree.write("recording", bytes);
    path_of(tree, "recording")
}

#[test]
fn gaps_and_lost_events_are_reported_and_shown_in_perfetto() {
    let block = |start_ms: u64, lost_events| Sample {
        monotonic_ns: (start_ms + 100) * MS,
        timeline: Timeline { start_ns: start_ms * MS, ..Timeline::default() },
        lost_events,
        ..Sample::default()
    };
    let tree = Tree::empty();
    let recording = write_recording(&tree, &[block(0, 0), block(100, 0), block(500, 3)]);
    let (_, _, said) = otop(&["export", &recording, "-o", "-", "--format", "json"]);
    assert!(said.contains("has 1 gaps, and lost 3 events"), "{said}");

    let Some(trace) = perfetto(&tree, &recording) else { return };
    assert_eq!(trace["instants"], json!({"Problems": ["a gap in the recording", "3 events lost"]}));
}

/// Writes a recording of 100 ms as the probes give it for a ring that bypasses the
/// scheduler: its jobs have neither a hand-over nor a start. One job lasts from 10 to
/// 18 ms, and another is in flight from 70 ms on. Returns its path.
///
/// It cannot be a trace, since otop does not import i915's events.
fn record_bypassed_ring(tree: &Tree, driver: &str, ring: &str) -> String {
    let id = ProcessId { pid: 7, ..ProcessId::default() };
    let queued = |seqno, time_ns| Job {
        id: FenceId { context: 2, seqno },
        queued_ns: Some(time_ns),
        ..Job::default()
    };
    let done = Job { outcome: Outcome::Done, done_ns: Some(18 * MS), ..queued(1, 10 * MS) };
    let submitter = Submitter::Process { id, marked: true };
    let device =
        DeviceReading { id: "card".into(), driver: Some(driver.into()), ..Default::default() };
    let sample = Sample {
        monotonic_ns: 100 * MS,
        devices: vec![device],
        processes: vec![ProcessReading { id, name: Some("game".into()), ..Default::default() }],
        coverage: Coverage { scheduler: true, requests: true, ..Coverage::default() },
        timeline: Timeline {
            rings: vec![Ring { device: "card".into(), name: ring.into(), id: 1 }],
            owners: vec![Owner { submitter, tid: None, thread: None }],
            jobs: vec![done, queued(2, 70 * MS)],
            ..Timeline::default()
        },
        ..Sample::default()
    };
    write_recording(tree, &[sample])
}

#[test]
fn perfetto_shows_the_jobs_of_i915_and_of_user_queues_as_in_flight_and_not_as_waiting() {
    for (driver, ring) in [("i915", "rcs0"), ("amdgpu", "uq-gfx")] {
        let tree = Tree::empty();
        let recording = record_bypassed_ring(&tree, driver, ring);
        let Some(trace) = perfetto(&tree, &recording) else { return };
        let track = format!("GPU card/{ring} (in flight)");
        assert_eq!(trace["slices"], json!({track: {"game (7)": {"count": 2, "ns": 38 * MS}}}));
        assert_eq!(trace["instants"], json!({}));
    }
}

#[test]
fn json_and_csv_give_the_jobs_of_i915_no_start_and_no_busy_time() {
    let tree = Tree::empty();
    let recording = record_bypassed_ring(&tree, "i915", "rcs0");
    let out = path_of(&tree, "jobs.csv");
    assert_eq!(exit_code(&["export", &recording, "-o", &out]), 0);
    let rows = csv_rows(&out);
    let jobs = json_jobs(&recording);
    assert_eq!(rows.len(), 2);
    assert_eq!(jobs.len(), 2);

    assert_has(&jobs[0], json!({"outcome": "done", "queued_ns": 10 * MS, "done_ns": 18 * MS}));
    assert_has(&jobs[1], json!({"outcome": "in_flight", "queued_ns": 70 * MS, "done_ns": null}));
    assert_eq!(rows[0]["done_ns"], (18 * MS).to_string());
    for (job, row) in jobs.iter().zip(&rows) {
        assert_has(job, json!({"ring": "rcs0", "pid": 7, "name": "game"}));
        for field in ["engine", "ready_ns", "run_ns", "started_ns", "busy_ns", "guessed_ns"] {
            assert_eq!(job.get(field), Some(&Value::Null), "{field}");
            assert_eq!(row[field], "", "{field}");
        }
    }
}

#[test]
fn json_and_csv_have_a_row_a_job() {
    let jobs = json_jobs(FIXTURE);
    let trainer: Vec<&Value> = jobs.iter().filter(|job| job["name"] == "trainer").collect();
    assert_eq!(jobs.len(), 224);
    assert_eq!(trainer.len(), 2);
    assert_has(
        trainer[0],
        json!({"device": "0000:00:04.0", "engine": "compute", "outcome": "done"}),
    );
    assert_close(trainer[0]["busy_ns"].as_u64().unwrap(), 1_500_000_000);
    let refused = jobs.iter().find(|job| job["name"] == "refused").unwrap();
    assert_has(refused, json!({"outcome": "cancelled", "started_ns": null, "busy_ns": 0}));

    let tree = Tree::empty();
    let out = path_of(&tree, "jobs.csv");
    let pid = trainer[0]["pid"].to_string();
    let arguments = ["export", FIXTURE, "-o", &out, "--pid", &pid];
    assert_eq!(exit_code(&arguments), 0);
    assert_eq!(exit_code(&arguments), 1, "it replaced a file without --force");
    let rows = csv_rows(&out);
    assert_eq!(rows.len(), 2);
    assert_eq!(rows[1]["done_ns"], trainer[1]["done_ns"].to_string());
}
