//! Engines that have several rings.

use serde_json::Value;

use crate::support::recorder::{self, expect_jobs};
use crate::support::report::{number, row, window};
use crate::support::*;

/// The same work, as `otop list` and a recording have it.
fn watch(work: impl FnOnce() -> Result<Vec<Child>>) -> Result<[Report; 2]> {
    let recorder = Recorder::start("")?;
    let live = Otop::start("500ms")?;
    wait_all(work()?)?;
    Ok([live.stop()?, recorder.stop()?])
}

/// A tick in which all the clients were at work from start to end.
fn middle(report: &Report) -> Result<&Value> {
    let first_ns = ledger::read()?.first().context("no jobs")?.queued_ns;
    report.ticks.iter().find(|tick| window(tick).start > first_ns + 50_000_000).context("no tick")
}

fn expect_percent(figures: &Value, expected: f64, source: &str) -> Result<()> {
    let percent = figures["busy_percent"].as_f64().context("no load")?;
    ensure!(
        (percent - expected).abs() < 1.0 && figures["source"] == source,
        "not {expected} % from {source}: {figures}"
    );
    Ok(())
}

/// A compositor on the high-priority ring takes a fifth of the time from a game that
/// would fill the GPU. The game's jobs span ticks.
pub fn preempting_ring() -> Result<()> {
    let msm = "testgpu cards=1 name=msm rings=ring1,ring0 engines=gpu,gpu units=0,0 priorities=0,1";
    for (engine, engines) in [("gfx", AMDGPU_ENGINES), ("gpu", &["gpu", "gpu"][..])] {
        if engine == "gfx" {
            modprobe_amdgpu("")?;
        } else {
            modprobe(msm)?;
        }
        let frames = Load::new(Job::new(ms(2)).ring(gpu::GFX_HIGH), 260).pause(us(7_950));
        let reports = watch(|| {
            let game = client("game", 0, Load::new(Job::new(ms(700)), 3).depth(2))?;
            Ok(vec![game, client("compositor", 0, frames)?])
        })?;
        for report in &reports {
            report.expect_totals(&ledger::read()?, engines)?;
            let tick = middle(report)?;
            expect_percent(&tick["devices"][0]["engines"][engine], 100.0, "ebpf")?;
            expect_percent(row(tick, "game")?, 80.0, "estimate")?;
            expect_percent(row(tick, "compositor")?, 20.0, "estimate")?;
        }
        guest::reset()?;
    }
    Ok(())
}

/// Compute rings and one encoder's rings share their hardware. Copy engines and decoders are
/// separate units, of which one is idle here after its first job.
pub fn equal_rings_and_separate_units() -> Result<()> {
    modprobe_amdgpu("")?;
    let half_busy = |name, first_ring| {
        spawn(name, move || {
            let gpu = Gpu::open(0)?;
            (0..130).try_for_each(|_| {
                let first = gpu.submit(Job::new(ms(5)).ring(first_ring))?;
                gpu.run(Job::new(ms(5)).ring(first_ring + 1))?;
                gpu.wait(first)?;
                sleep(us(9_950));
                Ok(())
            })
        })
    };
    let always_busy =
        |name, ring, count| client(name, 0, Load::new(Job::new(ms(10)).ring(ring), count).depth(2));
    let reports = watch(|| {
        Ok(vec![
            half_busy("compute", gpu::COMPUTE)?,
            always_busy("encoder-a", gpu::ENCODE, 130)?,
            always_busy("encoder-b", gpu::ENCODE + 1, 130)?,
            always_busy("copier-a", gpu::COPY, 260)?,
            always_busy("copier-b", gpu::COPY + 1, 260)?,
            always_busy("decoder-a", gpu::DECODE, 260)?,
            always_busy("decoder-b", gpu::DECODE + 1, 1)?,
        ])
    })?;
    let ledger = ledger::read()?;
    for report in &reports {
        let tick = middle(report)?;
        let engines = &tick["devices"][0]["engines"];
        expect_percent(&engines["compute"], 50.0, "ebpf")?;
        expect_percent(&engines["enc"], 100.0, "ebpf")?;
        expect_percent(row(tick, "encoder-a")?, 50.0, "estimate")?;
        expect_percent(&engines["dma"], 100.0, "ebpf")?;
        expect_percent(row(tick, "copier-a")?, 50.0, "ebpf")?;
        ensure!(number(&engines["dma"]["capacity"]) == 2, "{engines}");
        expect_percent(&engines["dec"], 50.0, "ebpf")?;
        report.expect_totals(&ledger, AMDGPU_ENGINES)?;
    }
    Ok(())
}

/// The scheduler lets a job follow another on its ring at once, but only if it can see
/// that job's fence. Inside a timeline point it cannot.
pub fn wrapped_dependency_on_the_same_ring() -> Result<()> {
    modprobe("testgpu")?;
    let recorder = Recorder::start("")?;
    let (first, second) = (Gpu::open(0)?, Gpu::open(0)?);
    for flags in [0, gpu::WRAPPED] {
        second.run(Job::new(ms(1)).after(first.submit(Job::new(ms(20)))?).flags(flags))?;
    }
    ensure!(expect_jobs(&recorder.stop()?, &ledger::read()?)? == 2, "dependencies are missing");
    let jobs = recorder::jobs()?;
    let [bare, after_bare, wrapped, after_wrapped] = &jobs[..] else { bail!("{jobs:?}") };
    let ready_ns = |job: &Value| number(&job["ready_ns"]);
    ensure!(ready_ns(after_bare) < number(&bare["started_ns"]) + 1_000_000, "{after_bare}");
    ensure!(ready_ns(after_wrapped) == number(&wrapped["done_ns"]), "{after_wrapped}");
    Ok(())
}
