//! From the probes' single events to a timeline.

use std::collections::{HashMap, HashSet};

use aya::Ebpf;
use aya::maps::{MapData, RingBuf};
use otop_common::events::{Event, FenceName, JobEvent};
use otop_common::maps::{self, ProcessKey, UsageKey};
use otop_common::ring::Ending;

use super::maps::{Contents, table};
use super::syscall::Table;
use super::trace::Roster;
use super::{STALE_OBJECT, tally, text};
use crate::sample::{
    self, EventKind, Eviction, FenceId, Indexer, Job, Outcome, Owner, Readiness, Ring, Signal,
    Timeline, Vblank, Wait,
};
use crate::source::files::read_text;
use crate::source::process::Procfs;

/// More events than the largest buffer holds.
const FULLEST_BUFFER: usize = 240_000;
/// A shorter wait is left for the timeline in which it ends.
const SHORTEST_OPEN_WAIT_NS: u64 = 100_000_000;

enum Raw {
    Job(JobEvent),
    Other(Event),
}

impl Raw {
    fn time_ns(&self) -> u64 {
        match self {
            Self::Job(event) => event.seen_ns,
            Self::Other(event) => event.time_ns,
        }
    }
}

pub struct Events {
    buffer: RingBuf<MapData>,
    waits: Table<u32, Event>,
    names: Table<u32, FenceName>,
    held: Vec<Raw>,
    history: History,
}

/// What one timeline leaves to the next.
#[derive(Default)]
struct History {
    readiness: Readiness,
    /// Both are by job. The second has those of its dependencies that were wrapped.
    dependencies: HashMap<FenceId, Vec<FenceId>>,
    wrapped: HashMap<FenceId, Vec<FenceId>>,
    /// The dependencies of the jobs in flight that have been signalled, and when.
    signals: HashMap<FenceId, u64>,
    in_flight: HashSet<FenceId>,
    end_ns: u64,
}

/// One timeline in the making.
struct Builder<'a> {
    roster: &'a Roster,
    /// By the addresses of its scheduler and its device.
    named_rings: HashMap<(u64, u64), Ring>,
    places: HashMap<UsageKey, (u32, u32)>,
    rings: Indexer<Ring>,
    owners: Indexer<Owner>,
    timeline: Timeline,
    timeouts: Vec<sample::Event>,
}

impl Events {
    pub fn take(ebpf: &mut Ebpf) -> Result<Self, String> {
        Ok(Self {
            buffer: RingBuf::try_from(ebpf.take_map("EVENTS").ok_or(STALE_OBJECT)?)
                .map_err(|error| format!("cannot map eBPF's buffer: {error}"))?,
            waits: table(ebpf, "WAITS").ok_or(STALE_OBJECT)?,
            names: table(ebpf, "FENCE_NAMES").ok_or(STALE_OBJECT)?,
            held: Vec::new(),
            history: History::default(),
        })
    }

    /// For a pause in tracing, across which nothing carries over.
    pub fn forget(&mut self) {
        while self.buffer.next().is_some() {}
        let _ = self.waits.drain();
        (self.held, self.history) = Default::default();
    }

    /// Makes room in the kernel's buffer. Returns how many events await the next timeline.
    pub fn collect(&mut self, most: usize) -> usize {
        while self.held.len() < most
            && let Some(item) = self.buffer.next()
        {
            let job = bytemuck::try_pod_read_unaligned(&item).map(Raw::Job);
            self.held
                .extend(job.or_else(|_| bytemuck::try_pod_read_unaligned(&item).map(Raw::Other)));
        }
        self.held.len()
    }

    /// Everything up to the moment at which the maps were read, and the timeouts in it.
    pub fn timeline(
        &mut self,
        contents: &Contents,
        roster: &Roster,
        procfs: &Procfs,
    ) -> (Timeline, Vec<sample::Event>) {
        let now_ns = contents.now_ns;
        self.collect(self.held.len() + FULLEST_BUFFER);
        self.held.sort_by_key(Raw::time_ns);
        let later = self.held.split_off(self.held.partition_point(|raw| raw.time_ns() < now_ns));
        let mut builder = Builder::new(contents, roster);
        for raw in std::mem::replace(&mut self.held, later) {
            match raw {
                Raw::Job(event) => self.add_job(&mut builder, &event),
                Raw::Other(event) => self.add_other(&mut builder, event),
            }
        }
        self.add_in_flight(&mut builder, contents);
        self.add_open_waits(&mut builder, now_ns, procfs);
        let Builder { rings, owners, timeline, timeouts, .. } = builder;
        let mut timeline = Timeline { rings: rings.list, owners: owners.list, ..timeline };
        self.add_signals(&mut timeline, now_ns);
        timeline.name_fences(|context| {
            let name = self.names.get(&(context as u32)).filter(|name| name.driver[0] != 0)?;
            Some(sample::FenceName {
                context,
                driver: text(&name.driver),
                timeline: text(&name.timeline),
            })
        });
        (timeline, timeouts)
    }

