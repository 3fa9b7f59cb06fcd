//! What must keep the verdict from saying that all is well.

use super::simulation::{BLENDER, COMPOSITOR, GFX, PLAYER, Plan, blocks, plan, play};
use super::{Cost, analyse, ask, blamed, stall_table};
use crate::model::tests::{CARD, MS, id};
use crate::model::timeline::FileExtent;
use crate::model::why::{Cause, Findings, Question};
use crate::sample::{ContextReading, DeviceReading, Event, EventKind, Sample, Topic};
use crate::text::why::{doubts_about_limit, verdict};

/// One second in ten samples, in which a compositor is alone with the GPU.
fn calm() -> Vec<Sample> {
    let plans: Vec<Plan> = (0..60).map(|frame| plan(COMPOSITOR, GFX, frame * 16, 2)).collect();
    blocks(&play(&plans), 100)
}

fn said(findings: &Findings) -> String {
    verdict(findings).sentences.join("\n")
}

fn doubts(findings: &Findings) -> String {
    doubts_about_limit(findings, 20 * MS).join("; ")
}

#[track_caller]
fn assert_doubted(findings: &Findings, words: &str) {
    assert!(doubts(findings).contains(words), "{}", doubts(findings));
    let said = said(findings);
    assert!(said.contains(words) && !said.contains("Nothing"), "{said}");
}

fn logged(device: &str, topic: Topic) -> Event {
    let kind = EventKind::Log { topic, text: "trouble".into(), monotonic_ns: 350 * MS };
    Event { device: device.into(), kind }
}

#[test]
fn whole_evidence_leaves_no_doubt() {
    let findings = analyse(calm());
    assert_eq!(doubts(&findings), "");
    assert_eq!(said(&findings), "Nothing is wrong: no process held up another.");
}

#[test]
fn one_bad_sample_is_enough_for_doubt() {
    let with = |spoil: fn(&mut Vec<Sample>)| {
        let mut samples = calm();
        spoil(&mut samples);
        analyse(samples)
    };
    assert_doubted(&with(|samples| samples[3].lost_events = 2), "2 events were lost");
    assert_doubted(&with(|samples| drop(samples.remove(3))), "100 ms are missing");
    assert_doubted(&with(|samples| samples[3].coverage.scheduler = false), "for 100 ms of 1.0 s");
    assert_doubted(&with(|samples| samples[3].coverage.only_amdgpu = true), "could not watch");
    let with_rocm = with(|samples| {
        let context = ContextReading { queues: Some(1), ..rocm_context(CARD, 0) };
        samples[3].contexts.push(context);
    });
    assert_doubted(&with_rocm, "ROCm's queues bypass");
}

#[test]
fn a_window_that_begins_or_ends_in_a_gap_is_not_whole() {
    let file = FileExtent { span: 0..1_000 * MS, has_damaged_bytes: false, is_unfinished: false };
    for (start, end, expected) in [
        (350, 600, "50.0 ms are missing in gaps"),
        (100, 330, "30.0 ms are missing in gaps"),
        (400, 5_000, ""),
    ] {
        let mut samples = calm();
        samples.remove(3);
        let span = start * MS..end * MS;
        let mut findings = ask(Question { span: span.clone(), ..Question::default() }, samples);
        findings.evidence.complete_edges(&span, &file);
        assert_eq!(doubts(&findings), expected);
    }
}

#[test]
fn a_job_from_before_the_start_matters_only_if_it_can_have_waited_too_long() {
    let unqueued_at = |index: usize| {
        let mut samples = calm();
        samples[0].timeline.jobs[index].queued_ns = None;
        doubts(&analyse(samples))
    };
    assert_eq!(unqueued_at(1), "", "it started after 16 ms");
    assert!(unqueued_at(2).ends_with("may have waited for 32.0 ms"), "{}", unqueued_at(2));
}

