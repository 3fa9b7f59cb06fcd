//! Made-up schedules, and the blame that they must get.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::tests::{CARD, MS, id};
use crate::sample::*;
use crate::text::why::verdict;

const RINGS: [&str; 3] = ["gfx", "compute", "copy"];
const NAMES: [&str; 4] = ["compositor", "blender", "decoder", "player"];

/// Times are in milliseconds, and an owner is an index of `NAMES`, and its pid less 10.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub owner: u32,
    pub ring: u32,
    pub queued: u64,
    pub length: u64,
    pub after: Option<usize>,
}

pub fn plan(owner: u32, ring: u32, queued: u64, length: u64) -> Plan {
    Plan { owner, ring, queued, length, after: None }
}

/// A scheduler with one job a ring at a time, the oldest first.
pub fn play(plans: &[Plan]) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    for (index, plan) in plans.iter().enumerate() {
        jobs.push(Job {
            ring: plan.ring,
            owner: plan.owner,
            id: FenceId {
                context: 2 + 2 * u64::from(plan.owner * 3 + plan.ring),
                seqno: 1 + index as u64,
            },
            outcome: Outcome::Done,
            queued_ns: Some(plan.queued * MS),
            dependencies: Vec::from_iter(plan.after.map(|other| jobs[other].id)),
            ..Job::default()
        });
    }
    let (mut now, mut free_at) = (0, [0; 3]);
    while jobs.iter().any(|job| job.done_ns.is_none()) {
        for (index, plan) in plans.iter().enumerate() {
            let is_first =
                |job: &Job| job.id.context != jobs[index].id.context || job.done_ns.is_some();
            if jobs[index].done_ns.is_none()
                && plan.queued.max(free_at[plan.ring as usize]) <= now
                && plan
                    .after
                    .is_none_or(|other| jobs[other].done_ns.is_some_and(|ns| ns <= now * MS))
                && jobs[..index].iter().all(is_first)
            {
                free_at[plan.ring as usize] = now + plan.length;
                let job = &mut jobs[index];
                (job.run_ns, job.started_ns, job.done_ns) =
                    (Some(now * MS), Some(now * MS), Some((now + plan.length) * MS));
            }
        }
        now += 1;
    }
    jobs
}

/// As a recorder would have seen them, every so many milliseconds.
pub fn blocks(jobs: &[Job], every: u64) -> Vec<Sample> {
    let end_ns = jobs.iter().filter_map(|job| job.done_ns).max().unwrap_or(0);
    let block = |start_ns: u64| {
        let end_ns = start_ns + every * MS;
        let seen = |ns: Option<u64>| ns.filter(|&ns| ns < end_ns);
        let clip = |job: &Job| Job {
            carried: job.queued_ns < Some(start_ns),
            outcome: if job.done_ns < Some(end_ns) { job.outcome } else { Outcome::InFlight },
            run_ns: seen(job.run_ns),
            started_ns: seen(job.started_ns),
            done_ns: seen(job.done_ns),
            ..job.clone()
        };
        let alive =
            jobs.iter().filter(|job| job.queued_ns < Some(end_ns) && job.done_ns >= Some(start_ns));
        let owner = |pid| Owner {
            submitter: Submitter::Process { id: id(pid), marked: true },
            tid: None,
            thread: None,
        };
        let process = |(pid, name): (u32, &str)| ProcessReading {
            id: id(pid),
            name: Some(name.into()),
            ..Default::default()
        };
        Sample {
            time: Some(UNIX_EPOCH + Duration::from_nanos(end_ns)),
            monotonic_ns: end_ns,
            devices: vec![DeviceReading { id: CARD.into(), ..Default::default() }],
            processes: (10..).zip(NAMES).map(process).collect(),
            coverage: Coverage { scheduler: true, ..Coverage::default() },
            timeline: Timeline {
                start_ns,
                rings: (0..)
                    .zip(RINGS)
                    .map(|(id, name)| Ring { device: CARD.into(), name: name.into(), id })
                    .collect(),
                owners: (10..14).map(owner).collect(),
                jobs: alive.map(clip).collect(),
                ..Timeline::default()
            },
            ..Sample::default()
        }
    };
    (0..=end_ns).step_by((every * MS) as usize).map(block).collect()
}

fn analyse(blocks: Vec<Sample>) -> Findings {
    let mut analysis = Analysis::default();
    blocks.into_iter().for_each(|block| analysis.add(Arc::new(block)));
    analysis.finish()
}

fn said(findings: &Findings) -> String {
    verdict(findings).sentences.join("\n")
}

/// By victim, ring, cause and culprit: milliseconds, and jobs.
type Table = BTreeMap<(u32, String, Cause, Option<u32>), (u64, Option<u64>)>;

fn table(findings: &Findings) -> Table {
    let row = |stall: &Stall| {
        let culprit = stall.holder.culprit.as_ref().and_then(|party| party.pid);
        (
            (stall.victim.pid.unwrap(), stall.engine.to_string(), stall.cause, culprit),
            (stall.wait_ns / MS, stall.jobs),
        )
    };
    findings.stalls.iter().map(row).collect()
}

