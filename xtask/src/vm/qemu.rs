//! Running a guest.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::kernel::Kernel;
use crate::setup;

/// Every scenario prints a line, and has a shorter deadline of its own. This
/// one is for a guest that can no longer keep it.
const LONGEST_SILENCE: Duration = Duration::from_secs(900);
const MOST_BOOTS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Machine {
    /// One emulated CPU whose clock counts instructions, so timings have no noise.
    Exact,
    /// Two CPUs, for races.
    Parallel,
    /// As `Exact`, with Debian's desktop software on a second file system.
    Desktop,
}

impl Machine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Parallel => "parallel",
            Self::Desktop => "desktop",
        }
    }

    fn options(self) -> &'static str {
        match self {
            Self::Exact => "-accel tcg -smp 1 -icount shift=0,sleep=off",
            // Mesa's LLVM needs more than QEMU's default CPU has.
            Self::Desktop => "-accel tcg -smp 1 -icount shift=0,sleep=off -cpu Nehalem",
            Self::Parallel if has_kvm() => "-accel kvm -cpu host -smp 2",
            Self::Parallel => "-accel tcg,thread=multi -smp 2",
        }
    }
}

/// Some virtual machines have the device, and no CPU support behind it.
fn has_kvm() -> bool {
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cpu.split_whitespace().any(|flag| flag == "vmx" || flag == "svm")
        && std::fs::File::options().read(true).write(true).open("/dev/kvm").is_ok()
}

/// What the guest writes to its second serial port goes into `kept_archive`.
pub fn command<'a>(
    sh: &'a Shell,
    kernel: &Kernel,
    initramfs: &Path,
    machine: Machine,
    kept_archive: Option<&Path>,
) -> Result<Cmd<'a>> {
    let image = &kernel.image;
    let mut qemu = cmd!(sh, "qemu-system-x86_64 -nodefaults -display none -no-reboot")
        .args(machine.options().split(' '))
        .args(["-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"])
        .args(["-device", "edu,addr=3", "-device", "edu,addr=4"])
        .args([
            "-append",
            "console=ttyS0 loglevel=3 panic=-1 oops=panic mitigations=off cryptomgr.notests",
        ])
        .args(["-kernel".as_ref(), image.as_os_str(), "-initrd".as_ref(), initramfs.as_os_str()]);
    if let Some(archive) = kept_archive {
        qemu = qemu.args(["-serial", &format!("file:{}", archive.display())]);
    }
    if machine != Machine::Desktop {
        return Ok(qemu.args(["-m", "2G"]));
    }
    // As persistent memory the desktop needs no I/O, during which the guest's clock would leap.
    let desktop = setup::desktop(sh)?;
    let bytes = desktop.metadata()?.len();
    let path = desktop.display().to_string().replace(',', ",,");
    let backend =
        format!("memory-backend-file,id=desktop,readonly=on,size={bytes},mem-path={path}");
    Ok(qemu
        .args(["-machine", "nvdimm=on", "-m", "2G,slots=1,maxmem=8G", "-object", &backend])
        .args(["-device", "nvdimm,memdev=desktop,unarmed=on"]))
}

/// Shows the guest's console as it comes, and returns its lines.
///
/// With two emulated CPUs, QEMU now and then runs a breakpoint that the kernel
/// has already patched away. Only for that crash is the guest started again. The
/// lines of every boot are returned, so a failure before the crash still counts.
pub fn run<'a>(label: &str, qemu: impl Fn() -> Result<Cmd<'a>>) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for _ in 0..MOST_BOOTS {
        let console = transcribe(label, qemu()?)?;
        let ran_stale_code = console.iter().any(|line| line.contains(" int3: 0000 [#1]"));
        lines.extend(console);
        if !ran_stale_code {
            break;
        }
        println!("== QEMU ran stale code; booting again");
    }
    Ok(lines)
}

fn transcribe(label: &str, qemu: Cmd) -> Result<Vec<String>> {
    let mut guest = Command::from(qemu).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let console = BufReader::new(guest.stdout.take().context("QEMU has no output")?);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for line in console.split(b'\n').map_while(Result::ok) {
            if sender.send(line).is_err() {
                break;
            }
        }
    });

    let start = Instant::now();
    let mut lines = Vec::new();
    while let Ok(line) = receiver.recv_timeout(LONGEST_SILENCE) {
        let line = String::from_utf8_lossy(&line).trim_end().to_owned();
        println!("{label:>6} {:>4} s  {line}", start.elapsed().as_secs());
        lines.push(line);
    }
    guest.kill()?;
    guest.wait()?;
    Ok(lines)
}
