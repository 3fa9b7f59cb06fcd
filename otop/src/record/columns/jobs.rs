//! The columns of a block's jobs.
//!
//! A job's start is stored as its difference from the end of the previous job on its ring.
//! The job's other times are stored as the lengths between them. These are the columns:
//!
//! ```text
//! queued                 ready                  run             started           done
//!   |-- dependency_wait --|-- scheduler_wait --|-- ring_wait --|-- execution --|
//!                               the previous job's end |- idle -|
//! ```

use super::Payload;
use super::differences::{FenceSeries, after, before, difference};
use crate::sample::{FenceId, Job, Outcome, Timeline};

// The bits of the `flags` column.
const HAS_QUEUED: u32 = 1 << 0;
const HAS_READY: u32 = 1 << 1;
const HAS_RUN: u32 = 1 << 2;
const HAS_STARTED: u32 = 1 << 3;
const HAS_DONE: u32 = 1 << 4;
const CARRIED: u32 = 1 << 5;

pub fn encode(timeline: &Timeline, payload: &mut Payload) {
    let mut coder = JobCoder::new(timeline);
    for job in &timeline.jobs {
        coder.encode(job, payload);
    }
}

/// Returns `None` if a column is too short, or a ring or owner is not one of the timeline's.
pub fn decode(payload: &Payload, timeline: &Timeline) -> Option<Vec<Job>> {
    let mut coder = JobCoder::new(timeline);
    let rows = payload.ring.len();
    let mut jobs = Vec::with_capacity(rows);
    for row in 0..rows {
        jobs.push(coder.decode(payload, row)?);
    }
    Some(jobs)
}

/// The values from earlier jobs that the next job's differences are taken from. Encoding and
/// decoding update them in the same way, so jobs must be decoded in order.
struct JobCoder {
    /// For each ring, when its latest job ended.
    ring_ends_ns: Vec<u64>,
    /// For each owner, the ids of its jobs.
    ids: Vec<FenceSeries>,
    /// For each owner, the fences that its jobs depend on.
    dependencies: Vec<FenceSeries>,
    /// The row at which the dependencies of the next job to be decoded begin.
    next_dependency_row: usize,
}

/// A job's times as they are stored. The flags say which of them the job really has.
struct StoredTimes {
    queued_ns: u64,
    ready_ns: u64,
    run_ns: u64,
    started_ns: u64,
    done_ns: u64,
}

impl StoredTimes {
    /// Fills in each time that the job lacks with the time before it, so that the difference is 0.
    /// A missing `queued_ns` becomes the first time that is known.
    fn of(job: &Job, ring_end_ns: u64) -> Self {
        let queued_ns = job.first_ns().unwrap_or(ring_end_ns);
        let ready_ns = job.ready_ns.unwrap_or(queued_ns);
        let run_ns = job.run_ns.unwrap_or(ready_ns);
        let started_ns = job.started_ns.unwrap_or(run_ns);
        let done_ns = job.done_ns.unwrap_or(started_ns);
        Self { queued_ns, ready_ns, run_ns, started_ns, done_ns }
    }
}

impl JobCoder {
    fn new(timeline: &Timeline) -> Self {
        Self {
            ring_ends_ns: vec![timeline.start_ns; timeline.rings.len()],
            ids: vec![FenceSeries::default(); timeline.owners.len()],
            dependencies: vec![FenceSeries::default(); timeline.owners.len()],
            next_dependency_row: 0,
        }
    }

    fn encode(&mut self, job: &Job, payload: &mut Payload) {
        // Few jobs have guessed time, so this column is only filled up to the last job that has
        // any.
        if job.guessed_ns > 0 {
            let earlier_rows = payload.ring.len();
            payload.guessed.resize(earlier_rows, 0);
            payload.guessed.push(job.guessed_ns);
        }
        payload.ring.push(job.ring);
        payload.owner.push(job.owner);
        payload.flags.push(flags_of(job));
        payload.outcome.push(code_of(job.outcome));

        let ids = &mut self.ids[job.owner as usize];
        payload.context.push(ids.context.encode(job.id.context));
        payload.seqno.push(ids.seqno.encode(job.id.seqno));

        self.encode_times(job, payload);
        self.encode_dependencies(job, payload);
    }

