use serde_json::{Value, json};

use super::*;
use crate::tree::{assert_has, pids};

fn with_processes(pids: &[u32]) -> Tree {
    let tree = machine();
    for pid in pids {
        tree.write(&format!("proc/{pid}/comm"), format!("program-{pid}\n"));
    }
    tree
}

fn column(snapshot: &Value, field: &str) -> Value {
    snapshot["processes"].as_array().unwrap().iter().map(|process| process[field].clone()).collect()
}

#[test]
fn three_lists_become_one_row_a_process() {
    let tree = with_processes(&[1, 2, 3, 4]);
    script(&tree, &format!("0/compute=1 100 {WHOLE} 2 200 {WHOLE}; 0/mps=4 400 {WHOLE}"));
    script(&tree, &format!("0/graphics=2 200 {WHOLE} 3 {} {WHOLE}", u64::MAX));
    let snapshot = tree.json("");
    assert_eq!(column(&snapshot, "kind"), json!(["compute", "both", "graphics", "mps"]));
    assert_eq!(column(&snapshot, "memory_bytes"), json!([100, 200, null, 400]));
    assert_eq!(column(&snapshot, "busy_percent"), json!([null, null, null, null]));
    assert_has(
        &snapshot["processes"][0],
        json!({"name": "program-1", "device": ADDRESS, "gpu_instance": null}),
    );
}

#[test]
fn loads_are_marked_as_sampled_and_junk_is_dropped() {
    let tree = with_processes(&[1, 2, 3]);
    script(&tree, &format!("0/utilization=90 10; 0/compute=1 1 {WHOLE} 2 1 {WHOLE} 3 1 {WHOLE}"));
    // Good; too old; impossible; a stranger's; impossible, and its only one.
    script(&tree, "0/samples=1 1 60 5 0  1 0 99 0 0  1 1 4000 0 0  777 1 30 0 0  3 1 102 0 0");
    let snapshot = tree.json("");
    assert_eq!(column(&snapshot, "busy_percent"), json!([60.0, 0.0, null]));
    let engines = &snapshot["processes"][0]["engines"];
    assert_has(&engines["sm"], json!({"source": "nvml", "sampled": true, "jobs": null}));
    assert_has(&engines["enc"], json!({"busy_percent": 5.0}));
    assert_has(
        &snapshot["devices"][0],
        json!({"busy_percent": 90.0, "unattributed_percent": 30.0}),
    );
    assert!(tree.run("list").0.contains("~60.0"));
}

#[test]
fn the_101_that_nvml_gives_for_a_full_load_is_100() {
    let tree = with_processes(&[1]);
    script(&tree, &format!("0/utilization=100 10; 0/compute=1 1 {WHOLE}; 0/samples=1 1 101 0 0"));
    assert_eq!(column(&tree.json(""), "busy_percent"), json!([100.0]));
}

#[test]
fn no_samples_mean_idle_only_on_an_idle_gpu() {
    for (utilization, expected) in [("0 0", json!([0.0])), ("80 0", json!([null]))] {
        let tree = with_processes(&[1]);
        script(&tree, &format!("0/utilization={utilization}; 0/compute=1 1 {WHOLE}; 0/samples="));
        assert_eq!(column(&tree.json(""), "busy_percent"), expected);
    }
}

#[test]
fn a_driver_that_writes_longer_entries_scrambles_nothing() {
    let tree = with_processes(&[11, 22]);
    script(&tree, &format!("driver=535.54.03; 0/compute=11 100 {WHOLE} 22 200 {WHOLE}"));
    let snapshot = tree.json("");
    assert_eq!(
        (pids(&snapshot), column(&snapshot, "memory_bytes")),
        (vec![11, 22], json!([100, 200]))
    );
}

#[test]
fn a_driver_without_a_version_may_be_one_that_overruns() {
    let tree = with_processes(&[11, 22]);
    script(&tree, &format!("driver=error 999; 0/compute=11 100 {WHOLE} 22 200 {WHOLE}"));
    script(&tree, "long_entries=1");
    assert_eq!(pids(&tree.json("")), [11, 22]);
}

