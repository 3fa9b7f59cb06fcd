//! `--cuda` on every function that it probes, in the real libraries and in the stand-in.

use std::process::{Child, Command};
use std::time::Instant;

use serde_json::Value;

use crate::support::report::{number, row};
use crate::support::*;

const FIGURES: [&str; 11] = [
    "launches",
    "graph_launches",
    "syncs",
    "frees",
    "allocations",
    "allocated_bytes",
    "bytes_to_device",
    "bytes_to_host",
    "bytes_on_device",
    "bytes_any_way",
    "unsized_copies",
];

const STAND_INS: &str = "/vendor";

/// One of `tests/cuda/every-*.c`, on one library.
struct Caller {
    name: &'static str,
    program: &'static str,
    folder: &'static str,
    /// The program skips the functions that a library lacks, but must make this many calls.
    least_calls: u64,
}

const fn real_cuda(name: &'static str, folder: &'static str) -> Caller {
    Caller { name, program: "every-cuda", folder, least_calls: 130 }
}

/// The real libraries refuse every call, so the stand-in is there for the allocations that succeed,
/// for the functions that call others, and for what HIP has gained since version 5.
pub fn every_call_counts_once() -> Result<()> {
    expect_exact(&[
        real_cuda("cuda-550", "/real/cuda-550"),
        real_cuda("cuda-595", "/real/cuda-595"),
        Caller { name: "hip-5", program: "every-hip-5", folder: "/real/hip-5", least_calls: 200 },
        Caller { name: "own-cuda", program: "every-cuda", folder: STAND_INS, least_calls: 20 },
        Caller { name: "own-hip", program: "every-hip-6", folder: STAND_INS, least_calls: 60 },
    ])
}

pub fn other_versions_of_cuda() -> Result<()> {
    expect_exact(&[
        real_cuda("cuda-535", "/real/cuda-535"),
        real_cuda("cuda-575", "/real/cuda-575"),
    ])
}

fn expect_exact(callers: &[Caller]) -> Result<()> {
    let folders: Vec<&str> = callers.iter().map(|caller| caller.folder).collect();
    let unprobed = launch_and_sync_ns(folders[0])?;
    let otop = Otop::start_with(otop_on(&folders.join(":")), "250ms")?;
    let mut ledgers = Vec::new();
    for Caller { name, program, folder, .. } in callers {
        guest::shell(&format!("cp /bin/{program} /tmp/{name}"))?;
        ledgers.push(json(Command::new(format!("/tmp/{name}")).env("LD_LIBRARY_PATH", folder))?);
    }
    let probed = launch_and_sync_ns(folders[0])?;
    let stopping = Instant::now();
    let report = otop.stop()?;
    println!(
        "    instructions added in {}: {} to a launch, {} to a sync; stopping took {:.1?}",
        callers[0].name,
        probed[0] - unprobed[0],
        probed[1] - unprobed[1],
        stopping.elapsed()
    );

    for (Caller { name, folder, least_calls, .. }, ledger) in callers.iter().zip(&ledgers) {
        ensure!(number(&ledger["functions"]) >= *least_calls, "{name} made few calls: {ledger}");
        let has_allocated = number(&ledger["allocations"]) > 0;
        ensure!(has_allocated == (*folder == STAND_INS), "{name}: {ledger}");
        for figure in FIGURES {
            let found = report.sum(name, &format!("/api/{figure}"));
            ensure!(found == number(&ledger[figure]), "{name}: {found} {figure}, and not {ledger}");
        }
    }
    Ok(())
}

/// What one launch and one sync take in the library in this folder.
fn launch_and_sync_ns(folder: &str) -> Result<[u64; 2]> {
    const ROUNDS: u64 = 300;
    let mut load = Command::new("cuda-load");
    load.args(["dlopen", &ROUNDS.to_string(), "0", "0", "0", "0"]).env("LD_LIBRARY_PATH", folder);
    let ledger = json(&mut load)?;
    Ok(["launch_ns", "sync_ns"].map(|figure| number(&ledger[figure]) / ROUNDS))
}

/// The ways are explained in `tests/cuda/hang.c`.
pub fn hung_launches_and_frees() -> Result<()> {
    const HUNG: [&str; 3] = ["asleep", "spinning", "free"];
    const RETURNED: [&str; 3] = ["shallow", "deep", "busy"];
    let mut otop = Otop::start_with(otop_on(STAND_INS), "100ms")?;
    let started_ns = now_ns();
    let mut children = Vec::new();
    for way in HUNG.into_iter().chain(RETURNED) {
        children.push((way, hang(way)?));
    }
    let running_ns = now_ns();
    sleep(ms(300));
    let tick = otop.next_tick()?;
    for (_, child) in &mut children {
        child.kill()?;
        child.wait()?;
    }
    let report = otop.stop()?;

    let tick_ns = number(&tick["monotonic_ns"]);
    // The programs share one CPU, so each may take a while to reach its call.
    let possible_ns = tick_ns - running_ns - 100_000_000..tick_ns - started_ns;
    for (way, child) in &children {
        let calls = report.sum(way, "/api/launches") + report.sum(way, "/api/frees");
        ensure!(calls == 1, "{way} made {calls} calls");
        if HUNG.contains(way) {
            let api = &row(&tick, way)?["api"];
            ensure!(possible_ns.contains(&number(&api["in_call_ns"])), "{way}: {api}");
            ensure!(api["in_call_tid"] == child.id(), "{way}: {api}");
            ensure!(api["sync_ns"] == 0 && api["copy_ns"] == 0, "{way}: {api}");
        } else {
            ensure!(report.sum(way, "/api/in_call_ns") == 0, "{way} is taken for hung");
        }
    }
    Ok(())
}

fn hang(way: &str) -> Result<Child> {
    let program = format!("/tmp/{way}");
    std::fs::copy("/bin/cuda-hang", &program)?;
    Ok(Command::new(program).arg(way).env("LD_LIBRARY_PATH", STAND_INS).spawn()?)
}

/// It probes the libraries in these folders as it starts.
fn otop_on(folders: &str) -> Command {
    let mut otop = Command::new("otop");
    otop.args(["--cuda", "--no-nvml"]).env("LD_LIBRARY_PATH", folders);
    otop
}

fn json(command: &mut Command) -> Result<Value> {
    let output = command.output()?;
    serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))
}
