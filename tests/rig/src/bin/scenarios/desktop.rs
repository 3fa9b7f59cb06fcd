//! Debian's own compositors, Mesa and programs, on the test GPU as an RX 6900 XT.

use std::ops::Range;
use std::process::{Child as Process, Command, Stdio};

use otop_rig::ledger::{Entry, Flip};
use serde_json::Value;

use crate::scenes::{self, ALL_CLEAR, Compositor, bursts, faults};
use crate::support::blame::list;
use crate::support::recorder::{expect_jobs, json_lines};
use crate::support::report::{number, row, rows, window};
use crate::support::*;
use crate::terminal;

/// Each is the length of its jobs in microseconds, and then its command.
const GEARS: &str = "2000 es2gears_wayland.x86_64-linux-gnu";
const X11_GEARS: &str = "1500 glxgears.x86_64-linux-gnu";
const CUBE: &str = "3000 vkcube --wsi wayland";
const BENCHMARK: &str =
    "2500 glmark2-es2-wayland --swap-mode fifo --size 400x300 -b build --run-forever";
const SEMAPHORES: &str = "300 semaphores";
/// It draws as fast as the GPU lets it. sway puts it on the screen with variable refresh.
const GAME: &str = "13000 glmark2-es2-wayland --swap-mode immediate -b build --run-forever";

const SECOND_NS: u64 = 1_000_000_000;

/// The programs that draw once for each frame of the first screen.
pub fn usual_clients(compositor: Compositor) -> &'static [&'static str] {
    match compositor {
        Compositor::Weston => &[GEARS, CUBE, BENCHMARK],
        Compositor::Sway => &[X11_GEARS, CUBE],
        Compositor::Kwin => &[BENCHMARK, CUBE],
    }
}

/// Starts the programs, and returns when each has drawn some frames.
pub fn start_clients(clients: &[&str]) -> Result<Vec<Process>> {
    let mut processes = Vec::new();
    for client in clients {
        let log = std::fs::File::options().append(true).open("/tmp/desktop/log")?;
        let mut command = Command::new("desktop");
        command.arg("run").args(client.split(' ')).stdout(Stdio::null()).stderr(log);
        processes.push(command.spawn()?);
    }
    for _ in 0..60 {
        sleep(ms(500));
        let ledger = ledger::read()?;
        let draws = |process: &Process| {
            let own =
                ledger.iter().filter(|job| job.pid == u64::from(process.id()) && job.flags == 0);
            own.count() >= 30
        };
        if processes.iter().all(draws) {
            return Ok(processes);
        }
    }
    bail!("not all of {clients:?} draw:\n{}", std::fs::read_to_string("/tmp/desktop/log")?)
}

/// Returns when the desktop has come to rest.
pub fn stop_clients(processes: Vec<Process>) -> Result<()> {
    for mut process in processes {
        process.kill()?;
        process.wait()?;
    }
    come_to_rest()
}

pub fn come_to_rest() -> Result<()> {
    for _ in 0..30 {
        sleep(ms(700));
        if ledger::read()?.iter().all(|job| job.queued_ns + SECOND_NS / 2 < now_ns()) {
            return Ok(());
        }
    }
    bail!("the compositor never rests")
}

fn let_run(seconds: u64) -> Range<u64> {
    let start_ns = now_ns();
    sleep(ms(seconds * 1_000));
    start_ns..start_ns + seconds * SECOND_NS
}

fn flips_on(screen: u64, span: &Range<u64>) -> Result<Vec<Flip>> {
    let mut flips = ledger::flips()?;
    flips.retain(|flip| flip.screen == screen && span.contains(&flip.shown_ns));
    Ok(flips)
}

