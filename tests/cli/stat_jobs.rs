//! `otop stat` on a made-up server: running jobs, steps, and several GPUs.

use std::fs::OpenOptions;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::nvidia;
use crate::tree::{OTOP, Tree, assert_has};

const GIB: u64 = 1 << 30;
const NO_INSTANCE: u32 = u32::MAX;
/// No other file that otop reads is as long as this.
const OLD_LINES: &str = "step 1, which was written before otop came\nstep 2, and so was this one\n";

fn add_process(tree: &Tree, pid: u32, name: &str, parent: u32) {
    let rest = "0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 100 0 0";
    tree.write(&format!("proc/{pid}/stat"), format!("{pid} ({name}) S {parent} {rest}\n"));
    tree.write(&format!("proc/{pid}/comm"), format!("{name}\n"));
}

/// `torchrun` (100) has a worker on GPUs 0 and 2, and GPU 1 is a stranger's.
fn server() -> Tree {
    let tree = nvidia::machine();
    nvidia::script(&tree, "count=3");
    add_process(&tree, 100, "torchrun", 1);
    for (gpu, name, parent) in [(0, "worker", 100), (1, "stranger", 1), (2, "worker", 100)] {
        let pid = 200 + gpu;
        add_process(&tree, pid, name, parent);
        tree.write(&format!("nvml/{gpu}/bus_id"), format!("00000000:{gpu}A:00.0"));
        tree.write(&format!("nvml/{gpu}/compute"), format!("{pid} {GIB} {NO_INSTANCE}"));
        tree.write(&format!("nvml/{gpu}/utilization"), format!("{} 0", 40 + 10 * gpu));
    }
    tree
}

/// Returns when otop has begun to measure, which is when it has skipped the old lines of the log.
fn attach(tree: &Tree, arguments: &str) -> Child {
    tree.write("log", OLD_LINES);
    let mut otop = tree.command(&format!("stat --no-ebpf --pid 100 --log log {arguments}"));
    otop.args(["--format", "json"]).current_dir(tree.path("")).stderr(Stdio::piped());
    let mut otop = otop.spawn().unwrap();
    while !holds_a_file_at(&otop, OLD_LINES.len()) {
        assert_eq!(otop.try_wait().unwrap(), None);
        sleep(Duration::from_millis(10));
    }
    otop
}

fn holds_a_file_at(process: &Child, position: usize) -> bool {
    let Ok(files) = std::fs::read_dir(format!("/proc/{}/fdinfo", process.id())) else {
        return false;
    };
    files.flatten().any(|file| {
        let info = std::fs::read_to_string(file.path()).unwrap_or_default();
        info.starts_with(&format!("pos:\t{position}\n"))
    })
}

fn report_of(otop: Child) -> Value {
    let output = otop.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stderr).unwrap()
}

#[test]
fn a_running_job_is_measured_with_its_descendants_until_a_signal() {
    let tree = server();
    let otop = attach(&tree, "");
    kill_process(Pid::from_child(&otop), Signal::TERM).unwrap();
    let report = report_of(otop);
    let attached = json!([{"pid": 100, "name": "torchrun", "exited": false}]);
    assert_has(&report, json!({"attached": attached, "exit_code": null, "command": []}));
    assert_has(&report, json!({"processes": 2, "peak_memory_bytes": 2 * GIB}));
    assert_has(&report["total"], json!({"gpus": 2, "mean_load_percent": 50.0}));
    assert_has(&report["devices"][1], json!({"index": 1, "used": false}));
    assert_has(&report["others"][0], json!({"name": "stranger"}));
}

#[test]
fn the_report_names_a_gpu_that_was_lost() {
    let tree = server();
    nvidia::script(&tree, "2/power=error 15");
    let table = tree.run("stat --no-ebpf --pid 100 --duration 50ms").1;
    assert!(table.contains("Note: GPU 2 did not answer"), "{table}");
}

#[test]
fn the_table_has_only_the_gpus_used_unless_device_names_others() {
    let tree = server();
    let table = tree.run("stat --no-ebpf --pid 100 --duration 50ms").1;
    assert!(table.contains("torchrun (100, still running)") && table.contains("GPU 2"), "{table}");
    assert!(!table.contains("GPU 1") && !table.contains("stranger"), "{table}");
    let table = tree.run("stat --no-ebpf --pid 100 --duration 50ms --device 0,1").1;
    assert!(table.contains("GPU 1") && !table.contains("GPU 2"), "{table}");
}

#[test]
fn a_jobs_log_gives_steps_and_phases_until_the_job_ends() {
    let tree = server();
    let otop = attach(&tree, "--units step");
    let mut log = OpenOptions::new().append(true).open(tree.path("log")).unwrap();
    log.write_all(b"step 3\n__EVAL__\nstep 4\nloss 0.1\nstep 5\n").unwrap();
    std::fs::rename(tree.path("proc/100"), tree.path("gone")).unwrap();
    let report = report_of(otop);
    assert_eq!(report["attached"][0]["exited"], true);
    assert_eq!(report["units"], 3.0);
    let last_phase = report["phases"].as_array().unwrap().last().unwrap();
    assert_has(last_phase, json!({"name": "EVAL", "units": 2.0}));
}

#[test]
fn a_pattern_without_a_group_counts_lines_and_one_with_a_group_adds_numbers() {
    let tree = Tree::empty();
    for (pattern, units) in [(r"step.\d+", 3.0), (r"step.(\d+)", 60.0), ("^", 4.0)] {
        let mut otop = tree.command(&format!("stat --no-ebpf --format json --units {pattern}"));
        otop.args(["--", "printf", r"step 10\r\nloss\r\nstep 20\rstep 30"]);
        let report: Value = serde_json::from_slice(&otop.output().unwrap().stderr).unwrap();
        assert_eq!(report["units"], units, "{pattern}");
    }
}

#[test]
fn what_cannot_be_measured_is_refused_with_the_fix() {
    for (arguments, code, fix) in [
        ("stat", 2, "or a running job's --pid"),
        ("stat --pid 1 -- true", 2, "leave out --pid"),
        ("stat --pid 1 --user 0", 2, "leave out --user"),
        ("stat --pid 1 --baseline 1s", 2, "leave out --baseline"),
        ("stat --pid 1 --kernels", 2, "a command that otop starts"),
        ("stat --pid 1 --units step", 2, "--log"),
        ("stat --duration 1s -- true", 2, "--duration"),
        ("stat --units 10k -- true", 2, "a number above 0"),
        ("stat --units 1,5 -- true", 2, "a number above 0"),
        ("--pid 4000000000 stat", 1, "no process has the pid"),
    ] {
        let output = Command::new(OTOP).arg("--no-ebpf").args(arguments.split(' ')).output();
        let output = output.unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(code) && said.contains(fix), "{arguments}: {said}");
    }
    let output = server().command("stat --no-ebpf --pid 100 --log /dev/null").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("no plain file"), "{output:?}");
}