fn plans(dependencies: bool) -> impl Strategy<Value = Vec<Plan>> {
    let one = (0..4u32, 0..3u32, 0..4u64, 1..12u64, prop::option::weighted(0.4, any::<usize>()));
    prop::collection::vec(one, 1..40).prop_map(move |shapes| {
        let mut queued = 0;
        let plan =
            |(index, (owner, ring, gap, length, after)): (usize, (_, _, u64, _, Option<usize>))| {
                queued += gap;
                let after =
                    after.filter(|_| dependencies).and_then(|after| after.checked_rem(index));
                Plan { owner, ring, queued, length, after }
            };
        shapes.into_iter().enumerate().map(plan).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn causes_add_up_to_the_wait_wherever_samples_end(plans in plans(true), every in 1..60u64) {
        let jobs = play(&plans);
        let findings = analyse(blocks(&jobs, every));
        let waited: u64 = jobs.iter().map(|job| job.started_ns.unwrap() - job.queued_ns.unwrap()).sum();
        prop_assert_eq!(findings.processes.iter().map(|waits| waits.wait_ns).sum::<u64>(), waited);
        prop_assert_eq!(findings.processes.iter().map(|waits| waits.jobs).sum::<u64>(), jobs.len() as u64);
        for waits in &findings.processes {
            let stalls = findings.stalls.iter().filter(|stall| waits.suffered(stall) && !stall.circumstantial);
            let stalled_ns: u64 = stalls.map(|stall| stall.wait_ns).sum();
            prop_assert_eq!(stalled_ns + waits.own_ns + waits.unknown_ns, waits.wait_ns);
        }
        let whole = analyse(blocks(&jobs, 1_000));
        prop_assert_eq!(table(&findings), table(&whole));
        prop_assert_eq!(findings.worst_stall_ns(), whole.worst_stall_ns());
        for single in &whole.worst {
            prop_assert_eq!(single.parts.iter().map(|part| part.wait_ns).sum::<u64>(), single.wait.length_ns);
        }
    }

    #[test]
    fn contention_is_the_overlap_with_others_on_the_ring(plans in plans(false), every in 1..60u64) {
        let (jobs, mut expected) = (play(&plans), Table::new());
        for job in &jobs {
            let mut overlaps: BTreeMap<u32, u64> = BTreeMap::new();
            for other in jobs.iter().filter(|other| other.ring == job.ring && other.owner != job.owner) {
                let overlap = job.started_ns.min(other.done_ns).unwrap().saturating_sub(job.queued_ns.max(other.started_ns).unwrap());
                *overlaps.entry(other.owner).or_default() += overlap;
            }
            for (other, ns) in overlaps.into_iter().filter(|&(_, ns)| ns > 0) {
                let key = (10 + job.owner, RINGS[job.ring as usize].into(), Cause::Contention, Some(10 + other));
                let (total, count) = expected.entry(key).or_insert((0, Some(0)));
                (*total, *count) = (*total + ns / MS, count.map(|count| count + 1));
            }
        }
        prop_assert_eq!(table(&analyse(blocks(&jobs, every))), expected);
    }
}

/// A player that waits for a decoder, which is behind blender on another ring.
pub fn chain() -> Vec<Plan> {
    vec![
        plan(1, 2, 0, 40),
        plan(2, 2, 1, 5),
        Plan { after: Some(1), ..plan(3, 0, 2, 1) },
        plan(0, 0, 44, 3),
    ]
}

#[test]
fn a_chain_is_followed_to_its_root_and_then_the_ring_is_in_the_way() {
    let findings = analyse(blocks(&play(&chain()), 100));
    let expected = [
        ((12, "copy".into(), Cause::Contention, Some(11)), (39, Some(1))),
        ((13, "gfx".into(), Cause::Dependency, Some(12)), (43, Some(1))),
        ((13, "gfx".into(), Cause::Contention, Some(10)), (2, Some(1))),
    ];
    assert_eq!(table(&findings), expected.into());
    assert_eq!(
        said(&findings),
        "player (13) lost 45.0 ms of 100 ms on gfx, 96 % of it waiting for decoder (12).\n\
         For 84 % of it, player waits for decoder (12), which is stuck behind blender (11).\n\
         Worst wait: 45.0 ms at 00:00:00.002."
    );
}

#[test]
fn a_hang_is_one_from_its_start_also_through_a_dependency() {
    let mut plans = chain();
    plans[0].length = 9_000;
    let mut blocks = blocks(&play(&plans), 500);
    blocks.truncate(6);
    let findings = analyse(blocks);
    let expected = [
        ((12, "copy".into(), Cause::Hang, Some(11)), (2_999, Some(1))),
        ((13, "gfx".into(), Cause::Hang, Some(11)), (2_998, Some(1))),
    ];
    assert_eq!(table(&findings), expected.into());
    let first = "A job of blender (11) has held copy of 0000:03:00.0 for 3.0 s and is still running; \
                 decoder (12) and player (13) waited behind it.";
    assert!(said(&findings).starts_with(first), "{}", said(&findings));
}

#[test]
fn waiting_for_oneself_and_submitting_late_are_nobodys_fault() {
    let queue: Vec<Plan> = (0..30).map(|_| plan(1, 0, 0, 10)).collect();
    let findings = analyse(blocks(&play(&queue), 310));
    assert!(findings.stalls.is_empty() && said(&findings).contains("blender (11) is GPU-bound"));

    let frames: Vec<Plan> = (0..60)
        .filter(|frame| !(40..45).contains(frame))
        .map(|frame| plan(3, 0, frame * 16, 2))
        .collect();
    let late = "player (13) itself submitted late: nothing for 94.0 ms from 00:00:00.626";
    assert!(said(&analyse(blocks(&play(&frames), 100))).contains(late));
    assert!(!said(&analyse(blocks(&play(&frames[..40]), 100))).contains("late"));
}

#[test]
fn vblanks_throttling_and_evictions_go_with_the_waits_that_they_meet() {
    let mut blocks = blocks(&play(&[plan(1, 0, 0, 40), plan(0, 0, 10, 1), plan(3, 0, 60, 1)]), 100);
    let Sample { timeline, devices, .. } = &mut blocks[0];
    timeline.vblanks = (0..6)
        .map(|count| Vblank { time_ns: u64::from(count) * 16 * MS, crtc: 0, count })
        .collect();
    timeline.evictions.push(Eviction { time_ns: 20 * MS, owner: 2, device: None, bytes: None });
    devices[0].sensors.throttle_reasons = Some(vec![Throttle::Thermal]);
    let findings = analyse(blocks);
    let row = |cause, culprit| ((10, "gfx".into(), cause, culprit), (30, Some(1)));
    let rows = [
        row(Cause::Contention, Some(11)),
        row(Cause::Eviction, Some(12)),
        row(Cause::Throttle, None),
    ];
    assert_eq!(table(&findings), rows.into());
    assert_eq!(findings.processes[0].missed_vblanks, Some(2), "at 16 and 32 ms");
}

#[test]
fn without_jobs_it_says_who_shared_and_whose_memory_is_left() {
    let mut blocks = blocks(&play(&[plan(0, 0, 0, 250)]), 100);
    for (index, block) in (0..).zip(&mut blocks) {
        block.timeline = Timeline { start_ns: block.timeline.start_ns, ..Timeline::default() };
        let device = &mut block.devices[0];
        (device.driver, device.from_nvml) = (Some("nvidia".into()), true);
        device.sensors.throttle_reasons =
            Some(Vec::from_iter((index > 0).then_some(Throttle::Power)));
        let context = |pid, percent| ContextReading {
            process: id(pid),
            device: CARD.into(),
            sampled_percent: Some([("sm".into(), percent)].into()),
            ..Default::default()
        };
        let dead = ContextReading {
            memory_bytes: Some(31 << 30),
            heirs: Some(vec![id(13)]),
            ..context(99, 0.0)
        };
        block.contexts = vec![
            ContextReading { evicted_ns: Some(index * MS), ..context(10, 30.0) },
            context(11, 60.0),
            dead,
        ];
    }
    let findings = analyse(blocks);
    assert_eq!(
        table(&findings),
        [((10, "compute".into(), Cause::Eviction, None), (2, None))].into()
    );
    assert_eq!(
        said(&findings),
        "blender (11) at ~60 % and compositor (10) at ~30 % shared 0000:03:00.0, throttled by power for ~67 % of the time. \
         That is an estimate: who waited for whom there cannot be known, since its driver does not use the kernel's GPU scheduler.\n\
         31.0 GiB on 0000:03:00.0 still count for pid 99, which is dead; these orphans have the driver open: player (13)."
    );
}

#[test]
fn the_evidence_has_the_losses_damage_and_gaps_of_the_time_asked_about() {
    let mut blocks = blocks(&play(&[plan(0, 0, 0, 650)]), 100);
    blocks[1].lost_events = 3;
    blocks[6].lost_events = 5;
    let mut analysis = Analysis::new(Question { span: 50 * MS..550 * MS, ..Question::default() });
    for (index, block) in blocks.into_iter().enumerate() {
        match index {
            2 => analysis.add_damaged(&block.span()),
            3 => {}
            _ => analysis.add(Arc::new(block)),
        }
    }
    let findings = analysis.finish();

    let stretch = |start, end, quality| Stretch { span: start * MS..end * MS, quality };
    let expected = [
        stretch(50, 100, Quality::Complete),
        stretch(100, 200, Quality::Lossy),
        stretch(200, 300, Quality::Damaged),
        stretch(300, 400, Quality::Gap),
        stretch(400, 550, Quality::Complete),
    ];
    assert_eq!(findings.evidence.stretches(), expected);
    assert_eq!(findings.lost_events, 3);
    assert_eq!(findings.duration_ns, 300 * MS);
}
