//! Adds up a command's kernels and copies by name, and finds the gaps between them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::{KernelFigures, KernelSummary};
use crate::drivers::streams::{COPY_ENGINE, is_nccl};
use crate::model::timeline::ResolvedTimeline;
use crate::sample::Text;

/// A report lists this many names, those with the most time first.
const NAMES_LISTED: usize = 1_000;
/// Any further names are added up under one, so that memory stays bounded.
const MOST_NAMES: usize = 10_000;
const OTHER_NAMES: &str = "[other kernels]";
/// A GPU takes a few microseconds to start a kernel even if it has been waiting in a stream.
const SHORTEST_GAP_NS: u64 = 10_000;

/// Takes a run's samples in the order of time.
#[derive(Default)]
pub struct KernelMeter {
    devices: BTreeMap<Text, Unions>,
}

/// The time in which a device ran any of the command's work, any copy, and any kernel of NCCL.
#[derive(Default)]
struct Unions {
    all: Union,
    copies: Union,
    nccl: Union,
}

/// Takes spans in the order of their starts.
#[derive(Default)]
struct Union {
    end_ns: Option<u64>,
}

/// What the command's kernels did in one sample.
#[derive(Default)]
pub struct KernelInterval {
    is_traced: bool,
    is_complete: bool,
    by_name: Vec<KernelFigures>,
    busy_ns: u64,
    copy_ns: u64,
    nccl_ns: u64,
    gaps: Vec<Range<u64>>,
}

/// What they did in a lap.
#[derive(Default)]
pub struct KernelTotals {
    is_traced: bool,
    may_miss_work: bool,
    by_name: HashMap<Text, KernelFigures>,
    summary: KernelSummary,
}

impl Union {
    /// Returns how much of the span is new.
    fn add(&mut self, span: &Range<u64>) -> u64 {
        let covered_ns = self.end_ns.unwrap_or(0).max(span.start);
        self.end_ns = Some(covered_ns.max(span.end));
        span.end.saturating_sub(covered_ns)
    }
}

impl KernelMeter {
    pub fn add(&mut self, timeline: &ResolvedTimeline) -> KernelInterval {
        let sample = timeline.sample();
        let mut interval = KernelInterval {
            is_traced: !sample.traced_processes.is_empty(),
            is_complete: sample.coverage.kernels && sample.lost_events == 0,
            ..KernelInterval::default()
        };
        let whole = timeline.span();
        let mut runs = Vec::with_capacity(timeline.jobs().len());
        for job in timeline.jobs().filter(|job| job.ring.is_wanted) {
            if let Some(name) = job.name()
                && let Some(execution) = job.execution()
            {
                runs.push((execution.until(whole.end), name, job));
            }
        }
        runs.sort_by_key(|(run, ..)| run.start);

        // The jobs of one name share its text, whose address is cheaper to hash than the text.
        let mut by_name: HashMap<*const u8, KernelFigures> = HashMap::default();
        for (run, name, job) in runs {
            let is_new = run.start >= whole.start;
            let part = run.start.max(whole.start)..run.end;
            let figures = by_name.entry(name.as_ptr()).or_insert_with(|| KernelFigures::of(name));
            figures.count += u64::from(is_new);
            figures.busy_ns += part.end.saturating_sub(part.start);

            let device = &job.ring.key.device;
            if !self.devices.contains_key(device) {
                self.devices.insert(device.clone(), Unions::default());
            }
            let Some(unions) = self.devices.get_mut(device) else { continue };
            // Once the work is queued, the GPU no longer waits for the host.
            let offered_ns = job.queued_ns().unwrap_or(run.start);
            if let Some(idle_ns) = unions.all.end_ns
                && offered_ns >= idle_ns + SHORTEST_GAP_NS
            {
                interval.gaps.push(idle_ns..offered_ns);
            }
            interval.busy_ns += unions.all.add(&part);
            if &*job.ring.engine == COPY_ENGINE {
                interval.copy_ns += unions.copies.add(&part);
            } else if is_nccl(name) {
                interval.nccl_ns += unions.nccl.add(&part);
            }
        }
        interval.by_name = by_name.into_values().collect();
        interval
    }
}

impl KernelTotals {
    /// `start_ns` is when the lap began. The part of a gap before then is another lap's.
    pub fn add(&mut self, interval: &KernelInterval, start_ns: u64) {
        self.is_traced |= interval.is_traced || !interval.by_name.is_empty();
        self.may_miss_work |= !interval.is_complete;
        for figures in &interval.by_name {
            let has_room =
                self.by_name.len() < MOST_NAMES || self.by_name.contains_key(&figures.name);
            let name = if has_room { figures.name.clone() } else { OTHER_NAMES.into() };
            let total = self.by_name.entry(name).or_insert_with_key(KernelFigures::of);
            total.count += figures.count;
            total.busy_ns += figures.busy_ns;
        }

        let summary = &mut self.summary;
        summary.busy_ns += interval.busy_ns;
        summary.copy_ns += interval.copy_ns;
        summary.nccl_ns += interval.nccl_ns;
        for gap in &interval.gaps {
            let length_ns = gap.end.saturating_sub(gap.start.max(start_ns));
            summary.gaps += u64::from(length_ns > 0);
            summary.gap_ns += length_ns;
            summary.longest_gap_ns = summary.longest_gap_ns.max(length_ns);
        }
    }

    /// Whether some process was traced, and none of the command's kernels is missing.
    pub fn is_complete(&self) -> bool {
        self.is_traced && !self.may_miss_work
    }

    /// Returns `None` if no process was traced.
    pub fn by_time(&self) -> Option<Vec<KernelFigures>> {
        if !self.is_traced {
            return None;
        }
        let mut kernels: Vec<KernelFigures> = self.by_name.values().cloned().collect();
        kernels.sort_by_key(|kernel| (Reverse(kernel.busy_ns), kernel.name.clone()));
        kernels.truncate(NAMES_LISTED);
        Some(kernels)
    }

    /// Returns `None` if no process was traced.
    pub fn summary(&self) -> Option<KernelSummary> {
        let complete = self.is_complete();
        self.is_traced.then(|| KernelSummary { complete, ..self.summary.clone() })
    }
}
