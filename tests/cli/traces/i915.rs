//! i915's requests. The lines follow the print formats in the kernel's `i915_trace.h`.

use serde_json::{Value, json};

use super::{MS, case, is_complete, list, row, whole};
use crate::tree::assert_has;

/// A latency comes from a histogram, and so is not exact.
#[track_caller]
fn assert_latency(row: &Value, expected_ms: u64) {
    let found_ns = row["latency_p50_ns"].as_u64().unwrap();
    assert!(found_ns.abs_diff(expected_ms * MS) < expected_ms * MS / 15, "{row}");
}

fn without(trace: &str, event: &str) -> String {
    trace.lines().filter(|line| !line.contains(event)).map(|line| format!("{line}\n")).collect()
}

#[test]
fn requests_have_a_latency_but_no_time_and_no_wait() {
    let trace = case("i915-trace.txt");
    let snapshot = whole(&trace);
    let device = json!({"id": "card0", "driver": "i915", "busy_percent": null});
    assert_has(&snapshot["devices"][0], device);
    let game = row(&snapshot, 4200);
    let expected = json!({"name": "game", "jobs": 2, "finished_jobs": 2, "wait_ns": null, "busy_percent": null});
    assert_has(game, expected);
    assert_eq!(game["engines"]["render"]["jobs"], 2);
    assert_latency(game, 5);
    assert_eq!(game["cpu_wait_ns"], Value::Null, "the trace has no events for waits");
    assert!(is_complete(&trace));
}

#[test]
fn either_event_submits_a_request_and_the_first_sign_ends_it() {
    let trace = case("i915-trace.txt");
    for (event, latency_ms) in [("_add:", 5), ("_queue:", 5), ("_retire:", 5), ("_signaled:", 6)] {
        let snapshot = whole(without(&trace, event));
        assert_has(row(&snapshot, 4200), json!({"jobs": 2, "finished_jobs": 2}));
        assert_latency(row(&snapshot, 4200), latency_ms);
    }
}

#[test]
fn a_preempted_request_ends_only_when_it_leaves_complete() {
    let request = "dev=0, engine=0:0, ctx=21, seqno=2";
    let snapshot = whole(format!(
        "game-42 [0] 1.000: i915_request_add: {request}, tail=8\n\
         game-42 [0] 1.001: i915_request_submit: {request}, tail=8\n\
         <idle>-0 [0] 1.001: i915_request_execute: {request}, tail=8\n\
         <idle>-0 [0] 1.002: i915_request_in: {request}, prio=-1, port=0\n\
         <idle>-0 [0] 1.003: i915_request_out: {request}, completed?=0\n\
         <idle>-0 [0] 1.006: i915_request_in: {request}, prio=0, port=0\n\
         <idle>-0 [0] 1.008: i915_request_out: {request}, completed?=1\n\
         k-9 [0] 1.900: i915_request_retire: {request}, tail=8\n"
    ));
    assert_has(row(&snapshot, 42), json!({"jobs": 1, "wait_ns": null, "busy_percent": null}));
    assert_latency(row(&snapshot, 42), 8);
}

#[test]
fn engines_go_by_their_class_in_every_layout() {
    for (event, fields, engine) in [
        ("i915_request", "engine=1:0", "copy"),
        ("i915_request", "engine=2:65534", "video"),
        ("i915_request", "engine=3:0, hw_id=5", "video-enhance"),
        ("i915_request", "engine=4:2, guc_id=7", "compute"),
        ("i915_gem_request", "ring=1", "copy"),
    ] {
        let request = format!("dev=1, {fields}, ctx=21, seqno=2");
        let snapshot = whole(format!(
            "game-42 [0] 1.0: {event}_add: {request}\nk-9 [0] 1.1: {event}_retire: {request}\n"
        ));
        assert_eq!(row(&snapshot, 42)["device"], "card1");
        assert_eq!(row(&snapshot, 42)["engines"][engine]["finished_jobs"], 1, "{fields}");
    }
}

#[test]
fn a_threads_wait_counts_in_the_interval_in_which_it_ends() {
    let request = "dev=0, engine=0:0, ctx=21, seqno=2";
    let trace = format!(
        "game-42 [0] 1.000: i915_request_add: {request}, tail=8\n\
         game-42 [0] 1.010: i915_request_wait_begin: {request}, flags=0x1\n\
         game-42 [0] 1.040: i915_request_wait_end: {request}, tail=8\n\
         k-9 [0] 1.190: i915_request_retire: {request}, tail=8\n"
    );
    let slices = list(&trace, &["--interval", "100ms"]);
    assert_eq!(row(&slices[0], 42)["cpu_wait_ns"], 30 * MS);
    assert_eq!(row(&slices[1], 42)["cpu_wait_ns"], 0);
}

#[test]
fn a_request_that_is_never_retired_before_a_later_one_shows_a_loss() {
    let trace = case("i915-trace.txt");
    assert!(!is_complete(without(&without(&trace, "100.021"), "100.022")));
}

#[test]
fn a_second_card_keeps_its_engine_time() {
    let snapshot = whole(format!(
        "{}\
         hog-5 [0] 100.020: drm_sched_job_queue: dev=0000:03:00.0, fence=8:1, ring=gfx_0.0.0\n\
         k-9 [0] 100.021: drm_sched_job_run: dev=0000:03:00.0, fence=8:1, ring=gfx_0.0.0\n\
         <idle>-0 [0] 100.024: drm_sched_job_done: fence=8:1 signaled\n",
        case("i915-trace.txt")
    ));
    assert_has(row(&snapshot, 5), json!({"device": "0000:03:00.0", "total_busy_ns": 3 * MS}));
    assert_has(row(&snapshot, 4200), json!({"device": "card0", "jobs": 2}));
}
