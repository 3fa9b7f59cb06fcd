//! Creating output files safely. otop may run as root, so it must not be tricked into writing
//! through a link.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::Path;

const FOR_OWNER_ONLY: u32 = 0o600;

/// The user and group that a new file is given to.
#[derive(Clone, Copy, Debug)]
pub struct FileOwner {
    pub uid: u32,
    pub gid: u32,
}

/// Creates a file that only its owner can read, since it will hold command lines.
///
/// It never writes through a link, or into a file that exists. If `replace` is set, a plain
/// file at the path is deleted first.
pub fn create(path: &Path, owner: Option<FileOwner>, replace: bool) -> io::Result<File> {
    if let Ok(found) = path.symlink_metadata() {
        if !found.is_file() {
            return Err(already_exists("it is a link, folder or device: name a plain file"));
        }
        if !replace {
            return Err(already_exists("it exists: use --force to replace it"));
        }
        fs::remove_file(path)?;
    }
    let file = File::options().write(true).create_new(true).mode(FOR_OWNER_ONLY).open(path)?;
    if let Some(owner) = owner {
        // Some file systems have no owners.
        let _ = fchown(&file, Some(owner.uid), Some(owner.gid));
    }
    Ok(file)
}

fn already_exists(message: &str) -> io::Error {
    io::Error::new(ErrorKind::AlreadyExists, message)
}
