//! One sample for any span of time, from the recorded samples that it touches.
//! Engine time is worked out from the jobs, so the model sees totals as it does live.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::overlap;
use crate::sample::*;

pub struct Slice {
    span: Range<u64>,
    covered_ns: u64,
    /// Whether the end of any of its jobs was seen, or may yet be; `None` without jobs.
    has_ends: Option<bool>,
    merged: Option<Sample>,
    usages: HashMap<(Submitter, Ring), Usage>,
    processes: BTreeMap<ProcessId, ProcessReading>,
    clients: BTreeMap<(ProcessId, u32, Option<u64>), ClientReading>,
    /// A process has an entry for each file that it called into.
    calls: BTreeMap<(ProcessId, Text, usize), Calls>,
    contexts: BTreeMap<(ProcessId, Text), (ContextReading, Means)>,
    loads: BTreeMap<Text, Means>,
    visits: BTreeMap<(ProcessId, Text), u64>,
    /// `None` once a part of a block is in it.
    api: Option<BTreeMap<ProcessId, ApiUse>>,
}

/// What one submitter did on one ring.
#[derive(Default)]
struct Usage {
    busy_ns: u64,
    /// Both are parts of `busy_ns`.
    yielded_ns: u64,
    guessed_ns: u64,
    jobs: JobTotals,
    ages: Ages,
}

impl Usage {
    fn add(&mut self, other: &Self) {
        self.busy_ns = self.busy_ns.saturating_add(other.busy_ns);
        self.yielded_ns = self.yielded_ns.saturating_add(other.yielded_ns);
        self.guessed_ns = self.guessed_ns.saturating_add(other.guessed_ns);
        self.jobs.add(&other.jobs);
        self.ages.add(other.ages);
    }
}

/// Percentages by name, each with its weighted sum and the sum of its weights.
#[derive(Default)]
struct Means(BTreeMap<Text, (f64, f64)>);

/// A device's one figure among its engines' means.
const WHOLE: &str = "";

impl Means {
    fn add<'a>(&mut self, percents: impl IntoIterator<Item = (&'a Text, &'a f64)>, weight_ns: u64) {
        let weight = weight_ns.max(1) as f64;
        for (name, percent) in percents {
            let (sum, weights) = self.0.entry(name.clone()).or_default();
            (*sum, *weights) = (*sum + percent.clamp(0.0, 100.0) * weight, *weights + weight);
        }
    }

    /// Over at least `least_ns`, of which the rest was idle.
    fn finish(&self, least_ns: u64) -> BTreeMap<Text, f64> {
        let mean =
            |&(sum, weights): &(f64, f64)| (sum / weights.max(least_ns as f64) * 1e3).round() / 1e3;
        self.0.iter().map(|(name, sums)| (name.clone(), mean(sums))).collect()
    }
}

impl Slice {
    pub fn new(span: Range<u64>) -> Self {
        Self {
            span,
            covered_ns: 0,
            has_ends: None,
            merged: None,
            usages: HashMap::new(),
            processes: BTreeMap::new(),
            clients: BTreeMap::new(),
            calls: BTreeMap::new(),
            contexts: BTreeMap::new(),
            loads: BTreeMap::new(),
            visits: BTreeMap::new(),
            api: Some(BTreeMap::new()),
        }
    }

    /// Blocks come in order.
    pub fn add(&mut self, block: &Sample) {
        let own = block.timeline.start_ns..block.monotonic_ns;
        let part = own.start.max(self.span.start)..own.end.min(self.span.end);
        let length_ns = part.end.saturating_sub(part.start);
        self.covered_ns += length_ns;
        self.add_jobs(block, &part);
        self.add_readings(block, length_ns, part.end == own.end, part == own);

        // What has no time of its own goes with its block's end.
        let has_end = part.end == own.end && length_ns > 0;
        let merged = self
            .merged
            .get_or_insert_with(|| Sample { coverage: block.coverage, ..Sample::default() });
        merged.time =
            block.time.and_then(|time| time.checked_sub(Duration::from_nanos(own.end - part.end)));
        merged.devices = block.devices.clone();
        merged.notes = block.notes.clone();
        merged.coverage = merged.coverage.and(block.coverage);
        merged.events.extend(block.events.iter().filter(|_| has_end).cloned());
        merged.lost_events =
            merged.lost_events.saturating_add(if has_end { block.lost_events } else { 0 });
        if !has_end && length_ns > 0 && block.lost_events > 0 {
            merged.notes.push("events were lost around this time".into());
        }
        let marks = block
            .timeline
            .marks
            .iter()
            .filter(|mark| part.contains(&mark.monotonic_ns.max(own.start)));
        merged.timeline.marks.extend(marks.cloned());
    }

