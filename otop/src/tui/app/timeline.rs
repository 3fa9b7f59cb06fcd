//! Where the timeline looks, and which job is selected.

use std::ops::Range;
use std::sync::Arc;

use super::Data;
use crate::model::why::{SingleWait, explain};
use crate::sample::{FenceId, Job, Ring, Sample, Text, job_ids};
use crate::tui::feed::{Owner, Piece};

const SPANS_NS: Range<u64> = 50_000..30_000_000_000;
/// A wait is explained from this many samples.
const SAMPLES_EXPLAINED: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    /// By factors of two; positive shows more.
    Zoom(i32),
    /// By quarters of the screen.
    Pan(isize),
    Lane(isize),
    Job(isize),
    /// A lane and a column.
    Pick(usize, u16),
    Worst,
    Follow,
}

pub struct Timeline {
    length_ns: u64,
    /// `None` follows the newest.
    end_ns: Option<u64>,
    pub lane: usize,
    pub selected: Option<Selected>,
    /// Of the lanes in the last frame.
    pub width: u16,
}

pub struct Selected {
    pub ring: Ring,
    pub job: Job,
    pub block: Arc<Sample>,
    pub owner: Owner,
    pub run: Range<u64>,
    pub wait: Option<SingleWait>,
    /// Each with its ring and owner, if it is a job that is held.
    pub dependencies: Vec<(FenceId, Option<(Text, Owner)>)>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { length_ns: 500_000_000, end_ns: None, lane: 0, selected: None, width: 1 }
    }
}

/// Every ring that has had jobs, and whether it executes them in order.
pub fn lanes(pieces: &[Arc<Piece>]) -> Vec<(&Ring, bool)> {
    let tracks = pieces.iter().flat_map(|piece| &piece.tracks);
    let mut lanes: Vec<_> = tracks.map(|track| (&track.ring, track.in_order)).collect();
    lanes.sort_by_key(|&(ring, _)| {
        (&ring.device, !ring.name.starts_with("gfx"), &ring.name, ring.id)
    });
    lanes.dedup();
    lanes
}

impl Timeline {
    pub fn follow(&mut self) {
        (self.end_ns, self.selected) = (None, None);
    }

    pub fn is_anchored(&self) -> bool {
        self.end_ns.is_some()
    }

    pub fn span(&self, data: &Data) -> Range<u64> {
        let end_ns = self
            .end_ns
            .or(data.snapshot.as_ref().map(|snapshot| snapshot.monotonic_ns))
            .unwrap_or(0)
            .max(self.length_ns);
        end_ns - self.length_ns..end_ns
    }

