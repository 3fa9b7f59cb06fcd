//! The last second or two of jobs, waits and CPU readings, kept so that a path can cross samples.

use std::ops::Range;

use foldhash::HashMap;

use crate::drivers::{SharedRings, uses_shaders};
use crate::model::timeline::{ResolvedJob, ResolvedOwner, ResolvedRing, ResolvedTimeline};
use crate::sample::{CpuReading, FenceId, ProcessId, Ring, Text, job_ids};

/// What ended this long before the start of the latest sample may be forgotten.
const KEPT_NS: u64 = 1_000_000_000;
/// A process that does nothing for this long is forgotten.
const PROCESS_KEPT_NS: u64 = 10_000_000_000;
/// The driver moves buffers during the call that queues a job, so up to this long before the job.
const EVICTION_LEAD_NS: u64 = 1_000_000;

/// Takes timelines in the order of time. It forgets everything at a gap between them.
#[derive(Clone, Default)]
pub struct History {
    end_ns: u64,
    /// Old records were last removed at this time.
    pruned_ns: u64,
    jobs: HashMap<FenceId, PastJob>,
    /// The jobs that were in flight at `end_ns`.
    in_flight: Vec<FenceId>,
    /// When the fences that belong to no job were signalled.
    signals: HashMap<FenceId, u64>,
    pub(super) rings: Vec<RingLog>,
    ring_indexes: HashMap<Ring, usize>,
    pub(super) processes: HashMap<ProcessId, ProcessLog>,
    evictions: Vec<PastEviction>,
}

#[derive(Clone)]
pub struct PastJob {
    pub id: FenceId,
    /// Whose call queued it. A job that the driver adds to a process's call counts as that
    /// process's.
    pub process: Option<ProcessId>,
    /// Whether it is the driver's own work, such as a page-table update or a buffer's move.
    pub is_housekeeping: bool,
    pub has_timed_out: bool,
    pub is_done: bool,
    /// When it was queued, or else the earliest of its times that is known.
    pub queued_ns: u64,
    /// When it began to execute, or when firmware took it. It is `end_ns` if that never happened.
    pub started_ns: u64,
    /// When it ended, or the end of the history if it is still in flight.
    pub end_ns: u64,
    pub(super) ring: usize,
    pub(super) dependencies: Vec<FenceId>,
}

#[derive(Clone)]
pub(super) struct RingLog {
    pub device: Text,
    pub engine: Text,
    pub is_in_order: bool,
    pub sharing: Option<&'static SharedRings>,
    /// The executions on it, in the order of time.
    runs: Vec<Run>,
}

#[derive(Clone)]
struct Run {
    span: Range<u64>,
    job: FenceId,
}

/// What one process did. Each list is in the order of time.
#[derive(Clone, Default)]
pub(super) struct ProcessLog {
    name: Option<Text>,
    last_seen_ns: u64,
    /// When another process last depended on one of its jobs, or waited for one.
    last_consumed_ns: Option<u64>,
    pub submissions: Vec<Submission>,
    pub waits: Vec<PastWait>,
    /// The key is a thread's id.
    pub threads: HashMap<u32, Vec<CpuReading>>,
}

#[derive(Clone)]
pub(super) struct Submission {
    pub time_ns: u64,
    pub job: FenceId,
}

#[derive(Clone)]
pub(super) struct PastWait {
    pub span: Range<u64>,
    pub fence: FenceId,
}

#[derive(Clone)]
pub struct PastEviction {
    time_ns: u64,
    /// The process that needed the room.
    pub mover: Option<ProcessId>,
    pub buffer_owner: Option<ProcessId>,
}

impl PastJob {
    pub fn run_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.started_ns)
    }
}

