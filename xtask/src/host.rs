//! Places on the machine that runs the tasks, and running things on it.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell};

pub fn workspace() -> Result<&'static Path> {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask is not in a workspace")
}

pub fn target_folder(sh: &Shell) -> PathBuf {
    sh.current_dir().join(sh.var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Downloads and tools, which all checkouts share.
pub fn cache(sh: &Shell) -> Result<PathBuf> {
    let base = match sh.var_os("XDG_CACHE_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => Path::new(&sh.var("HOME")?).join(".cache"),
    };
    Ok(sh.create_dir(base.join("otop"))?)
}

pub fn as_root(sh: &Shell, program: impl AsRef<OsStr>) -> Cmd<'_> {
    if rustix::process::geteuid().is_root() {
        sh.cmd(program.as_ref())
    } else {
        sh.cmd("sudo").arg(program)
    }
}

/// Hands the terminal and the exit code over to a command.
pub fn become_command(command: Cmd) -> Result<()> {
    let context = format!("cannot run {command}");
    Err(std::process::Command::from(command).exec()).context(context)
}
