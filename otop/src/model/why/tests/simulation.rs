//! A small scheduler that turns plans into jobs, and a recorder that cuts those into samples.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use crate::model::tests::{CARD, MS, id};
use crate::sample::{
    Coverage, DeviceReading, FenceId, Job, Outcome, Owner, ProcessReading, Ring, Sample, Submitter,
    Timeline,
};

pub const RINGS: [&str; 3] = ["gfx", "compute", "copy"];
pub const GFX: u32 = 0;
pub const COMPUTE: u32 = 1;
pub const COPY: u32 = 2;

pub const NAMES: [&str; 4] = ["compositor", "blender", "decoder", "player"];
pub const COMPOSITOR: u32 = 0;
pub const BLENDER: u32 = 1;
pub const DECODER: u32 = 2;
pub const PLAYER: u32 = 3;

/// A job that a process will submit. Its times are in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// An index into `NAMES`.
    pub owner: u32,
    /// An index into `RINGS`.
    pub ring: u32,
    pub queued: u64,
    pub length: u64,
    /// The index of an earlier plan that this one depends on.
    pub after: Option<usize>,
}

pub fn plan(owner: u32, ring: u32, queued: u64, length: u64) -> Plan {
    Plan { owner, ring, queued, length, after: None }
}

/// The pids of the processes in `NAMES` are 10 to 13.
pub fn pid_of(owner: u32) -> u32 {
    10 + owner
}

/// A player waits for a decoder, which is behind blender on another ring.
pub fn chain() -> Vec<Plan> {
    vec![
        plan(BLENDER, COPY, 0, 40),
        plan(DECODER, COPY, 1, 5),
        Plan { after: Some(1), ..plan(PLAYER, GFX, 2, 1) },
        plan(COMPOSITOR, GFX, 44, 3),
    ]
}

/// Runs the plans. Each ring executes one job at a time, and takes the oldest that is ready.
pub fn play(plans: &[Plan]) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    for plan in plans {
        jobs.push(submit(plan, &jobs));
    }
    let mut now_ms = 0;
    let mut ring_free_at_ms = [0; RINGS.len()];
    while jobs.iter().any(|job| job.done_ns.is_none()) {
        for (index, plan) in plans.iter().enumerate() {
            let free_at_ms = &mut ring_free_at_ms[plan.ring as usize];
            if *free_at_ms <= now_ms && is_ready(plan, index, &jobs, now_ms) {
                *free_at_ms = now_ms + plan.length;
                let job = &mut jobs[index];
                job.run_ns = Some(now_ms * MS);
                job.started_ns = Some(now_ms * MS);
                job.done_ns = Some((now_ms + plan.length) * MS);
            }
        }
        now_ms += 1;
    }
    jobs
}

fn submit(plan: &Plan, earlier: &[Job]) -> Job {
    // Each process has a queue on each ring. A queue takes two fence contexts: one for the
    // hand-overs of its jobs, and the next for their ends.
    let queue = u64::from(plan.owner) * RINGS.len() as u64 + u64::from(plan.ring);
    Job {
        ring: plan.ring,
        owner: plan.owner,
        id: FenceId { context: 2 + 2 * queue, seqno: 1 + earlier.len() as u64 },
        outcome: Outcome::Done,
        queued_ns: Some(plan.queued * MS),
        dependencies: plan.after.iter().map(|&other| earlier[other].id).collect(),
        ..Job::default()
    }
}

/// Whether nothing but its ring keeps a job from starting.
fn is_ready(plan: &Plan, index: usize, jobs: &[Job], now_ms: u64) -> bool {
    let job = &jobs[index];
    let is_waiting = plan.queued <= now_ms && job.started_ns.is_none();
    let is_released =
        plan.after.is_none_or(|other| jobs[other].done_ns.is_some_and(|ns| ns <= now_ms * MS));
    let mut ahead_in_queue =
        jobs[..index].iter().filter(|other| other.id.context == job.id.context);
    is_waiting && is_released && ahead_in_queue.all(|other| other.started_ns.is_some())
}

/// The samples that a recorder would have taken, one every `every_ms` milliseconds.
pub fn blocks(jobs: &[Job], every_ms: u64) -> Vec<Sample> {
    let last_ns = jobs.iter().filter_map(|job| job.done_ns).max().unwrap_or(0);
    let starts_ns = (0..=last_ns).step_by((every_ms * MS) as usize);
    starts_ns.map(|start_ns| block(jobs, start_ns..start_ns + every_ms * MS)).collect()
}

fn block(jobs: &[Job], span: Range<u64>) -> Sample {
    let mut sample = Sample {
        time: Some(UNIX_EPOCH + Duration::from_nanos(span.end)),
        monotonic_ns: span.end,
        devices: vec![DeviceReading { id: CARD.into(), ..DeviceReading::default() }],
        coverage: Coverage { scheduler: true, ..Coverage::default() },
        timeline: Timeline { start_ns: span.start, ..Timeline::default() },
        ..Sample::default()
    };
    for (id, name) in (0..).zip(RINGS) {
        sample.timeline.rings.push(Ring { device: CARD.into(), name: name.into(), id });
    }
    for (owner, name) in (0..).zip(NAMES) {
        let id = id(pid_of(owner));
        sample.processes.push(ProcessReading { id, name: Some(name.into()), ..Default::default() });
        let submitter = Submitter::Process { id, marked: true };
        sample.timeline.owners.push(Owner { submitter, tid: None, thread: None });
    }
    sample.timeline.jobs = jobs.iter().filter_map(|job| as_seen_in(job, &span)).collect();
    sample
}

/// The job as a sample of this span would show it, without the times that come after the span.
/// Returns `None` if the job was not in flight at any time in the span.
fn as_seen_in(job: &Job, span: &Range<u64>) -> Option<Job> {
    let queued_ns = job.queued_ns?;
    let done_ns = job.done_ns?;
    if queued_ns >= span.end || done_ns < span.start {
        return None;
    }
    let if_past = |time_ns: Option<u64>| time_ns.filter(|&ns| ns < span.end);
    Some(Job {
        carried: queued_ns < span.start,
        outcome: if done_ns < span.end { job.outcome } else { Outcome::InFlight },
        run_ns: if_past(job.run_ns),
        started_ns: if_past(job.started_ns),
        done_ns: if_past(job.done_ns),
        ..job.clone()
    })
}