    fn decode(&mut self, payload: &Payload, row: usize) -> Option<Job> {
        let ring = *payload.ring.get(row)?;
        let owner = *payload.owner.get(row)?;
        let flags = *payload.flags.get(row)?;
        let has = |flag: u32| flags & flag != 0;
        let ids = self.ids.get_mut(owner as usize)?;
        let id = ids.decode(*payload.context.get(row)?, *payload.seqno.get(row)?);
        let times = self.decode_times(payload, row, ring)?;
        Some(Job {
            ring,
            owner,
            id,
            outcome: outcome_of(*payload.outcome.get(row)?)?,
            carried: has(CARRIED),
            queued_ns: has(HAS_QUEUED).then_some(times.queued_ns),
            ready_ns: has(HAS_READY).then_some(times.ready_ns),
            run_ns: has(HAS_RUN).then_some(times.run_ns),
            started_ns: has(HAS_STARTED).then_some(times.started_ns),
            done_ns: has(HAS_DONE).then_some(times.done_ns),
            guessed_ns: payload.guessed.get(row).copied().unwrap_or(0),
            dependencies: self.decode_dependencies(payload, row, owner)?,
            name: None,
        })
    }

    fn encode_times(&mut self, job: &Job, payload: &mut Payload) {
        let ring_end_ns = &mut self.ring_ends_ns[job.ring as usize];
        let times = StoredTimes::of(job, *ring_end_ns);
        payload.idle.push(difference(*ring_end_ns, times.started_ns));
        payload.dependency_wait.push(difference(times.queued_ns, times.ready_ns));
        payload.scheduler_wait.push(difference(times.ready_ns, times.run_ns));
        payload.ring_wait.push(difference(times.run_ns, times.started_ns));
        payload.execution.push(difference(times.started_ns, times.done_ns));
        *ring_end_ns = times.done_ns;
    }

    fn decode_times(&mut self, payload: &Payload, row: usize, ring: u32) -> Option<StoredTimes> {
        let ring_end_ns = self.ring_ends_ns.get_mut(ring as usize)?;
        let started_ns = after(*ring_end_ns, *payload.idle.get(row)?);
        let done_ns = after(started_ns, *payload.execution.get(row)?);
        let run_ns = before(started_ns, *payload.ring_wait.get(row)?);
        let ready_ns = before(run_ns, *payload.scheduler_wait.get(row)?);
        let queued_ns = before(ready_ns, *payload.dependency_wait.get(row)?);
        *ring_end_ns = done_ns;
        Some(StoredTimes { queued_ns, ready_ns, run_ns, started_ns, done_ns })
    }

    fn encode_dependencies(&mut self, job: &Job, payload: &mut Payload) {
        let series = &mut self.dependencies[job.owner as usize];
        payload.dependency_count.push(job.dependencies.len() as u32);
        for fence in &job.dependencies {
            payload.dependency_context.push(series.context.encode(fence.context));
            payload.dependency_seqno.push(series.seqno.encode(fence.seqno));
        }
    }

    fn decode_dependencies(
        &mut self,
        payload: &Payload,
        job_row: usize,
        owner: u32,
    ) -> Option<Vec<FenceId>> {
        let series = self.dependencies.get_mut(owner as usize)?;
        let mut fences = Vec::new();
        for _ in 0..*payload.dependency_count.get(job_row)? {
            let context_step = *payload.dependency_context.get(self.next_dependency_row)?;
            let seqno_step = *payload.dependency_seqno.get(self.next_dependency_row)?;
            fences.push(series.decode(context_step, seqno_step));
            self.next_dependency_row += 1;
        }
        Some(fences)
    }
}

fn flags_of(job: &Job) -> u32 {
    let flag_if = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
    flag_if(job.queued_ns.is_some(), HAS_QUEUED)
        | flag_if(job.ready_ns.is_some(), HAS_READY)
        | flag_if(job.run_ns.is_some(), HAS_RUN)
        | flag_if(job.started_ns.is_some(), HAS_STARTED)
        | flag_if(job.done_ns.is_some(), HAS_DONE)
        | flag_if(job.carried, CARRIED)
}

fn code_of(outcome: Outcome) -> u32 {
    match outcome {
        Outcome::InFlight => 0,
        Outcome::Done => 1,
        Outcome::Cancelled => 2,
        Outcome::Unsignalled => 3,
        Outcome::Vanished => 4,
    }
}

fn outcome_of(code: u32) -> Option<Outcome> {
    match code {
        0 => Some(Outcome::InFlight),
        1 => Some(Outcome::Done),
        2 => Some(Outcome::Cancelled),
        3 => Some(Outcome::Unsignalled),
        4 => Some(Outcome::Vanished),
        _ => None,
    }
}
