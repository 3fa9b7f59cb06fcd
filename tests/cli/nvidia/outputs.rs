//! What `why`, Perfetto and the dashboard show of NVIDIA's GPUs.

use serde_json::json;

use super::*;
use crate::trace_processor::query;

const GIB: u64 = 1 << 30;
const POWER_CAP: u32 = 0x4;
const LIMITS: &str = "NVIDIA's driver only samples the load, and does not say who waited for whom. \
    `otop record --kernels -- COMMAND` times each kernel of a command. \
    `sudo otop why --cuda` tells what a running process waits for.";

/// Each process is a pid, a name, a load and its GiB of memory.
fn add_gpu(tree: &Tree, index: u32, processes: &[(u32, &str, u32, u64)]) {
    let mut list = String::new();
    let mut samples = String::new();
    let mut load = 0;
    for &(pid, name, percent, gib) in processes {
        tree.write(&format!("proc/{pid}/comm"), name);
        list += &format!("{pid} {} {WHOLE}\n", gib * GIB);
        if percent > 0 {
            samples += &format!("{pid} 1 {percent} 0 0\n");
        }
        load += percent;
    }
    script(tree, &format!("count={}; {index}/bus_id=00000000:1{index}:00.0", index + 1));
    script(tree, &format!("{index}/compute={list}; {index}/samples={samples}"));
    script(tree, &format!("{index}/utilization={load} 0"));
}

fn verdict(tree: &Tree) -> Vec<String> {
    let (report, _) = tree.run("why --duration 300ms");
    report.lines().take_while(|line| !line.is_empty()).map(String::from).collect()
}

#[test]
fn why_says_each_thing_once_of_eight_gpus() {
    let tree = machine();
    add_gpu(&tree, 0, &[(10, "train", 60, 40), (20, "eval", 30, 8), (11, "train", 0, 1)]);
    for (index, percent) in [(1, 95), (2, 41), (3, 97), (4, 96)] {
        add_gpu(&tree, index, &[(10 + index, "train", percent, 40)]);
    }
    add_gpu(&tree, 5, &[(30, "notebook", 0, 31)]);
    add_gpu(&tree, 6, &[(30, "notebook", 0, 2), (40, "tiny", 0, 0)]);
    add_gpu(&tree, 7, &[]);
    script(&tree, &format!("1/reasons={POWER_CAP}; 3/reasons={POWER_CAP}"));
    assert_eq!(
        verdict(&tree),
        [
            "train (10) at ~60 % and eval (20) at ~30 % shared GPU 0.",
            "4 GPUs had one process at work each, from train (12) at ~41 % on GPU 2 \
             to train (13) at ~97 % on GPU 3.",
            "GPUs 5 and 6 were idle.",
            "notebook (30) held 33.0 GiB on 2 GPUs and did nothing.",
            "GPUs 1 and 3 were throttled by power for up to ~100 % of the time.",
            LIMITS,
        ]
    );
    let output = tree.command("why --duration 100ms --fail-over 1s").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(said.matches("are unknown").count(), 1, "{said}");
}

#[test]
fn why_stays_short_when_eight_gpus_are_shared() {
    let tree = machine();
    for index in 0..8 {
        add_gpu(&tree, index, &[(10 + index, "train", 50 + index, 40), (20, "eval", 30, 8)]);
    }
    let verdict = verdict(&tree);
    assert_eq!(verdict[0], "train (17) at ~57 % and eval (20) at ~30 % shared GPU 7.");
    assert!(
        verdict.len() == 5 && verdict[3].contains("GPUs 0, 1, 2, 3 and 4 were shared too"),
        "{verdict:?}"
    );
}

#[test]
fn why_does_not_call_a_process_idle_whose_load_is_unknown() {
    let tree = machine();
    add_gpu(&tree, 0, &[(30, "client", 0, 31)]);
    script(&tree, &format!("0/mps=30 1 {WHOLE}"));
    assert_eq!(verdict(&tree), ["client (30) had GPU 0 to itself.", LIMITS]);
}

#[test]
fn perfetto_has_the_processes_and_the_activity() {
    let tree = machine();
    add_gpu(&tree, 0, &[(10, "train", 60, 2), (30, "notebook", 0, 1)]);
    script(&tree, "0/gpm=0 0 81 0 0 40");
    let recording = tree.path("recording");
    let trace = tree.path("trace");
    tree.run(&format!("record --interval 200ms --duration 1s -o {}", recording.display()));
    let export = format!("export {} --force -o {}", recording.display(), trace.display());

    let sql = "select child.name, min(value), max(value) from counter
        join track child on child.id = track_id join track parent on parent.id = child.parent_id
        where parent.name = 'GPU 0000:10:00.0' group by 1 order by 1";
    tree.run(&export);
    let Some(rows) = query(&trace, sql) else { return };
    let expected = json!([
        ["SM activity", 81.0, 81.0],
        ["load", 60.0, 60.0],
        ["notebook (30) memory", GIB as f64, GIB as f64],
        ["notebook (30) sm, sampled", 0.0, 0.0],
        ["tensor activity", 40.0, 40.0],
        ["train (10) memory", 2.0 * GIB as f64, 2.0 * GIB as f64],
        ["train (10) sm, sampled", 60.0, 60.0],
    ]);
    assert_eq!(json!(rows), expected);

    tree.run(&format!("{export} --pid 30"));
    let names = "select name from counter_track where name like '%(%' order by 1";
    let expected = json!([["notebook (30) memory"], ["notebook (30) sm, sampled"]]);
    assert_eq!(json!(query(&trace, names)), expected);
}

#[test]
fn why_does_not_offer_the_kernels_that_it_has() {
    let recording = crate::import::fixture("kernels.otop");
    let (report, _) = Tree::empty().run(&format!("why --from {}", recording.display()));
    assert!(report.contains("--cuda") && !report.contains("--kernels"), "{report}");
}
