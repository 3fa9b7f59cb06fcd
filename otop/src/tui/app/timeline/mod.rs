//! The state of the timeline view: which span of time it shows, and what is selected.
//!
//! At first the view follows, which means that its right edge is always the newest snapshot.
//! Panning, selecting or opening an episode fixes the span, until the user asks to follow again.

mod lanes;
mod selection;

use std::ops::Range;
use std::sync::Arc;

pub use lanes::{Lane, TimelineData};
pub use selection::{Dependency, Direction, SelectedJob, Selection, frame_span};

use super::data::FeedData;
use super::episodes::hitch;
use crate::model::why::{BlamedEpisode, SingleWait};
use crate::tui::feed::TimelinePiece;

const SHORTEST_SPAN_NS: u64 = 50_000;
const STARTING_SPAN_NS: u64 = 500_000_000;
const LONGEST_SPAN_NS: u64 = 30_000_000_000;
/// Going to a hitch or a wait zooms the view to this many times its length.
const SPAN_PER_HITCH: u64 = 3;

/// A change to the timeline's span, current lane or selection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    ZoomIn,
    ZoomOut,
    /// Moves later by quarters of the screen, or earlier if the number is negative.
    Pan {
        quarters: i64,
    },
    /// Moves down by this many lanes, or up if the number is negative.
    ChangeLane(isize),
    /// Selects the neighbouring job or frame on the current lane.
    Select(Direction),
    /// Selects the job or frame at a click. The column is counted from the start of the lane.
    Pick {
        lane: usize,
        column: u16,
    },
    /// Opens the worst episode of the findings. Without one, it goes to their worst wait.
    GoToWorst,
    /// Clears the selection and the episode, and follows the newest snapshot again.
    Follow,
}

pub struct TimelineState {
    /// How much time the view shows.
    length_ns: u64,
    /// The time at the right edge, or `None` while the view follows the newest snapshot.
    end_ns: Option<u64>,
    /// The lane that the user chose. Lanes come and go, so an index would not do.
    lane: Option<Lane>,
    pub selected: Option<Selection>,
    /// The episode that was opened.
    pub episode: Option<BlamedEpisode>,
    /// How many columns a lane had in the latest frame.
    pub lane_width: u16,
}

impl Default for TimelineState {
    fn default() -> Self {
        Self {
            length_ns: STARTING_SPAN_NS,
            end_ns: None,
            lane: None,
            selected: None,
            episode: None,
            lane_width: 1,
        }
    }
}

impl TimelineState {
    pub fn follow(&mut self) {
        self.end_ns = None;
        self.selected = None;
        self.episode = None;
    }

    pub fn is_following(&self) -> bool {
        self.end_ns.is_none()
    }

    /// The span of time that is on screen.
    pub fn span(&self, data: &FeedData) -> Range<u64> {
        let newest_ns = data.snapshot.as_ref().map_or(0, |snapshot| snapshot.monotonic_ns);
        let end_ns = self.end_ns.unwrap_or(newest_ns).max(self.length_ns);
        end_ns - self.length_ns..end_ns
    }

    /// Whether the view is fixed on a time that the present pieces have, and the newer ones lack.
    pub fn would_lose_its_start(&self, newer: &[Arc<TimelinePiece>], data: &FeedData) -> bool {
        let (Some(oldest), Some(new_oldest)) = (data.timeline.pieces.first(), newer.first()) else {
            return false;
        };
        let needed_ns = self.span(data).start.max(oldest.span().start);
        !self.is_following() && needed_ns < new_oldest.span().start
    }

    pub fn lanes(&self, data: &FeedData) -> Vec<Lane> {
        data.timeline.lanes(self.episode.as_ref())
    }

    /// The index of the current lane. By default it is the first on which anything can be selected.
    pub fn current_among(&self, lanes: &[Lane]) -> usize {
        let chosen = lanes.iter().position(|lane| Some(lane) == self.lane.as_ref());
        let first = || lanes.iter().position(|lane| !matches!(lane, Lane::Vblanks { .. }));
        chosen.or_else(first).unwrap_or(0)
    }

    /// Shows an episode's worst hitch, and selects the frame or the job that was late in it.
    pub fn open(&mut self, episode: BlamedEpisode, data: &FeedData) {
        self.fit(&hitch(&episode));
        self.selected = None;
        if let Some((lane, selected)) = selection::of_episode(&episode, &data.timeline) {
            self.lane = Some(lane);
            self.selected = Some(selected);
        }
        self.episode = Some(episode);
    }

    pub fn apply(&mut self, motion: Motion, data: &FeedData) {
        match motion {
            Motion::Follow => self.follow(),
            Motion::ZoomIn => self.zoom_to(self.length_ns / 2, data),
            Motion::ZoomOut => self.zoom_to(self.length_ns * 2, data),
            Motion::Pan { quarters } => self.pan(quarters, data),
            Motion::ChangeLane(steps) => self.change_lane(steps, data),
            Motion::Select(direction) => self.select_neighbour(direction, data),
            Motion::Pick { lane, column } => self.pick(lane, column, data),
            Motion::GoToWorst => self.go_to_worst(data),
        }
    }