impl History {
    pub fn add(&mut self, timeline: &ResolvedTimeline) {
        let span = timeline.span();
        if span.start != self.end_ns {
            *self = Self::default();
        }
        self.end_ns = span.end;
        if span.start.saturating_sub(self.pruned_ns) >= KEPT_NS {
            self.pruned_ns = span.start;
            self.prune(span.start.saturating_sub(KEPT_NS));
        }

        for owner in timeline.submitters() {
            self.meet(owner);
        }
        if timeline.has_job_ends() {
            self.add_jobs(timeline);
        }
        self.add_events(timeline);
        self.sort();
    }

    pub fn end_ns(&self) -> u64 {
        self.end_ns
    }

    /// The job that a fence belongs to.
    pub fn job(&self, fence: FenceId) -> Option<&PastJob> {
        if fence == FenceId::default() {
            return None;
        }
        job_ids(fence).iter().find_map(|id| self.jobs.get(id))
    }

    pub fn jobs_in_flight(&self) -> impl Iterator<Item = &PastJob> {
        self.in_flight.iter().filter_map(|id| self.jobs.get(id))
    }

    /// The job before this one in its queue.
    pub fn predecessor(&self, job: &PastJob) -> Option<&PastJob> {
        self.jobs.get(&FenceId { context: job.id.context, seqno: job.id.seqno.checked_sub(1)? })
    }

    pub fn name(&self, process: ProcessId) -> Option<Text> {
        self.processes.get(&process)?.name.clone()
    }

    pub fn engine(&self, job: &PastJob) -> &Text {
        &self.rings[job.ring].engine
    }

    /// Whether another process has lately used what this one draws, as a compositor does.
    pub fn is_consumed(&self, process: ProcessId) -> bool {
        let consumed_ns = self.processes.get(&process).and_then(|log| log.last_consumed_ns);
        consumed_ns.is_some_and(|time_ns| self.end_ns.saturating_sub(time_ns) < PROCESS_KEPT_NS)
    }

    /// The eviction that a job of the driver carried out, if it was such a job.
    pub fn eviction_by(&self, job: &PastJob) -> Option<&PastEviction> {
        if !job.is_housekeeping {
            return None;
        }
        let earliest_ns = job.queued_ns.saturating_sub(EVICTION_LEAD_NS);
        let first = self.evictions.partition_point(|eviction| eviction.time_ns < earliest_ns);
        let eviction = self.evictions.get(first)?;
        let is_in_same_call = eviction.time_ns <= job.queued_ns.saturating_add(EVICTION_LEAD_NS);
        is_in_same_call.then_some(eviction)
    }

    /// Another process that used the shaders through another ring for most of a job's execution.
    pub fn company_of(&self, job: &PastJob) -> Option<&PastJob> {
        let own = &self.rings[job.ring];
        if !uses_shaders(&own.engine) {
            return None;
        }
        let mut shared_ns = 0u64;
        let mut company = None;
        for (index, ring) in self.rings.iter().enumerate() {
            if index == job.ring || ring.device != own.device || !uses_shaders(&ring.engine) {
                continue;
            }
            for (span, other) in self.runs_within(index, job.started_ns..job.end_ns) {
                if other.process != job.process {
                    shared_ns = shared_ns.saturating_add(span.end - span.start);
                    company = Some(other);
                }
            }
        }
        if shared_ns > job.run_ns() / 4 * 3 { company } else { None }
    }

    /// When a fence that belongs to no job was signalled, if that was seen.
    pub(super) fn signal_ns(&self, fence: FenceId) -> Option<u64> {
        self.signals.get(&fence).copied()
    }

    /// The executions on a ring, cut to a span, in the order of time.
    pub(super) fn runs_within(
        &self,
        ring: usize,
        span: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, &PastJob)> {
        let runs = &self.rings[ring].runs;
        let first = runs.partition_point(|run| run.span.end <= span.start);
        let overlapping = runs[first..].iter().take_while(move |run| run.span.start < span.end);
        overlapping.filter_map(move |run| {
            let part = run.span.start.max(span.start)..run.span.end.min(span.end);
            if part.is_empty() { None } else { Some((part, self.jobs.get(&run.job)?)) }
        })
    }

