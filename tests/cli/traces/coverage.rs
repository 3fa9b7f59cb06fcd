//! Only the time that a trace covers counts.

use std::ops::Range;

use otop::model::why::{Quality, Question};
use serde_json::Value;

use super::{MS, assert_busy, busy_percent, case, is_complete, list, open, row, whole};
use crate::record::assert_close;
use crate::samples::sample;

/// The game queues on CPU 0, the scheduler runs on CPU 1, and the jobs end on CPU 2.
const QUEUE: u32 = 0;
const RUN: u32 = 1;
const DONE: u32 = 2;
const JOBS: u64 = 200;
const START_NS: u64 = 100_000 * MS;

/// One event of a job. Jobs come every 10 ms and take 8 ms, so gfx is 80 % busy for 2 s.
fn line(job: u64, cpu: u32) -> String {
    let fence = format!("fence=8:{}", job + 1);
    let place = format!("dev=0000:05:00.0, {fence}, ring=gfx_0.0.0");
    let (thread, offset_us, event) = match cpu {
        QUEUE => ("game-42", 0, format!("drm_sched_job_queue: {place}")),
        RUN => ("kworker/u8:1-60", 10, format!("drm_sched_job_run: {place}")),
        _ => ("<idle>-0", 8_010, format!("drm_sched_job_done: {fence} signaled")),
    };
    let us = START_NS / 1_000 + job * 10_000 + offset_us;
    format!("{thread} [{cpu:03}] ..... {}.{:06}: {event}\n", us / 1_000_000, us % 1_000_000)
}

/// The trace, in which some CPUs lack their events for some jobs. `report` words the loss.
fn steady(cpus: &[u32], lost: Range<u64>, report: impl Fn(u32) -> String) -> String {
    let mut text = String::new();
    for job in 0..JOBS {
        for cpu in [QUEUE, RUN, DONE] {
            if cpus.contains(&cpu) && job == lost.end {
                text += &report(cpu);
            }
            if !cpus.contains(&cpu) || !lost.contains(&job) {
                text += &line(job, cpu);
            }
        }
    }
    text
}

fn silently(_cpu: u32) -> String {
    String::new()
}

fn intact() -> String {
    steady(&[], 0..0, silently)
}

fn header(in_buffer: u64, written: u64) -> String {
    format!("# tracer: nop\n# entries-in-buffer/entries-written: {in_buffer}/{written}   #P:4\n")
}

fn covered_ms(snapshot: &Value) -> u64 {
    (snapshot["interval_ns"].as_u64().unwrap() + MS / 2) / MS
}

/// Checks a trace whose true load is 80 %, and of which about `expected_ms` are covered.
#[track_caller]
fn assert_counts_only(trace: &str, expected_ms: u64) {
    let snapshot = whole(trace);
    assert_busy(&snapshot, 80.0, 2.0);
    assert!(covered_ms(&snapshot).abs_diff(expected_ms) <= 25, "{snapshot}");
    assert!(snapshot["notes"].to_string().contains("events are missing"), "{snapshot}");
    assert!(!is_complete(trace));
    for slice in list(trace, &["--interval", "100ms"]) {
        // The last slice before a gap may be just the pause between two jobs.
        if covered_ms(&slice) > 20 {
            assert_busy(&slice, 80.0, 8.0);
        }
    }
}

#[test]
fn a_wrapped_buffer_has_no_idle_interval() {
    let trace = case("wrapped-buffer.txt");
    // The four jobs of 80 ms lie within 380 ms.
    assert_busy(&whole(&trace), 84.2, 0.1);
    let slices = list(&trace, &["--interval", "100ms"]);
    assert_eq!(slices.len(), 4);
    assert!(slices.iter().all(|slice| busy_percent(slice) >= Some(79.0)));
    assert!(!is_complete(&trace));
}

#[test]
fn whichever_cpus_were_overwritten_their_jobs_show_it() {
    for cpus in [&[QUEUE][..], &[RUN], &[DONE], &[QUEUE, RUN], &[QUEUE, DONE], &[RUN, DONE]] {
        println!("CPUs {cpus:?}");
        assert_counts_only(&steady(cpus, 0..150, silently), 500);
    }
}