    fn add_jobs(&mut self, block: &Sample, part: &Range<u64>) {
        let timeline = &block.timeline;
        // An event may reach the recorder a moment after its interval has closed.
        let is_here = |ns: &u64| part.contains(ns.max(&timeline.start_ns));
        let mut totals: HashMap<u64, Usage> = HashMap::new();
        let key_of = |job: &Job| u64::from(job.owner) << 32 | u64::from(job.ring);
        for job in timeline.jobs.iter().filter(|_| !part.is_empty()) {
            let end_ns = job.done_ns.map_or(u64::MAX, |ns| ns.max(timeline.start_ns));
            if end_ns < part.start || job.first_ns() >= Some(part.end) {
                continue;
            }
            self.has_ends =
                self.has_ends.max(Some(job.outcome != Outcome::Vanished || job.carried));
            let Usage { busy_ns, guessed_ns, jobs, ages, .. } =
                totals.entry(key_of(job)).or_default();
            if end_ns >= part.end && part.end == self.span.end {
                let age =
                    |since_ns: Option<u64>| since_ns.map_or(0, |ns| part.end.saturating_sub(ns));
                ages.add(Ages {
                    oldest_ns: age(job.first_ns()),
                    executing_ns: age(job.started_ns),
                });
            }
            let within =
                |started_ns: u64| end_ns.min(part.end).saturating_sub(started_ns.max(part.start));
            let within_ns = job.started_ns.map_or(0, within);
            *busy_ns = busy_ns.saturating_add(within_ns);
            *guessed_ns = guessed_ns.saturating_add(job.guessed_ns.min(within_ns));
            jobs.submitted +=
                u64::from(!job.carried && job.queued_ns.as_ref().is_some_and(is_here));
            let did_work = job.started_ns.is_some() || job.outcome == Outcome::Done;
            if let Some((queued_ns, done_ns)) =
                job.queued_ns.zip(job.done_ns.filter(is_here)).filter(|_| did_work)
            {
                jobs.finished += 1;
                jobs.latency.record(done_ns.saturating_sub(queued_ns));
                if let Some(wait_ns) = job.started_ns.map(|ns| ns.saturating_sub(queued_ns)) {
                    jobs.wait_ns = jobs.wait_ns.saturating_add(wait_ns);
                    jobs.waits.record(wait_ns);
                }
            }
        }
        for (index, yielded_ns) in overlap::yields(block, part) {
            if let Some(usage) = totals.get_mut(&key_of(&timeline.jobs[index])) {
                usage.yielded_ns = usage.yielded_ns.saturating_add(yielded_ns);
            }
        }
        for (key, usage) in totals {
            let (owner, ring) =
                (&timeline.owners[(key >> 32) as usize], &timeline.rings[key as u32 as usize]);
            self.usages.entry((owner.submitter, ring.clone())).or_default().add(&usage);
        }
    }

