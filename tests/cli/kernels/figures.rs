//! What `otop stat --kernels` reports.

use serde_json::json;

use super::{FIRST_GPU, KERNELS_OF_A_STEP, MS, STEP, Stat, kernels, programs, under_otop};
use crate::nvidia;
use crate::tree::{Tree, assert_has};

#[test]
fn names_counts_and_times_are_exact_through_both_versions_of_cupti() {
    for programs in ["cupti-12", "cupti-13"].into_iter().filter_map(programs) {
        let Stat { report, printed } = Stat::of(&programs, STEP);
        assert_eq!(printed, "done\n");
        assert_eq!(kernels(&report), KERNELS_OF_A_STEP);
        let summary = json!({
            "complete": true, "busy_ns": 150 * MS, "copy_ns": 40 * MS, "nccl_ns": 50 * MS,
            "gaps": 1, "gap_ns": 40 * MS, "longest_gap_ns": 40 * MS,
        });
        assert_eq!(report["kernel_summary"], summary);
        assert_has(&report, json!({"complete": true, "processes": 1, "jobs": 6, "lost_events": 0}));
        assert_has(&report["engines"]["copy"], json!({"busy_ns": 40 * MS, "source": "cupti"}));
        // Each sample rounds the split of the time in which two streams overlap.
        let engine = &report["devices"][0]["engines"]["sm"];
        assert!(engine["busy_ns"].as_u64().unwrap().abs_diff(110 * MS) < 100, "{engine}");
        assert_eq!(report["devices"][0]["id"], FIRST_GPU);
    }
}

#[test]
fn every_kind_of_copy_has_its_name_and_other_records_are_passed_over() {
    for programs in ["cupti-12", "cupti-13"].into_iter().filter_map(programs) {
        let steps = "copy peer 7 0 300  foreign-record  copy fill 7 300 200  kernel k 7 500 100";
        let report = Stat::of(&programs, steps).report;
        let expected = [("[copy between GPUs]", 1, 300), ("[memset]", 1, 200), ("k", 1, 100)];
        assert_eq!(kernels(&report), expected);
        assert_eq!(report["kernel_summary"]["complete"], true);
    }
}

#[test]
fn kernels_of_one_stream_that_overlap_count_once_in_the_gpus_time() {
    let Some(programs) = programs("cupti-13") else { return };
    let report = Stat::of(&programs, "kernel a 7 0 3000  kernel b 7 1000 3000").report;
    assert_eq!(kernels(&report), [("a", 1, 3_000), ("b", 1, 3_000)]);
    assert!(report["engines"]["sm"]["busy_ns"].as_u64().unwrap().abs_diff(4 * MS) < 100);
}

/// CUPTI reports it only at its end, which is later than samples are usually held.
#[test]
fn a_long_kernel_counts_in_full() {
    let Some(programs) = programs("cupti-13") else { return };
    let report = Stat::of(&programs, "kernel long 7 0 2500000").report;
    assert_eq!(kernels(&report), [("long", 1, 2_500_000)]);
    assert_has(&report["engines"]["sm"], json!({"busy_ns": 2_500 * MS, "jobs": 1}));
}

#[test]
fn each_phase_has_its_own_kernels() {
    let Some(programs) = programs("cupti-13") else { return };
    let steps = "say __LOAD__  restart  copy up 7 600000 5000  wait 610000
        say __TRAIN__  restart  kernel gemm 7 600000 9000";
    let report = Stat::of(&programs, steps).report;
    let phases = report["phases"].as_array().unwrap();
    let phase = |name: &str| phases.iter().find(|phase| phase["name"] == name).unwrap();
    assert_eq!(kernels(phase("LOAD")), [("[copy to the GPU]", 1, 5_000)]);
    assert_eq!(kernels(phase("TRAIN")), [("gemm", 1, 9_000)]);
}

#[test]
fn a_gpu_is_found_by_its_uuid() {
    let Some(programs) = programs("cupti-13") else { return };
    let tree = nvidia::machine();
    nvidia::script(&tree, "0/uuid=GPU-a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2");
    let mut otop = under_otop(&tree, Stat::ARGUMENTS, &programs, "gpu 2  kernel k 7 0 1000");
    let devices = Stat::from(otop.output().unwrap()).report["devices"].take();
    assert_eq!(devices.as_array().unwrap().len(), 1, "{devices}");
    assert_has(&devices[0], json!({"id": FIRST_GPU, "name": "Card"}));
    assert_eq!(devices[0]["engines"]["sm"]["busy_ns"], MS);
}

#[test]
fn the_commands_descendants_are_traced_and_a_shared_gpu_gives_estimates() {
    let Some(programs) = programs("cupti-13") else { return };
    let tree = Tree::empty();
    let script = r#""$0" kernel a 7 0 2000000 & "$0" kernel a 7 0 2000000; wait; exit 7"#;
    let mut otop = tree.command(Stat::ARGUMENTS);
    otop.args(["--", "sh", "-c", script]).arg(programs.join("load"));
    let report = Stat::from(otop.output().unwrap()).report;
    assert_eq!(kernels(&report), [("a", 2, 4_000_000)]);
    assert_eq!(report["processes"], 2);
    assert_eq!(report["engines"]["sm"]["source"], "estimate");
}

#[test]
fn the_table_lists_the_top_kernels_and_keeps_their_names_text() {
    let Some(programs) = programs("cupti-13") else { return };
    let steps = format!("{STEP} kernel \x1b[31mred 7 200000 1000");
    let output = under_otop(&Tree::empty(), "stat --kernels", &programs, &steps).output().unwrap();
    let table = String::from_utf8(output.stderr).unwrap();
    let words: Vec<&str> = table.split_whitespace().collect();
    for expected in [
        "Kernels and copies ran for 151 ms. Copies ran in 26 % of that, and NCCL in 33 %.",
        "The GPU waited for the host once, for 40.0 ms.",
        "TIME SHARE% COUNT MEAN KERNEL 80.0 ms 39.8 2 40.0 ms gemm 50.0 ms",
    ] {
        assert!(words.join(" ").contains(expected), "no {expected:?} in:\n{table}");
    }
    assert!(!table.contains('\x1b'), "{table:?}");
}

#[test]
fn each_of_several_runs_has_its_kernels() {
    let Some(programs) = programs("cupti-13") else { return };
    let tree = Tree::empty();
    let mut otop = tree.command("stat --kernels --format json --repeat 2");
    otop.args(["--", "sh", "-c", r#""$0" kernel k 7 0 1000; true"#]).arg(programs.join("load"));
    let report: serde_json::Value = serde_json::from_slice(&otop.output().unwrap().stderr).unwrap();
    for run in [&report["runs"][0], &report["runs"][1]] {
        assert_eq!(kernels(run), [("k", 1, 1_000)]);
        assert_eq!(run["kernel_summary"]["gaps"], 0);
    }
}
