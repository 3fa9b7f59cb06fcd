//! The strips of frame times, and the timeline's lanes.

use std::sync::Arc;

use super::fixtures::{desktop, frame, press, screen, showing_jobs};
use super::live_desktop::{BLENDER, Burst, DECODER, LiveDesktop, job};
use crate::model::Filter;
use crate::model::tests::MS;
use crate::model::why::tests::blocks;
use crate::sample::{Sample, Vblank};
use crate::tui::feed::LiveFeed;

/// The columns of a line that have a character.
fn columns_with(line: &str, wanted: char) -> Vec<usize> {
    let cells = line.chars().enumerate();
    cells.filter(|&(_, cell)| cell == wanted).map(|(column, _)| column).collect()
}

#[test]
fn a_strip_has_the_screens_figures_and_marks_each_stutter_without_colour() {
    let mut desktop = LiveDesktop::stuttering().press("Esc");
    desktop.app.settings.color = false;
    desktop.app.settings.ascii = true;
    let frame = frame(&mut desktop.app, 80, 14).to_string();
    let strip = frame.lines().find(|line| line.contains("DP-1")).unwrap();
    let (caption, graph) = strip.split_once("dropped ").unwrap();
    assert_eq!(caption, "\" DP-1 50 Hz   50 fps    8 ");

    // The graph shows 30 s, and its 45 columns have a spare one. The stutters are 8 s apart.
    let marks = columns_with(graph, 'x');
    assert_eq!(marks.len(), 2, "{strip}");
    assert!((11..=12).contains(&(marks[1] - marks[0])), "{strip}");
}

#[test]
fn a_stutter_leaves_the_strip_after_thirty_seconds() {
    let mut desktop = LiveDesktop::stuttering().wait(17);
    desktop.line_with(" 5 dropped ");
    desktop.wait(8).line_with(" 0 dropped ");
}

#[test]
fn a_frozen_screen_is_not_drawn_as_one_at_rest() {
    let burst = Burst { owner: BLENDER, after_ms: 4_000, length_ms: 9_000 };
    let mut desktop = LiveDesktop::new(&[burst]).wait(10);
    desktop.line_with("DP-1 50 Hz    0 fps");
    let baseline = desktop.line_with("│       0 ");
    assert!(baseline.contains('█') && !baseline.contains('.'), "{baseline}");
}

#[test]
fn a_machine_without_a_screen_has_no_strip() {
    let screen = screen(&mut desktop());
    assert!(!screen.contains("fps") && !screen.contains("dropped"), "{screen}");
}

#[test]
fn a_screen_that_is_switched_off_loses_its_strip() {
    let mut desktop = LiveDesktop::new(&[]).wait(3);
    desktop.future[0].timeline.screens.clear();
    desktop.future[0].timeline.flips.clear();
    assert!(!desktop.wait(1).screen().contains("DP-1"));
}

#[test]
fn a_screens_lane_has_each_flip_and_each_vblank_that_was_dropped() {
    // The view shows 240 ms. The frame is late from 80 ms to 160 ms of those.
    let mut desktop = LiveDesktop::stuttering().press("3 j Enter");
    let marks = desktop.line_with("━x━");
    let flips = columns_with(&marks, '│');
    let width = usize::from(desktop.app.timeline.lane_width);
    let column_at = |ms: usize| flips[0] + ms * width / 240;
    let assert_at = |columns: &[usize], times_ms: &[usize]| {
        assert_eq!(columns.len(), times_ms.len(), "{marks}");
        for (column, &ms) in columns.iter().zip(times_ms) {
            assert!(column.abs_diff(column_at(ms)) <= 1, "{ms} ms: {marks}");
        }
    };
    assert_at(&flips, &[0, 20, 40, 60, 80, 160, 180, 200, 220]);
    assert_at(&columns_with(&marks, 'x'), &[100, 120, 140]);
}

#[test]
fn the_keys_step_through_a_screens_frames() {
    let desktop = LiveDesktop::stuttering().press("3 j Enter");
    let mut desktop = desktop.press(">");
    desktop.line_with("Frame on DP-1 at 00:00:06.100");
    desktop.line_with("frame time 20.0 ms  dropped 0  commit to ready 1.0 ms  to screen 10.0 ms");
    desktop.line_with("drawn by compositor (10)");
    desktop.press("< <").line_with("Frame on DP-1 at 00:00:06.000");
}

