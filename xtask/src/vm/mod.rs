//! `cargo xtask vm`: otop on real kernels, with the test GPU.

mod image;
mod kernel;
mod qemu;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::host::{become_command, target_folder};
use crate::setup;
use image::Image;
use kernel::Kernel;
use qemu::Machine;

#[derive(clap::Args, Clone, Default)]
pub struct Args {
    /// Run only these scenarios
    #[arg(conflicts_with_all = ["live", "run", "desktop"])]
    pub scenarios: Vec<String>,
    /// Run every scenario on every kernel, the long stress tests too
    #[arg(long)]
    pub full: bool,
    /// Test this otop, and not the one that is built here
    #[arg(long, value_name = "FILE")]
    pub otop: Option<PathBuf>,
    /// Boot only this kernel (default: all for scenarios, else the newest)
    #[arg(long, value_parser = kernel::SERIES)]
    pub kernel: Option<String>,
    /// Show otop on a busy test GPU, and then a shell
    #[arg(long, conflicts_with = "run")]
    live: bool,
    /// Show otop under this compositor with real Mesa, and then a shell
    #[arg(long, value_name = "COMPOSITOR", value_parser = ["weston", "sway", "kwin"])]
    #[arg(conflicts_with_all = ["live", "exact"])]
    desktop: Option<String>,
    /// Run a shell command in the guest; with --desktop, once the compositor runs
    #[arg(long, value_name = "COMMAND")]
    run: Option<String>,
    /// With --run: one CPU, on which an instruction takes a nanosecond
    #[arg(long, requires = "run")]
    exact: bool,
}

/// Returns the kernels' tree, and the folder of the guest's programs.
fn prepare(sh: &Shell) -> Result<(PathBuf, PathBuf)> {
    let tree = setup::kernels(sh)?;
    cmd!(sh, "cargo build --locked --release --package otop --package otop-rig").run()?;
    Ok((tree, target_folder(sh).join("release")))
}

pub fn run(sh: &Shell, args: &Args) -> Result<()> {
    let (tree, programs) = prepare(sh)?;
    if !args.live && args.run.is_none() && args.desktop.is_none() {
        return run_scenarios(sh, args, &tree, &programs);
    }

    let kernel = Kernel::new(sh, &tree, args.kernel.as_deref().unwrap_or("newest"))?;
    let machine = match (&args.desktop, args.exact) {
        (Some(_), _) => Machine::Desktop,
        (None, true) => Machine::Exact,
        (None, false) => Machine::Parallel,
    };
    let script = match (&args.desktop, &args.run) {
        (Some(compositor), Some(command)) => format!("desktop start {compositor} 2\n{command}"),
        (Some(compositor), None) => live_script(&format!("desktop show {compositor}")),
        (None, Some(command)) => command.clone(),
        (None, None) => live_script("demo"),
    };
    let image = Image::new(sh, &kernel, &programs, machine)?;
    if let Some(otop) = &args.otop {
        image.add_program(otop, "otop")?;
    }
    become_command(qemu::command(sh, &kernel, &image.pack(&script)?, machine)?)
}

/// A serial line has no size, so the guest is told the terminal's.
fn live_script(show: &str) -> String {
    let size = rustix::termios::tcgetwinsize(std::io::stdout());
    let (rows, columns) = size.map_or((24, 80), |size| (size.ws_row, size.ws_col));
    let hint = "Try otop, gpu-load --help or cat /proc/testgpu_ledger. Leave with exit.";
    format!("stty rows {rows} cols {columns}; {show}; echo {hint}; sh")
}

fn list(sh: &Shell, programs: &Path, group: &str) -> Result<Vec<String>> {
    Ok(sh
        .cmd(programs.join("scenarios"))
        .args(["--list", group])
        .read()?
        .lines()
        .map(str::to_owned)
        .collect())
}

/// One guest, and the scenarios that it is to run.
struct Boot {
    kernel: Kernel,
    machine: Machine,
    image: PathBuf,
    names: Vec<String>,
}

impl Boot {
    /// Returns the failures. No verdict is one: the guest crashed or ran out of time.
    fn run(&self) -> Result<Vec<String>> {
        let sh = Shell::new()?;
        let console = qemu::run(&self.kernel.series, || {
            qemu::command(&sh, &self.kernel, &self.image, self.machine)
        })?;
        let failed = self.names.iter().filter(|name| !console.contains(&format!("ok {name}")));
        Ok(failed.map(|name| format!("{name} on {}", self.kernel.series)).collect())
    }
}

