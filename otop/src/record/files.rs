//! Making files as root, safely.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const SEGMENT_START: &str = "otop-";
const SEGMENT_END: &str = ".otop";

/// Whom a new file is given to.
#[derive(Clone, Copy, Debug)]
pub struct FileOwner {
    pub uid: u32,
    pub gid: u32,
}

/// A new file that only its owner can read, since it will hold command lines.
/// It never writes through a link, or into a file that is there.
pub fn create(path: &Path, owner: Option<FileOwner>, replace: bool) -> io::Result<File> {
    match path.symlink_metadata() {
        Ok(found) if found.is_file() && replace => std::fs::remove_file(path)?,
        Ok(found) => {
            let fix = if found.is_file() {
                "it exists: use --force to replace it"
            } else {
                "it is a link, folder or device: name a plain file"
            };
            return Err(io::Error::new(ErrorKind::AlreadyExists, fix));
        }
        Err(_) => {}
    }
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    if let Some(FileOwner { uid, gid }) = owner {
        // Some file systems have no owners.
        let _ = std::os::unix::fs::fchown(&file, Some(uid), Some(gid));
    }
    Ok(file)
}

pub fn segment_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{SEGMENT_START}{number:06}{SEGMENT_END}"))
}

/// The numbers of a rotating folder's files, oldest first.
pub fn segments(folder: &Path) -> io::Result<Vec<u64>> {
    let number = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let number = name.strip_prefix(SEGMENT_START)?.strip_suffix(SEGMENT_END)?.parse().ok()?;
        (segment_path(folder, number) == entry.path()).then_some(number)
    };
    let mut numbers: Vec<u64> = folder.read_dir()?.flatten().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
