//! Single situations, with the findings and the verdict worked out by hand.
//!
//! A plan reads `plan(owner, ring, queued, length)`, with times in milliseconds. The pids are 10
//! for the compositor, 11 for blender, 12 for the decoder and 13 for the player. An expected stall
//! reads `blamed(victim, engine, cause, culprit)`.

use std::sync::Arc;

use super::simulation::{
    BLENDER, COMPOSITOR, COMPUTE, DECODER, GFX, PLAYER, Plan, blocks, chain, plan, play,
};
use super::{Cost, analyse, ask, blamed, stall_table};
use crate::model::tests::{CARD, MS, id};
use crate::model::why::{Analysis, Cause, Findings, Quality, Question, Stretch};
use crate::sample::{ContextReading, Eviction, Lineage, Throttle, Timeline, Vblank, Wait};
use crate::text::why::verdict;

fn said(findings: &Findings) -> String {
    verdict(findings).sentences.join("\n")
}

fn one_job(ms: u64) -> Cost {
    Cost { ms, jobs: Some(1) }
}

#[test]
fn a_chain_is_followed_to_its_root_and_then_the_ring_is_in_the_way() {
    let findings = analyse(blocks(&play(&chain()), 100));
    let expected = [
        (blamed(12, "copy", Cause::Contention, Some(11)), one_job(39)),
        (blamed(13, "gfx", Cause::Dependency, Some(12)), one_job(43)),
        (blamed(13, "gfx", Cause::Contention, Some(10)), one_job(2)),
    ];
    assert_eq!(stall_table(&findings), expected.into());
    assert_eq!(
        said(&findings),
        "player (13) lost 40.0 ms in one stall, behind blender (11).\n\
         Worst: 40.0 ms at 00:00:00.002Z. player waited for decoder (12), \
         which waited while blender ran 40.0 ms jobs on copy."
    );
}

#[test]
fn a_hang_is_one_from_its_start_also_through_a_dependency() {
    let mut plans = chain();
    plans[0].length = 9_000;
    let mut samples = blocks(&play(&plans), 500);
    samples.truncate(6);

    let findings = analyse(samples);
    let expected = [
        (blamed(12, "copy", Cause::Hang, Some(11)), one_job(2_999)),
        (blamed(13, "gfx", Cause::Hang, Some(11)), one_job(2_998)),
    ];
    assert_eq!(stall_table(&findings), expected.into());
    assert_eq!(
        verdict(&findings).sentences[0],
        "A job of blender (11) has held copy of GPU 0 for 3.0 s and is still running; \
         decoder (12) and player (13) waited behind it."
    );
}

#[test]
fn a_familys_longest_job_may_be_from_before_it_was_known_as_a_family() {
    // Three brief processes take the ring, seconds apart. The first has the longest job.
    let plans = [
        plan(BLENDER, GFX, 0, 40),
        plan(COMPOSITOR, GFX, 1, 1),
        plan(DECODER, GFX, 5_000, 10),
        plan(PLAYER, GFX, 10_000, 10),
        plan(COMPOSITOR, GFX, 10_001, 1),
    ];
    let mut samples = blocks(&play(&plans), 1_000);
    for sample in &mut samples {
        for plan in plans.iter().filter(|plan| plan.owner != COMPOSITOR) {
            let process = &mut sample.processes[plan.owner as usize];
            process.name = Some("cc".into());
            process.lineage = Arc::new(Lineage { ancestors: vec![1], parent_name: None });
            process.exited = (plan.queued + plan.length) * MS < sample.monotonic_ns;
        }
    }

    let findings = analyse(samples);
    let expected =
        [(blamed(10, "gfx", Cause::Contention, None), Cost { ms: 39 + 9, jobs: Some(2) })];
    assert_eq!(stall_table(&findings), expected.into());
    assert_eq!(findings.stalls[0].culprit_run_max_ns, Some(40 * MS));
}

