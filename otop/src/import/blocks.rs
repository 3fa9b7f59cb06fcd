//! The last step of an import: cutting the trace's one long timeline into blocks.
//!
//! A block is a [`Sample`] like those that the recorder writes. Playback can then treat a trace as
//! a recording, and read a part of it without looking at the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::event::Tracepoint;
use super::i915::RequestTracepoint;
use super::jobs::{AssembledJobs, RequestWait};
use super::trace::ParsedTrace;
use crate::drivers::{self, AMDGPU};
use crate::sample::{
    Coverage, DeviceReading, Indexer, Job, Outcome, ProcessId, ProcessReading, Sample, Signal,
    Submitter, Text, Timeline, Visit,
};

/// About this many jobs end in each block.
const JOBS_PER_BLOCK: usize = 4096;

/// A wait for one of i915's requests counts at the end of its block. So a block ends with the waits
/// that end within this time of its first one.
const WAIT_PRECISION_NS: u64 = 1_000_000;
/// A block repeats the devices, and the jobs that are in flight at its start. So that these are not
/// copied without end, gaps and waits may cause only this many copies for each event.
const COPIES_PER_EVENT: usize = 16;
const I915: &str = "i915";

/// Returns the blocks in the order of time. There is at least one. The times that the trace does
/// not cover have no block, unless it covers none at all.
pub fn split(trace: &ParsedTrace, assembled: &AssembledJobs) -> Vec<Sample> {
    let mut parts = assembled.gaps.covered_parts(&trace.span());
    let has_request_waits = trace.has(Tracepoint::Request(RequestTracepoint::WaitBegin))
        && trace.has(Tracepoint::Request(RequestTracepoint::WaitEnd));
    let has_requests = !assembled.i915_devices.is_empty();
    let coverage = Coverage {
        scheduler: true,
        marks: assembled.has_marks,
        untimed: !assembled.has_ends || parts.is_empty(),
        requests: has_requests,
        without_request_waits: has_requests && !has_request_waits,
        ..Coverage::default()
    };
    if parts.is_empty() {
        parts.push(trace.span());
    }
    let devices = devices(trace, assembled);
    let names = trace.threads.process_names();
    let mut samples = Cutter { trace, assembled, coverage, devices, names }.cut(parts);
    count_losses(trace, &mut samples);
    samples
}

/// Counts each loss in the first block after it, or else in the last block.
fn count_losses(trace: &ParsedTrace, samples: &mut [Sample]) {
    for loss in trace.buffers.losses() {
        let index = samples.partition_point(|sample| sample.monotonic_ns <= loss.span.end);
        let sample = &mut samples[index.min(samples.len() - 1)];
        sample.lost_events = sample.lost_events.saturating_add(loss.events);
    }
}

/// What every block is cut from.
struct Cutter<'a> {
    trace: &'a ParsedTrace,
    assembled: &'a AssembledJobs,
    coverage: Coverage,
    devices: Vec<DeviceReading>,
    /// The name of each process, by its pid.
    names: HashMap<u32, Text>,
}

