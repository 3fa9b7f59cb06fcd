//! `--procfs` and `--sysfs`, which name folders that otop reads for as long as it runs.
//!
//! Only the kernel's own file systems are read with otop's privileges. Any other folder may hold
//! links to root's files, so with one of those otop goes on with its user's rights alone.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::say;
use crate::rights;

const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Parses the value of either option.
pub fn folder(text: &str) -> Result<PathBuf, String> {
    match rights::as_user(|| fs::read_dir(text)) {
        Ok(_) => Ok(text.into()),
        Err(error) => Err(format!("expected a folder that can be read: {error}")),
    }
}

/// Sets otop's privileges aside, unless each folder that was named is the kernel's own.
pub fn limit_rights(procfs: &mut Option<PathBuf>, sysfs: &mut Option<PathBuf>) -> io::Result<()> {
    if !rights::are_borrowed() {
        return Ok(());
    }
    let has_real_procfs = pin_to_mount(procfs, "proc");
    let has_real_sysfs = pin_to_mount(sysfs, "sysfs");
    if has_real_procfs && has_real_sysfs {
        return Ok(());
    }
    // With a copy of /proc the probes are off anyway, so there is no loss to tell of.
    if has_real_procfs {
        say("--sysfs names no sysfs that root mounted, so otop runs with your own rights only");
    }
    rights::lower()
}

/// Returns whether a folder is the default, or a file system of this type that only root can move.
/// In that case the path is replaced by one without links, since the user could redirect a link.
fn pin_to_mount(folder: &mut Option<PathBuf>, file_system: &str) -> bool {
    let Some(path) = folder else { return true };
    let Ok(place) = rights::as_user(|| path.canonicalize()) else { return false };
    let mut parents = place.ancestors().skip(1);
    if !is_mount_point(&place, file_system) || !parents.all(only_root_can_change) {
        return false;
    }
    *path = place;
    true
}

/// A mount that the user made in a namespace of their own is not in otop's list.
fn is_mount_point(place: &Path, file_system: &str) -> bool {
    let mounts = fs::read("/proc/self/mounts").unwrap_or_default();
    for line in String::from_utf8_lossy(&mounts).lines() {
        let fields: Vec<&str> = line.split(' ').collect();
        if let [_source, point, kind, ..] = fields[..]
            && kind == file_system
            && Path::new(point) == place
        {
            return true;
        }
    }
    false
}

/// Whether nobody but root can add, remove or rename what is in a folder.
pub fn only_root_can_change(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|found| found.uid() == 0 && found.mode() & WRITABLE_BY_OTHERS == 0)
}
