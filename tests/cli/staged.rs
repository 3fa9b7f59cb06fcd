//! Made-up machines from `tests/fixtures/machines`, which change step by step.
//!
//! A fixture is a JSON list of steps. The first is the machine at the start, and each later one
//! is what changes in an interval. A step maps a path to a file's text, to `-> target` for a
//! link, or to `hex:` and a file's bytes.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use crate::nvidia;
use crate::tree::Tree;

type Step = BTreeMap<String, String>;

pub struct Staged {
    pub tree: Tree,
    steps: VecDeque<Step>,
}

pub fn fixture(file_name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/machines").join(file_name)
}

impl Staged {
    /// The machine as it is after its first step.
    pub fn open(name: &str) -> Self {
        let json = std::fs::read_to_string(fixture(&format!("{name}.json"))).unwrap();
        let steps: VecDeque<Step> = serde_json::from_str(&json).unwrap();
        let has_nvml = steps[0].keys().any(|path| path.starts_with("nvml/"));
        let tree = if has_nvml { nvidia::machine() } else { Tree::empty() };
        let mut staged = Self { tree, steps };
        staged.step();
        staged
    }

    /// Takes the next step, and returns whether there was one.
    pub fn step(&mut self) -> bool {
        let Some(step) = self.steps.pop_front() else { return false };
        for (path, content) in step {
            if let Some(target) = content.strip_prefix("-> ") {
                self.tree.link(&path, target);
            } else if let Some(digits) = content.strip_prefix("hex:") {
                self.tree.write(&path, bytes_of(digits));
            } else {
                self.tree.write(&path, content);
            }
        }
        true
    }
}

fn bytes_of(digits: &str) -> Vec<u8> {
    let starts = (0..digits.len()).step_by(2);
    starts.map(|start| u8::from_str_radix(&digits[start..start + 2], 16).unwrap()).collect()
}
