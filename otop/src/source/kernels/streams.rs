//! Turning kernels and copies into the jobs of a timeline.
//!
//! A stream's kernels are one ring, and its copies another. A ring runs one job at a time, but a
//! stream's kernels can overlap, as in a graph. Those that do get further rings, called lanes.

use foldhash::HashMap;

use super::inbox::Operation;
use crate::drivers::streams::ring_name;
use crate::sample::{FenceId, Job, Outcome, Owner, ProcessId, Ring, Sample, Submitter, Text};

const MOST_LANES: usize = 64;
/// A stream that has had no work for this long is forgotten.
const STREAM_KEPT_NS: u64 = 60_000_000_000;
/// The jobs' ids begin far above those of the kernel's fences.
const FIRST_CONTEXT: u64 = 1 << 48;
/// A job's id stands for two contexts, and a search for it looks at both neighbours.
const CONTEXT_STEP: u64 = 4;

/// Where an operation ran, in otop's terms.
pub struct Origin {
    pub process: ProcessId,
    pub device: Text,
}

#[derive(Default)]
pub struct Streams {
    streams: HashMap<StreamKey, Stream>,
    lanes_ever: u64,
    /// The jobs that outlast the latest sample, with their whole times.
    unfinished: Vec<Placed>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StreamKey {
    tracee: u64,
    device: u32,
    stream: u32,
    is_copy: bool,
}

struct Stream {
    origin: Origin,
    lanes: Vec<Lane>,
}

struct Lane {
    context: u64,
    jobs: u64,
    end_ns: u64,
}

struct Placed {
    operation: Operation,
    id: FenceId,
    is_carried: bool,
}

impl StreamKey {
    fn of(operation: &Operation) -> Self {
        let Operation { tracee, device, stream, is_copy, .. } = *operation;
        Self { tracee, device, stream, is_copy }
    }
}

impl Streams {
    /// Adds the operations that start in a sample to it, and those that have not ended since an
    /// earlier one. Samples must come in the order of time.
    pub fn add_to(
        &mut self,
        sample: &mut Sample,
        mut operations: Vec<Operation>,
        origin_of: impl Fn(&Operation) -> Origin,
    ) {
        operations.sort_by_key(|operation| operation.start_ns);
        let mut all = std::mem::take(&mut self.unfinished);
        for operation in operations {
            all.push(self.place(operation, &origin_of));
        }
        all.sort_by_key(|placed| placed.operation.end_ns);

        let end_ns = sample.monotonic_ns;
        let had_other_jobs = !sample.timeline.jobs.is_empty();
        let mut blanks: HashMap<u64, Job> = HashMap::default();
        sample.timeline.jobs.reserve(all.len());
        for placed in all {
            let blank = blanks.entry(placed.id.context);
            let blank = blank.or_insert_with(|| self.blank_job(&placed, sample));
            sample.timeline.jobs.push(job_of(&placed, blank, end_ns));
            if placed.operation.end_ns >= end_ns {
                self.unfinished.push(Placed { is_carried: true, ..placed });
            }
        }
        if had_other_jobs {
            sample.timeline.jobs.sort_by_key(|job| job.done_ns.unwrap_or(u64::MAX));
        }

        let is_recent = |lane: &Lane| end_ns.saturating_sub(lane.end_ns) < STREAM_KEPT_NS;
        self.streams.retain(|_, stream| stream.lanes.iter().any(is_recent));
    }

    /// Puts an operation on the first lane of its stream that is free.
    fn place(&mut self, operation: Operation, origin_of: impl Fn(&Operation) -> Origin) -> Placed {
        let stream = self.streams.entry(StreamKey::of(&operation));
        let stream =
            stream.or_insert_with(|| Stream { origin: origin_of(&operation), lanes: vec![] });
        let lanes = &mut stream.lanes;
        let free = lanes.iter().position(|lane| lane.end_ns <= operation.start_ns);
        if free.is_none() && lanes.len() < MOST_LANES {
            let context = FIRST_CONTEXT + CONTEXT_STEP * self.lanes_ever;
            self.lanes_ever += 1;
            lanes.push(Lane { context, jobs: 0, end_ns: 0 });
        }
        let index = free.unwrap_or(lanes.len() - 1);
        let lane = &mut lanes[index];
        lane.jobs += 1;
        lane.end_ns = lane.end_ns.max(operation.end_ns);
        let id = FenceId { context: lane.context, seqno: lane.jobs };
        Placed { operation, id, is_carried: false }
    }

    /// Adds a lane's ring and owner to a sample, and returns a job that has only those two.
    fn blank_job(&self, placed: &Placed, sample: &mut Sample) -> Job {
        let key = StreamKey::of(&placed.operation);
        let origin = &self.streams[&key].origin;
        let timeline = &mut sample.timeline;
        let name = ring_name(key.stream, key.is_copy);
        timeline.rings.push(Ring { device: origin.device.clone(), name, id: placed.id.context });

        let submitter = Submitter::Process { id: origin.process, marked: true };
        let owner = Owner { submitter, tid: None, thread: None };
        let known = timeline.owners.iter().position(|other| *other == owner);
        if known.is_none() {
            timeline.owners.push(owner);
        }
        Job {
            ring: timeline.rings.len() as u32 - 1,
            owner: known.unwrap_or(timeline.owners.len() - 1) as u32,
            ..Job::default()
        }
    }
}

/// The job as a sample that ends at `end_ns` shows it.
fn job_of(placed: &Placed, blank: &Job, end_ns: u64) -> Job {
    let operation = &placed.operation;
    let is_done = operation.end_ns < end_ns;
    Job {
        id: placed.id,
        name: Some(operation.name.clone()),
        outcome: if is_done { Outcome::Done } else { Outcome::InFlight },
        carried: placed.is_carried,
        queued_ns: operation.queued_ns,
        started_ns: Some(operation.start_ns),
        done_ns: is_done.then_some(operation.end_ns),
        ..blank.clone()
    }
}
