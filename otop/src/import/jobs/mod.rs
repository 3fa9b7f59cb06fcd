//! Putting a trace's events together into jobs.
//!
//! 1. A job is opened by its first event, which is normally its queueing.
//! 2. At its hand-over, the job gets a ticket from its ring's [`RingClock`].
//! 3. At its end, the clock works out when the job started, as it does for the probes. The job is
//!    then closed and moves to the timeline.
//!
//! The last step is in `ending.rs`, and i915's jobs are in `requests.rs`. When the trace ends,
//! `holes.rs` and `tails.rs` work out which time it covers, and `unfinished.rs` deals with the open
//! jobs.

mod ending;
mod history;
mod holes;
mod requests;
mod tails;
mod unfinished;

use std::collections::{HashMap, HashSet};

use otop_common::events::is_eviction;
use otop_common::ring::{RingClock, Ticket};

use self::history::{History, Sighting};
pub use self::requests::RequestWait;
use self::requests::Requests;
use super::event::{Action, TraceEvent, TracedJob, Tracepoint};
use super::gaps::Gaps;
use super::threads::UNKNOWN_TID;
use super::trace::ParsedTrace;
use crate::sample::{
    Eviction, FenceId, Indexer, Job, Owner, ProcessId, Readiness, Ring, Submitter, Text, Timeline,
    UNKNOWN_DEVICE, Vblank, Wait, depend_on,
};

const UNKNOWN_OWNER: Owner = Owner { submitter: Submitter::Unknown, tid: None, thread: None };

pub struct AssembledJobs {
    /// The whole trace as one interval.
    pub timeline: Timeline,
    /// When each fence that a job depends on was signalled. It is `None` if the trace shows
    /// no signal after the dependency.
    pub signals: HashMap<FenceId, Option<u64>>,
    /// The times from which events are missing.
    pub gaps: Gaps,
    /// The waits for i915's requests, in the order of their ends.
    pub request_waits: Vec<RequestWait>,
    /// The devices that have i915's events.
    pub i915_devices: HashSet<Text>,
    /// Whether any job can be followed to its end.
    pub has_ends: bool,
    /// Whether the trace has amdgpu's submit events as well as the scheduler's events. Only then
    /// can the jobs that a process asked for be told from the driver's own work.
    pub has_marks: bool,
    /// How many jobs seem to have ended although the trace has no event for their end.
    pub missed_ends: u64,
    /// How many jobs lack their queueing, although it happened during the trace.
    pub missed_queueings: u64,
    /// Whether what looks like one ring may be the rings of two cards.
    pub may_mix_cards: bool,
}

/// Turns a trace's events into one timeline. The events must be sorted by time.
pub fn assemble(trace: &ParsedTrace) -> AssembledJobs {
    let mut assembler = Assembler::new(trace);
    for event in &trace.events {
        assembler.add(event);
    }
    assembler.finish()
}

/// A job whose end has not come yet.
struct OpenJob {
    job: Job,
    /// This is `None` until the job's hand-over is seen.
    hand_over: Option<HandOver>,
}

#[derive(Clone, Copy)]
struct HandOver {
    ticket: Ticket,
    /// The thread that handed the job over.
    tid: u32,
}

struct OpenWait {
    fence: FenceId,
    start_ns: u64,
}

