//! Building a schedule: sorting a timeline's jobs into rings and queues, and finding
//! the dependency that holds each of them.

use foldhash::HashMap;

use super::occupancy::{Occupancy, Tenure};
use super::{Entry, Hold, Queue};
use crate::model::timeline::{Blocker, ResolvedJob, ResolvedTimeline};
use crate::model::why::hangs::{HangId, Hangs};
use crate::model::why::parties::{Parties, PartyId};
use crate::model::why::spans::NOT_YET;
use crate::sample::FenceId;

/// The parts of a [`Schedule`](super::Schedule) that are worked out from its timeline.
pub struct ScheduleLayout {
    pub occupancies: Vec<Occupancy>,
    pub entries: Vec<Entry>,
    pub queues: Vec<Queue>,
}

impl ScheduleLayout {
    pub fn new(timeline: &ResolvedTimeline, parties: &mut Parties, hangs: &Hangs) -> Self {
        let mut parties = CachedParties::new(timeline, parties);
        let mut sorter = Sorter::new(timeline);
        // Without the ends of jobs, nothing is known of who had a ring or who waited.
        if timeline.has_job_ends() {
            for job in timeline.jobs() {
                let hang = job.turn().and_then(|turn| hangs.at(&job.ring.key, turn.start_ns));
                let mut party = parties.of_job(job);
                // If a job hung before otop started, only fdinfo can tell whose it is.
                if party == PartyId::UNKNOWN
                    && let Some(hang) = hang
                {
                    party = hangs.owner(hang);
                }
                sorter.add(job, party, hang);
            }
        }

        let Sorter { tenures, mut entries, mut queues, .. } = sorter;
        for queue in &mut queues {
            queue.jobs.sort_by_key(|&job| timeline.job(job).id().seqno);
            find_holds(timeline, queue, &mut entries, &mut parties);
        }
        let occupancies = tenures.into_iter().map(Occupancy::new).collect();
        Self { occupancies, entries, queues }
    }
}

/// Puts each job on its ring and into its queue.
struct Sorter {
    /// There is one list for each ring.
    tenures: Vec<Vec<Tenure>>,
    entries: Vec<Entry>,
    queues: Vec<Queue>,
    queue_indexes: HashMap<QueueKey, usize>,
}

#[derive(PartialEq, Eq, Hash)]
struct QueueKey {
    context: u64,
    ring: usize,
    party: PartyId,
}

impl Sorter {
    fn new(timeline: &ResolvedTimeline) -> Self {
        Self {
            tenures: timeline.rings().iter().map(|_| Vec::new()).collect(),
            entries: Vec::with_capacity(timeline.jobs().len()),
            queues: Vec::new(),
            queue_indexes: HashMap::default(),
        }
    }

    fn add(&mut self, job: ResolvedJob, party: PartyId, hang: Option<HangId>) {
        let ring = job.ring.index;
        if let Some(turn) = job.turn() {
            let span = turn.until(NOT_YET);
            if !span.is_empty() {
                self.tenures[ring].push(Tenure { span, party, hang });
            }
        }

        let mut entry =
            Entry { party, ring, hang, queue: None, wait: 0..0, held_until_ns: 0, hold: None };
        if let Some(wait) = job.wait() {
            entry.wait = wait.until(NOT_YET);
            entry.queue = Some(self.enqueue(job, party));
        }
        self.entries.push(entry);
    }

    /// Returns the index of the job's queue.
    fn enqueue(&mut self, job: ResolvedJob, party: PartyId) -> usize {
        let context = job.id().context;
        let ring = job.ring.index;
        let key = QueueKey { context, ring, party };
        let index = *self.queue_indexes.entry(key).or_insert_with(|| {
            self.queues.push(Queue { party, ring, context, jobs: Vec::new() });
            self.queues.len() - 1
        });
        self.queues[index].jobs.push(job.index);
        index
    }
}

/// Sets `hold` and `held_until_ns` for the jobs of one queue, which must be sorted already.
fn find_holds(
    timeline: &ResolvedTimeline,
    queue: &Queue,
    entries: &mut [Entry],
    parties: &mut CachedParties,
) {
    // A held job blocks the jobs behind it, so this time never falls along the queue.
    let mut held_until_ns = 0;
    for &index in &queue.jobs {
        let job = timeline.job(index);
        let entry = &mut entries[index];
        // The order of party ids breaks ties in the findings. So every foreign fence gets its id
        // here, in the order of the dependencies, and not only the fence that held the job longest.
        for fence in job.foreign_dependencies() {
            parties.of_foreign_fence(fence);
        }
        if let Some(release) = job.release() {
            entry.hold = Some(match release.blocker {
                Blocker::Job(other) => Hold::Job(other),
                Blocker::Fence(fence) => Hold::ForeignFence(parties.of_foreign_fence(fence)),
            });
            // Nothing can hold a job once it has been handed over, or has stopped waiting.
            let latest_ns = job.handed_over_ns().unwrap_or(NOT_YET).min(entry.wait.end);
            let released_ns = release.time_ns.unwrap_or(NOT_YET).min(latest_ns);
            held_until_ns = held_until_ns.max(released_ns);
        }
        entry.held_until_ns = held_until_ns;
    }
}

/// Caches the party ids of one timeline, since a lookup in `Parties` is too slow for every job.
struct CachedParties<'a> {
    timeline: &'a ResolvedTimeline,
    parties: &'a mut Parties,
    /// The key is the submitter's index.
    owners: HashMap<usize, PartyId>,
    /// The key is the fence's context, since all fences of one context have the same name.
    fences: HashMap<u64, PartyId>,
}

impl<'a> CachedParties<'a> {
    fn new(timeline: &'a ResolvedTimeline, parties: &'a mut Parties) -> Self {
        Self { timeline, parties, owners: HashMap::default(), fences: HashMap::default() }
    }

    /// A job that the driver adds to a process's call, such as a page-table update, counts as that
    /// process's work. Otherwise the kernel would be a victim whenever it waits for the process.
    fn of_job(&mut self, job: ResolvedJob) -> PartyId {
        let cached = self.owners.entry(job.submitter().index);
        *cached.or_insert_with(|| self.parties.of_process(job.submitter().process))
    }

    fn of_foreign_fence(&mut self, fence: FenceId) -> PartyId {
        let cached = self.fences.entry(fence.context);
        *cached.or_insert_with(|| self.parties.of_foreign_fence(self.timeline, fence))
    }
}
