//! Turning the kernel's running totals for each process and ring into what happened in one
//! interval.

use std::collections::HashMap;

use otop_common::maps::{Usage, UsageKey};

use super::executing::executing;
use super::maps::Contents;
use super::{is_filled_in, text};
use crate::sample::{Ages, JobTotals, Text};

/// Remembers how much of each usage has been reported.
#[derive(Default)]
pub struct UsageDeltas {
    reported: HashMap<UsageKey, Reported>,
}

/// What one process did on one ring in one interval.
#[derive(Debug)]
pub struct UsageChange {
    pub key: UsageKey,
    pub device: Text,
    pub ring: Text,
    pub busy_ns: u64,
    /// The part of `busy_ns` that goes to other rings on the same hardware.
    pub yielded_ns: u64,
    /// The part of `busy_ns` that no event vouches for.
    pub guessed_ns: u64,
    pub jobs: JobTotals,
    pub ages: Ages,
}

/// The totals of one usage that have been reported so far.
struct Reported {
    device: Text,
    ring: Text,
    time: EngineTime,
    guessed_ns: u64,
    jobs: JobTotals,
}

/// A running total that, unlike the kernel's, includes the job that is executing.
#[derive(Clone, Copy, Default)]
struct EngineTime {
    busy_ns: u64,
    yielded_ns: u64,
}

impl UsageDeltas {
    /// Returns a change for each usage that has moved since the previous call, or that has jobs
    /// in flight.
    pub fn advance(&mut self, contents: &Contents) -> Vec<UsageChange> {
        let executing = executing(contents);
        let oldest_jobs = age_of_oldest_jobs(contents);
        let mut changes = Vec::new();
        for (key, usage) in &contents.usages {
            if !is_filled_in(&usage.device) {
                continue;
            }
            let mut time = EngineTime { busy_ns: usage.busy_ns, yielded_ns: usage.yielded_ns };
            let mut executing_ns = 0;
            if let Some(job) = executing.get(&key.ring)
                && job.is_owed_to(key, usage)
            {
                executing_ns = job.elapsed_ns;
                time.busy_ns += job.elapsed_ns;
                time.yielded_ns += job.yielded_ns;
            }
            let reported = self.reported.entry(*key).or_insert_with(|| Reported::new(usage));
            let oldest_job_ns = oldest_jobs.get(key).copied();
            if reported.is_behind(usage, time) || oldest_job_ns.is_some() {
                let oldest_ns = oldest_job_ns.unwrap_or(0).max(executing_ns);
                changes.push(reported.advance(*key, usage, time, Ages { oldest_ns, executing_ns }));
            }
        }
        changes
    }

    /// For a usage that has been removed from the kernel's map, where it would start again at zero.
    pub fn forget(&mut self, key: &UsageKey) {
        self.reported.remove(key);
    }
}

impl Reported {
    fn new(usage: &Usage) -> Self {
        Self {
            device: text(&usage.device),
            ring: text(&usage.ring),
            time: EngineTime::default(),
            guessed_ns: 0,
            jobs: JobTotals::default(),
        }
    }

    fn is_behind(&self, usage: &Usage, time: EngineTime) -> bool {
        time.busy_ns > self.time.busy_ns
            || usage.submitted != self.jobs.submitted
            || usage.finished != self.jobs.finished
    }

    /// The reported time never goes back. If a job that was executing turns out to have been shown
    /// with too much time, the next interval gets that much less.
    fn advance(
        &mut self,
        key: UsageKey,
        usage: &Usage,
        time: EngineTime,
        ages: Ages,
    ) -> UsageChange {
        let busy_ns = time.busy_ns.saturating_sub(self.time.busy_ns);
        let yielded_ns = time.yielded_ns.saturating_sub(self.time.yielded_ns).min(busy_ns);
        let guessed_ns = usage.guessed_ns.saturating_sub(self.guessed_ns).min(busy_ns);
        self.time.busy_ns += busy_ns;
        self.time.yielded_ns += yielded_ns;
        self.guessed_ns = usage.guessed_ns;
        UsageChange {
            key,
            device: self.device.clone(),
            ring: self.ring.clone(),
            busy_ns,
            yielded_ns,
            guessed_ns,
            jobs: self.advance_jobs(usage),
            ages,
        }
    }