struct Assembler<'a> {
    trace: &'a ParsedTrace,
    /// Whether a job's queueing and hand-over are taken from the scheduler's events. If not, they
    /// are taken from amdgpu's equivalent events.
    goes_by_scheduler: bool,
    /// Whether the signal of a job's fence counts as the job's end. That is so if the trace lacks
    /// the scheduler's event for ends.
    ends_by_fence: bool,

    rings: Indexer<Ring>,
    owners: Indexer<Owner>,
    timeline: Timeline,
    signals: HashMap<FenceId, Option<u64>>,

    open_jobs: HashMap<FenceId, OpenJob>,
    /// The older events name a job by the address of its fence.
    jobs_by_address: HashMap<u64, FenceId>,
    /// The older dependency event names its job by ring and number.
    jobs_by_ring_and_number: HashMap<(Text, u64), FenceId>,
    /// The clock of each ring, by the ring's index.
    clocks: HashMap<u32, RingClock>,
    /// The first job that each queue hands over anywhere in the trace, by the queue's fence context.
    /// It tells the ring of a job of which only the end is seen.
    first_handed_over: HashMap<u64, &'a TracedJob>,
    history: History,
    requests: Requests,
    readiness: Readiness,
    /// The threads that have just called amdgpu's submit ioctl. The next job that such a thread
    /// queues is its process's own.
    marked_threads: HashSet<u32>,
    /// The wait that each thread is in, by thread id.
    open_waits: HashMap<u32, OpenWait>,
    /// The count of each display's latest vblank.
    vblank_counts: HashMap<u32, u32>,
    /// The rings on which a job has ended after a later one.
    rings_out_of_order: HashSet<u32>,
    /// The times at which jobs of unknown queues ended.
    stray_ends_ns: Vec<u64>,
}

impl<'a> Assembler<'a> {
    fn new(trace: &'a ParsedTrace) -> Self {
        let goes_by_scheduler = trace.has(Tracepoint::JobRun)
            || (trace.has(Tracepoint::JobQueue) && !trace.has(Tracepoint::AmdgpuRun));
        let mut first_handed_over = HashMap::new();
        for event in &trace.events {
            let job = match &event.action {
                Action::HandedOver { job } => job,
                Action::AmdgpuHandedOver { job } if !goes_by_scheduler => job,
                _ => continue,
            };
            first_handed_over.entry(job.id.context).or_insert(job);
        }
        Self {
            trace,
            goes_by_scheduler,
            ends_by_fence: !trace.has(Tracepoint::JobDone),
            rings: Indexer::default(),
            owners: Indexer::default(),
            timeline: Timeline::default(),
            signals: HashMap::new(),
            open_jobs: HashMap::new(),
            jobs_by_address: HashMap::new(),
            jobs_by_ring_and_number: HashMap::new(),
            clocks: HashMap::new(),
            first_handed_over,
            history: History::default(),
            requests: Requests::default(),
            readiness: Readiness::default(),
            marked_threads: HashSet::new(),
            open_waits: HashMap::new(),
            vblank_counts: HashMap::new(),
            rings_out_of_order: HashSet::new(),
            stray_ends_ns: Vec::new(),
        }
    }

    fn add(&mut self, event: &TraceEvent) {
        let TraceEvent { time_ns, tid, .. } = *event;
        match &event.action {
            Action::AmdgpuSubmitted { job } => {
                self.marked_threads.insert(tid);
                if !self.goes_by_scheduler {
                    self.queue(job, event);
                }
            }
            Action::Queued { job } if self.goes_by_scheduler => self.queue(job, event),
            Action::HandedOver { job } => self.hand_over(job, event),
            Action::AmdgpuHandedOver { job } if !self.goes_by_scheduler => {
                self.hand_over(job, event);
            }
            // These repeat what the events of the other family, amdgpu's or the scheduler's, say.
            Action::Queued { .. } | Action::AmdgpuHandedOver { .. } => {}
            Action::Done { job } => {
                if !self.end(*job, event) {
                    self.stray_ends_ns.push(time_ns);
                }
            }
            Action::DoneByAddress { address } => {
                let job = self.jobs_by_address.get(address).copied();
                if !job.is_some_and(|job| self.end(job, event)) {
                    self.stray_ends_ns.push(time_ns);
                }
            }
            Action::Request(action) => self.add_request_event(action, event),
            Action::Dependency { job, on } => self.depend(*job, *on),
            Action::DependencyByAddress { ring, job_number, on, on_address } => {
                if let Some(ring) = ring.clone()
                    && let Some(&job) = self.jobs_by_ring_and_number.get(&(ring, *job_number))
                {
                    // If the fence is a job's, use the stand-in id under which that job is known.
                    let on = self.jobs_by_address.get(on_address).unwrap_or(on);
                    self.depend(job, *on);
                }
            }
            Action::Signalled { fence } => self.signal(*fence, event),
            Action::WaitBegan { fence } => {
                self.open_waits.insert(tid, OpenWait { fence: *fence, start_ns: time_ns });
            }
            Action::WaitEnded => {
                if let Some(OpenWait { fence, start_ns }) = self.open_waits.remove(&tid)
                    && !self.trace.is_stub(fence)
                {
                    let owner = self.owner_of_wait(tid);
                    self.timeline.waits.push(Wait { owner, fence, start_ns, end_ns: time_ns });
                }
            }
            &Action::Vblank { crtc, count } => {
                // Two instances that trace the same event report it twice. A display without a
                // counter gives 0 every time.
                let is_repeat = self.vblank_counts.insert(crtc, count) == Some(count) && count > 0;
                if !is_repeat {
                    self.timeline.vblanks.push(Vblank { time_ns, crtc, count });
                }
            }
            &Action::BufferMoved { old_placement, new_placement } => {
                if is_eviction(old_placement, new_placement) {
                    let owner = self.owner_for_own_work(tid);
                    let eviction = Eviction { time_ns, owner, device: None, bytes: None };
                    self.timeline.evictions.push(eviction);
                }
            }
        }
    }

