//! What the graphs draw of time, and which colours they and their legends have.

use super::fixtures::{cell_at, frame, line_with, press, screen_of};
use super::live_desktop::LiveDesktop;
use super::server::Server;
use crate::model::tests::MS;

/// The bottom line of the first graph of the load, from its first column that is not blank.
fn baseline(screen: &str) -> String {
    let line = line_with(screen, "  0 ");
    let (_, graph) = line.split_once("  0 ").unwrap();
    graph.trim_end_matches('│').trim().to_owned()
}

#[test]
fn the_label_states_the_time_that_is_drawn() {
    // The first snapshot covers no time.
    let mut server = Server::new(1).wait(13);
    assert!(line_with(&screen_of(&mut server.app, 40, 20), "GPU 0").contains(" last 12 s "));

    let mut app = server.wait(87).app;
    for (keys, seconds_per_column) in [("", 1), ("z", 2)] {
        app = press(app, keys);
        let screen = screen_of(&mut app, 40, 20);
        let seconds = baseline(&screen).chars().count() * seconds_per_column;
        assert!(line_with(&screen, "GPU 0").contains(&format!(" last {seconds} s ")), "{screen}");
    }
}

#[test]
fn time_that_a_recording_lacks_is_a_gap_in_every_graph() {
    let mut server = Server::new(1);
    server.tenants[0].percent = |_| 100;
    server = server.wait(1);
    for second in 0..5 {
        let mut snapshot = server.next_snapshot();
        if second >= 3 {
            snapshot.monotonic_ns += 7_000 * MS;
        }
        server.app.update(snapshot.into());
    }
    for keys in ["", "j Enter"] {
        server.app = press(server.app, keys);
        let screen = screen_of(&mut server.app, 60, 30);
        assert!(baseline(&screen).ends_with("███       ██"), "{screen}");
        line_with(&screen, " last 12 s ");
    }
}

#[test]
fn a_program_stays_in_the_legend_for_as_long_as_it_is_in_the_graph() {
    let mut server = Server::new(1).wait(10);
    server.tenants[0].pid += 1;
    server.tenants[0].command = "python next.py";
    server = server.wait(20);
    assert!(line_with(&screen_of(&mut server.app, 60, 24), "ada train.py").contains("gone"));
    // The graph has 52 columns.
    assert!(!screen_of(&mut server.wait(32).app, 60, 24).contains("train.py"));
}

#[test]
fn the_ranks_of_a_job_share_a_colour_and_unrelated_pythons_do_not() {
    let mut server = Server::new(5);
    server.tenants[2].user = "eve";
    server.tenants[3].command = "python tune.py";
    let mut app = press(server.wait(3).app, "2");
    let colours = &app.data.history.colours;
    let mut slots = Vec::new();
    for process in &app.data.snapshot.as_ref().unwrap().processes {
        let slot = colours.slot_of_process(process);
        assert_eq!(colours.slot_of_owner(Some(process.pid), "python"), slot);
        slots.push(slot);
    }
    assert_eq!(slots[0], slots[1]);
    slots.sort_unstable();
    slots.dedup();
    assert_eq!(slots, [0, 1, 2, 3, 4]);

    let frame = frame(&mut app, 160, 48);
    assert_ne!(cell_at(&frame, "■ python eval.py").fg, cell_at(&frame, "■ python tune.py").fg);
}

#[test]
fn a_script_or_a_user_cannot_command_the_terminal() {
    let mut server = Server::new(1);
    server.tenants[0].user = "\x1b[1m";
    server.tenants[0].command = "python \x1b[2J";
    let screen = screen_of(&mut server.wait(3).app, 160, 48);
    line_with(&screen, "■ \\u{1b}[1m \\u{1b}[2J");
}

#[test]
fn a_screens_label_grows_with_its_strip() {
    let mut desktop = LiveDesktop::new(&[]);
    for (seconds, label) in [(12, " last 12 s "), (25, " last 30 s ")] {
        desktop = desktop.wait(seconds);
        assert!(desktop.line_with("╭ DP-1").contains(label), "{}", desktop.screen());
    }
}

#[test]
fn a_process_without_a_name_is_listed_by_its_pid() {
    let mut server = Server::new(1);
    let mut snapshot = server.next_snapshot();
    snapshot.processes[0].name = None;
    snapshot.processes[0].identity = Default::default();
    server.app.update(snapshot.into());
    assert!(line_with(&screen_of(&mut server.app, 80, 24), "pid 1000").contains("71.0 GiB"));
}
