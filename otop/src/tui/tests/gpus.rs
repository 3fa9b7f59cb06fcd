//! The overview of a server with several GPUs, and the page of one of them.

use ratatui::style::{Color, Modifier};

use super::fixtures::{cell_at, click, frame, line_with, press, screen, screen_of};
use super::server::{GIB, Server, address};
use crate::model::Filter;
use crate::sample::{State, Throttle};
use crate::tui::App;

const SIZES: [(u16, u16); 3] = [(80, 24), (120, 36), (160, 48)];

/// It has been watched for long enough to know that the notebook is idle.
pub fn server(gpus: u32) -> App {
    Server::new(gpus).wait(130).app
}

fn at_three_sizes(app: &mut App) -> String {
    SIZES.map(|(width, height)| screen_of(app, width, height)).join("\n")
}

fn large_screen(app: &mut App) -> String {
    screen_of(app, 160, 48)
}

#[test]
fn any_number_of_gpus_at_three_sizes() {
    for gpus in [1, 2, 4, 8, 16] {
        insta::assert_snapshot!(format!("{gpus}_gpus"), at_three_sizes(&mut server(gpus)));
    }
}

#[test]
fn one_gpus_page_at_three_sizes() {
    let mut app = press(server(4), "Up Left Enter");
    insta::assert_snapshot!("page", at_three_sizes(&mut app));
}

#[test]
fn every_gpu_is_shown_and_little_of_the_screen_is_blank() {
    for gpus in [1, 3, 5, 8, 11, 16] {
        let mut app = Server::new(gpus).wait(5).app;
        for (width, height) in [(50, 40), (80, 24), (100, 30), (110, 70), (240, 30)] {
            let screen = screen_of(&mut app, width, height);
            assert_eq!(screen.matches("/80.0 GiB").count(), gpus as usize, "{screen}");
            let blank_lines =
                screen.lines().filter(|line| line.trim_matches(['"', ' ']).is_empty());
            assert!(blank_lines.count() <= usize::from(height / 4), "{screen}");
        }
    }
}

#[test]
fn a_gpu_gives_up_its_card_after_a_minute_without_work() {
    let mut server = Server::new(2).wait(2);
    server.tenants[1].percent = |_| 0;
    for (seconds, has_card) in [(59, true), (1, false)] {
        server = server.wait(seconds);
        assert_eq!(screen(&mut server.app).contains("╭ GPU 1"), has_card);
    }
    assert!(line_with(&screen(&mut server.app), " GPU 1 ").contains("ada train.py"));
    server.tenants[1].percent = |_| 5;
    assert!(screen(&mut server.wait(1).app).contains("╭ GPU 1"));
}

#[test]
fn the_cards_grow_only_when_the_table_has_been_shorter_for_half_a_minute() {
    let header_line = |app: &mut App| screen(app).lines().position(|line| line.contains(" PID "));
    let mut server = Server::new(5).wait(2);
    let before = header_line(&mut server.app);
    server.tenants.truncate(4);
    server = server.wait(29);
    assert_eq!(header_line(&mut server.app), before);
    assert_eq!(header_line(&mut server.wait(10).app), before.map(|line| line + 4));
}

#[test]
fn a_filter_leaves_a_gpu_its_number() {
    let mut server = Server::new(8).wait(1);
    let mut snapshot = server.next_snapshot();
    Filter { devices: vec![address(4)], ..Filter::default() }.apply(&mut snapshot);
    server.app.update(snapshot.into());
    for (width, height, text) in [(120, 30, "╭ GPU 4 "), (80, 8, "\"  4 ")] {
        line_with(&screen_of(&mut server.app, width, height), text);
    }
}

#[test]
fn keys_lead_through_the_gpus_and_on_to_the_table() {
    let mut app = Server::new(8).wait(3).app;
    for (keys, open, selected, row) in [
        ("Enter", Some(0), None, None),
        ("Right Right", Some(2), None, None),
        ("Esc", None, Some(2), None),
        ("Left Left Left", None, Some(7), None),
        ("j", None, None, Some(0)),
        ("k k", None, Some(6), None),
        ("Enter", Some(6), None, None),
        ("Esc Esc", None, None, None),
        ("k", None, Some(0), None),
        ("Enter 2 1", None, None, None),
    ] {
        app = press(app, keys);
        assert_eq!(app.rows.device.as_deref(), open.map(address).as_deref(), "{keys}");
        assert_eq!(app.selected_gpu.as_deref(), selected.map(address).as_deref(), "{keys}");
        assert_eq!(app.rows.selected, row, "{keys}");
    }
}

#[test]
fn a_click_on_a_card_or_a_row_opens_that_gpu_with_its_processes() {
    for (text, gpu, pids) in [("GPU 4", 4, &[1_040, 1_041][..]), ("GPU 5", 5, &[1_050])] {
        let mut app = Server::new(6).wait(3).app;
        click(&mut app, text);
        assert_eq!(app.rows.device.as_deref(), Some(&*address(gpu)));
        let mut listed: Vec<u32> =
            app.rows.list.iter().map(|row| app.rows.process(row).pid).collect();
        listed.sort_unstable();
        assert_eq!(listed, pids);
    }
}

#[test]
fn the_page_of_a_gpu_that_goes_away_closes() {
    let mut server = Server::new(2).wait(2);
    server.app = press(server.app, "Enter Right");
    let mut snapshot = server.next_snapshot();
    snapshot.devices.pop();
    server.app.update(snapshot.into());
    assert_eq!(server.app.rows.device, None);
    line_with(&screen(&mut server.app), "╭ GPU 0");
}