#[test]
fn trouble_in_the_log_is_never_all_clear() {
    for (device, topic, fails_a_limit) in [
        (CARD, Topic::Fault, false),
        (CARD, Topic::Timeout, true),
        (CARD, Topic::Reset, true),
        ("axi:gpu", Topic::Timeout, true),
    ] {
        let mut samples = calm();
        samples[3].events.push(logged(device, topic));
        let findings = analyse(samples);
        assert!(said(&findings).contains("00:00:00.350"), "{}", said(&findings));
        assert!(!said(&findings).contains("Nothing is wrong"));
        assert_eq!(doubts(&findings).contains("kernel: trouble"), fails_a_limit);
    }
}

#[test]
fn a_reset_is_kept_after_a_flood_of_faults() {
    let mut samples = calm();
    samples[3].events = vec![logged(CARD, Topic::Fault); 500];
    samples[3].events.push(logged(CARD, Topic::Reset));
    assert_eq!(said(&analyse(samples)), "GPU 0 was reset at 00:00:00.350Z.");
}

#[test]
fn a_pause_is_listed_only_if_no_job_can_have_been_lost_in_it() {
    // Each frame is a burst of three jobs, so the median pause is none at all.
    let frames = (0..40).chain(50..60);
    let plans: Vec<Plan> = frames.flat_map(|frame| [plan(PLAYER, GFX, frame * 16, 1); 3]).collect();
    let mut samples = blocks(&play(&plans), 100);
    let findings = analyse(samples.clone());
    let normal_ns = findings.processes[0].normal_pause_ns.unwrap();
    assert!(normal_ns.abs_diff(13 * MS) < MS, "{normal_ns}");
    assert_eq!(findings.pauses.len(), 1);

    samples[6].lost_events = 15;
    assert!(analyse(samples).pauses.is_empty(), "the lost jobs may fill the pause");
}

#[test]
fn each_name_that_matches_nothing_is_told() {
    let plans = [plan(BLENDER, GFX, 0, 2), plan(COMPOSITOR, GFX, 10, 1)];
    let asked = |names: &[&str]| {
        let names = names.iter().map(|name| name.to_string()).collect();
        ask(Question { names, ..Question::default() }, blocks(&play(&plans), 100))
    };
    assert_eq!(said(&asked(&["zzz"])), "No process matches the name zzz.");
    assert_eq!(doubts(&asked(&["zzz"])), "no process matches");

    let partly = asked(&["blender", "Compsitor"]);
    let expected = "No process matches the name Compsitor; the nearest is compositor.";
    assert_eq!(verdict(&partly).sentences[0], expected);
    assert_eq!(doubts(&partly), "");
}

fn rocm_context(device: &str, evicted_ms: u64) -> ContextReading {
    ContextReading {
        process: id(10),
        device: device.into(),
        evicted_ns: Some(evicted_ms * MS),
        ..ContextReading::default()
    }
}

#[test]
fn rocms_stops_count_only_on_the_devices_and_in_the_time_asked_about() {
    const OTHER: &str = "0000:04:00.0";
    let mut samples = calm();
    for (index, sample) in (0..).zip(&mut samples) {
        sample.devices.push(DeviceReading { id: OTHER.into(), ..DeviceReading::default() });
        sample.contexts = vec![rocm_context(CARD, 10 * index), rocm_context(OTHER, 50 * index)];
    }
    // Of the nine gains of the counter, four are then in the gap or span it.
    samples.drain(4..7);
    let mut question = Question::default();
    question.filter.devices.push(CARD.into());

    let findings = ask(question, samples);
    assert_eq!(findings.stalls.len(), 1);
    let expected = [(blamed(10, "compute", Cause::Eviction, None), Cost { ms: 50, jobs: None })];
    assert_eq!(stall_table(&findings), expected.into());
}

#[test]
fn a_long_job_that_firmware_schedules_is_a_hang_only_if_the_driver_says_so() {
    let mut samples = blocks(&play(&[plan(BLENDER, GFX, 0, 3_500)]), 1_000);
    for sample in &mut samples {
        sample.devices[0].driver = Some("xe".into());
    }
    assert!(analyse(samples.clone()).hangs.is_empty());

    let while_it_runs = analyse(samples[..3].to_vec());
    assert!(doubts(&while_it_runs).contains("may only be long"));

    samples[3].events.push(logged(CARD, Topic::Timeout));
    assert!(analyse(samples).hangs[0].is_proven);
}
