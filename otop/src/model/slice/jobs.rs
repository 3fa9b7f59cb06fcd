//! Sums the single jobs of a recording into totals for each pair of a submitter and a ring.
//!
//! This runs for every job of a file, so for speed it uses the raw jobs and not the resolved ones
//! of `model::timeline`. The totals have the same form as those of the probes. The model later maps
//! their rings to engines and their submitters to owners.

use foldhash::HashMap;

use super::{BlockPart, overlap};
use crate::sample::{Ages, Job, JobTotals, Outcome, Ring, RingDoubt, RingUsage, Sample, Submitter};

/// The totals of the jobs in one slice.
#[derive(Default)]
pub struct JobSums {
    usages: HashMap<(Submitter, Ring), Usage>,
    has_jobs: bool,
    /// The end of some job was seen, or may yet be. This stays false if every job vanished in the
    /// block in which it first showed.
    has_ends: bool,
}

/// What one submitter did on one ring.
#[derive(Default)]
struct Usage {
    busy_ns: u64,
    /// The part of `busy_ns` that goes to other rings on the same hardware.
    yielded_ns: u64,
    /// The part of `busy_ns` that is guessed, because no event shows when a job started.
    guessed_ns: u64,
    jobs: JobTotals,
    ages: Ages,
}

/// A job's indexes into its block's lists of owners and rings. The jobs of a block are first summed
/// under these, because they are cheaper to hash than a submitter and a ring.
#[derive(PartialEq, Eq, Hash)]
struct UsageIndex {
    owner: u32,
    ring: u32,
}

impl UsageIndex {
    fn of(job: &Job) -> Self {
        Self { owner: job.owner, ring: job.ring }
    }
}

impl JobSums {
    pub fn add(&mut self, block: &Sample, part: &BlockPart) {
        if part.is_empty() {
            return;
        }
        let timeline = &block.timeline;
        let mut usages: HashMap<UsageIndex, Usage> = HashMap::default();
        for job in &timeline.jobs {
            if touches(job, part) {
                self.has_jobs = true;
                self.has_ends |= job.outcome != Outcome::Vanished || job.carried;
                usages.entry(UsageIndex::of(job)).or_default().add_job(job, part);
            }
        }
        for (index, yielded_ns) in overlap::yields(block, &part.span) {
            if let Some(usage) = usages.get_mut(&UsageIndex::of(&timeline.jobs[index])) {
                usage.yielded_ns = usage.yielded_ns.saturating_add(yielded_ns);
            }
        }

        for (index, usage) in usages {
            let submitter = timeline.owners[index.owner as usize].submitter;
            let ring = timeline.rings[index.ring as usize].clone();
            self.usages.entry((submitter, ring)).or_default().add(&usage);
        }
    }

    /// Adds the sums of a whole block. That gives the same as adding the block.
    pub fn add_sums(&mut self, of_block: &Self, part: &BlockPart) {
        self.has_jobs |= of_block.has_jobs;
        self.has_ends |= of_block.has_ends;
        for (key, usage) in &of_block.usages {
            let sum = self.usages.entry(key.clone()).or_default();
            sum.add(usage);
            if !part.ends_slice {
                sum.ages = Ages::default();
            }
        }
    }

    pub fn write_to(self, sample: &mut Sample) {
        // While tracing has begun on only some CPUs, a trace can show jobs and none of their ends.
        if self.has_jobs && !self.has_ends {
            sample.coverage.untimed = true;
        }
        for ((submitter, ring), usage) in self.usages {
            if usage.yielded_ns > 0 || usage.guessed_ns > 0 {
                sample.ring_doubts.push(RingDoubt {
                    submitter,
                    device: ring.device.clone(),
                    ring_id: ring.id,
                    yielded_ns: usage.yielded_ns,
                    guessed_ns: usage.guessed_ns,
                });
            }
            sample.rings.push(RingUsage {
                submitter,
                device: ring.device,
                ring_id: ring.id,
                ring: ring.name,
                busy_ns: usage.busy_ns,
                jobs: usage.jobs,
                ages: usage.ages,
            });
        }
    }
}

/// When a job ended, or `u64::MAX` if it is still in flight.
fn end_ns(job: &Job, part: &BlockPart) -> u64 {
    job.done_ns.map_or(u64::MAX, |done_ns| part.time_in_block(done_ns))
}

/// Whether the job was in flight at any time in the part.
fn touches(job: &Job, part: &BlockPart) -> bool {
    end_ns(job, part) >= part.span.start
        && job.first_ns().is_none_or(|first_ns| first_ns < part.span.end)
}

impl Usage {
    fn add(&mut self, other: &Self) {
        self.busy_ns = self.busy_ns.saturating_add(other.busy_ns);
        self.yielded_ns = self.yielded_ns.saturating_add(other.yielded_ns);
        self.guessed_ns = self.guessed_ns.saturating_add(other.guessed_ns);
        self.jobs.add(&other.jobs);
        self.ages.add(other.ages);
    }

    fn add_job(&mut self, job: &Job, part: &BlockPart) {
        let end_ns = end_ns(job, part);
        if let Some(started_ns) = job.started_ns {
            let busy_ns = end_ns.min(part.span.end).saturating_sub(started_ns.max(part.span.start));
            self.busy_ns = self.busy_ns.saturating_add(busy_ns);
            self.guessed_ns = self.guessed_ns.saturating_add(job.guessed_ns.min(busy_ns));
        }
        // Ages are those of the jobs that are still in flight at the end of the slice.
        if part.ends_slice && end_ns >= part.span.end {
            self.ages.add(ages_at(job, part.span.end));
        }
        self.count_job(job, part);
    }

    /// A job counts as submitted in the part in which it was queued. It counts as finished,
    /// with its wait and its latency, in the part in which it ended.
    fn count_job(&mut self, job: &Job, part: &BlockPart) {
        if job.name.is_some() {
            self.count_kernel(job, part);
            return;
        }
        let Some(queued_ns) = job.queued_ns else { return };
        if !job.carried && part.has_event_at(queued_ns) {
            self.jobs.submitted += 1;
        }

        let Some(done_ns) = job.done_ns else { return };
        // A cancelled job counts as submitted, but not as finished.
        let did_work = job.started_ns.is_some() || job.outcome == Outcome::Done;
        if !did_work || !part.has_event_at(done_ns) {
            return;
        }
        self.jobs.finished += 1;
        self.jobs.latency.record(done_ns.saturating_sub(queued_ns));
        if let Some(started_ns) = job.started_ns {
            let wait_ns = started_ns.saturating_sub(queued_ns);
            self.jobs.wait_ns = self.jobs.wait_ns.saturating_add(wait_ns);
            self.jobs.waits.record(wait_ns);
        }
    }

    /// CUPTI does not say of every kernel when it was queued, so each counts from its start.
    fn count_kernel(&mut self, job: &Job, part: &BlockPart) {
        let is_within = |time_ns: Option<u64>| time_ns.is_some_and(|ns| part.has_event_at(ns));
        self.jobs.submitted += u64::from(!job.carried && is_within(job.started_ns));
        self.jobs.finished += u64::from(is_within(job.done_ns));
    }
}

/// For how long a job has been in flight at `now_ns`, and for how long it has been executing.
fn ages_at(job: &Job, now_ns: u64) -> Ages {
    let age_ns = |since_ns: Option<u64>| since_ns.map_or(0, |ns| now_ns.saturating_sub(ns));
    Ages { oldest_ns: age_ns(job.first_ns()), executing_ns: age_ns(job.started_ns) }
}
