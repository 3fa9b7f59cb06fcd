//! What `otop why` says of made-up desktops, in the situations that no scene in the VM has.

use otop::sample::Pacing;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::desktop::{
    COMPOSITOR, COMPUTE, Desktop, GAME, GFX, GFX_HIGH, HOG, LEAD_NS, MS, PERIOD_NS, REFRESHES,
    vblank_ns,
};
use super::read;
use crate::tree::assert_has;

fn why(desktop: &Desktop) -> Value {
    serde_json::from_str(&read(desktop, "why --format json").0).unwrap()
}

#[track_caller]
fn assert_only_episode(answer: &Value, fields: Value, words: &str) {
    assert_eq!(answer["episodes"].as_array().unwrap().len(), 1, "{}", answer["episodes"]);
    assert_has(&answer["episodes"][0], fields);
    assert!(answer["verdict"].as_str().unwrap().contains(words), "{}", answer["verdict"]);
}

/// `upset` gets the desktop just before the frame for vblank 90, and must draw that frame.
fn upset_until(resumed: u64, upset: impl FnOnce(&mut Desktop)) -> Desktop {
    let mut desktop = Desktop::drawing_for(0..90);
    upset(&mut desktop);
    for vblank in resumed..REFRESHES {
        desktop.composite(vblank);
    }
    desktop
}

#[test]
fn an_eviction_names_who_needed_the_room_and_whose_buffer_it_was() {
    let answer = why(&upset_until(94, |desktop| {
        desktop.evict(vblank_ns(90) - LEAD_NS - MS, 55 * MS);
        desktop.composite(90);
    }));
    let fields = json!({"cause": "eviction", "dropped_frames": 3});
    assert_only_episode(&answer, fields, "evicted to make room for hog (30)");
    assert_eq!(answer["episodes"][0]["evicted"]["name"], "game");
}

#[test]
fn a_job_that_is_slow_beside_another_ring_is_put_down_to_sharing() {
    let answer = why(&upset_until(93, |desktop| {
        let begin_ns = vblank_ns(90) - LEAD_NS;
        desktop.run_on(COMPUTE, HOG, begin_ns - MS, 40 * MS);
        let fence = desktop.run(COMPOSITOR, begin_ns, 30 * MS);
        desktop.commit(fence, begin_ns);
    }));
    let fields = json!({"cause": "sharing", "dropped_frames": 2});
    assert_only_episode(&answer, fields, "while hog (30) shared the shaders");
}

/// The frame for vblank 90 is ready in time, and is shown this many refreshes late.
fn with_slow_display(refreshes: u64) -> Desktop {
    upset_until(91 + refreshes, |desktop| {
        desktop.composite(90);
        desktop.flips[90].shown_ns = Some(vblank_ns(90 + refreshes));
    })
}

#[test]
fn drops_without_a_known_cause_blame_no_one_and_need_three_to_be_an_episode() {
    let fields = json!({"cause": "unknown", "culprit": null, "dropped_frames": 3});
    assert_only_episode(&why(&with_slow_display(3)), fields, "for a reason that otop cannot see");

    let slight = why(&with_slow_display(2));
    assert_has(&slight, json!({"status": "ok", "episodes": []}));
    assert_eq!(slight["screens"][0]["dropped_frames"], 2);
    assert!(!slight["verdict"].as_str().unwrap().contains("dropped none"));
}

#[test]
fn a_frame_that_is_still_stuck_at_the_end_is_a_stutter() {
    let mut desktop = Desktop::drawing_for(0..150);
    desktop.run(HOG, vblank_ns(150) - LEAD_NS - MS, 1_500 * MS);
    desktop.composite(150);
    let fields = json!({"cause": "contention", "dropped_frames": 29});
    assert_only_episode(&why(&desktop), fields, "behind hog (30)");
}

#[test]
fn with_variable_refresh_a_freeze_is_a_stutter_that_drops_nothing() {
    let mut desktop = Desktop::with_stutter();
    for flip in &mut desktop.flips {
        flip.pacing = Pacing::Variable;
    }
    let fields = json!({"cause": "contention", "dropped_frames": 0});
    assert_only_episode(&why(&desktop), fields, "stood still");
}

