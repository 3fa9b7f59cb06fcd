//! The names of processes, instances and fences in text.

use otop::model::why::Question;
use serde_json::json;

use super::{MS, is_complete, open, row, whole};
use crate::tree::assert_has;

/// One job of 4 ms, queued by `thread`.
fn job_of(thread: &str) -> String {
    format!(
        "{thread} [000] 2.000: drm_sched_job_queue: dev=a, fence=8:1, ring=gfx\n\
         k-9 [000] 2.001: drm_sched_job_run: dev=a, fence=8:1, ring=gfx\n\
         <idle>-0 [000] 2.005: drm_sched_job_done: fence=8:1 signaled\n"
    )
}

#[test]
fn a_process_is_not_named_after_mesas_thread() {
    let switch = "prev_comm=sh prev_pid=7 prev_prio=120 prev_state=S ==> \
                  next_comm=My Long Game 2 next_pid=40 next_prio=120";
    let short_switch = "sh:7 [120] S ==> My Long Game 2:40 [120]";
    let new_thread = "pid=42 comm=My Long Game 2 clone_flags=3d0f00 oom_score_adj=0";
    let with_pid = "My Long Ga:cs0-42 (40)";
    let alone = "My Long Ga:cs0-42";
    for (thread, earlier, pid) in [
        (with_pid, "My Long Game 2-40 (40) [0] 1.0: sys_enter: NR 7".to_owned(), 40),
        (with_pid, format!("sh-7 [0] 1.0: sched_switch: {switch}"), 40),
        (with_pid, format!("sh-7 [0] 1.0: sched_switch: {short_switch}"), 40),
        (with_pid, "sh-7 [0] 1.0: sched_waking: comm=My Long Game 2 pid=40 prio=120".into(), 40),
        (alone, format!("<...>-40 [0] 1.0: task_newtask: {new_thread}"), 40),
        (alone, "My Long Game 2-40 [0] 1.0: sys_enter: NR 7".into(), 42),
        ("My Long :gdrv0-42", "My Long Game 2-40 [0] 1.0: sys_enter: NR 7".into(), 42),
        ("My Long G:zfq0-42", "My Long Game 2-40 [0] 1.0: sys_enter: NR 7".into(), 42),
        (
            alone,
            "x 7 [0] 1.0: PERF_RECORD_COMM exec: My Long Game 2:40/40\n\
             x 7 [0] 1.0: PERF_RECORD_FORK(40:42):(40:40)"
                .into(),
            40,
        ),
    ] {
        let snapshot = whole(format!("{earlier}\n{}", job_of(thread)));
        assert_eq!(row(&snapshot, pid)["name"], "My Long Game 2", "{earlier}");
    }
}

#[test]
fn a_name_is_completed_only_if_it_was_cut_and_one_name_fits() {
    let others = "weston-terminal-1 [0] 1.0: a: b\n\
                  glmark2-es2-way-2 [0] 1.0: a: b\n\
                  glmark2-es2-drm-3 [0] 1.0: a: b\n";
    for (thread, name) in
        [("weston:cs0", "weston"), ("glmark2-es:cs0", "glmark2-es"), ("worker:io0", "worker:io0")]
    {
        let snapshot = whole(format!("{others}{}", job_of(&format!("{thread}-42"))));
        assert_eq!(row(&snapshot, 42)["name"], name);
    }
}

#[test]
fn an_instances_name_is_no_part_of_a_threads() {
    let trace: String = job_of("game-42").lines().map(|line| format!("gpu:   {line}\n")).collect();
    assert_eq!(row(&whole(&trace), 42)["name"], "game");
    assert_eq!(row(&whole(job_of("       app: draw-42")), 42)["name"], "app: draw");

    let loss = "CPU:0 [5 EVENTS DROPPED]\n";
    assert!(!is_complete(format!("gpu: {loss}{trace}")));
    // An instance without GPU events cannot have lost any.
    assert!(is_complete(format!("net: {loss}sh-1 [000] 1.0: netif_rx: len=1\n{trace}")));
}

#[test]
fn an_event_that_two_instances_traced_counts_once() {
    let submit = "game-42 [000] 1.999: amdgpu_cs_ioctl: timeline=gfx, context=8, seqno=1\n";
    let once = format!("{submit}{}", job_of("game-42"));
    let twice: String = once.lines().map(|line| format!("     {line}\ngpu: {line}\n")).collect();
    assert_has(row(&whole(&twice), 42), json!({"jobs": 1, "total_busy_ns": 4 * MS}));
    assert!(is_complete(&twice));
}

/// What `why` finds when a job waits 0.1 s for a fence, with some events before and at the signal.
fn findings(fence: &str, earlier: &str, names: &str) -> String {
    let (context, seqno) = fence.split_once(':').unwrap();
    let ids = format!("context={context} seqno={seqno}");
    let trace = format!(
        "sh-7 [0] 0.9: {earlier} {ids}\n\
         game-42 [0] 1.0: drm_sched_job_queue: dev=a, fence=8:1, ring=gfx\n\
         game-42 [0] 1.0: drm_sched_job_add_dep: fence=8:1 depends on fence={fence}\n\
         sh-7 [0] 1.1: dma_fence_signaled: {names} {ids}\n\
         k-9 [0] 1.1: drm_sched_job_run: dev=a, fence=8:1, ring=gfx\n\
         <idle>-0 [0] 1.2: drm_sched_job_done: fence=8:1 signaled\n"
    );
    serde_json::to_string(&open(trace).why(Question::default())).unwrap()
}

#[test]
fn a_placeholder_fence_is_no_culprit() {
    let detached = "dma_fence_wait_start: driver=detached-driver timeline=signaled-timeline";
    let named = findings("30:2", detached, "driver=vkms timeline=crtc-0");
    assert!(named.contains("crtc-0") && !named.contains("detached"), "{named}");
    for (fence, driver) in [
        ("0:0", "stub"),
        ("31:0", "stub"),
        ("30:2", "detached-driver"),
        ("30:2", "dma_fence_chain"),
    ] {
        let found = findings(fence, "other:", &format!("driver={driver} timeline=nothing"));
        assert!(!found.contains(driver), "{found}");
    }
}
