//! Scenes on the real desktop, for each of which `otop why` has one right answer.
//!
//! A compositor is slow to start in the VM, so a scenario plays several scenes under one. Each
//! scene starts and ends its own programs.

pub mod bursts;
pub mod faults;
pub mod healthy;
mod stage;
mod take;
mod verdict;
mod watched;

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
pub use stage::Compositor;
pub use take::Setting;
pub use verdict::{ALL_CLEAR, why};

use crate::desktop::come_to_rest;
use crate::support::*;

pub type Scene = (&'static str, fn(Setting) -> Result<()>);

/// The scenes that can play under any compositor.
const ALL: &[Scene] = scenarios![
    healthy::usual,
    faults::hog,
    bursts::bursts_and_their_fix,
    faults::slow_window,
    faults::slow_vulkan_window,
    faults::slow_fullscreen,
    faults::computing_game,
    faults::starved_compositor,
    faults::hang,
    healthy::rest,
    healthy::film,
    healthy::capped_game,
    healthy::harmless_hog,
    healthy::stopped_compositor,
    bursts::late_mark,
    bursts::saved_on_drop,
];

/// Plays the scenes under a compositor that runs already. A scene that fails does not stop the
/// others. `SCENES` in the environment, from `cargo xtask vm --scenes`, chooses among them. A scene
/// plays as often as it is named there.
pub fn play(compositor: Compositor, scenes: &[Scene]) -> Result<()> {
    let chosen = std::env::var("SCENES").unwrap_or_default();
    let mut failed = Vec::new();
    for &(scene, run) in scenes {
        let times_named = chosen.split(' ').filter(|&word| word == scene).count();
        let times = if chosen.is_empty() { 1 } else { times_named };
        for _ in 0..times {
            if let Err(error) = run(Setting { compositor, scene }) {
                println!("    {scene} under {} failed: {error:#}", compositor.name());
                failed.push(scene);
            }
        }
    }
    ensure!(failed.is_empty(), "these scenes failed: {}", failed.join(", "));
    Ok(())
}

fn start_and_play(compositor: Compositor, scenes: &[Scene]) -> Result<()> {
    guest::shell(&format!("desktop start {} 2", compositor.name()))?;
    come_to_rest()?;
    play(compositor, scenes)
}

pub fn weston_scenes() -> Result<()> {
    start_and_play(Compositor::Weston, ALL)
}

pub fn sway_scenes() -> Result<()> {
    let only_under_sway: &[Scene] = scenarios![
        healthy::variable_refresh,
        healthy::fast_ticks,
        watched::stutter_in_the_live_view
    ];
    start_and_play(Compositor::Sway, &[ALL, only_under_sway].concat())
}

pub fn kwin_scenes() -> Result<()> {
    start_and_play(Compositor::Kwin, ALL)
}

/// Without this capability sway gets no high priority, and shares its clients' ring.
pub fn sway_without_priority() -> Result<()> {
    remove_capability_from_bounding_set(CapabilitySet::SYS_NICE)?;
    start_and_play(Compositor::Sway, scenarios![faults::hog_on_the_other_ring, bursts::bursts])
}

pub fn weston_ten_times() -> Result<()> {
    start_and_play(Compositor::Weston, scenarios![healthy::ten_times])
}

pub fn sway_ten_times() -> Result<()> {
    start_and_play(Compositor::Sway, scenarios![healthy::ten_times])
}

pub fn kwin_ten_times() -> Result<()> {
    start_and_play(Compositor::Kwin, scenarios![healthy::ten_times])
}
