//! Follows frames through made-up messages, in the cases that the test GPU cannot make.

use bytemuck::Zeroable;

use super::*;
use crate::sample::{Flip, Pacing};
use crate::source::ebpf::maps::MapContents;
use crate::source::ebpf::roster::Roster;

const FIRST: ScreenKey = ScreenKey { card: 1, crtc: 0 };
const SECOND: ScreenKey = ScreenKey { card: 1, crtc: 1 };
/// CTA-861's mode for 1920 by 1080 at 60 Hz.
const FULL_HD: Mode =
    Mode { clock_khz: 148_500, total_width: 2_200, total_height: 1_125, flags: 0 };

fn fence(seqno: u64) -> FenceId {
    FenceId { context: 5, seqno }
}

fn with_screens(screens: &[ScreenKey]) -> Frames {
    let mut frames = Frames::default();
    for &screen in screens {
        frames.add_screen(0, &ScreenSeen { screen, mode: FULL_HD, ..ScreenSeen::zeroed() });
    }
    frames
}

/// The commit with this number leaves the state with that address, and has an event there too.
fn numbered(screen: ScreenKey, number: u64) -> ScreenCommitted {
    ScreenCommitted {
        screen,
        event: number,
        old_state: number - 1,
        new_state: number,
        is_on: 1,
        ..ScreenCommitted::zeroed()
    }
}

fn commit(frames: &mut Frames, time_ns: u64, committed: ScreenCommitted) {
    frames.add_commit(time_ns, &committed);
    let plane = PlaneCommitted { screen: committed.screen, is_cursor: 0, has_new_buffer: 1 };
    frames.add_plane(time_ns, &plane);
}

fn flip(frames: &mut Frames, vblank_ns: u64, screen: ScreenKey, event: u64) {
    frames.add_flip(&FlipSeen { screen, event, reported_ns: vblank_ns + 1, vblank_ns, vblank: 7 });
}

fn tick(frames: &mut Frames, end_ns: u64) -> Timeline {
    let contents = MapContents::default();
    let roster = Roster::new(&contents, true);
    let mut timeline = Timeline::default();
    frames.end_interval(end_ns, &mut Places::new(&contents, &roster), &mut timeline);
    timeline
}

fn commits_and_flips(timeline: &Timeline) -> Vec<(u64, Option<u64>)> {
    timeline.flips.iter().map(|flip| (flip.committed_ns, flip.shown_ns)).collect()
}

#[test]
fn a_frame_behind_a_hang_is_listed_until_it_is_shown() {
    let mut frames = with_screens(&[FIRST]);
    commit(&mut frames, 10, numbered(FIRST, 1));
    for (seqno, signalled_ns) in [(1, 3), (2, 8), (3, 0), (4, 5)] {
        frames.add_fence(10, &PlaneFence { screen: FIRST, fence: fence(seqno), signalled_ns });
    }
    let waiting = Flip { committed_ns: 10, fences: vec![fence(3), fence(2)], ..Flip::default() };
    assert_eq!(tick(&mut frames, 100).flips, std::slice::from_ref(&waiting));
    assert_eq!(tick(&mut frames, 200).flips, std::slice::from_ref(&waiting));

    frames.add_signal(210, fence(3));
    flip(&mut frames, 220, FIRST, 1);
    let shown = Flip { ready_ns: Some(210), shown_ns: Some(220), vblank: 7, ..waiting };
    assert_eq!(tick(&mut frames, 300).flips, [shown]);
    assert_eq!(tick(&mut frames, 400).flips, []);
    assert_eq!(frames.take_lost(0), 0);
}

#[test]
fn one_commit_to_two_screens_gives_each_its_flip_and_its_fences() {
    let mut frames = with_screens(&[FIRST, SECOND]);
    commit(&mut frames, 10, numbered(FIRST, 1));
    commit(&mut frames, 10, numbered(SECOND, 50));
    frames.add_fence(10, &PlaneFence { screen: SECOND, fence: fence(1), signalled_ns: 4 });
    flip(&mut frames, 30, FIRST, 1);
    flip(&mut frames, 20, SECOND, 50);
    let flips = tick(&mut frames, 100).flips;
    assert_eq!(flips.iter().map(|flip| flip.screen).collect::<Vec<_>>(), [1, 0]);
    assert_eq!(flips[0].fences, [fence(1)]);
    assert_eq!(flips[1].fences, []);
    assert!(flips.iter().all(|flip| flip.ready_ns == Some(10)));
}

#[test]
fn a_move_of_the_pointer_is_no_frame() {
    let is_frame = |planes: &[(u32, u32)]| {
        let mut frames = with_screens(&[FIRST]);
        frames.add_commit(10, &numbered(FIRST, 1));
        for &(is_cursor, has_new_buffer) in planes {
            frames.add_plane(10, &PlaneCommitted { screen: FIRST, is_cursor, has_new_buffer });
        }
        flip(&mut frames, 20, FIRST, 1);
        assert_eq!(frames.take_lost(0), 0);
        !tick(&mut frames, 100).flips.is_empty()
    };
    assert!(!is_frame(&[(1, 1)]), "only the pointer");
    assert!(!is_frame(&[(0, 0), (1, 0)]), "the pointer over the old picture");
    assert!(is_frame(&[(0, 1), (1, 0)]), "the pointer over a new picture");
    assert!(is_frame(&[(0, 0)]), "a picture that is drawn in place");
}