impl Cutter<'_> {
    fn cut(&self, parts: Vec<Range<u64>>) -> Vec<Sample> {
        // The jobs are in the order of their ends.
        let jobs = &self.assembled.timeline.jobs;
        let count_ended_before =
            |ns: u64| jobs.partition_point(|job| if_before(job.done_ns, ns).is_some());
        let mut indexes_by_beginning: Vec<usize> = (0..jobs.len()).collect();
        indexes_by_beginning.sort_by_key(|&index| jobs[index].first_ns());
        let mut not_begun = indexes_by_beginning.into_iter().peekable();

        let mut samples = Vec::new();
        // These are indexes into `jobs`.
        let mut in_flight = BTreeSet::new();
        let mut spare_copies = self.trace.events.len() * COPIES_PER_EVENT;
        for part in parts {
            let mut start_ns = part.start;
            while start_ns < part.end {
                // At least as many jobs must end in a block as it repeats.
                let ended = count_ended_before(start_ns);
                let last_job = jobs.get(ended + JOBS_PER_BLOCK.max(in_flight.len()));
                let mut end_ns = match last_job.and_then(|job| job.done_ns) {
                    Some(done_ns) => part.end.min(done_ns + 1),
                    None => part.end,
                };
                if spare_copies > 0 {
                    end_ns = self.end_with_waits(start_ns..end_ns);
                }
                while let Some(index) =
                    not_begun.next_if(|&index| begins_before(&jobs[index], end_ns))
                {
                    in_flight.insert(index);
                }
                // The jobs that have ended have the lowest indexes, so this drops them.
                in_flight = in_flight.split_off(&ended);
                samples.push(self.sample(start_ns..end_ns, &in_flight));
                in_flight = in_flight.split_off(&count_ended_before(end_ns));
                spare_copies = spare_copies.saturating_sub(in_flight.len() + self.devices.len());
                start_ns = end_ns;
            }
            // The rest of such a trace is left out, and so counts as not covered.
            if spare_copies == 0 {
                break;
            }
        }
        samples
    }

    /// Where a block has to end for the sake of the waits for requests, within a span.
    fn end_with_waits(&self, span: Range<u64>) -> u64 {
        let Some(first) = self.request_waits(&span).first() else { return span.end };
        let close_by = span.start..span.end.min(first.end_ns + WAIT_PRECISION_NS);
        self.request_waits(&close_by).last().map_or(span.end, |last| last.end_ns + 1)
    }

    /// The waits for requests that end in a span.
    fn request_waits(&self, span: &Range<u64>) -> &[RequestWait] {
        let waits = &self.assembled.request_waits;
        let count_before = |ns: u64| waits.partition_point(|wait| wait.end_ns < ns);
        &waits[count_before(span.start)..count_before(span.end)]
    }

    /// `jobs` has the indexes of the jobs that are in flight at some time in the span.
    fn sample(&self, span: Range<u64>, jobs: &BTreeSet<usize>) -> Sample {
        let timeline = self.timeline(&span, jobs);
        let visits = self.visits(&span);
        Sample {
            monotonic_ns: span.end,
            devices: self.devices.clone(),
            processes: self.processes(&timeline, &visits),
            timeline,
            visits,
            coverage: self.coverage,
            ..Sample::default()
        }
    }

    fn visits(&self, span: &Range<u64>) -> Vec<Visit> {
        let mut visits = Vec::new();
        for wait in self.request_waits(span) {
            let pid = self.trace.threads.process_of(wait.tid);
            visits.push(Visit {
                process: ProcessId { pid, ..ProcessId::default() },
                device: wait.device.clone(),
                cpu_wait_ns: wait.end_ns - wait.start_ns,
            });
        }
        visits
    }

    fn timeline(&self, span: &Range<u64>, job_indexes: &BTreeSet<usize>) -> Timeline {
        let whole = &self.assembled.timeline;
        // A block lists only the rings and owners that it uses, so their indexes change.
        let mut used_rings = Indexer::default();
        let mut used_owners = Indexer::default();
        let mut jobs = Vec::with_capacity(job_indexes.len());
        for &index in job_indexes {
            let mut job = as_seen_in(&whole.jobs[index], span);
            job.ring = used_rings.place(job.ring);
            job.owner = used_owners.place(job.owner);
            jobs.push(job);
        }
        let mut timeline = whole.events_within(span, |owner| used_owners.place(owner));
        timeline.jobs = jobs;
        timeline.rings = pick(&whole.rings, &used_rings.list);
        timeline.owners = pick(&whole.owners, &used_owners.list);
        timeline.signals = self.signals(&timeline, span);
        timeline.name_fences(|context| self.trace.fence_names.get(&context).cloned());
        timeline
    }

    /// The signals of the fences that a block's jobs depend on. If the trace has no signal for a
    /// fence, the fence is left out, because it may have been signalled before the trace began.
    fn signals(&self, timeline: &Timeline, span: &Range<u64>) -> Vec<Signal> {
        let mut signals = Vec::new();
        for fence in timeline.outside_dependencies() {
            if let Some(&Some(time_ns)) = self.assembled.signals.get(&fence)
                && time_ns >= span.start
            {
                signals.push(Signal { fence, time_ns: if_before(Some(time_ns), span.end) });
            }
        }
        signals
    }

    /// The processes that a block mentions.
    fn processes(&self, timeline: &Timeline, visits: &[Visit]) -> Vec<ProcessReading> {
        let mut ids: BTreeSet<ProcessId> = visits.iter().map(|visit| visit.process).collect();
        for owner in &timeline.owners {
            if let Submitter::Process { id, .. } = owner.submitter {
                ids.insert(id);
            }
        }
        let mut processes = Vec::new();
        for id in ids {
            let name = self.names.get(&id.pid).cloned();
            processes.push(ProcessReading { id, name, ..ProcessReading::default() });
        }
        processes
    }
}

/// A job as a recorder would have seen it at the end of a span, without the times that came later.
fn as_seen_in(job: &Job, span: &Range<u64>) -> Job {
    let done_ns = if_before(job.done_ns, span.end);
    Job {
        outcome: if done_ns.is_some() { job.outcome } else { Outcome::InFlight },
        carried: begins_before(job, span.start),
        ready_ns: if_before(job.ready_ns, span.end),
        run_ns: if_before(job.run_ns, span.end),
        started_ns: if_before(job.started_ns, span.end),
        done_ns,
        ..job.clone()
    }
}

/// Keeps a time only if it is before the limit.
fn if_before(time_ns: Option<u64>, limit_ns: u64) -> Option<u64> {
    time_ns.filter(|&ns| ns < limit_ns)
}

fn begins_before(job: &Job, limit_ns: u64) -> bool {
    job.first_ns().is_none_or(|ns| ns < limit_ns)
}

fn pick<T: Clone>(items: &[T], indexes: &[u32]) -> Vec<T> {
    indexes.iter().map(|&index| items[index as usize].clone()).collect()
}

/// The devices of the timeline's rings. A trace names no driver, so this guesses one from the ring
/// names and puts it in `resembles`. `driver` is set only where the driver's own events prove it.
fn devices(trace: &ParsedTrace, assembled: &AssembledJobs) -> Vec<DeviceReading> {
    let has_amdgpu_events = trace.has(Tracepoint::AmdgpuSubmit) || trace.has(Tracepoint::AmdgpuRun);
    let mut devices: BTreeMap<&Text, DeviceReading> = BTreeMap::new();
    for ring in &assembled.timeline.rings {
        let device = devices.entry(&ring.device).or_insert_with(|| DeviceReading {
            id: ring.device.clone(),
            ..DeviceReading::default()
        });
        if device.resembles.is_none() {
            device.resembles = drivers::by_ring(&ring.name).map(Text::from);
        }
        let may_be_amdgpu = device.resembles.as_deref().is_none_or(|driver| driver == AMDGPU);
        if has_amdgpu_events && may_be_amdgpu {
            device.driver = Some(AMDGPU.into());
        }
    }
    for id in &assembled.i915_devices {
        let driver = Some(I915.into());
        devices.insert(id, DeviceReading { id: id.clone(), driver, ..DeviceReading::default() });
    }
    devices.into_values().collect()
}
