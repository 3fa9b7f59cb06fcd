//! A person sees a stutter in the live view, has it explained, saves it and ends its culprit.

use super::take::{Culprit, Setting};
use super::verdict::{self, why_json};
use crate::support::*;
use crate::terminal::{expect, tmux};

const CULPRIT: &str = "thumbnailer";
const FOLDER: &str = "/tmp/watched";

pub fn stutter_in_the_live_view(setting: Setting) -> Result<()> {
    let _painters = setting.compositor.fill_screens()?;
    guest::shell(&format!("rm -rf {FOLDER}; mkdir -m 777 {FOLDER}"))?;
    let under_sudo = "SUDO_UID=1000 SUDO_GID=1000 otop; echo ended $?; sleep 99";
    tmux(&["new-session", "-d", "-x", "120", "-y", "40", "-c", FOLDER, under_sudo])?;
    let result = watch(setting);
    tmux(&["kill-server"])?;
    result
}

fn watch(setting: Setting) -> Result<()> {
    expect(&[], &["DP-1 60 Hz   60 fps", " 0 dropped", "FPS"])?;
    // It stays after its burst, so that there is a process to signal.
    let process = spawn(CULPRIT, || {
        let gpu = Gpu::open(0)?;
        Load::new(Job::new(ms(45)), 2).depth(2).run(&gpu)?;
        sleep(ms(60_000));
        Ok(())
    })?;
    let label = format!("{CULPRIT} ({})", process.pid());
    expect(&[], &[&format!("behind {label}. 3 shows why.")])?;
    sleep(ms(2_000));

    expect(&["3"], &["Episode 1 of", &format!("behind {label}")])?;
    expect(&["Enter"], &["Frame on DP-", &format!("culprit {label}"), "━x━"])?;
    expect(&["s"], &["saved otop-"])?;
    guest::shell(&format!("cd {FOLDER}; [ $(stat -c %u%a otop-*) = 1000600 ] && mv otop-* saved"))?;
    let found = why_json(&format!("--from {FOLDER}/saved"))?;
    let culprit = Culprit { name: CULPRIT, pids: vec![process.pid()] };
    verdict::expect_worst_episode(&found, setting.compositor, "contention", Some(&culprit))?;

    expect(&["F9", "Enter"], &[&format!("Send SIGTERM to {label}?")])?;
    expect(&["Down", "Enter"], &["sent the signal"])?;
    ensure!(process.wait().is_err(), "the signal did not end it");
    expect(&["q"], &["ended 0"])
}
