//! Finds a job on the timeline, and gathers what is known about it.

use std::ops::Range;
use std::sync::Arc;

use crate::model::timeline::{ResolvedJob, ResolvedTimeline};
use crate::model::why::{SingleWait, explain};
use crate::sample::{FenceId, Ring, Sample, Text};
use crate::tui::feed::{OwnerLabel, TimelinePiece, label_of};

/// A job's wait is explained from at most this many samples.
const MOST_SAMPLES_EXPLAINED: usize = 6;
const MOST_DEPENDENCIES_SHOWN: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Earlier,
    Later,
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

/// Finds a job on a ring. `Later` gives the first job that ends after `time_ns`, and `Earlier`
/// gives the last job that has ended by then.
pub fn find_job<'a>(
    pieces: &'a [Arc<TimelinePiece>],
    ring: &Ring,
    time_ns: u64,
    direction: Direction,
) -> Option<ResolvedJob<'a>> {
    let mut tracks = pieces.iter().filter_map(|piece| piece.track(ring));
    match direction {
        Direction::Later => {
            tracks.find_map(|track| Some(track.job(track.bars_ending_after(time_ns).first()?)))
        }
        Direction::Earlier => {
            tracks.rev().find_map(|track| Some(track.job(track.bars_ended_by(time_ns).last()?)))
        }
    }
}

impl SelectedJob {
    /// Selects the job that [`find_job`] finds.
    pub fn find(
        pieces: &[Arc<TimelinePiece>],
        ring: &Ring,
        time_ns: u64,
        direction: Direction,
    ) -> Option<Self> {
        let found = find_job(pieces, ring, time_ns, direction)?;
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
