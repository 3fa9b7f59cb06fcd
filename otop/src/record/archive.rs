//! Finding the blocks of a recording, or of a folder of them. Only their headers are read.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::files::{segment_path, segments};
use super::frame::{
    self, BLOCK_HEADER, BLOCK_MAGIC, FILE_HEADER, FILE_MAGIC, Header, LARGEST_BLOCK,
};
use crate::sample::{LATEST_TIME_NS, Sample};

/// The search for a header reads ever larger windows, up to this size.
const LARGEST_WINDOW: usize = 1 << 20;

/// The content of one file.
pub enum Bytes {
    File(File),
    Memory(Cow<'static, [u8]>),
}

/// The blocks of one or more files, in the order of time. There is always at least one.
pub struct Archive {
    files: Vec<Bytes>,
    blocks: Vec<StoredBlock>,
    damaged_bytes: u64,
}

struct StoredBlock {
    file: usize,
    payload_offset: u64,
    header: Header,
    /// What is added to its times, so that it follows the blocks from before a reboot.
    shift_ns: i64,
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message.into())
}

impl Bytes {
    fn size(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// Returns fewer bytes than `length` at the end of the file.
    pub fn read(&self, offset: u64, length: usize) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::File(file) => {
                let mut bytes = vec![0; length];
                let mut filled = 0;
                while filled < length {
                    match file.read_at(&mut bytes[filled..], offset + filled as u64)? {
                        0 => break,
                        count => filled += count,
                    }
                }
                bytes.truncate(filled);
                Ok(bytes.into())
            }
            Self::Memory(bytes) => {
                let rest = bytes.get(offset as usize..).unwrap_or_default();
                Ok(rest[..length.min(rest.len())].into())
            }
        }
    }

    /// The first block counts as well, in case the file's own header is damaged.
    pub fn is_recording(&self) -> io::Result<bool> {
        let start = self.read(0, FILE_HEADER + BLOCK_HEADER)?;
        let has_block = start.get(FILE_HEADER..).and_then(Header::parse).is_some();
        Ok(start.starts_with(FILE_MAGIC) || has_block)
    }

    /// Returns the first whole header at or after an offset, and where it is.
    fn find_header(&self, mut offset: u64) -> io::Result<Option<(u64, Header)>> {
        let mut window = BLOCK_HEADER;
        loop {
            let bytes = self.read(offset, window)?;
            for (candidate, position) in bytes.windows(BLOCK_HEADER).zip(offset..) {
                if candidate.starts_with(BLOCK_MAGIC)
                    && let Some(header) = Header::parse(candidate)
                {
                    return Ok(Some((position, header)));
                }
            }
            if bytes.len() < window {
                return Ok(None);
            }
            offset += (window - BLOCK_HEADER + 1) as u64;
            window = LARGEST_WINDOW.min(window * 4);
        }
    }
}

impl StoredBlock {
    fn span(&self) -> Range<u64> {
        let start_ns = self.header.start_ns.saturating_add_signed(self.shift_ns);
        let end_ns = self.header.end_ns.saturating_add_signed(self.shift_ns);
        start_ns..end_ns
    }

    /// The monotonic clock starts anew at a reboot, so the wall clock places each
    /// run of the recorder after the one before.
    fn shift_of_next(&self, next: Header) -> i64 {
        if next.run == self.header.run {
            return self.shift_ns;
        }
        let between_ends_ns = next.unix_ns.saturating_sub(self.header.unix_ns);
        let pause_ns = between_ends_ns.saturating_sub(next.end_ns - next.start_ns);
        (self.span().end + pause_ns.max(1)) as i64 - next.start_ns as i64
    }
}

impl Archive {
    pub fn open_folder(folder: &Path) -> io::Result<Self> {
        let mut files = Vec::new();
        for number in segments(folder)? {
            match File::open(segment_path(folder, number)) {
                Ok(file) => files.push(Bytes::File(file)),
                // The recorder may delete the oldest file at any moment.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Self::new(files)
    }

    pub fn new(files: Vec<Bytes>) -> io::Result<Self> {
        let mut archive = Self { files: Vec::new(), blocks: Vec::new(), damaged_bytes: 0 };
        for bytes in files {
            archive.add_file(bytes)?;
        }
        if archive.blocks.is_empty() {
            return Err(invalid(
                "it holds no whole block of a recording: nothing was saved, or it was cut short",
            ));
        }
        Ok(archive)
    }

    fn add_file(&mut self, bytes: Bytes) -> io::Result<()> {
        let size = bytes.size()?;
        match frame::file_version(&bytes.read(0, FILE_HEADER)?) {
            Some(frame::VERSION) => {}
            Some(version) => {
                let message = format!("it is in format {version}: a newer otop can read it");
                return Err(invalid(message));
            }
            None => self.damaged_bytes += size.min(FILE_HEADER as u64),
        }
        let mut expected_offset = FILE_HEADER as u64;
        while let Some((offset, header)) = bytes.find_header(expected_offset)? {
            if header.packed.max(header.unpacked) > LARGEST_BLOCK {
                return Err(invalid(format!(
                    "a block at byte {offset} claims more than the {} MiB that one can have",
                    LARGEST_BLOCK >> 20
                )));
            }
            let payload_offset = offset + BLOCK_HEADER as u64;
            let end_offset = payload_offset + u64::from(header.packed);
            if end_offset > size {
                break;
            }
            self.damaged_bytes += offset - expected_offset;
            expected_offset = end_offset;
            self.add_block(payload_offset, header);
        }
        self.damaged_bytes += size.saturating_sub(expected_offset);
        self.files.push(bytes);
        Ok(())
    }

    /// Adds a block of the file that is being read.
    fn add_block(&mut self, payload_offset: u64, header: Header) {
        let previous = self.blocks.last();
        let shift_ns = previous.map_or(0, |previous| previous.shift_of_next(header));
        let block = StoredBlock { file: self.files.len(), payload_offset, header, shift_ns };
        let span = block.span();
        let goes_back = previous.is_some_and(|previous| span.start < previous.span().end);
        if goes_back || span.end >= LATEST_TIME_NS {
            self.damaged_bytes += u64::from(header.packed) + BLOCK_HEADER as u64;
        } else {
            self.blocks.push(block);
        }
    }

    /// The time that each block covers. The spans never overlap.
    pub fn spans(&self) -> Vec<Range<u64>> {
        self.blocks.iter().map(StoredBlock::span).collect()
    }

    /// How many bytes belong to no whole block.
    pub fn damaged_bytes(&self) -> u64 {
        self.damaged_bytes
    }

    /// Whether the recorder ended in good order, so that nothing is missing at the end.
    pub fn is_closed(&self) -> bool {
        self.blocks.last().is_some_and(|block| block.header.is_last())
    }

    pub fn has_marks(&self, index: usize) -> bool {
        self.blocks[index].header.has_marks()
    }

    /// Returns `None` if the block is damaged.
    pub fn read(&self, index: usize) -> Option<Sample> {
        let block = self.blocks.get(index)?;
        let length = block.header.packed as usize;
        let payload = self.files[block.file].read(block.payload_offset, length).ok()?;
        let mut sample = block.header.unpack(&payload)?;
        if block.shift_ns != 0 {
            sample.shift(block.shift_ns);
        }
        Some(sample)
    }
}
