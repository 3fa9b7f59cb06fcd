//! NVIDIA's GPUs: stand-ins for the module, NVML and CUDA, and real probes on them.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::blame::list;
use crate::support::report::{number, row};
use crate::support::*;

const COUNTS: [&str; 8] = [
    "launches",
    "graph_launches",
    "allocations",
    "allocated_bytes",
    "frees",
    "syncs",
    "bytes_to_device",
    "bytes_to_host",
];

/// Two GPUs, of which the first has `/dev/nvidia1`.
fn machine() -> Result<()> {
    guest::shell(
        "modprobe nvidia; rm -rf /tmp/nvml /dev/nvidia*; mkdir -p /tmp/nvml/0 /tmp/nvml/1 /tmp/only-nvml; cd /tmp/nvml
        cp /vendor/libnvidia-ml.so.1 /tmp/only-nvml
        mknod /dev/nvidiactl c 195 255; mknod /dev/nvidia0 c 195 0; mknod /dev/nvidia1 c 195 1
        printf 595.71 >driver; echo 2 >count; echo 1 >0/minor; echo 0 >1/minor
        for gpu in 0 1; do printf 00000000:00:0$((gpu + 3)).0 >$gpu/bus_id; echo 20 0 >$gpu/utilization; : >$gpu/compute; done",
    )
}

/// It has NVML, and must find CUDA by itself.
fn otop(arguments: &str) -> Command {
    let mut otop = Command::new("otop");
    otop.args(arguments.split_whitespace())
        .envs([("LD_LIBRARY_PATH", "/tmp/only-nvml"), ("NVML_SCRIPT", "/tmp/nvml")]);
    otop
}

fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("LD_LIBRARY_PATH", "/vendor");
    shell
}

fn json(mut command: Command) -> Result<Value> {
    let output = command.output()?;
    serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))
}

fn call(file: &File, number: u64, argument: u64) -> Result<()> {
    // SAFETY: the stand-in takes its argument as a number.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), u64::from(b'F') << 8 | number, argument) };
    ensure!(status == 0, "the ioctl failed");
    Ok(())
}

pub fn brief_processes_and_fewer_lists() -> Result<()> {
    machine()?;
    let early = File::open("/dev/nvidia1")?;
    let mut otop = Otop::start_with(otop(""), "100ms")?;
    let lists = || {
        std::fs::read_to_string("/tmp/nvml/calls").map(|calls| calls.matches("0/compute").count())
    };
    otop.next_tick()?;
    let before = lists()?;
    for _ in 0..30 {
        call(&early, 0x2a, 0)?;
        sleep(ms(100));
    }
    let quiet = lists()? - before;
    for _ in 0..20 {
        spawn("opener", || Ok(File::open("/dev/nvidia0").map(drop)?))?.wait()?;
        spawn("caller", || call(&early, 0x2b, 0))?.wait()?;
        spawn("control", || Ok(File::open("/dev/nvidiactl").map(drop)?))?.wait()?;
        sleep(ms(100));
    }
    let (busy, report) = (lists()? - before - quiet, otop.stop()?);
    ensure!(
        quiet <= 2 && busy >= 18,
        "{quiet} calls for the list in 30 quiet ticks, and {busy} in 20 busy ones"
    );
    for (name, device) in
        [("opener", gpu::ADDRESSES[1]), ("caller", gpu::ADDRESSES[0]), ("control", "unknown")]
    {
        let pids: std::collections::BTreeSet<_> = report
            .rows(name)
            .filter(|row| row["device"] == device && row["busy_percent"].is_null())
            .map(|row| number(&row["pid"]))
            .collect();
        ensure!(pids.len() == 20, "{} of {name} on {device}", pids.len());
    }
    ensure!(report.rows("otop").count() == 0, "otop lists itself");
    Ok(())
}

pub fn xids_with_their_meaning() -> Result<()> {
    machine()?;
    let mut unprobed = otop("");
    unprobed.env_remove("LD_LIBRARY_PATH").args(["--no-ebpf", "--sysfs", "/tmp/only-nvml"]);
    for otop in [otop(""), unprobed] {
        let otop = Otop::start_with(otop, "200ms")?;
        call(&File::open("/dev/nvidiactl")?, 0xff, 79)?;
        let report = otop.stop()?;
        let xids: Vec<_> = report
            .ticks
            .iter()
            .flat_map(|tick| list(tick, "events"))
            .filter(|event| event["kind"] == "xid")
            .collect();
        ensure!(
            matches!(xids[..], [xid] if xid["code"] == 79 && xid["meaning"] == "the GPU has fallen off the bus"),
            "{xids:?}"
        );
    }
    Ok(())
}

