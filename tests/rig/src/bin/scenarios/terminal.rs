//! The live view on real probes, driven through tmux.

use std::process::Command;

use crate::support::*;

pub fn tmux(arguments: &[&str]) -> Result<String> {
    let output = Command::new("tmux")
        .env("LANG", "C.UTF-8")
        .args(["-f", "/dev/null"])
        .args(arguments)
        .output()?;
    ensure!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

/// Presses keys, and waits for a screen that has all of some words.
pub fn expect(keys: &[&str], words: &[&str]) -> Result<()> {
    keys.iter().try_for_each(|key| tmux(&["send-keys", key]).map(drop))?;
    let mut screen = String::new();
    for _ in 0..100 {
        sleep(ms(200));
        screen = tmux(&["capture-pane", "-p"])?;
        if words.iter().all(|word| screen.contains(word)) {
            return Ok(());
        }
    }
    anyhow::bail!("no {words:?} after {keys:?} in:\n{screen}")
}

pub fn live_view() -> Result<()> {
    let links = || aya::programs::loaded_links().count();
    modprobe("testgpu")?;
    client("compositor", 0, Load::new(Job::new(us(500)), u64::MAX).pause(ms(16)))?;
    let hog = client("blender", 0, Load::new(Job::new(ms(38)), u64::MAX).pause(ms(9)))?;
    guest::shell("rm -rf /tmp/work /tmp/.config; mkdir -m 777 /tmp/work")?;
    tmux(&[
        "new-session",
        "-d",
        "-x",
        "120",
        "-y",
        "40",
        "-c",
        "/tmp/work",
        "SUDO_UID=1000 SUDO_GID=1000 otop; echo ended $?; sleep 99",
    ])?;
    expect(&[], &["GPU 0", "GPU 1", "compositor", "blender", "from eBPF", "lost 0", "CPU"])?;
    let plain = links();

    expect(&["3"], &["compositor (", "behind blender (", "Episode 1 of 1"])?;
    ensure!(links() > plain, "nothing more is probed");
    expect(&["Enter"], &["0 gfx", "Job of compositor", "contention: blender"])?;
    expect(&["s"], &["saved otop-", " jobs"])?;
    guest::shell(
        "cd /tmp/work; [ $(stat -c %u%a otop-*) = 1000600 ]; otop why --from otop-* | grep -q 'behind blender'",
    )?;
    expect(&["2", "a", "t"], &["all ", "kthreadd", "└─"])?;
    ensure!(links() == plain, "jobs are still traced");
    expect(&["F12"], &["saved /tmp/.config/otop/config.toml"])?;
    guest::shell(
        "cd /tmp/.config/otop; [ $(stat -c %u . config.toml | uniq) = 1000 ]; grep -q 'tree = true' config.toml",
    )?;

    expect(&["/", "blender", "Enter", "Enter"], &["Waiting for it", "contention  compositor ("])?;
    expect(&["F9", "Enter"], &["Send SIGTERM to blender ("])?;
    expect(&["Down", "Enter"], &["sent the signal", "(exited)"])?;
    ensure!(hog.wait().is_err(), "the signal did not end it");
    client("game", 1, Load::new(Job::new(ms(1)).flags(gpu::HANG), 1))?;
    expect(&["1"], &["! A job of game (", "has run for"])?;
    expect(&["q"], &["ended 0"])?;
    tmux(&["kill-server"]).map(drop)
}
