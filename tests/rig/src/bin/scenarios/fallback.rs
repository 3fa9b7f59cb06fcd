//! What is left when something is missing.

use crate::support::report::{number, row};
use crate::support::*;

pub fn expect_forty_percent_from_fdinfo(otop: &mut Otop, name: &str) -> Result<()> {
    otop.next_tick()?;
    let tick = otop.next_tick()?;
    let gfx = &row(&tick, name)?["engines"]["gfx"];
    ensure!(gfx["source"] == "fdinfo" && gfx["jobs"].is_null(), "{gfx}");
    expect_forty_percent(&tick, name)
}

/// Checks a process that runs [`forty_percent`]. Its true load differs from 40 % by more than otop
/// may err, because its pauses are not exact. So the truth comes from the ledger.
pub fn expect_forty_percent(tick: &serde_json::Value, name: &str) -> Result<()> {
    let ledger = ledger::read()?;
    let jobs = ledger.iter().filter(|job| job.name == name);
    let true_ns: u64 = jobs.map(|job| job.busy_within(&report::window(tick))).sum();
    ensure!(true_ns > number(&tick["interval_ns"]) / 3, "{name} had only {true_ns} ns");
    close("busy_ns", number(&row(tick, name)?["engines"]["gfx"]["busy_ns"]), true_ns)
}

pub fn forty_percent() -> Load {
    Load::new(Job::new(ms(4)), 1_000).pause(us(5_930))
}

pub fn expect_one_line(with: &str) -> Result<()> {
    let said = otop::stderr();
    ensure!(said.contains(with) && said.lines().count() == 1, "otop said: {said}");
    Ok(())
}

pub fn without_scheduler_btf() -> Result<()> {
    modprobe("testgpu")?;
    guest::shell(
        "mkdir -p /tmp/btf; cp /sys/kernel/btf/vmlinux /sys/kernel/btf/drm /tmp/btf
         mount --bind /tmp/btf /sys/kernel/btf",
    )?;
    let mut otop = Otop::start("1s")?;
    let _steady = client("steady", 0, forty_percent())?;
    expect_forty_percent_from_fdinfo(&mut otop, "steady")?;
    expect_one_line("engine time comes from fdinfo")
}

/// More jobs in flight than otop has room for: the loss is shown, and passes.
pub fn full_map() -> Result<()> {
    modprobe("testgpu")?;
    let mut otop = Otop::start("2s")?;
    spawn("flood", || {
        let gpu = Gpu::open(0)?;
        let gate = gpu.submit(Job::new(ms(1_500)).ring(1))?;
        Load::new(Job::new(us(100)).after(gate), 17_000).depth(17_000).run(&gpu)
    })?
    .wait()?;
    otop.expect_empty()?;
    let report = otop.stop()?;
    let lost = report.lost_events();
    ensure!((17_001 - 16_384 - 64..2_000).contains(&lost), "{lost} events were reported lost");
    ensure!(report.sum("flood", "/jobs") == 17_001, "the count of jobs suffered");
    Ok(())
}
