//! Where each reading comes from, and when it is unknown.

mod hardware;
mod impossible;
mod tables;

use otop::model::Model;
use otop::source::{Machine, Options};
use serde_json::Value;

use crate::tree::{CARD, Tree};

const DEVICE: &str = "sys/class/drm/card0/device";

/// Takes `file=text; file=text`. The folder `H` is the device's hwmon.
pub fn write(tree: &Tree, folder: &str, files: &str) {
    for (name, text) in files.split("; ").filter_map(|entry| entry.split_once('=')) {
        tree.write(&format!("{folder}/{}", name.replace("H/", "hwmon/hwmon3/")), text);
    }
}

/// A machine with one PCI card, which has these files.
fn card(driver: &str, files: &str) -> Tree {
    let tree = Tree::empty();
    tree.write(&format!("{DEVICE}/uevent"), format!("DRIVER={driver}\nPCI_SLOT_NAME={CARD}\n"));
    tree.link("sys/class/drm/renderD128/device", "../card0/device");
    write(&tree, DEVICE, files);
    tree
}

fn device(tree: &Tree) -> Value {
    tree.json("")["devices"][0].take()
}

/// Samples a machine only when it is told to, so that a test can change files between two ticks.
struct Stepper {
    machine: Machine,
    model: Model,
}

impl Stepper {
    fn new(tree: &Tree) -> Self {
        let mut options = Options::default();
        options.procfs = tree.path("proc");
        options.sysfs = tree.path("sys");
        options.nvml = false;
        Self { machine: Machine::open(&options), model: Model::default() }
    }

    /// The first device at the next tick, with sensors that were read since this call began.
    fn tick(&mut self) -> Value {
        let called_ns = otop::source::monotonic_ns();
        loop {
            let sample = self.machine.sample();
            // On a slow machine, a tick may repeat the previous reading.
            let is_fresh = sample.devices[0].read_ns >= called_ns;
            let snapshot = self.model.update(sample);
            if is_fresh {
                return serde_json::to_value(&snapshot.devices[0]).unwrap();
            }
        }
    }
}
