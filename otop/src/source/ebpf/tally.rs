//! From the kernel's running totals to what happened in one interval.

use std::collections::HashMap;

use otop_common::maps::{Job, ProcessKey, Usage, UsageKey};
use otop_common::ring::RingClock;

use super::maps::Contents;
use super::text;
use crate::sample::{Ages, JobTotals, Text};

/// An entry's totals as of the previous tick, a job that was executing included.
struct Seen {
    device: Text,
    ring: Text,
    busy_ns: u64,
    jobs: JobTotals,
}

#[derive(Default)]
pub struct Tally {
    seen: HashMap<UsageKey, Seen>,
}

#[derive(Debug)]
pub struct Change {
    pub key: UsageKey,
    pub device: Text,
    pub ring: Text,
    pub busy_ns: u64,
    pub jobs: JobTotals,
    pub ages: Ages,
}

impl Tally {
    /// One change for each entry that moved or has jobs in flight.
    pub fn changes(&mut self, contents: &Contents) -> Vec<Change> {
        let executing = executing(contents);
        let mut oldest: HashMap<&UsageKey, u64> = HashMap::new();
        for (_, job) in &contents.jobs {
            let since_ns = if job.queued_ns == 0 { job.ticket.run_ns } else { job.queued_ns };
            let age_ns = oldest.entry(&job.usage).or_default();
            *age_ns = contents.now_ns.saturating_sub(since_ns).max(*age_ns);
        }
        let mut changes = Vec::new();
        // An entry without a device's name is still being made.
        for (key, usage) in contents.usages.iter().filter(|(_, usage)| usage.device[0] != 0) {
            let seen = self.seen.entry(*key).or_insert_with(|| Seen {
                device: text(&usage.device),
                ring: text(&usage.ring),
                busy_ns: 0,
                jobs: JobTotals::default(),
            });
            let so_far_ns = executing.get(&key.ring).map_or(0, |job| job.so_far_ns(key, usage));
            let busy_ns = usage.busy_ns + so_far_ns;
            let moved = (busy_ns, usage.submitted, usage.finished)
                != (seen.busy_ns, seen.jobs.submitted, seen.jobs.finished);
            if moved || oldest.contains_key(key) {
                let oldest_ns = oldest.get(key).copied().unwrap_or(0).max(so_far_ns);
                let ages = Ages { oldest_ns, executing_ns: so_far_ns };
                changes.push(seen.advance(*key, usage, busy_ns, ages));
            }
        }
        changes
    }

    pub fn forget(&mut self, key: &UsageKey) {
        self.seen.remove(key);
    }
}

impl Seen {
    fn advance(&mut self, key: UsageKey, usage: &Usage, busy_ns: u64, ages: Ages) -> Change {
        let &Usage { submitted, finished, wait_ns, latency, waits, .. } = usage;
        let before = std::mem::replace(
            &mut self.jobs,
            JobTotals { submitted, finished, wait_ns, latency, waits },
        );
        Change {
            key,
            ages,
            device: self.device.clone(),
            ring: self.ring.clone(),
            busy_ns: busy_ns.saturating_sub(std::mem::replace(&mut self.busy_ns, busy_ns)),
            jobs: JobTotals {
                submitted: submitted.saturating_sub(before.submitted),
                finished: finished.saturating_sub(before.finished),
                wait_ns: wait_ns.wrapping_sub(before.wait_ns),
                latency: latency.since(&before.latency),
                waits: waits.since(&before.waits),
            },
        }
    }
}

/// What a ring is executing: a known job, or one from before the probes.
pub struct Executing<'a> {
    pub job: Option<&'a Job>,
    pub elapsed_ns: u64,
}

impl Executing<'_> {
    /// The time that an entry is owed and has not been charged yet.
    fn so_far_ns(&self, key: &UsageKey, usage: &Usage) -> u64 {
        let owed = match self.job {
            Some(job) => job.usage == *key && job.ticket.run_ns > usage.charged_run_ns,
            None => key.process == ProcessKey::UNKNOWN,
        };
        if owed { self.elapsed_ns } else { 0 }
    }
}