/// The rig itself is right: the first screen and every program on it keep to 60 Hz.
fn expect_sixty_fps(span: &Range<u64>, programs: &[Process], ledger: &[Entry]) -> Result<()> {
    let frames = (span.end - span.start) * 60 / SECOND_NS;
    let flips = flips_on(0, span)?;
    ensure!((flips.len() as u64).abs_diff(frames) <= 1, "{} flips of {frames}", flips.len());
    let is_in_order =
        |flip: &Flip| flip.committed_ns < flip.ready_ns && flip.ready_ns <= flip.shown_ns;
    ensure!(flips.iter().all(is_in_order), "{flips:?}");
    for program in programs {
        let own = ledger.iter().filter(|job| job.pid == u64::from(program.id()) && job.flags == 0);
        let jobs = own.filter(|job| span.contains(&job.queued_ns)).count() as u64;
        ensure!(jobs + 1 >= frames, "process {} drew {jobs} frames of {frames}", program.id());
    }
    Ok(())
}

/// Shared buffers count once over the rows. fdinfo does not say who shares with whom, so
/// this is an estimate, and it must be well below the plain sum's excess.
fn expect_memory_to_add_up(tick: &Value) -> Result<()> {
    let used = number(&tick["devices"][0]["memory_used_bytes"]);
    let (mut in_rows, mut in_fdinfo) = (0, 0);
    for row in rows(tick).filter(|row| row["pid"] != 0) {
        in_rows += number(&row["memory_bytes"]);
        in_fdinfo += number(&row["memory_regions"]["vram"]["resident_bytes"]);
    }
    println!(
        "    KiB of memory: {} used, {} in the rows, {} in fdinfo",
        used >> 10,
        in_rows >> 10,
        in_fdinfo >> 10
    );
    ensure!(in_fdinfo > used && in_rows.abs_diff(used) < (in_fdinfo - used) / 2, "{tick}");
    Ok(())
}

/// The test driver's fdinfo works as amdgpu's does, so the two differ by a job at the edges.
fn expect_doctor_to_agree(programs: &[Process]) -> Result<()> {
    let doctor = json_lines("doctor --compare 2s --format json")?.remove(0);
    ensure!(list(&doctor, "checks").iter().all(|check| check["status"] != "failed"), "{doctor}");
    for program in programs {
        let is_own = |row: &&Value| row["pid"] == program.id() && row["engine"] == "gfx";
        let compared = list(&doctor, "comparisons").iter().find(is_own).context("not compared")?;
        let (ebpf_ns, fdinfo_ns) = (number(&compared["ebpf_ns"]), number(&compared["fdinfo_ns"]));
        ensure!(ebpf_ns.abs_diff(fdinfo_ns) < fdinfo_ns / 25, "{compared}");
    }
    Ok(())
}

fn expect_live_view(compositor: &str) -> Result<()> {
    let under_sudo = "SUDO_UID=1000 SUDO_GID=1000 otop; echo ended $?; sleep 99";
    terminal::tmux(&["new-session", "-d", "-x", "120", "-y", "40", under_sudo])?;
    terminal::expect(&[], &["6900 XT", compositor, "vkcube", "from eBPF", "lost 0"])?;
    terminal::expect(&["q"], &["ended 0"])?;
    terminal::tmux(&["kill-server"]).map(drop)
}