    fn queue(&mut self, traced: &TracedJob, event: &TraceEvent) {
        let is_marked = self.marked_threads.remove(&event.tid);
        let owner = self.owner(event.tid, is_marked);
        let id = traced.id;
        self.history.queue_mut(id).first_queueing.get_or_insert(Sighting::new(id.seqno, event));
        let job = &mut self.open_job(traced).job;
        if job.queued_ns.is_some() {
            return;
        }
        job.owner = owner;
        // The clocks of two CPUs may put a job's hand-over a little before its queueing.
        job.queued_ns = Some(event.time_ns.min(job.run_ns.unwrap_or(u64::MAX)));
    }

    fn hand_over(&mut self, traced: &TracedJob, event: &TraceEvent) {
        let open = self.open_job(traced);
        if open.hand_over.is_some() {
            return;
        }
        let ring = open.job.ring;
        let ticket = self.clocks.entry(ring).or_default().hand_over(event.time_ns);
        self.history.queue_mut(traced.id).hand_overs.add(traced.id.seqno, event);
        self.history.ring_mut(ring).hand_overs.add(event.time_ns, event);
        if let Some(open) = self.open_jobs.get_mut(&traced.id) {
            open.hand_over = Some(HandOver { ticket, tid: event.tid });
            open.job.run_ns = Some(event.time_ns);
        }
    }

    /// Finds a job among the open ones, or adds it with an unknown owner.
    fn open_job(&mut self, traced: &TracedJob) -> &mut OpenJob {
        let id = traced.id;
        let ring = self.ring_index(traced);
        if let Some(address) = traced.address {
            self.jobs_by_address.insert(address, id);
            self.jobs_by_ring_and_number.insert((traced.ring.clone(), id.seqno), id);
        }
        let open = self.open_jobs.entry(id).or_insert_with(|| {
            let job = Job { id, owner: self.owners.place(UNKNOWN_OWNER), ..Job::default() };
            OpenJob { job, hand_over: None }
        });
        // The scheduler may move a job to another ring until the hand-over, but not after it.
        if open.hand_over.is_none() {
            open.job.ring = ring;
        }
        open
    }

    /// The index of a job's ring in the timeline. A new ring is added.
    fn ring_index(&mut self, traced: &TracedJob) -> u32 {
        let device = traced.device.clone().unwrap_or_else(|| UNKNOWN_DEVICE.into());
        let index = self.rings.place(Ring { device, name: traced.ring.clone(), id: 0 });
        // A trace has no ids for rings, so each gets its index.
        self.rings.list[index as usize].id = index.into();
        index
    }

    fn depend(&mut self, job: FenceId, on: FenceId) {
        if self.trace.is_stub(on) {
            return;
        }
        self.signals.entry(on).or_insert(None);
        if let Some(open) = self.open_jobs.get_mut(&job) {
            depend_on(&mut open.job.dependencies, on);
        }
    }

