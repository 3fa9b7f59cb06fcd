//! Following each screen from flip to flip.

use foldhash::HashMap;

use super::habits::Habits;
use super::lateness::{Case, refreshes_in};
use super::{Actor, Frame};
use crate::model::path::{Gap, History};
use crate::model::timeline::ResolvedTimeline;
use crate::sample::{Flip, Pacing, ProcessId, Screen};

/// A client may have been prompted by any of this many earlier frames.
const PROMPTING_FRAMES: usize = 3;
/// At the end of a watch, a frame counts as stuck once it has been on its way for this long.
const STUCK_AFTER_NS: u64 = 100_000_000;

/// Turns flips into frames.
#[derive(Clone, Default)]
pub struct ScreenWatch {
    /// Where the latest timeline ended.
    end_ns: u64,
    screens: HashMap<Screen, ScreenState>,
}

#[derive(Clone, Default)]
struct ScreenState {
    /// The last few frames, the latest last.
    recent: Vec<Milestones>,
    committer: Option<Actor>,
    habits: Habits,
    /// The oldest frame that was on its way at the end of the latest timeline.
    on_its_way: Option<Flip>,
}

/// The times of one frame.
#[derive(Clone, Copy)]
struct Milestones {
    /// When the committer began to put it together.
    start_ns: u64,
    /// When its last job ended, or else when it was committed.
    drawn_ns: u64,
    committed_ns: u64,
    shown_ns: u64,
}

impl ScreenWatch {
    /// Returns the frames that were shown in a timeline, which `history` must have been given.
    pub fn add(&mut self, timeline: &ResolvedTimeline, history: &History) -> Vec<Frame> {
        let sample = timeline.sample();
        if timeline.span().start != self.end_ns || !timeline.has_frames() {
            self.screens.clear();
        }
        self.end_ns = timeline.span().end;
        self.screens.retain(|screen, _| timeline.screens().contains(screen));
        for state in self.screens.values_mut() {
            state.on_its_way = None;
        }

        let mut frames = Vec::new();
        for resolved in timeline.flips() {
            let flip = resolved.flip;
            let Some(shown_ns) = flip.shown_ns else {
                if let Some(state) = self.screens.get_mut(resolved.screen) {
                    state.on_its_way.get_or_insert_with(|| flip.clone());
                }
                continue;
            };
            let committer = Actor::of(resolved.committer);
            let mut frame = self.add_frame(resolved.screen, committer, flip, shown_ns, history);
            // A flip or a job that was lost would look like a late frame.
            if sample.lost_events > 0 && is_after_a_gap(&frame) {
                frame.frame_time_ns = None;
                frame.dropped = None;
                frame.delay = None;
                frame.ends_pause = false;
            }
            frames.push(frame);
        }
        if sample.lost_events > 0 {
            self.screens.clear();
        }
        frames
    }

    /// The frames that have long been on their way at the end of the history, as in a hang. Each is
    /// judged as if it were shown now.
    pub fn stuck_frames(mut self, history: &History) -> Vec<Frame> {
        let now_ns = history.end_ns();
        let mut screens: Vec<Screen> = self.screens.keys().cloned().collect();
        screens.sort_by_key(|screen| (screen.device.clone(), screen.crtc));
        let mut frames = Vec::new();
        for screen in screens {
            let state = &self.screens[&screen];
            let committer = state.committer.clone();
            let Some(mut flip) = state.stuck_flip(history) else { continue };
            flip.ready_ns.get_or_insert(now_ns);
            frames.push(self.add_frame(&screen, committer, &flip, now_ns, history));
        }
        frames
    }

    fn add_frame(
        &mut self,
        screen: &Screen,
        committer: Option<Actor>,
        flip: &Flip,
        shown_ns: u64,
        history: &History,
    ) -> Frame {
        let others = self.screens.iter().filter(|(other, _)| *other != screen);
        let elsewhere_ns =
            others.filter_map(|(_, state)| Some(state.recent.last()?.shown_ns)).max();
        let state = self.screens.entry(screen.clone()).or_default();
        if flip.pacing == Pacing::Modeset || state.committer_process() != process_of(&committer) {
            *state = ScreenState::default();
        }
        state.committer = committer.clone();

        let previous = state.recent.last().copied();
        let drawer = history.drawing_job(flip).and_then(|job| job.process);
        let mut frame = Frame {
            screen: screen.clone(),
            committer,
            drawer: drawer.map(|process| Actor { process, name: history.name(process) }),
            committed_ns: flip.committed_ns,
            ready_ns: flip.ready_ns,
            shown_ns,
            pacing: flip.pacing,
            frame_time_ns: previous.map(|previous| shown_ns.saturating_sub(previous.shown_ns)),
            dropped: None,
            delay: None,
            ends_pause: false,
        };
        let milestones = state.milestones_of(flip, shown_ns, history);
        if let Some(previous) = previous {
            let is_shared = elsewhere_ns.is_some_and(|time_ns| time_ns > previous.shown_ns);
            state.judge(&mut frame, flip, &milestones, is_shared, history);
        }
        if state.recent.len() == PROMPTING_FRAMES {
            state.recent.remove(0);
        }
        state.recent.push(milestones);
        frame
    }
}

