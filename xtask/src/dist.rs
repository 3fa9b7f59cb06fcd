//! `cargo xtask dist`: a .deb and a tarball, with the same files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::host::target_folder;
use crate::vm;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/otop"),
    ("zsh", "zsh/vendor-completions/_otop"),
    ("fish", "fish/vendor_completions.d/otop.fish"),
];

/// Returns the .deb.
pub fn build(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --locked --release --package otop").run()?;
    let folder = target_folder(sh).join("dist");
    let (root, name) =
        (folder.join("root"), format!("otop-{VERSION}-{}-linux", std::env::consts::ARCH));
    sh.remove_path(&folder)?;
    lay_out(sh, &root.join("usr"))?;
    cmd!(sh, "chmod -R u=rwX,go=rX {root}").run()?;
    cmd!(sh, "tar -C {root} --owner=0 --group=0 --sort=name --transform s,^usr,{name}, -czf {folder}/{name}.tar.gz usr").run()?;

    let architecture = cmd!(sh, "dpkg --print-architecture").read()?;
    let libc = cmd!(sh, "getconf GNU_LIBC_VERSION").read()?;
    let size = cmd!(sh, "du -sk {root}").read()?;
    let mut control = sh.read_file("packaging/control")?;
    for (gap, value) in [
        ("VERSION", Some(VERSION)),
        ("ARCHITECTURE", Some(&architecture)),
        ("LIBC", libc.split(' ').nth(1)),
        ("SIZE", size.split('\t').next()),
    ] {
        control = control
            .replace(&format!("@{gap}@"), value.context("a figure for the package is missing")?);
    }
    sh.write_file(root.join("DEBIAN/control"), control)?;
    cmd!(sh, "install -m 755 packaging/prerm {root}/DEBIAN").run()?;
    cmd!(sh, "chmod 755 {root}/DEBIAN").run()?;
    let deb = folder.join(format!("otop_{VERSION}_{architecture}.deb"));
    cmd!(sh, "dpkg-deb --root-owner-group -Zxz --build {root} {deb}").run()?;
    sh.remove_path(root)?;
    Ok(deb)
}

fn lay_out(sh: &Shell, usr: &Path) -> Result<()> {
    let otop = target_folder(sh).join("release/otop");
    let copy = |files: Vec<PathBuf>, to: &str| {
        files.iter().try_for_each(|file| sh.copy_file(file, sh.create_dir(usr.join(to))?))
    };
    let files = |names: &[&str]| Vec::from_iter(names.iter().map(PathBuf::from));
    copy(vec![otop.clone()], "bin")?;
    copy(
        files(&["packaging/otop-record.service", "packaging/otop-serve.service"]),
        "lib/systemd/system",
    )?;
    copy(files(&["packaging/alerts.yml", "packaging/grafana-dashboard.json"]), "share/otop")?;
    copy(
        files(&["README.md", "ARCHITECTURE.md", "LICENSE-APACHE", "LICENSE-GPL", "LICENSE-MIT"]),
        "share/doc/otop",
    )?;
    copy(sh.read_dir("docs")?, "share/doc/otop/docs")?;
    sh.copy_file("LICENSE-MIT", usr.join("share/doc/otop/copyright"))?;
    for (shell, file) in COMPLETIONS {
        sh.write_file(
            usr.join("share").join(file),
            cmd!(sh, "{otop} completions {shell}").output()?.stdout,
        )?;
    }
    let pages = sh.create_dir(usr.join("share/man/man1"))?;
    cmd!(sh, "{otop} man-pages {pages}").run()?;
    Ok(cmd!(sh, "gzip -9nr {pages}").run()?)
}

/// Installs otop both ways outside the checkout, and runs each live and with NVML.
pub fn try_out(sh: &Shell) -> Result<()> {
    let (deb, checkout, outside) = (build(sh)?, sh.current_dir(), sh.create_temp_dir()?);
    let outside = outside.path();
    {
        let _elsewhere = sh.push_dir(outside);
        cmd!(sh, "dpkg-deb -x {deb} deb").run()?;
        cmd!(sh, "cargo install --quiet --locked --root cargo --git file://{checkout} otop")
            .env_remove("CARGO_TARGET_DIR")
            .run()?;
    }
    for otop in ["deb/usr/bin/otop", "cargo/bin/otop"] {
        let mut args = vm::Args::default();
        args.scenarios = ["live_view", "brief_processes_and_fewer_lists"].map(String::from).into();
        (args.kernel, args.otop) = (Some("6.12".into()), Some(outside.join(otop)));
        vm::run(sh, &args)?;
    }
    Ok(())
}
