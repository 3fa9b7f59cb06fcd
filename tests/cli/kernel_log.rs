//! The kernel's log, for which a file stands in within a mount namespace of the test's own.

use std::process::Command;

use serde_json::{Value, json};

use crate::staged::{Staged, fixture};
use crate::tree::{OTOP, Tree, assert_has};

const WITH_OWN_LOG: &str = r#"mount --bind "$0" /dev/kmsg && exec "$@""#;

/// The events that `otop why` finds in a log of one record. It is `None` if the test cannot run.
fn events(tree: &Tree, record: &str) -> Option<Vec<Value>> {
    tree.write("kmsg", record);
    let in_namespace = || {
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", WITH_OWN_LOG]).arg(tree.path("kmsg"));
        command
    };
    if !in_namespace().arg("true").output().is_ok_and(|output| output.status.success()) {
        println!("SKIPPED: no file can be mounted over /dev/kmsg here");
        return None;
    }
    let mut command = in_namespace();
    command.args([OTOP, "why", "--no-ebpf", "--no-nvml", "--duration", "20ms", "--format", "json"]);
    let output = command.arg("--sysfs").arg(tree.path("sys")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    Some(answer["events"].as_array().unwrap().clone())
}

#[test]
fn each_staged_line_has_its_topic_and_its_device() {
    for (name, topic, device) in [
        ("log-nouveau", "timeout", "0000:05:00.0"),
        ("log-asahi", "timeout", "206400000.gpu"),
        ("log-polaris-fault", "fault", "0000:05:00.0"),
        ("log-virtual-function", "timeout", "0000:00:02.2"),
    ] {
        let machine = Staged::open(name);
        for line in std::fs::read_to_string(fixture(&format!("{name}.txt"))).unwrap().lines() {
            let Some(events) = events(&machine.tree, &format!("3,1,5,-;{line}\n")) else { return };
            assert_eq!(events.len(), 1, "{line}");
            assert_has(&events[0], json!({"topic": topic, "device": device, "text": line}));
        }
    }
}

#[test]
fn a_display_controller_that_is_no_gpu_keeps_its_line() {
    let machine = Staged::open("log-asahi");
    let record = "3,1,5,-;apple-drm soc:display-subsystem: [drm] *ERROR* flip_done timed out\n";
    let Some(events) = events(&machine.tree, record) else { return };
    assert_has(&events[0], json!({"topic": "timeout", "device": "soc:display-subsystem"}));
}

#[test]
fn a_line_without_a_device_goes_to_the_only_gpu_of_its_driver() {
    let machine = Staged::open("log-polaris-fault");
    let line = "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, signaled seq=1";
    let Some(found) = events(&machine.tree, &format!("3,1,5,-;{line}\n")) else { return };
    assert_has(&found[0], json!({"topic": "timeout", "device": "0000:05:00.0"}));

    let from_a_process = format!("11,1,5,-;{line}\n");
    assert_eq!(events(&machine.tree, &from_a_process), Some(Vec::new()));
}
