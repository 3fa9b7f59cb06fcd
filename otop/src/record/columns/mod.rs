//! A block's payload. Jobs, waits and vblanks are stored as columns of small
//! differences, which compress well; all else is JSON. A number or name that a
//! release has used is never used for anything else.

use prost::Message;
use prost::encoding::decode_varint;
use serde_json::Value;

use crate::sample::{FenceId, Job, Outcome, Sample, Timeline, Vblank, Wait};

/// Of jobs, waits, vblanks or dependencies.
pub const MOST_ROWS: usize = 1 << 19;

const OUTCOMES: [Outcome; 5] =
    [Outcome::InFlight, Outcome::Done, Outcome::Cancelled, Outcome::Unsignalled, Outcome::Vanished];
/// The bits below say which of its five times a job has.
const CARRIED: u32 = 1 << 5;
const STARTED: usize = 3;

#[derive(Message)]
#[rustfmt::skip]
struct Payload {
    #[prost(bytes, tag = "1")] sample: Vec<u8>,

    #[prost(uint32, repeated, tag = "2")] ring: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")] owner: Vec<u32>,
    #[prost(uint32, repeated, tag = "4")] flags: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")] outcome: Vec<u32>,
    #[prost(sint64, repeated, tag = "6")] context: Vec<i64>,
    #[prost(sint64, repeated, tag = "7")] seqno: Vec<i64>,
    #[prost(sint64, repeated, tag = "8")] idle: Vec<i64>,
    #[prost(sint64, repeated, tag = "9")] dependency_wait: Vec<i64>,
    #[prost(sint64, repeated, tag = "10")] scheduler_wait: Vec<i64>,
    #[prost(sint64, repeated, tag = "11")] ring_wait: Vec<i64>,
    #[prost(sint64, repeated, tag = "12")] execution: Vec<i64>,
    #[prost(uint32, repeated, tag = "13")] dependencies: Vec<u32>,
    #[prost(sint64, repeated, tag = "14")] dependency_context: Vec<i64>,
    #[prost(sint64, repeated, tag = "15")] dependency_seqno: Vec<i64>,

    #[prost(uint32, repeated, tag = "16")] wait_owner: Vec<u32>,
    #[prost(sint64, repeated, tag = "17")] wait_context: Vec<i64>,
    #[prost(sint64, repeated, tag = "18")] wait_seqno: Vec<i64>,
    #[prost(sint64, repeated, tag = "19")] wait_end: Vec<i64>,
    #[prost(sint64, repeated, tag = "20")] wait_length: Vec<i64>,

    #[prost(sint64, repeated, tag = "21")] vblank_time: Vec<i64>,
    #[prost(uint32, repeated, tag = "22")] vblank_crtc: Vec<u32>,
    #[prost(uint32, repeated, tag = "23")] vblank_count: Vec<u32>,

    /// One for each job, up to the last that has any.
    #[prost(uint64, repeated, tag = "24")] guessed: Vec<u64>,
}

/// Stores `value` as its difference from the last one.
fn put(column: &mut Vec<i64>, last: &mut u64, value: u64) {
    column.push(value.wrapping_sub(std::mem::replace(last, value)) as i64);
}

fn take(column: &[i64], row: usize, last: &mut u64) -> Option<u64> {
    *last = last.wrapping_add_signed(*column.get(row)?);
    Some(*last)
}

fn take_fence(columns: [&[i64]; 2], row: usize, last: &mut FenceId) -> Option<FenceId> {
    take(columns[0], row, &mut last.context)?;
    take(columns[1], row, &mut last.seqno).map(|_| *last)
}

/// The latest values, which the next are stored against.
struct Latest {
    ring_end_ns: Vec<u64>,
    /// For each owner: its job's, dependency's and wait's fence.
    fences: Vec<[FenceId; 3]>,
    wait_ns: u64,
    vblank_ns: u64,
}

impl Latest {
    fn new(timeline: &Timeline) -> Self {
        let start_ns = timeline.start_ns;
        let fences = vec![Default::default(); timeline.owners.len()];
        Self {
            ring_end_ns: vec![start_ns; timeline.rings.len()],
            fences,
            wait_ns: start_ns,
            vblank_ns: start_ns,
        }
    }
}

pub fn encode(sample: &Sample) -> serde_json::Result<Vec<u8>> {
    let mut json = serde_json::to_value(sample)?;
    drop_nulls(&mut json);
    let mut out = Payload { sample: serde_json::to_vec(&json)?, ..Payload::default() };
    let timeline = &sample.timeline;
    let mut latest = Latest::new(timeline);
    timeline.jobs.iter().for_each(|job| out.put_job(job, &mut latest));
    for wait in &timeline.waits {
        let [.., last] = &mut latest.fences[wait.owner as usize];
        out.wait_owner.push(wait.owner);
        put(&mut out.wait_context, &mut last.context, wait.fence.context);
        put(&mut out.wait_seqno, &mut last.seqno, wait.fence.seqno);
        put(&mut out.wait_end, &mut latest.wait_ns, wait.end_ns);
        out.wait_length.push(wait.end_ns.wrapping_sub(wait.start_ns) as i64);
    }
    for vblank in &timeline.vblanks {
        put(&mut out.vblank_time, &mut latest.vblank_ns, vblank.time_ns);
        out.vblank_crtc.push(vblank.crtc);
        out.vblank_count.push(vblank.count);
    }
    Ok(out.encode_to_vec())
}

