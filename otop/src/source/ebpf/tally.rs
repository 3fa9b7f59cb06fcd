//! From the kernel's running totals to what happened in one interval.

use std::collections::HashMap;

use otop_common::maps::{Job, ProcessKey, Ring, Usage, UsageKey};
use otop_common::sharing::RANKS;

use super::maps::Contents;
use super::text;
use crate::sample::{Ages, JobTotals, Text};

/// An entry's totals as of the previous tick, a job that was executing included.
struct Seen {
    device: Text,
    ring: Text,
    busy_ns: u64,
    yielded_ns: u64,
    guessed_ns: u64,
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
    /// Both are parts of `busy_ns`.
    pub yielded_ns: u64,
    pub guessed_ns: u64,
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
                yielded_ns: 0,
                guessed_ns: 0,
                jobs: JobTotals::default(),
            });
            let owed = executing.get(&key.ring).filter(|job| job.is_owed_to(key, usage));
            let executing_ns = owed.map_or(0, |job| job.elapsed_ns);
            let busy_ns = usage.busy_ns + executing_ns;
            let yielded_ns = usage.yielded_ns + owed.map_or(0, |job| job.yielded_ns);
            let moved = busy_ns > seen.busy_ns
                || usage.submitted != seen.jobs.submitted
                || usage.finished != seen.jobs.finished;
            if moved || oldest.contains_key(key) {
                let oldest_ns = oldest.get(key).copied().unwrap_or(0).max(executing_ns);
                let ages = Ages { oldest_ns, executing_ns };
                changes.push(seen.advance(usage, *key, busy_ns, yielded_ns, ages));
            }
        }
        changes
    }

    pub fn forget(&mut self, key: &UsageKey) {
        self.seen.remove(key);
    }
}

impl Seen {
    /// `busy_ns` and `yielded_ns` include a job that is executing. If such a job turns out
    /// to have been shown with too much, the next interval gets that much less.
    fn advance(
        &mut self,
        usage: &Usage,
        key: UsageKey,
        busy_ns: u64,
        yielded_ns: u64,
        ages: Ages,
    ) -> Change {
        let busy_ns = busy_ns.saturating_sub(self.busy_ns);
        let yielded_ns = yielded_ns.saturating_sub(self.yielded_ns).min(busy_ns);
        let guessed_ns = usage.guessed_ns.saturating_sub(self.guessed_ns).min(busy_ns);
        self.busy_ns += busy_ns;
        self.yielded_ns += yielded_ns;
        self.guessed_ns = usage.guessed_ns;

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
            busy_ns,
            yielded_ns,
            guessed_ns,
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
    /// The part of that which goes to other rings on the same hardware.
    yielded_ns: u64,
}

impl Executing<'_> {
    /// Whether its time belongs to an entry, and has not been charged to that yet.
    fn is_owed_to(&self, key: &UsageKey, usage: &Usage) -> bool {
        match self.job {
            Some(job) => job.usage == *key && job.ticket.run_ns > usage.charged_run_ns,
            None => key.process == ProcessKey::UNKNOWN,
        }
    }
}

/// By ring.
pub fn executing(contents: &Contents) -> HashMap<u64, Executing<'_>> {
    let rings: HashMap<u64, Ring> = contents.rings.iter().copied().collect();
    let mut first: HashMap<u64, &Job> = HashMap::new();
    for (_, job) in &contents.jobs {
        if rings.get(&job.usage.ring).is_some_and(|ring| ring.clock.holds(job.ticket)) {
            let head = first.entry(job.usage.ring).or_insert(job);
            if job.ticket.run_ns < head.ticket.run_ns {
                *head = job;
            }
        }
    }
    let on_ring = |(address, ring): (u64, Ring)| {
        let (job, since_ns) = match ring.clock.unseen_since() {
            Some(since_ns) => (None, since_ns),
            None => first.get(&address).map(|job| (Some(*job), ring.clock.start_of(job.ticket)))?,
        };
        let elapsed_ns = contents.now_ns.saturating_sub(since_ns);
        let yielded_ns = yielded_so_far_ns(contents, &ring).min(elapsed_ns);
        Some((address, Executing { job, elapsed_ns, yielded_ns }))
    };
    rings.into_iter().filter_map(on_ring).collect()
}

/// What a ring has yielded since the job that it is executing started.
fn yielded_so_far_ns(contents: &Contents, ring: &Ring) -> u64 {
    let Some(mut hardware) = contents.hardware.get(&ring.hardware).copied() else { return 0 };
    hardware.settle(contents.now_ns);
    hardware.yielded_ns[ring.rank as usize % RANKS].saturating_sub(ring.yield_mark_ns)
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use otop_common::ring::{Ending, RingClock, Ticket};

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
            rings: vec![(7, Ring { clock, ..Ring::default() })],
            usages: vec![usage(1, 0, 0), usage(2, 0, 0)],
            ..Contents::default()
        };
        assert_eq!(busy(&mut tally, &contents), [(1, 600), (2, 0)]);
        contents.now_ns = 2_000;
        assert_eq!(busy(&mut tally, &contents), [(1, 1_000), (2, 0)]);

        clock.finish(long, Ending::Signalled, 2_300);
        contents.now_ns = 3_000;
        contents.rings = vec![(7, Ring { clock, ..Ring::default() })];
        contents.usages[0] = usage(1, 1_900, 400);
        assert_eq!(busy(&mut tally, &contents), [(1, 300), (2, 700)]);
    }

    #[test]
    fn a_job_that_ends_while_the_maps_are_read_counts_once() {
        let mut clock = RingClock::default();
        let contents = Contents {
            now_ns: 1_000,
            jobs: vec![job(1, clock.hand_over(400))],
            rings: vec![(7, Ring { clock, ..Ring::default() })],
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
            rings: vec![(7, Ring { clock, ..Ring::default() })],
            usages: vec![usage(0, 0, 0), usage(1, 0, 0)],
            ..Contents::default()
        };
        assert_eq!(busy(&mut Tally::default(), &contents), [(0, 900), (1, 0)]);
    }
}
