//! From a trace's events to its jobs, by the arithmetic that the probes use.

use std::collections::HashMap;

use otop_common::events::is_eviction;
use otop_common::ring::{Ending, RingClock, Ticket};

use super::event::{Event, Kind, Trace};
use crate::sample::*;

/// A job that ends this soon, in the thread that ran it, never reached the hardware.
const REFUSAL_NS: u64 = 100_000;

pub struct History {
    /// The whole trace as one interval.
    pub timeline: Timeline,
    /// When each dependency was signalled; 0 if the trace does not show that after it was declared.
    pub signals: HashMap<FenceId, u64>,
    pub has_ends: bool,
    pub has_marks: bool,
    pub incomplete: u64,
    pub may_mix_cards: bool,
}

struct Open {
    job: Job,
    ticket: Option<Ticket>,
    run_by: u32,
}

#[derive(Default)]
struct Assembler {
    open: HashMap<FenceId, Open>,
    /// For the older events: a job by its fence's address, and by its ring and number.
    by_address: HashMap<u64, FenceId>,
    by_number: HashMap<(Option<Text>, u64), FenceId>,
    clocks: HashMap<u32, RingClock>,
    /// The newest job that has run in each queue.
    last_run: HashMap<u64, u64>,
    readiness: Readiness,
    signals: HashMap<FenceId, u64>,
    /// By thread.
    marking: HashMap<u32, bool>,
    waiting: HashMap<u32, (FenceId, u64)>,
    rings: Indexer<Ring>,
    owners: Indexer<Owner>,
    timeline: Timeline,
    out_of_order: bool,
    /// From here on, every CPU on which jobs end is in the trace.
    ends_seen_from_ns: u64,
}

pub fn assemble(trace: &Trace) -> History {
    // Without the scheduler's events, amdgpu's own and the fences' tell the same story.
    let by_scheduler =
        trace.has(Kind::Run) || (trace.has(Kind::Queue) && !trace.has(Kind::AmdgpuRun));
    let ends_by_fence = !trace.has(Kind::Done);
    let mut jobs = Assembler::default();
    for event in &trace.events {
        match (event.kind, by_scheduler) {
            (Kind::AmdgpuSubmit, true) => _ = jobs.marking.insert(event.tid, true),
            (Kind::Queue, true) | (Kind::AmdgpuSubmit, false) => _ = jobs.queue(event, trace),
            (Kind::Run, true) | (Kind::AmdgpuRun, false) => _ = jobs.run(event),
            (Kind::Done, _) => _ = jobs.done(event),
            (Kind::Signalled, _) => {
                let ended = ends_by_fence.then(|| jobs.done(event)).flatten();
                if let Some(fence) = event.fence.filter(|_| ended.is_none()) {
                    jobs.readiness.signalled(fence, event.time_ns);
                    jobs.signals.entry(fence).and_modify(|ns| *ns = event.time_ns);
                }
            }
            (Kind::Dependency, _) => _ = jobs.depend(event),
            _ => _ = jobs.add_other(event, trace),
        }
    }
    let has_ends = !jobs.timeline.jobs.is_empty();
    let incomplete = jobs.close(has_ends);
    let Assembler { rings, owners, timeline, signals, out_of_order, .. } = jobs;
    let may_mix_cards =
        out_of_order && rings.list.iter().any(|ring| &*ring.device == UNKNOWN_DEVICE);
    let timeline = Timeline { rings: rings.list, owners: owners.list, ..timeline };
    History {
        timeline,
        signals,
        has_ends,
        has_marks: by_scheduler && trace.has(Kind::AmdgpuSubmit),
        incomplete,
        may_mix_cards,
    }
}

impl Assembler {
    /// Where a trace does not say which process a thread is of, it stands for itself.
    fn owner(&mut self, tid: u32, marked: bool, trace: &Trace) -> u32 {
        let pid = trace.processes.get(&tid).copied().unwrap_or(tid);
        let submitter = if pid == 0 {
            Submitter::Kernel
        } else {
            Submitter::Process { id: ProcessId { pid, ..ProcessId::default() }, marked }
        };
        self.owners.place(Owner {
            submitter,
            tid: Some(tid),
            thread: trace.names.get(&tid).cloned(),
        })
    }

    /// A job that has no owner yet.
    fn open(&mut self, event: &Event) -> Option<&mut Open> {
        let id = event.fence?;
        let device = event.device.clone().unwrap_or_else(|| UNKNOWN_DEVICE.into());
        let ring = self.rings.place(Ring { device, name: event.ring.clone()?, id: 0 });
        self.rings.list[ring as usize].id = ring.into();
        if let Some(address) =
            event.address.filter(|_| matches!(event.kind, Kind::Queue | Kind::Run))
        {
            self.by_address.insert(address, id);
            self.by_number.insert((event.ring.clone(), id.seqno), id);
        }
        let open = self.open.entry(id).or_insert_with(|| {
            let owner =
                self.owners.place(Owner { submitter: Submitter::Unknown, tid: None, thread: None });
            Open { job: Job { id, owner, ..Job::default() }, ticket: None, run_by: 0 }
        });
        if open.ticket.is_none() {
            open.job.ring = ring;
        }
        Some(open)
    }