/// Cuts what [`encode`] made into its fields: each is a tag, a length and that many bytes.
pub fn fields(mut payload: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let mut rest = payload;
        decode_varint(&mut rest).ok()?;
        let length = decode_varint(&mut rest).ok()? as usize;
        payload.split_off(..payload.len() - rest.len() + length)
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub fn decode(bytes: &[u8]) -> Option<Sample> {
    let payload = Payload::decode(bytes).ok()?;
    let rows = [
        payload.ring.len(),
        payload.wait_owner.len(),
        payload.vblank_time.len(),
        payload.dependency_seqno.len(),
    ];
    rows.iter().all(|&rows| rows <= MOST_ROWS).then_some(())?;
    let mut sample: Sample = serde_json::from_slice(&payload.sample).ok()?;
    let timeline = &mut sample.timeline;
    let waiters = timeline.open_waits.iter().map(|wait| wait.owner);
    let mut owners = waiters.chain(timeline.evictions.iter().map(|eviction| eviction.owner));
    owners.all(|owner| (owner as usize) < timeline.owners.len()).then_some(())?;
    let (mut latest, mut dependencies) = (Latest::new(timeline), 0);
    timeline.jobs.reserve_exact(rows[0]);
    for row in 0..rows[0] {
        timeline.jobs.push(payload.take_job(row, &mut dependencies, &mut latest)?);
    }
    for (row, &owner) in payload.wait_owner.iter().enumerate() {
        let [.., last] = latest.fences.get_mut(owner as usize)?;
        let fence = take_fence([&payload.wait_context, &payload.wait_seqno], row, last)?;
        let end_ns = take(&payload.wait_end, row, &mut latest.wait_ns)?;
        let start_ns = end_ns.wrapping_sub(*payload.wait_length.get(row)? as u64);
        timeline.waits.push(Wait { owner, fence, start_ns, end_ns });
    }
    for (row, (&crtc, &count)) in payload.vblank_crtc.iter().zip(&payload.vblank_count).enumerate()
    {
        timeline.vblanks.push(Vblank {
            time_ns: take(&payload.vblank_time, row, &mut latest.vblank_ns)?,
            crtc,
            count,
        });
    }
    Some(sample)
}

impl Payload {
    fn put_job(&mut self, job: &Job, latest: &mut Latest) {
        let present = (0..).zip(job.times()).map(|(bit, time)| u32::from(time.is_some()) << bit);
        self.flags.push(present.sum::<u32>() | if job.carried { CARRIED } else { 0 });
        if job.guessed_ns > 0 {
            self.guessed.resize(self.ring.len(), 0);
            self.guessed.push(job.guessed_ns);
        }
        self.ring.push(job.ring);
        self.owner.push(job.owner);
        self.outcome.extend(
            (0..).zip(OUTCOMES).find(|(_, outcome)| *outcome == job.outcome).map(|(code, _)| code),
        );

        // A time that it lacks is stored as its neighbour's, which makes a 0.
        let ring_end_ns = &mut latest.ring_end_ns[job.ring as usize];
        let mut filler = job.first_ns().unwrap_or(*ring_end_ns);
        let times = job.times().map(|time| {
            filler = time.unwrap_or(filler);
            filler
        });
        put(&mut self.idle, ring_end_ns, times[STARTED]);
        *ring_end_ns = times[STARTED + 1];
        let spans = [
            &mut self.dependency_wait,
            &mut self.scheduler_wait,
            &mut self.ring_wait,
            &mut self.execution,
        ];
        spans
            .into_iter()
            .zip(times.windows(2))
            .for_each(|(column, pair)| column.push(pair[1].wrapping_sub(pair[0]) as i64));

        let [own, dependency, _] = &mut latest.fences[job.owner as usize];
        put(&mut self.context, &mut own.context, job.id.context);
        put(&mut self.seqno, &mut own.seqno, job.id.seqno);
        self.dependencies.push(job.dependencies.len() as u32);
        for fence in &job.dependencies {
            put(&mut self.dependency_context, &mut dependency.context, fence.context);
            put(&mut self.dependency_seqno, &mut dependency.seqno, fence.seqno);
        }
    }

    fn take_job(
        &self,
        row: usize,
        next_dependency: &mut usize,
        latest: &mut Latest,
    ) -> Option<Job> {
        let (ring, owner, flags) =
            (*self.ring.get(row)?, *self.owner.get(row)?, *self.flags.get(row)?);
        let ring_end_ns = latest.ring_end_ns.get_mut(ring as usize)?;
        let started = take(&self.idle, row, ring_end_ns)?;
        let done = take(&self.execution, row, ring_end_ns)?;
        let run = started.wrapping_sub(*self.ring_wait.get(row)? as u64);
        let ready = run.wrapping_sub(*self.scheduler_wait.get(row)? as u64);
        let queued = ready.wrapping_sub(*self.dependency_wait.get(row)? as u64);
        let time = |bit: u32, ns| (flags >> bit & 1 != 0).then_some(ns);

        let [own, dependency, _] = latest.fences.get_mut(owner as usize)?;
        let first = *next_dependency;
        *next_dependency += *self.dependencies.get(row)? as usize;
        let dependency =
            |row| take_fence([&self.dependency_context, &self.dependency_seqno], row, dependency);
        Some(Job {
            ring,
            owner,
            id: take_fence([&self.context, &self.seqno], row, own)?,
            outcome: *OUTCOMES.get(*self.outcome.get(row)? as usize)?,
            carried: flags & CARRIED != 0,
            queued_ns: time(0, queued),
            ready_ns: time(1, ready),
            run_ns: time(2, run),
            started_ns: time(3, started),
            done_ns: time(4, done),
            guessed_ns: self.guessed.get(row).copied().unwrap_or(0),
            dependencies: (first..*next_dependency).map(dependency).collect::<Option<_>>()?,
        })
    }
}
