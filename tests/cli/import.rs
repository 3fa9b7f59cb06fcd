//! trace-cmd's files and ftrace text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::record::{assert_close, list, otop, sum};
use crate::samples::sample;
use crate::tree::{Tree, assert_has};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name)
}

fn list_text(text: &str) -> Value {
    let tree = Tree::empty();
    tree.write("trace", text);
    list(tree.path("trace"), &[]).remove(0)
}

/// `jobs` gives each job's pid, engine and time.
fn assert_matches(snapshots: &[Value], jobs: impl Iterator<Item = (u64, String, u64)>) {
    let mut expected: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for (pid, engine, busy_ns) in jobs {
        let total = expected.entry((pid, engine)).or_default();
        *total = (total.0 + 1, total.1 + busy_ns);
    }
    assert!(!expected.is_empty());
    for ((pid, engine), (jobs, busy_ns)) in expected {
        let rows = || {
            snapshots
                .iter()
                .flat_map(|snapshot| snapshot["processes"].as_array().unwrap())
                .filter(|row| row["pid"] == pid)
        };
        let total = |field: &str| {
            rows().filter_map(|row| row["engines"][&engine][field].as_u64()).sum::<u64>()
        };
        assert_eq!(total("jobs"), jobs);
        assert_close(total("busy_ns"), busy_ns);
    }
}

fn ledger(path: &Path) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split(' ').map(String::from).collect())
        .collect()
}

#[test]
fn one_trace_in_three_formats_matches_the_test_drivers_ledger() {
    let ledger = ledger(&fixture("trace.ledger"));
    for file in ["trace.txt", "trace-6.dat", "trace-7.dat"] {
        let engine = |job: &[String]| {
            ["gfx", "compute", "copy"][job[3].parse::<usize>().unwrap()].to_owned()
        };
        assert_matches(
            &list(fixture(file), &[]),
            ledger
                .iter()
                .map(|job| (job[0].parse().unwrap(), engine(job), job[8].parse().unwrap())),
        );
    }
}

#[test]
fn the_vm_samples_match_their_ledgers() {
    let Some(folder) = sample("traces") else { return };
    for file in ["vm-6.12.dat", "vm-6.12.txt", "vm-7.3.dat", "vm-7.3.txt"] {
        let (path, ledger) = (folder.join(file), ledger(&folder.join(format!("{file}.ledger"))));
        let number = |job: &[String], column: usize| job[column].parse::<u64>().unwrap();
        for slices in [&[][..], &["--interval", "10ms"]] {
            assert_matches(
                &list(&path, slices),
                ledger
                    .iter()
                    .map(|job| (number(job, 1), job[3].clone(), number(job, 8) - number(job, 7))),
            );
        }
        let (_, jobs, _) = otop(&["export", path.to_str().unwrap(), "-o", "-", "--format", "json"]);
        let of = |name| jobs.iter().filter(move |job| job["name"] == name);
        assert_eq!((jobs.len(), of("player").count()), (34, 6));
        for (decoded, played) in of("decoder").zip(of("player")) {
            assert_has(
                played,
                json!({"dependencies": decoded["id"], "ready_ns": decoded["done_ns"]}),
            );
        }
    }
}

#[test]
fn steamvr_on_real_hardware_gives_its_known_times() {
    let Some(folder) = sample("traces") else { return };
    for (ending, first, second) in
        [("dat", "vrcompositor", "Xorg"), ("gpu-events.txt", "RenderThread", "amdgpu_cs:0")]
    {
        let whole = list(folder.join(format!("amdgpu-4.11-steamvr.{ending}")), &[]);
        assert_close(sum(&whole, first, "/engines/gfx/busy_ns"), 1_084_000_000);
        assert_close(sum(&whole, second, "/engines/gfx/busy_ns"), 76_000_000);
        // One early copy ends on a CPU whose buffer had not begun.
        assert!(whole[0]["devices"][0]["engines"]["dma"]["busy_percent"].as_f64() < Some(1.0));
    }
}

#[test]
fn the_other_samples_load() {
    let Some(folder) = sample("traces") else { return };
    let whole = |file: &str| list(folder.join(file), &[]).remove(0);
    let asahi = whole("asahi-drm-sched-job-queue-run-done.txt");
    assert_has(
        &asahi["processes"][0],
        json!({"name": "python3", "device": "406400000.gpu", "jobs": 6, "finished_jobs": 5, "busy_percent": null}),
    );
    assert_has(
        &whole("drm-sched-2024-prerelease-two-gpus.txt")["devices"][1],
        json!({"id": "0000:0e:00.0", "busy_percent": null}),
    );
    assert!(
        whole("amdgpu-two-monitors-prerelease-events.txt")["notes"]
            .to_string()
            .contains("4 events of other kinds")
    );
}

const TRACE: &str = "\
  my game-2-43 (  42) [001] ..... 1.000000: drm_sched_job_queue: dev=0000:03:00.0, fence=8:1, ring=gfx, job count:0
   kworker/u4-9 (   9) [000] ..... 1.001000: drm_sched_job_run: dev=0000:03:00.0, fence=8:1, ring=gfx, job count:0
      <idle>-0 (-------) [000] d.h2. 1.005000: drm_sched_job_done: fence=8:1 signaled
";

#[test]
fn text_reads_the_same_however_it_was_pasted() {
    let expected = list_text(TRACE)["processes"].clone();
    assert_has(
        &expected[0],
        json!({"pid": 42, "name": "my game-2", "wait_ns": 1_000_000, "total_busy_ns": 4_000_000}),
    );
    for pasted in [
        format!("\u{feff}Here is my trace, at 10:30:\r\n\r\n{}", TRACE.replace('\n', "\r\n")),
        TRACE.replace(" ..... ", " ").replace(" d.h2. ", "\t").replace("000: ", "000000:   "),
        TRACE.lines().map(|line| format!("> {line}\n")).collect(),
    ] {
        assert_eq!(list_text(&pasted)["processes"], expected, "{pasted}");
    }
    assert_eq!(list_text(&TRACE.replace("(  42)", ""))["processes"][0]["pid"], 43);
}

#[test]
fn a_job_that_never_ends_is_charged_to_the_end_of_the_trace() {
    let hang = TRACE
        .replace("8:1", "8:2")
        .replace(" 1.00", " 2.00")
        .replace("done: fence=8:2", "done: fence=99:1")
        .replace("2.005", "3.001");
    assert_close(
        list_text(&format!("{TRACE}{hang}"))["processes"][0]["total_busy_ns"].as_u64().unwrap(),
        1_004_000_000,
    );
}

#[test]
fn a_file_that_is_of_no_use_says_what_would_be() {
    let tree = Tree::empty();
    tree.write("cpu", "sh-1 [000] 1.000000: sched_switch: prev_comm=sh\n");
    tree.write("prose", "hello\n");
    std::fs::File::create(tree.path("huge")).unwrap().set_len(3 << 30).unwrap();
    for (file, fix) in [
        ("cpu", "-e gpu_scheduler"),
        ("prose", "no otop recording"),
        ("huge", "trace-cmd split"),
        ("absent", "No such file"),
    ] {
        let (code, _, said) = otop(&["list", "--from", tree.path(file).to_str().unwrap()]);
        assert!(code == 1 && said.contains(fix) && said.lines().count() == 1, "{said}");
    }
}