#[test]
fn a_page_has_no_plot_of_a_sensor_that_the_gpu_lacks() {
    let mut server = Server::new(1);
    for _ in 0..3 {
        let mut snapshot = server.next_snapshot();
        snapshot.devices[0].sensors.nvlink_rx_bytes_per_second = None;
        snapshot.devices[0].sensors.nvlink_tx_bytes_per_second = None;
        server.app.update(snapshot.into());
    }
    let screen = large_screen(&mut press(server.app, "Enter"));
    assert!(screen.contains("PCIe ■ rx") && !screen.contains("NVLink"), "{screen}");
}

#[test]
fn trouble_stands_out_in_cards_and_rows_even_without_colour() {
    let mut app = server(8);
    app.settings.color = false;
    for (width, height) in SIZES {
        let frame = frame(&mut app, width, height);
        for text in ["memory 97% full", "throttled by heat", "62.0 GiB idle 2m+", "2 ECC errors"] {
            assert!(cell_at(&frame, text).modifier.contains(Modifier::REVERSED), "{text}");
        }
    }
}

#[test]
fn a_failure_is_red_and_the_power_limit_is_no_alarm() {
    let mut server = Server::new(2).wait(2);
    let mut snapshot = server.next_snapshot();
    snapshot.devices[0].state = State::Lost;
    snapshot.devices[1].sensors.throttle_reasons = Some(vec![Throttle::Power]);
    server.app.update(snapshot.into());
    let frame = frame(&mut server.app, 160, 48);
    assert_eq!(cell_at(&frame, "fell off the bus").fg, Color::Indexed(124));
    assert_eq!(cell_at(&frame, "╭ GPU 0").fg, Color::Indexed(160));
    assert!(!cell_at(&frame, "throttled by power").modifier.contains(Modifier::REVERSED));
    assert_eq!(cell_at(&frame, "╭ GPU 1").fg, Color::Reset);
}

#[test]
fn a_lost_gpu_is_not_said_to_have_no_processes() {
    let mut server = Server::new(2).wait(2);
    let mut snapshot = server.next_snapshot();
    snapshot.devices[0].state = State::Lost;
    snapshot.processes.clear();
    server.app.update(snapshot.into());
    let screen = large_screen(&mut press(server.app, "Enter"));
    assert!(screen.contains("its processes are unknown"), "{screen}");
}

#[test]
fn memory_is_called_idle_only_after_two_minutes_without_any_load() {
    let mut server = Server::new(6).wait(120);
    assert!(!large_screen(&mut server.app).contains("idle"));
    server = server.wait(1);
    assert!(line_with(&large_screen(&mut server.app), "1050 dee").contains("(idle 2m+)"));
    server.tenants.last_mut().unwrap().percent = |second| u64::from(second == 121);
    assert!(!large_screen(&mut server.wait(2).app).contains("idle"));
}

#[test]
fn a_few_mebibytes_fill_no_cell_and_shift_no_figure() {
    let screen = large_screen(&mut Server::new(8).wait(3).app);
    let column_of_slash = |gpu| line_with(&screen, gpu).chars().position(|symbol| symbol == '/');
    let unused = line_with(&screen, " GPU 6 ");
    assert!(unused.contains("<0.1/80.0 GiB") && !unused.contains('■'), "{unused}");
    assert_eq!(column_of_slash(" GPU 6 "), column_of_slash(" GPU 5 "));
}

#[test]
fn a_group_has_one_total_over_all_its_gpus() {
    let mut server = Server::new(16);
    for tenant in &mut server.tenants {
        tenant.percent = |_| 40;
    }
    let mut app = press(server.wait(3).app, "2 G");
    let ada = line_with(&large_screen(&mut app), "ada x8 on GPUs 0-3,8-11");
    // Six of her processes have 71 GiB and two have 78. Each GPU draws 310 W.
    for total in [" many ", " ~320.0 ", " 582 GiB ", " ~2480 W "] {
        assert!(ada.contains(total), "{total}: {ada}");
    }
    assert!(line_with(&large_screen(&mut app), "bob x2").contains(" 4,12 "));
    assert_eq!(app.rows.list.len(), 4);
    assert_eq!(press(app, "Enter").rows.list.len(), 8);
}

#[test]
fn a_process_on_two_gpus_counts_once_in_its_group() {
    let mut server = Server::new(2);
    server.tenants[1].pid = server.tenants[0].pid;
    let mut snapshot = server.next_snapshot();
    for process in &mut snapshot.processes {
        process.cpu_percent = Some(150.0);
    }
    server.app.update(snapshot.into());
    let ada = line_with(&large_screen(&mut press(server.app, "2 G")), "ada on GPUs 0-1");
    assert!(ada.contains(" 150.0 ") && ada.contains(" 142 GiB "), "{ada}");
}

#[test]
fn a_process_has_the_history_of_its_memory() {
    let mut server = Server::new(1);
    for gibibytes in [0, 24, 48] {
        server.tenants[0].memory_bytes = gibibytes * GIB;
        server = server.wait(4);
    }
    let screen = screen(&mut press(server.app, "j Enter"));
    let (_, memory) = screen.split_once("╭ Memory").unwrap();
    assert!(line_with(memory, "48 GiB").ends_with("████ │"), "{screen}");
    assert!(line_with(memory, " 0 ").ends_with(" ....████████ │"), "{screen}");
}

#[test]
fn on_nvidia_each_view_shows_what_there_is_and_the_flag_for_more() {
    let mut app = Server::new(2).wait_with_feed(5).app;
    for (keys, shown) in [("j Enter", "╭ Memory"), ("3", "ada train.py"), ("4", "ada train.py")] {
        app = press(app, keys);
        let screen = screen(&mut app);
        assert!(screen.contains(shown) && screen.contains("--kernels"), "{screen}");
        assert!(!screen.contains("Run time") && !screen.contains("Not known"), "{screen}");
    }
}
