//! The last step of an import: cutting the trace's one long timeline into blocks.
//!
//! A block is a [`Sample`] like those that the recorder writes. Playback can then treat a trace as
//! a recording, and read a part of it without looking at the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::event::Tracepoint;
use super::jobs::AssembledJobs;
use super::trace::ParsedTrace;
use crate::drivers::{self, AMDGPU};
use crate::sample::{
    Coverage, DeviceReading, Indexer, Job, Outcome, ProcessId, ProcessReading, Sample, Signal,
    Submitter, Text, Timeline,
};

/// About this many jobs end in each block.
const JOBS_PER_BLOCK: usize = 4096;

/// Returns the blocks in the order of time. There is at least one, and there are no gaps.
pub fn split(trace: &ParsedTrace, assembled: &AssembledJobs) -> Vec<Sample> {
    let whole_span = match (trace.events.first(), trace.events.last()) {
        (Some(first), Some(last)) => first.time_ns..last.time_ns + 1,
        _ => 0..1,
    };
    let cutter = Cutter { trace, assembled, devices: devices(trace, &assembled.timeline) };

    // The jobs are in the order of their ends.
    let jobs = &assembled.timeline.jobs;
    let count_ended_before =
        |ns: u64| jobs.partition_point(|job| if_before(job.done_ns, ns).is_some());
    let mut indexes_by_beginning: Vec<usize> = (0..jobs.len()).collect();
    indexes_by_beginning.sort_by_key(|&index| jobs[index].first_ns());
    let mut not_begun = indexes_by_beginning.into_iter().peekable();

    let mut samples = Vec::new();
    // These are indexes into `jobs`.
    let mut in_flight = BTreeSet::new();
    let mut start_ns = whole_span.start;
    while start_ns < whole_span.end {
        // A block repeats the jobs that are in flight at its start. At least as many jobs must end
        // in it, or a long backlog would be copied into block after block.
        let last_job = count_ended_before(start_ns) + JOBS_PER_BLOCK.max(in_flight.len());
        let end_ns = match jobs.get(last_job).and_then(|job| job.done_ns) {
            Some(done_ns) => done_ns + 1,
            None => whole_span.end,
        };
        while let Some(index) = not_begun.next_if(|&index| begins_before(&jobs[index], end_ns)) {
            in_flight.insert(index);
        }
        samples.push(cutter.sample(start_ns..end_ns, &in_flight));
        // The jobs that have ended have the lowest indexes, so this drops them.
        in_flight = in_flight.split_off(&count_ended_before(end_ns));
        start_ns = end_ns;
    }
    samples
}

/// What every block is cut from.
struct Cutter<'a> {
    trace: &'a ParsedTrace,
    assembled: &'a AssembledJobs,
    devices: Vec<DeviceReading>,
}

impl Cutter<'_> {
    /// `jobs` has the indexes of the jobs that are in flight at some time in the span.
    fn sample(&self, span: Range<u64>, jobs: &BTreeSet<usize>) -> Sample {
        let timeline = self.timeline(&span, jobs);
        let coverage = Coverage {
            scheduler: true,
            marks: self.assembled.has_marks,
            untimed: !self.assembled.has_ends,
            ..Coverage::default()
        };
        Sample {
            monotonic_ns: span.end,
            devices: self.devices.clone(),
            processes: self.processes(&timeline),
            timeline,
            coverage,
            ..Sample::default()
        }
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

    /// The processes of a block's owners. A process is named after its main thread. If the trace
    /// lacks that name, the process is named after a thread that used the GPU.
    fn processes(&self, timeline: &Timeline) -> Vec<ProcessReading> {
        let mut processes: BTreeMap<ProcessId, ProcessReading> = BTreeMap::new();
        for owner in &timeline.owners {
            if let Submitter::Process { id, .. } = owner.submitter {
                let name = self.trace.thread_names.get(&id.pid).or(owner.thread.as_ref()).cloned();
                processes.insert(id, ProcessReading { id, name, ..ProcessReading::default() });
            }
        }
        processes.into_values().collect()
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
/// names and puts it in `resembles`. `driver` is set only for amdgpu, whose own events prove it.
fn devices(trace: &ParsedTrace, timeline: &Timeline) -> Vec<DeviceReading> {
    let has_amdgpu_events = trace.has(Tracepoint::AmdgpuSubmit) || trace.has(Tracepoint::AmdgpuRun);
    let mut devices: BTreeMap<&Text, DeviceReading> = BTreeMap::new();
    for ring in &timeline.rings {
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
    devices.into_values().collect()
}
