//! Scenes in which frames are dropped. Every program in them wants to draw for every vblank.

use std::time::Duration;

use super::stage::{Compositor, Painter};
use super::take::{Answer, Setting, Take};
use super::verdict;
use crate::desktop::{start_clients, stop_clients};
use crate::support::*;

/// A process without a window runs `load` from before the recording until after it.
fn beside_a_hog(setting: Setting, load: Load) -> Result<Take> {
    let painters = setting.compositor.fill_screens()?;
    let hog = client("miner", 0, load)?;
    let answer = Answer::blames("contention", "miner", &[hog.pid()]);
    let take = Take::steady(setting, &painters);
    hog.kill()?;
    let take = take?;
    verdict::expect(&take, &answer)?;
    Ok(take)
}

pub fn hog(setting: Setting) -> Result<()> {
    beside_a_hog(setting, Load::new(Job::new(ms(22)), u64::MAX).depth(2)).map(drop)
}

/// The hog is alone on the gfx ring of high priority, and its jobs preempt all others.
pub fn hog_on_the_other_ring(setting: Setting) -> Result<()> {
    let job = Job::new(ms(30)).ring(gpu::GFX_HIGH);
    let take = beside_a_hog(setting, Load::new(job, u64::MAX).pause(ms(25)))?;
    let mut jobs = ledger::read()?;
    jobs.retain(|job| job.ring == gpu::GFX_HIGH as usize && take.span.contains(&job.queued_ns));
    ensure!(jobs.iter().all(|job| job.name == "miner"), "the hog did not have its ring alone");
    Ok(())
}

fn slow_on_the_gpu(setting: Setting, game: Painter, job: Duration) -> Result<Take> {
    game.set_job(job)?;
    let answer = Answer::blames("gpu_bound", game.name, &[game.pid()]);
    let take = Take::steady(setting, &[game])?;
    verdict::expect(&take, &answer)?;
    Ok(take)
}

pub fn slow_window(setting: Setting) -> Result<()> {
    slow_on_the_gpu(setting, Painter::windowed("game", ms(2))?, ms(21)).map(drop)
}

/// Vulkan hands its frames over with timeline points, where the kernel and the compositor have them.
pub fn slow_vulkan_window(setting: Setting) -> Result<()> {
    let clients = start_clients(&["21000 vkcube --wsi wayland"])?;
    let answer = Answer::blames("gpu_bound", "vkcube", &[clients[0].id().into()]);
    let take = Take::steady(setting, &[]);
    stop_clients(clients)?;
    verdict::expect(&take?, &answer)?;
    verdict::expect_only_cause("gpu_bound")?;
    // Of the three, only KWin waits for a client's job before it uses the buffer. On Linux 6.1 the
    // client does that itself.
    if setting.compositor == Compositor::Kwin && !guest::release()?.starts_with("6.1.") {
        flips::expect_waits_for_clients(setting.compositor.pid()?, &ledger::read()?)?;
    }
    Ok(())
}

/// A compositor may draw a new fullscreen window itself for a while, before it steps aside.
fn wait_for_direct_scanout(compositor: Compositor) -> Result<()> {
    let pid = compositor.pid()?;
    for _ in 0..20 {
        let since_ns = now_ns();
        sleep(ms(300));
        if !ledger::read()?.iter().any(|job| job.pid == pid && job.queued_ns >= since_ns) {
            return Ok(());
        }
    }
    bail!("the compositor never stops drawing")
}

pub fn slow_fullscreen(setting: Setting) -> Result<()> {
    let game = Painter::fullscreen("game", ms(2))?;
    wait_for_direct_scanout(setting.compositor)?;
    let take = slow_on_the_gpu(setting, game, ms(28))?;
    ensure!(take.compositors_jobs()? == 0, "the game's buffers were not scanned out directly");
    Ok(())
}

pub fn computing_game(setting: Setting) -> Result<()> {
    let game = Painter::windowed("game", ms(2))?;
    let answer = Answer::blames("cpu_bound", game.name, &[game.pid()]);
    game.compute(ms(24))?;
    verdict::expect(&Take::steady(setting, &[game])?, &answer)
}

/// Keeps the CPU busy. The emulator is slow to read a clock, so it does that rarely.
fn spin(length: Duration) -> Result<()> {
    let end_ns = now_ns() + length.as_nanos() as u64;
    while now_ns() < end_ns {
        for step in 0..100_000 {
            std::hint::black_box(step);
        }
    }
    Ok(())
}

/// The compositor has the lowest priority, and a process that does not use the GPU takes the CPU.
pub fn starved_compositor(setting: Setting) -> Result<()> {
    let painters = setting.compositor.fill_screens()?;
    let take = Take::record(setting, &painters, || {
        setting.compositor.set_nice(19)?;
        sleep(ms(600));
        let result = spawn("compiler", || spin(ms(800))).and_then(Child::wait);
        setting.compositor.set_nice(0)?;
        sleep(ms(600));
        result
    })?;
    verdict::expect(&take, &Answer::Fault { cause: "cpu_starved", culprit: None })
}

/// A job never ends, and the driver resets the ring.
pub fn hang(setting: Setting) -> Result<()> {
    let painters = setting.compositor.fill_screens()?;
    let mut pids = Vec::new();
    let take = Take::record(setting, &painters, || {
        sleep(ms(700));
        let solver = client("solver", 0, Load::new(Job::new(ms(1)).flags(gpu::HANG), 1))?;
        pids.push(solver.pid());
        solver.wait()?;
        sleep(ms(700));
        Ok(())
    })?;
    verdict::expect(&take, &Answer::blames("hang", "solver", &pids))
}
