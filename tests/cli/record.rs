//! Recording a made-up machine, and reading the recording of format 1.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::tree::{OTOP, Tree, assert_has, pids};

pub const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/format-1.otop");

/// Its exit code, the JSON lines that it printed, and what it said.
pub fn otop(arguments: &[&str]) -> (i32, Vec<Value>, String) {
    let output = Command::new(OTOP).args(arguments).output().unwrap();
    let lines =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap);
    (output.status.code().unwrap(), lines.collect(), String::from_utf8(output.stderr).unwrap())
}

pub fn list(file: impl AsRef<std::path::Path>, more: &[&str]) -> Vec<Value> {
    let (code, snapshots, said) = otop(
        &[&["list", "--format", "json", "--from", file.as_ref().to_str().unwrap()], more].concat(),
    );
    assert_eq!(code, 0, "{said}");
    snapshots
}

/// A field of one name's rows, such as `/engines/gfx/busy_ns`, over all snapshots.
/// Some row must know it, so that a missing figure is never taken for 0.
#[track_caller]
pub fn sum(snapshots: &[Value], name: &str, pointer: &str) -> u64 {
    let rows = snapshots.iter().flat_map(|snapshot| snapshot["processes"].as_array().unwrap());
    let figures = rows.filter(|row| row["name"] == name).filter_map(|row| row.pointer(pointer));
    figures
        .filter_map(Value::as_u64)
        .reduce(|sum, figure| sum + figure)
        .expect("no row has the figure")
}

#[track_caller]
pub fn assert_close(found: u64, expected: u64) {
    assert!(found.abs_diff(expected) <= expected / 100, "{found}, and not {expected}");
}

/// The figures are from the test driver's ledger when it was made.
#[test]
fn format_1_opens_whole() {
    let ledger = [
        ("game", "gfx", 120, 1_080_084_193),
        ("compositor", "gfx", 100, 50_060_010),
        ("trainer", "compute", 2, 3_000_002_767),
        ("refused", "gfx", 2, 0),
    ];
    for (slices, count) in [(&[][..], 1), (&["--interval", "1s"], 5), (&["--interval", "70ms"], 65)]
    {
        let snapshots = list(FIXTURE, slices);
        assert!(snapshots.len().abs_diff(count) <= count / 20, "{} slices", snapshots.len());
        for (name, engine, jobs, busy_ns) in ledger {
            assert_eq!(sum(&snapshots, name, "/jobs"), jobs);
            assert_close(sum(&snapshots, name, &format!("/engines/{engine}/busy_ns")), busy_ns);
        }
        let marks: Vec<_> =
            snapshots.iter().flat_map(|snapshot| snapshot["marks"].as_array().unwrap()).collect();
        assert!(marks.len() == 1 && marks[0]["text"] == "it stutters");
        assert!(snapshots.iter().all(|snapshot| snapshot["notes"] == json!([])));
    }
    let second = &list(FIXTURE, &["--interval", "1s", "--count", "2", "--device", "00:04.0"])[1];
    let device = &second["devices"][0];
    assert!(
        device["driver"] == "testgpu" && device["busy_percent"].as_f64() > Some(99.9),
        "{device}"
    );
    let trainer = json!({"name": "trainer", "user": "root", "memory_bytes": 14_000u64 << 20, "threads": 1,
                         "command": "gpu-load --name trainer --card 1 --ring 1 --job 1500ms --count 2 --memory 14000"});
    assert_has(&second["processes"][0], trainer);
}

fn record(tree: &Tree, options: &str, script: Option<&str>) -> (Option<i32>, String) {
    let mut command = tree.command(&format!("record -o file {options}"));
    command
        .current_dir(tree.path(""))
        .args(script.iter().flat_map(|script| ["--", "sh", "-c", script]));
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_command_is_recorded_with_its_marks_and_gives_the_exit_code() {
    let tree = Tree::desktop();
    let script = format!("sed -i s/1000/5001000/ proc/42/fdinfo/5; {OTOP} mark all done; exit 7");
    let (code, said) = record(&tree, "", Some(&script));
    assert!(code == Some(7) && said.contains("wrote file: "), "{said}");
    assert_eq!(tree.path("file").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let whole = &list(tree.path("file"), &[])[0];
    assert_eq!((pids(whole), &whole["marks"][0]["text"]), (vec![42, 43], &json!("all done")));
    assert_has(
        &whole["processes"][0]["engines"]["gfx"],
        json!({"busy_ns": 5_000_000, "source": "fdinfo"}),
    );
    assert_has(&whole["devices"][0], json!({"power_watts": 182.0}));
    assert_eq!(record(&tree, "--force", Some("kill -KILL $$")).0, Some(137));
}

#[test]
fn the_end_of_a_command_is_noticed_although_sigchld_was_blocked() {
    for arguments in ["record -o file", "stat"] {
        let tree = Tree::desktop();
        let otop = tree.command(arguments);
        let status = Command::new("timeout")
            .args(["--signal=KILL", "60", "env", "--block-signal=CHLD", OTOP])
            .args(otop.get_args())
            .args(["--", "sh", "-c", "sleep 0.2; exit 7"])
            .current_dir(tree.path(""))
            .output()
            .unwrap()
            .status;
        assert_eq!(status.code(), Some(7), "{arguments}");
    }
}

#[test]
fn a_file_is_replaced_only_by_force_and_never_through_a_link() {
    let tree = Tree::desktop();
    tree.write("file", "precious");
    let (code, said) = record(&tree, "--duration 50ms", None);
    assert!(code == Some(1) && said.contains("--force"), "{said}");
    std::fs::rename(tree.path("file"), tree.path("target")).unwrap();
    tree.link("file", "target");
    assert_eq!(record(&tree, "--duration 50ms --force", None).0, Some(1));
    assert_eq!(std::fs::read_to_string(tree.path("target")).unwrap(), "precious");

    std::fs::rename(tree.path("target"), tree.path("file")).unwrap();
    assert_eq!(record(&tree, "--duration 50ms --force", None).0, Some(0));
    assert_eq!(pids(&list(tree.path("file"), &[])[0]), [42, 43]);
}

#[test]
fn a_rotating_folder_is_one_recording() {
    let tree = Tree::desktop();
    for _ in 0..2 {
        assert_eq!(record(&tree, "--duration 100ms --max-size 1M", None).0, Some(0));
    }
    let whole = &list(tree.path("file"), &[])[0];
    assert!(whole["missing_ns"].as_u64() > Some(0) && pids(whole) == [42, 43], "{whole}");
}
