//! From the probes' single events to a timeline.

use std::collections::{HashMap, HashSet};

use aya::maps::{MapData, RingBuf};
use otop_common::events::{Event, JobEvent};
use otop_common::maps::{self, ProcessKey, UsageKey};
use otop_common::ring::Ending;

use super::maps::Contents;
use super::trace::Roster;
use super::{tally, text};
use crate::sample::{
    self, EventKind, FenceId, Indexer, Job, Outcome, Owner, Readiness, Ring, Submitter, Timeline,
    Vblank, Wait,
};

/// More events than the largest buffer holds.
const FULLEST_BUFFER: usize = 240_000;

enum Raw {
    Job(JobEvent),
    Other(Event),
}

impl Raw {
    fn time_ns(&self) -> u64 {
        match self {
            Self::Job(event) => event.done_ns,
            Self::Other(event) => event.time_ns,
        }
    }
}

pub struct Events {
    buffer: RingBuf<MapData>,
    held: Vec<Raw>,
    readiness: Readiness,
    dependencies: HashMap<FenceId, Vec<FenceId>>,
    /// The jobs that the previous timeline had in flight.
    in_flight: HashSet<FenceId>,
    /// By thread.
    waiting: HashMap<u32, (Event, Option<Submitter>)>,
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
    pub fn new(buffer: RingBuf<MapData>) -> Self {
        Self {
            buffer,
            held: Vec::new(),
            readiness: Readiness::default(),
            dependencies: HashMap::new(),
            in_flight: HashSet::new(),
            waiting: HashMap::new(),
        }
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
        for (start, submitter) in self.waiting.values_mut() {
            submitter.get_or_insert_with(|| roster.submitter(&start.process, true));
        }
        let Builder { rings, owners, timeline, timeouts, .. } = builder;
        (Timeline { rings: rings.list, owners: owners.list, ..timeline }, timeouts)
    }

    fn add_job(&mut self, builder: &mut Builder, event: &JobEvent) {
        let mut job = builder.job(&event.job, &self.in_flight);
        job.started_ns = Some(event.started_ns).filter(|&ns| ns != 0);
        job.done_ns = Some(event.done_ns.max(job.first_ns().unwrap_or(0)));
        job.dependencies = self.dependencies.remove(&job.id).unwrap_or_default();
        job.outcome = match (event.ending, job.started_ns) {
            (JobEvent::VANISHED, _) => Outcome::Vanished,
            (_, None) => Outcome::Cancelled,
            (ending, _) if ending == Ending::Signalled as u64 => Outcome::Done,
            _ => Outcome::Unsignalled,
        };
        self.readiness.finish(&mut job, event.job.usage.ring);
        builder.timeline.jobs.push(job);
    }

    fn add_other(&mut self, builder: &mut Builder, event: Event) {
        let Event { time_ns, fence, tid, details: [first, second], .. } = event;
        match event.kind {
            Event::DEPENDENCY => {
                let job = FenceId { context: first, seqno: second };
                sample::depend_on(self.dependencies.entry(job).or_default(), fence);
            }
            Event::SIGNALLED => self.readiness.signalled(fence, time_ns),
            Event::WAIT_START => _ = self.waiting.insert(tid, (event, None)),
            Event::WAIT_END => {
                let Some((start, submitter)) = self.waiting.remove(&tid) else { return };
                let submitter =
                    submitter.unwrap_or_else(|| builder.roster.submitter(&start.process, true));
                // The kernel's thread ids mean nothing in another namespace.
                let tid = Some(tid).filter(|_| builder.roster.in_host_namespace);
                let owner = builder.owners.place(Owner { submitter, tid, thread: None });
                builder.timeline.waits.push(Wait {
                    owner,
                    fence: start.fence,
                    start_ns: start.time_ns,
                    end_ns: time_ns,
                });
            }
            Event::VBLANK => builder.timeline.vblanks.push(Vblank {
                time_ns,
                crtc: first as u32,
                count: second as u32,
            }),
            Event::TIMEOUT => {
                let ring = builder.named_rings.values().find(|ring| ring.id == first);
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
            let mut job = builder.job(record, &self.in_flight);
            let own = executing
                .get(&record.usage.ring)
                .filter(|first| first.job.is_some_and(|first| first.id == record.id));
            job.started_ns = own.map(|first| contents.now_ns - first.elapsed_ns);
            job.dependencies = self.dependencies.get(&job.id).cloned().unwrap_or_default();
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
        self.dependencies.retain(|id, _| in_flight.contains(id) || about_to_end.contains(id));
        self.in_flight = in_flight;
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