#[test]
fn waiting_for_oneself_is_nobodys_fault() {
    let plans = [plan(BLENDER, GFX, 0, 10); 30];
    let findings = analyse(blocks(&play(&plans), 310));
    assert!(findings.stalls.is_empty());
    assert!(said(&findings).contains("blender (11) is GPU-bound"));
}

#[test]
fn a_thread_that_waits_for_two_fences_at_once_loses_that_time_once() {
    let jobs = play(&[plan(BLENDER, GFX, 0, 10), plan(BLENDER, GFX, 0, 10)]);
    let mut samples = blocks(&jobs, 100);
    for (job, start_ms, end_ms) in [(&jobs[0], 4, 10), (&jobs[1], 2, 20)] {
        let wait =
            Wait { owner: COMPOSITOR, fence: job.id, start_ns: start_ms * MS, end_ns: end_ms * MS };
        samples[0].timeline.waits.push(wait);
    }
    let blocked = &analyse(samples).blocked[0];
    assert_eq!((blocked.waits, blocked.wait_ns), (2, 18 * MS));
}

#[test]
fn a_break_in_the_rhythm_is_a_pause_and_no_fault() {
    let frames = (0..40).chain(50..65);
    let plans: Vec<Plan> = frames.map(|frame| plan(PLAYER, GFX, frame * 16, 2)).collect();
    let with_break = analyse(blocks(&play(&plans), 100));
    assert_eq!(
        said(&with_break),
        "Nothing is wrong: no process held up another.\n\
         There was a pause of 174 ms at 00:00:00.626Z, in which nothing was submitted."
    );
    assert_eq!(with_break.processes[0].late.map(|pause| pause.length_ns), Some(174 * MS));

    let before_the_break = analyse(blocks(&play(&plans[..40]), 100));
    assert!(before_the_break.pauses.is_empty() && before_the_break.processes[0].late.is_none());
}

#[test]
fn vblanks_throttling_and_evictions_go_with_the_waits_that_they_meet() {
    let plans = [plan(BLENDER, GFX, 0, 40), plan(COMPOSITOR, GFX, 10, 1), plan(PLAYER, GFX, 60, 1)];
    let mut samples = blocks(&play(&plans), 100);
    let sample = &mut samples[0];
    for count in 0..6 {
        let time_ns = u64::from(count) * 16 * MS;
        sample.timeline.vblanks.push(Vblank { time_ns, crtc: 0, count });
    }
    let eviction = Eviction { time_ns: 20 * MS, owner: DECODER, device: None, bytes: None };
    sample.timeline.evictions.push(eviction);
    sample.devices[0].sensors.throttle_reasons = Some(vec![Throttle::Thermal]);

    let findings = analyse(samples);
    let expected = [
        (blamed(10, "gfx", Cause::Contention, Some(11)), one_job(30)),
        (blamed(10, "gfx", Cause::Eviction, Some(12)), one_job(30)),
        (blamed(10, "gfx", Cause::Throttle, None), one_job(30)),
    ];
    assert_eq!(stall_table(&findings), expected.into());
    assert_eq!(findings.processes[0].missed_vblanks, None, "vblanks do not show what was missed");
}

#[test]
fn jobs_that_are_slower_in_company_are_put_down_to_sharing() {
    let with_length_in_company = |length| {
        let mut plans = vec![plan(BLENDER, COMPUTE, 0, 200)];
        for frame in 0..20 {
            plans.push(plan(PLAYER, GFX, frame * 10, length));
        }
        for frame in 20..40 {
            plans.push(plan(PLAYER, GFX, frame * 10, 2));
        }
        analyse(blocks(&play(&plans), 100))
    };

    let findings = with_length_in_company(5);
    let three_ms_each = Cost { ms: 60, jobs: Some(20) };
    let expected = [(blamed(13, "gfx", Cause::Sharing, Some(11)), three_ms_each)];
    assert_eq!(stall_table(&findings), expected.into());
    assert_eq!(
        said(&findings),
        "Circumstantial: player (13)'s jobs on gfx ran about 60.0 ms longer in all \
         while blender (11) had another ring."
    );

    assert!(with_length_in_company(2).stalls.is_empty());
}