#[test]
fn a_user_of_mps_that_draws_is_both_and_has_no_known_load() {
    let tree = with_processes(&[1, 2]);
    script(&tree, &format!("0/compute=1 1 {WHOLE}; 0/graphics=2 1 {WHOLE}"));
    script(&tree, &format!("0/mps=1 1 {WHOLE} 2 1 {WHOLE}; 0/utilization=0 0; 0/samples="));
    let snapshot = tree.json("");
    assert_eq!(column(&snapshot, "kind"), json!(["mps", "both"]));
    assert_eq!(column(&snapshot, "busy_percent"), json!([null, null]));
}

#[test]
fn a_list_that_fails_for_a_while_loses_no_process_and_says_so() {
    let tree = with_processes(&[1, 2]);
    script(&tree, &format!("0/compute=1 100 {WHOLE}; 0/graphics=2 200 {WHOLE}"));
    let mut otop = tree.watch();
    script(&tree, "0/compute=error 999");
    let snapshot = otop.until(|snapshot| column(snapshot, "memory_bytes") != json!([100, 200]));
    assert_eq!(column(&snapshot, "memory_bytes"), json!([null, 200]));
    assert!(tree.run("list").1.contains("NVML fails to list"));
    script(&tree, &format!("0/compute=1 150 {WHOLE}"));
    otop.until(|snapshot| column(snapshot, "memory_bytes") == json!([150, 200]));
}

#[test]
fn without_the_gpus_samples_its_latest_load_limits_the_processes() {
    let tree = with_processes(&[1, 2]);
    script(&tree, &format!("0/utilization=15 0; 0/compute=1 1 {WHOLE} 2 1 {WHOLE}"));
    script(&tree, "0/samples=1 1 60 0 0  2 1 30 0 0");
    assert_eq!(column(&tree.json(""), "busy_percent"), json!([10.0, 5.0]));
}

#[test]
fn a_host_pid_never_borrows_a_name() {
    let tree = with_processes(&[7, 8]);
    tree.link("proc/1/ns/pid", "pid:[4026532999]");
    tree.link("proc/7/fd/3", "/dev/null");
    tree.link("proc/8/fd/3", "/dev/nvidiactl");
    script(&tree, &format!("0/compute=7 100 {WHOLE} 8 200 {WHOLE} 56752 300 {WHOLE}"));
    script(&tree, "0/utilization=70 0; 0/samples=90008 1 70 0 0");
    let snapshot = tree.json("");
    assert_eq!(column(&snapshot, "name"), json!([null, "program-8", null]));
    assert_eq!(column(&snapshot, "host_pid"), json!([true, false, true]));
    assert_eq!(column(&snapshot, "memory_bytes"), json!([100, 200, 300]));
    assert_eq!(column(&snapshot, "busy_percent"), json!([null, null, null]));
}

#[test]
fn a_process_that_ends_is_listed_once_more() {
    let tree = with_processes(&[5]);
    script(&tree, &format!("0/compute=5 100 {WHOLE}"));
    let mut otop = tree.watch();
    std::fs::rename(tree.path("proc/5"), tree.path("gone")).unwrap();
    let last = otop.until(|snapshot| snapshot["processes"][0]["exited"] != false);
    assert_has(&last["processes"][0], json!({"name": "program-5", "exited": true}));
    script(&tree, "0/compute=");
    otop.until(|snapshot| pids(snapshot).is_empty());
}

#[test]
fn without_privileges_a_split_gpu_lists_processes_by_instance() {
    let tree = with_processes(&[5]);
    script(
        &tree,
        "0/mig_mode=1 1; 0/mig_slots=7; 0/compute=error 4; 0/graphics=error 4; 0/gpm=0 0 81 0 0 40",
    );
    script(&tree, "0/mig2/gpu_instance=9; 0/mig2/compute_instance=0; 0/mig2/compute=5 100 9");
    let has_activity =
        |snapshot: &Value| !snapshot["devices"][0]["instances"][0]["sm_active_percent"].is_null();
    let snapshot = tree.watch().until(has_activity);
    assert_has(
        &snapshot["processes"][0],
        json!({"pid": 5, "gpu_instance": 9, "memory_bytes": 100}),
    );
    assert_has(
        &snapshot["devices"][0]["instances"][0],
        json!({"sm_active_percent": 81.0, "tensor_active_percent": 40.0}),
    );
}
