//! Finding CUDA's and HIP's libraries: in a process's own mappings, and where the system has them.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::sample::Runtime;
use crate::source::process::Procfs;

fn runtime_of(path: &str) -> Option<Runtime> {
    let name = path.rsplit('/').next()?;
    let is = |library: &str| {
        name.starts_with(&format!("{library}.")) || name.starts_with(&format!("{library}-"))
    };
    [("libcuda", Runtime::Cuda), ("libamdhip64", Runtime::Hip)]
        .into_iter()
        .find(|(library, _)| is(library) && name.contains(".so"))
        .map(|(_, runtime)| runtime)
}

/// Never a device or a pipe, which opening could wake or wait for.
fn open(path: &Path) -> Option<File> {
    path.metadata().ok().filter(|found| found.is_file())?;
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
        .ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

/// The files that a process has mapped, whatever its mounts are and also if they have been deleted.
pub fn mapped(procfs: &Procfs, pid: u32) -> Vec<(Runtime, File)> {
    let maps = File::open(procfs.path(pid, "maps"))
        .into_iter()
        .flat_map(|maps| BufReader::new(maps).split(b'\n'))
        .map_while(Result::ok);
    let library = |line: Vec<u8>| {
        let line = String::from_utf8_lossy(&line);
        let (range, rest) = line.split_once(' ').filter(|(_, rest)| rest.starts_with("r-x"))?;
        let path = &rest[rest.find('/')?..];
        let (runtime, (start, end)) = (runtime_of(path)?, range.split_once('-')?);
        let range =
            format!("map_files/{}-{}", start.trim_start_matches('0'), end.trim_start_matches('0'));
        // The first way needs CAP_SYS_ADMIN.
        Some((
            runtime,
            open(&procfs.path(pid, range))
                .or_else(|| open(&procfs.path(pid, format_args!("root{path}"))))?,
        ))
    };
    maps.filter_map(library).collect()
}

/// Those that a program would load, so that it is counted from its first call.
pub fn installed() -> Vec<(Runtime, File)> {
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let cached = cache
        .split(|&byte| byte == 0)
        .filter_map(|text| str::from_utf8(text).ok())
        .filter(|text| text.starts_with('/'))
        .map(PathBuf::from);
    let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let listed = std::env::split_paths(&folders)
        .flat_map(|folder| folder.read_dir())
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    cached
        .chain(listed)
        .filter_map(|path| Some((runtime_of(path.to_str()?)?, open(&path)?)))
        .collect()
}
