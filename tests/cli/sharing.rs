//! Engines with several rings or units.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::import::fixture;
use crate::record::{list, sum};
use crate::samples::sample;
use crate::tree::{Tree, assert_has};

#[track_caller]
fn assert_percent(load: &Value, expected: f64, source: &str) {
    let percent = load["busy_percent"].as_f64().unwrap();
    assert!((percent - expected).abs() < 0.5 && load["source"] == source, "{load}");
}

/// The compositor takes 3 ms of each frame on the high-priority ring, and the game is GPU-bound.
#[test]
fn a_compositor_that_preempts_a_game_takes_its_time_from_the_game() {
    let whole = list(fixture("two-gfx-rings.txt"), &[]).remove(0);
    assert_percent(&whole["devices"][0], 100.0, "ebpf");
    let row = |name| whole["processes"].as_array().unwrap().iter().find(|row| row["name"] == name);
    assert_percent(row("game").unwrap(), 82.0, "estimate");
    assert_percent(row("kwin_wayland").unwrap(), 18.0, "estimate");
}

#[test]
fn two_compute_rings_that_are_busy_in_the_same_half_are_half_busy() {
    let first_frames = list(fixture("two-compute-rings.txt"), &["--interval", "200ms"]).remove(0);
    assert_percent(&first_frames["devices"][0]["engines"]["compute"], 50.0, "ebpf");
}

#[test]
fn the_cards_own_table_says_how_many_copy_and_video_engines_it_has() {
    let tree = Tree::desktop();
    tree.client(
        42,
        "game",
        "drm-engine-dma:\t1 ns\ndrm-engine-dec:\t1 ns\ndrm-engine-gfx:\t1 ns\n",
    );
    for (unit, harvest) in [("42/0", 0), ("43/0", 0), ("68/0", 0), ("12/0", 0), ("12/1", 1)] {
        let path = format!("sys/class/drm/card0/device/ip_discovery/die/0/{unit}/harvest");
        tree.write(&path, format!("0x{harvest}\n"));
    }
    let engines = &tree.json("")["devices"][0]["engines"];
    for (engine, capacity) in [("dma", 3), ("dec", 1), ("gfx", 1)] {
        assert_has(&engines[engine], json!({ "capacity": capacity }));
    }
}

/// An earlier otop recorded these under real compositors, on another test driver than ours.
#[test]
fn recorded_desktops_match_their_drivers_ledgers() {
    let Some(folder) = sample("desktop") else { return };
    for desktop in ["weston-healthy", "weston-hog", "kwin-healthy", "kwin-slow"] {
        let whole = list(folder.join(desktop).join("recording.otop"), &[]);
        let end_ns = whole[0]["monotonic_ns"].as_u64().unwrap();
        let start_ns = end_ns - whole[0]["interval_ns"].as_u64().unwrap();
        let ledger = std::fs::read_to_string(folder.join(desktop).join("jobs.txt")).unwrap();
        let mut true_ns: BTreeMap<&str, u64> = BTreeMap::new();
        for line in ledger.lines().filter(|line| !line.starts_with('#') && line.contains(" gfx ")) {
            let fields: Vec<&str> = line.split(' ').collect();
            let [started_ns, done_ns] = [8, 9].map(|at| fields[at].parse::<u64>().unwrap());
            let within_ns = done_ns.min(end_ns).saturating_sub(started_ns.max(start_ns));
            *true_ns.entry(fields[2]).or_default() += within_ns;
        }
        assert!(true_ns.len() >= 2);
        for (name, true_ns) in true_ns {
            crate::record::assert_close(sum(&whole, name, "/engines/gfx/busy_ns"), true_ns);
        }
    }
}
