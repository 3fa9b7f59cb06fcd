//! A made-up desktop with a screen, watched through the live feed.
//!
//! The screen refreshes every 20 ms. In the middle of each refresh the compositor queues a job of
//! 1 ms and commits its frame, unless the frame before is still on its way. A burst is one long job
//! of another process, which starts 5 ms after a vblank. A burst of 60 ms therefore lets the
//! compositor's job end 66 ms after that vblank, and the frame is shown after 80 ms instead of 20.

use std::ops::Range;

use super::fixtures::{line_with, press, screen};
use crate::model::tests::{CARD, MS, id};
use crate::model::why::tests::blocks;
use crate::model::{Filter, Slice};
use crate::sample::{FenceId, Flip, Job, Outcome, Sample, Screen, Submitter};
use crate::tui::feed::LiveFeed;
use crate::tui::{App, Control};

const PERIOD_MS: u64 = 20;
const LENGTH_MS: u64 = 80_000;

/// These are indexes into the owners, whose pids are 10 higher.
const COMPOSITOR: u32 = 0;
pub const BLENDER: u32 = 1;
pub const DECODER: u32 = 2;

pub struct Burst {
    pub owner: u32,
    /// The vblank after which it starts.
    pub after_ms: u64,
    pub length_ms: u64,
}

pub struct LiveDesktop {
    pub app: App,
    feed: LiveFeed,
    /// The samples that are still to come, the next one first.
    pub future: Vec<Sample>,
    /// What the app has asked for, other than its needs.
    pub controls: Vec<Control>,
}

impl LiveDesktop {
    pub fn new(bursts: &[Burst]) -> Self {
        let feed = LiveFeed::new(Filter::default());
        let mut desktop =
            Self { app: App::default(), feed, future: samples(bursts), controls: Vec::new() };
        desktop.feed.add(Sample::default());
        desktop
    }

    /// After 20 s, the decoder has dropped 3 frames at 6 s, and blender has dropped 5 at 14 s.
    pub fn stuttering() -> Self {
        Self::new(&[
            Burst { owner: DECODER, after_ms: 6_000, length_ms: 60 },
            Burst { owner: BLENDER, after_ms: 14_000, length_ms: 100 },
        ])
        .wait(20)
    }

    pub fn wait(mut self, seconds: usize) -> Self {
        for sample in self.future.drain(..seconds) {
            let snapshot = self.feed.add(sample);
            self.app.update(self.feed.update_with(vec![snapshot]));
        }
        self
    }

    /// Presses keys, and lets the feed answer each.
    pub fn press(mut self, words: &str) -> Self {
        for word in words.split_whitespace() {
            self.app = press(self.app, word);
            for control in self.app.take_controls() {
                match control {
                    Control::Need(needs) => {
                        self.feed.needs = needs;
                        self.app.update(self.feed.update_with(Vec::new()));
                    }
                    other => self.controls.push(other),
                }
            }
        }
        self
    }

    pub fn screen(&mut self) -> String {
        screen(&mut self.app)
    }

    /// The first line of the screen that has a text, without the quotes around it.
    #[track_caller]
    pub fn line_with(&mut self, text: &str) -> String {
        line_with(&self.screen(), text)
    }

    /// From the next sample on, blender's pid belongs to a new process of the same name.
    pub fn reuse_blenders_pid(&mut self) {
        let mut newer = id(10 + BLENDER);
        newer.start += 1;
        for sample in &mut self.future {
            sample.processes[BLENDER as usize].id = newer;
            sample.timeline.owners[BLENDER as usize].submitter =
                Submitter::Process { id: newer, marked: true };
        }
    }
}

/// A sample for each second.
pub fn samples(bursts: &[Burst]) -> Vec<Sample> {
    let (jobs, flips) = simulate(bursts);
    let mut samples = blocks(&jobs, 1_000);
    for sample in &mut samples {
        sample.coverage.jobs = true;
        sample.coverage.frames = true;
        sample.timeline.rings.truncate(1);
        sample.timeline.screens.push(Screen {
            device: CARD.into(),
            crtc: 0,
            name: Some("DP-1".into()),
            period_ns: Some(PERIOD_MS * MS),
        });
        let span = sample.span();
        sample.timeline.flips = flips.iter().filter_map(|flip| as_seen_in(flip, &span)).collect();

        // A live sample has the totals of its jobs too.
        let mut slice = Slice::new(span);
        slice.add(sample);
        sample.rings = slice.finish().rings;
    }
    samples
}

fn simulate(bursts: &[Burst]) -> (Vec<Job>, Vec<Flip>) {
    let mut jobs = Vec::new();
    let mut flips = Vec::new();
    let mut vblank_ms = 0;
    while vblank_ms < LENGTH_MS {
        let committed_ms = vblank_ms + PERIOD_MS / 2;
        let mut started_ms = committed_ms;
        if let Some(burst) = bursts.iter().find(|burst| burst.after_ms == vblank_ms) {
            let queued_ms = vblank_ms + 5;
            started_ms = started_ms.max(queued_ms + burst.length_ms);
            jobs.push(job(burst.owner, queued_ms, queued_ms..queued_ms + burst.length_ms));
        }
        let done_ms = started_ms + 1;
        let drawing = job(COMPOSITOR, committed_ms, started_ms..done_ms);
        vblank_ms = done_ms.next_multiple_of(PERIOD_MS);
        flips.push(Flip {
            owner: COMPOSITOR,
            committed_ns: committed_ms * MS,
            fences: vec![drawing.id],
            ready_ns: Some(done_ms * MS),
            shown_ns: Some(vblank_ms * MS),
            vblank: (vblank_ms / PERIOD_MS) as u32,
            ..Flip::default()
        });
        jobs.push(drawing);
    }
    (jobs, flips)
}

pub fn job(owner: u32, queued_ms: u64, run_ms: Range<u64>) -> Job {
    Job {
        owner,
        id: FenceId { context: 2 + 2 * u64::from(owner), seqno: queued_ms },
        outcome: Outcome::Done,
        queued_ns: Some(queued_ms * MS),
        ready_ns: Some(queued_ms * MS),
        run_ns: Some(queued_ms * MS),
        started_ns: Some(run_ms.start * MS),
        done_ns: Some(run_ms.end * MS),
        ..Job::default()
    }
}

/// Returns `None` unless the flip was on its way at some time in the span.
fn as_seen_in(flip: &Flip, span: &Range<u64>) -> Option<Flip> {
    if flip.committed_ns > span.end || flip.shown_ns? <= span.start {
        return None;
    }
    let if_past = |time_ns: Option<u64>| time_ns.filter(|&ns| ns <= span.end);
    Some(Flip {
        ready_ns: if_past(flip.ready_ns),
        shown_ns: if_past(flip.shown_ns),
        ..flip.clone()
    })
}
