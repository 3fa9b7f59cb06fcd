//! Building the kernel program with a stable compiler.

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::host::target_folder;
use crate::setup;

const TARGET: &str = "bpfel-unknown-none";
const COMMITTED: &str = "otop/src/source/ebpf/otop.bpf.o";

/// A cargo command for `otop-ebpf`. The object must come out the same on any machine.
pub fn cargo<'a>(sh: &'a Shell, subcommand: &str) -> Result<Cmd<'a>> {
    setup::rust_source(sh)?;
    let flags = [
        // aya wants an architecture for its register names, which otop does not use.
        "--cfg=bpf_target_arch=\"x86_64\"",
        "-Zlocation-detail=none",
        "-Ctarget-cpu=v3",
        // Or else small copies and zeroings become calls of loops over single bytes.
        "-Clink-arg=--disable-expand-memcpy-in-order",
    ];
    Ok(cmd!(sh, "cargo {subcommand} --locked --package otop-ebpf --profile ebpf")
        .args(["--target", TARGET, "-Zbuild-std=core"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))
}

pub fn build(sh: &Shell, only_check: bool) -> Result<()> {
    let linker = setup::bpf_linker(sh)?;
    let mut folders = vec![linker.with_file_name("")];
    folders.extend(std::env::split_paths(&sh.var_os("PATH").unwrap_or_default()));
    cargo(sh, "build")?.env("PATH", std::env::join_paths(folders)?).run()?;

    let built = sh.read_binary_file(target_folder(sh).join(TARGET).join("ebpf/otop-ebpf"))?;
    if sh.read_binary_file(COMMITTED).is_ok_and(|committed| committed == built) {
        return Ok(());
    }
    ensure!(!only_check, "{COMMITTED} does not match its source: run `cargo xtask build-ebpf`");
    Ok(sh.write_file(COMMITTED, built)?)
}