/// By ring.
pub fn executing(contents: &Contents) -> HashMap<u64, Executing<'_>> {
    let clocks: HashMap<u64, RingClock> = contents.rings.iter().copied().collect();
    let mut first: HashMap<u64, &Job> = HashMap::new();
    for (_, job) in &contents.jobs {
        if clocks.get(&job.usage.ring).is_some_and(|clock| clock.holds(job.ticket)) {
            let head = first.entry(job.usage.ring).or_insert(job);
            if job.ticket.run_ns < head.ticket.run_ns {
                *head = job;
            }
        }
    }
    let on_ring = |(ring, clock): (u64, RingClock)| {
        let (job, since_ns) = match clock.unseen_since() {
            Some(since_ns) => (None, since_ns),
            None => first.get(&ring).map(|job| (Some(*job), clock.start_of(job.ticket)))?,
        };
        Some((ring, Executing { job, elapsed_ns: contents.now_ns.saturating_sub(since_ns) }))
    };
    clocks.into_iter().filter_map(on_ring).collect()
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use otop_common::ring::{Ending, Ticket};

    use super::*;

    fn key(pid: u64) -> UsageKey {
        UsageKey { process: ProcessKey { pid, start_ns: pid }, ring: 7, device: 1, marked: 0 }
    }

    fn usage(pid: u64, busy_ns: u64, charged_run_ns: u64) -> (UsageKey, Usage) {
        (key(pid), Usage { busy_ns, charged_run_ns, device: [b'd'; 48], ..Usage::zeroed() })
    }

    fn job(pid: u64, ticket: Ticket) -> (u64, Job) {
        (pid, Job { usage: key(pid), ticket, ..Job::zeroed() })
    }

    fn busy(tally: &mut Tally, contents: &Contents) -> Vec<(u64, u64)> {
        let changes = tally.changes(contents);
        changes.iter().map(|change| (change.key.process.pid, change.busy_ns)).collect()
    }

    #[test]
    fn a_long_job_is_charged_tick_by_tick_and_the_one_behind_it_not_at_all() {
        let (mut tally, mut clock) = (Tally::default(), RingClock::default());
        let (long, behind) = (clock.hand_over(400), clock.hand_over(500));
        let mut contents = Contents {
            now_ns: 1_000,
            jobs: vec![job(2, behind), job(1, long)],
            rings: vec![(7, clock)],
            usages: vec![usage(1, 0, 0), usage(2, 0, 0)],
            ..Contents::default()
        };
        assert_eq!(busy(&mut tally, &contents), [(1, 600), (2, 0)]);
        contents.now_ns = 2_000;
        assert_eq!(busy(&mut tally, &contents), [(1, 1_000), (2, 0)]);

        clock.finish(long, Ending::Signalled, 2_300);
        contents.now_ns = 3_000;
        contents.rings = vec![(7, clock)];
        contents.usages[0] = usage(1, 1_900, 400);
        assert_eq!(busy(&mut tally, &contents), [(1, 300), (2, 700)]);
    }

    #[test]
    fn a_job_that_ends_while_the_maps_are_read_counts_once() {
        let mut clock = RingClock::default();
        let contents = Contents {
            now_ns: 1_000,
            jobs: vec![job(1, clock.hand_over(400))],
            rings: vec![(7, clock)],
            usages: vec![usage(1, 601, 400)],
            ..Contents::default()
        };
        assert_eq!(busy(&mut Tally::default(), &contents), [(1, 601)]);
    }

    #[test]
    fn a_job_from_before_the_probes_is_nobodys() {
        let mut clock = RingClock::new(100, 1);
        let contents = Contents {
            now_ns: 1_000,
            jobs: vec![job(1, clock.hand_over(400))],
            rings: vec![(7, clock)],
            usages: vec![usage(0, 0, 0), usage(1, 0, 0)],
            ..Contents::default()
        };
        assert_eq!(busy(&mut Tally::default(), &contents), [(0, 900), (1, 0)]);
    }
}
