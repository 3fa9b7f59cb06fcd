//! Whatever fails, the program keeps its output and its exit code, and otop says what is missing.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{EXIT_CODE, Stat, kernels, programs, under_otop};
use crate::tree::{Tree, assert_has};
use crate::vendor;

const DRIVERS: [&str; 4] = ["cuda-535", "cuda-550", "cuda-575", "cuda-595"];

/// Runs the program `start` on a real libcuda, which finds no GPU. It must print what it prints
/// without otop.
fn start_cuda(programs: &Path, folders: &[&Path]) -> Stat {
    let with_libraries = |mut command: Command| {
        command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
        command.env_remove("CUDA_HOME").env_remove("CONDA_PREFIX").output().unwrap()
    };
    let alone = with_libraries(Command::new(programs.join("start")));
    let tree = Tree::empty();
    let mut otop = tree.command(Stat::ARGUMENTS);
    otop.arg("--").arg(programs.join("start"));
    let stat = Stat::from(with_libraries(otop));
    assert_eq!(stat.printed.as_bytes(), alone.stdout);
    stat
}

/// These tests need a machine on which CUDA cannot work.
fn has_no_cuda() -> bool {
    let has_cuda =
        ["/sys/module/nvidia", "/usr/local/cuda"].iter().any(|path| Path::new(path).exists());
    if has_cuda {
        vendor::say_skipped("this machine has CUDA");
    }
    !has_cuda
}

#[test]
fn every_real_driver_loads_the_library_which_says_that_cupti_is_missing() {
    let Some(programs) = programs("cupti-13").filter(|_| has_no_cuda()) else { return };
    for driver in DRIVERS.into_iter().filter_map(vendor::package) {
        let stat = start_cuda(&programs, &[&driver]);
        stat.assert_notes("the kernels of start are missing, since it found no libcupti");
        assert_has(&stat.report, json!({"kernels": null, "complete": false}));
    }
}

#[test]
fn a_real_cupti_that_refuses_is_named_with_its_error() {
    let Some(programs) = programs("cupti-13").filter(|_| has_no_cuda()) else { return };
    for (driver, cupti) in [("cuda-550", "cupti-12"), ("cuda-595", "cupti-13")] {
        let Some(driver) = vendor::package(driver) else { continue };
        let Some(cupti) = vendor::package(cupti) else { continue };
        let stat = start_cuda(&programs, &[&driver, &cupti]);
        stat.assert_notes("CUPTI refused to trace with error");
        assert_has(&stat.report, json!({"kernels": null}));
    }
}

#[test]
fn cupti_is_found_among_the_programs_python_packages() {
    let Some(programs) = programs("cupti-13").filter(|_| has_no_cuda()) else { return };
    let Some(driver) = vendor::package("cuda-595") else { return };
    let Some(cupti) = vendor::package("cupti-13") else { return };
    let tree = Tree::empty();
    let link = |path: &str, target: &Path| tree.link(path, target.to_str().unwrap());
    link("site-packages/torch/lib/libcuda.so.1", &driver.join("libcuda.so.1"));
    link("site-packages/nvidia/cu13/lib/libcupti.so.13", &cupti.join("libcupti.so.13"));
    let stat = start_cuda(&programs, &[&tree.path("site-packages/torch/lib")]);
    stat.assert_notes("CUPTI refused to trace");
}

/// otop removes the library when it ends, and a descendant may start CUDA after that.
#[test]
fn a_real_driver_goes_on_without_a_library_that_is_gone() {
    let Some(programs) = programs("cupti-13") else { return };
    for driver in DRIVERS.into_iter().filter_map(vendor::package) {
        let mut start = Command::new(programs.join("start"));
        let alone = start.env("LD_LIBRARY_PATH", driver).output().unwrap();
        let path = "/nonexistent/libotop-kernels.so";
        assert_eq!(start.env("CUDA_INJECTION64_PATH", path).output().unwrap(), alone);
    }
}

#[test]
fn the_real_driver_and_the_library_deliver_kernels_together() {
    let Some(programs) = programs("cupti-13").filter(|_| has_no_cuda()) else { return };
    let Some(driver) = vendor::package("cuda-595") else { return };
    let tree = Tree::empty();
    let mut otop = under_otop(&tree, Stat::ARGUMENTS, &programs, "kernel k 7 0 1000");
    let stat = Stat::from(otop.env("LD_LIBRARY_PATH", driver).output().unwrap());
    assert_eq!(kernels(&stat.report), [("k", 1, 1_000)]);
}