    fn advance_jobs(&mut self, usage: &Usage) -> JobTotals {
        let &Usage { submitted, finished, wait_ns, latency, waits, .. } = usage;
        let change = JobTotals {
            submitted: submitted.saturating_sub(self.jobs.submitted),
            finished: finished.saturating_sub(self.jobs.finished),
            wait_ns: wait_ns.wrapping_sub(self.jobs.wait_ns),
            latency: latency.since(&self.jobs.latency),
            waits: waits.since(&self.jobs.waits),
        };
        self.jobs = JobTotals { submitted, finished, wait_ns, latency, waits };
        change
    }
}

/// For each usage that has jobs in flight, the age of the oldest in nanoseconds.
fn age_of_oldest_jobs(contents: &Contents) -> HashMap<UsageKey, u64> {
    let mut ages: HashMap<UsageKey, u64> = HashMap::new();
    for (_, job) in &contents.jobs {
        // A job that was queued before the probes were attached is known only from its hand-over.
        let since_ns = if job.queued_ns == 0 { job.ticket.run_ns } else { job.queued_ns };
        let oldest_ns = ages.entry(job.usage).or_default();
        *oldest_ns = contents.now_ns.saturating_sub(since_ns).max(*oldest_ns);
    }
    ages
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use otop_common::maps::{Job, ProcessKey, Ring};
    use otop_common::ring::{Ending, RingClock, Ticket};

    use super::*;

    const RING: u64 = 7;

    fn key(pid: u64) -> UsageKey {
        UsageKey { process: ProcessKey { pid, start_ns: pid }, ring: RING, device: 1, marked: 0 }
    }

    fn usage(pid: u64, busy_ns: u64, charged_run_ns: u64) -> (UsageKey, Usage) {
        (key(pid), Usage { busy_ns, charged_run_ns, device: [b'd'; 48], ..Usage::zeroed() })
    }

    fn job(pid: u64, ticket: Ticket) -> (u64, Job) {
        (pid, Job { usage: key(pid), ticket, ..Job::zeroed() })
    }

    /// Takes a tick. Returns the pid and the busy time of each change.
    fn busy(deltas: &mut UsageDeltas, contents: &Contents) -> Vec<(u64, u64)> {
        let changes = deltas.advance(contents);
        changes.iter().map(|change| (change.key.process.pid, change.busy_ns)).collect()
    }

    #[test]
    fn a_long_job_is_charged_tick_by_tick_and_the_one_behind_it_not_at_all() {
        let mut deltas = UsageDeltas::default();
        let mut clock = RingClock::default();
        let long = clock.hand_over(400);
        let behind = clock.hand_over(500);
        let mut contents = Contents {
            now_ns: 1_000,
            jobs: vec![job(2, behind), job(1, long)],
            rings: vec![(RING, Ring { clock, ..Ring::default() })],
            usages: vec![usage(1, 0, 0), usage(2, 0, 0)],
            ..Contents::default()
        };
        assert_eq!(busy(&mut deltas, &contents), [(1, 600), (2, 0)]);
        contents.now_ns = 2_000;
        assert_eq!(busy(&mut deltas, &contents), [(1, 1_000), (2, 0)]);

        clock.finish(long, Ending::Signalled, 2_300);
        contents.now_ns = 3_000;
        contents.rings = vec![(RING, Ring { clock, ..Ring::default() })];
        contents.usages[0] = usage(1, 1_900, 400);
        assert_eq!(busy(&mut deltas, &contents), [(1, 300), (2, 700)]);
    }

    #[test]
    fn a_job_that_ends_while_the_maps_are_read_counts_once() {
        let mut clock = RingClock::default();
        let contents = Contents {
            now_ns: 1_000,
            jobs: vec![job(1, clock.hand_over(400))],
            rings: vec![(RING, Ring { clock, ..Ring::default() })],
            usages: vec![usage(1, 601, 400)],
            ..Contents::default()
        };
        assert_eq!(busy(&mut UsageDeltas::default(), &contents), [(1, 601)]);
    }

    #[test]
    fn a_job_from_before_the_probes_belongs_to_no_process() {
        let mut clock = RingClock::new(100, 1);
        let contents = Contents {
            now_ns: 1_000,
            jobs: vec![job(1, clock.hand_over(400))],
            rings: vec![(RING, Ring { clock, ..Ring::default() })],
            usages: vec![usage(0, 0, 0), usage(1, 0, 0)],
            ..Contents::default()
        };
        assert_eq!(busy(&mut UsageDeltas::default(), &contents), [(0, 900), (1, 0)]);
    }
}
