//! Reading the small text files of /proc and /sys, or of a copy of them.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::str::FromStr;

use rustix::fs::{Mode, OFlags};

/// Far more than any file that is read here has a reason to hold.
const LARGEST_FILE: usize = 64 * 1024;

/// Reads up to [`LARGEST_FILE`] bytes. Never blocks on a pipe in a copied tree.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = rustix::fs::open(path, flags, Mode::empty())?;
    let mut bytes = Vec::new();
    while bytes.len() < LARGEST_FILE {
        bytes.reserve(2048);
        if rustix::io::read(&file, rustix::buffer::spare_capacity(&mut bytes))? == 0 {
            break;
        }
    }
    bytes.truncate(LARGEST_FILE);
    Ok(bytes)
}

/// A file's text, without the padding and marks that copying it may have added.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(text_of(&read_bytes(path)?))
}

/// As [`read_text`], for a file that has been read.
pub fn text_of(bytes: &[u8]) -> String {
    let text = decode(bytes);
    let trimmed = text.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{feff}');
    trimmed.to_owned()
}

/// UTF-8, or UTF-16 with a byte order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let unit: fn([u8; 2]) -> u16 = match bytes.first_chunk() {
        Some([0xff, 0xfe]) => u16::from_le_bytes,
        Some([0xfe, 0xff]) => u16::from_be_bytes,
        _ => {
            return str::from_utf8(bytes)
                .map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
        }
    };
    String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
        .into()
}

pub fn read_value<T: FromStr>(path: &Path) -> Option<T> {
    read_text(path).ok()?.parse().ok()
}

/// The entries of a folder whose names are numbers.
pub fn numbered_entries(folder: &Path) -> io::Result<Vec<u32>> {
    let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    let mut numbers: Vec<u32> = folder.read_dir()?.flatten().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The value of the first line that reads `key`, `separator`, value.
pub fn field<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim())
}