#[test]
fn without_jobs_it_says_who_shared_and_whose_memory_is_left() {
    let context = |pid, percent| ContextReading {
        process: id(pid),
        device: CARD.into(),
        sampled_percent: Some([("sm".into(), percent)].into()),
        ..ContextReading::default()
    };
    let mut samples = blocks(&play(&[plan(COMPOSITOR, GFX, 0, 250)]), 100);
    for (index, sample) in (0..).zip(&mut samples) {
        sample.timeline = Timeline { start_ns: sample.timeline.start_ns, ..Timeline::default() };
        let device = &mut sample.devices[0];
        device.driver = Some("nvidia".into());
        device.from_nvml = true;
        let reasons = if index == 0 { Vec::new() } else { vec![Throttle::Power] };
        device.sensors.throttle_reasons = Some(reasons);
        let evicted = ContextReading { evicted_ns: Some(index * MS), ..context(10, 30.0) };
        let dead = ContextReading {
            memory_bytes: Some(31 << 30),
            heirs: Some(vec![id(13)]),
            ..context(99, 0.0)
        };
        sample.contexts = vec![evicted, context(11, 60.0), dead];
    }

    let findings = analyse(samples);
    let expected = [(blamed(10, "compute", Cause::Eviction, None), Cost { ms: 2, jobs: None })];
    assert_eq!(stall_table(&findings), expected.into());
    assert_eq!(
        said(&findings),
        "blender (11) at ~60 % and compositor (10) at ~30 % shared GPU 0.\n\
         GPU 0 was throttled by power for ~67 % of the time.\n\
         NVIDIA's driver only samples the load, and does not say who waited for whom. \
         `otop record --kernels -- COMMAND` times each kernel of a command. \
         `sudo otop why --cuda` tells what a running process waits for.\n\
         31.0 GiB on GPU 0 still count for pid 99, which is dead; \
         these orphans have the driver open: player (13)."
    );
}

#[test]
fn a_device_can_be_asked_for_by_the_driver_that_a_traces_rings_point_to() {
    let ask_for = |driver: &str| {
        let plans = [plan(BLENDER, GFX, 0, 40), plan(COMPOSITOR, GFX, 10, 1)];
        let mut samples = blocks(&play(&plans), 100);
        samples[0].devices[0].resembles = Some("amdgpu".into());
        let mut question = Question::default();
        question.filter.devices.push(driver.into());
        ask(question, samples)
    };

    let findings = ask_for("amdgpu");
    let expected = [(blamed(10, "gfx", Cause::Contention, Some(11)), one_job(30))];
    assert_eq!(stall_table(&findings), expected.into());
    assert_eq!(findings.devices.len(), 1);
    assert_eq!(&*findings.devices[0].id, CARD);
    assert_eq!(findings.devices[0].driver, None, "a guess is matched, but never shown");

    let findings = ask_for("xe");
    assert!(findings.stalls.is_empty());
    assert!(findings.devices.is_empty());
}

#[test]
fn the_evidence_has_the_losses_damage_and_gaps_of_the_time_asked_about() {
    const DAMAGED: usize = 2;
    const MISSING: usize = 3;
    let mut samples = blocks(&play(&[plan(COMPOSITOR, GFX, 0, 650)]), 100);
    samples[1].lost_events = 3;
    samples[6].lost_events = 5;

    let mut analysis = Analysis::new(Question { span: 50 * MS..550 * MS, ..Question::default() });
    for (index, sample) in samples.into_iter().enumerate() {
        match index {
            DAMAGED => analysis.add_damaged(&sample.span()),
            MISSING => {}
            _ => analysis.add(Arc::new(sample)),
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
    assert_eq!(findings.lost_events, 3, "the other losses came after the time asked about");
    assert_eq!(findings.duration_ns, 300 * MS);
}
