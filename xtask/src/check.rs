//! The linters, and every test.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{ebpf, setup, vm};

pub fn lint(sh: &Shell) -> Result<()> {
    setup::linters(sh)?;
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --locked --all-targets -- -D warnings").run()?;
    ebpf::cargo(sh, "clippy")?.args(["--", "-D", "warnings"]).run()?;

    let ruff = setup::python(sh)?.join("ruff");
    cmd!(sh, "{ruff} check --no-cache tests").run()?;
    let scripts = sh.read_dir("tests/vm")?;
    cmd!(sh, "shellcheck .ci/run {scripts...}").run()?;
    cmd!(sh, "cppcheck --quiet --error-exitcode=1 --enable=warning,portability --language=c")
        .args(["--include=tests/driver/cppcheck.h", "tests/driver", "tests/nvml", "tests/cuda"])
        .run()?;
    Ok(())
}

pub fn test(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo test --locked")
        .env("OTOP_PYTHON", setup::python(sh)?.join("python"))
        .env("OTOP_PROMETHEUS", setup::prometheus(sh)?)
        .run()?;
    vm::run(sh, &vm::Args::default())
}
