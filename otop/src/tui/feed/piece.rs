//! One sample's part of the timeline view.
//!
//! Its jobs are sorted by ring and time, so that the cost of a frame depends on the width
//! of the screen and not on the number of jobs.

use std::ops::Range;
use std::sync::Arc;

use crate::drivers::Scheduling;
use crate::model::Filter;
use crate::model::timeline::{ResolvedJob, ResolvedOwner, ResolvedTimeline};
use crate::sample::{FenceId, Mark, ProcessId, Ring, Sample, Text};

/// How a job's owner is shown: its pid, if it has one, and a name.
pub type OwnerLabel = (Option<u32>, Text);

pub struct TimelinePiece {
    pub block: Arc<Sample>,
    /// There is one for each ring that passes the filter and has a scheduler.
    pub tracks: Vec<Track>,
}

/// The jobs of one ring in one sample.
pub struct Track {
    pub ring: Ring,
    /// Whether the bars are engine time. Otherwise firmware interleaves the rings, and a bar
    /// only shows that its job was the first in flight.
    pub in_order: bool,
    /// They are in the order of time, and never overlap.
    pub bars: Vec<Bar>,
    pub owners: Arc<[OwnerLabel]>,
    timeline: Arc<ResolvedTimeline>,
}

/// The part of a job's turn on its ring that lies within the sample.
pub struct Bar {
    pub span: Range<u64>,
    /// The index among the timeline's jobs.
    pub(crate) job: u32,
    /// The index among the track's owners.
    owner: u32,
    /// The total length of the earlier bars, so that any stretch of bars is summed in one step.
    pub before_ns: u64,
}

/// The bars that touch a span of time.
pub(crate) struct Overlap<'a> {
    pub bars: &'a [Bar],
    /// How much of the span they cover.
    pub covered_ns: u64,
}

impl TimelinePiece {
    pub fn new(block: Arc<Sample>, filter: &Filter) -> Self {
        Self::of(ResolvedTimeline::new(block, filter))
    }

    pub(super) fn of(timeline: ResolvedTimeline) -> Self {
        let timeline = Arc::new(timeline);
        let owners = owner_labels(&timeline);
        let mut tracks = Vec::new();
        for (ring, mut bars) in timeline.rings().iter().zip(bars_by_ring(&timeline)) {
            if !ring.is_wanted || ring.scheduling == Scheduling::Bypassed {
                continue;
            }
            line_up(&mut bars);
            tracks.push(Track {
                ring: ring.key.clone(),
                in_order: ring.is_in_order(),
                bars,
                owners: owners.clone(),
                timeline: timeline.clone(),
            });
        }
        Self { block: timeline.sample().clone(), tracks }
    }

    pub fn span(&self) -> Range<u64> {
        self.block.span()
    }

    pub fn track(&self, ring: &Ring) -> Option<&Track> {
        // Comparing the ids first spares most comparisons of names.
        self.tracks.iter().find(|track| track.ring.id == ring.id && track.ring == *ring)
    }

    pub(crate) fn marks(&self) -> &[Mark] {
        &self.block.timeline.marks
    }

    /// The job that a fence belongs to, on whichever ring.
    pub(crate) fn job_of(&self, fence: FenceId) -> Option<ResolvedJob<'_>> {
        // All tracks share one timeline.
        self.tracks.first()?.timeline.job_of(fence)
    }
}

impl Track {
    pub(crate) fn timeline(&self) -> &Arc<ResolvedTimeline> {
        &self.timeline
    }

    pub(crate) fn job(&self, bar: &Bar) -> ResolvedJob<'_> {
        self.timeline.job(bar.job as usize)
    }

    pub fn owner(&self, bar: &Bar) -> &OwnerLabel {
        &self.owners[bar.owner as usize]
    }

    pub(crate) fn owner_name(&self, bar: &Bar) -> &Text {
        let (_pid, name) = self.owner(bar);
        name
    }

    pub(crate) fn bars_ended_by(&self, time_ns: u64) -> &[Bar] {
        &self.bars[..self.count_ended_by(time_ns)]
    }

    pub(crate) fn bars_ending_after(&self, time_ns: u64) -> &[Bar] {
        &self.bars[self.count_ended_by(time_ns)..]
    }

    fn count_ended_by(&self, time_ns: u64) -> usize {
        self.bars.partition_point(|bar| bar.span.end <= time_ns)
    }

    pub(crate) fn overlap(&self, span: &Range<u64>) -> Overlap<'_> {
        // Both searches run over all bars. That way they visit the same bars as the searches
        // for the previous column did, and those are in the CPU's cache.
        let start = self.count_ended_by(span.start);
        let end = self.bars.partition_point(|bar| bar.span.start < span.end);
        let bars = &self.bars[start..end.max(start)];
        if bars.is_empty() {
            return Overlap { bars, covered_ns: 0 };
        }
        let first = &bars[0];
        let last = &bars[bars.len() - 1];
        let before_last_ns = last.before_ns - first.before_ns;
        let of_last_ns = last.span.end.min(span.end) - last.span.start;
        let too_early_ns = span.start.saturating_sub(first.span.start);
        Overlap { bars, covered_ns: before_last_ns + of_last_ns - too_early_ns }
    }
}

/// Returns a bar for each job that has started, with a list for each of the timeline's rings.
fn bars_by_ring(timeline: &ResolvedTimeline) -> Vec<Vec<Bar>> {
    let sampled = timeline.span();
    let mut bars: Vec<Vec<Bar>> = timeline.rings().iter().map(|_| Vec::new()).collect();
    for job in timeline.jobs() {
        let Some(turn) = job.turn() else { continue };
        let turn = turn.until(sampled.end);
        bars[job.ring.index].push(Bar {
            span: turn.start.max(sampled.start)..turn.end,
            job: job.index as u32,
            owner: label_index(timeline, job.owner()) as u32,
            before_ns: 0,
        });
    }
    bars
}

/// Sorts one ring's bars, cuts off their overlaps and fills in `before_ns`.
fn line_up(bars: &mut Vec<Bar>) {
    bars.sort_by_key(|bar| bar.span.start);
    let mut free_from_ns = 0;
    let mut total_ns = 0;
    for bar in bars.iter_mut() {
        bar.span.start = bar.span.start.max(free_from_ns);
        bar.before_ns = total_ns;
        free_from_ns = free_from_ns.max(bar.span.end);
        total_ns += bar.span.end.saturating_sub(bar.span.start);
    }
    bars.retain(|bar| !bar.span.is_empty());
}

pub(crate) fn label_of(owner: &ResolvedOwner) -> OwnerLabel {
    match owner.process {
        None => (None, "[unattributed]".into()),
        Some(ProcessId::KERNEL) => kernel_label(),
        Some(id) => {
            let name = owner.name.clone().unwrap_or_else(|| format!("pid {}", id.pid).into());
            (Some(id.pid), name)
        }
    }
}

fn kernel_label() -> OwnerLabel {
    (None, ProcessId::KERNEL_NAME.into())
}

/// The labels are made once, so that drawing allocates none. Each submitter has one. The
/// kernel's comes last, since it may own a job that a process submitted.
fn owner_labels(timeline: &ResolvedTimeline) -> Arc<[OwnerLabel]> {
    timeline.submitters().iter().map(label_of).chain([kernel_label()]).collect()
}

/// The place of an owner among the [`owner_labels`].
fn label_index(timeline: &ResolvedTimeline, owner: &ResolvedOwner) -> usize {
    if owner.process == Some(ProcessId::KERNEL) { timeline.submitters().len() } else { owner.index }
}
