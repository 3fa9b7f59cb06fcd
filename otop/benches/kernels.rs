//! A million kernels a second, from a program of `tests/cupti` through the real CUPTI into otop.
//! `OTOP_VENDOR` must name the folder that `tests/vendor/fetch.sh` has filled.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const OTOP: &str = env!("CARGO_BIN_EXE_otop");
const KERNELS_A_SECOND: u64 = 1_000_000;
const MOST_NS_A_KERNEL: u64 = 500;

/// What came of a flood of kernels.
struct Flood {
    /// The program's own line: its CPU time for a kernel, and how far it fell behind its plan.
    program_said: String,
    otop_said: Vec<u8>,
    otops_peak_mib: u64,
    programs_peak_mib: u64,
}

fn main() -> Result<()> {
    let vendor = PathBuf::from(std::env::var_os("OTOP_VENDOR").context("set OTOP_VENDOR")?);
    let folder = tempfile::tempdir()?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cupti/build.sh");
    let built = Command::new(script).arg(vendor.join("cupti-13")).arg(folder.path()).status()?;
    ensure!(built.success(), "cannot build the programs");

    for seconds in [5, 20] {
        let flood = run(folder.path(), &["stat", "--format", "json"], seconds)?;
        let report: Value = serde_json::from_slice(&flood.otop_said)?;
        check(&flood, "stat", seconds, &report["jobs"])?;

        let flood = run(folder.path(), &["record", "--force", "-o", "run.otop"], seconds)?;
        let file = folder.path().join("run.otop");
        let listed =
            Command::new(OTOP).args(["list", "--format", "json", "--from"]).arg(&file).output()?;
        let snapshot: Value = serde_json::from_slice(&listed.stdout)?;
        check(&flood, "record", seconds, &snapshot["processes"][0]["jobs"])?;
    }
    Ok(())
}

fn run(folder: &Path, arguments: &[&str], seconds: u64) -> Result<Flood> {
    let count = (seconds * KERNELS_A_SECOND).to_string();
    let said = folder.join("said");
    let mut otop = Command::new(OTOP);
    otop.args(arguments).args(["--kernels", "--no-ebpf", "--", "./load", "flood", &count]);
    otop.current_dir(folder).stdout(Stdio::piped()).stderr(std::fs::File::create(&said)?);
    let mut otop = otop.spawn()?;

    let mut otops_peak_mib = 0;
    let mut programs_peak_mib = 0;
    while otop.try_wait()?.is_none() {
        let pid = otop.id().to_string();
        otops_peak_mib = otops_peak_mib.max(peak_mib(&pid).unwrap_or(0));
        let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        for child in children.unwrap_or_default().split_whitespace() {
            programs_peak_mib = programs_peak_mib.max(peak_mib(child).unwrap_or(0));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    let printed = String::from_utf8(otop.wait_with_output()?.stdout)?;
    let program_said = printed.lines().next().context("the program printed nothing")?.to_owned();
    Ok(Flood { program_said, otop_said: std::fs::read(said)?, otops_peak_mib, programs_peak_mib })
}

fn peak_mib(pid: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    let kib: u64 = line.split_whitespace().nth(1)?.parse().ok()?;
    Some(kib >> 10)
}

fn check(flood: &Flood, command: &str, seconds: u64, kernels_seen: &Value) -> Result<()> {
    let Flood { program_said, otops_peak_mib, programs_peak_mib, .. } = flood;
    println!(
        "{command}, {seconds} s: {kernels_seen} kernels; in the program {program_said}, \
         {programs_peak_mib} MiB; in otop {otops_peak_mib} MiB"
    );
    ensure!(*kernels_seen == seconds * KERNELS_A_SECOND, "kernels were lost");
    let cost_ns: u64 = program_said.split(' ').next().unwrap_or_default().parse()?;
    ensure!(cost_ns < MOST_NS_A_KERNEL, "a kernel costs the program too much");
    Ok(())
}
