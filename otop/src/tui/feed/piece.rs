//! One sample's jobs, indexed so that a timeline costs by its width and not by its jobs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::drivers::{Driver, Scheduling};
use crate::model::Filter;
use crate::sample::{Job, ProcessId, Ring, Sample, Text};

/// A pid, if there is one, and a name.
pub type Owner = (Option<u32>, Text);

pub struct Piece {
    pub block: Arc<Sample>,
    pub tracks: Vec<Track>,
}

/// The jobs that one ring executed.
pub struct Track {
    pub ring: Ring,
    /// Otherwise its bars are time in flight, and not engine time.
    pub in_order: bool,
    /// In order, and never overlapping.
    pub bars: Vec<Bar>,
    pub owners: Arc<[Owner]>,
}

pub struct Bar {
    pub span: Range<u64>,
    job: u32,
    owner: u32,
    /// The length of all bars before it.
    pub before_ns: u64,
}

impl Piece {
    pub fn new(block: Arc<Sample>, filter: &Filter) -> Self {
        let timeline = &block.timeline;
        let mut bars: Vec<Vec<Bar>> = timeline.rings.iter().map(|_| Vec::new()).collect();
        for (job, &Job { ring, owner, started_ns, done_ns, .. }) in (0..).zip(&timeline.jobs) {
            let span = started_ns
                .map(|ns| ns.max(timeline.start_ns)..done_ns.unwrap_or(block.monotonic_ns));
            bars[ring as usize].extend(span.map(|span| Bar { span, job, owner, before_ns: 0 }));
        }
        let names: HashMap<_, _> = block
            .processes
            .iter()
            .filter_map(|process| Some((process.id, process.name.clone()?)))
            .collect();
        let owners = [false, true].map(|by_marks| {
            Arc::from_iter(timeline.owners.iter().map(|owner| {
                match owner.submitter.account(by_marks) {
                    None => (None, "[unattributed]".into()),
                    Some(ProcessId::KERNEL) => (None, "[kernel]".into()),
                    Some(id) => (
                        Some(id.pid),
                        names.get(&id).cloned().unwrap_or_else(|| format!("pid {}", id.pid).into()),
                    ),
                }
            }))
        });
        let track = |(ring, mut bars): (&Ring, Vec<Bar>)| {
            let device = block.devices.iter().find(|device| device.id == ring.device);
            let name =
                device.and_then(|device| device.driver.as_deref().or(device.resembles.as_deref()));
            let is_wanted = filter.wants_device(
                &ring.device,
                name,
                device.and_then(|device| device.sensors.uuid.as_deref()),
            );
            bars.sort_by_key(|bar| bar.span.start);
            let (mut free_ns, mut before_ns, driver) = (0, 0, Driver::named(name));
            bars.retain_mut(|bar| {
                (bar.span.start, bar.before_ns) = (bar.span.start.max(free_ns), before_ns);
                (free_ns, before_ns) = (
                    free_ns.max(bar.span.end),
                    before_ns + bar.span.end.saturating_sub(bar.span.start),
                );
                !bar.span.is_empty()
            });
            let owners = owners[usize::from(driver.marks_jobs && block.coverage.marks)].clone();
            (is_wanted && driver.scheduling_of(&ring.name) != Scheduling::Bypassed).then(|| Track {
                ring: ring.clone(),
                in_order: driver.scheduling == Scheduling::InOrder,
                bars,
                owners,
            })
        };
        Self { tracks: timeline.rings.iter().zip(bars).filter_map(track).collect(), block }
    }

    pub fn span(&self) -> Range<u64> {
        self.block.timeline.start_ns..self.block.monotonic_ns
    }

    pub fn track(&self, ring: &Ring) -> Option<&Track> {
        self.tracks.iter().find(|track| track.ring.id == ring.id && track.ring == *ring)
    }

    pub fn job(&self, bar: &Bar) -> &Job {
        &self.block.timeline.jobs[bar.job as usize]
    }
}

impl Track {
    /// The bars that end after a time.
    pub fn from(&self, ns: u64) -> &[Bar] {
        &self.bars[self.bars.partition_point(|bar| bar.span.end <= ns)..]
    }

    /// The bars that touch a span, and how much of it they cover.
    pub fn within(&self, span: &Range<u64>) -> (&[Bar], u64) {
        // Both searches are over all bars, so that they and the next column's touch the same memory.
        let first = self.bars.len() - self.from(span.start).len();
        let end = self.bars.partition_point(|bar| bar.span.start < span.end);
        let bars = &self.bars[first..end.max(first)];
        let covered = bars.first().zip(bars.last()).map(|(first, last)| {
            last.before_ns - first.before_ns + (last.span.end.min(span.end) - last.span.start)
                - span.start.saturating_sub(first.span.start)
        });
        (bars, covered.unwrap_or(0))
    }

    pub fn owner(&self, bar: &Bar) -> &Owner {
        &self.owners[bar.owner as usize]
    }
}
