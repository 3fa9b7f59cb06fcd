//! The state of the timeline view: which span of time it shows, and which job is selected.
//!
//! The view has a lane for each ring. At first it follows, which means that its right edge is
//! always the newest snapshot. Panning or selecting a job fixes the span, until the user asks to
//! follow again.

mod selection;

use std::ops::Range;
use std::sync::Arc;

pub use selection::{Dependency, Direction, SelectedJob};

use super::data::FeedData;
use crate::sample::Ring;
use crate::tui::feed::TimelinePiece;

const SHORTEST_SPAN_NS: u64 = 50_000;
const STARTING_SPAN_NS: u64 = 500_000_000;
const LONGEST_SPAN_NS: u64 = 30_000_000_000;
/// Going to the worst wait zooms the view to this many times the length of that wait.
const SPAN_PER_WORST_WAIT: u64 = 3;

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
    SelectJob(Direction),
    /// Selects the job at a click. The column is counted from the start of the lane.
    Pick {
        lane: usize,
        column: u16,
    },
    /// Shows the worst wait of the findings, and selects its job.
    GoToWorst,
    /// Clears the selection, and follows the newest snapshot again.
    Follow,
}

pub struct TimelineState {
    /// How much time the view shows.
    length_ns: u64,
    /// The time at the right edge, or `None` while the view follows the newest snapshot.
    end_ns: Option<u64>,
    /// The index of the current lane.
    pub lane: usize,
    pub selected: Option<SelectedJob>,
    /// How many columns a lane had in the latest frame.
    pub lane_width: u16,
}

/// The horizontal strip of the screen that shows one ring's jobs.
#[derive(PartialEq)]
pub struct Lane<'a> {
    pub ring: &'a Ring,
    /// Whether its bars are engine time.
    pub in_order: bool,
}

/// Returns a lane for each ring that has had jobs. They are sorted by device, and a device's
/// graphics rings come first.
pub fn lanes(pieces: &[Arc<TimelinePiece>]) -> Vec<Lane<'_>> {
    let tracks = pieces.iter().flat_map(|piece| &piece.tracks);
    let mut lanes: Vec<Lane> =
        tracks.map(|track| Lane { ring: &track.ring, in_order: track.in_order }).collect();
    lanes.sort_by_key(|&Lane { ring, .. }| {
        let rank = if ring.name.starts_with("gfx") { 0 } else { 1 };
        (&ring.device, rank, &ring.name, ring.id)
    });
    lanes.dedup();
    lanes
}

impl Default for TimelineState {
    fn default() -> Self {
        Self { length_ns: STARTING_SPAN_NS, end_ns: None, lane: 0, selected: None, lane_width: 1 }
    }
}

impl TimelineState {
    pub fn follow(&mut self) {
        self.end_ns = None;
        self.selected = None;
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

    pub fn apply(&mut self, motion: Motion, data: &FeedData) {
        match motion {
            Motion::Follow => self.follow(),
            Motion::ZoomIn => self.zoom_to(self.length_ns / 2, data),
            Motion::ZoomOut => self.zoom_to(self.length_ns * 2, data),
            Motion::Pan { quarters } => self.pan(quarters, data),
            Motion::ChangeLane(steps) => self.change_lane(steps, data),
            Motion::SelectJob(direction) => self.select_neighbour(direction, data),
            Motion::Pick { lane, column } => self.pick(lane, column, data),
            Motion::GoToWorst => self.go_to_worst(data),
        }
    }

    /// The time on which zooming centres. It is the start of the selected job if that is on screen,
    /// or else the middle of the screen.
    fn focus_ns(&self, data: &FeedData) -> u64 {
        let span = self.span(data);
        match &self.selected {
            Some(selected) if span.contains(&selected.turn.start) => selected.turn.start,
            _ => span.start.midpoint(span.end),
        }
    }

    fn set_length(&mut self, length_ns: u64) {
        self.length_ns = length_ns.clamp(SHORTEST_SPAN_NS, LONGEST_SPAN_NS);
    }

    fn centre_on(&mut self, time_ns: u64) {
        self.end_ns = Some(time_ns + self.length_ns / 2);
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
        let covered = match (data.pieces.first(), data.pieces.last()) {
            (Some(oldest), Some(newest)) => oldest.span().start..newest.span().end,
            _ => shown.clone(),
        };
        let distance_ns = quarters.saturating_mul(self.length_ns as i64 / 4);
        let end_ns = shown.end.saturating_add_signed(distance_ns);
        // The view stays within the time that the pieces cover. If they cover less than a screen,
        // their end stays at the right edge.
        self.end_ns = Some(end_ns.max(covered.start + self.length_ns).min(covered.end));
    }

    /// If a job is selected, the selection moves to the new lane's job at the same time, or to the
    /// next one after that time.
    fn change_lane(&mut self, steps: isize, data: &FeedData) {
        let last = lanes(&data.pieces).len().saturating_sub(1);
        self.lane = self.lane.saturating_add_signed(steps).min(last);
        if self.selected.is_some() {
            let focus_ns = self.focus_ns(data);
            self.selected = None;
            self.select(focus_ns, Direction::Later, data);
        }
    }

    fn select_neighbour(&mut self, direction: Direction, data: &FeedData) {
        let from_ns = match (&self.selected, direction) {
            (Some(selected), Direction::Later) => selected.turn.end,
            (Some(selected), Direction::Earlier) => selected.turn.start,
            (None, _) => self.focus_ns(data),
        };
        self.select(from_ns, direction, data);
    }

    fn pick(&mut self, lane: usize, column: u16, data: &FeedData) {
        self.lane = lane;
        let offset_ns = self.length_ns * u64::from(column) / u64::from(self.lane_width.max(1));
        self.select(self.span(data).start + offset_ns, Direction::Later, data);
    }

    fn go_to_worst(&mut self, data: &FeedData) {
        let Some(findings) = &data.findings else { return };
        let Some(worst) = findings.worst.first() else { return };
        let queued_ns = worst.wait.start.monotonic_ns;
        let started_ns = queued_ns + worst.wait.length_ns;
        self.set_length(worst.wait.length_ns.saturating_mul(SPAN_PER_WORST_WAIT));
        self.centre_on(queued_ns.midpoint(started_ns));

        // The lane is found by the job's times. It is the device's ring on which the job at
        // `started_ns` was queued at `queued_ns`.
        let has_the_job = |lane: &Lane| {
            lane.ring.device == worst.device
                && selection::find_job(&data.pieces, lane.ring, started_ns, Direction::Later)
                    .is_some_and(|job| job.queued_ns() == Some(queued_ns))
        };
        if let Some(lane) = lanes(&data.pieces).iter().position(has_the_job) {
            self.lane = lane;
            self.select(started_ns, Direction::Later, data);
        }
    }

    /// Selects the nearest job in a direction on the current lane, if there is one. The view stops
    /// following, and moves only if that job is off screen.
    fn select(&mut self, from_ns: u64, direction: Direction, data: &FeedData) {
        let lanes = lanes(&data.pieces);
        let Some(lane) = lanes.get(self.lane) else { return };
        let Some(selected) = SelectedJob::find(&data.pieces, lane.ring, from_ns, direction) else {
            return;
        };
        let shown = self.span(data);
        if shown.start < selected.turn.end && selected.turn.start < shown.end {
            self.end_ns = Some(shown.end);
        } else {
            self.centre_on(selected.turn.start);
        }
        self.selected = Some(selected);
    }
}