pub fn cuda_calls_are_exact() -> Result<()> {
    machine()?;
    let work = "300 1000000 3000 500 0";
    let unprobed = json(shell(&format!("cuda-load dlopen {work}")))?;
    let mut otop = Otop::start_with(otop("--cuda"), "250ms")?;
    let hidden = "mkdir -p /tmp/own; mount -t tmpfs none /tmp/own; cp /vendor/libcuda.so.1 /tmp/own; export LD_LIBRARY_PATH=/tmp/own";
    let mut ledgers = Vec::new();
    for (name, way) in [
        ("linked", "-"),
        ("dlopen", "dlopen"),
        ("address", "address"),
        ("hip", "hip"),
        ("seccomp", "seccomp"),
        ("contained", "dlopen"),
    ] {
        guest::shell(&format!(
            "cp /bin/cuda-{} /tmp/{name}",
            if name == "linked" { name } else { "load" }
        ))?;
        let script = format!("/tmp/{name} {way} {work}");
        ledgers.push((
            name,
            json(shell(&if name == "contained" {
                format!("unshare -m sh -ec '{hidden}; {script}'")
            } else {
                script
            }))?,
        ));
    }
    otop.expect_empty()?;
    let (report, mut worst) = (otop.stop()?, 0.0f64);
    for (name, ledger) in &ledgers {
        let found = |figure: &str| report.sum(name, &format!("/api/{figure}"));
        ensure!(
            COUNTS.map(found) == COUNTS.map(|figure| number(&ledger[figure])),
            "{name}: {:?}, and not {ledger}",
            COUNTS.map(found)
        );
        worst =
            worst.max((found("sync_ns") as f64 / number(&ledger["sync_ns"]) as f64 - 1.0).abs());
        ensure!(worst <= 0.001, "{name}: {} in syncs, and not {ledger}", found("sync_ns"));
    }
    ensure!(report.rows("hip").any(|row| row["api"]["runtime"] == "hip"), "HIP is taken for CUDA");
    let more = |figure: &str| (number(&ledgers[1].1[figure]) - number(&unprobed[figure])) / 300;
    println!(
        "    worst error in sync time: {:.3} %; instructions added to a launch: {}, to a sync: {}",
        worst * 100.0,
        more("launch_ns"),
        more("sync_ns")
    );
    Ok(())
}

pub fn cuda_verdicts() -> Result<()> {
    machine()?;
    let loads = [
        ("gpu", "9999 1000 90000 1000 0", Some("gpu")),
        ("host", "9999 1000 2000 90000 0", Some("host")),
        ("copies", "9999 200000000 1000 1000 0", Some("copies")),
        ("idle", "1 0 0 0 999", Some("idle")),
        ("stuck", "1 0 999000000 0 0", Some("stuck")),
        // These come close, and get none.
        ("balanced", "9999 40000000 30000 55000 0", None),
        ("small", "1 0 0 0 999", None),
        ("fed", "9999 1000 2000 90000 0", None),
    ];
    guest::shell("echo 95 0 >/tmp/nvml/0/utilization")?;
    let recorder = otop::start_command(&mut otop("record --cuda --force -o /tmp/recording"))?;
    let mut live = Otop::start_with(otop("--cuda"), "1s")?;
    for (name, work, _) in loads {
        let load = shell(&format!("cp /bin/cuda-load /tmp/{name}; exec /tmp/{name} dlopen {work}"))
            .stdout(Stdio::null())
            .spawn()?;
        let (gpu, bytes) =
            (u8::from(name != "fed"), if name == "small" { 1 << 20 } else { 31u64 << 30 });
        guest::shell(&format!("echo {} {bytes} 4294967295 >>/tmp/nvml/{gpu}/compute", load.id()))?;
    }
    sleep(ms(8_000));
    let early = live.next_tick()?;
    ensure!(
        row(&early, "idle")?["api"]["verdict"].is_null()
            && row(&early, "stuck")?["api"]["verdict"] == "gpu",
        "too soon: {early}"
    );
    sleep(ms(25_000));
    let tick = live.next_tick()?;
    otop::answer(recorder).ok();
    let why = json(otop("why --from /tmp/recording --at 25s --duration 10s --format json"))?;
    for (name, _, verdict) in loads {
        let caller = list(&why, "callers")
            .iter()
            .find(|caller| caller["name"] == name)
            .with_context(|| format!("no {name} in {why}"))?;
        ensure!(
            [&row(&tick, name)?["api"], caller]
                .iter()
                .all(|api| api["verdict"].as_str() == verdict),
            "{}, and {caller}",
            row(&tick, name)?
        );
    }
    ensure!(
        why["verdict"].to_string().contains("of stuck (")
            && why["verdict"].to_string().contains("has been in one call for 2"),
        "{}",
        why["verdict"]
    );

    let mut stat = otop("stat --cuda --format json -o - -- sh -c");
    stat.arg("LD_LIBRARY_PATH=/vendor cuda-load dlopen 40 1000 90000 1000 0 >/dev/null");
    let api = json(stat)?["api"].take();
    ensure!(api["launches"] == 80 && api["verdict"] == "gpu", "{api}");
    Ok(())
}
