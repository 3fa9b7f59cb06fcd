//! Desktops in files that have jobs and no flips: made-up traces, and older recordings of real ones.

use serde_json::{Value, json};

use super::{assert_all_clear, first_sentence, list, why};
use crate::import::fixture;
use crate::samples::sample;
use crate::tree::assert_has;

#[test]
fn what_is_ordinary_on_a_desktop_is_no_fault() {
    for name in ["unmap", "idle", "burst", "consumer", "pipes", "compute"] {
        assert_all_clear(&why(fixture(&format!("desktop/{name}.txt.gz")), "").1);
    }
}

#[test]
fn a_page_table_job_makes_no_victim_of_the_kernel() {
    let answer = why(fixture("desktop/unmap.txt.gz"), "").1;
    assert!(list(&answer, "episodes").is_empty(), "{answer}");
    assert!(!first_sentence(&answer).contains("[kernel]"), "{answer}");
}

#[test]
fn a_long_compute_job_on_xe_is_no_hang() {
    let answer = why(fixture("desktop/xe-long.txt.gz"), "").1;
    assert!(list(&answer, "hangs").is_empty() && answer["status"] != "problem", "{answer}");
}

#[test]
fn queueing_behind_a_healthy_compositor_is_no_fault() {
    let Some(folder) = sample("desktop") else { return };
    for file in [
        "weston-healthy/recording.otop",
        "weston-healthy/ftrace.txt",
        "kwin-healthy/recording.otop",
        "rare-burst-fixed.otop",
    ] {
        let answer = why(folder.join(file), "").1;
        assert_all_clear(&answer);
        assert!(list(&answer, "pauses").is_empty(), "{file}: {}", answer["pauses"]);
    }
}

/// The recording and the trace are of the same run.
#[test]
fn a_trace_gives_the_waits_of_kernel_workers_to_the_kernel_as_a_recording_does() {
    let Some(folder) = sample("desktop/weston-healthy") else { return };
    let longest_blocked = |file: &str| why(folder.join(file), "").1["blocked"][0].clone();
    let recorded = longest_blocked("recording.otop");
    let traced = longest_blocked("ftrace.txt");
    assert_eq!(recorded["process"]["name"], "[kernel]");
    for key in ["process", "tid", "waits"] {
        assert_eq!(traced[key], recorded[key], "{key}");
    }
}

/// KWin was stopped three times, for 16 to 18 frames.
#[test]
fn a_stopped_compositor_gives_pauses() {
    let Some(file) = sample("desktop/kwin-paused/recording.otop") else { return };
    let answer = why(file, "").1;
    assert_all_clear(&answer);
    let pauses = list(&answer, "pauses");
    assert_eq!(pauses.len(), 3, "{pauses:?}");
    for pause in pauses {
        let length_ms = pause["length_ns"].as_u64().unwrap() / 1_000_000;
        assert!((250..=320).contains(&length_ms), "{pause}");
    }
}

#[track_caller]
fn assert_worst(answer: &Value, victim: &str, cause: &str, culprit: &str) {
    assert_eq!(answer["status"], "problem");
    let worst = &answer["episodes"][0];
    assert_has(worst, json!({"cause": cause, "dropped_frames": null}));
    for (role, name) in [("victim", victim), ("culprit", culprit)] {
        assert!(worst[role]["name"].as_str().unwrap().starts_with(name), "{worst}");
        assert!(first_sentence(answer).contains(name), "{}", answer["verdict"]);
    }
}

#[test]
fn a_compositor_that_needs_a_slow_clients_frames_is_not_told_to_raise_its_priority() {
    let Some(folder) = sample("desktop/weston-hog") else { return };
    for file in ["recording.otop", "ftrace.txt"] {
        assert_worst(&why(folder.join(file), "").1, "weston", "gpu_bound", "glmark2");
    }
}

/// The file lacks KWin's waits for the slow client, so it shows only who had the ring.
#[test]
fn the_slow_one_of_two_clients_with_one_name_is_the_culprit() {
    let Some(folder) = sample("desktop/kwin-slow") else { return };
    let answer = why(folder.join("recording.otop"), "").1;
    assert_worst(&answer, "kwin_wayland", "contention", "vkcube");

    let ledger = std::fs::read_to_string(folder.join("jobs.txt")).unwrap();
    let mut slow_pids = Vec::new();
    for line in ledger.lines().skip(1) {
        // The columns are pid, tid, name, engine, priority, fence, queued, run, start and done.
        let columns: Vec<&str> = line.split(' ').collect();
        let number = |index: usize| columns[index].parse::<u64>().unwrap();
        if columns[2] == "vkcube" && number(9) - number(8) > 19_000_000 {
            slow_pids.push(number(0));
        }
    }
    slow_pids.dedup();
    assert_eq!(json!(slow_pids), json!([answer["episodes"][0]["culprit"]["pid"]]));
}

#[test]
fn a_rare_burst_is_not_outvoted_by_many_short_waits_and_its_fix_shows() {
    let Some(folder) = sample("desktop") else { return };
    let before = folder.join("rare-burst.otop");
    let after = folder.join("rare-burst-fixed.otop");
    let answer = why(&before, "").1;
    assert_worst(&answer, "kwin_wayland", "contention", "thumbnailer");
    assert!(first_sentence(&answer).ends_with("2 stalls, both behind thumbnailer (165, 170)"));
    assert_eq!(answer["episodes"][0]["worst_ns"].as_u64().unwrap() / 1_000_000, 77);

    let compared = why(&before, &format!("--against {}", after.display())).1;
    assert!(first_sentence(&compared).starts_with("Better"), "{}", compared["verdict"]);
}
