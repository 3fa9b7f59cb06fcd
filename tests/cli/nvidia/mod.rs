//! NVIDIA's GPUs: the real nvml-wrapper, against the stand-in for NVML in `tests/nvml`. Only the
//! tests in `real` run NVIDIA's own library.

mod captures;
mod failures;
mod outputs;
mod places;
mod processes;
mod real;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::tree::Tree;

const ADDRESS: &str = "0000:0a:00.0";
const MIB: u64 = 1 << 20;
/// A process that is in no MIG instance.
const WHOLE: u32 = u32::MAX;

static CURRENT: LazyLock<PathBuf> = LazyLock::new(|| build("current", &[]));
static OLD: LazyLock<PathBuf> = LazyLock::new(|| build("old", &["-DOLD_DRIVER"]));

fn build(name: &str, flags: &[&str]) -> PathBuf {
    compile("stand-in.c", name, "libnvidia-ml.so.1", flags)
}

/// Returns the library's folder, which is called `name`.
fn compile(source: &str, name: &str, library: &str, flags: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvml").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    let source = format!("{}/../tests/nvml/{source}", env!("CARGO_MANIFEST_DIR"));
    // Other test processes may be loading the previous build.
    let fresh = folder.join(std::process::id().to_string());
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Werror", &source]).args(flags).arg("-o").arg(&fresh);
    assert!(cc.status().unwrap().success());
    std::fs::rename(fresh, folder.join(library)).unwrap();
    folder
}

/// One GPU that supports nothing but saying who it is.
pub fn machine() -> Tree {
    let mut tree = Tree::empty();
    tree.nvml = Some(CURRENT.clone());
    script(&tree, "driver=595.71.05; count=1; 0/bus_id=00000000:0A:00.0; 0/name=Card");
    tree
}

/// Takes `file=answer; file=answer`.
pub fn script(tree: &Tree, answers: &str) {
    for (file, answer) in answers.split("; ").map(|entry| entry.split_once('=').unwrap()) {
        tree.write(&format!("nvml/{file}"), answer);
    }
}

fn calls(tree: &Tree, file: &str) -> usize {
    let log = std::fs::read_to_string(tree.path("nvml/calls")).unwrap_or_default();
    log.lines().filter(|line| line.ends_with(file)).count()
}
