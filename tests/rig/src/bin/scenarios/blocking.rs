//! Files whose drivers do not answer.

use std::process::Command;

use crate::support::recorder::{self, FILE};
use crate::support::report::{number, row, window};
use crate::support::*;

/// A tick that meets newly blocked files waits a moment for each, and delays the next.
const LONGEST_DELAY_NS: u64 = 150_000_000;

fn expect_steady_ticks(report: &Report, interval_ms: u64) -> Result<()> {
    for tick in &report.ticks {
        let interval_ns = number(&tick["interval_ns"]);
        ensure!(interval_ns < interval_ms * 1_000_000 + LONGEST_DELAY_NS, "a late tick: {tick}");
    }
    Ok(())
}

/// The game's next submission waits for its hung job and holds the lock that its fdinfo
/// needs. The card's count of its memory does not answer either.
pub fn hang_with_blocked_fdinfo() -> Result<()> {
    modprobe_amdgpu("timeout_ms=10000")?;
    let recorder = Recorder::start("")?;
    let mut live = Otop::start("250ms")?;
    let game = spawn("game", || {
        let gpu = Gpu::open(0)?;
        gpu.set_memory(64 << 20)?;
        sleep(ms(600));
        let hung = gpu.submit(Job::new(ms(1)).flags(gpu::HANG))?;
        gpu.run(Job::new(ms(1)).after(hung).flags(gpu::BLOCKING))?;
        sleep(ms(1_000));
        Ok(())
    })?;
    sleep(ms(1_000));
    guest::set_parameter("testgpu", "memory_blocks", "1")?;
    let player = spawn("player", || {
        let gpu = Gpu::open(0)?;
        gpu.set_memory(8 << 20)?;
        Load::new(Job::new(ms(5)).ring(gpu::DECODE), 1_000).pause(ms(5)).run(&gpu)
    })?;

    // An otop that starts now answers too, and still sees the others.
    let late = recorder::json_lines("list --format json --interval 500ms")?.remove(0);
    ensure!(row(&late, "player")?["memory_bytes"] == 8 << 20, "{late}");
    let hung = row(&late, "game")?;
    ensure!(hung["memory_bytes"].is_null() && hung["busy_percent"].is_null(), "{hung}");

    let cat = Command::new("timeout")
        .args(["2", "grep", "-r", "drm"])
        .arg(format!("/proc/{}/fdinfo", game.pid()))
        .output()?;
    ensure!(!cat.status.success(), "the game's fdinfo does not block");
    // Its last known memory is shown for five seconds.
    sleep(ms(3_000));
    let tick = live.next_tick()?;
    let hung = row(&tick, "game")?;
    ensure!(hung["busy_percent"] == 100.0 && hung["memory_bytes"].is_null(), "{hung}");
    ensure!(row(&tick, "player")?["memory_bytes"] == 8 << 20, "{tick}");
    ensure!(tick["devices"][0]["memory_used_bytes"].is_null(), "{tick}");
    ensure!(tick["notes"].to_string().contains(&format!("fdinfo of pid {}", game.pid())), "{tick}");
    let size = || std::fs::metadata(FILE).map(|file| file.len());
    let size_before = size()?;
    sleep(ms(1_100));
    ensure!(
        size()? > size_before && ledger::read()?[0].outcome == "pending",
        "nothing is recorded"
    );

    guest::set_parameter("testgpu", "memory_blocks", "0")?;
    wait_all([game, player])?;
    let (live, recorded, ledger) = (live.stop()?, recorder.stop()?, ledger::read()?);
    let after_reset =
        live.ticks.iter().find(|tick| window(tick).start > ledger[0].ended_ns + 300_000_000);
    let after_reset = after_reset.context("no tick after the reset")?;
    ensure!(row(after_reset, "game")?["memory_bytes"] == 64 << 20, "{after_reset}");
    expect_steady_ticks(&live, 250)?;
    live.expect(&ledger, AMDGPU_ENGINES)?;
    recorded.expect_totals(&ledger, AMDGPU_ENGINES)?;
    ensure!(recorded.ticks.iter().all(|tick| tick["missing_ns"] == 0), "the recording has a gap");
    let answer = recorder::json_lines(&format!("why --from {FILE} --format json"))?.remove(0);
    let hang = &answer["hangs"][0];
    ensure!(hang["owner"]["name"] == "game" && hang["state"] == "timed_out", "{answer}");
    Ok(())
}

pub fn blocked_nvidia_power_file() -> Result<()> {
    modprobe("nvidia")?;
    modprobe("testgpu name=nvidia autosuspend_ms=60000")?;
    let mut otop = Otop::start("250ms")?;
    guest::set_parameter("nvidia", "power_blocks", "1")?;
    sleep(ms(3_000));
    let sleeping = guest::sum_over(otop.pid(), "task", |thread| {
        let place = std::fs::read_to_string(thread.join("wchan")).ok()?;
        Some(u64::from(place.contains("msleep") || place.contains("power_show")))
    })?;
    ensure!(sleeping == 1, "{sleeping} threads wait for the file");
    guest::set_parameter("nvidia", "power_blocks", "0")?;
    otop.next_tick()?;
    expect_steady_ticks(&otop.stop()?, 250)
}

/// Each read of amdgpu's fdinfo takes a lock that the game needs.
pub fn amdgpu_fdinfo_is_spared() -> Result<()> {
    let reads_in_ten_seconds = |arguments: &[&str]| {
        let mut command = Command::new("otop");
        command.args(arguments);
        let mut otop = Otop::start_with(command, "500ms")?;
        sleep(ms(5_500));
        guest::set_parameter("testgpu", "fdinfo_reads", "0")?;
        sleep(ms(10_200));
        let reads = std::fs::read_to_string("/sys/module/testgpu/parameters/fdinfo_reads")?;
        otop.next_tick()?;
        for game in otop.stop()?.rows("game") {
            let percent = game["busy_percent"].as_f64().context("no load")?;
            ensure!(game["memory_bytes"] == 64 << 20 && (percent - 40.0).abs() < 4.0, "{game}");
        }
        Ok(reads.trim().parse::<u64>()?)
    };
    modprobe_amdgpu("")?;
    spawn("game", || {
        let gpu = Gpu::open(0)?;
        gpu.set_memory(64 << 20)?;
        Load::new(Job::new(ms(10)), u64::MAX).pause(ms(15)).run(&gpu)
    })?;
    let (with_ebpf, without) = (reads_in_ten_seconds(&[])?, reads_in_ten_seconds(&["--no-ebpf"])?);
    ensure!((1..=2).contains(&with_ebpf) && without >= 20, "{with_ebpf} reads, against {without}");
    Ok(())
}