    /// Counters were read at a block's end, and say nothing of a part of it.
    fn add_readings(&mut self, block: &Sample, length_ns: u64, to_end: bool, whole: bool) {
        for process in &block.processes {
            let cpu_ns = process.cpu_ns.filter(|_| to_end);
            self.processes.insert(
                process.id,
                ProcessReading { exited: process.exited && to_end, cpu_ns, ..process.clone() },
            );
        }
        // A client that has gone keeps its time, and has no memory.
        for client in self.clients.values_mut().filter(|client| !client.info.memory.is_empty()) {
            Arc::make_mut(&mut client.info).memory.clear();
        }
        // A client's last totals belong to the slice in which their block ends.
        for client in block.clients.iter().filter(|client| to_end || !client.closed) {
            let key = (client.process, client.descriptor, client.info.id);
            let first = self.clients.get(&key).map_or(client.freshness, |first| first.freshness);
            let freshness = match (first, client.freshness) {
                (_, Freshness::Stale) => Freshness::Stale,
                _ if !to_end => Freshness::Stale,
                (Freshness::New, _) if whole => Freshness::New,
                _ => Freshness::Current,
            };
            self.clients.insert(key, ClientReading { freshness, ..client.clone() });
        }
        self.add_calls(block, whole);
        for visit in block.visits.iter().filter(|_| to_end && length_ns > 0) {
            let total_ns = self.visits.entry((visit.process, visit.device.clone())).or_default();
            *total_ns = total_ns.saturating_add(visit.cpu_wait_ns);
        }
        self.api.take_if(|_| !whole && length_ns > 0);
        if let Some(api) = self.api.as_mut().filter(|_| length_ns > 0) {
            block.api.iter().for_each(|one| {
                _ = api
                    .entry(one.process)
                    .and_modify(|sum| sum.add_later(&one.usage))
                    .or_insert(one.usage.clone())
            });
        }

        self.contexts.values_mut().for_each(|(context, _)| context.memory_bytes = None);
        for context in &block.contexts {
            let (latest, means) =
                self.contexts.entry((context.process, context.device.clone())).or_default();
            *latest = context.clone();
            means.add(context.sampled_percent.iter().flatten(), length_ns);
        }
        for device in &block.devices {
            let (means, whole) = (self.loads.entry(device.id.clone()).or_default(), WHOLE.into());
            means.add(
                device
                    .sampled_percent
                    .iter()
                    .chain(device.load_percent.iter().map(|load| (&whole, load))),
                length_ns,
            );
        }
    }

    fn add_calls(&mut self, block: &Sample, whole: bool) {
        let mut files: HashMap<_, usize> = HashMap::new();
        for calls in block.calls.iter().filter(|_| whole) {
            let file = files.entry((calls.process, &calls.device)).or_default();
            *file += 1;
            let key = (calls.process, calls.device.clone(), *file);
            let total = self
                .calls
                .entry(key)
                .or_insert_with(|| Calls { counts: Vec::new(), ..calls.clone() });
            for &(number, count) in &calls.counts {
                match total.counts.iter_mut().find(|(known, _)| *known == number) {
                    Some((_, total)) => *total = total.saturating_add(count),
                    None => total.counts.push((number, count)),
                }
            }
        }
        if !whole {
            self.merged
                .get_or_insert_with(|| Sample { coverage: block.coverage, ..Sample::default() })
                .coverage
                .calls = false;
        }
    }

    pub fn finish(self) -> Sample {
        let mut sample = self.merged.unwrap_or_default();
        // As where a trace has begun on some CPUs only.
        sample.coverage.untimed |= self.has_ends == Some(false);
        for device in &mut sample.devices {
            device.sampled_percent =
                self.loads.get(&device.id).map(|means| means.finish(0)).unwrap_or_default();
            device.load_percent = device.sampled_percent.remove(WHOLE);
        }
        let context = |(context, means): (ContextReading, Means)| {
            let sampled_percent =
                Some(means.finish(self.covered_ns)).filter(|means| !means.is_empty());
            ContextReading { sampled_percent, ..context }
        };
        for ((submitter, ring), usage) in self.usages {
            let Usage { busy_ns, yielded_ns, guessed_ns, jobs, ages } = usage;
            let Ring { device, name, id: ring_id } = ring;
            if yielded_ns > 0 || guessed_ns > 0 {
                let device = device.clone();
                let doubt = RingDoubt { submitter, device, ring_id, yielded_ns, guessed_ns };
                sample.ring_doubts.push(doubt);
            }
            let usage = RingUsage { submitter, device, ring_id, ring: name, busy_ns, jobs, ages };
            sample.rings.push(usage);
        }
        Sample {
            monotonic_ns: self.span.end,
            missing_ns: (self.span.end - self.span.start).saturating_sub(self.covered_ns),
            processes: self.processes.into_values().collect(),
            clients: self.clients.into_values().collect(),
            contexts: self.contexts.into_values().map(context).collect(),
            calls: self.calls.into_values().collect(),
            visits: self
                .visits
                .into_iter()
                .map(|((process, device), cpu_wait_ns)| Visit { process, device, cpu_wait_ns })
                .collect(),
            api: self
                .api
                .into_iter()
                .flatten()
                .map(|(process, usage)| ApiReading { process, usage })
                .collect(),
            ..sample
        }
    }
}
