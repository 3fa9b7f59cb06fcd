//! Finds a job or a frame on the timeline, and gathers what is known about it.

use std::ops::Range;
use std::sync::Arc;

use super::lanes::{Lane, TimelineData, is_party};
use crate::model::frames::{Frame, frame_time_without_rest_ns};
use crate::model::timeline::{ResolvedJob, ResolvedTimeline};
use crate::model::why::{BlamedEpisode, SingleWait, explain};
use crate::sample::{FenceId, Sample, Text};
use crate::tui::app::episodes::hitch;
use crate::tui::feed::{OwnerLabel, ScreenId, TimelinePiece, label_of};

/// A job's wait is explained from at most this many samples.
const MOST_SAMPLES_EXPLAINED: usize = 6;
const MOST_DEPENDENCIES_SHOWN: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Earlier,
    Later,
}

pub enum Selection {
    Job(Box<SelectedJob>),
    Frame(Box<Frame>),
}

/// The job that the user has selected. It keeps its sample alive, so it stays valid after the feed
/// has dropped that sample.
pub struct SelectedJob {
    timeline: Arc<ResolvedTimeline>,
    /// An index into the jobs of `timeline`.
    index: usize,
    /// The time for which the job was the first on its ring. If the job has not ended, this ends
    /// with the last sample that has the job.
    pub turn: Range<u64>,
    /// What the job waited for.
    pub explanation: Option<SingleWait>,
    pub dependencies: Vec<Dependency>,
}

/// A fence that the selected job depends on.
pub struct Dependency {
    pub fence: FenceId,
    /// The job that the fence belongs to, or `None` if the searched samples have no such job.
    pub job: Option<OtherJob>,
}

pub struct OtherJob {
    pub ring: Text,
    pub owner: OwnerLabel,
}

impl Selection {
    /// Finds a job or a frame on a lane. `Later` gives the first that ends after `time_ns`, and
    /// `Earlier` gives the last that has ended by then.
    pub fn find(
        data: &TimelineData,
        lane: &Lane,
        time_ns: u64,
        direction: Direction,
    ) -> Option<Self> {
        let Lane::Screen(screen) = lane else {
            let job = SelectedJob::find(&data.pieces, lane, time_ns, direction)?;
            return Some(Self::Job(Box::new(job)));
        };
        let mut frames = screen.frames_in(&data.frames);
        let frame = match direction {
            Direction::Later => frames.find(|frame| frame.shown_ns > time_ns),
            Direction::Earlier => frames.rfind(|frame| frame.shown_ns <= time_ns),
        };
        Some(Self::Frame(Box::new(frame?.clone())))
    }

    /// The time that its bar covers.
    pub fn span(&self) -> Range<u64> {
        match self {
            Self::Job(job) => job.turn.clone(),
            Self::Frame(frame) => frame_span(frame),
        }
    }
}

/// The time for which a viewer waited for a frame. After a rest, that is only an instant.
pub fn frame_span(frame: &Frame) -> Range<u64> {
    let length_ns = frame_time_without_rest_ns(frame).unwrap_or(0).max(1);
    frame.shown_ns.saturating_sub(length_ns)..frame.shown_ns
}

/// Finds the frame that ended an episode's worst hitch, or else the job that waited in that hitch.
pub fn of_episode(episode: &BlamedEpisode, data: &TimelineData) -> Option<(Lane, Selection)> {
    if let Some(frame) = late_frame(episode, data) {
        let lane = Lane::Screen(ScreenId::of(&frame.screen));
        return Some((lane, Selection::Frame(Box::new(frame.clone()))));
    }
    let job = waiting_job(episode, &data.pieces)?;
    let selected = SelectedJob::of(job, &data.pieces)?;
    Some((Lane::Ring(job.ring.key.clone()), Selection::Job(Box::new(selected))))
}

fn late_frame<'a>(episode: &BlamedEpisode, data: &'a TimelineData) -> Option<&'a Frame> {
    let shown_ns = hitch(episode).end;
    let mut frames = data.frames.iter().flat_map(|piece| &piece.frames);
    frames.find(|frame| {
        frame.shown_ns == shown_ns && frame.delay.is_some() && frame.screen.device == episode.device
    })
}

