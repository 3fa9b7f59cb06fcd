//! Putting a trace's events together into jobs.
//!
//! 1. A job is opened by its first event, which is normally its queueing.
//! 2. At its hand-over, the job gets a ticket from its ring's [`RingClock`].
//! 3. At its end, the clock works out when the job started, as it does for the probes. The job is
//!    then closed and moves to the timeline.
//!
//! `unfinished.rs` deals with the jobs that are still open when the trace ends.

mod unfinished;

use std::collections::{HashMap, HashSet};

use otop_common::events::is_eviction;
use otop_common::ring::{Ending, RingClock, Ticket};

use super::event::{Action, TraceEvent, TracedJob, Tracepoint};
use super::trace::ParsedTrace;
use crate::sample::{
    Eviction, FenceId, Indexer, Job, Outcome, Owner, ProcessId, Readiness, Ring, Submitter, Text,
    Timeline, UNKNOWN_DEVICE, Vblank, Wait, depend_on,
};

/// A job never reached the hardware if it ends this soon after its hand-over, and in the same
/// thread.
const REFUSAL_NS: u64 = 100_000;

pub struct AssembledJobs {
    /// The whole trace as one interval.
    pub timeline: Timeline,
    /// When each fence that a job depends on was signalled. It is `None` if the trace shows
    /// no signal after the dependency.
    pub signals: HashMap<FenceId, Option<u64>>,
    /// Whether the end of any job is in the trace.
    pub has_ends: bool,
    /// Whether the trace has amdgpu's submit events as well as the scheduler's events. Only then
    /// can the jobs that a process asked for be told from the driver's own work.
    pub has_marks: bool,
    /// How many jobs seem to have ended although the trace has no event for their end.
    pub missed_ends: u64,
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
    /// The sequence number of the latest job to be handed over from each queue. The key is the
    /// queue's fence context.
    last_handed_over: HashMap<u64, u64>,
    readiness: Readiness,
    /// The threads that have just called amdgpu's submit ioctl. The next job that such a thread
    /// queues is its process's own.
    marked_threads: HashSet<u32>,
    /// The wait that each thread is in, by thread id.
    open_waits: HashMap<u32, OpenWait>,
    /// Whether a job has ended after a later job on the same ring.
    has_ends_out_of_order: bool,
    /// From this time on, the trace covers every CPU on which a job was seen to end. An earlier end
    /// may be missing.
    ends_seen_from_ns: u64,
}

