//! What must hold for any schedule, however it is cut into samples.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::simulation::{NAMES, Plan, RINGS, blocks, pid_of, play};
use super::{StallTable, analyse, blamed, stall_table};
use crate::model::tests::MS;
use crate::model::why::{Cause, Findings, Waits};
use crate::sample::Job;

/// No generated schedule lasts this many milliseconds, so one sample has all of it.
const WHOLE_RUN_MS: u64 = 1_000;

fn any_plans() -> impl Strategy<Value = Vec<Plan>> {
    let owner = 0..NAMES.len() as u32;
    let ring = 0..RINGS.len() as u32;
    let gap = 0..4u64;
    let length = 1..12u64;
    let dependency = prop::option::weighted(0.4, any::<usize>());
    prop::collection::vec((owner, ring, gap, length, dependency), 1..40).prop_map(|shapes| {
        let mut plans = Vec::new();
        let mut queued = 0;
        for (owner, ring, gap, length, dependency) in shapes {
            queued += gap;
            // A plan can depend only on an earlier one, and the first on none.
            let after = dependency.and_then(|any| any.checked_rem(plans.len()));
            plans.push(Plan { owner, ring, queued, length, after });
        }
        plans
    })
}

fn independent_plans() -> impl Strategy<Value = Vec<Plan>> {
    any_plans().prop_map(|plans| plans.iter().map(|plan| Plan { after: None, ..*plan }).collect())
}

fn wait_ns(job: &Job) -> u64 {
    job.started_ns.unwrap() - job.queued_ns.unwrap()
}

fn sum_of_stalls_ns(findings: &Findings, victim: &Waits) -> u64 {
    let stalls = findings.stalls.iter().filter(|stall| victim.suffered(stall));
    stalls.filter(|stall| !stall.circumstantial).map(|stall| stall.wait_ns).sum()
}

/// Compares every job's wait with the execution of every other job on its ring.
fn contention_by_brute_force(jobs: &[Job]) -> StallTable {
    let mut table = StallTable::new();
    for job in jobs {
        let mut overlaps_ns: BTreeMap<u32, u64> = BTreeMap::new();
        for other in jobs {
            let start_ns = job.queued_ns.unwrap().max(other.started_ns.unwrap());
            let end_ns = job.started_ns.unwrap().min(other.done_ns.unwrap());
            if other.ring == job.ring && other.owner != job.owner && start_ns < end_ns {
                *overlaps_ns.entry(other.owner).or_default() += end_ns - start_ns;
            }
        }
        for (culprit, overlap_ns) in overlaps_ns {
            let engine = RINGS[job.ring as usize];
            let key = blamed(pid_of(job.owner), engine, Cause::Contention, Some(pid_of(culprit)));
            let cost = table.entry(key).or_default();
            cost.ms += overlap_ns / MS;
            *cost.jobs.get_or_insert(0) += 1;
        }
    }
    table
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn causes_add_up_to_the_wait_wherever_samples_end(plans in any_plans(), every_ms in 1..60u64) {
        let jobs = play(&plans);
        let findings = analyse(blocks(&jobs, every_ms));

        let found_wait_ns: u64 = findings.processes.iter().map(|waits| waits.wait_ns).sum();
        let found_jobs: u64 = findings.processes.iter().map(|waits| waits.jobs).sum();
        prop_assert_eq!(found_wait_ns, jobs.iter().map(wait_ns).sum::<u64>());
        prop_assert_eq!(found_jobs, jobs.len() as u64);
        for waits in &findings.processes {
            let stalled_ns = sum_of_stalls_ns(&findings, waits);
            prop_assert_eq!(stalled_ns + waits.own_ns + waits.unknown_ns, waits.wait_ns);
        }

        let uncut = analyse(blocks(&jobs, WHOLE_RUN_MS));
        prop_assert_eq!(stall_table(&findings), stall_table(&uncut));
        prop_assert_eq!(findings.worst_stall_ns(), uncut.worst_stall_ns());
        for single in &uncut.worst {
            let parts_ns: u64 = single.parts.iter().map(|part| part.wait_ns).sum();
            prop_assert_eq!(parts_ns, single.wait.length_ns);
        }
    }

    #[test]
    fn contention_is_the_overlap_with_others_on_the_ring(
        plans in independent_plans(),
        every_ms in 1..60u64,
    ) {
        let jobs = play(&plans);
        let findings = analyse(blocks(&jobs, every_ms));
        prop_assert_eq!(stall_table(&findings), contention_by_brute_force(&jobs));
    }
}