    /// The probes report only dependencies that have yet to be signalled.
    fn add_signals(&mut self, timeline: &mut Timeline, now_ns: u64) {
        let History { signals, dependencies, end_ns, .. } = &mut self.history;
        let start_ns = std::mem::replace(end_ns, now_ns);
        let signal = |fence| Signal { fence, time_ns: signals.get(&fence).copied() };
        let outside = timeline.outside_dependencies().into_iter().map(signal);
        timeline.signals =
            outside.filter(|signal| signal.time_ns.is_none_or(|ns| ns >= start_ns)).collect();
        let needed: HashSet<&FenceId> = dependencies.values().flatten().collect();
        signals.retain(|fence, _| needed.contains(fence));
    }

    fn add_open_waits(&self, builder: &mut Builder, now_ns: u64, procfs: &Procfs) {
        for (tid, wait) in self
            .waits
            .entries()
            .unwrap_or_default()
            .into_iter()
            .filter(|(_, wait)| wait.time_ns != 0)
        {
            // The kernel may skip the probe on a wait's end, so the thread is asked.
            let sleeps_in = |function: &str| {
                let path = procfs.path(wait.process.pid as u32, format_args!("task/{tid}/wchan"));
                read_text(&path).is_ok_and(|place| place.contains(function))
            };
            if now_ns.saturating_sub(wait.time_ns) >= SHORTEST_OPEN_WAIT_NS
                && builder.roster.in_host_namespace
                && sleeps_in(if wait.details[1] == 0 { "wait" } else { "syncobj" })
            {
                let wait = builder.wait(&Event { time_ns: now_ns, ..wait });
                builder.timeline.open_waits.push(wait);
            }
        }
    }

    fn add_job(&mut self, builder: &mut Builder, event: &JobEvent) {
        let mut job = builder.job(&event.job, &self.history.in_flight);
        job.started_ns = Some(event.started_ns).filter(|&ns| ns != 0);
        job.guessed_ns = event.guessed_ns;
        // The job was on the ring by its start, also if the scheduler said so only later.
        job.run_ns = job.run_ns.map(|ns| ns.min(job.started_ns.unwrap_or(event.done_ns)));
        job.done_ns = Some(event.done_ns.max(job.first_ns().unwrap_or(0)));
        job.dependencies = self.history.dependencies.remove(&job.id).unwrap_or_default();
        job.outcome = match (event.ending, job.started_ns) {
            (JobEvent::VANISHED, _) => Outcome::Vanished,
            (ending, _) if ending == Ending::Signalled as u64 => Outcome::Done,
            (_, None) => Outcome::Cancelled,
            _ => Outcome::Unsignalled,
        };
        let wrapped = self.history.wrapped.remove(&job.id).unwrap_or_default();
        self.history.readiness.finish_wrapped(&mut job, event.job.usage.ring, &wrapped);
        builder.timeline.jobs.push(job);
    }

    fn add_other(&mut self, builder: &mut Builder, event: Event) {
        let Event { time_ns, fence, details: [first, second], .. } = event;
        match event.kind {
            Event::DEPENDENCY | Event::WRAPPED_DEPENDENCY => {
                let job = FenceId { context: first, seqno: second };
                sample::depend_on(self.history.dependencies.entry(job).or_default(), fence);
                if event.kind == Event::WRAPPED_DEPENDENCY {
                    sample::depend_on(self.history.wrapped.entry(job).or_default(), fence);
                }
            }
            Event::SIGNALLED => {
                self.history.readiness.signalled(fence, time_ns);
                self.history.signals.insert(fence, time_ns);
            }
            Event::WAIT => {
                let wait = builder.wait(&event);
                builder.timeline.waits.push(wait);
            }
            Event::EVICTION => {
                let mut rings = builder.named_rings.iter();
                let device = rings.find(|((_, device), _)| *device == first);
                let device = device.map(|(_, ring)| ring.device.clone());
                let (owner, bytes) = (builder.owner(&event, None), Some(second).filter(|&n| n > 0));
                builder.timeline.evictions.push(Eviction { time_ns, owner, device, bytes });
            }
            Event::VBLANK => builder.timeline.vblanks.push(Vblank {
                time_ns,
                crtc: first as u32,
                count: second as u32,
            }),
            Event::TIMEOUT => {
                let ring = builder.named_rings.values().find(|ring| ring.id == first);
                let ring = ring.filter(|ring| {
                    second != 0 || crate::drivers::by_ring(&ring.name) != Some("xe")
                });
                builder.timeouts.extend(ring.map(|ring| sample::Event {
                    device: ring.device.clone(),
                    kind: EventKind::Timeout { ring: ring.name.clone(), monotonic_ns: time_ns },
                }));
            }
            _ => {}
        }
    }

