//! The frames in `otop list`, the metrics and Perfetto.

use otop::export::metrics::{Dialect, Label, Metrics};
use otop::model::Filter;
use serde_json::json;

use super::desktop::{Desktop, LEAD_NS, MS, PERIOD_NS, REFRESHES};
use super::{assert_near, csv_rows, process, read, report};
use crate::export::perfetto;
use crate::record::list;
use crate::tree::{Tree, assert_has};

#[test]
fn list_has_the_same_figures_as_frames() {
    let desktop = Desktop::with_stutter();
    let snapshot = list(desktop.record(&Tree::empty()), &[]).remove(0);
    let report = report(&desktop, "");
    assert_eq!(snapshot["screens"], report["screens"]);
    for name in ["weston", "game", "hog"] {
        assert_has(process(&snapshot, name), process(&report, name).clone());
    }
}

#[test]
fn slices_of_any_length_count_each_frame_once() {
    let tree = Tree::empty();
    let file = Desktop::with_stutter().record(&tree);
    for interval in ["70ms", "250ms", "1s", "1700ms"] {
        let snapshots = list(&file, &["--interval", interval]);
        let sum = |field: &str| -> u64 {
            snapshots.iter().filter_map(|snapshot| snapshot["screens"][0][field].as_u64()).sum()
        };
        assert_eq!((sum("flips"), sum("dropped_frames")), (177, 3), "{interval}");
        if interval != "1700ms" {
            assert_near(&process(&snapshots[0], "game")["fps"], 60.0, 0.01);
        }
    }
}

#[test]
fn the_process_table_and_its_csv_have_the_rate() {
    let desktop = Desktop::drawing_for(0..REFRESHES);
    let (table, _) = read(&desktop, "list");
    let line_of = |word: &str| table.lines().find(|line| line.contains(word)).expect(&table);
    let fps_end = line_of("JOBS/S").find("FPS").unwrap() + "FPS".len();
    assert!(line_of("game")[..fps_end].ends_with(" ~60"), "{table}");
    assert!(line_of("weston")[..fps_end].ends_with("  60"), "{table}");
    assert!(line_of("DP-1").contains("16.7 ms"), "{table}");

    let (csv, _) = read(&desktop, "list --format csv");
    let header = csv.lines().next().unwrap();
    assert!(
        header.contains(",memory_is_estimate,fps,fps_is_estimate,busy_per_frame_ns"),
        "{header}"
    );
    let rows = csv_rows(&desktop, "list");
    let game = rows.iter().find(|row| row["name"] == "game").unwrap();
    assert_eq!([&game["fps"], &game["fps_is_estimate"]], ["60.0", "true"]);
}

#[test]
fn a_screen_at_rest_has_a_rate_of_0() {
    let snapshots = list(Desktop::drawing_for(0..30).record(&Tree::empty()), &["--interval", "1s"]);
    assert_has(&snapshots[2]["screens"][0], json!({"flips": 0, "fps": 0.0, "dropped_frames": 0}));
}

fn metrics_page(desktop: &Desktop, filter: Filter, by: Vec<Label>) -> String {
    let mut metrics = Metrics::new(filter, by, 100);
    let mut page = String::new();
    for mut sample in desktop.samples() {
        // A live sample has the totals too, and a process is listed by those.
        let mut slice = otop::model::Slice::new(sample.timeline.start_ns..sample.monotonic_ns);
        slice.add(&sample);
        sample.rings = slice.finish().rings;
        page = metrics.update(sample).text(Dialect::Prometheus);
    }
    page
}

#[test]
fn the_metrics_count_a_screens_frames_and_give_each_workload_its_rate() {
    let page = metrics_page(&Desktop::with_stutter(), Filter::default(), vec![Label::Name]);
    let card = r#"device="0000:03:00.0""#;
    for series in [
        format!(r#"otop_screen_frames_total{{{card},screen="DP-1"}} 177"#),
        format!(r#"otop_screen_dropped_frames_total{{{card},screen="DP-1"}} 3"#),
        format!(r#"otop_screen_refresh_hertz{{{card},screen="DP-1"}} 60"#),
        format!(r#"otop_screen_longest_frame_seconds{{{card},screen="DP-1"}} 0.016666667"#),
        format!(r#"otop_screen_latency_seconds{{{card},screen="DP-1"}} 0.0069"#),
        format!(r#"otop_frames_per_second{{{card},source="ebpf",name="weston"}} 60"#),
        format!(r#"otop_frames_per_second{{{card},source="estimate",name="game"}} 60"#),
        r#"otop_source_up{source="frames"} 1"#.to_owned(),
    ] {
        assert!(page.lines().any(|line| line == series), "{series}: {page}");
    }

    let mut other_device = Filter::default();
    other_device.devices.push("xe".into());
    assert!(!metrics_page(&Desktop::with_stutter(), other_device, Vec::new()).contains("DP-1"));
}

#[test]
fn perfetto_has_a_screens_frames_and_drops() {
    let tree = Tree::empty();
    let file = Desktop::with_stutter().record(&tree);
    let Some(trace) = perfetto(&tree, file.to_str().unwrap()) else { return };
    let track = |name: &str| format!("Screen DP-1 on 0000:03:00.0/{name}");
    let latencies_ns = 177 * (LEAD_NS - MS / 10) + 3 * PERIOD_NS;
    assert_eq!(
        trace["slices"][track("frames")],
        json!({"frame": {"count": 177, "ns": latencies_ns}})
    );
    let drop =
        json!({"3 dropped, behind hog (30) (contention)": {"count": 1, "ns": 3 * PERIOD_NS}});
    assert_eq!(trace["slices"][track("drops")], drop);
    assert_near(&trace["counters"][track("frame time")], 16.667, 0.01);
}
