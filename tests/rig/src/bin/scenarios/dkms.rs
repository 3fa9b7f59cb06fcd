//! AMD's DKMS driver, whose scheduler is a copy of the kernel's under other names.
//! The copy here is the kernel's own module, renamed in the same way.

use std::ops::Range;
use std::process::Command;

use object::{Object, ObjectSection};

use crate::fallback::{expect_forty_percent_from_fdinfo, expect_one_line, forty_percent};
use crate::support::report::row;
use crate::support::*;

const SIGNED: &[u8] = b"~Module signature appended~\n";

/// `from` and `to` have the same length.
fn replace(bytes: &mut [u8], from: &str, to: &str) {
    for start in 0..=bytes.len() - from.len() {
        let place = &mut bytes[start..start + from.len()];
        if place == from.as_bytes() {
            place.copy_from_slice(to.as_bytes());
        }
    }
}

fn section(module: &[u8], name: &str) -> Result<Range<usize>> {
    let file = object::File::parse(module)?;
    let range = file.section_by_name(name).and_then(|section| section.file_range());
    let (start, length) = range.with_context(|| format!("no {name}"))?;
    Ok(start as usize..(start + length) as usize)
}

fn load_amd_scheduler(with_btf: bool) -> Result<()> {
    let mut module = std::fs::read(guest::module_file("gpu-sched")?)?;
    ensure!(module.ends_with(SIGNED), "the scheduler is not signed");
    module.truncate(module.len() - SIGNED.len());
    // The tracepoints keep their names, and the exported functions do not.
    let mut changes = vec![
        (".modinfo", "gpu_sched", "amd_sched"),
        (".gnu.linkonce.this_module", "gpu_sched", "amd_sched"),
        ("__ksymtab_strings", "drm_sched_", "amd_sched_"),
    ];
    if !with_btf {
        changes.push((".shstrtab", ".BTF", ".OFF"));
    }
    for (name, from, to) in changes {
        let range = section(&module, name)?;
        replace(&mut module[range], from, to);
    }
    std::fs::write("/tmp/amd-sched.ko", module)?;
    guest::shell("modprobe -a drm_kms_helper drm_shmem_helper; insmod /tmp/amd-sched.ko")
}

fn load_driver() -> Result<()> {
    let mut module = std::fs::read(guest::module_file("testgpu")?)?;
    replace(&mut module, "drm_sched_", "amd_sched_");
    std::fs::write("/tmp/amdgpu.ko", module)?;
    guest::shell("insmod /tmp/amdgpu.ko name=amdgpu cards=1 timeout_ms=300; chmod 666 /dev/dri/*")
}

fn expect_exact_figures() -> Result<()> {
    let recorder = Recorder::start("")?;
    let otop = Otop::start("500ms")?;
    wait_all([
        client("hog", 0, Load::new(Job::new(ms(9)), 60).depth(3))?,
        client("compositor", 0, Load::new(Job::new(us(500)), 30).pause(ms(5)))?,
    ])?;
    client("hung", 0, Load::new(Job::new(ms(1)).flags(gpu::HANG), 1))?.wait()?;
    otop.stop()?.expect(&ledger::read()?, ENGINES)?;
    let has_timeout = |tick: &serde_json::Value| tick["events"][0]["kind"] == "timeout";
    ensure!(recorder.stop()?.ticks.iter().any(has_timeout), "the timeout was not seen");
    Ok(())
}

/// There are no job counts and no verdict, and otop says why.
fn expect_fallback(words: &str) -> Result<()> {
    let mut otop = Otop::start("500ms")?;
    let steady = client("steady", 0, forty_percent())?;
    expect_forty_percent_from_fdinfo(&mut otop, "steady")?;
    let tick = otop.next_tick()?;
    let listed = row(&tick, "steady")?;
    ensure!(listed["wait_ns"].is_null() && listed["jobs_source"] != "ebpf", "{listed}");
    expect_one_line(words)?;
    otop.stop()?;
    let why =
        Command::new("otop").args(["why", "--duration", "200ms", "--fail-over", "1s"]).output()?;
    ensure!(why.status.code() == Some(1), "{why:?}");
    steady.kill()
}

pub fn amd_dkms_scheduler() -> Result<()> {
    load_amd_scheduler(true)?;
    load_driver()?;
    expect_exact_figures()?;
    ensure!(otop::stderr().is_empty(), "otop said: {}", otop::stderr());
    guest::reset()?;

    load_amd_scheduler(false)?;
    load_driver()?;
    expect_fallback("without BTF")
}

/// A probe reaches the scheduler that was loaded last.
pub fn two_schedulers() -> Result<()> {
    modprobe("gpu-sched")?;
    load_amd_scheduler(true)?;
    load_driver()?;
    expect_exact_figures()?;
    guest::reset()?;

    load_amd_scheduler(true)?;
    modprobe("gpu-sched")?;
    load_driver()?;
    expect_fallback("amdgpu's jobs are not traced")
}