fn healthy(compositor: Compositor) -> Result<()> {
    guest::shell(&format!("desktop start {} 2", compositor.name()))?;
    let drawers = usual_clients(compositor);
    come_to_rest()?;
    let recorder = Recorder::start("")?;
    let mut live = Otop::start("500ms")?;
    let programs = start_clients(&[drawers, &[SEMAPHORES]].concat())?;
    let drawers = &programs[..drawers.len()];
    let steady = let_run(2);
    expect_sixty_fps(&steady, drawers, &ledger::read()?)?;
    expect_memory_to_add_up(&json_lines("list --format json --interval 100ms")?[0])?;
    expect_doctor_to_agree(drawers)?;
    let verdict = scenes::why("--duration 1s")?.first_line;
    ensure!(verdict.starts_with(ALL_CLEAR), "no all-clear: {verdict}");
    expect_live_view(compositor.name())?;
    stop_clients(programs)?;
    live.next_tick()?;

    let (live, recorded, ledger) = (live.stop()?, recorder.stop()?, ledger::read()?);
    ensure!(otop::stderr().is_empty(), "otop said: {}", otop::stderr());
    live.expect_totals(&ledger, AMDGPU_ENGINES)?;
    recorded.expect_totals(&ledger, AMDGPU_ENGINES)?;
    let dependencies = expect_jobs(&recorded, &ledger)?;
    flips::expect_flips(&ledger)?;
    println!("    {} jobs with {dependencies} dependencies", ledger.len());
    let often = |has: fn(&Entry) -> bool| ledger.iter().filter(|job| has(job)).count() >= 20;
    ensure!(
        often(|job| job.needs_by_point > 0)
            && often(|job| job.needs_by_array > 1)
            && often(|job| job.flags & gpu::INTERNAL != 0 && !job.needs.is_empty())
            && often(|job| job.ring == gpu::GFX_HIGH as usize),
        "some kind of job did not occur"
    );
    Ok(())
}

pub fn weston() -> Result<()> {
    healthy(Compositor::Weston)?;
    scenes::play(Compositor::Weston, scenarios![bursts::bursts])
}

pub fn sway() -> Result<()> {
    healthy(Compositor::Sway)?;
    scenes::play(Compositor::Sway, scenarios![faults::hog])
}

pub fn kwin() -> Result<()> {
    healthy(Compositor::Kwin)?;
    scenes::play(Compositor::Kwin, scenarios![faults::slow_vulkan_window])
}

/// The compositor's jobs preempt those of a game that would fill the GPU alone.
pub fn game_beside_the_compositor() -> Result<()> {
    guest::shell("COMPOSITOR_JOB_US=1500 desktop start sway 2")?;
    come_to_rest()?;
    let recorder = Recorder::start("")?;
    let live = Otop::start("500ms")?;
    let programs = start_clients(&[GAME, CUBE])?;
    let steady = let_run(3);
    stop_clients(programs)?;
    let (live, recorded, ledger) = (live.stop()?, recorder.stop()?, ledger::read()?);

    let was_preempted = |job: &&Entry| job.ended_ns - job.started_ns > job.busy_ns + 1_000_000;
    ensure!(ledger.iter().filter(was_preempted).count() > 50, "the game was hardly preempted");
    for report in [&live, &recorded] {
        report.expect_totals(&ledger, AMDGPU_ENGINES)?;
        report.expect_processes_within(2.0, &ledger)?;
        let is_steady = |tick: &&Value| {
            steady.contains(&window(tick).start) && steady.contains(&window(tick).end)
        };
        let ticks: Vec<&Value> = report.ticks.iter().filter(is_steady).collect();
        ensure!(ticks.len() >= 2, "too few ticks");
        for tick in ticks {
            let busy_ns = number(&tick["devices"][0]["engines"]["gfx"]["busy_ns"]);
            let interval_ns = number(&tick["interval_ns"]);
            ensure!(busy_ns > interval_ns * 9 / 10 && busy_ns <= interval_ns, "{tick}");
            ensure!(row(tick, "glmark2-es2-way")?["source"] == "estimate", "{tick}");
        }
    }
    expect_jobs(&recorded, &ledger)?;
    flips::expect_flips(&ledger)?;

    // On a screen with variable refresh, the frames are off the grid of its top rate.
    let flips = flips_on(1, &steady)?;
    let top_period_ns = SECOND_NS / 90;
    let is_off_grid = |pair: &&[Flip]| {
        (100_000..top_period_ns - 100_000)
            .contains(&((pair[1].shown_ns - pair[0].shown_ns) % top_period_ns))
    };
    ensure!(flips.windows(2).filter(is_off_grid).count() > 30, "no variable refresh: {flips:?}");
    Ok(())
}
