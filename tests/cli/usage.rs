use std::fs::File;
use std::process::Command;

use crate::tree::{OTOP, Tree};

#[test]
fn no_gpu_is_one_useful_line() {
    let tree = Tree::empty();
    let (table, said) = tree.run("list --count 3");
    assert!(
        said.starts_with("otop: no GPU found: load its driver") && said.lines().count() == 1,
        "{said}"
    );
    assert_eq!(table, "");
    assert_eq!(tree.json("")["devices"], serde_json::json!([]));
}

#[test]
fn wrong_usage_names_the_fix_and_exits_with_2() {
    for (arguments, fix) in [
        ("list --interval soon", "such as 500ms, 2s or 1m"),
        ("list --interval 0", "from 10ms to 24h"),
        ("list --interval inf", "such as 500ms"),
        ("record -o f --duration 18446744073709551615s999999999ns1ns", "such as 500ms"),
        ("frames --duration 0", "more than 0"),
        ("record -o f --on-drop 3", "--keep"),
        ("record -o f --keep 5s --on-drop 0", "from 1 up"),
        ("list --format xml", "table, json, csv"),
        ("--user no-such-user", "a login name or a uid"),
        ("--procfs /no/such/folder", "expected a folder"),
    ] {
        let output = Command::new(OTOP).args(arguments.split(' ')).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains(fix), "{arguments}: {said}");
    }
}

#[test]
fn a_bare_number_is_seconds() {
    assert!(Tree::desktop().json("--interval 0.3")["interval_ns"].as_u64() > Some(150_000_000));
}

#[test]
fn a_full_disk_is_a_failure() {
    let output = Tree::desktop()
        .command("list")
        .stdout(File::create("/dev/full").unwrap())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).starts_with("otop: cannot write the output"));
}
