//! Frame rates of real compositors and clients, against the test driver's ledger of their jobs.
//!
//! These recordings have no flips, so every rate is an estimate.

use std::path::Path;

use serde_json::{Value, json};

use super::{assert_near, process, read_file};
use crate::samples::sample;
use crate::tree::assert_has;

/// A capture, and the processes that draw in it. KWin has two jobs in a frame, and the others one.
const CAPTURES: [(&str, &[&str]); 5] = [
    ("kwin-healthy", &["kwin_wayland", "vkcube"]),
    ("kwin-paused", &["kwin_wayland", "vkcube"]),
    ("kwin-slow", &["kwin_wayland", "vkcube"]),
    ("weston-healthy", &["weston", "es2gears_waylan"]),
    ("weston-hog", &["weston", "es2gears_waylan", "glmark2-es2-way"]),
];

fn json_of(path: &Path, command: &str) -> Value {
    serde_json::from_str(&read_file(path, &format!("{command} --format json")).0).unwrap()
}

/// How many jobs of a process ended on gfx in the time of a report, by the ledger.
fn jobs_in_ledger(ledger: &str, name: &str, report: &Value) -> usize {
    let start_ns = report["start"]["monotonic_ns"].as_u64().unwrap();
    let span = start_ns..start_ns + report["duration_ns"].as_u64().unwrap();
    let is_wanted = |line: &&str| {
        // The columns are pid, tid, name, engine, priority, fence, queued, run, start and done.
        let columns: Vec<&str> = line.split(' ').collect();
        columns[2] == name && columns[3] == "gfx" && span.contains(&columns[9].parse().unwrap())
    };
    ledger.lines().filter(is_wanted).count()
}

#[test]
fn each_rate_is_within_2_percent_of_the_ledgers() {
    let Some(folder) = sample("desktop") else { return };
    for (capture, names) in CAPTURES {
        let ledger = std::fs::read_to_string(folder.join(capture).join("jobs.txt")).unwrap();
        let recording = folder.join(capture).join("recording.otop");
        let report = json_of(&recording, "frames");
        let snapshot = json_of(&recording, "list");
        let seconds = report["duration_ns"].as_f64().unwrap() / 1e9;
        for &name in names {
            let jobs_a_frame = if name == "kwin_wayland" { 2.0 } else { 1.0 };
            let fps = jobs_in_ledger(&ledger, name, &report) as f64 / jobs_a_frame / seconds;
            assert_near(&process(&report, name)["fps"], fps, 2.0);
            assert_near(&process(&snapshot, name)["fps"], fps, 2.0);
            assert_has(process(&report, name), json!({"fps_is_estimate": true}));
        }
    }
}

#[test]
fn a_thumbnailer_has_no_rate() {
    let Some(path) = sample("desktop/rare-burst.otop") else { return };
    assert_has(process(&json_of(&path, "frames"), "thumbnailer"), json!({"fps": null}));
}

/// A trace of five seconds, in which a process queues 12 jobs of 180 us on a ring 60 times a second.
fn trace_of_bursts(ring: &str) -> String {
    let mut trace = String::new();
    for job in 0..300 * 12 {
        let queued_us = job / 12 * 1_000_000 / 60 + job % 12 * 200;
        let time = |us: u64| format!("[000] {}.{:06}:", 100 + us / 1_000_000, us % 1_000_000);
        let fence = format!("fence=11:{}", job + 1);
        let fields = format!(
            "dev=0000:03:00.0, {fence}, ring={ring}, job count:0, hw job count:0, client_id:1"
        );
        trace += &format!("game-500 (500) {} drm_sched_job_queue: {fields}\n", time(queued_us));
        trace += &format!("kworker-46 (46) {} drm_sched_job_run: {fields}\n", time(queued_us + 10));
        trace += &format!(
            "kworker-46 (46) {} drm_sched_job_done: {fence} signaled\n",
            time(queued_us + 190)
        );
    }
    trace
}

#[test]
fn twelve_submissions_are_one_frame_unless_they_compute() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for command in ["frames", "list"] {
        std::fs::write(&file, trace_of_bursts("gfx_0.0.0")).unwrap();
        let drawing = json_of(file.path(), command);
        assert_near(&process(&drawing, "game")["fps"], 60.0, 0.1);
        assert_near(&process(&drawing, "game")["busy_per_frame_ns"], 12.0 * 180_000.0, 0.1);

        std::fs::write(&file, trace_of_bursts("comp_1.0.0")).unwrap();
        assert_has(process(&json_of(file.path(), command), "game"), json!({"fps": null}));
    }
}