impl ScreenState {
    fn committer_process(&self) -> Option<ProcessId> {
        process_of(&self.committer)
    }

    fn milestones_of(&self, flip: &Flip, shown_ns: u64, history: &History) -> Milestones {
        let committed_ns = flip.committed_ns;
        let since_ns = self.recent.last().map_or(0, |previous| previous.start_ns);
        let committer = self.committer_process();
        let job = committer.and_then(|committer| history.last_job_of(flip, committer, since_ns));
        // Under direct scanout the committer has no job of its own, and only commits.
        let start_ns = match job {
            Some(job) if job.process == committer && job.queued_ns > since_ns => job.queued_ns,
            _ => committed_ns,
        };
        let drawn_ns = job.map_or(committed_ns, |job| job.end_ns);
        Milestones { start_ns, drawn_ns, committed_ns, shown_ns }
    }

    /// Fills in whether and why a frame was late.
    fn judge(
        &mut self,
        frame: &mut Frame,
        flip: &Flip,
        milestones: &Milestones,
        is_shared: bool,
        history: &History,
    ) {
        let Some(previous) = self.recent.last() else { return };
        let Some(committer) = self.committer_process() else { return };
        let Some(period_ns) = frame.screen.period_ns.filter(|&period_ns| period_ns > 0) else {
            return;
        };
        let refreshes = refreshes_in(frame.shown_ns.saturating_sub(previous.shown_ns), period_ns);
        let since_previous = previous.start_ns..milestones.start_ns;
        self.habits.look_for_pacer(refreshes, committer, &since_previous, history);
        let pacers = self.habits.pacers.certain();
        let followed = self.habits.followed(history);
        let gap = Gap {
            committer,
            previous_start_ns: previous.start_ns,
            previous_drawn_ns: previous.drawn_ns,
            previous_shown_ns: previous.shown_ns,
            period_ns,
            followed: &followed,
            pacers: &pacers,
            is_shared,
        };
        let mut prompts_ns = Vec::new();
        for earlier in &self.recent {
            prompts_ns.extend([earlier.start_ns, earlier.committed_ns, earlier.shown_ns]);
        }
        let shown_ns = frame.shown_ns;
        let case = Case { history, flip, shown_ns, gap: &gap, prompts_ns: &prompts_ns };
        let judgement = case.judge(&mut self.habits);
        frame.dropped = judgement.dropped;
        frame.delay = judgement.delay;
        frame.ends_pause = judgement.ends_pause;

        let drawing = milestones.start_ns..milestones.drawn_ns.max(milestones.start_ns);
        self.habits.add_steps(&history.clients_in_step(&gap, &drawing));
    }

    /// The frame that was committed long ago, or else one for the committer's oldest job in flight.
    /// Some compositors commit only once that job is done.
    fn stuck_flip(&self, history: &History) -> Option<Flip> {
        let is_old = |time_ns: u64| history.end_ns().saturating_sub(time_ns) >= STUCK_AFTER_NS;
        if let Some(flip) = &self.on_its_way {
            return is_old(flip.committed_ns).then(|| flip.clone());
        }
        let committer = self.committer_process()?;
        let own = history.jobs_in_flight().filter(|job| job.process == Some(committer));
        let job = own.min_by_key(|job| job.queued_ns)?;
        // With several screens the job may be another screen's, unless this one was busy too.
        let was_busy = job.queued_ns.saturating_sub(self.recent.last()?.shown_ns) < STUCK_AFTER_NS;
        let flip = Flip { committed_ns: job.queued_ns, fences: vec![job.id], ..Flip::default() };
        (was_busy && is_old(job.queued_ns)).then_some(flip)
    }
}

fn process_of(actor: &Option<Actor>) -> Option<ProcessId> {
    actor.as_ref().map(|actor| actor.process)
}

/// Whether a vblank may have passed between a frame and the one before.
fn is_after_a_gap(frame: &Frame) -> bool {
    match (frame.frame_time_ns, frame.screen.period_ns) {
        (Some(frame_time_ns), Some(period_ns)) => frame_time_ns > period_ns / 2 * 3,
        _ => true,
    }
}