#[test]
fn a_buffer_that_stops_early_is_neither_a_hang_nor_an_idle_gpu() {
    for cpus in [&[DONE][..], &[RUN, DONE]] {
        println!("CPUs {cpus:?}");
        let trace = steady(cpus, 50..JOBS, silently);
        assert_counts_only(&trace, 500);
        // A buffer that does not overwrite leaves what it refused out of the header's count.
        let lines = trace.lines().count() as u64;
        assert_counts_only(&format!("{}{trace}", header(lines, lines)), 500);
    }
}

#[test]
fn a_hang_at_the_end_is_no_buffer_that_stops_early() {
    // amdgpu's rings take two jobs, and the game goes on queueing.
    let mut trace = steady(&[RUN, DONE], 50..JOBS, silently);
    trace += &(line(50, RUN) + &line(51, RUN));
    assert!(is_complete(&trace));
    assert_eq!(covered_ms(&whole(&trace)), 1_990);
}

#[test]
fn a_backlog_in_the_last_moments_is_no_loss() {
    for cpus in [&[DONE][..], &[RUN, DONE]] {
        assert!(is_complete(steady(cpus, JOBS - 10..JOBS, silently)), "CPUs {cpus:?}");
    }
}

#[test]
fn a_header_or_a_marker_shows_a_buffer_that_took_whole_jobs_with_it() {
    // Nothing but vblanks is left of the first 1.5 s, so no job lacks an event.
    let mut vblanks = String::new();
    for frame in 0..150 {
        let time = format!("{}.{:02}", 100 + frame / 100, frame % 100);
        vblanks += &format!("<idle>-0 [003] {time}: drm_vblank_event: crtc=0, seq={frame}\n");
    }
    let all = [QUEUE, RUN, DONE];
    let jobs = steady(&all, 0..150, silently);
    assert_counts_only(&format!("{}{vblanks}{jobs}", header(300, 750)), 500);
    let marked = steady(&all, 0..150, |cpu| format!("##### CPU {cpu} buffer started ####\n"));
    assert_counts_only(&format!("{vblanks}{marked}"), 500);

    // Without either, the game simply began late.
    let late = format!("{}{vblanks}{jobs}", header(300, 300));
    assert_busy(&whole(&late), 20.0, 0.1);
    assert!(is_complete(&late));
}

#[test]
fn a_quiet_cpu_costs_no_time() {
    let with_quiet_cpu =
        |trace: String| trace.replace(&line(190, DONE), &line(190, DONE).replace("[002]", "[007]"));
    let trace = with_quiet_cpu(intact());
    assert_eq!(covered_ms(&whole(&trace)), 1_998);
    assert!(is_complete(&trace));

    let wrapped = with_quiet_cpu(steady(&[DONE], 0..50, silently));
    assert_counts_only(&wrapped, 1_500);
    assert_counts_only(&format!("{}{wrapped}", header(550, 600)), 1_500);
}

#[test]
fn a_hang_stays_one_although_a_quiet_cpu_ends_a_later_job() {
    let trace = "\
        hog-5 [000] 1.0: drm_sched_job_queue: dev=a, fence=2:1, ring=gfx\n\
        k-9 [000] 1.0: drm_sched_job_run: dev=a, fence=2:1, ring=gfx\n\
        player-6 [000] 2.0: drm_sched_job_queue: dev=a, fence=4:1, ring=dec\n\
        k-9 [000] 2.5: drm_sched_job_run: dev=a, fence=4:1, ring=dec\n\
        <idle>-0 [003] 3.0: drm_sched_job_done: fence=4:1 signaled\n";
    assert_close(row(&whole(trace), 5)["total_busy_ns"].as_u64().unwrap(), 2_000 * MS);
    assert!(is_complete(trace));
}

