//! `otop why` passes a limit, and says that all is well, only for what it could see.

use std::path::Path;
use std::process::Command;

use crate::record::FIXTURE;
use crate::tree::{OTOP, Tree};

struct Answer {
    code: i32,
    report: String,
    complaint: String,
}

fn answer_of(mut command: Command) -> Answer {
    let output = command.output().unwrap();
    Answer {
        code: output.status.code().unwrap(),
        report: String::from_utf8(output.stdout).unwrap(),
        complaint: String::from_utf8(output.stderr).unwrap(),
    }
}

fn why_of_file(path: &Path, more: &str) -> Answer {
    let mut command = Command::new(OTOP);
    command.args(["why", "--from"]).arg(path).args(more.split_whitespace());
    answer_of(command)
}

fn why(content: impl AsRef<[u8]>, more: &str) -> Answer {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    why_of_file(file.path(), more)
}

#[track_caller]
fn assert_unjudged(answer: Answer, words: &str) {
    let Answer { code, report, complaint } = answer;
    assert_eq!(code, 1, "{report}{complaint}");
    assert!(complaint.contains("cannot be judged") && complaint.contains(words), "{complaint}");
    for all_clear in ["Nothing is wrong", "Nothing waited", "not at fault"] {
        assert!(!report.contains(all_clear), "{report}");
    }
}

/// The events of one job, whose times are in milliseconds. Its pid is also its fence's context.
fn job(name: &str, pid: u32, seqno: u32, [queued, run, done]: [u32; 3]) -> String {
    let time = |ms: u32| format!("[000] {}.{:03}000:", 100 + ms / 1000, ms % 1000);
    let fence = format!("fence={pid}:{seqno}");
    let fields = format!("dev=0000:03:00.0, {fence}, ring=gfx_0.0.0, job count:0, hw job count:0");
    format!(
        "{name}-{pid} ({pid}) {} drm_sched_job_queue: {fields}, client_id:1\n\
         kworker-46 (46) {} drm_sched_job_run: {fields}, client_id:1\n\
         kworker-46 (46) {} drm_sched_job_done: {fence} signaled\n",
        time(queued),
        time(run),
        time(done)
    )
}

/// Forty frames of a compositor that is alone.
fn calm() -> String {
    let frame = |n: u32| job("kwin_wayland", 401, n + 1, [n * 16, n * 16 + 1, n * 16 + 3]);
    (0..40).map(frame).collect()
}

fn without(trace: &str, event: &str) -> String {
    trace.split_inclusive('\n').filter(|line| !line.contains(event)).collect()
}

#[test]
fn a_whole_trace_passes() {
    let answer = why(calm(), "--fail-over 20ms");
    assert_eq!(answer.code, 0, "{}", answer.complaint);
    assert!(answer.report.starts_with("Nothing is wrong"), "{}", answer.report);
}

#[test]
fn a_trace_with_lost_events_cannot_pass() {
    let lossy = calm() + "CPU:0 [LOST 500 EVENTS]\n" + &job("game", 501, 1, [700, 701, 702]);
    assert_unjudged(why(lossy, "--fail-over 1s"), "lost");
}

#[test]
fn a_trace_with_overwritten_events_cannot_pass() {
    let header = "# tracer: nop\n#\n# entries-in-buffer/entries-written: 392/99999   #P:1\n";
    assert_unjudged(why(header.to_owned() + &calm(), "--fail-over 1s"), "");
    let wrapped = crate::staged::fixture("wrapped-buffer.txt");
    assert_unjudged(why_of_file(&wrapped, "--fail-over 1s"), "");
}

#[test]
fn a_trace_that_lacks_a_kind_of_event_cannot_pass() {
    assert_unjudged(why(without(&calm(), "job_queue"), "--fail-over 1s"), "queue event");
    assert_unjudged(why(without(&calm(), "job_done"), "--fail-over 1s"), "ends of jobs");
    assert_unjudged(why(without(&calm(), "job_run"), "--fail-over 1s"), "");
    let only_vblanks = "<idle>-0 [000] 1.000000: drm_vblank_event: crtc=0, seq=1\n";
    assert_unjudged(why(only_vblanks, "--fail-over 1s"), "no job");
}

#[test]
fn a_long_wait_that_a_trace_does_not_explain_cannot_pass() {
    let trace = calm() + &job("player", 501, 1, [700, 1_200, 1_201]);
    assert_unjudged(why(&trace, "--fail-over 400ms"), "waited 500 ms for something");
    assert_eq!(why(&trace, "--fail-over 600ms").code, 0);
}

