//! The pages of help, and the short ways to name a file.

use std::process::{Command, Output};

use crate::tree::{OTOP, Tree};

const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/playback/demo.otop");

fn run(arguments: &[&str]) -> Output {
    let mut otop = Command::new(OTOP);
    otop.args(arguments).env("COLUMNS", "80").env_remove("CLICOLOR_FORCE").output().unwrap()
}

fn printed(arguments: &[&str]) -> String {
    let output = run(arguments);
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The commands that the first page lists.
fn commands() -> Vec<String> {
    let page = printed(&["--help"]);
    let list = page.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !name.is_empty() && *name != "help").map(String::from).collect()
}

#[test]
fn every_page_of_help_is_as_it_was_last_read() {
    insta::assert_snapshot!("otop", printed(&["--help"]));
    let commands = commands();
    assert!(commands.len() > 10, "{commands:?}");
    for command in commands {
        insta::assert_snapshot!(command.as_str(), printed(&[&command, "--help"]));
    }
}

#[test]
fn an_option_that_a_page_leaves_out_is_still_accepted() {
    let script = printed(&["completions", "bash"]);
    assert!(!printed(&["completions", "--help"]).contains("--interval"));
    let line =
        "--readonly completions bash --interval 2s -i 0 -p 1 -u 0 --no-ebpf -C -U --config x";
    assert_eq!(printed(&line.split(' ').collect::<Vec<_>>()), script);
}

#[test]
fn a_file_needs_no_from() {
    for command in ["why", "frames"] {
        let expected = printed(&[command, "--duration", "1s", "--from", DEMO]);
        assert_eq!(printed(&[command, "--duration", "1s", DEMO]), expected);
        assert_eq!(run(&[command, DEMO, "--demo"]).status.code(), Some(2));
    }
    let expected = printed(&["list", "--from", DEMO, "--interval", "1s", "-n", "1"]);
    assert_eq!(printed(&["list", DEMO, "--interval", "1s", "-n", "1"]), expected);
    assert_eq!(printed(&[DEMO, "--interval", "1s", "-n", "1"]), expected);
}

#[test]
fn export_warns_of_an_ending_that_it_does_not_know() {
    let tree = Tree::desktop();
    let recording = tree.path("short.otop");
    tree.run(&format!("record --no-ebpf --duration 20ms -o {}", recording.display()));
    for (name, more, warns) in [
        ("a.html", "", true),
        ("b.html", "--format csv", false),
        ("c.pftrace", "", false),
        ("d.csv", "", false),
        ("no-ending", "", false),
    ] {
        let out = tree.path(name);
        let line = format!("export {} -o {} {more}", recording.display(), out.display());
        assert_eq!(tree.run(&line).1.contains("is not known, so this writes"), warns, "{name}");
    }
    let read = |name| std::fs::read(tree.path(name)).unwrap();
    assert_eq!(read("a.html"), read("c.pftrace"));
}
