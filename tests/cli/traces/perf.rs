//! The text of `perf script`.

use serde_json::json;

use super::{MS, assert_busy, case, is_complete, refusal, row, whole};
use crate::samples::sample;
use crate::tree::assert_has;

#[test]
fn the_default_columns_give_each_process_its_jobs() {
    let snapshot = whole(case("perf-script.txt"));
    let painter = json!({"name": "painter", "jobs": 2, "total_busy_ns": 7_980_000});
    assert_has(row(&snapshot, 3100), painter);
    assert_has(row(&snapshot, 900), json!({"name": "shell", "jobs": 1, "total_busy_ns": MS}));
}

/// One job of 4 ms. `start` gives a line's start from a name, an id and a time.
fn one_job(start: impl Fn(&str, u32, &str) -> String, end: &str) -> String {
    let job = "dev=a, fence=8:1, ring=gfx, job count:0";
    let events = [
        (start("Web Content 2", 42, "7.001000"), format!("queue: {job}")),
        (start("kworker/u8:1", 60, "7.002000"), format!("run: {job}")),
        (start("swapper", 0, "7.006000"), "done: fence=8:1 signaled".to_owned()),
    ];
    events
        .map(|(start, event)| format!("{start} gpu_scheduler:drm_sched_job_{event}{end}"))
        .concat()
}

#[test]
fn every_choice_of_columns_reads_the_same() {
    let plain = |name: &str, id: u32, time: &str| format!("{name:>16} {id:>6} [001] {time}:");
    let header = "# ========\n# event : name = gpu_scheduler:drm_sched_job_run, , type = 2\n#\n";
    let chain = "\n\tffffffffc0a1 drm_sched_job_done+0x5c ([gpu_sched])\n\t7f79 [unknown] (x)\n\n";
    for trace in [
        one_job(plain, "\n"),
        format!("{header}{}", one_job(plain, "\n")),
        one_job(plain, chain),
        one_job(plain, " ffffffffc0a1 drm_sched_job_done\n"),
        one_job(|name, id, time| format!("{name} {id}/{id} [001] {time}000:"), "\n"),
        one_job(|name, id, time| format!("{name} {id} {time}:"), "\r\n"),
        one_job(|name, id, time| format!("> {name} {id} [001] K {time}:      1"), "\n"),
        one_job(plain, "\n").replace("swapper      0", ":-1     -1"),
    ] {
        let expected = json!({"name": "Web Content 2", "total_busy_ns": 4 * MS, "wait_ns": MS});
        assert_has(row(&whole(&trace), 42), expected);
        assert!(is_complete(&trace), "{trace}");
    }
}

#[test]
fn a_thread_belongs_to_the_pid_beside_it_and_no_thread_to_nobody() {
    let threads = whole(one_job(|name, id, time| format!("{name} 40/{id} [001] {time}:"), "\n"));
    assert_eq!(row(&threads, 40)["jobs"], 1);
    let bare = whole(one_job(|_, _, time| format!("  {time}:"), "\n"));
    assert_eq!(bare["processes"], json!([]));
    assert_busy(&bare, 80.0, 0.01);
}

#[test]
fn perfs_reports_of_loss_count() {
    let trace = case("perf-script.txt");
    let second_job = "         painter   3100 [001]    50.016000:";
    let record = "         painter   3100 [001]    50.016000: PERF_RECORD_LOST lost 2312\n";
    let lossy = trace.replace(second_job, &format!("{record}{second_job}"));
    let snapshot = whole(&lossy);
    assert_eq!(snapshot["lost_events"], 2312);
    // Nothing is known from the last event at 50.005 s until the record.
    assert_eq!(snapshot["missing_ns"], 11 * MS - 1);
    assert!(is_complete(&trace) && !is_complete(&lossy));
    for warning in ["Processed 9 events and lost 2 chunks!", "Processed 9 samples and lost 31.62%!"]
    {
        assert!(!is_complete(format!("{trace}Warning:\n{warning}\n")));
    }
}

#[test]
fn perfs_own_file_is_refused_with_the_command_that_converts_it() {
    assert!(refusal(b"PERFILE2h\0\0\0\0\0\0\0").contains("perf script"));
}

/// The values are those in the samples' `SOURCES.md`.
#[test]
fn a_real_capture_gives_its_known_times() {
    let Some(file) = sample("traces/amdgpu-perf-script-java-weston.txt") else { return };
    let snapshot = whole(std::fs::read(file).unwrap());
    for (pid, busy_ns, wait_ns) in [
        (3_340_528, 7_416_898, 390_262),
        (3_339_885, 4_884_579, 80_251),
        (3_332_795, 475_522, 7_707_932),
    ] {
        let expected = json!({"jobs": 4, "total_busy_ns": busy_ns, "wait_ns": wait_ns});
        assert_has(row(&snapshot, pid), expected);
    }
    assert_eq!(row(&snapshot, 3_339_885)["name"], "weston");
}
