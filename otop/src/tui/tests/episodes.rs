//! The banner, the list of episodes, and the keys that open an episode and signal its culprit.

use rustix::process::Signal;

use super::fixtures::click;
use super::live_desktop::{BLENDER, Burst, DECODER, LiveDesktop};
use crate::model::tests::{MS, id};
use crate::tui::Control;
use crate::tui::app::View;

const BANNER: &str = "\" ! ";

#[test]
fn a_healthy_desktop_has_no_banner_in_any_view() {
    // The compositor waits 3 ms behind each of these, and its frame is still in time.
    let burst = |second: u64| Burst { owner: BLENDER, after_ms: second * 1_000, length_ms: 8 };
    let mut desktop = LiveDesktop::new(&[2, 3, 4, 5, 6, 7].map(burst));
    for key in ["1", "2", "3", "4"] {
        desktop = desktop.press(key).wait(2);
        let screen = desktop.screen();
        assert!(!screen.contains(BANNER) && !screen.contains("Episode"), "{screen}");
    }
}

#[test]
fn the_banner_tells_of_a_stutter_for_ten_seconds() {
    let burst = Burst { owner: BLENDER, after_ms: 4_200, length_ms: 60 };
    let mut desktop = LiveDesktop::new(&[burst]).wait(4);
    assert!(!desktop.screen().contains(BANNER));
    for seconds in [1, 9] {
        desktop = desktop.wait(seconds);
        desktop.line_with("! DP-1 dropped 3 frames behind blender (11). 3 shows why.");
    }
    assert!(!desktop.wait(1).screen().contains(BANNER));
}

#[test]
fn a_dismissed_stutter_stays_away_and_the_next_one_is_told() {
    let mut desktop = LiveDesktop::new(&[
        Burst { owner: BLENDER, after_ms: 4_200, length_ms: 100 },
        Burst { owner: DECODER, after_ms: 7_200, length_ms: 60 },
    ]);
    desktop = desktop.wait(5).press("Esc 4").wait(1);
    assert!(!desktop.screen().contains(BANNER));
    desktop.press("1").wait(2).line_with("! DP-1 dropped 3 frames behind decoder (12).");
}

#[test]
fn stalls_explains_what_the_overview_showed_long_before() {
    let mut desktop = LiveDesktop::stuttering().wait(14).press("3");
    let worst = desktop.line_with("▶");
    let cells: Vec<&str> = worst.split_whitespace().collect();
    assert_eq!(
        cells[..8],
        ["▶", "00:00:14.000Z", "120", "ms", "5", "blender", "(11)", "contention"]
    );
    desktop.line_with("  00:00:06.000Z  80.0 ms      3  decoder (12)");
}

#[test]
fn enter_fits_the_selected_episodes_worst_hitch_and_esc_returns() {
    let mut desktop = LiveDesktop::stuttering().press("3 j Enter");
    assert_eq!(desktop.app.timeline.span(&desktop.app.data), 5_920 * MS..6_160 * MS);
    desktop.line_with("Frame on DP-1 at 00:00:06.080");
    desktop.line_with("cause contention  culprit decoder (12)");

    let mut desktop = desktop.press("Esc");
    assert!(desktop.line_with("▶").contains("decoder"));
}

#[test]
fn a_click_selects_an_episode_and_a_second_one_opens_it() {
    let mut desktop = LiveDesktop::stuttering().press("3");
    for view in [View::Stalls, View::Timeline] {
        click(&mut desktop.app, "00:00:06.000");
        assert_eq!(desktop.app.view, view);
    }
    desktop.line_with("DP-1 dropped 3 frames behind decoder (12).");
}

#[test]
fn the_cursor_stays_with_its_episode_when_a_worse_one_comes() {
    let mut desktop = LiveDesktop::new(&[
        Burst { owner: DECODER, after_ms: 2_000, length_ms: 60 },
        Burst { owner: BLENDER, after_ms: 4_000, length_ms: 100 },
        Burst { owner: BLENDER, after_ms: 6_000, length_ms: 200 },
    ]);
    desktop = desktop.wait(5).press("3 j").wait(3);
    desktop.line_with("Episode 3 of 3");
    assert!(desktop.line_with("▶").contains("decoder"));
}

#[test]
fn an_open_episode_stays_on_the_timeline_after_the_feed_has_dropped_it() {
    let mut desktop = LiveDesktop::stuttering().press("3 Enter").wait(40);
    desktop.line_with("▏blender");
    let mut desktop = desktop.press("End").wait(1);
    assert!(!desktop.screen().contains("blender"));
}

#[test]
fn the_evidence_is_one_key_away() {
    let mut desktop = LiveDesktop::stuttering().press("3 e End");
    desktop.line_with("Worst stalls");
    desktop.line_with("Of the last 20.0 s.");
    desktop.press("e").line_with("Episode 1 of 2");
}

#[test]
fn f9_signals_the_selected_episodes_culprit() {
    for (keys, pid) in [("3", 11), ("3 j", 12), ("3 j Enter", 12)] {
        let desktop = LiveDesktop::stuttering().press(keys).press("F9 Enter j Enter");
        assert_eq!(desktop.controls, [Control::Signal(id(pid), Signal::TERM)], "{keys}");
    }
}

#[test]
fn the_signal_is_for_the_process_that_had_the_pid_during_the_episode() {
    let mut desktop = LiveDesktop::stuttering();
    desktop.reuse_blenders_pid();
    let desktop = desktop.wait(3).press("3 F9 Enter j Enter");
    assert_eq!(desktop.controls, [Control::Signal(id(11), Signal::TERM)]);
}

#[test]
fn f9_says_that_a_culprit_has_ended() {
    let mut desktop = LiveDesktop::stuttering();
    desktop.future[0].processes[BLENDER as usize].exited = true;
    let desktop = desktop.wait(1).press("3 F9");
    assert_eq!(desktop.app.message.as_deref(), Some("the culprit has ended"));
    assert!(desktop.app.menu.is_none());
}

#[test]
fn f9_says_that_an_episode_has_no_culprit() {
    let mut desktop = LiveDesktop::stuttering().press("3 Enter");
    desktop.app.timeline.episode.as_mut().unwrap().culprit = None;
    let desktop = desktop.press("F9");
    assert_eq!(desktop.app.message.as_deref(), Some("this episode has no known culprit"));
    assert!(desktop.app.menu.is_none());
}

#[test]
fn no_culprit_is_offered_a_signal_when_readonly() {
    let mut desktop = LiveDesktop::stuttering();
    desktop.app.settings.readonly = true;
    let mut desktop = desktop.press("3 F9");
    assert!(desktop.app.menu.is_none());
    assert!(!desktop.screen().contains("F9"));
}

#[test]
fn enter_before_tracing_has_begun_gives_a_timeline_that_fills() {
    let burst = Burst { owner: BLENDER, after_ms: 1_200, length_ms: 100 };
    let mut desktop = LiveDesktop::new(&[burst]);
    for sample in &mut desktop.future[..3] {
        sample.coverage.jobs = false;
    }
    let mut desktop = desktop.wait(3).press("4 Esc 3");
    desktop.line_with("Watching the jobs...");
    let mut desktop = desktop.press("Enter").wait(2);
    assert!(desktop.line_with("0 gfx").contains('█'), "{}", desktop.screen());
}