    fn add_in_flight(&mut self, builder: &mut Builder, contents: &Contents) {
        // The maps were read a moment before the clock, so some of theirs have ended.
        let ended: HashSet<FenceId> = builder.timeline.jobs.iter().map(|job| job.id).collect();
        let executing = tally::executing(contents);
        let mut in_flight = HashSet::new();
        for (_, record) in contents.jobs.iter().filter(|(_, record)| !ended.contains(&record.id)) {
            let mut job = builder.job(record, &self.history.in_flight);
            let own = executing
                .get(&record.usage.ring)
                .filter(|first| first.job.is_some_and(|first| first.id == record.id));
            job.started_ns = own.map(|first| contents.now_ns - first.elapsed_ns);
            job.dependencies = self.history.dependencies.get(&job.id).cloned().unwrap_or_default();
            in_flight.insert(job.id);
            builder.timeline.jobs.push(job);
        }
        for (key, _) in contents.usages.iter().filter(|(key, _)| key.process == ProcessKey::UNKNOWN)
        {
            if let Some(unseen) = executing.get(&key.ring).filter(|first| first.job.is_none()) {
                let (ring, owner) = builder.place(key);
                let started_ns = Some(contents.now_ns - unseen.elapsed_ns);
                builder.timeline.jobs.push(Job { ring, owner, started_ns, ..Job::default() });
            }
        }
        let about_to_end = self
            .held
            .iter()
            .filter_map(|raw| if let Raw::Job(event) = raw { Some(event.job.id) } else { None });
        let about_to_end: HashSet<FenceId> = about_to_end.collect();
        for by_job in [&mut self.history.dependencies, &mut self.history.wrapped] {
            by_job.retain(|id, _| in_flight.contains(id) || about_to_end.contains(id));
        }
        self.history.in_flight = in_flight;
    }
}

impl<'a> Builder<'a> {
    fn new(contents: &Contents, roster: &'a Roster) -> Self {
        let ring = |(key, usage): &(UsageKey, maps::Usage)| {
            (
                (key.ring, key.device),
                Ring { device: text(&usage.device), name: text(&usage.ring), id: key.ring },
            )
        };
        Self {
            roster,
            named_rings: contents
                .usages
                .iter()
                .filter(|(_, usage)| usage.device[0] != 0)
                .map(ring)
                .collect(),
            places: HashMap::new(),
            rings: Indexer::default(),
            owners: Indexer::default(),
            timeline: Timeline::default(),
            timeouts: Vec::new(),
        }
    }

    fn place(&mut self, key: &UsageKey) -> (u32, u32) {
        *self.places.entry(*key).or_insert_with(|| {
            let unnamed = || Ring {
                device: sample::UNKNOWN_DEVICE.into(),
                name: "unknown".into(),
                id: key.ring,
            };
            let ring =
                self.named_rings.get(&(key.ring, key.device)).cloned().unwrap_or_else(unnamed);
            let submitter = self.roster.submitter(&key.process, key.marked != 0);
            (
                self.rings.place(ring),
                self.owners.place(Owner { submitter, tid: None, thread: None }),
            )
        })
    }

    fn owner(&mut self, event: &Event, tid: Option<u32>) -> u32 {
        let submitter = self.roster.submitter(&event.process, true);
        self.owners.place(Owner { submitter, tid, thread: None })
    }

    fn wait(&mut self, event: &Event) -> Wait {
        // The kernel's thread ids mean nothing in another namespace.
        let owner = self.owner(event, Some(event.tid).filter(|_| self.roster.in_host_namespace));
        Wait { owner, fence: event.fence, start_ns: event.details[0], end_ns: event.time_ns }
    }

    fn job(&mut self, record: &maps::Job, were_in_flight: &HashSet<FenceId>) -> Job {
        let (ring, owner) = self.place(&record.usage);
        Job {
            ring,
            owner,
            id: record.id,
            carried: were_in_flight.contains(&record.id),
            queued_ns: Some(record.queued_ns).filter(|&ns| ns != 0),
            run_ns: Some(record.ticket.run_ns).filter(|&ns| ns != 0),
            ..Job::default()
        }
    }
}
