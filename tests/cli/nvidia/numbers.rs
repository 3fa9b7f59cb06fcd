//! Each GPU has nvidia-smi's number everywhere, whatever the filter.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use super::{MIB, WHOLE, script, server, uuid};
use crate::tree::Tree;

fn indexes(snapshot: &Value) -> Vec<u64> {
    let devices = snapshot["devices"].as_array().unwrap();
    let mut indexes: Vec<u64> =
        devices.iter().map(|device| device["index"].as_u64().unwrap()).collect();
    indexes.sort_unstable();
    indexes
}

fn with_job_on_gpu_5() -> Tree {
    let tree = server(8);
    tree.write("proc/77/comm", "trainer\n");
    script(&tree, &format!("5/compute=77 {} {WHOLE}", 900 * MIB));
    tree
}

#[test]
fn a_filter_does_not_renumber() {
    let tree = with_job_on_gpu_5();
    for wanted in ["5", "12:00.0", "GPU-c5", "gpu-C55E", "c55e", &uuid(5)] {
        let snapshot = tree.json(&format!("--device {wanted}"));
        assert_eq!(indexes(&snapshot), [5], "{wanted}");
        assert_eq!(snapshot["devices"][0]["id"], "0000:12:00.0");
    }

    let table = tree.run("list --device 5,2").0;
    let first_words = |start: &str| -> Vec<String> {
        let lines = table.lines().filter(|line| line.contains(start));
        lines.map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ")).collect()
    };
    assert_eq!(first_words("0000:"), ["2 0000:15:00.0", "5 0000:12:00.0"]);

    let csv = tree.run("list --device 5 --format csv").0;
    let last_cells: Vec<&str> = csv.lines().map(|line| line.rsplit(',').next().unwrap()).collect();
    assert_eq!(last_cells[..2], ["device_index", "5"]);
}

#[test]
fn a_recording_keeps_the_numbers() {
    let tree = with_job_on_gpu_5();
    let file = tree.path("server.otop").display().to_string();
    tree.run(&format!("record --duration 50ms -o {file}"));
    let output = tree
        .command(&format!("list --from {file} --interval 1h --device 5 --format json"))
        .output()
        .unwrap();
    let snapshot: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(indexes(&snapshot), [5]);
    assert_eq!(snapshot["processes"][0]["name"], "trainer");
}

#[test]
fn a_lost_gpu_shifts_no_other() {
    let tree = server(3);
    script(&tree, "0/handle=error 15");
    let snapshot = tree.json("--device 0,2");
    assert_eq!(snapshot["devices"][0]["id"], "0000:10:00.0");
    assert_eq!(snapshot["devices"][1]["state"], "lost");
    assert_eq!(indexes(&snapshot), [0, 2]);
}

#[test]
fn a_device_that_matches_nothing_gets_a_list_of_those_there_are() {
    let tree = server(2);
    let choices = "there are GPUs 0 (0000:11:00.0, GPU-c05e81f3), 1 (0000:10:00.0, GPU-c15e81f3)\n";
    for wanted in ["2", "GPU-", "c1"] {
        let said = tree.run(&format!("list --device {wanted}")).1;
        assert!(
            said.contains(&format!("no device matches --device {wanted}: {choices}")),
            "{said}"
        );
    }
}

#[test]
fn the_other_commands_have_the_same_numbers() {
    let tree = with_job_on_gpu_5();
    for command in ["why --duration 50ms", "busy", "gpus"] {
        let answer = tree.run(&format!("{command} --device 5 --format json")).0;
        assert_eq!(indexes(&serde_json::from_str(&answer).unwrap()), [5], "{command}");
        let refusal = tree.command(&format!("{command} --device 8")).output().unwrap();
        assert!(String::from_utf8(refusal.stderr).unwrap().contains(", 7 (0000:10:00.0, GPU-c7"));
    }
    script(&tree, "5/event_types=8");
    let mut otop = tree.command("list --count 0").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(otop.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next();
    script(&tree, "5/xid=79");
    assert!(lines.find(|line| line.starts_with("Xid 79")).unwrap().ends_with(" on GPU 5"));
    drop(lines);
    otop.wait().unwrap();
}

#[test]
fn visible_keeps_to_what_cuda_would_get() {
    let tree = server(4);
    let shown = |value: Option<&str>| {
        let mut command = tree.command("list --visible --format json");
        // Slurm can set ROCm's variable on NVIDIA's machines too.
        command.env("ROCR_VISIBLE_DEVICES", "0").env_remove("CUDA_VISIBLE_DEVICES");
        command.envs(value.map(|value| ("CUDA_VISIBLE_DEVICES", value)));
        let output = command.output().unwrap();
        let snapshot = serde_json::from_slice(&output.stdout).unwrap();
        (indexes(&snapshot), String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(shown(None).0, [0, 1, 2, 3]);
    assert_eq!(shown(Some("3, 1")).0, [1, 3]);
    assert_eq!(shown(Some("GPU-c2")).0, [2]);
    // This is the example in CUDA's programming guide.
    assert_eq!(shown(Some("0,2,-1,1")).0, [0, 2]);
    let (none, said) = shown(Some(""));
    assert!(none.is_empty() && said.contains("--visible leaves no GPU"), "{said}");
}