#[test]
fn a_missed_flip_is_lost_even_if_its_events_address_is_used_again() {
    for second_event in [1, 2] {
        let mut frames = with_screens(&[FIRST]);
        commit(&mut frames, 10, numbered(FIRST, 1));
        commit(&mut frames, 30, ScreenCommitted { event: second_event, ..numbered(FIRST, 2) });
        flip(&mut frames, 40, FIRST, second_event);
        assert_eq!(commits_and_flips(&tick(&mut frames, 100)), [(30, Some(40))]);
        assert_eq!(frames.take_lost(0), 1);
    }
}

#[test]
fn a_flip_whose_time_lies_after_the_next_commit_stays_with_its_own() {
    let mut frames = with_screens(&[FIRST]);
    commit(&mut frames, 10, numbered(FIRST, 1));
    commit(&mut frames, 22, ScreenCommitted { event: 1, ..numbered(FIRST, 2) });
    frames.add_flip(&FlipSeen {
        screen: FIRST,
        event: 1,
        reported_ns: 20,
        vblank_ns: 25,
        vblank: 0,
    });
    assert_eq!(commits_and_flips(&tick(&mut frames, 100)), [(10, Some(25)), (22, None)]);
    assert_eq!(frames.take_lost(0), 0);
}

#[test]
fn commits_that_are_never_shown_do_not_pile_up() {
    let mut frames = with_screens(&[FIRST]);
    for number in 1..=100 {
        commit(&mut frames, number, numbered(FIRST, number));
    }
    let listed = tick(&mut frames, 200).flips.len() as u64;
    assert!(listed < 5);
    assert_eq!(frames.take_lost(0), 100 - listed);
}

#[test]
fn a_missed_commit_is_lost_once_whether_or_not_the_kernel_counts_it() {
    for skipped in [0, 1] {
        let mut frames = with_screens(&[FIRST]);
        commit(&mut frames, 10, numbered(FIRST, 1));
        flip(&mut frames, 20, FIRST, 1);
        let at_once = frames.take_lost(skipped);
        commit(&mut frames, 50, numbered(FIRST, 3));
        assert_eq!(at_once + frames.take_lost(skipped), 1);
    }
}

#[test]
fn a_commit_that_is_interrupted_and_made_again_is_one_frame() {
    let mut frames = with_screens(&[FIRST]);
    commit(&mut frames, 10, numbered(FIRST, 1));
    commit(&mut frames, 12, numbered(FIRST, 1));
    flip(&mut frames, 20, FIRST, 1);
    assert_eq!(commits_and_flips(&tick(&mut frames, 100)), [(12, Some(20))]);
    assert_eq!(frames.take_lost(0), 0);
}

#[test]
fn a_frame_that_waits_for_no_vblank_is_shown_when_it_is_reported() {
    let tearing = ScreenCommitted { is_tearing: 1, is_variable: 1, ..numbered(FIRST, 1) };
    let modeset = ScreenCommitted { is_modeset: 1, ..numbered(FIRST, 1) };
    let without_vblanks = numbered(FIRST, 1);
    for (committed, vblank_ns, pacing) in [
        (tearing, 15, Pacing::Tearing),
        (modeset, 5, Pacing::Modeset),
        (without_vblanks, 0, Pacing::Fixed),
    ] {
        let mut frames = with_screens(&[FIRST]);
        commit(&mut frames, 10, committed);
        frames.add_flip(&FlipSeen {
            screen: FIRST,
            event: 1,
            reported_ns: 30,
            vblank_ns,
            vblank: 0,
        });
        let flips = tick(&mut frames, 100).flips;
        assert_eq!(flips[0].shown_ns, Some(30));
        assert_eq!(flips[0].pacing, pacing);
    }
}

#[test]
fn a_screen_is_listed_until_it_goes_dark_or_is_no_longer_described() {
    const SECOND_NS: u64 = 1_000_000_000;
    let mut frames = with_screens(&[FIRST, SECOND]);
    assert_eq!(tick(&mut frames, SECOND_NS).screens.len(), 2);
    frames.add_commit(SECOND_NS, &ScreenCommitted { is_on: 0, ..numbered(FIRST, 1) });
    assert_eq!(tick(&mut frames, 2 * SECOND_NS).screens[0].crtc, 1);
    tick(&mut frames, 3 * SECOND_NS);
    assert_eq!(tick(&mut frames, 4 * SECOND_NS).screens, []);
}

#[test]
fn a_period_is_that_of_one_field() {
    assert_eq!(period_ns(&FULL_HD), Some(16_666_666));
    let interlaced = Mode { clock_khz: 74_250, flags: DRM_MODE_FLAG_INTERLACE, ..FULL_HD };
    assert_eq!(period_ns(&interlaced), Some(16_666_666));
    assert_eq!(period_ns(&Mode::zeroed()), None);
}
