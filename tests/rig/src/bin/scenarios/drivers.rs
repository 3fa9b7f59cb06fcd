//! The table of drivers, with the test driver under real drivers' names.

use crate::support::report::{number, row};
use crate::support::*;

pub fn amdgpu_kernel_jobs() -> Result<()> {
    modprobe_amdgpu("")?;
    let otop = Otop::start("500ms")?;
    let game = spawn("game", || {
        let gpu = Gpu::open(0)?;
        (0..100).try_for_each(|_| {
            let page_tables = gpu.submit(Job::new(ms(1)).ring(gpu::COPY).flags(gpu::INTERNAL))?;
            gpu.submit(Job::new(ms(2)).ring(gpu::COPY))?;
            gpu.run(Job::new(ms(6)).after(page_tables))
        })
    })?;
    wait_all([game, client("compute", 0, Load::new(Job::new(ms(4)).ring(gpu::COMPUTE), 200))?])?;
    otop.finish()?.expect(&ledger::read()?, AMDGPU_ENGINES)
}

/// Two clients that stay until a tick has read their final fdinfo.
fn two_clients(otop: Otop) -> Result<Report> {
    let work = |name, job, count| {
        spawn(name, || {
            let gpu = Gpu::open(0)?;
            Load::new(Job::new(job), count).depth(2).run(&gpu)?;
            sleep(ms(600));
            Ok(())
        })
    };
    wait_all([work("big", ms(20), 60)?, work("small", ms(3), 100)?])?;
    otop.finish()
}

fn expect_time_from_fdinfo(report: &Report, engine: &str, jobs_source: &str) -> Result<()> {
    let ledger = ledger::read()?;
    for name in ["big", "small"] {
        let jobs = || ledger.iter().filter(|job| job.name == name);
        let alive = report.rows(name).filter(|row| row["exited"] == false);
        let busy_ns = alive.map(|row| number(&row["engines"][engine]["busy_ns"])).sum();
        close(name, busy_ns, jobs().map(|job| job.busy_ns).sum())?;
        close(name, report.sum(name, "/jobs"), jobs().count() as u64)?;
        let first = report.rows(name).next().context("not listed")?;
        ensure!(first["source"] == "fdinfo" && first["jobs_source"] == jobs_source, "{first}");
    }
    Ok(())
}

/// Jobs overlap, so the scheduler gives counts and fdinfo gives time.
pub fn firmware_scheduling() -> Result<()> {
    modprobe("testgpu name=xe firmware=1 rings=rcs0 engines=rcs")?;
    let report = two_clients(Otop::start("250ms")?)?;
    let overlapped =
        ledger::read()?.iter().any(|job| job.ended_ns - job.started_ns > job.busy_ns * 3 / 2);
    ensure!(overlapped, "no jobs overlapped");
    for tick in &report.ticks {
        let alive = report::rows(tick).filter(|row| row["exited"] == false);
        let busy_ns: u64 = alive.map(|row| number(&row["engines"]["rcs"]["busy_ns"])).sum();
        ensure!(busy_ns <= number(&tick["interval_ns"]) * 1_002 / 1_000, "over 100 %: {tick}");
    }
    ensure!(report.rows("big").any(|row| row["latency_p50_ns"].is_u64()), "no latency");
    expect_time_from_fdinfo(&report, "rcs", "ebpf")
}

/// Submit calls stand in for jobs, as an estimate.
pub fn no_scheduler() -> Result<()> {
    modprobe("testgpu name=i915 scheduler=0 submit_nr=0x29 rings=render")?;
    let mut otop = Otop::start("250ms")?;
    client("brief", 0, Load::new(Job::new(ms(1)), 7))?.wait()?;
    let tick = otop.next_tick()?;
    let brief = row(&tick, "brief")?;
    ensure!(
        brief["jobs"] == 7 && brief["busy_percent"].is_null() && brief["exited"] == true,
        "{brief}"
    );
    expect_time_from_fdinfo(&two_clients(otop)?, "render", "estimate")
}

/// otop starts before DRM itself is loaded.
pub fn driver_loaded_late() -> Result<()> {
    ensure!(!std::path::Path::new("/sys/module/drm").exists(), "DRM is loaded already");
    let mut otop = Otop::start("200ms")?;
    let said = otop::stderr();
    ensure!(
        said.starts_with("otop: no GPU found") && said.lines().count() == 1,
        "otop said: {said}"
    );

    modprobe("testgpu")?;
    let idle = Gpu::open(1)?;
    idle.set_memory(1 << 20)?;
    ensure!(
        row(&otop.next_tick()?, "scenario")?["memory_bytes"] == 1 << 20,
        "an early client is missed"
    );
    drop(idle);
    client("late", 0, Load::new(Job::new(ms(4)), 100))?.wait()?;
    otop.stop()?.expect(&ledger::read()?, ENGINES)
}
