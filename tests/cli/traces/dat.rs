//! Instances and losses in trace-cmd's files.

use std::io::{self, Write};
use std::ops::Range;
use std::process::Command;

use serde_json::json;

use super::dat_writer::{Instance, REQUEST_ADD, REQUEST_RETIRE, file, page, request, waking};
use super::{MS, is_complete, open, refusal, row, whole};
use crate::samples::sample;
use crate::tree::{Tree, assert_has, pids};

const START_NS: u64 = 100_000 * MS;
const JOBS: u32 = 40;

/// The pages of these jobs. One comes every 10 ms and takes 5 ms.
fn jobs(numbers: Range<u32>, mut lost_before: u64) -> Vec<u8> {
    let mut pages = Vec::new();
    for number in numbers {
        let time_ns = START_NS + u64::from(number) * 10 * MS;
        pages.extend(page(time_ns, &request(REQUEST_ADD, 42, number), lost_before));
        pages.extend(page(time_ns + 5 * MS, &request(REQUEST_RETIRE, 0, number), 0));
        lost_before = 0;
    }
    pages
}

fn main_instance(cpus: [Vec<u8>; 2]) -> Instance {
    Instance { name: "", clock: "mono", cpus }
}

/// The main instance has one event that names the game, and the instance `gpu` has the jobs.
fn two_instances(lost_in_main: u64, pages: Vec<u8>) -> [Instance; 2] {
    let names = page(START_NS, &waking("long-named-game", 40), lost_in_main);
    let gpu = Instance { name: "gpu", clock: "mono", cpus: [Vec::new(), pages] };
    [main_instance([names, Vec::new()]), gpu]
}

fn with_lost_jobs() -> Vec<u8> {
    [jobs(0..10, 0), jobs(30..JOBS, 40)].concat()
}

/// The span that counts, in milliseconds from the first job.
fn span_ms(trace: &[u8]) -> Range<u64> {
    let span = open(trace).span();
    (span.start - START_NS) / MS..(span.end - START_NS) / MS
}

#[test]
fn an_instance_is_read_and_only_its_own_losses_count() {
    let trace = file(&two_instances(7, jobs(0..JOBS, 0)), "CPU: 0\noverrun: 7\n");
    let snapshot = whole(&trace);
    assert_has(row(&snapshot, 42), json!({"name": "long-named-game", "jobs": JOBS}));
    assert_eq!(row(&snapshot, 42)["engines"]["video"]["finished_jobs"], JOBS);
    assert!(is_complete(&trace));

    let statistics = "CPU: 0\noverrun: 0\n\nBuffer: gpu\n\nCPU: 1\noverrun: 7\n";
    assert!(!is_complete(file(&two_instances(0, jobs(0..JOBS, 0)), statistics)));
}

#[test]
fn a_pages_flag_leaves_a_gap_before_it() {
    let trace = file(&two_instances(0, with_lost_jobs()), "");
    assert_has(&whole(&trace), json!({"lost_events": 40, "missing_ns": 205 * MS - 1}));
    assert!(!is_complete(&trace));
}

#[test]
fn the_statistics_tell_a_quiet_cpu_from_one_that_lost_its_start_or_its_end() {
    let instances = [main_instance([jobs(0..20, 0), jobs(20..JOBS, 0)])];
    for (first_cpu, second_cpu, expected_ms) in [
        ("read events: 40", "read events: 40", 0..395),
        ("read events: 40", "overrun: 9", 200..395),
        ("read events: 40", "read events: 900", 200..395),
        ("dropped events: 9", "read events: 40", 0..195),
        ("entries: 9\nread events: 40", "read events: 40", 0..195),
    ] {
        let trace = file(&instances, &format!("CPU: 0\n{first_cpu}\nCPU: 1\n{second_cpu}\n"));
        assert_eq!(is_complete(&trace), expected_ms == (0..395));
        assert_eq!(span_ms(&trace), expected_ms, "{first_cpu}; {second_cpu}");
    }
    assert!(!is_complete(file(&instances, "CPU: 0\ncommit overrun: 1\n")));
}

#[test]
fn a_cut_file_counts_until_its_shortest_buffer_ends() {
    let trace = file(&[main_instance([jobs(20..JOBS, 0), jobs(0..20, 0)])], "");
    let cut = &trace[..trace.len() - jobs(10..20, 0).len()];
    assert_eq!(span_ms(cut), 0..95);
    assert!(!is_complete(cut));

    let without_second_cpu = &trace[..trace.len() - jobs(0..20, 0).len()];
    assert!(whole(without_second_cpu)["notes"].to_string().contains("missing throughout"));
}

#[test]
fn only_the_clocks_of_instances_with_gpu_events_matter() {
    let mut instances = two_instances(0, jobs(0..JOBS, 0));
    instances[0].clock = "x86-tsc";
    assert!(is_complete(file(&instances, "")));
    instances[1].clock = "counter";
    assert!(refusal(file(&instances, "")).contains("-C mono"));

    instances[0] = main_instance([jobs(0..1, 0), Vec::new()]);
    instances[1].clock = "local";
    assert!(refusal(file(&instances, "")).contains("different clocks"));
}

fn has_trace_cmd() -> bool {
    let is_installed = Command::new("trace-cmd").output().is_ok();
    if !is_installed {
        let _ = writeln!(io::stderr(), "SKIPPED the check with trace-cmd, which is not installed");
    }
    is_installed
}

#[test]
fn a_report_of_raw_fields_reads_like_its_file() {
    if !has_trace_cmd() {
        return;
    }
    // One has the scheduler's events from before Linux 6.17, and the other those from after.
    for name in ["traces/vm-6.12.dat", "traces/vm-7.3.dat"] {
        let Some(path) = sample(name) else { return };
        let report = Command::new("trace-cmd").args(["report", "-t", "-R"]).arg(&path).output();
        let report = report.unwrap().stdout;
        let expected = whole(std::fs::read(path).unwrap());
        assert_eq!(pids(&expected).len(), 4, "{name}");
        assert_eq!(whole(&report)["processes"], expected["processes"], "{name}");
        assert!(is_complete(&report), "{name}");
    }
}

#[test]
fn what_trace_cmd_makes_of_a_file_with_an_instance_reads_the_same() {
    if !has_trace_cmd() {
        return;
    }
    let original = file(&two_instances(7, with_lost_jobs()), "");
    let expected = whole(&original);
    let tree = Tree::empty();
    tree.write("trace.dat", original);
    let trace_cmd = |arguments: &str| {
        let mut command = Command::new("trace-cmd");
        let output =
            command.args(arguments.split(' ')).current_dir(tree.path("")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    // This form cuts the names of threads to 8 characters.
    let short_form = whole(trace_cmd("report -l"));
    assert_eq!(short_form["missing_ns"], expected["missing_ns"]);
    assert_eq!(row(&short_form, 42)["engines"], row(&expected, 42)["engines"]);

    let mut copies = vec![trace_cmd("report -t"), trace_cmd("report -t --ts-diff")];
    for compression in ["none", "zstd"] {
        trace_cmd(&format!(
            "convert -i trace.dat -o v7 --file-version 7 --compression {compression}"
        ));
        copies.push(std::fs::read(tree.path("v7")).unwrap());
    }
    for (index, copy) in copies.into_iter().enumerate() {
        let snapshot = whole(copy);
        for field in ["interval_ns", "missing_ns", "lost_events", "processes"] {
            assert_eq!(snapshot[field], expected[field], "{field} of copy {index}");
        }
    }
}
