//! The guest's kernel.

use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use aya::maps::{MapInfo, MapType, loaded_maps};
use aya::programs::{ProgramFd, loaded_programs};
use otop_rig::ms;

/// The kernel's taint flag for "something warned".
const TAINT_WARN: u64 = 1 << 9;

pub fn is_guest() -> bool {
    Path::new("/script").exists() && Path::new("/init").exists()
}

pub fn shell(script: &str) -> Result<()> {
    let status = Command::new("sh").args(["-ec", script]).status()?;
    ensure!(status.success(), "`{script}` ended with {status}");
    Ok(())
}

pub fn modprobe(module_and_options: &str) -> Result<()> {
    shell(&format!("modprobe {module_and_options}; chmod 666 /dev/dri/* 2>/dev/null || true"))
}

/// Brings the kernel back to how it booted, and fails if it has complained.
pub fn reset() -> Result<()> {
    // What runs under tmux is outside the scenario's process group.
    shell("(tmux kill-server; umount /sys/kernel/btf) 2>/dev/null || true")?;
    if Path::new("/desktop/usr").exists() {
        shell("desktop unmount")?;
    }
    // Modules go in rounds, as their users and the last eBPF links do.
    let loaded = || std::fs::read_to_string("/proc/modules").unwrap_or_default();
    for _ in 0..100 {
        let modules = loaded();
        let unused = modules.lines().filter(|line| line.split(' ').nth(2) == Some("0"));
        let names: Vec<&str> = unused.filter_map(|line| line.split(' ').next()).collect();
        if modules.is_empty() {
            break;
        }
        Command::new("rmmod").args(&names).output()?;
        std::thread::sleep(ms(20));
    }
    ensure!(!loaded().contains("testgpu"), "the test driver cannot be unloaded");
    let taint: u64 = std::fs::read_to_string("/proc/sys/kernel/tainted")?.trim().parse()?;
    if taint & TAINT_WARN != 0 {
        shell("dmesg -c | tail -60")?;
    }
    ensure!(taint & TAINT_WARN == 0, "the kernel warned");
    Ok(())
}

/// The names of the eBPF hash maps that hold anything. Only otop has any.
pub fn hash_maps_in_use() -> Result<Vec<String>> {
    let is_hash = |info: &MapInfo| info.map_type().is_ok_and(|kind| kind == MapType::Hash);
    let maps: Vec<MapInfo> = loaded_maps().flatten().filter(is_hash).collect();
    ensure!(!maps.is_empty(), "otop has no maps");
    let mut in_use = Vec::new();
    for info in maps {
        if has_entries(&info)? {
            in_use.push(info.name_as_str().unwrap_or_default().to_owned());
        }
    }
    Ok(in_use)
}

/// Asks for the first key, which aya does only for a map of known types.
fn has_entries(map: &MapInfo) -> Result<bool> {
    const BPF_MAP_GET_NEXT_KEY: u32 = 4;
    let (descriptor, mut key) = (map.fd()?, vec![0u8; map.key_size() as usize]);
    let request = [descriptor.as_fd().as_raw_fd() as u64, 0, key.as_mut_ptr() as u64];
    // SAFETY: the request is the map, no previous key, and room for one key.
    let status = unsafe {
        libc::syscall(libc::SYS_bpf, BPF_MAP_GET_NEXT_KEY, &request, size_of_val(&request))
    };
    let error = std::io::Error::last_os_error();
    ensure!(status == 0 || error.kind() == std::io::ErrorKind::NotFound, error);
    Ok(status == 0)
}

/// Descriptors of the loaded eBPF programs whose names begin in a certain way.
pub fn programs_named(start: &str) -> Result<Vec<ProgramFd>> {
    let mut programs = Vec::new();
    for program in loaded_programs().flatten() {
        if program.name_as_str().is_some_and(|name| name.starts_with(start)) {
            programs.push(program.fd()?);
        }
    }
    ensure!(!programs.is_empty(), "no program is named {start}");
    Ok(programs)
}

pub fn set_parameter(module: &str, name: &str, value: &str) -> Result<()> {
    Ok(std::fs::write(format!("/sys/module/{module}/parameters/{name}"), value)?)
}

pub fn release() -> Result<String> {
    Ok(std::fs::read_to_string("/proc/sys/kernel/osrelease")?.trim().to_owned())
}

pub fn module_file(name: &str) -> Result<String> {
    Ok(format!("/lib/modules/{}/{name}.ko", release()?))
}

pub fn allow_many_files() -> Result<()> {
    let limit = Some(200_000);
    Ok(rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit, maximum: limit },
    )?)
}

/// The sum of a figure over the files in a folder of a process, such as `fdinfo`.
pub fn sum_over(pid: u32, folder: &str, figure: impl Fn(&Path) -> Option<u64>) -> Result<u64> {
    Ok(std::fs::read_dir(format!("/proc/{pid}/{folder}"))?
        .flatten()
        .filter_map(|entry| figure(&entry.path()))
        .sum())
}

pub fn field(file: &Path, name: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| {
        line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok()
    })
}

/// Its resident memory and its maps, in bytes. A ring buffer that it has mapped counts once.
pub fn memory(pid: u32) -> Result<u64> {
    let maps = sum_over(pid, "fdinfo", |file| {
        field(file, "map_type")
            .filter(|&kind| kind != MapType::RingBuf as u64)
            .and(field(file, "memlock"))
    })?;
    let rollup = format!("/proc/{pid}/smaps_rollup");
    let buffers = sum_over(pid, "fdinfo", |file| {
        field(file, "map_type")
            .filter(|&kind| kind == MapType::RingBuf as u64)
            .and(field(file, "max_entries"))
    })?;
    Ok(maps + (field(rollup.as_ref(), "Rss").context("no Rss")? << 10).saturating_sub(buffers))
}