#[test]
fn a_processs_lane_selects_only_its_own_jobs() {
    // The lanes are the screen, the ring, the compositor and the decoder.
    let mut desktop = LiveDesktop::stuttering().press("3 j Enter j j j");
    desktop.line_with("Job of decoder (12) on gfx");
    desktop.press(">").line_with("Job of decoder (12) on gfx");
}

#[test]
fn the_lanes_fill_the_screen() {
    let mut desktop = LiveDesktop::new(&[]).wait(2).press("4");
    for height in [24, 40, 60] {
        let frame = frame(&mut desktop.app, 120, height).to_string();
        let lines: Vec<&str> = frame.lines().collect();
        assert!(lines[lines.len() - 2].contains("500 ms shown"), "{frame}");
        // The last lane ends with the line for waits, and a blank line.
        assert!(lines[lines.len() - 5].contains('█'), "{frame}");
    }
}

#[test]
fn a_short_job_between_long_ones_shows_at_every_zoom() {
    let mut short = job(DECODER, 800, 900..900);
    short.done_ns = Some(900 * MS + 1_000);
    let jobs = [job(BLENDER, 500, 500..900), short, job(BLENDER, 600, 901..999)];
    let mut app = press(showing_jobs(blocks(&jobs, 1_000).remove(0), &Filter::default()), "4");
    app.settings.color = false;
    for zooms in 0..7 {
        let text = screen(&mut app);
        // Without colours, the decoder's bar has the pattern of the processes with next to no load.
        let (rings, own_lane) = text.split_once(" decoder (12)").unwrap();
        let (own_lane, _legend) = own_lane.split_once(" shown ").unwrap();
        assert!(own_lane.contains('░'), "{text}");
        // From then on, blender's last job fits into the same column of the ring's lane.
        if zooms < 5 {
            assert!(rings.contains('░'), "{text}");
        }
        app = press(app, "-");
    }
}

#[test]
fn a_trace_without_flips_has_a_lane_for_its_vblanks() {
    let mut block = blocks(&[job(BLENDER, 600, 600..700)], 1_000).remove(0);
    for count in 6..10 {
        block.timeline.vblanks.push(Vblank {
            time_ns: u64::from(count) * 100 * MS,
            crtc: 1,
            count,
        });
    }
    let screen = screen(&mut press(showing_jobs(block, &Filter::default()), "4"));
    let lane = screen.lines().find(|line| line.contains("crtc-1 vblanks")).unwrap();
    assert_eq!(columns_with(lane, '\'').len(), 4, "{lane}");
}

#[test]
fn the_live_feed_lets_go_of_frames_after_thirty_seconds() {
    let burst = Burst { owner: BLENDER, after_ms: 1_200, length_ms: 60 };
    let desktop = LiveDesktop::new(&[burst]).wait(2).press("4");
    let jobs = Arc::downgrade(&desktop.app.data.timeline.pieces[1].block);
    let frames = Arc::downgrade(&desktop.app.data.frames[1]);
    let desktop = desktop.press("1").wait(29);
    assert!(jobs.upgrade().is_some() && frames.upgrade().is_some());
    let _desktop = desktop.wait(4);
    assert!(jobs.upgrade().is_none() && frames.upgrade().is_none());
}

#[test]
fn the_live_feed_holds_fewer_jobs_while_no_view_shows_them() {
    let mut feed = LiveFeed::new(Filter::default());
    let busy_second: Sample = blocks(&[job(BLENDER, 1, 1..2)], 1_000).remove(0);
    for second in 0..5 {
        let mut sample = busy_second.clone();
        sample.coverage.jobs = true;
        sample.timeline.jobs = vec![sample.timeline.jobs[0].clone(); 70_000];
        sample.shift(second * 1_000 * MS as i64);
        feed.add(sample);
    }
    feed.needs.pieces = true;
    assert_eq!(feed.update_with(Vec::new()).pieces.unwrap().len(), 2);
}
