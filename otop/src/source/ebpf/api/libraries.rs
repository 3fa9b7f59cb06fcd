//! Finding CUDA's and HIP's libraries, both in a process's mappings and where the system has them.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::sample::Runtime;
use crate::source::process::Procfs;

/// An open copy of one of the libraries.
pub struct Library {
    pub runtime: Runtime,
    pub file: File,
}

/// The libraries that a process has mapped. They are found even if the process has mounts of its
/// own, and even if the files have been deleted.
pub fn mapped(procfs: &Procfs, pid: u32) -> Vec<Library> {
    let Ok(maps) = File::open(procfs.path(pid, "maps")) else { return Vec::new() };
    // A path need not be UTF-8, so the lines are read as bytes.
    let lines = BufReader::new(maps).split(b'\n').map_while(Result::ok);
    lines.filter_map(|line| open_mapping(procfs, pid, &String::from_utf8_lossy(&line))).collect()
}

/// Opens the file of one line of `/proc/PID/maps`, if that line is the code of a library. A line
/// reads like `7f1c2000-7f1c9000 r-xp 00002000 08:01 1234 /usr/lib/libcuda.so.1`.
fn open_mapping(procfs: &Procfs, pid: u32, line: &str) -> Option<Library> {
    let (range, rest) = line.split_once(' ')?;
    if !rest.starts_with("r-x") {
        return None;
    }
    let path = &rest[rest.find('/')?..];
    let runtime = runtime_by_name(path)?;

    // The names in `map_files` are the same ranges without their leading zeros.
    let (start, end) = range.split_once('-')?;
    let start = start.trim_start_matches('0');
    let end = end.trim_start_matches('0');
    // `map_files` needs CAP_SYS_ADMIN. Without that, the path is followed from the process's root.
    let file = open_regular_file(&procfs.path(pid, format_args!("map_files/{start}-{end}")))
        .or_else(|| open_regular_file(&procfs.path(pid, format_args!("root{path}"))))?;
    Some(Library { runtime, file })
}

/// The libraries that a new program would load. Probing them in advance means that such a program
/// is counted from its first call.
pub fn installed() -> Vec<Library> {
    let mut libraries = Vec::new();

    // The dynamic linker's cache is binary, but has its paths as NUL-terminated strings.
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    for bytes in cache.split(|&byte| byte == 0) {
        if let Ok(path) = str::from_utf8(bytes)
            && path.starts_with('/')
        {
            libraries.extend(open_if_library(Path::new(path)));
        }
    }

    let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    for folder in std::env::split_paths(&folders) {
        let Ok(entries) = folder.read_dir() else { continue };
        for entry in entries.flatten() {
            libraries.extend(open_if_library(&entry.path()));
        }
    }
    libraries
}

fn open_if_library(path: &Path) -> Option<Library> {
    let runtime = runtime_by_name(path.to_str()?)?;
    Some(Library { runtime, file: open_regular_file(path)? })
}

/// Recognises names such as `libcuda.so.1` and `libamdhip64-1a2b3c.so`, but not `libcudart.so`.
fn runtime_by_name(path: &str) -> Option<Runtime> {
    let name = path.rsplit('/').next()?;
    if !name.contains(".so") {
        return None;
    }
    match name.split(['.', '-']).next()? {
        "libcuda" => Some(Runtime::Cuda),
        "libamdhip64" => Some(Runtime::Hip),
        _ => None,
    }
}

/// Opens a path only if it is a regular file. Opening a device could wake it, and opening a pipe
/// could block.
fn open_regular_file(path: &Path) -> Option<File> {
    if !path.is_file() {
        return None;
    }
    // The path may have been replaced since that check. These flags and a second check cover that.
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}
