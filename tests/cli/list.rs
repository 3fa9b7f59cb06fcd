use std::fs::File;
use std::io::Read;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::{Value, json};

use crate::tree::{CARD, Tree, assert_has, pids};

#[test]
fn json_keeps_its_contract() {
    let snapshot = Tree::desktop().json("");
    assert_has(&snapshot, json!({"schema": 1, "lost_events": 0}));
    humantime::parse_rfc3339(snapshot["time"].as_str().unwrap()).unwrap();
    assert!(snapshot["interval_ns"].as_u64() > Some(0));
    assert_has(
        &snapshot["devices"][0],
        json!({"id": CARD, "driver": "amdgpu", "name": null, "busy_percent": 0.0, "power_watts": 182.0,
               "memory_used_bytes": 2_147_483_648_u64, "memory_total_bytes": null, "temperature_celsius": null}),
    );
    let game = &snapshot["processes"][0];
    assert_has(
        game,
        json!({"pid": 42, "name": "game", "device": CARD, "exited": false, "memory_bytes": 1 << 30}),
    );
    assert_has(
        &game["engines"]["gfx"],
        json!({"busy_ns": 0, "busy_percent": 0.0, "jobs": null, "source": "fdinfo"}),
    );
}

#[test]
fn a_counter_that_moves_is_load() {
    let tree = Tree::desktop();
    let gfx = |snapshot: &Value| snapshot["processes"][0]["engines"]["gfx"].clone();
    let mut otop = tree.watch();
    tree.client(42, "game", "drm-engine-gfx:\t3001000 ns\n");
    let snapshot = otop.until(|snapshot| gfx(snapshot)["busy_ns"] != 0);
    assert_eq!(gfx(&snapshot)["busy_ns"], 3_000_000);
    let expected = (3e8 / snapshot["interval_ns"].as_f64().unwrap()).min(100.0);
    assert!((gfx(&snapshot)["busy_percent"].as_f64().unwrap() - expected).abs() < 0.001);
}

#[test]
fn processes_come_and_go() {
    let tree = Tree::desktop();
    let mut otop = tree.watch();
    tree.client(44, "late", "");
    otop.until(|snapshot| pids(snapshot) == [42, 43, 44]);
    std::fs::rename(tree.path("proc/42"), tree.path("gone")).unwrap();
    let snapshot = otop.until(|snapshot| snapshot["processes"][0]["exited"] != false);
    assert_has(
        &snapshot["processes"][0],
        json!({"name": "game", "exited": true, "memory_bytes": null}),
    );
}

#[test]
fn a_device_seen_only_in_fdinfo_is_listed() {
    let tree = Tree::empty();
    tree.write("proc/9/fdinfo/3", "drm-driver:\tpanfrost\ndrm-client-id:\t1\n");
    tree.write("proc/9/fdinfo/4", "pos:\t0\nflags:\t02\n");
    let snapshot = tree.json("");
    assert_has(
        &snapshot["devices"][0],
        json!({"id": "panfrost", "driver": "panfrost", "busy_percent": null}),
    );
    assert_has(&snapshot["processes"][0], json!({"pid": 9, "name": null, "device": "panfrost"}));
}

#[test]
fn without_a_terminal_it_prints_a_table() {
    let (table, _) = Tree::desktop().run("");
    let lines: Vec<String> =
        table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[2..4], ["0 0000:03:00.0 amdgpu - 0.0 gfx 0.0", "memory 2.0 GiB, power 182 W"]);
    assert_eq!(lines[6], "42 42000 0 0.0 - 1.0 GiB 1.0 us game");
}

/// Two jobs of a sweep, whose command lines differ only near their end.
fn sweep() -> Tree {
    let tree = Tree::desktop();
    for (pid, seed) in [(42, 1), (43, 2)] {
        tree.client(pid, "python", "drm-memory-vram:\t1048576 KiB\ndrm-engine-gfx:\t1000 ns\n");
        let options = "--model llama-3-8b --data /datasets/fineweb --batch-size 64 --epochs 3";
        let command =
            format!("/opt/conda/envs/ml/bin/python src/train.py {options} --seed {seed} ");
        tree.write(&format!("proc/{pid}/cmdline"), command.replace(' ', "\0"));
    }
    tree
}