    /// The time on which zooming centres. It is the start of the selection if that is on screen,
    /// or else the middle of the screen.
    fn focus_ns(&self, data: &FeedData) -> u64 {
        let span = self.span(data);
        match &self.selected {
            Some(selected) if span.contains(&selected.span().start) => selected.span().start,
            _ => span.start.midpoint(span.end),
        }
    }

    fn set_length(&mut self, length_ns: u64) {
        self.length_ns = length_ns.clamp(SHORTEST_SPAN_NS, LONGEST_SPAN_NS);
    }

    fn centre_on(&mut self, time_ns: u64) {
        self.end_ns = Some(time_ns.saturating_add(self.length_ns / 2));
    }

    /// Puts a span in the middle of the view, with as much time before and after it.
    fn fit(&mut self, span: &Range<u64>) {
        self.set_length((span.end - span.start).saturating_mul(SPAN_PER_HITCH));
        self.centre_on(span.start.midpoint(span.end));
    }

    fn zoom_to(&mut self, length_ns: u64, data: &FeedData) {
        let focus_ns = self.focus_ns(data);
        self.set_length(length_ns);
        if !self.is_following() {
            self.centre_on(focus_ns);
        }
    }

    fn pan(&mut self, quarters: i64, data: &FeedData) {
        let shown = self.span(data);
        let covered = match (data.timeline.pieces.first(), data.timeline.pieces.last()) {
            (Some(oldest), Some(newest)) => oldest.span().start..newest.span().end,
            _ => shown.clone(),
        };
        let distance_ns = quarters.saturating_mul(self.length_ns as i64 / 4);
        let end_ns = shown.end.saturating_add_signed(distance_ns);
        // The view stays within the time that the pieces cover. If they cover less than a screen,
        // their end stays at the right edge.
        self.end_ns = Some(end_ns.max(covered.start + self.length_ns).min(covered.end));
    }

    /// If something is selected, the selection moves to the new lane's job or frame at the same
    /// time, or to one near that time.
    fn change_lane(&mut self, steps: isize, data: &FeedData) {
        let lanes = self.lanes(data);
        let index = self.current_among(&lanes).saturating_add_signed(steps);
        self.lane = lanes.get(index).or(lanes.last()).cloned();
        if self.selected.is_some() {
            let focus_ns = self.focus_ns(data);
            self.selected = None;
            // A change of lane must not move the view to another time.
            self.selected = [Direction::Later, Direction::Earlier]
                .into_iter()
                .filter_map(|direction| self.find(focus_ns, direction, data))
                .find(|nearest| self.shows(&nearest.span(), data));
        }
    }

    fn select_neighbour(&mut self, direction: Direction, data: &FeedData) {
        let from_ns = match (&self.selected, direction) {
            (Some(selected), Direction::Later) => selected.span().end,
            (Some(selected), Direction::Earlier) => selected.span().start,
            (None, _) => self.focus_ns(data),
        };
        self.select(from_ns, direction, data);
    }

    fn pick(&mut self, lane: usize, column: u16, data: &FeedData) {
        self.lane = self.lanes(data).get(lane).cloned();
        let offset_ns = self.length_ns * u64::from(column) / u64::from(self.lane_width.max(1));
        self.select(self.span(data).start + offset_ns, Direction::Later, data);
    }

    fn go_to_worst(&mut self, data: &FeedData) {
        let Some(findings) = &data.findings else { return };
        if let Some(episode) = findings.episodes.first() {
            self.open(episode.clone(), data);
        } else if let Some(worst) = findings.worst.first() {
            self.go_to_wait(worst, data);
        }
    }

    fn go_to_wait(&mut self, worst: &SingleWait, data: &FeedData) {
        let queued_ns = worst.wait.start.monotonic_ns;
        let started_ns = queued_ns + worst.wait.length_ns;
        self.episode = None;
        self.fit(&(queued_ns..started_ns));

        // The lane is found by the job's times. It is the device's ring on which the job at
        // `started_ns` was queued at `queued_ns`.
        let has_the_job = |lane: &Lane| {
            matches!(lane, Lane::Ring(ring) if ring.device == worst.device)
                && selection::find_job(&data.timeline.pieces, lane, started_ns, Direction::Later)
                    .is_some_and(|job| job.queued_ns() == Some(queued_ns))
        };
        if let Some(lane) = self.lanes(data).into_iter().find(has_the_job) {
            self.lane = Some(lane);
            self.select(started_ns, Direction::Later, data);
        }
    }

    fn shows(&self, span: &Range<u64>, data: &FeedData) -> bool {
        let shown = self.span(data);
        shown.start < span.end && span.start < shown.end
    }

    /// Finds the nearest job or frame in a direction on the current lane.
    fn find(&self, from_ns: u64, direction: Direction, data: &FeedData) -> Option<Selection> {
        let lanes = self.lanes(data);
        let lane = lanes.get(self.current_among(&lanes))?;
        Selection::find(&data.timeline, lane, from_ns, direction)
    }

    /// Selects what `find` finds. The view stops following, and moves only if that is off screen.
    fn select(&mut self, from_ns: u64, direction: Direction, data: &FeedData) {
        let Some(selected) = self.find(from_ns, direction, data) else { return };
        if self.shows(&selected.span(), data) {
            self.end_ns = Some(self.span(data).end);
        } else {
            self.centre_on(selected.span().start);
        }
        self.selected = Some(selected);
    }
}