    pub fn apply(&mut self, motion: Motion, data: &Data) {
        let (span, lanes) = (self.span(data), lanes(&data.pieces));
        let middle_ns = self
            .selected
            .as_ref()
            .map(|selected| selected.run.start)
            .filter(|ns| span.contains(ns))
            .unwrap_or(span.start.midpoint(span.end));
        match motion {
            Motion::Follow => self.follow(),
            Motion::Zoom(steps) => {
                self.length_ns = ((self.length_ns as f64 * 2f64.powi(steps)) as u64)
                    .clamp(SPANS_NS.start, SPANS_NS.end);
                self.end_ns = self.end_ns.map(|_| middle_ns + self.length_ns / 2);
            }
            Motion::Pan(quarters) => {
                let held = data
                    .pieces
                    .first()
                    .zip(data.pieces.last())
                    .map_or(span.clone(), |(first, last)| first.span().start..last.span().end);
                let end_ns = span.end.saturating_add_signed(
                    (quarters as i64).saturating_mul(self.length_ns as i64 / 4),
                );
                self.end_ns = Some(end_ns.max(held.start + self.length_ns).min(held.end));
            }
            Motion::Lane(step) => {
                self.lane =
                    self.lane.saturating_add_signed(step).min(lanes.len().saturating_sub(1));
                if let Some((ring, _)) =
                    lanes.get(self.lane).filter(|_| self.selected.take().is_some())
                {
                    self.select(data, ring, middle_ns, true);
                }
            }
            Motion::Job(step) => {
                let Some((ring, _)) = lanes.get(self.lane) else { return };
                let from_ns = self.selected.as_ref().map_or(middle_ns, |selected| {
                    if step > 0 { selected.run.end } else { selected.run.start }
                });
                self.select(data, ring, from_ns, step > 0);
            }
            Motion::Pick(lane, column) => {
                self.lane = lane;
                lanes.get(lane).inspect(|(ring, _)| {
                    self.select(
                        data,
                        ring,
                        span.start
                            + self.length_ns * u64::from(column) / u64::from(self.width.max(1)),
                        true,
                    )
                });
            }
            Motion::Worst => {
                let Some(worst) =
                    data.findings.as_ref().and_then(|findings| findings.worst.first())
                else {
                    return;
                };
                let (start_ns, length_ns) = (worst.wait.start.monotonic_ns, worst.wait.length_ns);
                self.length_ns = length_ns.saturating_mul(3).clamp(SPANS_NS.start, SPANS_NS.end);
                self.end_ns = Some(start_ns + length_ns / 2 + self.length_ns / 2);
                let is_there = |ring: &Ring| {
                    let mut firsts = data.pieces.iter().filter_map(|piece| {
                        Some(piece.job(piece.track(ring)?.from(start_ns + length_ns).first()?))
                    });
                    firsts.next().is_some_and(|job| job.queued_ns == Some(start_ns))
                };
                if let Some(lane) =
                    lanes.iter().position(|(ring, _)| ring.device == worst.device && is_there(ring))
                {
                    self.lane = lane;
                    self.select(data, lanes[lane].0, start_ns + length_ns, true);
                }
            }
        }
    }

    /// The first job that ends after a time, or the last that has ended by it.
    fn select(&mut self, data: &Data, ring: &Ring, ns: u64, forward: bool) {
        let tracks = || {
            data.pieces
                .iter()
                .enumerate()
                .filter_map(|(at, piece)| Some((at, piece, piece.track(ring)?)))
        };
        let found = if forward {
            tracks().find_map(|(_, piece, track)| Some(piece.job(track.from(ns).first()?)))
        } else {
            tracks().rev().find_map(|(_, piece, track)| {
                Some(piece.job(track.bars[..track.bars.len() - track.from(ns).len()].last()?))
            })
        };
        let Some((id, started_ns)) = found.and_then(|job| Some((job.id, job.started_ns?))) else {
            return;
        };
        // The last sample that has it knows the most.
        let latest = tracks().rev().find_map(|(at, piece, track)| {
            let bar = track.from(started_ns).first().filter(|bar| {
                piece.job(bar).id == id && piece.job(bar).started_ns == Some(started_ns)
            })?;
            Some((at, piece, track, bar))
        });
        let Some((at, piece, track, bar)) = latest else { return };
        let (job, span) = (piece.job(bar).clone(), self.span(data));
        let alive =
            data.pieces[..=at].iter().filter(|piece| Some(piece.span().end) >= job.queued_ns);
        let mut blocks: Vec<_> = alive.rev().take(SAMPLES_EXPLAINED).collect();
        blocks.reverse();
        let describe = |fence: FenceId| {
            let mut tracks = blocks
                .iter()
                .flat_map(|piece| piece.tracks.iter().map(move |track| (piece, track)));
            tracks.find_map(|(piece, track)| {
                let other =
                    track.bars.iter().find(|bar| job_ids(fence).contains(&piece.job(bar).id))?;
                Some((track.ring.name.clone(), track.owner(other).clone()))
            })
        };
        let is_in_sight = bar.span.end > span.start && started_ns < span.end;
        self.end_ns = Some(if is_in_sight { span.end } else { started_ns + self.length_ns / 2 });
        self.selected = Some(Selected {
            ring: ring.clone(),
            block: piece.block.clone(),
            owner: track.owner(bar).clone(),
            run: started_ns..bar.span.end,
            wait: explain(&Vec::from_iter(blocks.iter().map(|piece| piece.block.clone())), id),
            dependencies: job
                .dependencies
                .iter()
                .take(4)
                .map(|&fence| (fence, describe(fence)))
                .collect(),
            job,
        });
    }
}