fn run_scenarios(sh: &Shell, args: &Args, tree: &Path, programs: &Path) -> Result<()> {
    let [exact, portable, long, parallel] =
        ["exact", "portable", "long", "parallel"].map(|group| list(sh, programs, group));
    let (exact, portable, long, parallel) = (exact?, portable?, long?, parallel?);
    let known = [&exact[..], &portable, &long, &parallel].concat();
    for name in &args.scenarios {
        ensure!(known.contains(name), "no scenario {name}: there are {}", known.join(", "));
    }

    let mut boots = Vec::new();
    let wanted = |series: &&str| args.kernel.as_deref().is_none_or(|wanted| wanted == *series);
    let chosen: Vec<&str> = kernel::SERIES.into_iter().rev().filter(wanted).collect();
    for (index, series) in chosen.iter().enumerate() {
        let kernel = Kernel::new(sh, tree, series)?;
        println!("{series} is {}", kernel.release);
        let mut exact = exact.clone();
        if args.full || !args.scenarios.is_empty() {
            exact.extend(portable.iter().chain(&long).cloned());
        } else {
            // The kernels share them out, and so end at about the same time.
            exact.extend(portable.iter().skip(index).step_by(chosen.len()).cloned());
        }
        for (machine, mut names) in [(Machine::Exact, exact), (Machine::Parallel, parallel.clone())]
        {
            names.retain(|name| args.scenarios.is_empty() || args.scenarios.contains(name));
            if !names.is_empty() {
                let image = Image::new(sh, &kernel, programs, machine)?;
                args.otop.iter().try_for_each(|otop| image.add_program(otop, "otop"))?;
                let image = image.pack(&format!("scenarios {}", names.join(" ")))?;
                boots.push(Boot { kernel: kernel.clone(), machine, image, names });
            }
        }
    }

    // An exact guest's clock does not care who else runs; the others get the host to themselves.
    let (exact, parallel): (Vec<_>, Vec<_>) =
        boots.iter().partition(|boot| boot.machine == Machine::Exact);
    let failures = Mutex::new(Vec::new());
    let run = |boot: &Boot| {
        let failed = boot.run().unwrap_or_else(|error| vec![format!("{error:#}")]);
        failures.lock().into_iter().for_each(|mut failures| failures.extend(failed.clone()));
    };
    std::thread::scope(|scope| exact.into_iter().for_each(|boot| _ = scope.spawn(|| run(boot))));
    parallel.into_iter().for_each(run);
    let (failures, all) =
        (failures.into_inner()?, boots.iter().map(|boot| boot.names.len()).sum::<usize>());
    println!("vm: {} passed, {} failed", all.saturating_sub(failures.len()), failures.len());
    ensure!(failures.is_empty(), "failed: {}", failures.join(", "));
    Ok(())
}

#[derive(clap::Args)]
pub struct BenchArgs {
    /// Run only these, and none of the benchmarks on the host
    parts: Vec<String>,
    #[arg(long, value_parser = kernel::SERIES, default_value = "6.12")]
    kernel: String,
}

pub fn bench(sh: &Shell, args: &BenchArgs) -> Result<()> {
    let (tree, programs) = prepare(sh)?;
    setup::peers(sh, &tree)?;
    let (kernel, machine) = (Kernel::new(sh, &tree, &args.kernel)?, Machine::Exact);
    let names =
        if args.parts.is_empty() { list(sh, &programs, "bench")? } else { args.parts.clone() };
    let image = Image::new(sh, &kernel, &programs, machine)?;
    image.add_peers(&tree)?;
    println!("{}, in instructions", kernel.release);
    let failures = Boot {
        image: image.pack(&format!("scenarios {}", names.join(" ")))?,
        kernel,
        machine,
        names,
    }
    .run()?;
    ensure!(failures.is_empty(), "failed: {}", failures.join(", "));
    if args.parts.is_empty() {
        cmd!(
            sh,
            "cargo bench --locked --package otop --bench why --bench frames --bench recording"
        )
        .run()?;
    }
    Ok(())
}
