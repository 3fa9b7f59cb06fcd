//! Scenes in which nothing is wrong, although some of them leave vblanks without a flip.

use rustix::process::Signal;

use super::stage::{Painter, Refresh};
use super::take::{Answer, Setting, Take};
use super::verdict::{self, ALL_CLEAR};
use crate::desktop::{come_to_rest, start_clients, stop_clients, usual_clients};
use crate::support::*;

/// The rig itself is right: the first screen showed this many frames a second.
fn expect_flips_a_second(take: &Take, fps: u64) -> Result<()> {
    let expected = (take.span.end - take.span.start) * fps / 1_000_000_000;
    let flips = take.flips_on(0).len() as u64;
    ensure!(flips.abs_diff(expected) <= 1, "the scene had {flips} flips, and not {expected}");
    Ok(())
}

/// Debian's own programs, as they are.
pub fn usual(setting: Setting) -> Result<()> {
    let clients = start_clients(usual_clients(setting.compositor))?;
    let take = Take::steady(setting, &[]);
    stop_clients(clients)?;
    let take = take?;
    verdict::expect(&take, &Answer::Healthy)?;
    expect_flips_a_second(&take, 60)
}

/// Ten live watches and ten recordings of the usual programs.
pub fn ten_times(setting: Setting) -> Result<()> {
    let clients = start_clients(usual_clients(setting.compositor))?;
    let mut failures = 0;
    for _ in 0..10 {
        let live = verdict::why("--duration 2s")?;
        if !live.first_line.starts_with(ALL_CLEAR) {
            println!("    live: {}", live.first_line);
            failures += 1;
        }
        if let Err(error) = verdict::expect(&Take::steady(setting, &[])?, &Answer::Healthy) {
            println!("    recorded: {error:#}");
            failures += 1;
        }
    }
    stop_clients(clients)?;
    ensure!(failures == 0, "{failures} of 20 watches gave no all-clear");
    Ok(())
}

/// A real-time compositor that preempts otop in a call on a map would commit unseen. The interval
/// drifts against the vblanks, so that every moment of a frame meets a tick.
pub fn fast_ticks(setting: Setting) -> Result<()> {
    let clients = start_clients(usual_clients(setting.compositor))?;
    let otop = Otop::start("10300us")?;
    sleep(ms(10_000));
    let report = otop.stop();
    stop_clients(clients)?;
    let lost = report?.lost_events();
    ensure!(lost == 0, "{lost} events were lost");
    Ok(())
}

/// No program has anything to draw.
pub fn rest(setting: Setting) -> Result<()> {
    come_to_rest()?;
    let take = Take::steady(setting, &[])?;
    verdict::expect(&take, &Answer::Healthy)?;
    expect_flips_a_second(&take, 0)
}

/// A program that sleeps between its frames.
fn capped(setting: Setting, painter: Painter, fps: u64) -> Result<()> {
    painter.cap(fps)?;
    let take = Take::steady(setting, &[painter])?;
    verdict::expect(&take, &Answer::Healthy)?;
    expect_flips_a_second(&take, fps)
}

/// On a screen of 60 Hz its frames stay for two and three vblanks in turn.
pub fn film(setting: Setting) -> Result<()> {
    capped(setting, Painter::windowed("player", ms(3))?, 24)
}

pub fn capped_game(setting: Setting) -> Result<()> {
    capped(setting, Painter::fullscreen("game", ms(9))?, 30)
}

/// A process without a window fills the GPU, but its jobs are short enough to cost no frame.
pub fn harmless_hog(setting: Setting) -> Result<()> {
    let browser = Painter::windowed("browser", ms(2))?;
    let hog = client("miner", 0, Load::new(Job::new(ms(4)), u64::MAX).depth(2))?;
    let take = Take::steady(setting, &[browser]);
    hog.kill()?;
    let take = take?;
    verdict::expect(&take, &Answer::Healthy)?;
    expect_flips_a_second(&take, 60)
}

/// The game cannot reach the screen's top rate of 90 Hz, and the screen waits for it.
pub fn variable_refresh(setting: Setting) -> Result<()> {
    let game = Painter::fullscreen("game", ms(13))?;
    game.move_to_second_screen(Refresh::Variable)?;
    let take = Take::steady(setting, &[game])?;
    verdict::expect(&take, &Answer::Healthy)?;
    let flips = take.flips_on(1).len();
    ensure!(flips > 120 && take.empty_vblanks(1) == 0, "the refresh was not variable");
    Ok(())
}

pub fn stopped_compositor(setting: Setting) -> Result<()> {
    let painters = setting.compositor.fill_screens()?;
    let mut stop = 0..0;
    let take = Take::record(setting, &painters, || {
        sleep(ms(1_000));
        setting.compositor.signal(Signal::STOP)?;
        stop.start = now_ns();
        sleep(ms(300));
        setting.compositor.signal(Signal::CONT)?;
        stop.end = now_ns();
        sleep(ms(1_000));
        Ok(())
    })?;
    verdict::expect(&take, &Answer::Paused(stop))?;
    ensure!(take.empty_vblanks(0) >= 16, "the screen did not stand still");
    Ok(())
}
