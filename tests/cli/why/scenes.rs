//! Recordings of scenes under real compositors. The right answers are from the test driver's ledger.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde_json::Value;

use super::{assert_all_clear, first_sentence, list, otop, why};
use crate::import::fixture;

struct Fault {
    scene: &'static str,
    cause: &'static str,
    culprit: Option<&'static str>,
    /// For each screen, its vblanks without a flip. The lower figure leaves out those before the
    /// fifth flip, of which otop cannot be sure.
    dropped: [RangeInclusive<u64>; 2],
}

const fn fault(
    scene: &'static str,
    cause: &'static str,
    culprit: Option<&'static str>,
    dropped: [RangeInclusive<u64>; 2],
) -> Fault {
    Fault { scene, cause, culprit, dropped }
}

const FAULTS: &[Fault] = &[
    fault("weston-hog", "contention", Some("miner"), [36..=39, 0..=0]),
    fault("weston-bursts", "contention", Some("thumbnailer"), [7..=7, 0..=0]),
    fault("weston-slow_window", "gpu_bound", Some("game"), [27..=28, 0..=0]),
    fault("weston-computing_game", "cpu_bound", Some("game"), [37..=39, 0..=0]),
    fault("weston-starved_compositor", "cpu_starved", None, [24..=24, 0..=0]),
    fault("weston-hang", "hang", Some("solver"), [150..=150, 0..=0]),
    fault("sway-hog", "contention", Some("miner"), [41..=43, 98..=104]),
    fault("sway-hog_on_the_other_ring", "contention", Some("miner"), [34..=35, 64..=68]),
    fault("sway-slow_fullscreen", "gpu_bound", Some("game"), [45..=48, 0..=0]),
    fault("sway-starved_compositor", "cpu_starved", None, [20..=20, 41..=41]),
    fault("kwin-hog", "contention", Some("miner"), [38..=40, 0..=0]),
    fault("kwin-bursts", "contention", Some("thumbnailer"), [5..=5, 0..=0]),
    fault("kwin-slow_window", "gpu_bound", Some("game"), [27..=28, 0..=0]),
    fault("kwin-slow_vulkan_window", "gpu_bound", Some("vkcube"), [29..=30, 0..=0]),
    // No fence links this client to the compositor, so the first three drops are left out.
    fault("kwin-slow_vulkan_window-6.1", "gpu_bound", Some("vkcube"), [26..=29, 0..=0]),
    fault("kwin-computing_game", "cpu_bound", Some("game"), [38..=40, 0..=0]),
    fault("kwin-hang", "hang", Some("solver"), [153..=153, 0..=0]),
    fault("kwin-late_mark", "contention", Some("thumbnailer"), [7..=7, 0..=0]),
];

const HEALTHY: &[&str] = &[
    "weston-usual",
    "weston-bursts_and_their_fix",
    "weston-film",
    "sway-usual",
    "sway-variable_refresh",
    "sway-harmless_hog",
    "kwin-usual",
    "kwin-rest",
    "kwin-film",
    "kwin-capped_game",
    "kwin-stopped_compositor",
];

fn recording(scene: &str) -> PathBuf {
    fixture(&format!("scenes/{scene}.otop"))
}

fn drops(answer: &Value) -> Vec<u64> {
    let screens = list(answer, "screens").iter();
    screens.map(|screen| screen["dropped_frames"].as_u64().unwrap()).collect()
}

#[test]
fn every_episode_has_the_right_cause_and_culprit() {
    for Fault { scene, cause, culprit, .. } in FAULTS {
        let answer = why(recording(scene), "").1;
        assert!(answer["status"] == "problem" && !list(&answer, "episodes").is_empty(), "{scene}");
        for episode in list(&answer, "episodes") {
            assert_eq!(episode["cause"], *cause, "{scene}: {episode}");
            assert_eq!(episode["culprit"]["name"].as_str(), *culprit, "{scene}: {episode}");
        }
        let words = culprit.unwrap_or("starved of CPU");
        assert!(first_sentence(&answer).contains(words), "{scene}: {}", answer["verdict"]);
    }
}

#[test]
fn each_screen_drops_the_frames_that_the_ledger_lacks() {
    for Fault { scene, dropped, .. } in FAULTS {
        let found = drops(&why(recording(scene), "").1);
        let is_right = dropped[0].contains(&found[0]) && dropped[1].contains(&found[1]);
        assert!(is_right, "{scene}: {found:?} is not {dropped:?}");
    }
}

#[test]
fn a_healthy_scene_drops_nothing() {
    for scene in HEALTHY {
        let answer = why(recording(scene), "").1;
        assert_all_clear(&answer);
        assert_eq!(drops(&answer), [0, 0], "{scene}");
        let pauses = usize::from(scene.ends_with("stopped_compositor"));
        assert_eq!(list(&answer, "pauses").len(), pauses, "{scene}");
    }
}

/// The editor's frames come in pairs, 2 ms apart at the least, and sway preempts some of them. It
/// counted 38.91 frames a second itself.
#[test]
fn frames_that_a_hog_bunches_together_all_count() {
    let file = recording("sway-bunched_frames");
    let answers = otop(&["frames", "--format", "json", "--from", file.to_str().unwrap()]).1;
    let editor = list(&answers[0], "processes").iter().find(|row| row["name"] == "editor").unwrap();
    assert!((editor["fps"].as_f64().unwrap() / 38.91 - 1.0).abs() < 0.02, "{editor}");
}

/// The game computes for 24 ms in each frame.
#[test]
fn the_verdict_says_for_how_long_a_game_computed() {
    let answer = why(recording("kwin-computing_game"), "").1;
    assert_eq!(answer["episodes"][0]["culprit_run_ns"].as_u64().unwrap() / 1_000_000, 24);
}

/// The mark comes 4 s after the second of two bursts, which the process 693 ran.
#[test]
fn a_late_mark_finds_the_episode_before_it() {
    let answer = why(recording("kwin-late_mark"), "--at mark").1;
    let episodes = list(&answer, "episodes");
    assert!(episodes.len() == 1 && episodes[0]["culprit"]["pid"] == 693, "{episodes:?}");
}

/// Each burst is two jobs of 45 ms.
#[test]
fn limits_and_comparisons_go_by_the_stutters() {
    let before = recording("weston-bursts");
    let after = recording("weston-bursts_and_their_fix");
    let (code, _, said) = why(&before, "--fail-over 30ms");
    assert!(code == 3 && said.contains("a screen stood still"), "{said}");
    assert_eq!(why(&before, "--fail-over 200ms").0, 0);
    assert_eq!(why(&after, "--fail-over 30ms").0, 0);

    for (one, other, start) in [(&before, &after, "Better: "), (&after, &before, "Worse: ")] {
        let answer = why(one, &format!("--against {}", other.display())).1;
        assert!(first_sentence(&answer).starts_with(start), "{}", answer["verdict"]);
    }
}
