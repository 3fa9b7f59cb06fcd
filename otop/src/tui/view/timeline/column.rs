//! Works out what one column of a lane shows.
//!
//! A column can stand for thousands of jobs. Only a few of them are looked at, so that the
//! cost of a frame does not depend on the zoom.
//!
//! A job is at home in the column that has its middle. There it is preferred to the jobs that only
//! reach in from other columns, so that a short job between long ones is not drawn away.

use std::ops::Range;
use std::sync::Arc;

use crate::model::timeline::ResolvedJob;
use crate::sample::{FenceId, Text};
use crate::tui::app::timeline::Lane;
use crate::tui::feed::{Bar, OwnerLabel, TimelinePiece, Track};

/// To find a column's main owner, up to this many of its jobs in each piece are looked at. They are
/// spread evenly over the jobs.
const JOBS_LOOKED_AT: usize = 5;
/// The search for a waiting job looks at no more than this many pieces, and this many jobs of
/// each track.
const QUEUE_LOOKED_AT: usize = 4;
/// A column with more jobs than this is crowded.
const MOST_DISTINCT_JOBS: usize = 2;

/// What happened on one lane during the time that one column of the screen stands for.
pub struct LaneColumn<'a> {
    /// Whether any sample covers the column's time. If not, the lane's state is unknown and must
    /// not be drawn as idle.
    pub is_known: bool,
    /// How much of the column's time the lane had a job.
    pub covered_ns: u64,
    /// Whether the column has too many jobs to be drawn as a single job.
    pub is_crowded: bool,
    /// The job that is chosen to stand for all of the column's jobs.
    running: Option<RunningJob<'a>>,
    /// The owner of a job that was waiting at the middle of the column's time.
    pub waiting_owner: Option<&'a OwnerLabel>,
}

#[derive(Clone, Copy)]
struct RunningJob<'a> {
    track: &'a Track,
    bar: &'a Bar,
    owner: &'a OwnerLabel,
    /// How much of the column's time the job had.
    share_ns: u64,
    is_at_home: bool,
}

impl<'a> LaneColumn<'a> {
    pub fn new(pieces: &'a [Arc<TimelinePiece>], lane: &Lane, span: &Range<u64>) -> Self {
        let from_here = &pieces[pieces.partition_point(|piece| piece.span().end <= span.start)..];
        let touching =
            &from_here[..from_here.partition_point(|piece| piece.span().start < span.end)];
        let mut covered_ns = 0;
        let mut job_count = 0;
        let mut looked_at = Vec::new();
        for track in touching.iter().flat_map(|piece| lane.tracks(piece)) {
            let overlap = track.overlap(span);
            covered_ns += overlap.covered_ns;
            job_count += overlap.bars.len();
            let stride = overlap.bars.len().div_ceil(JOBS_LOOKED_AT).max(1);
            for bar in overlap.bars.iter().step_by(stride) {
                looked_at.push(RunningJob {
                    track,
                    bar,
                    owner: track.owner(bar),
                    share_ns: bar.span.end.min(span.end) - bar.span.start.max(span.start),
                    is_at_home: span.contains(&bar.span.start.midpoint(bar.span.end)),
                });
            }
        }

        let running = representative(&looked_at);
        let middle_ns = span.start.midpoint(span.end);
        Self {
            is_known: !touching.is_empty(),
            covered_ns,
            is_crowded: job_count > MOST_DISTINCT_JOBS,
            running,
            waiting_owner: find_waiting(from_here, lane, middle_ns, running.map(|job| job.owner)),
        }
    }

    pub fn running_job(&self) -> Option<FenceId> {
        self.running.map(|job| job.track.job(job.bar).id())
    }

    pub fn running_ring(&self) -> Option<&'a Text> {
        self.running.map(|job| &job.track.ring.name)
    }

    /// The name of the running job, if it is one of CUDA's kernels or copies.
    pub fn running_kernel(&self) -> Option<&'a Text> {
        self.running.and_then(|job| job.track.job(job.bar).name())
    }

    pub fn running_owner(&self) -> Option<&'a OwnerLabel> {
        self.running.map(|job| job.owner)
    }
}

/// Finds the owner whose jobs had the most time in total, and returns that owner's longest job.
/// Jobs that are at home in the column come before all others.
fn representative<'a>(jobs: &[RunningJob<'a>]) -> Option<RunningJob<'a>> {
    let total_ns = |owner: &OwnerLabel| -> u64 {
        jobs.iter().filter(|job| job.owner == owner).map(|job| job.share_ns).sum()
    };
    jobs.iter().copied().max_by_key(|job| (job.is_at_home, total_ns(job.owner), job.share_ns))
}

/// The owner of a job that was waiting at a time. Any other owner is preferred to `running_owner`,
/// because a process that waits behind its own job is less interesting.
fn find_waiting<'a>(
    pieces: &'a [Arc<TimelinePiece>],
    lane: &Lane,
    time_ns: u64,
    running_owner: Option<&OwnerLabel>,
) -> Option<&'a OwnerLabel> {
    let mut found = None;
    for piece in pieces.iter().take(QUEUE_LOOKED_AT) {
        let mut has_seen_enough = false;
        for track in lane.tracks(piece) {
            let upcoming = track.bars_ending_after(time_ns);
            has_seen_enough |= upcoming.len() >= QUEUE_LOOKED_AT;
            for bar in upcoming.iter().take(QUEUE_LOOKED_AT) {
                if is_waiting(track.job(bar), time_ns) {
                    found = Some(track.owner(bar));
                    if found != running_owner {
                        return found;
                    }
                }
            }
        }
        if has_seen_enough {
            break;
        }
    }
    found
}

fn is_waiting(job: ResolvedJob, time_ns: u64) -> bool {
    // A wait that has not ended counts as lasting for ever.
    job.wait().is_some_and(|wait| wait.until(u64::MAX).contains(&time_ns))
}
