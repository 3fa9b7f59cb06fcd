//! A rotating folder, which keeps a long recording within a size limit.
//!
//! The recording is split into numbered files, called segments. When a segment is full, the
//! recorder starts the next one and deletes the oldest ones to make room.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, lchown};
use std::path::{Path, PathBuf};

use super::files::FileOwner;

const SEGMENT_PREFIX: &str = "otop-";
const SEGMENT_SUFFIX: &str = ".otop";
/// A full folder has about this many segments. So deleting one loses an eighth of the recording.
const SEGMENTS_PER_FOLDER: u64 = 8;
const FOR_OWNER_ONLY: u32 = 0o700;

/// The size at which a segment is full, in a folder that is kept to `max_bytes`.
pub fn segment_size(max_bytes: u64) -> u64 {
    max_bytes / SEGMENTS_PER_FOLDER
}

pub fn segment_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{SEGMENT_PREFIX}{number:06}{SEGMENT_SUFFIX}"))
}

/// The numbers of a folder's segments, oldest first.
pub fn segment_numbers(folder: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in folder.read_dir()?.flatten() {
        // A segment may later be deleted, so accept only the exact name that otop would write.
        if let Some(number) = entry.file_name().to_str().and_then(number_in_name)
            && segment_path(folder, number) == entry.path()
        {
            numbers.push(number);
        }
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn number_in_name(name: &str) -> Option<u64> {
    name.strip_prefix(SEGMENT_PREFIX)?.strip_suffix(SEGMENT_SUFFIX)?.parse().ok()
}

/// Makes room for one more segment, and returns the path that it is to have.
pub fn next_segment(
    folder: &Path,
    owner: Option<FileOwner>,
    max_bytes: u64,
) -> io::Result<PathBuf> {
    create_if_absent(folder, owner)?;
    let numbers = segment_numbers(folder)?;
    let Some(&newest) = numbers.last() else { return Ok(segment_path(folder, 1)) };

    // The total begins with the room that the new segment will need. Segments are then counted from
    // the newest back, and those that do not fit are deleted. The newest always stays.
    let mut total_bytes = segment_size(max_bytes);
    for &number in numbers.iter().rev() {
        let path = segment_path(folder, number);
        total_bytes += path.symlink_metadata()?.len();
        if total_bytes > max_bytes && number != newest {
            fs::remove_file(path)?;
        }
    }
    Ok(segment_path(folder, newest.saturating_add(1)))
}

fn create_if_absent(folder: &Path, owner: Option<FileOwner>) -> io::Result<()> {
    match folder.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(()),
        Ok(_) => Err(io::Error::other("with --max-size it must be a folder, and no link")),
        Err(_) => {
            DirBuilder::new().mode(FOR_OWNER_ONLY).create(folder)?;
            if let Some(owner) = owner {
                // Some file systems have no owners.
                let _ = lchown(folder, Some(owner.uid), Some(owner.gid));
            }
            Ok(())
        }
    }
}
