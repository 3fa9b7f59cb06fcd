//! One sample's jobs, laid out by ring and by queue.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::Question;
use super::hangs::Hangs;
use super::parties::{Parties, PartyId};
use crate::drivers::{Driver, Scheduling};
use crate::sample::{FenceId, Job, Outcome, Ring, Sample, Submitter, Text, job_ids};

/// For what had not happened by the sample's end.
pub const NOT_YET: u64 = u64::MAX;

pub struct Schedule {
    pub block: Arc<Sample>,
    /// The part of the sample that is asked about.
    pub span: Range<u64>,
    /// One for each of the timeline's rings.
    pub lanes: Vec<Lane>,
    /// One for each of the timeline's jobs.
    pub entries: Vec<Entry>,
    /// Jobs that run in the order given.
    pub queues: Vec<Vec<usize>>,
    by_id: HashMap<FenceId, usize>,
}

pub struct Lane {
    pub device: Text,
    pub engine: Text,
    /// Otherwise firmware schedules, and nothing is known past the hand-over.
    pub in_order: bool,
    pub wanted: bool,
    has_waits: bool,
    by_marks: bool,
    /// In order, and never overlapping.
    pub turns: Vec<Turn>,
}

/// A party had a ring.
pub struct Turn {
    pub span: Range<u64>,
    pub party: PartyId,
    pub hang: Option<usize>,
}

pub struct Entry {
    pub party: PartyId,
    pub hang: Option<usize>,
    /// `None` if its wait is not known.
    pub queue: Option<usize>,
    pub wait: Range<u64>,
    /// Until then a dependency holds it, or one before it in its queue.
    pub held_until_ns: u64,
    /// The last of its own dependencies to be released.
    pub hold: Option<Hold>,
}

#[derive(Clone, Copy)]
pub enum Hold {
    Job(usize),
    Fence(PartyId),
}

impl Lane {
    /// One for each of a sample's rings, still without turns.
    pub fn all(block: &Sample, question: &Question) -> Vec<Self> {
        let devices: HashMap<_, _> =
            block.devices.iter().map(|device| (&device.id, device)).collect();
        let lane = |ring: &Ring| {
            let device = devices.get(&ring.device);
            let name =
                device.and_then(|device| device.driver.as_deref().or(device.resembles.as_deref()));
            let uuid = device.and_then(|device| device.sensors.uuid.as_deref());
            let driver = Driver::named(name);
            Self {
                device: ring.device.clone(),
                engine: driver.engine_of(&ring.name).map_or_else(|| ring.name.clone(), Text::from),
                in_order: driver.scheduling_of(&ring.name) == Scheduling::InOrder,
                has_waits: driver.scheduling_of(&ring.name) != Scheduling::Bypassed,
                wanted: question.filter.wants_device(&ring.device, name, uuid),
                by_marks: driver.marks_jobs && block.coverage.marks,
                turns: Vec::new(),
            }
        };
        block.timeline.rings.iter().map(lane).collect()
    }

    pub fn party(&self, submitter: Submitter, parties: &mut Parties) -> PartyId {
        parties.process(submitter.account(self.by_marks))
    }

    /// Who has the ring at a time, and until when that stays so.
    pub fn turn_at(&self, ns: u64) -> (Option<&Turn>, u64) {
        match self.turns.get(self.turns.partition_point(|turn| turn.span.end <= ns)) {
            Some(turn) if turn.span.start <= ns => (Some(turn), turn.span.end),
            next => (None, next.map_or(NOT_YET, |turn| turn.span.start)),
        }
    }

    /// Joins a party's turns that follow each other.
    fn tidy(&mut self) {
        self.turns.sort_by_key(|turn| turn.span.start);
        self.turns.dedup_by(|next, kept| {
            next.span.start = next.span.start.max(kept.span.end);
            let follows =
                (next.span.start, next.party, next.hang) == (kept.span.end, kept.party, kept.hang);
            if follows {
                kept.span.end = kept.span.end.max(next.span.end);
            }
            follows || next.span.is_empty()
        });
    }
}

