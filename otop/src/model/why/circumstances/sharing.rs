//! Finding jobs that run slower while another process uses the same shaders through another ring.
//!
//! No event shows that, so it takes statistics. A job is "in company" if another party had another
//! shader ring when the job started, and otherwise "alone". The run times of the two groups are
//! compared. Only the start counts, because a long job would meet company more often just by being
//! long.

use std::collections::BTreeMap;

use crate::drivers::uses_shaders;
use crate::model::timeline::ResolvedRing;
use crate::model::why::Cause;
use crate::model::why::accounts::{AccountId, Accounts, JobWait};
use crate::model::why::parties::PartyId;
use crate::model::why::schedule::Schedule;

/// The comparison needs this many jobs in company, and as many alone.
const FEWEST_JOBS: f64 = 10.0;
/// On average, the jobs in company must take at least this many times as long as those alone.
const LEAST_SLOWDOWN: f64 = 1.15;
/// The difference must also be more than this many standard errors.
const LEAST_SIGNIFICANCE: f64 = 4.0;

#[derive(Default)]
pub struct Sharing {
    runs: BTreeMap<RunsKey, RunTimes>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RunsKey {
    account: AccountId,
    /// Who had another ring when the jobs started, or `None` if they started alone.
    company: Option<PartyId>,
}

impl Sharing {
    pub fn add(&mut self, schedule: &Schedule, waits: &[JobWait]) {
        // A stream's kernels differ too much in length to be compared with each other.
        let rings = schedule.timeline.rings().iter().filter(|ring| !ring.is_stream);
        let shader_rings: Vec<&ResolvedRing> =
            rings.filter(|ring| ring.is_in_order() && uses_shaders(&ring.engine)).collect();
        for wait in waits {
            let job = schedule.job(wait.job);
            let Some(execution) = job.execution() else { continue };
            let Some(run_ns) = execution.length_ns() else { continue };
            let is_on_shaders = shader_rings.iter().any(|ring| ring.index == job.ring.index);
            if !is_on_shaders || !schedule.span.contains(&execution.start_ns) {
                continue;
            }
            let company = company_at(schedule, &shader_rings, wait.job, execution.start_ns);
            self.runs.entry(RunsKey { account: wait.account, company }).or_default().add(run_ns);
        }
    }

    /// Where one party's company clearly slowed an account's jobs, charges it with the extra time.
    pub fn finish(self, accounts: &mut Accounts) {
        for (&RunsKey { account, company }, in_company) in &self.runs {
            let Some(company) = company else { continue };
            let Some(alone) = self.runs.get(&RunsKey { account, company: None }) else { continue };
            if in_company.is_clearly_slower_than(alone) {
                let extra_ns_per_job = in_company.mean() - alone.mean();
                let debt = accounts.debt(account, Cause::Sharing, company);
                debt.wait_ns = (extra_ns_per_job * in_company.count) as u64;
                debt.jobs = in_company.count as u64;
            }
        }
    }
}

/// Finds a party, other than the job's owner, that has another shader ring of the same device at
/// `time_ns`. If there are several, it returns the one on the first such ring.
fn company_at(
    schedule: &Schedule,
    shader_rings: &[&ResolvedRing],
    job: usize,
    time_ns: u64,
) -> Option<PartyId> {
    let entry = &schedule.entries[job];
    let device = &schedule.ring(entry.ring).key.device;
    for ring in shader_rings {
        if ring.index == entry.ring || ring.key.device != *device {
            continue;
        }
        if let Some(tenure) = schedule.occupancies[ring.index].at(time_ns).tenure
            && tenure.party != entry.party
        {
            return Some(tenure.party);
        }
    }
    None
}

/// A set of run times in nanoseconds, kept as the sums that give their mean and variance.
#[derive(Default)]
struct RunTimes {
    count: f64,
    sum: f64,
    sum_of_squares: f64,
}

impl RunTimes {
    fn add(&mut self, run_ns: u64) {
        let run_ns = run_ns as f64;
        self.count += 1.0;
        self.sum += run_ns;
        self.sum_of_squares += run_ns * run_ns;
    }

    fn mean(&self) -> f64 {
        self.sum / self.count
    }

    fn variance_of_mean(&self) -> f64 {
        let variance = self.sum_of_squares / self.count - self.mean().powi(2);
        // Rounding can take it a little below zero.
        variance.max(0.0) / self.count
    }

    fn is_clearly_slower_than(&self, other: &Self) -> bool {
        let standard_error = (self.variance_of_mean() + other.variance_of_mean()).sqrt();
        self.count.min(other.count) >= FEWEST_JOBS
            && self.mean() >= other.mean() * LEAST_SLOWDOWN
            && self.mean() - other.mean() > LEAST_SIGNIFICANCE * standard_error
    }
}
