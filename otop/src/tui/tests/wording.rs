//! What the lines around the views and the texts in them say, above all on a narrow screen.

use std::sync::Arc;

use ratatui::style::Color;

use super::fixtures::{
    cell_at, desktop, frame, line_with, press, screen, screen_of, showing_jobs, traced,
};
use super::live_desktop::{BLENDER, Burst, LiveDesktop};
use super::server::{Server, address};
use crate::model::tests::{Bench, MS};
use crate::model::why::tests::{blocks, chain, play};
use crate::model::{Api, Bound, Filter};
use crate::sample::{Event, EventKind, Mark};
use crate::tui::App;

#[test]
fn the_status_line_says_where_the_load_comes_from() {
    line_with(&screen(&mut desktop()), "load from eBPF  events lost 0  averaged over 1.0 s");

    let mut bench = Bench::running("amdgpu");
    bench.sample.time = None;
    bench.ring(7, "gfx_0.0.0", 30, 60);
    let mut app = App::default();
    app.update(bench.tick().into());
    line_with(&screen(&mut app), "load from the trace");
}

#[test]
fn an_xid_keeps_its_time_and_gpu_on_a_narrow_screen() {
    let mut server = Server::new(4).wait(3);
    let mut snapshot = server.next_snapshot();
    snapshot.events.push(Event { device: address(2).into(), kind: EventKind::xid(Some(79)) });
    server.app.update(snapshot.into());
    line_with(&screen_of(&mut server.app, 40, 24), "! 00:00:03Z GPU 2: Xid 79");
}

#[test]
fn narrow_stalls_lose_no_column() {
    let mut app = press(traced(), "3");
    line_with(&screen_of(&mut app, 60, 40), "victim player (13)  lasted 45.0 ms");

    let screen = screen_of(&mut press(app, "e"), 80, 50);
    let (_, second_part) = screen.split_once("PROCESS          UNKNOWN").expect(&screen);
    assert_eq!(line_with(second_part, "player").trim(), "player (13)         0 ns");
}

#[test]
fn the_arrow_for_more_has_a_line_of_its_own() {
    for keys in ["3", "3 e"] {
        let screen = screen_of(&mut press(traced(), keys), 80, 24);
        assert!(line_with(&screen, "▼").starts_with(" ▼ "), "{screen}");
    }
}

#[test]
fn one_wait_has_one_figure() {
    // The compositor waits 25 ms once among 99 jobs, so that wait is also their 99th percentile.
    let burst = Burst { owner: BLENDER, after_ms: 1_200, length_ms: 30 };
    let mut desktop = LiveDesktop::new(&[burst]).wait(2).press("3 e");
    let waits = line_with(&screen_of(&mut desktop.app, 160, 60), "compositor (10)  gfx");
    assert!(waits.contains("~25.0 ms  25.0 ms"), "{waits}");
}

#[test]
fn evenly_spaced_ticks_have_evenly_spaced_times_beyond_the_newest_job_too() {
    let mut desktop = LiveDesktop::stuttering().press("3 Enter - - - - - - - -");
    let axis = desktop.line_with("▏00:00:");
    let seconds = |label: &str| label.trim().trim_end_matches('Z').parse::<f64>().unwrap();
    let times: Vec<f64> = axis.split("▏00:00:").skip(1).map(seconds).collect();
    assert!(times.last().unwrap() > &21.0, "{axis}");
    for three in times.windows(3) {
        assert!((three[0] + three[2] - 2.0 * three[1]).abs() < 0.003, "{axis}");
    }
}

#[test]
fn a_mark_leaves_no_part_of_a_time() {
    let mut block = blocks(&play(&chain()), 60).remove(0);
    block.timeline.marks.push(Mark { monotonic_ns: 20 * MS, text: "here".into() });
    let screen = screen(&mut press(showing_jobs(block, &Filter::default()), "4"));
    assert!(line_with(&screen, "▼here").trim().starts_with("▼here    "), "{screen}");
}

#[test]
fn being_blocked_on_the_gpu_is_no_warning() {
    for (bound, text, colour) in [
        (Bound::Gpu, "is blocked on the GPU", Color::Reset),
        (Bound::Host, "The GPU waits for", Color::Indexed(166)),
    ] {
        let mut app = press(Server::new(1).wait(2).app, "j Enter");
        let api =
            Api { usage: Default::default(), blocked_percent: Some(99.0), verdict: Some(bound) };
        let mut snapshot = Arc::unwrap_or_clone(app.data.snapshot.take().unwrap());
        snapshot.processes[0].api = Some(Box::new(api));
        app.update(snapshot.into());
        assert_eq!(cell_at(&frame(&mut app, 120, 30), text).fg, colour);
    }
}