impl Schedule {
    pub fn new(
        block: Arc<Sample>,
        question: &Question,
        parties: &mut Parties,
        hangs: &Hangs,
    ) -> Self {
        let timeline = &block.timeline;
        let jobs = if block.coverage.untimed { &[] } else { &timeline.jobs[..] };
        let mut lanes = Lane::all(&block, question);
        let (mut owners, mut places) = (HashMap::new(), HashMap::new());
        let (mut entries, mut queues) = (Vec::with_capacity(jobs.len()), Vec::<Vec<usize>>::new());
        for (index, job) in jobs.iter().enumerate() {
            let lane = &mut lanes[job.ring as usize];
            let mut party = *owners.entry((job.owner, job.ring)).or_insert_with(|| {
                lane.party(timeline.owners[job.owner as usize].submitter, parties)
            });
            let hang =
                job.started_ns.and_then(|ns| hangs.at(&timeline.rings[job.ring as usize], ns));
            if let Some(hang) = hang.filter(|_| party == PartyId::UNKNOWN) {
                party = hangs.owner(hang);
            }
            let run = job.started_ns.map(|ns| ns..job.done_ns.unwrap_or(NOT_YET));
            lane.turns.extend(run.filter(|run| !run.is_empty()).map(|span| Turn {
                span,
                party,
                hang,
            }));

            let wait = wait(job, lane.in_order).filter(|_| lane.has_waits);
            let queue = wait.is_some().then(|| {
                let queue =
                    *places.entry((job.id.context, job.ring, party)).or_insert(queues.len());
                queues.resize_with(queues.len().max(queue + 1), Vec::new);
                queues[queue].push(index);
                queue
            });
            let wait = wait.unwrap_or_default();
            entries.push(Entry { party, hang, queue, wait, held_until_ns: 0, hold: None });
        }
        lanes.iter_mut().for_each(Lane::tidy);
        queues.iter_mut().for_each(|queue| queue.sort_by_key(|&job| jobs[job].id.seqno));
        let by_id = jobs.iter().enumerate().map(|(index, job)| (job.id, index)).collect();
        let mut schedule =
            Self { span: question.part(&block), block, lanes, entries, queues, by_id };
        schedule.find_holds(parties);
        schedule
    }

    fn find_holds(&mut self, parties: &mut Parties) {
        let timeline = &self.block.timeline;
        let signals: HashMap<_, _> =
            timeline.signals.iter().map(|signal| (signal.fence, signal.time_ns)).collect();
        for queue in &self.queues {
            let mut held_until_ns = 0;
            for &index in queue {
                let job = &timeline.jobs[index];
                let release = |&fence: &FenceId| match self.job_of(fence) {
                    Some(other) => Some((self.released_ns(fence, other, job)?, Hold::Job(other))),
                    None => {
                        let time_ns = signals.get(&fence)?.unwrap_or(NOT_YET);
                        Some((time_ns, Hold::Fence(parties.fence(timeline, fence.context))))
                    }
                };
                let last = job.dependencies.iter().filter_map(release).max_by_key(|&(ns, _)| ns);
                let entry = &mut self.entries[index];
                let latest_ns = job.run_ns.unwrap_or(NOT_YET).min(entry.wait.end);
                held_until_ns = held_until_ns.max(last.map_or(0, |(ns, _)| ns.min(latest_ns)));
                (entry.held_until_ns, entry.hold) = (held_until_ns, last.map(|(_, hold)| hold));
            }
        }
    }

    /// `None` for a job of the same queue, which comes first anyway.
    fn released_ns(&self, fence: FenceId, other: usize, job: &Job) -> Option<u64> {
        let other = Some(self.job(other)).filter(|other| other.id.context != job.id.context)?;
        // A ring keeps its jobs in order, so there it is enough that the other has run.
        // That does not hold for a wrapped fence, whose job was ready only at the other's end.
        let waited_for_the_end = job.ready_ns.is_some() && job.ready_ns == other.done_ns;
        let run_is_enough = other.id != fence || (other.ring == job.ring && !waited_for_the_end);
        Some(other.run_ns.filter(|_| run_is_enough).or(other.done_ns).unwrap_or(NOT_YET))
    }

    pub fn job_of(&self, fence: FenceId) -> Option<usize> {
        let ids = job_ids(fence).into_iter().filter(|_| fence != FenceId::default());
        ids.filter_map(|id| self.by_id.get(&id)).next().copied()
    }

    pub fn job(&self, job: usize) -> &Job {
        &self.block.timeline.jobs[job]
    }

    pub fn lane(&self, job: usize) -> &Lane {
        &self.lanes[self.job(job).ring as usize]
    }

    /// The part of a span that is asked about, which may be empty.
    pub fn clip(&self, span: &Range<u64>) -> Range<u64> {
        let start_ns = span.start.clamp(self.span.start, self.span.end);
        start_ns..span.end.clamp(start_ns, self.span.end)
    }
}

/// A job that vanished before its turn was dropped at some unknown time.
fn wait(job: &Job, in_order: bool) -> Option<Range<u64>> {
    let queued_ns =
        job.queued_ns.filter(|_| job.outcome != Outcome::Vanished || job.run_ns.is_some())?;
    let end_ns = if in_order { job.started_ns } else { job.run_ns };
    Some(queued_ns..end_ns.or(job.done_ns).unwrap_or(NOT_YET).max(queued_ns))
}

pub fn length(span: &Range<u64>) -> u64 {
    span.end.saturating_sub(span.start)
}
