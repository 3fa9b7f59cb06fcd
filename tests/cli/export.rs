use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use crate::record::{FIXTURE, assert_close, otop};
use crate::tree::{Tree, assert_has};

/// What Perfetto's own schema reads in an export.
fn perfetto(tree: &Tree, input: &str) -> Option<Value> {
    let Some(python) = std::env::var_os("OTOP_PYTHON") else {
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED the Perfetto check: `cargo xtask test` sets up its reader"
        );
        return None;
    };
    let out = tree.path("out.pftrace");
    assert_eq!(otop(&["export", input, "-o", out.to_str().unwrap(), "--force"]).0, 0);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cli/read_perfetto.py");
    let output = Command::new(python).arg(script).arg(out).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(serde_json::from_slice(&output.stdout).unwrap())
}

#[test]
fn perfetto_has_a_slice_a_job_with_waits_marks_and_clocks() {
    let Some(trace) = perfetto(&Tree::empty(), FIXTURE) else { return };
    let slices = |track: &str, name: &str| {
        let names = trace["slices"][track].as_object().unwrap();
        names.iter().find(|(found, _)| found.starts_with(name)).unwrap().1.clone()
    };
    let game = slices("GPU 0000:00:03.0/gfx", "game (");
    assert_eq!(game["count"], 120);
    assert_close(game["ns"].as_u64().unwrap(), 1_080_084_193);
    assert_eq!(slices("GPU 0000:00:03.0/gfx waits", "compositor (")["count"], 100);
    assert_has(
        &trace,
        json!({"instants": {"Marks": ["it stutters"]}, "clocks": ["BOOTTIME", "MONOTONIC", "REALTIME"]}),
    );
}

#[test]
fn perfetto_has_arrows_and_counters() {
    let tree = Tree::desktop();
    let job = |name: &str, fence: &str, ring: &str, [queued, run, done]: [u32; 3]| {
        format!(
            "{name} [0] 1.{queued}: drm_sched_job_queue: dev=a, fence={fence}, ring={ring}\n\
             k-9 [0] 1.{run}: drm_sched_job_run: dev=a, fence={fence}, ring={ring}\n\
             i-0 [0] 1.{done}: drm_sched_job_done: fence={fence} signaled\n"
        )
    };
    let dependency = "p-6 [0] 1.21: drm_sched_job_add_dep: fence=4:1 depends on fence=2:1\n";
    tree.write(
        "trace",
        job("decoder-5", "2:1", "dec", [1, 2, 4])
            + &job("p-6", "4:1", "gfx", [2, 5, 6])
            + dependency,
    );
    let Some(trace) = perfetto(&tree, tree.path("trace").to_str().unwrap()) else { return };
    assert_eq!(trace["arrows"], json!([["decoder (5)", "p (6)"]]));
    assert_eq!(
        trace["slices"]["GPU a/gfx waits"]["p (6) waits for a dependency"]["ns"],
        200_000_000
    );

    tree.run(&format!("record --duration 50ms -o {}", tree.path("file").display()));
    let counters =
        json!({"GPU 0000:03:00.0/power": 182.0, "GPU 0000:03:00.0/memory used": 2147483648.0});
    assert_eq!(perfetto(&tree, tree.path("file").to_str().unwrap()).unwrap()["counters"], counters);
}

#[test]
fn json_and_csv_have_a_row_a_job() {
    let (_, jobs, _) = otop(&["export", FIXTURE, "-o", "-", "--format", "json"]);
    let trainer: Vec<_> = jobs.iter().filter(|job| job["name"] == "trainer").collect();
    assert_eq!((jobs.len(), trainer.len()), (224, 2));
    assert_has(
        trainer[0],
        json!({"device": "0000:00:04.0", "engine": "compute", "outcome": "done"}),
    );
    assert_close(trainer[0]["busy_ns"].as_u64().unwrap(), 1_500_000_000);
    let refused = jobs.iter().find(|job| job["name"] == "refused").unwrap();
    assert_has(refused, json!({"outcome": "cancelled", "started_ns": null, "busy_ns": 0}));

    let (tree, pid) = (Tree::empty(), trainer[0]["pid"].to_string());
    let out = tree.path("jobs.csv");
    let export = || otop(&["export", FIXTURE, "-o", out.to_str().unwrap(), "--pid", &pid]).0;
    assert_eq!([export(), export()], [0, 1]);
    let mut reader = csv::Reader::from_path(&out).unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    assert!(
        rows.len() == 2 && rows[1]["done_ns"].parse::<u64>().ok() == trainer[1]["done_ns"].as_u64()
    );
}