#[test]
fn what_is_missing_is_said_and_the_rest_is_kept() {
    let Some(programs) = programs("cupti-13") else { return };
    for (fault, words, lost) in [
        ("unknown-record", "CUPTI could not read its own records", 0),
        ("unfinished", "were dropped", 1),
        ("drop 41", "were dropped", 41),
        ("wait 500000 other-clock wait 1000000", "another profiler took CUPTI over", 0),
        (
            "wait 500000 kernel j 7 500000 900000 other-buffers",
            "another profiler took CUPTI over",
            0,
        ),
        ("wait 500000 say done vanish", "it did not end by exit()", 0),
    ] {
        let stat = Stat::of(&programs, &format!("kernel k 7 0 1000  {fault}"));
        assert_eq!(stat.printed, "done\n", "{fault}");
        stat.assert_notes(words);
        assert_eq!(kernels(&stat.report), [("k", 1, 1_000)], "{fault}");
        assert_has(&stat.report, json!({"complete": false, "lost_events": lost}));
        assert_eq!(stat.report["kernel_summary"]["complete"], false, "{fault}");
    }
}

/// otop hears of a loss while it still holds the samples of the phase before.
#[test]
fn a_loss_marks_the_phase_in_which_it_happened() {
    let Some(programs) = programs("cupti-13") else { return };
    let steps = "say __A__ wait 1200000  say __B__ wait 1500000  kernel k 7 1500000 1000  drop 5";
    let report = Stat::of(&programs, steps).report;
    let last = report["phases"].as_array().unwrap().last().unwrap();
    assert!(last["name"] == "B" && last["kernel_summary"]["complete"] == false, "{last}");
}

#[test]
fn a_fork_that_exits_leaves_its_parents_tracing_alone() {
    let Some(programs) = programs("cupti-13") else { return };
    let stat = Stat::of(&programs, "kernel k 7 0 1000  fork  kernel k 7 1000 1000");
    assert_eq!(kernels(&stat.report), [("k", 2, 2_000)]);
    assert_eq!(stat.report["complete"], true);
}

#[test]
fn nothing_is_written_to_a_descriptor_that_the_program_has_reused() {
    let Some(programs) = programs("cupti-13") else { return };
    assert_eq!(Stat::of(&programs, "reuse-descriptors").printed, "untouched\ndone\n");
}

/// The program stops otop, and lets it go on only after its last kernel.
#[test]
fn a_full_buffer_never_blocks_the_program_and_what_it_drops_is_counted() {
    let Some(programs) = programs("cupti-13") else { return };
    let steps = format!(
        "signal-parent {} restart flood 450000 signal-parent {} drain",
        libc::SIGSTOP,
        libc::SIGCONT
    );
    let stat = Stat::of(&programs, &steps);
    stat.assert_notes("were dropped");
    let kept = stat.report["jobs"].as_u64().unwrap();
    let lost = stat.report["lost_events"].as_u64().unwrap();
    assert!(kept > 300_000 && lost > 0 && kept + lost == 450_000, "{kept} kept and {lost} lost");
}

#[test]
fn the_program_runs_on_untraced_when_otop_is_killed() {
    let Some(programs) = programs("cupti-13") else { return };
    let tree = Tree::empty();
    let script = r#""$0" say started until-untraced kernel k 7 0 1000; echo $?"#;
    let mut otop = tree.command("record --kernels -o run.otop");
    otop.current_dir(tree.path("")).env("TMPDIR", tree.path(""));
    otop.args(["--", "sh", "-c", script]).arg(programs.join("load"));
    let mut otop = otop.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();

    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(otop.stdout.take().unwrap()));
    assert_eq!(lines.next().unwrap().unwrap(), "started");
    otop.kill().unwrap();
    otop.wait().unwrap();
    let rest: Vec<String> = lines.map(Result::unwrap).collect();
    assert_eq!(rest, ["untraced", "done", &EXIT_CODE.to_string()]);
}

#[test]
fn a_command_without_cuda_has_no_kernels_and_otop_leaves_no_files() {
    let tree = Tree::empty();
    std::fs::create_dir(tree.path("temporary")).unwrap();
    let mut otop = tree.command(Stat::ARGUMENTS);
    otop.env("TMPDIR", tree.path("temporary"));
    otop.args(["--", "sh", "-c", r#"stat -c %a "${CUDA_INJECTION64_PATH%/*}"; exit 7"#]);
    let stat = Stat::from(otop.output().unwrap());
    assert_eq!(stat.printed, "700\n");
    stat.assert_notes("no process of the command started CUDA");
    assert_has(&stat.report, json!({"kernels": null, "kernel_summary": null}));
    assert_eq!(tree.path("temporary").read_dir().unwrap().count(), 0);
}

#[test]
fn another_tools_injection_is_not_replaced() {
    let tree = Tree::empty();
    let mut otop = tree.command("stat --kernels");
    let output = otop.env("CUDA_INJECTION64_PATH", "/x.so").args(["--", "true"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("another tool has set"));
}