/// NVIDIA's driver shows no jobs, so a frame has only the time at which its fence was signalled.
#[test]
fn a_late_frame_whose_jobs_are_hidden_has_no_culprit() {
    let mut desktop = Desktop::with_stutter();
    desktop.jobs.clear();
    let fields = json!({"cause": "dependency", "culprit": null, "dropped_frames": 3});
    assert_only_episode(&why(&desktop), fields, "waiting for work that otop cannot see");
}

/// A process without a window, which never holds up the compositor.
#[derive(Debug)]
struct Neighbour {
    ring: u32,
    job_ns: u64,
    /// The time from one of its submissions to the next. With 0, its jobs queue up.
    step_ns: u64,
    is_computing: bool,
}

fn any_neighbour() -> impl Strategy<Value = Neighbour> {
    let ring = prop_oneof![Just(GFX), Just(COMPUTE)];
    let between_ms = prop_oneof![Just(None), Just(Some(0)), (1..30u64).prop_map(Some)];
    (ring, 1..30u64, between_ms, any::<bool>()).prop_map(
        |(ring, job_ms, between_ms, is_computing)| {
            let step_ns = between_ms.map_or(0, |between_ms| (job_ms + between_ms) * MS + MS / 20);
            Neighbour { ring, job_ns: job_ms * MS, step_ns, is_computing }
        },
    )
}

/// The vblanks for which a person's scrolling or typing asks for a frame: runs of them, with rests.
fn any_activity() -> impl Strategy<Value = Vec<u64>> {
    prop::collection::vec((1..30u64, 1..12u64), 30).prop_map(|runs| {
        let mut vblanks = Vec::new();
        let mut next = 0;
        for (frames, rest) in runs {
            vblanks.extend(next..next + frames);
            next += frames + rest;
        }
        vblanks.retain(|&vblank| vblank < REFRESHES);
        vblanks
    })
}

fn desktop_beside(neighbour: &Neighbour, activity: &[u64], has_client: bool) -> Desktop {
    let mut desktop = Desktop::at_rest();
    for &vblank in activity {
        let begin_ns = vblank_ns(vblank) - LEAD_NS;
        if has_client {
            desktop.run_on(GFX_HIGH, GAME, begin_ns - 4 * MS, MS);
        }
        let fence = desktop.run_on(GFX_HIGH, COMPOSITOR, begin_ns, MS / 2);
        desktop.commit(fence, begin_ns + MS / 10);
    }

    let cycle_ns = neighbour.step_ns.max(neighbour.job_ns);
    let lead_ns = if neighbour.step_ns == 0 { neighbour.job_ns / 2 } else { 0 };
    for number in 0..REFRESHES * PERIOD_NS / cycle_ns {
        let queued_ns = vblank_ns(0) + number * cycle_ns - lead_ns * number.min(1);
        desktop.run_on(neighbour.ring, HOG, queued_ns, neighbour.job_ns);
    }
    if neighbour.is_computing {
        desktop.computing = Some(HOG);
    } else {
        desktop.waiting = Some(HOG);
    }
    desktop
}

/// The vblanks of a screen that shows a steady number of frames a second.
fn steady_rate(fps: u64) -> Vec<u64> {
    (0..REFRESHES * fps / 60).map(|frame| frame * 60 / fps).collect()
}

#[test]
fn a_capped_game_is_not_blamed_on_a_neighbour_that_waits_for_jobs_at_about_its_rate() {
    for fps in [24, 30, 40, 45, 50] {
        for percent in [93, 97, 103] {
            let job_ns = 10 * MS * percent / fps;
            let neighbour =
                Neighbour { ring: GFX, job_ns, step_ns: job_ns + MS / 20, is_computing: false };
            let answer = why(&desktop_beside(&neighbour, &steady_rate(fps), true));
            assert_eq!(answer["episodes"], json!([]), "{fps} fps beside {neighbour:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), cases: 200, ..Default::default() })]

    #[test]
    fn a_screen_that_rests_now_and_then_is_not_blamed_on_a_busy_neighbour(
        neighbour in any_neighbour(),
        activity in any_activity(),
        has_client in any::<bool>(),
    ) {
        let answer = why(&desktop_beside(&neighbour, &activity, has_client));
        prop_assert_eq!(&answer["screens"][0]["dropped_frames"], 0, "{}", answer["verdict"]);
        prop_assert_eq!(&answer["episodes"], &json!([]));
    }
}