#[test]
fn every_report_of_a_loss_leaves_a_gap_where_the_events_were() {
    let all = [QUEUE, RUN, DONE];
    for (report, events) in [
        ("CPU:# [LOST 50 EVENTS]", 150),
        ("CPU:# [LOST EVENTS]", 3),
        ("CPU:# [50 EVENTS DROPPED]", 150),
        ("CPU:# [EVENTS DROPPED]", 3),
        ("> CPU:# [LOST 50 EVENTS]", 150),
    ] {
        let trace = steady(&all, 50..100, |cpu| report.replace('#', &cpu.to_string()) + "\n");
        assert_counts_only(&trace, 1_500);
        assert_eq!(whole(&trace)["lost_events"], events);
        let evidence = open(&trace).evidence();
        let qualities: Vec<_> = evidence.stretches().iter().map(|part| part.quality).collect();
        assert_eq!(qualities, [Quality::Lossy, Quality::Gap, Quality::Lossy]);
        let gap = &evidence.stretches()[1].span;
        assert!(gap.start <= START_NS + 500 * MS && START_NS + 1_000 * MS <= gap.end);
    }
}

#[test]
fn a_loss_on_one_cpu_leaves_a_gap_whether_or_not_it_is_reported() {
    for cpu in [QUEUE, RUN, DONE] {
        let reported = steady(&[cpu], 50..100, |cpu| format!("CPU:{cpu} [LOST 50 EVENTS]\n"));
        assert_counts_only(&reported, 1_500);
    }
    for cpus in [&[DONE][..], &[RUN, DONE]] {
        assert_counts_only(&steady(cpus, 50..100, silently), 1_500);
    }
    // Without their queueing the jobs still have their time, but no owner.
    let ownerless = steady(&[QUEUE], 50..100, silently);
    assert_busy(&whole(&ownerless), 80.0, 0.1);
    assert!(!is_complete(&ownerless));
}

#[test]
fn a_backlog_is_not_copied_past_gap_after_gap() {
    let mut trace = String::new();
    for seqno in 1..=500 {
        trace += &format!("g-5 [0] 1.0: drm_sched_job_queue: dev=a, fence=2:{seqno}, ring=gfx\n");
    }
    for second in 2..=500 {
        trace += &format!(
            "CPU:0 [LOST 1 EVENTS]\ni-0 [0] {second}.0: drm_vblank_event: crtc=0, seq=0\n"
        );
    }
    for seqno in 1..=500 {
        trace += &format!("k-9 [0] 501.0: drm_sched_job_run: dev=a, fence=2:{seqno}, ring=gfx\n");
    }
    let recording = open(&trace);
    let blocks = (0..recording.blocks()).filter_map(|index| recording.block(index));
    let copies: usize = blocks.map(|block| block.timeline.jobs.len()).sum();
    assert!((500..20 * trace.lines().count()).contains(&copies), "{copies}");
    assert!(!is_complete(&trace));
}

#[test]
fn a_file_that_is_cut_is_not_complete() {
    let trace = intact();
    assert!(is_complete(format!("{}{trace}", header(600, 600))));
    assert!(!is_complete(format!("{}{trace}", header(601, 601))));
    assert!(!is_complete(format!("{}{trace}", header(600, 99_999))));
    for rest in ["game-42 [000] ..... 102.0", "game-42 [000] ..... 102.000000: drm_sch"] {
        assert!(!is_complete(format!("{trace}{rest}")), "{rest}");
    }
}

#[test]
fn a_job_from_before_the_trace_has_the_ring_but_no_owner() {
    let trace = "\
        game-5 [000] 1.0: drm_sched_job_queue: dev=a, fence=2:8, ring=gfx\n\
        k-9 [000] 1.0: drm_sched_job_run: dev=a, fence=2:8, ring=gfx\n\
        <idle>-0 [001] 1.3: drm_sched_job_done: fence=2:7 signaled\n\
        <idle>-0 [001] 1.4: drm_sched_job_done: fence=2:8 signaled\n";
    let snapshot = whole(trace);
    assert_busy(&snapshot, 100.0, 0.01);
    assert_eq!(row(&snapshot, 5)["total_busy_ns"], 100 * MS);
    assert!(is_complete(trace));
}

