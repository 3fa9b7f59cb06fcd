//! NVIDIA's, AMD's and Perfetto's own code, which `tests/vendor/fetch.sh` unpacks.

use std::io::Write;
use std::path::PathBuf;

/// The folder of one package, such as `nvml-550`. Where that is absent, this prints a line that says
/// so and returns `None`.
pub fn package(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("OTOP_VENDOR").map(|root| PathBuf::from(root).join(name));
    let folder = folder.filter(|folder| folder.is_dir());
    if folder.is_none() {
        say_skipped(&format!("no {name}; set OTOP_VENDOR"));
    }
    folder
}

/// This writes directly, since the test runner hides what a passing test prints.
pub fn say_skipped(reason: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}
