//! Several runs of the recorder, read as one recording.

use std::time::Duration;

use otop::sample::Sample;
use serde_json::Value;

use super::{SECOND, add_job, file_of, row, stretch, whole};
use crate::record::{list, sum};
use crate::tree::Tree;

/// A run with one job in each second.
fn run(id: u32, start_ms: u64, seconds: u64) -> Vec<u8> {
    file_of(id, &stretch(start_ms, seconds, add_job))
}

/// The whole of the files. It must be the same in a folder and joined, and the same in slices.
fn read_together(files: &[Vec<u8>]) -> Value {
    let tree = Tree::empty();
    tree.write("joined", files.concat());
    for (number, file) in files.iter().enumerate() {
        tree.write(&format!("folder/otop-{number:06}.otop"), file);
    }
    let joined = whole(tree.path("joined"));
    assert_eq!(joined, whole(tree.path("folder")));
    assert!(!joined["notes"].to_string().contains("damaged"), "{}", joined["notes"]);
    let slices = list(tree.path("folder"), &["--interval", "1s"]);
    assert_eq!(row(&joined, "game")["jobs"], sum(&slices, "game", "/jobs"));
    joined
}

#[track_caller]
fn assert_seconds(snapshot: &Value, recorded: u64, missing_ms: u64) {
    assert_eq!(snapshot["interval_ns"], recorded * SECOND);
    assert_eq!(snapshot["missing_ns"], missing_ms * super::MS);
    assert_eq!(row(snapshot, "game")["jobs"], recorded);
}

fn tells_of_overlap(snapshot: &Value) -> bool {
    snapshot["notes"].to_string().contains("its runs overlap")
}

#[test]
fn a_run_inside_another_adds_nothing() {
    let outer = run(1, 10_000, 8);
    let inner = run(2, 12_300, 3);
    for files in [[outer.clone(), inner.clone()], [inner, outer]] {
        let both = read_together(&files);
        assert_seconds(&both, 8, 0);
        assert!(tells_of_overlap(&both));
    }
}

#[test]
fn a_run_that_outlasts_another_takes_over_at_its_next_block() {
    // The first ends at 15 s, and the second has whole blocks from 15.3 s to 18.3 s.
    assert_seconds(&read_together(&[run(1, 10_000, 5), run(2, 12_300, 6)]), 5 + 3, 300);
}

#[test]
fn the_segments_of_two_recorders_may_alternate() {
    let files = [run(1, 10_000, 2), run(2, 10_010, 2), run(1, 12_000, 2), run(2, 12_010, 2)];
    assert_seconds(&read_together(&files), 4, 0);
}

#[test]
fn a_file_that_is_joined_to_itself_counts_once() {
    let twice = read_together(&[run(1, 10_000, 3), run(1, 10_000, 3)]);
    assert_seconds(&twice, 3, 0);
    assert!(tells_of_overlap(&twice));
}

#[test]
fn another_run_fills_the_gap_of_a_flight_recorder() {
    let saves = [stretch(10_000, 2, add_job), stretch(20_000, 2, add_job)].concat();
    assert_seconds(&read_together(&[file_of(1, &saves), run(2, 11_000, 10)]), 12, 0);
}

#[test]
fn the_runs_of_one_boot_are_put_in_order() {
    let sorted = read_together(&[run(2, 30_000, 2), run(1, 12_000, 1), run(1, 10_000, 2)]);
    assert_seconds(&sorted, 5, 17_000);
    assert!(!tells_of_overlap(&sorted));
}

/// A run whose wall clock is ahead of that of [`run`], or behind it.
fn run_with_other_clock(id: u32, start_ms: u64, seconds: u64, ahead_seconds: i64) -> Vec<u8> {
    let by = Duration::from_secs(ahead_seconds.unsigned_abs());
    let fill = |block: &mut Sample| {
        add_job(block);
        block.time = block.time.map(|time| if ahead_seconds > 0 { time + by } else { time - by });
    };
    file_of(id, &stretch(start_ms, seconds, fill))
}

#[test]
fn two_boots_both_count_although_their_monotonic_times_overlap() {
    let boots = read_together(&[run(1, 10_000, 5), run_with_other_clock(2, 10_000, 4, 60)]);
    assert_seconds(&boots, 9, 55_000);
    assert!(!tells_of_overlap(&boots));
}

#[test]
fn a_boot_with_a_wall_clock_that_is_behind_counts_too() {
    for behind_seconds in [2, 86_400] {
        let later = run_with_other_clock(2, 10_000, 4, -behind_seconds);
        let boots = read_together(&[run(1, 10_000, 5), later]);
        assert_eq!(row(&boots, "game")["jobs"], 9);
    }
}

#[test]
fn runs_overlap_also_across_a_suspend() {
    // The machine sleeps for an hour at 15 s. Only the last file has both sides of that.
    let after_sleep = |run| run_with_other_clock(run, 15_000, 5, 3_600);
    let files = [run(1, 10_000, 5), after_sleep(2), [run(3, 10_000, 5), after_sleep(3)].concat()];
    assert_seconds(&read_together(&files), 10, 0);
}

#[test]
fn many_gaps_get_few_notes() {
    let files: Vec<_> = (1..=31).map(|id| run(id, u64::from(id) * 3_000, 1)).collect();
    let all = read_together(&files);
    assert_seconds(&all, 31, 60_000);
    let notes = all["notes"].as_array().unwrap();
    assert_eq!(notes.len(), 11);
    assert_eq!(notes[10], "another 40.0 s are missing after that");
}

#[test]
fn joined_runs_may_be_packed() {
    let tree = Tree::empty();
    let joined = [run(1, 10_000, 2), run(2, 13_000, 3)].concat();
    tree.write("packed", zstd::encode_all(&joined[..], 0).unwrap());
    assert_seconds(&whole(tree.path("packed")), 5, 1_000);
}
