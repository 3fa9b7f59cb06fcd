//! The running totals of a replay, by whatever way a place is reached.

use std::sync::mpsc::channel;
use std::time::Duration;

use otop::model::{Filter, Snapshot};
use otop::playback::{Reader, Recording};
use otop::record::Position;
use otop::sample::Sample;
use otop::tui::Control;
use otop::tui::feed::play;
use serde_json::json;

use super::windows::{add_context, second_of};
use super::{MS, SECOND, add_job, file_of, stretch, whole};
use crate::record::list;
use crate::tree::{Tree, assert_has};

/// `trainer` has the card to itself at 200 W: all of it in the first 40 s, and then a quarter.
fn add_trainer(block: &mut Sample) {
    block.devices[0].sensors.power_watts = Some(200.0);
    add_context(block, 7, "trainer", if second_of(block) <= 40 { 100.0 } else { 25.0 });
}

fn reader_of(blocks: &[Sample]) -> Reader {
    Reader::new(Recording::from_bytes(file_of(1, blocks)).unwrap())
}

/// Checks a snapshot of a recording of [`add_trainer`] that began at the boot.
#[track_caller]
fn assert_totals(snapshot: &Snapshot) {
    let now_ns = snapshot.monotonic_ns;
    let busy_ns = now_ns.min(40 * SECOND) + now_ns.saturating_sub(40 * SECOND) / 4;
    let trainer = &snapshot.processes[0];
    assert_eq!(trainer.total_busy_ns, Some(busy_ns), "at {now_ns}");
    assert_eq!(trainer.estimated_joules, Some((now_ns / MS) as f64 / 5.0), "at {now_ns}");
    assert!(trainer.total_is_estimate);
}

#[test]
fn totals_are_the_same_at_any_interval() {
    let blocks = stretch(0, 100, add_trainer);
    for interval_ms in [250, 1_000, 1_300, 30_000] {
        let mut reader = reader_of(&blocks);
        while let Some(snapshot) = reader.next(Some(interval_ms * MS)) {
            assert_totals(&snapshot);
        }
        assert_eq!(reader.position_ns(), 100 * SECOND);
    }
}

#[test]
fn totals_are_the_same_after_any_seek() {
    // This is long enough for the reader to thin out its checkpoints.
    let mut reader = reader_of(&stretch(0, 2_500, add_trainer));
    for time_ms in [98_000, 2_499_000, 2_498_000, 0, 1_200_500, 39_600, 64_000, 63_000, 2_000_250] {
        reader.seek(time_ms * MS);
        assert_totals(&reader.next(Some(SECOND / 2)).unwrap());
        assert_totals(&reader.next(Some(SECOND / 2)).unwrap());
    }
}

#[test]
fn totals_last_through_idle_seconds_and_gaps() {
    // `game` is known only by its jobs, which it has in every third second.
    let fill = |block: &mut Sample| {
        block.coverage.scheduler = true;
        if second_of(block).is_multiple_of(3) {
            add_job(block);
        }
    };
    let tree = Tree::empty();
    tree.write("file", file_of(1, &[stretch(0, 9, fill), stretch(30_000, 6, fill)].concat()));
    let total = json!({"total_busy_ns": 500 * MS});
    assert_has(&whole(tree.path("file"))["processes"][0], total.clone());
    let slices = list(tree.path("file"), &["--interval", "1s"]);
    assert_has(&slices.last().unwrap()["processes"][0], total);
}

#[test]
fn a_paused_player_fills_in_the_totals_after_a_long_jump() {
    let (controls, receiver) = channel();
    controls.send(Control::StepForward).unwrap();
    controls.send(Control::SeekTenths(9)).unwrap();
    let mut jumps = 0;
    let reader = reader_of(&stretch(0, 2_000, add_trainer));
    play(reader, Duration::from_secs(1), String::new(), Filter::default(), &receiver, |update| {
        if !update.jumped {
            return true;
        }
        jumps += 1;
        let playback = update.playback.unwrap();
        assert_eq!(playback.position_ns, 1_801 * SECOND);
        let shown = update.snapshots.last().unwrap();
        assert_eq!(shown.processes[0].busy_percent, Some(25.0));
        // Only a machine that is fast enough has the totals at once.
        if jumps == 1 && shown.processes[0].total_busy_ns.is_none() {
            assert_eq!(playback.message, Some("adding up totals"));
            return true;
        }
        assert_totals(shown);
        assert_eq!(playback.message, None);
        false
    });
    assert!(jumps > 0);
}

#[test]
fn the_player_shows_the_same_totals_whatever_the_keys() {
    let go_to = |seconds| Control::GoTo(Position::FromStart(Duration::from_secs(seconds)));
    // Each key, and the second at which the replay then stands.
    let mut keys = vec![
        (go_to(99), 99),
        (Control::StepBack, 98),
        (Control::SeekTenths(-5), 48),
        (Control::Speed(4.0), 48),
        (Control::StepForward, 49),
        (go_to(1), 1),
        (go_to(100), 100),
    ];
    keys.reverse();
    let (controls, receiver) = channel();
    controls.send(Control::StepForward).unwrap();
    let mut expected_second = 1;
    let reader = reader_of(&stretch(0, 100, add_trainer));
    play(reader, Duration::from_secs(1), String::new(), Filter::default(), &receiver, |update| {
        let playback = update.playback.unwrap();
        assert_eq!(playback.position_ns, expected_second * SECOND);
        // On a slow machine, a jump is first shown without totals.
        if update.snapshots.iter().any(|snapshot| snapshot.processes[0].total_busy_ns.is_none()) {
            assert!(playback.message.is_some());
            return true;
        }
        for snapshot in &update.snapshots {
            assert_totals(snapshot);
        }
        let Some((control, second)) = keys.pop() else { return false };
        expected_second = second;
        controls.send(control).is_ok()
    });
    assert!(keys.is_empty());
}