impl<'a> Assembler<'a> {
    fn new(trace: &'a ParsedTrace) -> Self {
        Self {
            trace,
            goes_by_scheduler: trace.has(Tracepoint::JobRun)
                || (trace.has(Tracepoint::JobQueue) && !trace.has(Tracepoint::AmdgpuRun)),
            ends_by_fence: !trace.has(Tracepoint::JobDone),
            rings: Indexer::default(),
            owners: Indexer::default(),
            timeline: Timeline::default(),
            signals: HashMap::new(),
            open_jobs: HashMap::new(),
            jobs_by_address: HashMap::new(),
            jobs_by_ring_and_number: HashMap::new(),
            clocks: HashMap::new(),
            last_handed_over: HashMap::new(),
            readiness: Readiness::default(),
            marked_threads: HashSet::new(),
            open_waits: HashMap::new(),
            has_ends_out_of_order: false,
            ends_seen_from_ns: 0,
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
            Action::Done { job } => self.close_by_id(*job, event),
            Action::DoneByAddress { address } => {
                if let Some(&job) = self.jobs_by_address.get(address) {
                    self.close_by_id(job, event);
                }
            }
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
                if let Some(OpenWait { fence, start_ns }) = self.open_waits.remove(&tid) {
                    let owner = self.owner_of_wait_or_eviction(tid);
                    self.timeline.waits.push(Wait { owner, fence, start_ns, end_ns: time_ns });
                }
            }
            &Action::Vblank { crtc, count } => {
                self.timeline.vblanks.push(Vblank { time_ns, crtc, count });
            }
            &Action::BufferMoved { old_placement, new_placement } => {
                if is_eviction(old_placement, new_placement) {
                    let owner = self.owner_of_wait_or_eviction(tid);
                    let eviction = Eviction { time_ns, owner, device: None, bytes: None };
                    self.timeline.evictions.push(eviction);
                }
            }
        }
    }

    fn queue(&mut self, traced: &TracedJob, event: &TraceEvent) {
        let is_marked = self.marked_threads.remove(&event.tid);
        let owner = self.owner(event.tid, is_marked);
        let job = &mut self.open_job(traced).job;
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
        self.last_handed_over.insert(traced.id.context, traced.id.seqno);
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
            let unknown = Owner { submitter: Submitter::Unknown, tid: None, thread: None };
            let job = Job { id, owner: self.owners.place(unknown), ..Job::default() };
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
        self.signals.entry(on).or_insert(None);
        if let Some(open) = self.open_jobs.get_mut(&job) {
            depend_on(&mut open.job.dependencies, on);
        }
    }

    fn signal(&mut self, fence: FenceId, event: &TraceEvent) {
        if self.ends_by_fence
            && let Some(open) = self.open_jobs.remove(&fence)
        {
            self.close(open, event);
            return;
        }
        self.readiness.signalled(fence, event.time_ns);
        if let Some(signalled_ns) = self.signals.get_mut(&fence) {
            *signalled_ns = Some(event.time_ns);
        }
    }

    /// Closes the job with this id, if it is open.
    fn close_by_id(&mut self, job: FenceId, event: &TraceEvent) {
        if let Some(open) = self.open_jobs.remove(&job) {
            self.close(open, event);
        }
    }

    /// Works out the start and the outcome of a job that ends with `event`, and adds the job to the
    /// timeline.
    fn close(&mut self, open: OpenJob, event: &TraceEvent) {
        let mut job = open.job;
        self.ends_seen_from_ns = self.ends_seen_from_ns.max(event.cpu_start_ns);
        job.done_ns = Some(event.time_ns);
        if let Some(hand_over) = open.hand_over
            && let Some(clock) = self.clocks.get_mut(&job.ring)
        {
            self.has_ends_out_of_order |= !clock.holds(hand_over.ticket);
            job.started_ns = clock.finish(hand_over.ticket, hand_over.ending(event), event.time_ns);
            job.outcome = if job.started_ns.is_some() { Outcome::Done } else { Outcome::Cancelled };
        } else {
            job.outcome = Outcome::Vanished;
        }
        let ring = job.ring.into();
        self.readiness.finish(&mut job, ring);
        self.timeline.jobs.push(job);
    }

    /// A wait or an eviction is always charged to the process, so its owner counts as marked.
    fn owner_of_wait_or_eviction(&mut self, tid: u32) -> u32 {
        let is_marked = true;
        self.owner(tid, is_marked)
    }

    /// The index of a thread in the timeline's owners. A new owner is added.
    fn owner(&mut self, tid: u32, marked: bool) -> u32 {
        // If the trace does not give a thread's pid, the thread counts as a process of its own.
        let pid = self.trace.pids.get(&tid).copied().unwrap_or(tid);
        let submitter = if pid == ProcessId::KERNEL.pid {
            Submitter::Kernel
        } else {
            Submitter::Process { id: ProcessId { pid, ..ProcessId::default() }, marked }
        };
        let thread = self.trace.thread_names.get(&tid).cloned();
        self.owners.place(Owner { submitter, tid: Some(tid), thread })
    }

    fn finish(mut self) -> AssembledJobs {
        let has_ends = !self.timeline.jobs.is_empty();
        let missed_ends = self.add_jobs_without_end(has_ends);
        self.timeline.jobs.sort_by_key(|job| job.done_ns.unwrap_or(u64::MAX));
        let lacks_devices = self.rings.list.iter().any(|ring| &*ring.device == UNKNOWN_DEVICE);
        AssembledJobs {
            timeline: Timeline {
                rings: self.rings.list,
                owners: self.owners.list,
                ..self.timeline
            },
            signals: self.signals,
            has_ends,
            has_marks: self.goes_by_scheduler && self.trace.has(Tracepoint::AmdgpuSubmit),
            missed_ends,
            may_mix_cards: self.has_ends_out_of_order && lacks_devices,
        }
    }
}

impl HandOver {
    /// Guesses how the job ended, because a trace does not say whether the hardware signalled it.
    /// The guess goes by which thread ended the job, and how soon.
    fn ending(self, end: &TraceEvent) -> Ending {
        let is_immediate = end.time_ns.saturating_sub(self.ticket.run_ns) < REFUSAL_NS;
        if is_immediate && end.tid == self.tid { Ending::Unfenced } else { Ending::Signalled }
    }
}
