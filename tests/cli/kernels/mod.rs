//! `--kernels`, on the programs of `tests/cupti`. Their records go through NVIDIA's real CUPTI.

mod faults;
mod figures;
mod recordings;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;

use crate::tree::Tree;
use crate::vendor;

const MS: u64 = 1_000_000;
/// The programs end with this, so that a lost exit code shows.
const EXIT_CODE: i32 = 7;
const FIRST_GPU: &str = "0000:0a:00.0";

/// Returns the folder of the programs that are built against one version of CUPTI.
pub fn programs(cupti: &str) -> Option<PathBuf> {
    static BUILT: LazyLock<std::sync::Mutex<Vec<PathBuf>>> = LazyLock::new(Default::default);
    let package = vendor::package(cupti)?;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(cupti);
    let mut built = BUILT.lock().unwrap();
    if !built.contains(&folder) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cupti/build.sh");
        assert!(Command::new(script).arg(package).arg(&folder).status().unwrap().success());
        built.push(folder.clone());
    }
    Some(folder)
}

/// otop with some arguments, and then the program `load` with its steps.
fn under_otop(tree: &Tree, arguments: &str, programs: &Path, steps: &str) -> Command {
    let mut command = tree.command(arguments);
    command.current_dir(tree.path("")).env("TMPDIR", tree.path("")).env_remove("RANK");
    command.arg("--").arg(programs.join("load")).args(steps.split_whitespace());
    command
}

/// What `otop stat --kernels` made of a program.
struct Stat {
    report: Value,
    /// What the program printed.
    printed: String,
}

impl Stat {
    const ARGUMENTS: &str = "stat --kernels --format json";

    fn of(programs: &Path, steps: &str) -> Self {
        Self::from(under_otop(&Tree::empty(), Self::ARGUMENTS, programs, steps).output().unwrap())
    }

    /// The program's exit code must be its own, and it must have printed no error.
    fn from(output: Output) -> Self {
        assert_eq!(output.status.code(), Some(EXIT_CODE), "{output:?}");
        let report =
            serde_json::from_slice(&output.stderr).unwrap_or_else(|_| panic!("{output:?}"));
        Self { report, printed: String::from_utf8(output.stdout).unwrap() }
    }

    #[track_caller]
    fn assert_notes(&self, words: &str) {
        let notes = self.report["notes"].to_string();
        assert!(notes.contains(words), "no {words:?} in {notes}");
    }
}

/// The name, the count and the microseconds of each kernel of a run or a phase.
fn kernels(window: &Value) -> Vec<(&str, u64, u64)> {
    let mut found = Vec::new();
    for kernel in window["kernels"].as_array().unwrap_or_else(|| panic!("no kernels: {window}")) {
        let busy_ns = kernel["busy_ns"].as_u64().unwrap();
        assert_eq!(busy_ns % 1_000, 0, "{kernel}");
        let count = kernel["count"].as_u64().unwrap();
        found.push((kernel["name"].as_str().unwrap(), count, busy_ns / 1_000));
    }
    found
}

/// A step of training on two streams, from 0 to 200 ms:
///
/// ```text
/// stream 7   up  |  gemm  |  gemm  |        |  add  |  down
/// stream 9            |   NCCL   |
///            0   20       60      100      150     180     200
/// ```
///
/// The kernel `add` is queued at 140 ms.
const STEP: &str = "copy up 7 0 20000  kernel gemm 7 20000 40000  kernel gemm 7 60000 40000
    kernel ncclDevKernel_AllReduce 9 45000 50000  queued 140000  kernel _Z3addPfi 7 150000 30000
    copy down 7 180000 20000";

const KERNELS_OF_A_STEP: [(&str, u64, u64); 5] = [
    ("gemm", 2, 80_000),
    ("ncclDevKernel_AllReduce", 1, 50_000),
    ("add(float*, int)", 1, 30_000),
    ("[copy from the GPU]", 1, 20_000),
    ("[copy to the GPU]", 1, 20_000),
];