fn table_within(tree: &Tree, arguments: &str, width: usize) -> String {
    let mut command = tree.command(arguments);
    let output =
        command.env("COLUMNS", width.to_string()).env("LC_ALL", "C.UTF-8").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_table_fits_its_width_and_still_tells_two_jobs_apart() {
    let tree = sweep();
    for width in [50, 80, 120] {
        let table = table_within(&tree, "list", width);
        let demo = table_within(&tree, "list --demo --count 1 --interval 1h", width);
        assert!(demo.contains("DROPPED") && demo.contains("BUSY%"), "{demo}");
        assert!(table.lines().chain(demo.lines()).all(|line| line.chars().count() <= width));
        let jobs: Vec<&str> = table.lines().filter(|line| line.contains("train.py")).collect();
        assert!(jobs[0].ends_with("--seed 1") && jobs[1].ends_with("--seed 2"), "{table}");
    }
}

#[test]
fn a_terminal_gives_its_own_width_and_gets_colour_unless_no_color_is_set() {
    let tree = sweep();
    let on_terminal = |no_color: &str| {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let screen = pty::openpt(flags).unwrap();
        pty::unlockpt(&screen).unwrap();
        tcsetwinsize(&screen, Winsize { ws_row: 24, ws_col: 60, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let mut command = tree.command("list");
        command.env_clear().envs([("TERM", "xterm"), ("COLUMNS", "200"), ("NO_COLOR", no_color)]);
        command.stdout(pty::ioctl_tiocgptpeer(&screen, flags).unwrap());
        assert!(command.status().unwrap().success());
        drop(command);
        // Once the other end is closed, reading ends in an error.
        let mut shown = Vec::new();
        let _ = File::from(screen).read_to_end(&mut shown);
        String::from_utf8(shown).unwrap()
    };
    assert!(on_terminal("").contains("\x1b[36m42000"));
    let plain = on_terminal("1");
    assert!(plain.contains("--seed 2") && !plain.contains('\x1b'), "{plain}");
    assert!(plain.lines().all(|line| line.chars().count() <= 60), "{plain}");
}

#[test]
fn a_pipe_gets_whole_commands_and_colour_only_on_request() {
    let tree = sweep();
    tree.write("proc/43/cmdline", "python\0\x1b[2J\0");
    let table = tree.run("list").0;
    assert!(
        table.contains("python  /opt/conda/envs/ml/bin/python src/train.py --model"),
        "{table}"
    );
    assert!(!table.contains('\x1b'));
    let coloured = table_within(&tree, "list --color", 80);
    assert!(coloured.contains("\x1b[36m42000\x1b[0m") && !coloured.contains("\x1b[2J"));
    assert!(!tree.run("list --color --format csv").0.contains('\x1b'));
}

#[test]
fn csv_has_one_header_and_empty_cells_for_unknown() {
    let (text, _) = Tree::desktop().run("list --format csv --count 2");
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 4);
    let cells = ["pid", "name", "engine", "busy_ns", "jobs"].map(|column| &*rows[2][column]);
    assert_eq!(cells, ["42", "game", "gfx", "0", ""]);
}

#[test]
fn names_stay_text() {
    let (tree, name) = (Tree::desktop(), "=1+\"x\",\x1b[2J\n\u{9b}é");
    tree.client(42, name, "");
    assert_eq!(tree.json("")["processes"][0]["name"], name);
    for format in ["table", "json", "csv"] {
        let (text, _) = tree.run(&format!("list --format {format}"));
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text}");
    }
    let (csv, _) = tree.run("list --format csv");
    assert!(csv.contains(r#","'=1+""x"",\u{1b}[2J\n\u{9b}é","#), "{csv}");
}

#[test]
fn filters_narrow_the_list() {
    let tree = Tree::desktop();
    assert_eq!(pids(&tree.json("--pid 43,99")), [43]);
    assert_eq!(pids(&tree.json("--user 42000")), [42]);
    for device in ["03:00.0", "00000000:03:00.0", "AMDGPU"] {
        assert_eq!(pids(&tree.json(&format!("--device {device}"))), [42, 43]);
    }
    let (_, said) = tree.run("list --device 04:00.0");
    assert_eq!(
        said,
        "otop: no device matches --device 04:00.0: there is GPU 0 (0000:03:00.0, amdgpu)\n"
    );
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let (tree, clean) = (Tree::desktop(), Tree::desktop().json(""));
    for file in ["proc/42/fdinfo/5", "proc/42/comm", "sys/class/drm/card0/device/uevent"] {
        let text = std::fs::read_to_string(tree.path(file)).unwrap();
        tree.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n").replace('\t', "  ")));
    }
    let saved = tree.json("");
    assert_eq!((&saved["devices"], &saved["processes"]), (&clean["devices"], &clean["processes"]));
}
