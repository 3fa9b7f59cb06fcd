//! Processes that come, go, fork and change.

use std::os::unix::process::CommandExt;

use crate::support::report::{row, rows};
use crate::support::*;

const MIB: u64 = 1 << 20;

pub fn short_lived_processes() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("8s")?;
    for index in 0..200 {
        let load = Load::new(Job::new(ms(2 + index % 7)), 3).pause(ms(8 - index % 7));
        client(&format!("brief-{index}"), 0, load)?.wait()?;
    }
    let report = otop.finish()?;
    let listed: Vec<_> = rows(&report.ticks[1]).collect();
    ensure!(listed.len() == 200, "{} are listed in their one tick", listed.len());
    ensure!(listed.iter().all(|row| row["exited"] == true && row["user"] == "root"), "not exited");
    ensure!(report.ticks.iter().flat_map(rows).count() == 200, "some are listed twice");
    report.expect(&ledger::read()?, ENGINES)
}

/// Their work goes to the process, under its main thread's name.
pub fn threads() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("200ms")?;
    spawn("game", || {
        let gpu = &Gpu::open(0)?;
        std::thread::scope(|scope| {
            for index in 1..=4 {
                let work = move || Load::new(Job::new(ms(2)), 40 * index).run(gpu);
                std::thread::Builder::new()
                    .name(format!("helper-{index}"))
                    .spawn_scoped(scope, work)?;
            }
            Ok(())
        })
    })?
    .wait()?;
    let report = otop.finish()?;
    ensure!(report.sum("game", "/jobs") == 400, "jobs are missing");
    let exits = report.rows("game").filter(|row| row["exited"] == true).count();
    ensure!(exits == 1, "a thread's end was taken for the process's: {exits} exits");
    report.expect(&ledger::read()?, ENGINES)
}

/// Each is charged its own jobs, and the memory counts once.
pub fn inherited_descriptor() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("200ms")?;
    spawn("parent", || {
        let gpu = Gpu::open(0)?;
        gpu.set_memory(200 * MIB)?;
        let sleeper = idler("sleeper", ms(1_000))?;
        let child = spawn("child", || Load::new(Job::new(ms(3)), 150).run(&gpu))?;
        Load::new(Job::new(ms(5)), 50).run(&gpu)?;
        wait_all([child, sleeper])
    })?
    .wait()?;
    let report = otop.finish()?;
    ensure!(report.rows("sleeper").next().is_none(), "a process that only inherited is listed");
    for tick in &report.ticks[1..5] {
        let memory: u64 = rows(tick).filter_map(|row| row["memory_bytes"].as_u64()).sum();
        ensure!(memory == 200 * MIB, "{memory} bytes in {tick}");
    }
    report.expect(&ledger::read()?, ENGINES)
}

pub fn reused_pid() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("2s")?;
    let first = client("first", 0, Load::new(Job::new(ms(10)), 5))?;
    let pid = first.pid();
    first.wait()?;
    std::fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string())?;
    let second = client("second", 0, Load::new(Job::new(ms(7)), 400))?;
    ensure!(second.pid() == pid, "the pid was not reused");
    second.wait()?;
    let report = otop.finish()?;
    let tick = &report.ticks[1];
    ensure!(
        row(tick, "first")?["exited"] == true && row(tick, "second")?["exited"] == false,
        "{tick}"
    );
    report.expect(&ledger::read()?, ENGINES)
}

/// The jobs on the ring run on and are its own. Those still queued vanish
/// without an event.
pub fn killed_with_jobs_in_flight() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("300ms")?;
    let victim = client("victim", 0, Load::new(Job::new(ms(400)), 30).depth(30))?;
    let survivor = client("survivor", 0, Load::new(Job::new(ms(5)), 100))?;
    sleep(ms(500));
    victim.kill()?;
    survivor.wait()?;
    let (report, ledger) = (otop.finish()?, ledger::read()?);
    ensure!(ledger.iter().any(|job| job.outcome == "dropped"), "no job was dropped");
    report.expect(&ledger, ENGINES)
}

pub fn renamed_process() -> Result<()> {
    modprobe("testgpu")?;
    let mut otop = Otop::start("200ms")?;
    let process = spawn("before", || {
        let gpu = Gpu::open(0)?;
        Load::new(Job::new(ms(5)), 100).run(&gpu)?;
        otop_rig::process::set_name("renamed")?;
        Load::new(Job::new(ms(5)), 100).run(&gpu)?;
        Err(std::process::Command::new("gpu-load").args(["--count", "100"]).exec().into())
    })?;
    otop.next_tick()?;
    process.wait()?;
    let report = otop.finish()?;
    let mut names: Vec<_> = report.ticks.iter().flat_map(rows).map(|row| &row["name"]).collect();
    names.dedup();
    ensure!(names == ["before", "renamed", "gpu-load"], "{names:?}");
    Ok(())
}

/// The new file tends to get the old one's number and address.
pub fn reopened_device() -> Result<()> {
    modprobe("testgpu")?;
    let mut otop = Otop::start("100ms")?;
    for mib in [10, 20, 30] {
        let gpu = Gpu::open(0)?;
        gpu.set_memory(mib * MIB)?;
        let tick = otop.next_tick()?;
        ensure!(row(&tick, "scenario")?["memory_bytes"] == mib * MIB, "not {mib} MiB: {tick}");
        drop(gpu);
        if mib == 20 {
            ensure!(rows(&otop.next_tick()?).next().is_none(), "listed without a client");
        }
    }
    Ok(())
}
