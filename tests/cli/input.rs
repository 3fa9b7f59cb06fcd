//! What all commands that read a file share: standard input, and the users in the file.

use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::record::{FIXTURE, list, otop};
use crate::tree::{OTOP, Tree, pids};

const TRACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/two-gfx-rings.txt");
const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/playback/demo.otop");

#[test]
fn a_pipe_and_a_redirection_read_like_the_file() {
    for file in [FIXTURE, TRACE] {
        for command in
            ["list --format json --from", "why --format json --from", "export --format csv -o -"]
        {
            let otop_on = |input: &str| {
                let mut otop = Command::new(OTOP);
                otop.args(command.split(' '))
                    .arg(input)
                    .stdout(Stdio::piped())
                    .stderr(Stdio::null());
                otop
            };
            let expected = otop_on(file).output().unwrap().stdout;
            assert!(expected.len() > 200, "{command} {file}");

            let redirected = otop_on("-").stdin(File::open(file).unwrap()).output().unwrap();
            assert!(redirected.stdout == expected, "{command} {file}");
            let mut piped = otop_on("-").stdin(Stdio::piped()).spawn().unwrap();
            piped.stdin.take().unwrap().write_all(&std::fs::read(file).unwrap()).unwrap();
            assert!(piped.wait_with_output().unwrap().stdout == expected, "{command} {file}");
        }
    }
}

#[test]
fn the_demo_reads_like_its_file() {
    let run = |command: &str, more: &[&str]| {
        Command::new(OTOP).args(command.split(' ')).args(more).output().unwrap()
    };
    for (command, file) in [
        ("list", &["--from", DEMO][..]),
        ("why --at 1s", &["--from", DEMO]),
        ("frames", &["--from", DEMO]),
        ("export --format csv -o -", &[DEMO]),
    ] {
        let of_demo = run(command, &["--demo"]);
        assert!(of_demo.status.success() && of_demo.stdout.len() > 100, "{command}: {of_demo:?}");
        assert!(of_demo.stdout == run(command, file).stdout, "{command}");
        assert_eq!(run(&format!("{command} --demo"), file).status.code(), Some(2), "{command}");
    }
}

#[test]
fn empty_standard_input_is_named_in_the_error() {
    let (code, _, said) = otop(&["list", "--from", "-"]);
    assert!(code == 1 && said.contains("cannot read standard input"), "{said}");
}

fn users_in(snapshot: &Value) -> Vec<&Value> {
    let mut users: Vec<_> =
        snapshot["processes"].as_array().unwrap().iter().map(|row| &row["user"]).collect();
    users.dedup();
    users
}

#[test]
fn a_user_is_looked_up_in_the_recording() {
    assert!(users_in(&list(DEMO, &[])[0]).len() > 1);
    assert_eq!(users_in(&list(DEMO, &["-u", "alice"])[0]), ["alice"]);
    for command in [&["why", "--from", DEMO][..], &["export", DEMO, "-o", "-"]] {
        let status =
            Command::new(OTOP).args(command).args(["-u", "alice"]).output().unwrap().status;
        assert!(status.success(), "{command:?}");
    }

    let (code, _, said) = otop(&["list", "--from", DEMO, "-u", "alicia"]);
    assert!(code == 2 && said.contains("the recording has alice"), "{said}");
}

#[test]
fn a_uid_needs_no_name_in_the_recording() {
    let tree = Tree::desktop();
    let file = tree.path("run.otop");
    tree.run(&format!("record --duration 50ms -o {}", file.display()));
    assert_eq!(pids(&list(&file, &["-u", "43000"])[0]), [43]);
}

#[test]
fn an_export_without_jobs_says_why() {
    let tree = Tree::desktop();
    let untraced = tree.path("run.otop").display().to_string();
    tree.run(&format!("record --duration 50ms -o {untraced}"));
    let said_for = |arguments: &[&str]| {
        let mut export = Command::new(OTOP);
        export.args(["export", "--format", "csv", "-o", "-"]).args(arguments);
        String::from_utf8(export.output().unwrap().stderr).unwrap()
    };
    assert!(said_for(&[&untraced]).contains("no jobs: they were not traced"));
    assert!(said_for(&[FIXTURE, "--pid", "999999"]).contains("no jobs: none matches"));
    assert!(!said_for(&[FIXTURE]).contains("no jobs"));
}
