//! The data behind the timeline view, prepared for fast drawing.
//!
//! Each sample becomes a [`TimelinePiece`]. A piece has a [`Track`] for each ring, and a track has
//! a [`Bar`] for each job. The bars are sorted by time, so that the cost of a frame depends on the
//! width of the screen and not on the number of jobs.
//!
//! A track also has a part for each process, which is a track with only that process's bars.
//!
//! A job's turn is the time for which it was the first on its ring.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::drivers::Scheduling;
use crate::model::Filter;
use crate::model::timeline::{ResolvedJob, ResolvedOwner, ResolvedTimeline};
use crate::sample::{FenceId, Mark, ProcessId, Ring, Sample, Text, Vblank};

/// How a job's owner is shown: its pid, if it has one, and a name.
pub type OwnerLabel = (Option<u32>, Text);

/// One sample's part of the timeline.
pub struct TimelinePiece {
    /// The sample, in the form that a recording stores.
    pub block: Arc<Sample>,
    /// A track for each ring that passes the filter and has a scheduler.
    pub tracks: Vec<Track>,
}

/// The jobs of one ring in one sample.
pub struct Track {
    pub ring: Ring,
    /// Whether the ring runs one job after another, so that its bars are engine time. Otherwise
    /// firmware interleaves the rings, and a bar only shows which job was the oldest in flight.
    pub in_order: bool,
    /// The bars are sorted by time, and never overlap.
    pub bars: Vec<Bar>,
    /// The labels that [`Bar`]s refer to. All tracks of a piece share them.
    pub owners: Arc<[OwnerLabel]>,
    timeline: Arc<ResolvedTimeline>,
    /// The part of each owner that passes the filter. A part has no parts of its own.
    parts: BTreeMap<OwnerLabel, Track>,
}

/// The part of a job's turn on its ring that lies within the sample.
pub struct Bar {
    pub span: Range<u64>,
    /// An index into the jobs of the sample's timeline.
    pub(crate) job: u32,
    /// An index into [`Track::owners`].
    owner: u32,
    /// The total length of the track's earlier bars. With it, one subtraction gives the total
    /// length of any range of bars.
    pub before_ns: u64,
}

/// The bars that touch a span of time.
pub(crate) struct Overlap<'a> {
    pub bars: &'a [Bar],
    /// How much of the span the bars cover.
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
            let mut track = Track {
                ring: ring.key.clone(),
                in_order: ring.is_in_order(),
                bars,
                owners: owners.clone(),
                timeline: timeline.clone(),
                parts: BTreeMap::new(),
            };
            track.parts = track.split_by_owner();
            tracks.push(track);
        }
        Self { block: timeline.sample().clone(), tracks }
    }

    pub fn span(&self) -> Range<u64> {
        self.block.span()
    }

    pub fn track(&self, ring: &Ring) -> Option<&Track> {
        self.tracks.iter().find(|track| track.is_of(ring))
    }

    pub(crate) fn vblanks(&self) -> &[Vblank] {
        &self.block.timeline.vblanks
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
    pub(crate) fn is_of(&self, ring: &Ring) -> bool {
        // The ids are compared first, because that is cheaper than comparing the names.
        self.ring.id == ring.id && self.ring == *ring
    }

    pub(crate) fn part_of(&self, owner: &OwnerLabel) -> Option<&Self> {
        self.parts.get(owner)
    }

    pub(crate) fn owners_with_parts(&self) -> impl Iterator<Item = &OwnerLabel> {
        self.parts.keys()
    }

    fn split_by_owner(&self) -> BTreeMap<OwnerLabel, Self> {
        let mut bars_by_owner: BTreeMap<&OwnerLabel, Vec<Bar>> = BTreeMap::new();
        for bar in &self.bars {
            if self.job(bar).is_wanted() {
                let copy = Bar { span: bar.span.clone(), ..*bar };
                bars_by_owner.entry(self.owner(bar)).or_default().push(copy);
            }
        }
        let mut parts = BTreeMap::new();
        for (owner, mut bars) in bars_by_owner {
            line_up(&mut bars);
            let part = Self {
                ring: self.ring.clone(),
                in_order: self.in_order,
                bars,
                owners: self.owners.clone(),
                timeline: self.timeline.clone(),
                parts: BTreeMap::new(),
            };
            parts.insert(owner.clone(), part);
        }
        parts
    }

    pub(crate) fn timeline(&self) -> &Arc<ResolvedTimeline> {
        &self.timeline
    }

    pub(crate) fn job(&self, bar: &Bar) -> ResolvedJob<'_> {
        self.timeline.job(bar.job as usize)
    }

    pub fn owner(&self, bar: &Bar) -> &OwnerLabel {
        &self.owners[bar.owner as usize]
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
        // The second search could begin at `start`, but it runs over all bars on purpose. It then
        // visits mostly the same bars as it did for the previous column of the screen, and those
        // are in the CPU's cache.
        let start = self.count_ended_by(span.start);
        let end = self.bars.partition_point(|bar| bar.span.start < span.end);
        let bars = &self.bars[start..end.max(start)];
        if bars.is_empty() {
            return Overlap { bars, covered_ns: 0 };
        }
        let first = &bars[0];
        let last = &bars[bars.len() - 1];
        // Only the first and the last bar can stick out of the span.
        let before_last_ns = last.before_ns - first.before_ns;
        let last_until_span_end_ns = last.span.end.min(span.end) - last.span.start;
        let first_before_span_ns = span.start.saturating_sub(first.span.start);
        Overlap { bars, covered_ns: before_last_ns + last_until_span_end_ns - first_before_span_ns }
    }
}

/// Returns a list of bars for each of the timeline's rings. A job that has not started has no bar.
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

/// Sorts one ring's bars and fills in `before_ns`. Where two bars overlap, the later one is
/// shortened, or dropped if nothing is left of it.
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
    bars.shrink_to_fit();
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

/// Makes a label for each submitter in advance, so that drawing allocates none. A label for the
/// kernel is added at the end, because the kernel may own a job that a process submitted.
fn owner_labels(timeline: &ResolvedTimeline) -> Arc<[OwnerLabel]> {
    timeline.submitters().iter().map(label_of).chain([kernel_label()]).collect()
}

/// The index of an owner's label among the [`owner_labels`].
fn label_index(timeline: &ResolvedTimeline, owner: &ResolvedOwner) -> usize {
    if owner.process == Some(ProcessId::KERNEL) { timeline.submitters().len() } else { owner.index }
}
