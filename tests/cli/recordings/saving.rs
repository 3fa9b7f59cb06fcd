//! Saving a recording from the live view.

use std::process::Command;
use std::time::Duration;

use super::whole;
use crate::tree::{OTOP, Tree, pids};

fn tmux(tree: &Tree, arguments: &[&str]) -> String {
    let mut tmux = Command::new("tmux");
    tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(tree.path("tmux")).args(arguments);
    let output = tmux.current_dir(tree.path("")).output();
    String::from_utf8(output.expect("tmux is missing: run `cargo xtask setup`").stdout).unwrap()
}

fn comes_on_screen(tree: &Tree, text: &str) -> bool {
    for _ in 0..1_200 {
        if tmux(tree, &["capture-pane", "-p"]).contains(text) {
            return true;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    false
}

#[test]
fn a_long_interval_does_not_keep_the_latest_past_from_being_saved() {
    let tree = Tree::desktop();
    let otop = format!("{OTOP} --procfs proc --sysfs sys --no-nvml --interval 1h");
    tmux(&tree, &["new-session", "-d", "-x", "120", "-y", "24", &otop]);
    let has_started = comes_on_screen(&tree, "game");
    tree.client(42, "game", "drm-engine-gfx:\t5001000 ns\n");
    tmux(&tree, &["send-keys", "s"]);
    let has_saved = has_started && comes_on_screen(&tree, "saved otop-");
    tmux(&tree, &["kill-server"]);
    assert!(has_saved);

    let mut files = tree.path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let saved =
        whole(files.find(|path| path.extension().is_some_and(|end| end == "otop")).unwrap());
    assert_eq!(pids(&saved), [42, 43]);
    assert_eq!(saved["processes"][0]["engines"]["gfx"]["busy_ns"], 5_000_000);
}