    fn meet(&mut self, owner: &ResolvedOwner) {
        let Some(process) = owner.process else { return };
        let log = self.processes.entry(process).or_default();
        log.last_seen_ns = self.end_ns;
        if owner.name.is_some() {
            log.name = owner.name.clone();
        }
    }

    fn log_of(&mut self, owner: &ResolvedOwner) -> Option<&mut ProcessLog> {
        self.processes.get_mut(&owner.process?)
    }

    fn add_jobs(&mut self, timeline: &ResolvedTimeline) {
        // This timeline lists the jobs that were executing again, so their runs are replaced.
        for id in std::mem::take(&mut self.in_flight) {
            if let Some(job) = self.jobs.get(&id) {
                self.rings[job.ring].runs.pop_if(|run| run.job == id);
            }
        }
        let rings: Vec<usize> = timeline.rings().iter().map(|ring| self.index_of(ring)).collect();
        for job in timeline.jobs() {
            self.add_job(job, rings[job.ring.index]);
        }
        for job in timeline.jobs() {
            // The driver's own jobs wait for a buffer's users without looking at the buffer.
            if !is_housekeeping(job) {
                for &fence in job.dependencies() {
                    self.note_consumer(fence, job.submitter().process);
                }
            }
        }
    }

    fn index_of(&mut self, ring: &ResolvedRing) -> usize {
        *self.ring_indexes.entry(ring.key.clone()).or_insert_with(|| {
            self.rings.push(RingLog {
                device: ring.key.device.clone(),
                engine: ring.engine.clone(),
                is_in_order: ring.is_in_order(),
                sharing: ring.sharing,
                runs: Vec::new(),
            });
            self.rings.len() - 1
        })
    }

    fn add_job(&mut self, job: ResolvedJob, ring: usize) {
        let id = job.id();
        let end_ns = job.done_ns().unwrap_or(self.end_ns);
        let on_hardware = job.execution().or(job.in_flight());
        let started_ns = on_hardware.map_or(end_ns, |period| period.start_ns.min(end_ns));
        let queued_ns = job.first_ns().unwrap_or(started_ns).min(started_ns);
        let had_timed_out = self.jobs.get(&id).is_some_and(|known| known.has_timed_out);
        let past = PastJob {
            id,
            process: job.submitter().process,
            is_housekeeping: is_housekeeping(job),
            has_timed_out: had_timed_out || job.has_timed_out(),
            is_done: job.done_ns().is_some(),
            queued_ns,
            started_ns,
            end_ns,
            ring,
            dependencies: job.dependencies().to_vec(),
        };

        if job.ring.is_in_order() && started_ns < end_ns {
            self.rings[ring].runs.push(Run { span: started_ns..end_ns, job: id });
        }
        if !past.is_done {
            self.in_flight.push(id);
        }
        let is_new = self.jobs.insert(id, past).is_none();
        if is_new
            && !is_housekeeping(job)
            && let Some(log) = self.log_of(job.submitter())
        {
            log.submissions.push(Submission { time_ns: queued_ns, job: id });
        }
    }

    fn note_consumer(&mut self, fence: FenceId, consumer: Option<ProcessId>) {
        let Some(job) = self.job(fence) else { return };
        let Some(producer) = job.process else { return };
        let is_other_process = consumer.is_some_and(|id| id != producer && id != ProcessId::KERNEL);
        if is_other_process
            && !job.is_housekeeping
            && let Some(log) = self.processes.get_mut(&producer)
        {
            log.last_consumed_ns = Some(self.end_ns);
        }
    }