    fn signal(&mut self, fence: FenceId, event: &TraceEvent) {
        self.end_request(fence, event);
        if self.ends_by_fence && self.end(fence, event) {
            return;
        }
        self.readiness.signalled(fence, event.time_ns);
        if let Some(signalled_ns) = self.signals.get_mut(&fence) {
            *signalled_ns = Some(event.time_ns);
        }
    }

    /// The owner of a wait, an eviction or a request. These are always charged to the process, so
    /// the owner counts as marked.
    fn owner_for_own_work(&mut self, tid: u32) -> u32 {
        let is_marked = true;
        self.owner(tid, is_marked)
    }

    /// A worker of the kernel waits for each frame that is committed. As in a live watch, that is
    /// the kernel's wait and no process's.
    fn owner_of_wait(&mut self, tid: u32) -> u32 {
        let thread = self.trace.threads.name(tid);
        if thread.as_deref().is_some_and(|name| name.starts_with("kworker/")) {
            return self.owners.place(Owner {
                submitter: Submitter::Kernel,
                tid: Some(tid),
                thread,
            });
        }
        self.owner_for_own_work(tid)
    }

    fn unknown_owner(&mut self) -> u32 {
        self.owners.place(UNKNOWN_OWNER)
    }

    /// The index of a thread in the timeline's owners. A new owner is added.
    fn owner(&mut self, tid: u32, marked: bool) -> u32 {
        if tid == UNKNOWN_TID {
            return self.unknown_owner();
        }
        let pid = self.trace.threads.process_of(tid);
        let submitter = if pid == ProcessId::KERNEL.pid {
            Submitter::Kernel
        } else {
            Submitter::Process { id: ProcessId { pid, ..ProcessId::default() }, marked }
        };
        self.owners.place(Owner { submitter, tid: Some(tid), thread: self.trace.threads.name(tid) })
    }

    /// Whether any job can be followed to its end. Engine time depends on that, so the ends of
    /// i915's requests count only in a trace that has no other jobs.
    fn has_ends(&self) -> bool {
        let ended = &self.timeline.jobs;
        if self.open_jobs.is_empty() && ended.iter().all(|job| self.requests.is_request(job)) {
            return !ended.is_empty();
        }
        ended.iter().any(|job| job.run_ns.is_some() && !self.requests.is_request(job))
    }

    fn finish(mut self) -> AssembledJobs {
        let has_ends = self.has_ends();
        let losses = self.trace.buffers.losses();
        let mut lost_spans: Vec<_> = losses.map(|loss| loss.span.clone()).collect();
        lost_spans.extend(self.lost_tails());
        let mut gaps = Gaps::new(lost_spans);
        let mut missed_queueings = 0;
        if has_ends {
            let clues = self.collect_clues();
            missed_queueings = clues.missed_queueings;
            gaps = clues.into_gaps(&gaps, self.trace.begins_whole);
        }
        self.start_unseen_jobs_after(&gaps);
        let missed_ends = self.add_jobs_without_end(has_ends, &gaps);
        self.timeline.jobs.sort_by_key(|job| job.done_ns.unwrap_or(u64::MAX));
        // What looks like one wait across a gap may be the start of one and the end of another.
        let is_covered = |start_ns, end_ns| gaps.first_within(&(start_ns..end_ns)).is_none();
        self.timeline.waits.retain(|wait| is_covered(wait.start_ns, wait.end_ns));
        self.requests.waits.retain(|wait| is_covered(wait.start_ns, wait.end_ns));

        let may_mix_cards = self.may_mix_cards();
        AssembledJobs {
            timeline: Timeline {
                rings: self.rings.list,
                owners: self.owners.list,
                ..self.timeline
            },
            signals: self.signals,
            gaps,
            request_waits: self.requests.waits,
            i915_devices: self.requests.devices,
            has_ends,
            has_marks: self.goes_by_scheduler && self.trace.has(Tracepoint::AmdgpuSubmit),
            missed_ends,
            missed_queueings,
            may_mix_cards,
        }
    }
}
