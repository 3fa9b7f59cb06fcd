//! The places where NVML may be although the dynamic linker does not find it.
//!
//! Containers often name the library's folder only in `LD_LIBRARY_PATH`, which sudo drops.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const FILES: [&str; 3] = [
    "/usr/local/nvidia/lib64/libnvidia-ml.so.1",
    "/usr/local/nvidia/lib/libnvidia-ml.so.1",
    "/usr/lib/wsl/lib/libnvidia-ml.so.1",
];

const ROOT: u32 = 0;
const WRITABLE_BY_GROUP_OR_OTHERS: u32 = 0o022;

/// The copies of NVML in those places. otop often runs as root, so a copy counts only if nobody but
/// root can have put it there.
pub fn trusted_copies() -> impl Iterator<Item = PathBuf> {
    FILES.into_iter().filter_map(|file| {
        let file = Path::new(file);
        let target = file.canonicalize().ok()?;
        // Whoever can change a link on the way can choose among root's libraries.
        let is_trusted = file.ancestors().chain(target.ancestors()).all(only_root_can_change);
        is_trusted.then_some(target)
    })
}

fn only_root_can_change(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| {
        metadata.uid() == ROOT && metadata.mode() & WRITABLE_BY_GROUP_OR_OTHERS == 0
    })
}
