//! `cargo xtask vm`: otop on real kernels, with the test GPU.

mod image;
mod kernel;
mod qemu;

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::host::{become_command, target_folder};
use crate::setup;
use image::Image;
use kernel::Kernel;
use qemu::Machine;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Run only these scenarios
    #[arg(conflicts_with_all = ["live", "run"])]
    scenarios: Vec<String>,
    /// Boot only this kernel (default: all for scenarios, else the newest)
    #[arg(long, value_parser = kernel::SERIES)]
    kernel: Option<String>,
    /// Show otop on a busy test GPU, and then a shell
    #[arg(long, conflicts_with = "run")]
    live: bool,
    /// Run a shell command in the guest
    #[arg(long, value_name = "COMMAND")]
    run: Option<String>,
    /// With --run: one CPU, on which an instruction takes a nanosecond
    #[arg(long, requires = "run")]
    exact: bool,
}

pub fn run(sh: &Shell, args: &Args) -> Result<()> {
    let tree = setup::kernels(sh)?;
    cmd!(sh, "cargo build --locked --release --package otop --package otop-rig").run()?;
    let programs = target_folder(sh).join("release");
    if !args.live && args.run.is_none() {
        return run_scenarios(sh, args, &tree, &programs);
    }

    let kernel = Kernel::new(sh, &tree, args.kernel.as_deref().unwrap_or("newest"))?;
    let machine = if args.exact { Machine::Exact } else { Machine::Parallel };
    let script = args.run.clone().unwrap_or_else(live_script);
    let image = Image::new(sh, &kernel, &programs, machine)?.pack(&script)?;
    become_command(qemu::command(sh, &kernel, &image, machine))
}

/// A serial line has no size, so the guest is told the terminal's.
fn live_script() -> String {
    let size = rustix::termios::tcgetwinsize(std::io::stdout());
    let (rows, columns) = size.map_or((24, 80), |size| (size.ws_row, size.ws_col));
    format!(
        "stty rows {rows} cols {columns}; demo; echo Try otop, gpu-load --help or cat /proc/testgpu_ledger. Leave with exit.; sh"
    )
}

fn run_scenarios(sh: &Shell, args: &Args, tree: &Path, programs: &Path) -> Result<()> {
    let list = |machine: Machine| -> Result<Vec<String>> {
        let names = sh.cmd(programs.join("scenarios")).args(["--list", machine.name()]).read()?;
        Ok(names.lines().map(str::to_owned).collect())
    };
    let groups =
        [(Machine::Exact, list(Machine::Exact)?), (Machine::Parallel, list(Machine::Parallel)?)];
    let known: Vec<&str> = groups.iter().flat_map(|(_, names)| names).map(String::as_str).collect();
    for name in &args.scenarios {
        ensure!(
            known.contains(&name.as_str()),
            "no scenario {name}: there are {}",
            known.join(", ")
        );
    }

    let (mut passed, mut failures) = (0, Vec::new());
    let wanted = |series: &&str| args.kernel.as_deref().is_none_or(|wanted| wanted == *series);
    for series in kernel::SERIES.into_iter().filter(wanted) {
        let kernel = Kernel::new(sh, tree, series)?;
        for (machine, mut names) in groups.clone() {
            names.retain(|name| args.scenarios.is_empty() || args.scenarios.contains(name));
            if names.is_empty() {
                continue;
            }
            println!("== {}, {}", kernel.release, machine.name());
            let image = Image::new(sh, &kernel, programs, machine)?;
            let image = image.pack(&format!("scenarios {}", names.join(" ")))?;
            let console = qemu::run(|| qemu::command(sh, &kernel, &image, machine))?;
            // No verdict is a failure: the guest crashed or ran out of time.
            for name in names {
                if console.contains(&format!("ok {name}")) {
                    passed += 1;
                } else {
                    failures.push(format!("{name} on {series}"));
                }
            }
        }
    }
    println!("vm: {passed} passed, {} failed", failures.len());
    ensure!(failures.is_empty(), "failed: {}", failures.join(", "));
    Ok(())
}