#[test]
fn a_limit_that_is_provably_passed_fails_in_spite_of_losses() {
    let mut trace = String::from("CPU:0 [LOST 500 EVENTS]\n") + &calm();
    trace += &job("game", 501, 1, [700, 701, 800]);
    trace += &job("kwin_wayland", 401, 41, [710, 800, 802]);
    let answer = why(&trace, "--fail-over 20ms");
    assert_eq!(answer.code, 3, "{}", answer.complaint);
    assert!(answer.report.contains("Worst: 90.0 ms"), "{}", answer.report);
    assert!(answer.report.contains("There may be more"), "{}", answer.report);
}

#[test]
fn a_comparison_says_which_run_is_in_doubt() {
    let tree = Tree::empty();
    tree.write("after", calm() + "CPU:0 [LOST 5 EVENTS]\n" + &job("a", 501, 1, [700, 701, 702]));
    let answer = why(calm(), &format!("--against {} --fail-over 1s", tree.path("after").display()));
    assert_eq!(answer.code, 1);
    assert!(answer.report.contains("The later run may have been worse"), "{}", answer.report);
}

#[test]
fn a_recording_that_is_damaged_anywhere_cannot_pass() {
    let whole = std::fs::read(FIXTURE).unwrap();
    assert_eq!(why(&whole, "--fail-over 1s").code, 0);
    let step = whole.len() / 12;
    for offset in (step..whole.len() - 1).step_by(step) {
        let mut damaged = whole.clone();
        damaged[offset] ^= 0xff;
        assert_eq!(why(damaged, "--fail-over 1s").code, 1, "damaged at {offset}");
        assert_eq!(why(&whole[..offset], "--fail-over 1s").code, 1, "cut at {offset}");
    }
    assert_unjudged(why(&whole[..whole.len() - 1], "--fail-over 1s"), "cut short");
    assert_eq!(why("", "--fail-over 1s").code, 1);
}

#[test]
fn a_window_is_judged_by_its_own_evidence() {
    let whole = std::fs::read(FIXTURE).unwrap();
    let cut = &whole[..whole.len() - 1];
    assert_eq!(why(cut, "--duration 500ms --fail-over 1s").code, 0);
    assert_eq!(why(&whole, "--at 2h --fail-over 1s").code, 1);
}

#[test]
fn nothing_passes_without_ebpf_even_on_an_idle_gpu() {
    let tree = Tree::empty();
    let device = "sys/class/drm/card0/device";
    tree.write(&format!("{device}/uevent"), "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:03:00.0\n");
    tree.write(&format!("{device}/gpu_busy_percent"), "0\n");
    assert_unjudged(answer_of(tree.command("why --duration 60ms --fail-over 1s")), "eBPF");

    let file = tree.path("idle.otop");
    tree.run(&format!("record --duration 100ms -o {}", file.display()));
    assert_unjudged(why_of_file(&file, "--fail-over 1s"), "eBPF");
}

#[test]
fn a_filter_that_matches_nothing_is_told_first() {
    for name in ["kwin", "wayland", "kwin-wayland"] {
        let answer = why(calm(), &format!("--name {name} --fail-over 1s"));
        let expected = format!("No process matches the name {name}; the nearest is kwin_wayland.");
        assert_eq!(answer.report.lines().next().unwrap(), expected);
        assert_unjudged(answer, "no process matches");
    }
    let answer = why(calm(), "--pid 77 --fail-over 1s");
    assert!(answer.report.starts_with("No process matches"), "{}", answer.report);
    assert_unjudged(answer, "no process matches");
    assert_eq!(why(calm(), "--device xe --fail-over 1s").code, 1);
}

#[test]
fn the_lack_of_root_is_told_first() {
    let tree = Tree::desktop();
    let mut command = Command::new(OTOP);
    if rustix::process::geteuid().is_root() {
        command = Command::new("setpriv");
        command.args(["--bounding-set=-all", "--inh-caps=-all", OTOP]);
        if Command::new("setpriv").arg("--version").output().is_err() {
            println!("SKIPPED: root needs setpriv to give up its rights");
            return;
        }
    }
    command.args(["why", "--no-nvml", "--duration", "60ms", "--fail-over", "1s", "--sysfs"]);
    command.arg(tree.path("sys"));
    let answer = answer_of(command);
    assert!(answer.report.starts_with("otop needs root"), "{}{}", answer.report, answer.complaint);
    assert_unjudged(answer, "needs root");
}

#[test]
fn a_user_is_looked_up_in_the_recording() {
    let answer = why(otop::playback::DEMO, "-u alice");
    assert_eq!(answer.code, 0, "{}", answer.complaint);
    assert!(!answer.report.contains("No process matches"), "{}", answer.report);
}