    fn queue(&mut self, event: &Event, trace: &Trace) -> Option<()> {
        let marked = event.kind == Kind::AmdgpuSubmit || self.marking.remove(&event.tid).is_some();
        let owner = self.owner(event.tid, marked, trace);
        let job = &mut self.open(event)?.job;
        // Two CPUs' clocks may put a job's run a little before its queueing.
        (job.owner, job.queued_ns) =
            (owner, Some(event.time_ns.min(job.run_ns.unwrap_or(u64::MAX))));
        Some(())
    }

    fn run(&mut self, event: &Event) -> Option<()> {
        let open = self.open(event).filter(|open| open.ticket.is_none())?;
        let (ring, id) = (open.job.ring, open.job.id);
        let ticket = self.clocks.entry(ring).or_default().hand_over(event.time_ns);
        self.last_run.insert(id.context, id.seqno);
        let open = self.open.get_mut(&id)?;
        (open.ticket, open.run_by, open.job.run_ns) =
            (Some(ticket), event.tid, Some(event.time_ns));
        Some(())
    }

    fn depend(&mut self, event: &Event) -> Option<()> {
        let (mut id, mut fence) = (event.fence?, event.other?);
        if let Some(address) = event.address {
            id = *self.by_number.get(&(event.ring.clone(), id.seqno))?;
            fence = self.by_address.get(&address).copied().unwrap_or(fence);
        }
        self.signals.entry(fence).or_insert(0);
        self.open.get_mut(&id).map(|open| depend_on(&mut open.job.dependencies, fence))
    }

    fn done(&mut self, event: &Event) -> Option<()> {
        let id = event.fence.or_else(|| self.by_address.get(&event.address?).copied())?;
        let Open { mut job, ticket, run_by } = self.open.remove(&id)?;
        self.ends_seen_from_ns = self.ends_seen_from_ns.max(event.cpu_start_ns);
        job.done_ns = Some(event.time_ns);
        job.outcome = Outcome::Vanished;
        if let Some((ticket, clock)) = ticket.zip(self.clocks.get_mut(&job.ring)) {
            let refused =
                run_by == event.tid && event.time_ns.saturating_sub(ticket.run_ns) < REFUSAL_NS;
            self.out_of_order |= !clock.holds(ticket);
            job.started_ns = clock.finish(
                ticket,
                if refused { Ending::Unfenced } else { Ending::Signalled },
                event.time_ns,
            );
            job.outcome = if job.started_ns.is_some() { Outcome::Done } else { Outcome::Cancelled };
        }
        let ring = job.ring.into();
        self.readiness.finish(&mut job, ring);
        self.timeline.jobs.push(job);
        Some(())
    }

    fn add_other(&mut self, event: &Event, trace: &Trace) -> Option<()> {
        match event.kind {
            Kind::WaitStart => _ = self.waiting.insert(event.tid, (event.fence?, event.time_ns)),
            Kind::WaitEnd => {
                let ((fence, start_ns), owner) =
                    (self.waiting.remove(&event.tid)?, self.owner(event.tid, true, trace));
                self.timeline.waits.push(Wait { owner, fence, start_ns, end_ns: event.time_ns });
            }
            Kind::Vblank => {
                let FenceId { context: crtc, seqno: count } = event.other?;
                self.timeline.vblanks.push(Vblank {
                    time_ns: event.time_ns,
                    crtc: crtc as u32,
                    count: count as u32,
                });
            }
            Kind::Move => {
                let FenceId { context: from, seqno: to } = event.other?;
                is_eviction(from as u32, to as u32).then_some(())?;
                let (time_ns, owner) = (event.time_ns, self.owner(event.tid, true, trace));
                self.timeline.evictions.push(Eviction {
                    time_ns,
                    owner,
                    device: None,
                    bytes: None,
                });
            }
            _ => {}
        }
        Some(())
    }

    /// A job without an end is still in flight, unless a later one overtook it or it
    /// is older than a CPU's buffer: then the trace may have missed its end.
    /// Returns how many of those there are.
    fn close(&mut self, has_ends: bool) -> u64 {
        let mut left: Vec<Open> = self.open.drain().map(|(_, open)| open).collect();
        left.sort_by_key(|open| {
            (open.job.run_ns, open.job.queued_ns, open.job.id.context, open.job.id.seqno)
        });
        let (mut incomplete, mut executing) = (0, std::collections::HashSet::new());
        for Open { mut job, ticket, .. } in left {
            let overtaken = match ticket.zip(self.clocks.get(&job.ring)) {
                _ if job.run_ns.or(job.queued_ns) < Some(self.ends_seen_from_ns) => true,
                Some((ticket, clock)) if clock.holds(ticket) => {
                    job.started_ns =
                        (has_ends && executing.insert(job.ring)).then(|| clock.start_of(ticket));
                    false
                }
                Some(_) => true,
                None => self.last_run.get(&job.id.context) > Some(&job.id.seqno),
            };
            if overtaken {
                incomplete += 1;
                (job.outcome, job.done_ns) = (Outcome::Vanished, job.run_ns.or(job.queued_ns));
            }
            self.timeline.jobs.push(job);
        }
        self.timeline.jobs.sort_by_key(|job| job.done_ns.unwrap_or(u64::MAX));
        incomplete
    }
}
