//! `otop busy` on a made-up machine.

use serde_json::{Value, json};

use crate::nvidia;
use crate::tree::Tree;

fn code(tree: &Tree, arguments: &str) -> Option<i32> {
    tree.command(&format!("busy {arguments}")).output().unwrap().status.code()
}

#[test]
fn load_that_no_process_explains_keeps_a_waiter_waiting() {
    let tree = Tree::desktop();
    assert_eq!(tree.run("busy").0, "0000:03:00.0 0.0\n");
    assert_eq!(code(&tree, "--wait-below 10 --for 100ms --timeout 60"), Some(0));

    tree.write("sys/class/drm/card0/device/gpu_busy_percent", "70");
    let answer: Value =
        serde_json::from_str(&tree.run("busy --format json --exclude-pid 42").0).unwrap();
    let share = json!({"index": 0, "id": "0000:03:00.0", "mine_percent": 0.0, "others_percent": 0.0, "unknown_percent": 70.0, "busy_percent": 70.0});
    assert_eq!(answer["devices"], json!([share]));
    assert_eq!(code(&tree, "--wait-below 10% --timeout 300ms"), Some(3));
    assert_eq!(code(&tree, "--wait-below 80 --timeout 60"), Some(0));
    assert_eq!(code(&tree, "--for 1s"), Some(2));
}

#[test]
fn a_gpu_without_figures_is_not_free() {
    let tree = nvidia::machine();
    assert_eq!(tree.run("busy").0, "0000:0a:00.0 -\n");
    assert_eq!(code(&tree, "--wait-below 10 --timeout 500ms"), Some(3));
    assert_eq!(code(&Tree::empty(), "--wait-below 10"), Some(1));
}

#[test]
fn a_lost_gpu_is_not_free_even_by_its_visible_load() {
    let tree = nvidia::machine();
    assert_eq!(code(&tree, "--wait-below 10 --visible-only --timeout 60"), Some(0));
    nvidia::script(&tree, "0/power=error 15");
    assert_eq!(code(&tree, "--wait-below 10 --visible-only --timeout 500ms"), Some(3));
    assert!(tree.run("busy").1.contains("does not answer"));
}