#[test]
fn a_job_whose_hand_over_may_have_been_overwritten_is_no_hang() {
    let trace = "\
        <idle>-0 [000] 1.0: drm_vblank_event: crtc=0, seq=1\n\
        <idle>-0 [001] 21.0: drm_sched_job_done: fence=2:7 signaled\n\
        game-5 [001] 21.1: drm_sched_job_queue: dev=a, fence=2:8, ring=gfx\n\
        k-9 [001] 21.1: drm_sched_job_run: dev=a, fence=2:8, ring=gfx\n\
        <idle>-0 [001] 21.2: drm_sched_job_done: fence=2:8 signaled\n";
    let hangs = |trace: &str| open(trace).why(Question::default()).hangs.len();
    assert_busy(&whole(trace), 50.0, 0.01);
    assert_eq!(hangs(trace), 0);
    assert_eq!(hangs(&format!("{}{trace}", header(5, 900))), 0);
    // If nothing was overwritten, the job has had the ring for 20 s.
    assert_eq!(hangs(&format!("{}{trace}", header(5, 5))), 1);
}

#[test]
fn two_cards_that_cannot_be_told_apart_are_not_complete() {
    let job = |context| format!("timeline=gfx_0.0.0, context={context}, seqno=1");
    let trace = format!(
        "a-5 [0] 1.0: amdgpu_cs_ioctl: {0}\nk-9 [0] 1.1: amdgpu_sched_run_job: {0}\n\
         b-6 [0] 1.2: amdgpu_cs_ioctl: {1}\nk-9 [0] 1.3: amdgpu_sched_run_job: {1}\n\
         i-0 [0] 1.4: dma_fence_signaled: {1}\ni-0 [0] 1.5: dma_fence_signaled: {0}\n",
        job(2),
        job(4)
    );
    assert!(whole(&trace)["notes"].to_string().contains("two cards"));
    assert!(!is_complete(&trace));
}

#[test]
fn jobs_that_firmware_interleaves_are_no_loss() {
    let trace = "\
        a-5 [000] 1.0: drm_sched_job_queue: dev=a, fence=2:1, ring=ccs0\n\
        k-9 [000] 1.1: drm_sched_job_run: dev=a, fence=2:1, ring=ccs0\n\
        b-6 [000] 1.2: drm_sched_job_queue: dev=a, fence=4:1, ring=ccs0\n\
        k-9 [000] 1.3: drm_sched_job_run: dev=a, fence=4:1, ring=ccs0\n\
        <idle>-0 [000] 1.4: drm_sched_job_done: fence=4:1 signaled\n";
    assert!(is_complete(trace));
}

#[test]
fn a_trace_that_lacks_a_kind_of_event_says_what_is_unknown() {
    let without_runs = whole(steady(&[RUN], 0..JOBS, silently));
    assert_eq!(busy_percent(&without_runs), None);
    let without_queueing = whole(steady(&[QUEUE], 0..JOBS, silently));
    assert_busy(&without_queueing, 80.0, 0.1);
    assert!(without_queueing["notes"].to_string().contains("waits are unknown"));
}

/// The values are those in the samples' `SOURCES.md`.
#[test]
fn real_captures_with_uneven_buffers_give_their_true_load() {
    let Some(folder) = sample("traces") else { return };
    let read = |file: &str| std::fs::read(folder.join(file)).unwrap();
    let uneven = read("amdgpu-4.11-uneven-cpu-buffers.dat");
    let snapshot = whole(&uneven);
    assert_busy(&snapshot, 85.5, 0.3);
    assert!(covered_ms(&snapshot).abs_diff(1_630) <= 5);
    for (tid, busy_us) in [(5125, 1_060_822), (4615, 293_718), (1137, 34_915)] {
        let found = row(&snapshot, tid)["engines"]["gfx"]["busy_ns"].as_u64().unwrap();
        assert_close(found, busy_us * 1_000);
    }
    assert!(!is_complete(&uneven));
    assert!(open(&uneven).why(Question::default()).hangs.is_empty());

    for file in ["amdgpu-4.11-steamvr.dat", "amdgpu-4.11-steamvr.gpu-events.txt"] {
        assert_busy(&whole(read(file)), 49.0, 0.5);
        for slice in list(read(file), &["--interval", "250ms"]) {
            assert_ne!(busy_percent(&slice), Some(0.0));
        }
    }
}
