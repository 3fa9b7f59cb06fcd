//! `otop why` on files, and without eBPF.

mod desktops;
mod scenes;

use std::path::Path;

use serde_json::{Value, json};

use crate::record::{FIXTURE, otop};
use crate::samples::sample;
use crate::tree::{Tree, assert_has};

fn why(file: impl AsRef<Path>, more: &str) -> (i32, Value, String) {
    let mut arguments = vec!["why", "--format", "json", "--from", file.as_ref().to_str().unwrap()];
    arguments.extend(more.split_whitespace());
    let (code, answers, said) = otop(&arguments);
    (code, answers.into_iter().next().unwrap_or_default(), said)
}

fn list<'a>(answer: &'a Value, field: &str) -> &'a [Value] {
    answer[field].as_array().unwrap_or_else(|| panic!("no {field} in {answer}"))
}

fn first_sentence(answer: &Value) -> &str {
    answer["verdict"].as_str().unwrap().split(". ").next().unwrap()
}

#[track_caller]
fn assert_all_clear(answer: &Value) {
    assert!(first_sentence(answer).starts_with("Nothing is wrong"), "{}", answer["verdict"]);
    assert_has(answer, json!({"status": "ok", "episodes": []}));
}

#[test]
fn xorg_waits_behind_vrcompositor() {
    let Some(trace) = sample("traces/amdgpu-4.11-steamvr.dat") else { return };
    let stall = &why(trace, "").1["stalls"][0];
    assert_has(stall, json!({"cause": "contention", "engine": "gfx"}));
    assert_eq!([&stall["victim"]["name"], &stall["culprit"]["name"]], ["Xorg", "vrcompositor"]);
}

#[test]
fn the_vm_samples_have_their_hog_and_their_dependency() {
    for trace in ["traces/vm-6.12.dat", "traces/vm-7.3.dat"].into_iter().filter_map(sample) {
        for (victim, cause, culprit) in
            [("compositor", "contention", "renderer"), ("player", "dependency", "decoder")]
        {
            let answer = why(&trace, &format!("--name {victim}")).1;
            let is_it =
                |stall: &Value| stall["cause"] == cause && stall["culprit"]["name"] == culprit;
            let stalls = answer["stalls"].as_array().unwrap();
            assert!(stalls.iter().any(is_it), "{stalls:?}");
            assert!(stalls.iter().all(|stall| stall["victim"]["name"] == victim));
        }
    }
}

#[test]
fn a_time_is_read_in_the_ways_that_people_write_it() {
    let whole = why(FIXTURE, "").1;
    let start_ns = whole["start"]["monotonic_ns"].as_u64().unwrap();
    let by_offset = why(FIXTURE, "--at 1.5 --duration 1s").1;
    assert_has(&by_offset, json!({"duration_ns": 1_000_000_000}));
    assert_eq!(by_offset["start"]["monotonic_ns"], start_ns + 1_000_000_000);
    let date = by_offset["start"]["time"].as_str().unwrap();
    for time in [date, &date[11..], &date[11..23], "1s", "1000MS"] {
        let found_ns =
            why(FIXTURE, &format!("--at {time} --duration 1s")).1["start"]["monotonic_ns"].as_u64();
        assert!(found_ns.unwrap().abs_diff(start_ns + 500_000_000) < 2_000_000, "{time}");
    }
    let (code, _, said) = why(FIXTURE, "--at 2h");
    assert!(code == 1 && said.contains("not in it: it covers"), "{said}");
    assert_eq!(why(FIXTURE, "--at noon").0, 2);
    assert_eq!(why(FIXTURE, "--at mark").0, 0);
}

#[test]
fn the_exit_code_follows_the_limit() {
    assert_eq!(why(FIXTURE, "--name compositor --fail-over 300us").0, 3);
    assert_eq!(why(FIXTURE, "--name compositor --fail-over 20ms").0, 0);
    let (_, same, _) = why(FIXTURE, &format!("--against {FIXTURE}"));
    assert!(same["verdict"].as_str().unwrap().starts_with("About the same"), "{same}");
    let (code, _, said) = why(FIXTURE, "--name composter --fail-over 1s");
    assert!(code == 1 && said.contains("these used the GPU: compositor"), "{said}");
}

#[test]
fn what_cannot_be_seen_is_never_called_fine() {
    let tree = Tree::desktop();
    let (report, _) = tree.run("why --duration 60ms");
    assert!(report.contains("cannot be known") && !report.contains("Nothing is wrong"), "{report}");
    std::fs::remove_dir_all(tree.path("proc/42"))
        .and_then(|()| std::fs::remove_dir_all(tree.path("proc/43")))
        .unwrap();
    assert!(tree.run("why --duration 60ms").0.contains("cannot be known"));
    let output = tree.command("why --duration 60ms --fail-over 1s").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
}