    fn add_events(&mut self, timeline: &ResolvedTimeline) {
        for (fence, time_ns) in timeline.foreign_signals() {
            self.signals.insert(fence, time_ns.unwrap_or(self.end_ns));
        }
        for wait in timeline.waits() {
            self.note_consumer(wait.fence, wait.thread.process);
            if let Some(log) = self.log_of(wait.thread) {
                log.waits.push(PastWait { span: wait.span, fence: wait.fence });
            }
        }
        for resolved in timeline.flips() {
            for &fence in &resolved.flip.fences {
                self.note_consumer(fence, resolved.committer.process);
            }
        }
        for (owner, reading) in timeline.cpu_readings() {
            if let Some(log) = self.log_of(owner) {
                log.threads.entry(reading.tid).or_default().push(reading.clone());
            }
        }
        for eviction in timeline.evictions() {
            self.evictions.push(PastEviction {
                time_ns: eviction.time_ns,
                mover: eviction.mover.process,
                buffer_owner: eviction.buffer_owner.and_then(|owner| owner.process),
            });
        }
    }

    /// The lists are nearly sorted already, which makes this cheap.
    fn sort(&mut self) {
        for ring in &mut self.rings {
            ring.runs.sort_by_key(|run| run.span.start);
        }
        for log in self.processes.values_mut() {
            if log.last_seen_ns == self.end_ns {
                log.submissions.sort_by_key(|submission| submission.time_ns);
                log.waits.sort_by_key(|wait| wait.span.end);
                for readings in log.threads.values_mut() {
                    readings.sort_by_key(|reading| reading.time_ns);
                }
            }
        }
        self.evictions.sort_by_key(|eviction| eviction.time_ns);
    }

    /// Forgets what ended before `time_ns`. The last of a process's old submissions and readings
    /// stay, because they say when a long gap began.
    fn prune(&mut self, time_ns: u64) {
        self.jobs.retain(|_, job| job.end_ns >= time_ns);
        self.signals.retain(|_, signal_ns| *signal_ns >= time_ns);
        self.evictions.retain(|eviction| eviction.time_ns >= time_ns);
        self.prune_rings(time_ns);

        let is_recent = |seen_ns: u64| time_ns.saturating_sub(seen_ns) < PROCESS_KEPT_NS;
        self.processes.retain(|_, log| is_recent(log.last_seen_ns));
        for log in self.processes.values_mut() {
            log.waits.retain(|wait| wait.span.end >= time_ns);
            keep_last_before(&mut log.submissions, |submission| submission.time_ns < time_ns);
            for readings in log.threads.values_mut() {
                keep_last_before(readings, |reading| reading.time_ns < time_ns);
            }
            log.threads.retain(|_, list| list.last().is_some_and(|last| is_recent(last.time_ns)));
        }
    }

    /// Where firmware schedules, rings come and go with their processes. So the rings that no job
    /// refers to any more are removed, and the others get new indexes.
    fn prune_rings(&mut self, time_ns: u64) {
        let old_rings = std::mem::take(&mut self.rings);
        let mut is_used = vec![false; old_rings.len()];
        for job in self.jobs.values() {
            is_used[job.ring] = true;
        }
        let mut new_indexes = Vec::new();
        for (mut ring, &is_used) in old_rings.into_iter().zip(&is_used) {
            new_indexes.push(self.rings.len());
            if is_used {
                ring.runs.retain(|run| run.span.end >= time_ns);
                self.rings.push(ring);
            }
        }
        self.ring_indexes.retain(|_, index| is_used[*index]);
        for index in self.ring_indexes.values_mut() {
            *index = new_indexes[*index];
        }
        for job in self.jobs.values_mut() {
            job.ring = new_indexes[job.ring];
        }
    }
}

/// Removes the old items at the front of a list, except for the last of them.
fn keep_last_before<T>(list: &mut Vec<T>, is_old: impl Fn(&T) -> bool) {
    let old = list.partition_point(is_old);
    list.drain(..old.saturating_sub(1));
}

fn is_housekeeping(job: ResolvedJob) -> bool {
    job.owner().process == Some(ProcessId::KERNEL)
}