/// The victim's job that waited for the longest part of the worst hitch.
fn waiting_job<'a>(
    episode: &BlamedEpisode,
    pieces: &'a [Arc<TimelinePiece>],
) -> Option<ResolvedJob<'a>> {
    let hitch = hitch(episode);
    let mut longest_ns = 0;
    let mut longest = None;
    for track in pieces.iter().flat_map(|piece| &piece.tracks) {
        for bar in track.bars_ending_after(hitch.start) {
            let job = track.job(bar);
            let Some(wait) = job.wait().map(|wait| wait.until(hitch.end)) else { continue };
            let waited_ns = wait.end.min(hitch.end).saturating_sub(wait.start.max(hitch.start));
            if waited_ns > longest_ns && is_party(track.owner(bar), &episode.victim) {
                longest_ns = waited_ns;
                longest = Some(job);
            }
        }
    }
    longest
}

/// Finds a job on a lane, in the way that [`Selection::find`] describes.
pub fn find_job<'a>(
    pieces: &'a [Arc<TimelinePiece>],
    lane: &Lane,
    time_ns: u64,
    direction: Direction,
) -> Option<ResolvedJob<'a>> {
    let nearest_in = |piece: &'a Arc<TimelinePiece>| {
        let nearest_of_tracks = lane.tracks(piece).filter_map(|track| match direction {
            Direction::Later => Some((track, track.bars_ending_after(time_ns).first()?)),
            Direction::Earlier => Some((track, track.bars_ended_by(time_ns).last()?)),
        });
        let (track, bar) =
            nearest_of_tracks.min_by_key(|(_, bar)| bar.span.end.abs_diff(time_ns))?;
        Some(track.job(bar))
    };
    match direction {
        Direction::Later => pieces.iter().find_map(nearest_in),
        Direction::Earlier => pieces.iter().rev().find_map(nearest_in),
    }
}

impl SelectedJob {
    /// Selects the job that [`find_job`] finds.
    pub fn find(
        pieces: &[Arc<TimelinePiece>],
        lane: &Lane,
        time_ns: u64,
        direction: Direction,
    ) -> Option<Self> {
        Self::of(find_job(pieces, lane, time_ns, direction)?, pieces)
    }

    fn of(found: ResolvedJob, pieces: &[Arc<TimelinePiece>]) -> Option<Self> {
        let ring = &found.ring.key;
        let started_ns = found.turn()?.start_ns;

        // A long job is in several pieces, and the last of them knows the most about it.
        for (piece_index, piece) in pieces.iter().enumerate().rev() {
            let Some(track) = piece.track(ring) else { continue };
            let Some(bar) = track.bars_ending_after(started_ns).first() else { continue };
            let job = track.job(bar);
            let is_same_job = job.id() == found.id()
                && job.turn().is_some_and(|turn| turn.start_ns == started_ns);
            if is_same_job {
                let recent_pieces = since_queued(&pieces[..=piece_index], job);
                return Some(Self {
                    timeline: track.timeline().clone(),
                    index: job.index,
                    turn: started_ns..bar.span.end,
                    explanation: explain_wait(job, recent_pieces),
                    dependencies: describe_dependencies(job, recent_pieces),
                });
            }
        }
        None
    }

    pub fn job(&self) -> ResolvedJob<'_> {
        self.timeline.job(self.index)
    }

    pub fn sample(&self) -> &Sample {
        self.timeline.sample()
    }
}

/// The pieces from the one in which a job was queued to the end of `pieces`. If those are more than
/// `MOST_SAMPLES_EXPLAINED`, the oldest are left out.
fn since_queued<'a>(
    pieces: &'a [Arc<TimelinePiece>],
    job: ResolvedJob,
) -> &'a [Arc<TimelinePiece>] {
    let queued_ns = job.queued_ns().unwrap_or(0);
    let queued_in = pieces.partition_point(|piece| piece.span().end < queued_ns);
    let earliest = pieces.len().saturating_sub(MOST_SAMPLES_EXPLAINED);
    &pieces[queued_in.max(earliest)..]
}

fn explain_wait(job: ResolvedJob, pieces: &[Arc<TimelinePiece>]) -> Option<SingleWait> {
    let blocks: Vec<Arc<Sample>> = pieces.iter().map(|piece| piece.block.clone()).collect();
    explain(&blocks, job.id())
}

fn describe_dependencies(job: ResolvedJob, pieces: &[Arc<TimelinePiece>]) -> Vec<Dependency> {
    let mut dependencies = Vec::new();
    for &fence in job.dependencies().iter().take(MOST_DEPENDENCIES_SHOWN) {
        let other = pieces.iter().find_map(|piece| piece.job_of(fence));
        let other = other.map(|other| OtherJob {
            ring: other.ring.key.name.clone(),
            owner: label_of(other.owner()),
        });
        dependencies.push(Dependency { fence, job: other });
    }
    dependencies
}
